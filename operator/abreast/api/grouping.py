"""Which gang a pod belongs to, by its labels and its owner."""

from collections.abc import Mapping
from typing import Literal

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, as_name

JOB_SET_LABEL = "jobset.sigs.k8s.io/jobset-name"

Grouping = Literal["label", "owner", "job set", "alone"]


def is_ours(labels: Mapping[str, str], spec: Raw) -> bool:
    """Whether the pod asks for Abreast in any way but by its gate."""
    return (
        names.GROUP_LABEL in labels
        or names.QUEUE_LABEL in labels
        or labels.get(names.QOS_LABEL) == names.QOS_RECLAIMED
        or spec.get("schedulerName") == names.SCHEDULER
    )


def group_of(pod: Raw, owner: OwnerRef | None) -> tuple[str, Grouping]:
    """The name is empty for a pod that has only our gate."""
    meta = pod["metadata"]
    labels = meta.get("labels") or {}
    if names.GROUP_LABEL in labels or not is_ours(labels, pod["spec"]):
        return labels.get(names.GROUP_LABEL, ""), "label"
    if owner and names.QUEUE_LABEL in labels:
        if owner.kind == "Job" and JOB_SET_LABEL in labels:
            return job_set_group(labels[JOB_SET_LABEL]), "job set"
        sized = owner[:2] in (("batch/v1", "Job"), ("apps/v1", "StatefulSet"))
        if sized or names.MIN_MEMBER_ANNOTATION in (meta.get("annotations") or {}):
            return as_name(f"{owner.kind.lower()}-{owner.name}-{owner.uid[:5]}"), "owner"
    return f"{'reclaimed' if names.QOS_LABEL in labels else 'pod'}-{meta['uid']}", "alone"


def job_set_group(name: str) -> str:
    return as_name(f"jobset-{name}")
