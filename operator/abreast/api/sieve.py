"""Allow-lists of the fields that `abreast dump` keeps of an object, with the lists that several kinds share."""

from collections.abc import Callable, Mapping
from typing import Any

from abreast.api.objects import Raw

Sieve = Mapping[str, "Sieve | None"] | Callable[[Any], Any]
"""An allow-list: a mapping of the fields to keep, or a function that trims a value. `None` keeps a field whole."""
Fields = dict[str, Sieve | None]


def keep(whole: str = "", **parts: Sieve) -> Fields:
    """Build an allow-list.

    `whole` names the fields to keep unchanged, separated by spaces; `parts` are filtered further.
    """
    return {**dict.fromkeys(whole.split()), **parts}


def sift(value: Any, sieve: Sieve | None) -> Any:
    """Return the parts of `value` that the allow-list keeps."""
    if sieve is None or value is None:
        return value
    if callable(sieve):
        return sieve(value)
    if isinstance(value, list):
        return [sift(each, sieve) for each in value]
    if not isinstance(value, dict):  # a custom resource with no schema may hold anything
        return None
    return {key: sift(each, sieve[key]) for key, each in value.items() if key in sieve}


def conditions(listed: list[Raw]) -> list[Raw]:
    """Trim conditions, keeping only kube-scheduler's message: other messages may quote a container's output."""
    return [
        sift(each, keep("type status reason" + " message lastTransitionTime" * (each["type"] == "PodScheduled")))
        for each in listed
    ]


DISKS = keep(
    gcePersistentDisk=keep("pdName readOnly"),
    awsElasticBlockStore=keep("volumeID"),
    azureDisk=keep("diskURI"),
    cinder=keep("volumeID"),
    portworxVolume=keep("volumeID"),
    iscsi=keep("iqn readOnly"),
    rbd=keep("monitors pool image readOnly"),
)
_CONTAINERS = keep("name image resources restartPolicy", ports=keep("hostPort hostIP protocol"))
POD_SPEC = keep(
    "nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName schedulingGates priority "
    "priorityClassName preemptionPolicy restartPolicy overhead resources resourceClaims schedulingGroup workloadRef "
    "runtimeClassName terminationGracePeriodSeconds",
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    volumes=keep("name persistentVolumeClaim", ephemeral=keep()) | DISKS,
)
