"""The slim record of a node. Heartbeats leave it equal, so they wake nothing."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api import names
from abreast.api.objects import Raw, Record, conditions_of, identity
from abreast.api.quantity import MAX_AMOUNT, parse_amount
from abreast.api.selectors import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"
KEEP_NODE = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")  # annotations
CORDON = Taint("node.kubernetes.io/unschedulable")
NOT_READY = Taint("node.kubernetes.io/not-ready")
UNREACHABLE = Taint("node.kubernetes.io/unreachable")


@dataclass(frozen=True, slots=True, kw_only=True)
class Node(Record):
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    taints: frozenset[Taint]
    images: Mapping[str, int]  # sizes, by each name
    created: datetime | None = None
    # Those that keep autoscalers away, and our note of them. The planner reads none, so they wake nothing.
    protection: Mapping[str, str] = field(default_factory=dict, compare=False)
    lacks_devices: bool = False  # other nodes have DRA devices, and it has none
    # From its QoSNodeResource:
    reclaimed_taints: frozenset[Taint] = frozenset()
    zones: tuple[dict[str, int], ...] = ()  # what each NUMA zone has free
    zones_at: datetime | None = None


def parse_node(raw: Raw) -> Node:
    spec = raw.get("spec", {})
    taints = {Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints") or ()}
    # A controller turns these states into taints a moment later. We don't wait for it.
    if spec.get("unschedulable"):
        taints.add(CORDON)
    readiness = conditions_of(raw).get("Ready", {}).get("status", "True")
    if readiness != "True":
        taints.add(NOT_READY if readiness == "False" else UNREACHABLE)
    allocatable = raw.get("status", {}).get("allocatable") or {}
    annotations = raw["metadata"].get("annotations") or {}
    return Node(
        **identity(raw),
        labels=raw["metadata"].get("labels") or {},
        # One under the cap, so that a capped request never fits.
        allocatable={name: min(parse_amount(name, q), MAX_AMOUNT - 1) for name, q in allocatable.items()},
        taints=frozenset(taints),
        protection={key: annotations[key] for key in (*KEEP_NODE, names.HELD_ANNOTATION) if key in annotations},
        created=datetime.fromisoformat(created) if (created := raw["metadata"].get("creationTimestamp")) else None,
        images={
            sys.intern(name): image.get("sizeBytes", 0)
            for image in raw.get("status", {}).get("images") or ()
            for name in image.get("names") or ()
        },
    )
