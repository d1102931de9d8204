"""The slim record of a pod. The client's own model is a hundred times larger and drops new fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from abreast.api import names
from abreast.api.footprint import Footprint, parse_footprint
from abreast.api.objects import Key, Raw, Record, conditions_of, identity, is_true
from abreast.api.quantity import Amounts
from abreast.api.requests import effective_request
from abreast.api.selectors import NodeTerm
from abreast.api.shape import Shape, parse_shape

_RANK_KEYS = ("batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index")
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"
_REFUSALS = ("Unschedulable", "SchedulerError")
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


class OwnerRef(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod(Record):
    labels: Mapping[str, str]
    requests: Amounts
    footprint: Footprint
    priority: int
    node: str | None
    nominated: str | None
    phase: str
    terminating: bool
    ready: bool
    priority_class: str | None
    lasting: bool  # it never ends by itself, and would be replaced
    tied_to_node: bool  # a DaemonSet's or a static pod
    unschedulable: str | None  # kube-scheduler's reason, once it has tried the pod and failed

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def site(self) -> str | None:
        """The node on which this pod takes up room, whatever the priority of the pod that wants it."""
        return None if self.finished else self.node


@dataclass(frozen=True, slots=True, kw_only=True)
class Placeholder(Pod):
    """A pod of ours that stays gated, and holds room for which no member stands."""

    group_key: Key

    @property
    def site(self) -> str | None:
        return self.nominated


@dataclass(frozen=True, slots=True, kw_only=True)
class Member(Pod):
    """A pod that names a group or has our gate. Without a label, `group` is empty."""

    group: str
    role: str
    rank: int | None
    declared_minimum: str | None  # as the user typed it
    created: datetime
    owner: OwnerRef | None
    gates: tuple[str, ...]
    shape: Shape
    pin: str | None  # the node that a release sent it to; a tie only if its shape is pinnable
    preempts: bool
    job_tracked_at: int | None  # the place of the Job controller's finalizer
    index_failures: int
    annotated: bool
    affinity_depth: int  # how much of spec.affinity.nodeAffinity exists, for a patch to build on

    @property
    def group_key(self) -> Key:
        return Key(self.namespace, self.group)

    @property
    def gated(self) -> bool:
        return names.GATE in self.gates

    @property
    def site(self) -> str | None:
        return None if self.finished else self.node or self.pin or self.nominated


def parse_pod(raw: Raw, home: str = "", rank_labels: Sequence[str] = ()) -> Pod:
    """`home` is the operator's namespace."""
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
    labels = meta.get("labels") or {}
    conditions = conditions_of(raw)
    scheduled = conditions.get("PodScheduled", {})
    owner = _controller(meta)
    pod = Pod(
        **identity(raw),
        labels=labels,
        requests=effective_request(raw),
        footprint=parse_footprint(raw),
        priority=spec.get("priority", 0),
        node=spec.get("nodeName") or None,
        nominated=status.get("nominatedNodeName") or None,
        phase=status.get("phase", "Pending"),
        terminating="deletionTimestamp" in meta,
        ready=is_true(conditions, "Ready"),
        priority_class=spec.get("priorityClassName"),
        lasting=owner is not None and spec.get("restartPolicy", "Always") == "Always",
        tied_to_node=owner is not None and owner.kind in ("DaemonSet", "Node"),
        unschedulable=scheduled.get("message", "") if scheduled.get("reason") in _REFUSALS else None,
    )
    gates = tuple(gate["name"] for gate in spec.get("schedulingGates") or ())
    annotations = meta.get("annotations") or {}
    if pod.namespace == home and names.PLACEHOLDER_GATE in gates:
        namespace, _, name = annotations.get(names.HOLDS_FOR_ANNOTATION, "").partition("/")
        return Placeholder(**_fields(pod), group_key=Key(namespace, name))
    lone = names.GROUP_LABEL not in labels and labels.get(names.QOS_LABEL) == names.QOS_RECLAIMED
    if names.GROUP_LABEL not in labels and names.GATE not in gates and not lone:
        return pod

    shape = parse_shape(raw, pod.requests, pod.footprint)
    sent_to = _pin(shape.node_terms) if shape.pinnable else annotations.get(names.RESERVED_NODE_ANNOTATION)
    affinity, finalizers = spec.get("affinity"), meta.get("finalizers") or []
    return Member(
        **_fields(pod),
        group=f"reclaimed-{pod.uid}" if lone else labels.get(names.GROUP_LABEL, ""),
        role=labels.get(names.ROLE_LABEL, ""),
        rank=_first_number(annotations | labels, *rank_labels, *_RANK_KEYS),
        declared_minimum="1" if lone else annotations.get(names.MIN_MEMBER_ANNOTATION),
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        owner=owner,
        gates=gates,
        shape=shape,
        pin=None if names.GATE in gates else sent_to,
        preempts=spec.get("preemptionPolicy") != "Never",
        job_tracked_at=finalizers.index(_JOB_FINALIZER) if _JOB_FINALIZER in finalizers else None,
        index_failures=_first_number(annotations, _INDEX_FAILURES) or 0,
        annotated=bool(annotations),
        affinity_depth=0 if affinity is None else 1 if affinity.get("nodeAffinity") is None else 2,
    )


def _fields(pod: Pod) -> Raw:
    return {name: getattr(pod, name) for name in Pod.__dataclass_fields__}


def _first_number(texts: Mapping[str, str], *keys: str) -> int | None:
    found = (texts.get(key, "") for key in keys)
    return next((int(text) for text in found if text.isdecimal() and len(text) < 10), None)


def _controller(meta: Raw) -> OwnerRef | None:
    for ref in meta.get("ownerReferences") or ():
        if ref.get("controller"):
            return OwnerRef(ref["apiVersion"], ref["kind"], ref["name"], ref["uid"])
    return None


def _pin(terms: tuple[NodeTerm, ...]) -> str | None:
    """A release ends every term that can match with the same one node."""
    endings = {term.fields[-1:] for term in terms if term != NodeTerm()}
    match list(endings):
        case [((_, "In", (str(node),)),)]:
            return node
    return None
