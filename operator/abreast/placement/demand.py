"""What the planner is asked, and what it answers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import Room


@dataclass(frozen=True)
class Demand:
    """One gang's place in the line."""

    key: Key
    priority: int
    since: datetime
    members: Sequence[Member]  # at the gate, lowest rank first
    minimum: Minimum  # of these, that must fit together
    half_released: bool = False
    replacing: bool = False  # it runs, under its minimum
    own: Counter[Room] = field(default_factory=Counter)  # charged to it, and free for these members
    kept: Mapping[str, str] = field(default_factory=dict)  # UID to node, from an earlier plan
    avoid: Collection[str] = ()

    @property
    def order(self) -> tuple[object, ...]:
        return (not self.half_released, -self.priority, not self.replacing, self.since, self.key)


@dataclass(frozen=True)
class Placement:
    """`assigned` satisfies the minimum or is empty. `no_fit` says why any member was left out."""

    assigned: Mapping[str, str] = field(default_factory=dict)  # UID to node
    no_fit: Cause | None = None
