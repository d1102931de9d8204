"""Defines `Plan`, the result of one run of the planner."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.placement.demand import Placement
from abreast.placement.earmarks import Earmark
from abreast.placement.pending.unschedulable import QueuedGang
from abreast.placement.queues.line import Order
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.users import Turn


@dataclass(frozen=True)
class Plan:
    placements: dict[Key, Placement]  # omits the gangs that were skipped because the effort budget ran out
    # The gangs that wait to start, in order, each with its sort key in its queue.
    in_line: dict[Key, Order]
    unschedulable: list[QueuedGang]  # the gangs that the next plans may leave out
    # What made gangs wait, with any nodes that it kept from them. When one disappears, those gangs are tried again.
    blockers: Mapping[Hashable, Collection[str]]
    revoked: dict[Key, Cause]  # running gangs that must stop, since they may no longer have their capacity
    shed: list[tuple[Pod, Cause]]  # single pods that must be evicted for the same reason
    shares: Shares
    backfills_until: float  # a timestamp: a gang that would end later can't backfill
    look_again_at: datetime | None  # when time alone may change the plan
    errors: Sequence[Exception] = ()  # of plugins, policies and the planner itself, for the log
    # The added requests of each resized gang that may stay.
    accepted_growth: Mapping[Key, Counter[str]] = field(default_factory=dict)
    turn_of: Callable[[str, str], Turn] = lambda queue, user: (0, 0)
    spares: Mapping[Key, list[str]] = field(default_factory=dict)  # the nodes, for gangs whose spares should change
    has_examined_backlog: bool = True  # false if the effort budget ran out before that
    is_complete: bool = True  # every gang that needed a turn has had one
    earmarks: Mapping[Earmark, float] = field(default_factory=dict)  # each with how much it keeps of a capability
    undrained: Collection[str] = ()  # the nodes of drains that gave way after other gangs had had their turns
    newly_barred: Collection[Key] = ()  # left-out gangs that still count as demand, but could not start now
    has_stale_shares: bool = False  # a left-out gang has turned out to be barred, or to be so no longer
    timetable: Hashable = None  # changes when a zone's window or a NodeReservation begins or ends
