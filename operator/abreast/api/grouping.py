"""Decides which gang a pod belongs to, from its labels and its owner."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Literal, NamedTuple

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, as_name

Grouping = Literal["label", "owner", "job set", "workload", "alone"]
"""How a pod's gang is determined: by a label, by its owner, by the JobSet or other workload that its labels name, or
the pod is a gang by itself.
"""


class PodRules(NamedTuple):
    """How to read the labels, annotations and finalizers that workload controllers put on their pods.

    `workloads/registry.py` combines the rules of all workload kinds.
    """

    gang_of: Callable[[OwnerRef, Mapping[str, str]], tuple[str, Grouping] | None] = lambda owner, labels: None
    role_of: Callable[[OwnerRef | None, Mapping[str, str]], str] = lambda owner, labels: ""  # without the role label
    rank_keys: Sequence[str] = ()  # labels or annotations that hold the pod's index in its workload
    failure_keys: Sequence[str] = ()  # annotations that count the earlier failures of that index
    tracking_finalizers: Container[str] = ()  # finalizers through which a controller counts failed pods


NO_RULES = PodRules()


def is_ours(labels: Mapping[str, str], spec: Raw) -> bool:
    """Whether the pod opts in to Abreast by a label or by its schedulerName. The scheduling gate is not considered."""
    return (
        names.GROUP_LABEL in labels
        or names.QUEUE_LABEL in labels
        or labels.get(names.QOS_LABEL) == names.QOS_RECLAIMED
        or spec.get("schedulerName") == names.SCHEDULER
    )


def group_of(pod: Raw, owner: OwnerRef | None, rules: PodRules, *, has_size: bool) -> tuple[str, Grouping]:
    """Return the name of the pod's gang, and how it was determined.

    The name is empty for a pod that has Abreast's scheduling gate but does not opt in in any other way. `has_size`
    says whether the pod states its gang's size.
    """
    meta = pod["metadata"]
    labels = meta.get("labels") or {}
    if names.GROUP_LABEL in labels or not is_ours(labels, pod["spec"]):
        return labels.get(names.GROUP_LABEL, ""), "label"
    if owner and names.QUEUE_LABEL in labels:
        if found := rules.gang_of(owner, labels):
            return found
        if has_size:
            return gang_of_owner(owner)
    # kube-scheduler binds none of these until it has enough of them, so as gangs of one they would each time out.
    if names.QUEUE_LABEL in labels and (theirs := _scheduling_group(pod["spec"])):
        return as_name(theirs), "label"
    return as_name(f"{_lone_prefix(labels)}-{meta['name']}-{meta['uid'][:5]}"), "alone"


def _scheduling_group(spec: Raw) -> str:
    """The PodGroup of Kubernetes' own that the pod names. Kubernetes 1.35 calls the field workloadRef."""
    parts = spec.get("schedulingGroup") or spec.get("workloadRef") or {}
    return "-".join(filter(None, map(parts.get, ("podGroupName", "name", "podGroup", "podGroupReplicaKey"))))


def former_lone_gang(pod: Raw) -> str:
    """The name of a single pod's gang, if the pod was released by a version of Abreast that wrote no grant."""
    return f"{_lone_prefix(pod['metadata'].get('labels') or {})}-{pod['metadata']['uid']}"


def _lone_prefix(labels: Mapping[str, str]) -> str:
    return "reclaimed" if names.QOS_LABEL in labels else "pod"


def gang_of_owner(owner: OwnerRef) -> tuple[str, Grouping]:
    return as_name(f"{owner.kind.lower()}-{owner.name}-{owner.uid[:5]}"), "owner"
