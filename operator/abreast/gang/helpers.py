"""Builds the manifests of the helper pods that the operator creates for itself.

None of them does any work, and all meet the restricted Pod Security level.
"""

import json
from collections.abc import Mapping, Sequence

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.node import HOSTNAME_LABEL
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroup
from abreast.api.quantity import Amounts, format_amount
from abreast.api.selectors import NodeTerm, Requirement, node_terms_to_raw
from abreast.api.shape import Shape

CANARY = "canary"
PLACEHOLDER = "placeholder"
AUTOSCALER_PLACEHOLDER = "scout"


def canary(key: Key, image: str, priority_class: str | None = None) -> Raw:
    """Returns a canary: a pod that fits no node, whose rejection shows that kube-scheduler has caught up.

    It asks for two node names at once, which kube-scheduler refuses without looking at any node. An autoscaler may read
    only labels, so those contradict each other too. That label is a well-known one, as GKE Autopilot demands.
    """
    labels = tuple(Requirement("kubernetes.io/os", operator, ("linux",)) for operator in ("In", "NotIn"))
    fields = tuple(Requirement("metadata.name", "In", (name,)) for name in ("no-node", "nor-this-one"))
    pod = _helper(key, CANARY, image)
    pod["spec"] |= {"affinity": _node_affinity([NodeTerm(labels, fields)]), "priorityClassName": priority_class}
    return pod


def placeholder(key: Key, image: str, gang: Key, requests: Amounts, members: Sequence[Member]) -> Raw:
    """Returns a placeholder: a gated pod that is nominated for a node to keep capacity there for a gang.

    It has the members' lowest priority, so that its nomination keeps out the same pods as theirs would.
    """
    pod = _helper(key, PLACEHOLDER, image)
    holds = json.dumps({name: format_amount(name, amount) for name, amount in requests})
    pod["metadata"]["annotations"] = {names.HOLDS_FOR_ANNOTATION: str(gang), names.HOLDS_ANNOTATION: holds}
    pod["spec"]["schedulingGates"] = [{"name": names.PLACEHOLDER_GATE}]
    if members:
        # The pod is never scheduled, but a cloud provider may admit a GPU request only with a selector for the GPU
        # model.
        like = next((each for each in members if each.requests == requests), members[0])
        lowest = min(members, key=lambda each: each.priority)
        pod["spec"] |= _kind_of_node(like.shape, {}) | {"priorityClassName": lowest.priority_class}
    return _asking_for(pod, requests)


def autoscaler_placeholder(
    key: Key, image: str, group: PodGroup, shape: Shape, node_selector: Mapping[str, str]
) -> Raw:
    """Returns a pod that shows an autoscaler what kind of node a member of this shape needs.

    `node_selector` is the node selector of the gang's queue.
    """
    pod, peers = _helper(key, AUTOSCALER_PLACEHOLDER, image), {names.REQUEST_LABEL: group.uid}
    pod["metadata"]["labels"] |= peers
    pod["metadata"]["annotations"] = {names.HOLDS_FOR_ANNOTATION: str(group.key)}

    def among_peers(domain: str) -> Raw:
        return {REQUIRED: [{"topologyKey": domain, "labelSelector": {"matchLabels": peers}}]}

    affinity = _node_affinity(shape.node_terms) if shape.node_terms else {}
    if group.spec.topology and (domain := group.spec.topology.required):
        affinity["podAffinity"] = among_peers(domain)
    if shape.footprint.ports or any(term.key == HOSTNAME_LABEL for term in shape.footprint.repels):
        affinity["podAntiAffinity"] = among_peers(HOSTNAME_LABEL)
    pod["spec"] |= _kind_of_node(shape, node_selector) | {"affinity": affinity, "terminationGracePeriodSeconds": 0}
    return _asking_for(pod, shape.requests)


def _kind_of_node(shape: Shape, node_selector: Mapping[str, str]) -> Raw:
    return {
        "nodeSelector": {**node_selector, **{each.key: each.values[0] for each in shape.node_selector}},
        "tolerations": [
            {field: value for field, value in each._asdict().items() if value} for each in shape.tolerations
        ],
    }


def _node_affinity(terms: Sequence[NodeTerm]) -> Raw:
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": node_terms_to_raw(terms)}}}


def _asking_for(pod: Raw, requests: Amounts) -> Raw:
    # The explicit zeros keep a LimitRange from adding requests of its own.
    amounts = {name: format_amount(name, amount) for name, amount in requests if name != "pods"}
    amounts = {"cpu": "0", "memory": "0"} | amounts
    pod["spec"]["containers"][0]["resources"] = {"requests": amounts, "limits": amounts}
    return pod


def _helper(key: Key, purpose: str, image: str) -> Raw:
    restricted = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {
        "metadata": key._asdict() | {"labels": {names.HELPER_LABEL: purpose}},
        "spec": {
            "automountServiceAccountToken": False,
            "containers": [{"name": purpose, "image": image, "securityContext": restricted}],
        },
    }
