"""The slim record of a pod. The client's own model is a hundred times larger and drops new fields."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from abreast.api import names
from abreast.api.devices import claims_named_in
from abreast.api.footprint import Footprint, parse_footprint
from abreast.api.grant import Grant, parse_grant
from abreast.api.grouping import NO_RULES, Grouping, PodRules, group_of, is_ours
from abreast.api.objects import Key, OwnerRef, Raw, Record, conditions_of, controller_of, identity, is_true
from abreast.api.quantity import Amounts, covers, parse_amounts
from abreast.api.requests import effective_request
from abreast.api.selectors import NodeTerm
from abreast.api.shape import Shape, parse_shape

_REFUSALS = ("Unschedulable", "SchedulerError")
_REJECTED = "Pod was rejected: "
_REJECTION_REASON = re.compile(r"OutOf.+|.+(Admission|Affinity|Alignment)Error|SysctlForbidden")


class Rejection(NamedTuple):
    """By the kubelet of the pod's node."""

    why: str
    at: datetime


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
    tied_by: str | None  # the UID of the DaemonSet, or of the Node for a static pod, that would put it back there
    unschedulable: str | None  # kube-scheduler's reason, once it has tried the pod and failed
    gone_by: datetime | None = None  # the end of its grace period, while it terminates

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
class AutoscalerPlaceholder(Pod):
    """A pod of ours that stands for a member where an autoscaler can see it. Its room is free to any gang."""

    group_key: Key

    @property
    def site(self) -> str | None:
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Member(Pod):
    """A pod that asks for Abreast. If it has only our gate, the name of its group is empty."""

    group_key: Key
    grouping: Grouping
    role: str
    rank: int | None
    declared_minimum: str | None  # as the user typed it
    declared_spec: str  # JSON: more of its PodGroup, from an adapter. All members must agree on it
    created: datetime
    owner: OwnerRef | None
    gates: tuple[str, ...]
    direct: bool  # we bind it ourselves
    shape: Shape
    pin: str | None  # the node that a release sent it to; a tie only if its shape is pinnable
    preempts: bool
    job_tracked_at: int | None  # the index of the finalizer through which its workload counts its failure
    index_failures: int
    annotated: bool
    affinity_depth: int  # how much of spec.affinity.nodeAffinity exists, for a patch to build on
    controller: str | None = None  # its controller's UID, which a gang of one has too
    disrupted: bool = False  # it has the condition DisruptionTarget
    rejection: Rejection | None = None
    grant: Grant | None = None  # once we have released it
    resource_claims: tuple[tuple[str, str], ...] = ()  # the kind and the name of each claim or template that it names
    scheduler: str = names.STOCK_SCHEDULER

    @property
    def group(self) -> str:
        return self.group_key.name

    @property
    def gated(self) -> bool:
        """Whether it waits for us: at our gate or, under direct binding, for a node."""
        return names.GATE in self.gates or (self.direct and not self.node)

    @property
    def site(self) -> str | None:
        return None if self.finished else self.node or self.pin or self.nominated


