"""Defines the NodeReservation custom resource: nodes that are kept for maintenance or for some queues, for a time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from abreast.api.model import Condition, Model
from abreast.api.objects import Raw, Record, identity


class NodeReservationSpec(Model):
    start: AwareDatetime
    """When it begins, such as 2027-01-08T09:00:00Z."""
    end: AwareDatetime
    """When it ends."""
    node_selector: dict[str, str] = {}
    """The labels of its nodes. Absent: all nodes."""
    count: int | None = Field(None, ge=1, le=1_000_000)
    """How many of those nodes. One that fails is replaced. Absent: all that match."""
    queues: list[str] = Field([], max_length=100)
    """The queues whose gangs may use them, with the queues under those. Absent: nobody, for maintenance."""


class NodeReservationStatus(Model):
    phase: Literal["Upcoming", "Active", "Ended"] | None = None
    """Whether it has begun or ended."""
    nodes: list[str] = []
    """The nodes that it has."""
    node_count: int = 0
    """How many they are."""
    conditions: list[Condition] = []
    """Ready: it has all its nodes to itself, and nothing that runs there will outlast its start."""


class NodeReservationResource(Model):
    """A NodeReservation keeps nodes free between two times, for maintenance or for some queues."""

    spec: NodeReservationSpec
    """Which nodes, when, and for whom."""
    status: NodeReservationStatus = NodeReservationStatus()
    """What it has. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeReservation(Record):
    generation: int
    created: datetime
    spec: NodeReservationSpec
    status: NodeReservationStatus

    def is_for(self, path: list[str]) -> bool:
        """Whether gangs may use it whose queue, with its ancestors, is `path`."""
        return any(queue in self.spec.queues for queue in path)


def parse_node_reservation(raw: Raw) -> NodeReservation:
    body, meta = NodeReservationResource.model_validate(raw), raw["metadata"]
    if not all(1970 < each.year < 9000 for each in (body.spec.start, body.spec.end)):
        raise ValueError("spec.start and spec.end must be in the years 1971 to 8999")
    created = datetime.fromisoformat(meta["creationTimestamp"])
    return NodeReservation(
        **identity(raw), generation=meta["generation"], created=created, spec=body.spec, status=body.status
    )
