"""What the planner is asked, and what it answers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Cause, PodGroupSpec
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import Room


@dataclass(frozen=True)
class Demand:
    """One gang's place in the line."""

    key: Key
    spec: PodGroupSpec
    priority: int
    since: datetime
    members: Sequence[Member]  # at the gate, lowest rank first
    minimum: Minimum  # of these, that must fit together
    placed: Sequence[Member] = ()  # bound or released already
    stand_ins: Sequence[Member] = ()  # for expected members
    arrived: Collection[str] = ()  # the UIDs of the expected members that exist
    half_released: bool = False
    running: bool = False
    own: Counter[Room] = field(default_factory=Counter)  # charged to it, and free for these members
    kept: Mapping[str, str] = field(default_factory=dict)  # UID to node, from an earlier plan and in its order
    avoid: Collection[str] = ()

    @property
    def started(self) -> bool:
        return self.half_released or self.running

    @property
    def order(self) -> tuple[object, ...]:
        replacing = self.running and not self.minimum.met
        return (not self.half_released, -self.priority, not replacing, self.since, self.key)


@dataclass(frozen=True)
class Placement:
    """`assigned` satisfies the minimum or is empty. `no_fit` says why any member was left out."""

    assigned: Mapping[str, str] = field(default_factory=dict)  # UID to node, in an order that can be bound
    no_fit: Cause | None = None
    wave: frozenset[str] = frozenset()  # who may be released now; the others wait until these are bound
    unheld: frozenset[str] = frozenset()  # whose room a placeholder must hold
