"""The record of a Node. It omits heartbeat times, so a heartbeat does not trigger a reconcile."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from abreast.api import names
from abreast.api.node_health import NodeStanding, parse_record, standing_of
from abreast.api.objects import Raw, Record, conditions_of, identity
from abreast.api.quantity import MAX_AMOUNT, parse_amount
from abreast.api.selectors import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"
# Annotations that keep autoscalers from removing a node.
KEEP_NODE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
CORDON = Taint("node.kubernetes.io/unschedulable")
NOT_READY = Taint("node.kubernetes.io/not-ready")
UNREACHABLE = Taint("node.kubernetes.io/unreachable")
# Besides a cordon, these say that a node's pods are about to be evicted.
DRAIN_TAINTS = (CORDON.key, "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
_HEALTHY = NodeStanding()


@dataclass(frozen=True, slots=True, kw_only=True)
class Node(Record):
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    taints: frozenset[Taint]
    images: Mapping[str, int]  # the size in bytes of each image on the node, under each of its names
    created: datetime | None = None
    # The node's KEEP_NODE annotations, and the annotation that records which of them Abreast added. The planner reads
    # none of these, so they are left out of comparisons and a change triggers no reconcile.
    protection: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The planner goes by the NodeReservations themselves, so their taint is not in `taints`.
    reserved_by: str | None = None  # that taint's value
    other_taints: tuple[Raw, ...] = field(default=(), compare=False)  # as stated, since a patch replaces the list
    conditions: frozenset[str] = frozenset()  # as TYPE=STATUS, apart from Ready
    standing: NodeStanding = _HEALTHY
    record: str = field(default="", compare=False)  # its record of failures, as stored
    served: frozenset[str] = frozenset()  # the resources in `allocatable` that are DRA devices
    # The remaining fields come from the node's QoSNodeResource.
    reclaimed_taints: frozenset[Taint] = frozenset()
    zones: tuple[dict[str, int], ...] = ()  # what each NUMA zone has free
    zones_at: datetime | None = None  # when `zones` was reported


@lru_cache(maxsize=256)
def _shared(conditions: frozenset[str]) -> frozenset[str]:
    return conditions


def parse_node(raw: Raw) -> Node:
    spec = raw.get("spec", {})
    stated = spec.get("taints") or ()
    others = tuple(each for each in stated if each["key"] != names.RESERVED_TAINT)
    taints = {Taint(each["key"], each.get("value", ""), each["effect"]) for each in others}
    # The node controller turns these states into taints a moment later. Add the taints now instead of waiting.
    if spec.get("unschedulable"):
        taints.add(CORDON)
    readiness = conditions_of(raw).get("Ready", {}).get("status", "True")
    if readiness != "True":
        taints.add(NOT_READY if readiness == "False" else UNREACHABLE)
    allocatable = raw.get("status", {}).get("allocatable") or {}
    annotations = raw["metadata"].get("annotations") or {}
    is_labelled = names.QUARANTINED_LABEL in (raw["metadata"].get("labels") or {})
    return Node(
        **identity(raw),
        labels=raw["metadata"].get("labels") or {},
        # Capped at one below MAX_AMOUNT, so that a request that was capped at MAX_AMOUNT never fits.
        allocatable={name: min(parse_amount(name, q), MAX_AMOUNT - 1) for name, q in allocatable.items()},
        taints=frozenset(taints),
        reserved_by=next((each.get("value", "") for each in stated if each["key"] == names.RESERVED_TAINT), None),
        other_taints=others,
        conditions=_shared(
            frozenset(f"{kind}={each.get('status')}" for kind, each in conditions_of(raw).items() if kind != "Ready")
        ),
        record=(record := annotations.get(names.HEALTH_ANNOTATION, "")),
        standing=standing_of(parse_record(record), is_labelled=is_labelled) if record or is_labelled else _HEALTHY,
        protection={key: annotations[key] for key in (*KEEP_NODE, names.HELD_ANNOTATION) if key in annotations},
        created=datetime.fromisoformat(created) if (created := raw["metadata"].get("creationTimestamp")) else None,
        images={
            sys.intern(name): image.get("sizeBytes", 0)
            for image in raw.get("status", {}).get("images") or ()
            for name in image.get("names") or ()
        },
    )
