"""Parses pods into compact records.

The Kubernetes client's own pod model is a hundred times larger, and drops the fields that it does not know.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from abreast.api import containers, names
from abreast.api.footprint import Footprint, parse_footprint
from abreast.api.grant import Grant, parse_grant
from abreast.api.grouping import NO_RULES, Grouping, PodRules, former_lone_gang, group_of, is_ours
from abreast.api.objects import Key, OwnerRef, Raw, Record, conditions_of, controller_of, identity, is_true
from abreast.api.quantity import Amounts, covers, no_counts, parse_amounts
from abreast.api.requests import effective_request
from abreast.api.resource_claim import ClaimReference, WantedClaim, claim_references
from abreast.api.selectors import NodeTerm
from abreast.api.shape import Shape, parse_shape
from abreast.api.slot import Slot
from abreast.api.stated_spec import read_spec
from abreast.api.tenants import user_in

_REFUSALS = ("Unschedulable", "SchedulerError")
_USUAL_GRACE = 30
REJECTED = "Pod was rejected: "
_REJECTION_REASON = re.compile(r"OutOf.+|.+(Admission|Affinity|Alignment)Error|SysctlForbidden")


class Rejection(NamedTuple):
    """Why and when the kubelet refused to admit a pod that was bound to its node."""

    why: str
    at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod(Record):
    """Any pod in the cluster. The subclasses are the pods that Abreast schedules or creates."""

    labels: Mapping[str, str]
    requests: Amounts
    footprint: Footprint
    priority: int
    node: str | None
    nominated: str | None  # status.nominatedNodeName
    phase: str
    terminating: bool
    ready: bool
    priority_class: str | None
    lasting: bool  # has a controller and restartPolicy Always, so it never finishes and is replaced if deleted
    # The UID of the DaemonSet, or of the Node for a static pod, that would recreate the pod on the same node.
    tied_by: str | None
    unschedulable: str | None  # kube-scheduler's message, once it has failed to schedule the pod
    deletion_deadline: datetime | None = None  # the end of the grace period, while the pod is terminating
    resource_claims: tuple[ClaimReference, ...] = ()
    is_bare: bool = False  # it has no controller, so nothing would make it again
    stated_requests: Amounts | None = None  # what its spec says, if `requests` has the devices of its claims too

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def site(self) -> str | None:
        """The node whose capacity this pod is counted against, whatever the priority of a pod that competes for it."""
        return None if self.finished else self.node


@dataclass(frozen=True, slots=True, kw_only=True)
class Placeholder(Pod):
    """A pod that the operator creates to keep reserved capacity that no member of the gang can keep.

    It stays gated and never runs. Its nominatedNodeName makes kube-scheduler set its requests aside on that node.
    """

    group_key: Key

    @property
    def site(self) -> str | None:
        return self.nominated


@dataclass(frozen=True, slots=True, kw_only=True)
class AutoscalerPlaceholder(Pod):
    """A pod that the operator creates so that an autoscaler sees the requests of a gang's gated pod.

    It is not counted against any node, so any gang may use the capacity that it occupies.
    """

    group_key: Key

    @property
    def site(self) -> str | None:
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Member(Pod):
    """A pod that belongs to a gang, which is a group of pods that start together or not at all.

    The group name is empty if the pod has Abreast's scheduling gate but does not opt in in any other way.
    """

    group_key: Key
    grouping: Grouping
    role: str
    rank: int | None  # the pod's index in its workload, such as a Job's completion index
    declared_minimum: str | None  # the min-member annotation, unparsed
    declared_spec: str  # further PodGroup spec fields from an adapter, as JSON; all members must agree on them
    created: datetime
    owner: OwnerRef | None
    gates: tuple[str, ...]
    direct: bool  # Abreast binds the pod itself, instead of kube-scheduler
    shape: Shape
    # The node chosen for the pod at its release; enforced by node affinity only if the shape is pinnable.
    pin: str | None
    preempts: bool  # preemptionPolicy is not Never
    # The index of the finalizer through which the workload's controller counts the pod's failure.
    job_tracked_at: int | None
    index_failures: int  # how often earlier pods with this completion index have failed
    annotated: bool  # metadata.annotations exists, which a JSON patch must know
    # Which path exists for a JSON patch to extend: 0 none, 1 spec.affinity, 2 spec.affinity.nodeAffinity.
    affinity_depth: int
    controller: str | None = None  # the controller's UID; unlike `owner`, also set in a single-pod gang
    disrupted: bool = False  # the pod has the condition DisruptionTarget
    grace_seconds: int = 0  # how long it may take to stop
    rejection: Rejection | None = None
    grant: Grant | None = None  # the terms of admission, once Abreast has released the pod
    awaits_claim: bool = False  # a ResourceClaim has yet to be made for it from a template
    stated_shape: Shape | None = None  # what its spec says, if `shape` has its claims too
    scheduler: str = names.STOCK_SCHEDULER
    stated_spec: str = ""  # the fields in the spec annotation, as JSON
    spec_error: str | None = None  # what is wrong with that annotation
    controller_kind: str = ""
    user: str = ""  # who created it, unless a workload's controller did
    # Timestamps, which are seldom read and so are not parsed. The first is not compared: the watch adds it to a
    # binding that the cache already has, which is no reason to assess the gang again.
    bound_at: str | None = field(default=None, compare=False)
    finished_at: str | None = None
    restarted_at: str | None = None
    trouble: containers.Trouble | None = None
    failure: containers.Failure | None = None
    has_succeeded: bool = False  # all its containers have, though its phase does not say so yet
    is_spare: bool = False  # a stand-in for one of `spec.spares`
    # Set on a stand-in, which is a pod that exists only in memory, for a member that has yet to be created.
    is_stand_in: bool = False
    limits: Amounts = ()  # of a stand-in, since no ResourceQuota counts them yet

    @property
    def group(self) -> str:
        return self.group_key.name

    @property
    def gated(self) -> bool:
        """Whether the pod waits for Abreast: it has the scheduling gate or, under direct binding, has no node yet."""
        return names.GATE in self.gates or (self.direct and not self.node)

    @property
    def site(self) -> str | None:
        return None if self.finished else self.node or self.pin or self.nominated

    def key_of(self, claim: WantedClaim) -> Key:
        """The claim's key. One that does not exist yet is known by the pod's UID."""
        name = next((each.claim for each in self.resource_claims if each.entry == claim.entry), None)
        return Key(self.namespace, name) if name else Key(self.uid, claim.entry)

    def with_fields(self, **changes: object) -> "Member":
        """Like `dataclasses.replace` in under half the time, for code that copies every member of a gang."""
        copy = object.__new__(Member)
        for setter, value in zip(_SETTERS.values(), _values_of(self), strict=True):
            setter(copy, value)
        for name, value in changes.items():
            _SETTERS[name](copy, value)
        return copy


_SETTERS = {each.name: getattr(Member, each.name).__set__ for each in fields(Member)}
_values_of = attrgetter(*_SETTERS)


def unsized_devices(pods: Iterable[Member], beside: Iterable[Member] = ()) -> Iterator[tuple[Member, Amounts]]:
    """Yields the devices that a queue is charged for beyond the pods' requests.

    A claim that pods share counts once, and not at all if one of those `beside` them has it.
    """
    counted: set[str] | None = None
    for pod in pods:
        for claim in pod.shape.claims:
            if claim.shared and counted is None:
                counted = {each.shared for other in beside for each in other.shape.claims}
            if claim.unsized and not (claim.shared and claim.shared in (counted or ())):
                yield pod, claim.unsized
            if counted is not None:
                counted.add(claim.shared)


def pod_slots(pods: Iterable[Pod]) -> Counter[Slot]:
    """The capacity that these pods are counted against."""
    return Counter(Slot(site, pod.requests) for pod in pods if (site := pod.site))


def unsized_slots(
    pods: Iterable[Member], nodes: Mapping[str, str] = {}, beside: Iterable[Member] = ()
) -> Counter[Slot]:
    """Like `unsized_devices`, for the pods that are past the gate or have a node in `nodes`."""
    placed = [pod for pod in pods if pod.shape.claims and (pod.uid in nodes or (pod.site and not pod.gated))]
    if not placed:
        return no_counts()
    return Counter(Slot(nodes.get(pod.uid) or pod.site or "", each) for pod, each in unsized_devices(placed, beside))


def parse_pod(
    raw: Raw, home: str = "", rank_labels: Sequence[str] = (), declared_spec: str = "", rules: PodRules = NO_RULES
) -> Pod:
    """Parse a pod into `Pod` or the subclass that applies. `home` is the operator's namespace."""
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
        deletion_deadline=datetime.fromisoformat(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
        ready=is_true(conditions, "Ready"),
        resource_claims=claim_references(raw),
        priority_class=spec.get("priorityClassName"),
        lasting=owner is not None and spec.get("restartPolicy", "Always") == "Always",
        is_bare=owner is None,
        tied_by=owner.uid if owner and owner.kind in ("DaemonSet", "Node") else None,
        unschedulable=scheduled.get("message", "") if scheduled.get("reason") in _REFUSALS else None,
    )
    gates = tuple(gate["name"] for gate in spec.get("schedulingGates") or ())
    if meta["namespace"] == home and names.HOLDS_FOR_ANNOTATION in annotations:
        gang = Key.parse(annotations[names.HOLDS_FOR_ANNOTATION])
        if names.PLACEHOLDER_GATE not in gates:
            return AutoscalerPlaceholder(**common, group_key=gang)
        # Admission may have raised the placeholder's requests, as GKE Autopilot does. Count the intended requests.
        meant = parse_amounts(json.loads(annotations.get(names.HOLDS_ANNOTATION, "{}")))
        if meant and covers(requests, meant):
            common["requests"] = meant
        return Placeholder(**common, group_key=gang)
    direct = spec.get("schedulerName") == names.SCHEDULER
    is_released = names.GATE not in gates and (node or not direct) and names.GRANT_ANNOTATION in annotations
    grant = parse_grant(annotations[names.GRANT_ANNOTATION]) if is_released else None
    if names.GATE not in gates and not (grant or is_ours(labels, spec)):
        return Pod(**common)

    stated, spec_error = read_spec(annotations.get(names.SPEC_ANNOTATION, ""))
    size = annotations.get(names.MIN_MEMBER_ANNOTATION)
    if stated and "minMember" in (fields := json.loads(stated)):
        size = str(fields["minMember"])
    group, grouping = group_of(raw, owner, rules, has_size=size is not None)
    role = labels.get(names.ROLE_LABEL) or rules.role_of(owner if grouping != "label" else None, labels)
    if grant and grant.gang != group:  # the pod's labels or owner have changed since its release
        group, grouping = grant.gang, "label"
    shape = parse_shape(raw, requests, footprint, lone_service=grouping == "alone" and common["lasting"] and not direct)
    noted = annotations.get(names.RESERVED_NODE_ANNOTATION)
    # `movable` is deliberately not checked: a pod that is movable now may have been pinned when it was released.
    pinned = None if shape.unmodelled or shape.counts_domains else _pin(shape.node_terms)
    sent_to = (noted and node) if direct else pinned or noted
    if grouping == "alone" and sent_to and not grant and names.GATE not in gates:
        group = former_lone_gang(raw)
    affinity, finalizers = spec.get("affinity"), meta.get("finalizers") or []
    return Member(
        **common,
        group_key=Key(meta["namespace"], group),
        grouping=grouping,
        role=role if grant is None or grant.role is None else grant.role,
        rank=_first_number(annotations | labels, *rank_labels, *rules.rank_keys),
        declared_minimum="1" if grouping == "alone" else size,
        stated_spec=stated,
        spec_error=spec_error,
        controller_kind=sys.intern(owner.kind) if owner else "",
        user=user_in(annotations),
        bound_at=sys.intern(scheduled.get("lastTransitionTime") or meta["creationTimestamp"]) if node else None,
        finished_at=containers.finished_at(status) if common["phase"] in ("Succeeded", "Failed") else None,
        **(_health(spec, status, is_ready=common["ready"]) if node and common["phase"] != "Succeeded" else {}),
        declared_spec=declared_spec,
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        # The replacement of a single-pod gang's pod forms a new gang, so this gang treats its pod as having no owner.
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
        scheduler=sys.intern(spec.get("schedulerName") or names.STOCK_SCHEDULER),
        controller=owner.uid if owner else None,
        grace_seconds=meta.get("deletionGracePeriodSeconds", spec.get("terminationGracePeriodSeconds", _USUAL_GRACE)),
        disrupted=is_true(conditions, "DisruptionTarget"),
        rejection=_rejection(raw) if node and common["phase"] == "Failed" else None,
    )


