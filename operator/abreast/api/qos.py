"""The QoSNodeResource custom resource."""

from dataclasses import dataclass
from typing import Literal

from abreast.api import names
from abreast.api.model import Condition, Model, Quantity
from abreast.api.objects import Raw, Record, identity
from abreast.api.quantity import MAX_AMOUNT, parse_amount


class CpuAndMemory(Model):
    cpu: Quantity = "0"
    """Cores, such as 12 or 500m."""
    memory: Quantity = "0"
    """Bytes, such as 48Gi."""


class QoSNodeResourceSpec(Model):
    reclaimed: CpuAndMemory
    """The idle capacity on offer to pods with the label abreast.dev/qos: reclaimed."""
    source: Literal["Static"] = "Static"
    """Where the offer comes from. Static: it is what this spec says."""


class QoSNodeResourceStatus(Model):
    allocatable: CpuAndMemory | None = None
    """The offer that is in force."""
    requested: CpuAndMemory | None = None
    """What reclaimed pods and reservations on the node ask for."""
    available: CpuAndMemory | None = None
    """What is left."""
    conditions: list[Condition] = []
    """Ready: the Node's status shows the offer, so kube-scheduler can bind against it."""


class QoSNodeResourceResource(Model):
    """A QoSNodeResource offers the idle capacity of the node with the same name to reclaimed pods."""

    spec: QoSNodeResourceSpec
    """The offer."""
    status: QoSNodeResourceStatus = QoSNodeResourceStatus()
    """How much of it is in use. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer(Record):
    generation: int
    amounts: dict[str, int]  # by reclaimed resource
    status: QoSNodeResourceStatus


def parse_offer(raw: Raw) -> Offer:
    body = QoSNodeResourceResource.model_validate(raw)
    offered = body.spec.reclaimed.to_raw()
    return Offer(
        **identity(raw),
        generation=raw["metadata"]["generation"],
        amounts={
            reclaimed: min(parse_amount(native, offered[native]), MAX_AMOUNT - 1)  # as a Node's are capped
            for native, reclaimed in names.RECLAIMED_OF.items()
        },
        status=body.status,
    )
