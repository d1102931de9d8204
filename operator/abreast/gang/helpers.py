"""The operator's own pods. None of them ever runs, and all meet the restricted Pod Security level."""

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.quantity import Amounts, format_amount

CANARY = "canary"
PLACEHOLDER = "placeholder"


def canary(key: Key, image: str) -> Raw:
    pod = _helper(key, CANARY, image)
    pod["spec"]["nodeSelector"] = {names.HELPER_LABEL: key.name}  # no node has it
    return pod


def placeholder(key: Key, image: str, gang: Key, requests: Amounts, priority_class: str | None) -> Raw:
    """It has the members' priority, so that its hold keeps out the same pods as theirs."""
    pod = _helper(key, PLACEHOLDER, image)
    pod["metadata"]["annotations"] = {names.HOLDS_FOR_ANNOTATION: f"{gang.namespace}/{gang.name}"}
    pod["spec"] |= {
        "schedulingGates": [{"name": names.PLACEHOLDER_GATE}],
        "priorityClassName": priority_class,
    }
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
