"""What one plan has decided."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.placement.demand import Placement
from abreast.placement.pending.unschedulable import QueuedGang
from abreast.placement.queues.shares import Shares


@dataclass(frozen=True)
class Plan:
    placements: dict[Key, Placement]  # without the gangs for which the effort did not last
    in_line: dict[Key, tuple[object, ...]]  # the gangs that wait to start, in turn, with their keys in their queues
    unschedulable: list[QueuedGang]  # the gangs that the next plans may leave out
    blockers: set[Hashable]  # what kept gangs back. Once one of these is gone, theirs may be the next turn
    revoked: dict[Key, Cause]  # gangs that must give up room which is no longer on offer
    shed: list[tuple[Pod, Cause]]  # single pods that must
    shares: Shares
    drained_until: float  # a timestamp: a gang that ends later can backfill nothing
    look_again_at: datetime | None  # when time alone may change the plan
    errors: Sequence[Exception] = ()  # of plugins, policies and the planner itself, for the log
    accepted_growth: Mapping[Key, Counter[str]] = field(default_factory=dict)  # of resized gangs that may stay
