"""The operator's own pods. None of them does any work, and all meet the restricted Pod Security level."""

from collections.abc import Mapping

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.node import HOSTNAME_LABEL
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import PodGroup
from abreast.api.quantity import Amounts, format_amount
from abreast.api.selectors import Selector
from abreast.api.shape import Shape

CANARY = "canary"
PLACEHOLDER = "placeholder"
SCOUT = "scout"
_REQUEST_LABEL = "abreast.dev/request"


def canary(key: Key, image: str) -> Raw:
    pod = _helper(key, CANARY, image)
    pod["spec"]["nodeSelector"] = {names.HELPER_LABEL: key.name}  # no node has it
    return pod


def placeholder(key: Key, image: str, gang: Key, requests: Amounts, priority_class: str | None) -> Raw:
    """It has the members' priority, so that its hold keeps out the same pods as theirs."""
    pod = _helper(key, PLACEHOLDER, image)
    pod["metadata"]["annotations"] = {names.HOLDS_FOR_ANNOTATION: str(gang)}
    pod["spec"] |= {
        "schedulingGates": [{"name": names.PLACEHOLDER_GATE}],
        "priorityClassName": priority_class,
    }
    return _asking_for(pod, requests)


def scout(key: Key, image: str, group: PodGroup, shape: Shape, node_selector: Mapping[str, str]) -> Raw:
    """It needs the kind of node that a member of this shape needs. `node_selector` is that of the gang's queue."""
    pod, peers = _helper(key, SCOUT, image), {_REQUEST_LABEL: group.uid}
    pod["metadata"]["labels"] |= peers
    pod["metadata"]["annotations"] = {names.HOLDS_FOR_ANNOTATION: str(group.key)}

    def among_peers(domain: str) -> Raw:
        return {REQUIRED: [{"topologyKey": domain, "labelSelector": {"matchLabels": peers}}]}

    affinity: Raw = {}
    if shape.node_terms:
        terms = [
            {"matchExpressions": _spelled(term.labels), "matchFields": _spelled(term.fields)}
            for term in shape.node_terms
        ]
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
    if group.spec.topology and (domain := group.spec.topology.required):
        affinity["podAffinity"] = among_peers(domain)
    if shape.footprint.ports or any(term.key == HOSTNAME_LABEL for term in shape.footprint.repels):
        affinity["podAntiAffinity"] = among_peers(HOSTNAME_LABEL)
    pod["spec"] |= {
        "nodeSelector": {**node_selector, **{each.key: each.values[0] for each in shape.node_selector}},
        "tolerations": [
            {field: value for field, value in each._asdict().items() if value} for each in shape.tolerations
        ],
        "affinity": affinity,
        "terminationGracePeriodSeconds": 0,
    }
    return _asking_for(pod, shape.requests)


def _spelled(selector: Selector) -> list[Raw]:
    return [{"key": each.key, "operator": each.operator, "values": list(each.values)} for each in selector]


def _asking_for(pod: Raw, requests: Amounts) -> Raw:
    # The explicit zeros keep a LimitRange from adding requests of its own.
    amounts = {name: format_amount(name, amount) for name, amount in requests if name != "pods"}
    amounts = {"cpu": "0", "memory": "0"} | amounts
    pod["spec"]["containers"][0]["resources"] = {"requests": amounts, "limits": amounts}
    return pod


def _helper(key: Key, job: str, image: str) -> Raw:
    restricted = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {
        "metadata": key._asdict() | {"labels": {names.HELPER_LABEL: job}},
        "spec": {
            "automountServiceAccountToken": False,
            "containers": [{"name": job, "image": image, "securityContext": restricted}],
        },
    }
