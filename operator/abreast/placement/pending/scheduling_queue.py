"""Tracks the gangs that wait for capacity, as kube-scheduler's scheduling queue does for pods.

    activate                       plan: no fit, and it holds nothing
    --------> active (planned) ---------------------------------------> unschedulable (left out of plans)
                 ^                                                            |
                 +------------------------------------------------------------+
                    an event that its hint names, a retry, or `activate`

A gang that has been assigned nodes, or that drains nodes, stays active: planning it again verifies those nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from datetime import datetime
from functools import partial

from abreast.api.objects import Key
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import NodeTable
from abreast.placement.pending.events import ClusterEvents
from abreast.placement.pending.plan import Plan
from abreast.placement.pending.retries import Retries
from abreast.placement.pending.unschedulable import UnschedulableGangs
from abreast.placement.queues.line import Order, places


class SchedulingQueue:
    def __init__(self) -> None:
        self.active: dict[Key, Demand | None] = {}  # `None` until the gang's demand has been worked out
        self._unschedulable = UnschedulableGangs()
        self._retries = Retries(self._unschedulable)
        self._own_events = ClusterEvent.NONE
        self._wake_all_at: datetime | None = None
        self._blockers: set[Hashable] = set()
        self._division: tuple[object, object] | None = None  # the queues' demand and their shares, at the last plan

    def activate(self, key: Key) -> None:
        """Includes a new or changed gang in the next plan."""
        if self._unschedulable.pop(key) is None and key not in self.active:
            self._own_events |= ClusterEvent.DEMAND
        self.active[key] = None

    def remove(self, key: Key) -> None:
        if self._unschedulable.pop(key) or key in self.active:
            self._own_events |= ClusterEvent.DEMAND
        self.active.pop(key, None)

    def activate_all(self) -> None:
        self._move_to_active(list(self._unschedulable.by_key))

    def unschedulable(self, key: Key) -> Demand | None:
        """The gang's demand as it was last planned, if it is left out of the plans."""
        queued = self._unschedulable.by_key.get(key)
        return queued.gang if queued else None

    def left_out(self) -> list[tuple[Demand, bool]]:
        """The unschedulable gangs that have not started, each with whether it has a place in line."""
        return [(each.gang, bool(each.order)) for each in self._unschedulable.by_key.values() if not each.gang.started]

    def unschedulable_demand(self) -> defaultdict[str, Counter[str]]:
        """What the unschedulable gangs request, by queue.

        Returns a copy, since a plan's shares may be read after these totals have changed.
        """
        return defaultdict(Counter, {queue: total.copy() for queue, total in self._unschedulable.demand.items()})

    def places(self, plan: Plan) -> dict[Key, int]:
        """Each planned gang's position in its queue, counting the unschedulable gangs that the plan left out."""
        by_queue: defaultdict[str, dict[Key, Order]] = defaultdict(dict)
        for key, order in plan.in_line.items():
            gang = self.active[key]
            assert gang is not None
            by_queue[gang.spec.queue][key] = order
        found: dict[Key, int] = {}
        for queue, orders in by_queue.items():
            found |= places(orders, self._unschedulable.orders.get(queue, ()), partial(plan.turn_of, queue))
        return found

    def outdate_messages(self, now: datetime) -> None:
        self._retries.outdate_messages(now)

    def wake(self, events: ClusterEvents, nodes: NodeTable | None, now: datetime) -> None:
        """Before a plan: activates the gangs that `events` could help, and those whose retry is due."""
        events.kinds, self._own_events = events.kinds | self._own_events, ClusterEvent.NONE
        if self._wake_all_at and now >= self._wake_all_at:
            events.kinds, self._wake_all_at = ClusterEvent.ALL, None
        self._move_to_active(self._unschedulable.helped_by(events, nodes))
        if ClusterEvent.POD in events.kinds or events.freed or events.victims:
            self._retries.outdate_messages(now)
        self._move_to_active(self._retries.take_due(now))

    def wake_if_turn_has_come(self, plan: Plan, holders: Iterable[str], nodes: NodeTable | None) -> bool:
        """After a plan: activates the gangs that it should not have left out. If this returns `True`, plan again.

        `holders` are the queues that have admitted gangs.
        """
        if not self._shares_have_moved(plan, holders) and self._blockers <= plan.blockers:
            return False
        woken = self._unschedulable.helped_by(ClusterEvents(ClusterEvent.TURN), nodes)
        self._move_to_active(woken)
        return bool(woken)

    def adopt(self, plan: Plan, now: datetime) -> datetime | None:
        """Leaves the plan's unschedulable gangs out of later plans. Returns when to plan again if no event comes."""
        self._blockers = plan.blockers
        for queued in plan.unschedulable:
            del self.active[queued.gang.key]
            self._unschedulable.add(queued)
        self._wake_all_at = min(filter(None, (self._wake_all_at, plan.look_again_at)), default=None)
        return min(filter(None, (self._wake_all_at, self._retries.next_at(now))), default=None)

    def _move_to_active(self, keys: Iterable[Key]) -> None:
        self.active.update((key, gang) for key in keys if (gang := self._unschedulable.pop(key)))

    def _shares_have_moved(self, plan: Plan, holders: Iterable[str]) -> bool:
        """Whether a change in what the queues ask for may have given an unschedulable gang something to reclaim."""
        shares, before = plan.shares, self._division
        if len(shares.tree.paths) == 1 or not (self._unschedulable.by_key or plan.unschedulable):
            self._division = None
            return False
        self._division = shares.pending, shares.deserved
        moved = before is not None and before[0] != shares.pending and before[1] != shares.deserved
        return moved and any(queue not in shares.tree.paths or shares.borrows(queue) for queue in holders)
