"""Tracks the gangs that wait for capacity, as kube-scheduler's scheduling queue does for pods.

    activate                       plan: no fit, and it holds nothing
    --------> active (planned) ---------------------------------------> unschedulable (left out of plans)
                 ^                                                            |
                 +------------------------------------------------------------+
                    a plan finds it worth a turn, a retry, or `activate`

A gang that has been assigned nodes, or that drains nodes, stays active: planning it again verifies those nodes.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

from abreast.api.objects import Key
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending.events import ClusterEvents
from abreast.placement.pending.plan import Plan
from abreast.placement.pending.retries import Retries, Woken
from abreast.placement.pending.unschedulable import QueuedGang, UnschedulableGangs
from abreast.placement.queues.line import Order, all_places, places
from abreast.placement.queues.tree import QueueTree

_RENUMBER_AFTER = timedelta(seconds=0.5)
# A start or an arrival seldom lets another gang evict, so a long backlog is searched for that only this often.
_SEARCH_AFTER = timedelta(seconds=2)
_CHECK_SIZES_AFTER = timedelta(seconds=10)  # of a change of the nodes, for which a gang may now be too large

_OF_ANYTHING = ClusterEvent.NODE | ClusterEvent.QUEUE | ClusterEvent.NAMESPACE | ClusterEvent.STORAGE
_OF_ANYTHING |= ClusterEvent.RESOURCE_QUOTA


class SchedulingQueue:
    def __init__(self) -> None:
        self.active: dict[Key, Demand | None] = {}  # `None` until the gang's demand has been worked out
        self._unschedulable = UnschedulableGangs()
        self.backlog = self._unschedulable.backlog
        self._retries = Retries(self._unschedulable)
        self._own_events = ClusterEvent.NONE
        self._wake_all_at: datetime | None = None
        self._timetable: Hashable = None
        self._tree: QueueTree | None = None
        self._blockers: Mapping[Hashable, Collection[str]] = {}
        self.earmarks: dict[Earmark, float] = {}
        self._expects_turns = False  # whether the present plan looks at the backlog as if all blockers had moved
        self._has_dropped_plan = False  # one was made again, and no complete one has been adopted since
        self._gone_after_plan: list[Collection[str]] | None = None  # for the next plan to look at, not a repeat
        self._division: object = None  # the shares of the resources that were borrowed at the last plan
        self._reordered: set[str] = set()  # the queues in which places may have changed
        self._reordered_at: datetime | None = None
        self.search_at: datetime | None = None  # for what new victims and changed shares allow
        self.check_sizes_at: datetime | None = None

    @property
    def has_retries(self) -> bool:
        return self._retries.has_due or self.backlog.has_events

    @property
    def has_unplanned(self) -> bool:
        return bool(self._unschedulable.unplanned)

    @property
    def has_started_gangs(self) -> bool:
        return bool(self._unschedulable.started)

    @property
    def is_long(self) -> bool:
        return self._retries.is_long

    def activate(self, key: Key) -> None:
        """Includes a new or changed gang in the next plan."""
        if self._pop(key) is None and key not in self.active:
            self._own_events |= ClusterEvent.DEMAND
        self.active[key] = None

    def remove(self, key: Key) -> None:
        if self._pop(key) or key in self.active:
            self._own_events |= ClusterEvent.DEMAND
        self.active.pop(key, None)

    def inherit(self, earmarks: Iterable[Earmark]) -> None:
        """Their gangs keep their turn in the first plan."""
        self.earmarks.update(dict.fromkeys(earmarks, 0))

    def activate_all(self) -> None:
        self.move_to_active(list(self._unschedulable.by_key))

    def move_to_active(self, keys: Iterable[Key]) -> None:
        self.active.update((key, gang) for key in keys if (gang := self._pop(key)))

    def unschedulable(self, key: Key) -> QueuedGang | None:
        return self._unschedulable.by_key.get(key)

    def left_out(self) -> list[QueuedGang]:
        """The unschedulable gangs that have not started."""
        return [each for each in self._unschedulable.by_key.values() if not each.gang.started]

    def unschedulable_demand(self) -> dict[str, Counter[str]]:
        """What the unschedulable gangs request, by queue."""
        return dict(self._unschedulable.demand)

    def places(self, plan: Plan) -> dict[Key, int]:
        """Each planned gang's position in its queue, counting the unschedulable gangs that the plan left out."""
        found: dict[Key, int] = {}
        for queue, orders in self._in_line(plan).items():
            by_order = places(orders, self.backlog.orders.get(queue, ()), partial(plan.turn_of, queue))
            found |= _as_served(by_order, plan)
        return found

    def reorder(self, queue: str, now: datetime) -> None:
        """Notes that places in this queue may have changed."""
        if queue in self.backlog.orders:
            self._reordered.add(queue)
            self._reordered_at = self._reordered_at or now + _RENUMBER_AFTER

    def moved_up_or_down(self, plan: Plan, now: datetime) -> Iterable[tuple[Key, int]]:
        """After `adopt`, now and then: the unschedulable gangs of the reordered queues, each with its true place."""
        if self._reordered_at is None or now < self._reordered_at:
            return
        queues, self._reordered, self._reordered_at = self._reordered, set(), None
        active = self._in_line(plan)
        for queue in queues & self.backlog.orders.keys():
            orders = [*self.backlog.orders[queue], *active.get(queue, {}).values()]
            found = _as_served(dict(all_places(orders, partial(plan.turn_of, queue))), plan)
            yield from (each for each in found.items() if each[0] not in self.active)

    def wake(self, events: ClusterEvents, now: datetime) -> None:
        """Before a plan: notes `events` for the gangs that they could help."""
        kinds, self._own_events = events.kinds | self._own_events, ClusterEvent.NONE
        if self._wake_all_at and now >= self._wake_all_at:
            # The gangs that lack only room wait for QUEUE alone. The search finds any of them that time has helped.
            kinds, self._wake_all_at = ClusterEvent.ALL & ~ClusterEvent.QUEUE | kinds, None
        if not (self._unschedulable.started or self._unschedulable.is_any_woken_by(ClusterEvent.RESOURCE_QUOTA)):
            kinds &= ~ClusterEvent.RESOURCE_QUOTA  # it comes with every pod, and would call for a whole search
        if events.freed:
            kinds |= ClusterEvent.ROOM
        if events.has_new_victims:
            self.search_at = self.search_at or now + _SEARCH_AFTER
        is_due = self.search_at is not None and (now >= self.search_at or not self.is_long)
        have_gangs_changed = events.have_gangs_shrunk or is_due
        of_gangs = have_gangs_changed or bool(kinds & (ClusterEvent.TURN | ClusterEvent.DISRUPTION_BUDGET))
        of_anything = bool(kinds & _OF_ANYTHING)
        self._expects_turns = False
        if of_gangs or of_anything:
            self._search(events.freed, anything=of_anything)
        else:
            self.backlog.note(events.freed)
        if ClusterEvent.NODE in kinds and self.is_long:
            self.check_sizes_at = self.check_sizes_at or now + _CHECK_SIZES_AFTER
        elif ClusterEvent.NODE in kinds:  # any may have become too large for the cluster
            kinds = ClusterEvent.ALL
        self._retries.add(self._unschedulable.woken_by(kinds & ~ClusterEvent.QUEUE))
        self._retries.add(self._unschedulable.woken_by(kinds & ClusterEvent.QUEUE), Woken.WITH_ALL)
        if events.namespaces:
            self._retries.add(self._unschedulable.of_namespaces(events.namespaces), Woken.BY_OWN_TERMS)
        # These are not in the backlog, which must not take their room while they wait for a retry.
        self.move_to_active(list(self._unschedulable.started) if events.freed or of_anything else ())
        if kinds & (ClusterEvent.POD | ClusterEvent.ROOM | ClusterEvent.NODE) or have_gangs_changed:
            self._retries.outdate_messages(now)

    def search_now(self) -> None:
        """Lets the next plan make a search that was put off, since other gangs will have turns that it might change."""
        if self.search_at:
            self._search((), anything=False)

    def _search(self, freed: Iterable[str], *, anything: bool) -> None:
        self.backlog.note_drained(node for nodes in self._blockers.values() for node in nodes)
        self.backlog.note(freed, gangs=True, anything=anything)
        self._expects_turns, self.search_at = self.is_long and not self.backlog.is_in_long_sweep, None

    def must_check_sizes(self, now: datetime) -> bool:
        return self.check_sizes_at is not None and now >= self.check_sizes_at

    def take_retries(self, now: datetime) -> list[Key]:
        """Activates the next few gangs whose retry is due, and returns them."""
        self.move_to_active(keys := self._retries.take_due(now))
        return keys

    def catch_up(self) -> None:
        """Puts nothing off: the next plan has every retry and search that is due."""
        self.move_to_active(self._retries.all_due())
        self.search_now()

    def wake_if_turn_has_come(self, plan: Plan, now: datetime, *, may_put_off: bool) -> bool:
        """After a plan: whether it has left out gangs that it should not have. If so, plan again."""
        gone = [nodes for each, nodes in self._blockers.items() if each not in plan.blockers and plan.is_complete]
        self._blockers = plan.blockers if plan.is_complete else self._blockers
        if not (self._shares_have_moved(plan) or gone) or not self._unschedulable.by_key:
            return False
        self._retries.add(self._unschedulable.woken_by(ClusterEvent.TURN))
        if self.is_long and may_put_off and not (gone or self._expects_turns):
            self.search_at = self.search_at or now + _SEARCH_AFTER
            return False
        # Another would be cut short too, and none might ever be adopted whole.
        if self._has_dropped_plan or self.backlog.is_in_long_sweep:
            self._gone_after_plan = gone
            return False
        if not (self._expects_turns and all(gone)):
            self._note_gone(gone)
        self._has_dropped_plan = not self._expects_turns
        return self._has_dropped_plan

    def _note_gone(self, blockers: Sequence[Collection[str]]) -> None:
        # The gangs behind a blocker with no nodes have passed over whatever room was freed meanwhile.
        self.backlog.note((node for nodes in blockers for node in nodes), gangs=True, anything=not all(blockers))

    def adopt(self, plan: Plan, now: datetime) -> None:
        """Leaves the plan's unschedulable gangs out of later plans."""
        # A gang that had no turn blocks the others as before.
        self._blockers = plan.blockers if plan.is_complete else {**self._blockers, **plan.blockers}
        skipped = (each for each in self.earmarks if each.gang in self.active and each.gang not in plan.placements)
        self.earmarks = {**plan.earmarks, **{each: self.earmarks[each] for each in skipped}}
        self._retry_for_new_terms(plan)
        self.backlog.end_plan(is_examined=plan.has_examined_backlog)
        for queued in plan.unschedulable:
            del self.active[key := queued.gang.key]
            self._unschedulable.add(queued)
            if queued.retry_at:
                self._retries.add_at(key, queued.retry_at)
        for queued in filter(None, map(self.unschedulable, plan.newly_barred)):
            self._retries.add([] if queued.is_barred else [(queued.hint.identity, [queued.gang.key])])
        if self.must_check_sizes(now):
            self.check_sizes_at = None
        if plan.has_stale_shares:
            self.search_at = self.search_at or now + _SEARCH_AFTER
        if self._gone_after_plan is not None or plan.undrained:
            self._note_gone([*(self._gone_after_plan or ()), *[plan.undrained] * bool(plan.undrained)])
        self._gone_after_plan, self._has_dropped_plan = None, self._has_dropped_plan and not plan.is_complete
        self._wake_all_at = min(filter(None, (self._wake_all_at, plan.look_again_at)), default=None)

    def _retry_for_new_terms(self, plan: Plan) -> None:
        if plan.timetable != self._timetable:  # any gang's message may name a window or a reservation
            self._retries.add(self._unschedulable.woken_by(ClusterEvent.QUEUE), Woken.WITH_ALL)
        if (old := self._tree) and (tree := plan.shares.tree.declared) is not old:
            changed = {name for name in {*old.specs, *tree.specs} if old.lineage(name) != tree.lineage(name)}
            self._retries.add(self._unschedulable.of_queues(changed), Woken.BY_OWN_TERMS)
        self._timetable, self._tree = plan.timetable, plan.shares.tree.declared

    def look_again_at(self, now: datetime) -> datetime | None:
        """When to plan again if no event comes."""
        times = self._wake_all_at, self._reordered_at, self.search_at, self.check_sizes_at, self._retries.next_at(now)
        return min(filter(None, times), default=None)

    def _pop(self, key: Key) -> Demand | None:
        self._retries.forget(key)
        return self._unschedulable.pop(key)

    def _in_line(self, plan: Plan) -> dict[str, dict[Key, Order]]:
        """The active gangs that have a place, by queue."""
        by_queue: defaultdict[str, dict[Key, Order]] = defaultdict(dict)
        for key, order in plan.in_line.items():
            if gang := self.active.get(key):
                by_queue[gang.spec.queue][key] = order
        return by_queue

    def _shares_have_moved(self, plan: Plan) -> bool:
        """Whether a change in what the queues ask for, or other pods leave them, may have let a gang reclaim."""
        shares, before = plan.shares, self._division
        if len(shares.tree.paths) == 1 or not (self._unschedulable.by_key or plan.unschedulable):
            self._division = None
            return False
        parts = shares.division_of_borrowed()
        self._division = division = (shares.pending, list(map(shares.for_queues, parts))), parts
        return isinstance(before, tuple) and bool(division[1]) and before[1] != division[1] and before[0] != division[0]


def _as_served(by_order: dict[Key, int], plan: Plan) -> dict[Key, int]:
    """Moves the gangs of one queue that keep their turn to its front."""
    planned = by_order.keys() & plan.placements.keys()
    moved = sorted(by_order[key] for key in planned if plan.placements[key].keeps_its_turn)

    def renumbered(place: int) -> int:
        ahead = bisect_left(moved, place)
        return ahead + 1 if place in moved else place + len(moved) - ahead

    return {key: renumbered(place) for key, place in by_order.items()} if moved else by_order