def parse_pod(
    raw: Raw, home: str = "", rank_labels: Sequence[str] = (), declared_spec: str = "", rules: PodRules = NO_RULES
) -> Pod:
    """`home` is the operator's namespace."""
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
    labels, annotations = meta.get("labels") or {}, meta.get("annotations") or {}
    conditions = conditions_of(raw)
    scheduled = conditions.get("PodScheduled", {})
    owner, requests, footprint = controller_of(raw), effective_request(raw), parse_footprint(raw)
    node = spec.get("nodeName") or None
    common: Raw = dict(
        identity(raw),
        labels=labels,
        requests=requests,
        footprint=footprint,
        priority=spec.get("priority", 0),
        node=node and sys.intern(node),
        nominated=status.get("nominatedNodeName") or None,
        phase=sys.intern(status.get("phase", "Pending")),
        terminating="deletionTimestamp" in meta,
        gone_by=datetime.fromisoformat(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
        ready=is_true(conditions, "Ready"),
        priority_class=spec.get("priorityClassName"),
        lasting=owner is not None and spec.get("restartPolicy", "Always") == "Always",
        tied_by=owner.uid if owner and owner.kind in ("DaemonSet", "Node") else None,
        unschedulable=scheduled.get("message", "") if scheduled.get("reason") in _REFUSALS else None,
    )
    gates = tuple(gate["name"] for gate in spec.get("schedulingGates") or ())
    if meta["namespace"] == home and names.HOLDS_FOR_ANNOTATION in annotations:
        gang = Key.parse(annotations[names.HOLDS_FOR_ANNOTATION])
        if names.PLACEHOLDER_GATE not in gates:
            return AutoscalerPlaceholder(**common, group_key=gang)
        # Admission may have raised its requests, as GKE Autopilot does. It still stands for the room that was meant.
        meant = parse_amounts(json.loads(annotations.get(names.HOLDS_ANNOTATION, "{}")))
        if meant and covers(requests, meant):
            common["requests"] = meant
        return Placeholder(**common, group_key=gang)
    direct = spec.get("schedulerName") == names.SCHEDULER
    is_released = names.GATE not in gates and (node or not direct) and names.GRANT_ANNOTATION in annotations
    grant = parse_grant(annotations[names.GRANT_ANNOTATION]) if is_released else None
    if names.GATE not in gates and not (grant or is_ours(labels, spec)):
        return Pod(**common)

    group, grouping = group_of(raw, owner, rules)
    if grant and grant.gang != group:  # its labels or its owner have changed since
        group, grouping = grant.gang, "label"
    shape = parse_shape(raw, requests, footprint, lone_service=grouping == "alone" and common["lasting"] and not direct)
    noted = annotations.get(names.RESERVED_NODE_ANNOTATION)
    pinned = None if shape.unmodelled or shape.counts_domains else _pin(shape.node_terms)  # a movable one once was
    sent_to = (noted and node) if direct else pinned or noted
    affinity, finalizers = spec.get("affinity"), meta.get("finalizers") or []
    return Member(
        **common,
        group_key=Key(meta["namespace"], group),
        grouping=grouping,
        role=labels.get(names.ROLE_LABEL, "") if grant is None or grant.role is None else grant.role,
        rank=_first_number(annotations | labels, *rank_labels, *rules.rank_keys),
        declared_minimum="1" if grouping == "alone" else annotations.get(names.MIN_MEMBER_ANNOTATION),
        declared_spec=declared_spec,
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        # The replacement of a gang of one is another gang, so to this one the pod is bare.
        owner=None if grouping == "alone" else owner,
        gates=gates,
        direct=direct,
        shape=shape,
        pin=None if names.GATE in gates else sent_to,
        preempts=spec.get("preemptionPolicy") != "Never",
        job_tracked_at=next((at for at, each in enumerate(finalizers) if each in rules.tracking_finalizers), None),
        index_failures=_first_number(annotations, *rules.failure_keys) or 0,
        annotated=bool(annotations),
        affinity_depth=0 if affinity is None else 1 if affinity.get("nodeAffinity") is None else 2,
        grant=grant,
        resource_claims=claims_named_in(spec),
        scheduler=sys.intern(spec.get("schedulerName") or names.STOCK_SCHEDULER),
        controller=owner.uid if owner else None,
        disrupted=is_true(conditions, "DisruptionTarget"),
        rejection=_rejection(raw) if node and common["phase"] == "Failed" else None,
    )


def _rejection(pod: Raw) -> Rejection | None:
    """The reasons are an open set, so it is mostly the message that tells."""
    status = pod["status"]
    reason, message = status.get("reason", ""), status.get("message", "")
    if message.startswith(_REJECTED) or _REJECTION_REASON.fullmatch(reason):
        at = datetime.fromisoformat(status.get("startTime") or pod["metadata"]["creationTimestamp"])
        return Rejection(": ".join(filter(None, (reason, message.removeprefix(_REJECTED)))), at)
    return None


def _first_number(texts: Mapping[str, str], *keys: str) -> int | None:
    found = (texts.get(key, "") for key in keys)
    return next((int(text) for text in found if text.isdecimal() and len(text) < 10), None)


def _pin(terms: tuple[NodeTerm, ...]) -> str | None:
    """A release ends every term that can match with the same one node."""
    endings = {term.fields[-1:] for term in terms if term != NodeTerm()}
    match list(endings):
        case [((_, "In", (str(node),)),)]:
            return node
    return None
