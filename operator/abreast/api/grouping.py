"""Which gang a pod belongs to, by its labels and its owner."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Literal, NamedTuple

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, as_name

Grouping = Literal["label", "owner", "job set", "alone"]
"""What makes a pod a member of its gang: a label, its owner, its owner's owner, or nothing, in a gang of one."""


class PodRules(NamedTuple):
    """What the controllers of workloads write on their pods. `workloads/registry.py` has the rules for all of them."""

    gang_of: Callable[[OwnerRef, Mapping[str, str]], tuple[str, Grouping] | None] = lambda owner, labels: None
    rank_keys: Sequence[str] = ()
    failure_keys: Sequence[str] = ()
    tracking_finalizers: Container[str] = ()


NO_RULES = PodRules()


def is_ours(labels: Mapping[str, str], spec: Raw) -> bool:
    """Whether the pod asks for Abreast in any way but by its gate."""
    return (
        names.GROUP_LABEL in labels
        or names.QUEUE_LABEL in labels
        or labels.get(names.QOS_LABEL) == names.QOS_RECLAIMED
        or spec.get("schedulerName") == names.SCHEDULER
    )


def group_of(pod: Raw, owner: OwnerRef | None, rules: PodRules) -> tuple[str, Grouping]:
    """The name is empty for a pod that has only our gate."""
    meta = pod["metadata"]
    labels = meta.get("labels") or {}
    if names.GROUP_LABEL in labels or not is_ours(labels, pod["spec"]):
        return labels.get(names.GROUP_LABEL, ""), "label"
    if owner and names.QUEUE_LABEL in labels:
        if found := rules.gang_of(owner, labels):
            return found
        if names.MIN_MEMBER_ANNOTATION in (meta.get("annotations") or {}):
            return gang_of_owner(owner)
    return f"{'reclaimed' if names.QOS_LABEL in labels else 'pod'}-{meta['uid']}", "alone"


def gang_of_owner(owner: OwnerRef) -> tuple[str, Grouping]:
    return as_name(f"{owner.kind.lower()}-{owner.name}-{owner.uid[:5]}"), "owner"
