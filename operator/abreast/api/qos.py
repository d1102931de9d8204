"""Defines the QoSNodeResource custom resource, which offers a node's idle capacity to reclaimed pods."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from abreast.api import names
from abreast.api.model import Condition, Model, Quantity
from abreast.api.node import Node
from abreast.api.objects import Raw, Record, identity, owner_uids
from abreast.api.podgroup import MAX_SECONDS
from abreast.api.quantity import MAX_AMOUNT, parse_amount
from abreast.api.selectors import Taint


class CpuAndMemory(Model):
    cpu: Quantity | None = None
    """Cores, such as 12 or 500m."""
    memory: Quantity | None = None
    """Bytes, such as 48Gi."""


class OfferTaint(Model):
    key: str = Field(min_length=1)
    """What a toleration names."""
    value: str = ""
    """What it may compare."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """NoExecute keeps new pods off as NoSchedule does, and evicts none."""


class NumaZone(Model):
    id: int = Field(ge=0)
    """Its number. The kubelet fills the lowest first."""
    free: dict[str, Quantity]
    """What it has left for Guaranteed pods. A resource that no zone lists is not bound to a zone."""


class QoSNodeResourceSpec(Model):
    reclaimed: CpuAndMemory = CpuAndMemory()
    """The idle capacity on offer to pods with the label abreast.dev/qos: reclaimed. Under the source Metrics it is
    the upper limit, and what is left out has none."""
    source: Literal["Static", "Metrics"] = "Static"
    """Static: the offer is what this spec says. Metrics: it is derived from metrics.k8s.io."""
    reported_at: AwareDatetime | None = None
    """An agent's heartbeat."""
    ttl_seconds: int | None = Field(None, ge=1, le=MAX_SECONDS)
    """How long a heartbeat counts. After that nothing is on offer."""
    taints: list[OfferTaint] = []
    """Taints that apply to reclaimed pods only."""
    numa: list[NumaZone] = Field([], max_length=64)
    """The node's NUMA zones, from an agent."""


class QoSNodeResourceStatus(Model):
    allocatable: CpuAndMemory | None = None
    """The offer that is in force."""
    requested: CpuAndMemory | None = None
    """What reclaimed pods and reservations on the node ask for."""
    available: CpuAndMemory | None = None
    """What is left."""
    conditions: list[Condition] = []
    """Ready: kube-scheduler can bind against the offer. Fresh: its source is up to date. Overdrawn: more runs than
    is on offer."""


class QoSNodeResourceResource(Model):
    """A QoSNodeResource offers the idle capacity of the node with the same name to reclaimed pods."""

    spec: QoSNodeResourceSpec
    """The offer."""
    status: QoSNodeResourceStatus = QoSNodeResourceStatus()
    """How much of it is in use. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer(Record):
    """The cache's record of a QoSNodeResource.

    A node's offer is the idle CPU and memory that reclaimed pods may use.
    """

    generation: int
    amounts: dict[str, int]  # the most that may be offered, by extended resource name
    from_metrics: bool
    reported_at: datetime | None
    ttl_seconds: int | None
    taints: frozenset[Taint]
    zones: tuple[dict[str, int], ...]
    implicit: bool  # the operator created the object, because the node matches reclaim.nodeSelector
    owner_uids: frozenset[str]
    spec: QoSNodeResourceSpec
    status: QoSNodeResourceStatus

    @property
    def for_planner(self) -> object:
        """The fields that affect planning, as one value that can be compared."""
        return self.amounts, self.status.allocatable, self.taints, self.zones, self.zones and self.reported_at


def mirrored(node: Node, offer: Offer | None) -> dict[str, int]:
    """Return the offer as the operator last published it.

    The Node alone does not tell, because its allocatable is never set below the requests of the pods running there.
    """
    recorded = offer.status.allocatable.to_raw() if offer and offer.status.allocatable else {}
    return {
        name: min(node.allocatable[name], parse_amount(native, recorded.get(native, MAX_AMOUNT)))
        for native, name in names.RECLAIMED_OF.items()
        if name in node.allocatable
    }


def parse_offer(raw: Raw) -> Offer:
    body = QoSNodeResourceResource.model_validate(raw)
    spec, from_metrics = body.spec, body.spec.source == "Metrics"
    offered = dict.fromkeys(names.RECLAIMED_OF, "1E" if from_metrics else "0") | spec.reclaimed.to_raw()
    return Offer(
        **identity(raw),
        generation=raw["metadata"]["generation"],
        amounts={
            reclaimed: min(parse_amount(native, offered[native]), MAX_AMOUNT - 1)  # the same cap as for a Node
            for native, reclaimed in names.RECLAIMED_OF.items()
        },
        from_metrics=from_metrics,
        reported_at=spec.reported_at,
        ttl_seconds=spec.ttl_seconds,
        taints=frozenset(Taint(each.key, each.value, each.effect) for each in spec.taints),
        zones=tuple(
            {name: parse_amount(name, amount) for name, amount in zone.free.items()}
            for zone in sorted(spec.numa, key=lambda zone: zone.id)
        ),
        implicit=names.IMPLICIT_LABEL in (raw["metadata"].get("labels") or {}),
        owner_uids=owner_uids(raw),
        spec=spec,
        status=body.status,
    )