def _health(spec: Raw, status: Raw, *, is_ready: bool) -> Raw:
    if status.get("phase") != "Failed" and not status.keys() & {"containerStatuses", "initContainerStatuses"}:
        return {}  # its kubelet has yet to report
    if is_ready and status.get("phase") != "Failed":
        return {"restarted_at": containers.restarted_at(status)}
    policy = spec.get("restartPolicy", "Always")
    return {
        "trouble": containers.trouble_of(status),
        "failure": containers.failure_of(status, restarts=policy != "Never"),
        "has_succeeded": policy != "Always" and containers.has_succeeded(status),
    }


def _rejection(pod: Raw) -> Rejection | None:
    """Detect a rejection by the kubelet, mainly from the message, since the possible reasons are an open set."""
    status = pod["status"]
    reason, message = status.get("reason", ""), status.get("message", "")
    if message.startswith(REJECTED) or _REJECTION_REASON.fullmatch(reason):
        at = datetime.fromisoformat(status.get("startTime") or pod["metadata"]["creationTimestamp"])
        return Rejection(": ".join(filter(None, (reason, message.removeprefix(REJECTED)))), at)
    return None


def _first_number(texts: Mapping[str, str], *keys: str) -> int | None:
    found = (texts.get(key, "") for key in keys)
    return next((int(text) for text in found if text.isdecimal() and len(text) < 10), None)


def _pin(terms: tuple[NodeTerm, ...]) -> str | None:
    """Return the node that the node affinity pins the pod to, if any.

    A release appends the same single-node matchFields requirement to every non-empty term.
    """
    endings = {term.fields[-1:] for term in terms if term != NodeTerm()}
    match list(endings):
        case [((_, "In", (str(node),)),)]:
            return node
    return None
