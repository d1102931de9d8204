"""Tells quickly whether a turn could do anything for a gang of the backlog: start it, or let it evict or block others.

A yes may be wrong and costs a turn. A no is never wrong about a start or an eviction. Free room only shrinks during a
plan, so a no holds for the rest of it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from abreast.api.objects import Key
from abreast.api.scope import resource_of
from abreast.placement.actions.drain import MAX_DRAINS
from abreast.placement.actions.limit_times import backfillable_earmarks
from abreast.placement.actions.owed import Owed, unprotected_gangs
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.actions.victims import leaving
from abreast.placement.backlog import BacklogGang, Need, scarcest
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark, LimitKind
from abreast.placement.pending.vacancies import QueueNodes, Undrained, Vacancies, flavors_of, nodes_of_queue
from abreast.placement.queues.time_order import is_by_time
from abreast.placement.session import Session


class _Outlook(NamedTuple):
    """What the nodes offer a need. The first three are as from `Vacancies.freed_at`."""

    in_free_room: int | None
    in_idle_room: int | None  # which includes drained room and spares
    in_unprotected_room: int | None  # which includes that of `unprotected_gangs`; `None` too if there are none
    may_drain: bool
    backfill_seconds: float  # until the last drained room is needed


class _Standing(NamedTuple):
    """What a queue allows its gangs."""

    lowest_priority: float  # of its admitted gangs
    capability_left: dict[str, int]
    is_owed: bool


class _Now:
    """The answers that hold until the next gang starts or drains."""

    def __init__(self, session: Session) -> None:
        self.outlooks: dict[tuple[Need, QueueNodes], _Outlook] = {}
        self.queues: dict[str, bool] = {}
        self.backfill_seconds = max((each.needed_at for each in session.drains), default=0) - session.now.timestamp()
        may_drain = session.settings.drain and len(session.drains) < MAX_DRAINS
        self.undrained = Undrained(session) if may_drain else None
        self.free = Vacancies(session, session.snapshot.used)
        kept = [each.slots for each in session.drains]
        kept += (each.spare_slots for each in session.usage.with_spares.values())
        self.idle = Vacancies.without(session, kept) if kept else self.free
        self.unprotected: Vacancies | None = None
        if gangs := unprotected_gangs(session):
            kept += (each.slots for each in gangs)
            self.unprotected = Vacancies.without(session, kept + [each.slots for each in leaving(session)])


class Prospects:
    def __init__(self, session: Session, node_requests: NodeRequests) -> None:
        self._session, self._node_requests, self._backlog = session, node_requests, session.inputs.backlog
        self.in_line: dict[Key, BacklogGang] = {}  # those that have been given to a line
        self.is_cut_short = False
        self._contested: set[str] = set()
        self._state: tuple[object, _Now] | None = None
        self._hopeless: defaultdict[QueueNodes, set[Need]] = defaultdict(set)  # for the rest of the plan
        self._standings: dict[str, _Standing | None] = {}
        self._unused_guarantees: dict[str, bool] = {}
        self._left_beside: dict[Earmark, float] = {}
        backlog = self._backlog
        draining = sorted((gang for gang in session.inputs.active if gang.drains), key=lambda gang: -gang.priority)
        self._drain_priorities = {gang.spec.queue: gang.priority for gang in draining}  # each queue's lowest
        self._have_gangs_changed = backlog.gangs_changed_at > backlog.examined or bool(backlog.unexamined)

    def queues(self) -> dict[str, float]:
        """The queues in which a turn could do something, each with about the time since which its gangs wait."""
        backlog = self._backlog
        if not backlog.has_events:
            return {}
        room = self._now.unprotected or self._now.idle
        if not (self._have_gangs_changed or room.has_freed_room_for_any(list(backlog.requests))):
            return {}
        return {
            queue: backlog.waiting_since(queue)
            for queue in backlog.by_queue
            if queue in self._session.tree.paths and self.any_in(queue)
        }

    def any_in(self, queue: str) -> bool:
        if self.is_cut_short or queue in self._session.stalled:
            return False
        if queue not in (known := self._now.queues):
            known[queue] = any(self._may_act(queue, *each) for each in self._hopeful(queue))
        return known[queue]

    def take(self, queue: str) -> list[Demand]:
        """The gangs for the queue's line. In a long backlog those that can do nothing are left out."""
        session, everyone = (
            self._session,
            (each for need in self._backlog.by_queue[queue].values() for each in need.values()),
        )
        if self._backlog.is_long:
            everyone = (each[0] for each in self._hopeful(queue) if self._may_act(queue, *each))
        gangs = {each.gang.key: each for each in everyone}
        if session.rules.is_built_in and not is_by_time(session.tree.specs[queue]):
            session.orders |= {key: each.order for key, each in gangs.items() if each.order}
        session.barred.update(key for key, each in gangs.items() if not (each.order or key in self.in_line))
        self.in_line |= gangs
        return [each.gang for each in gangs.values()]

    def may_act(self, each: BacklogGang) -> bool:
        session, queue = self._session, each.gang.spec.queue
        if self.is_cut_short or queue in session.stalled:
            return False
        if self._is_earmarked(queue, each.need) and not self._may_backfill_earmarks(each):
            return False
        outlook = self._outlook(self._now, each.need, nodes_of_queue(session, queue))
        may_evict_or_block = self._have_gangs_changed and self._may_evict_or_block(queue, each.need)
        return self._may_act(queue, each, outlook, may_evict_or_block)

    def _may_act(self, queue: str, each: BacklogGang, outlook: _Outlook | None, may_evict_or_block: bool) -> bool:
        session, backlog = self._session, self._backlog
        since = backlog.known_until(each)
        has_events = backlog.gangs_changed_at > since and not backlog.is_swept(each)
        if has_events and (may_evict_or_block or (outlook and outlook.may_drain)):
            return True
        if outlook and outlook.in_unprotected_room is not None and (has_events or outlook.in_unprotected_room > since):
            return True
        if has_events and (each.is_at_a_limit or backlog.anything_changed_at > since):
            since = -1  # any room will do
        if outlook is None or outlook.in_idle_room is None or outlook.in_idle_room <= since:
            return False
        if outlook.in_free_room is not None and outlook.in_free_room > since:
            return True
        may_borrow = each.can_make_way and session.settings.lend_drained_room
        may_backfill = each.seconds_to_leave <= outlook.backfill_seconds
        return may_borrow or may_backfill or self._has_unused_guarantee(queue)

    def cut_short(self) -> None:
        """Leaves the rest of the backlog to the next plan, and notes which resources those gangs could take now."""
        now, by_nodes = self._now, defaultdict[QueueNodes, set[Need]](set)
        for queue, needs in self._backlog.by_queue.items():
            by_nodes[nodes_of_queue(self._session, queue)].update(needs)
        for within, distinct in by_nodes.items():
            for need in distinct:
                names = scarcest(need.total)
                if not self._contested.issuperset(names) and now.idle.freed_at(need, within) is not None:
                    self._contested.update(names)
        self.is_cut_short = True

    def must_wait(self, gang: Demand) -> bool:
        """Whether the gang could take room or a turn from one ahead of it that is left to the next plan."""
        is_in_order = self.is_cut_short and self._session.tree.is_in_order(gang.spec.queue)
        return is_in_order or not self._contested.isdisjoint(gang.total)

    def depends_on_other_pods(self, gang: Demand, need: Need) -> bool:
        """Whether a gang that was just refused lacks more than free resources. If not, the backlog alone wakes it."""
        within, room = nodes_of_queue(self._session, gang.spec.queue), self._now.unprotected or self._now.free
        return room.freed_at(need, within) is not None or self._may_evict(gang.spec.queue, need)

    @cached_property
    def _owed(self) -> Owed:
        """Worked out once: if a start in this plan changes what a queue is owed, the next plan sees that."""
        return Owed(self._session)

    @property
    def _now(self) -> _Now:
        session = self._session
        drains = [each.nodes for each in session.drains]
        state = len(session.promised), drains, len(session.later_lenders), len(self._node_requests.gangs)
        if self._state is None or self._state[0] != state:
            self._state = state, _Now(session)
        return self._state[1]

    def _hopeful(self, queue: str) -> Iterator[tuple[BacklogGang, _Outlook | None, bool]]:
        """The further arguments of `_may_act`, for the gangs whose need leaves any hope."""
        now, within = self._now, nodes_of_queue(self._session, queue)
        has_standing = self._have_gangs_changed and (self._is_open_to_all(queue) or self._standing(queue))
        needs, has_marks = self._backlog.by_queue[queue], bool(self._session.earmarks.gangs)
        for need in needs if has_standing else filterfalse(self._hopeless[within].__contains__, needs):
            outlook = self._outlook(now, need, within)
            may_evict = bool(has_standing) and self._may_evict_or_block(queue, need)
            if outlook or may_evict:
                is_earmarked, gangs = has_marks and self._is_earmarked(queue, need), needs[need].values()
                for each in filter(self._may_backfill_earmarks, gangs) if is_earmarked else gangs:
                    yield each, outlook, may_evict

    def _may_backfill_earmarks(self, each: BacklogGang) -> bool:
        if math.isinf(each.seconds_to_leave):
            return False
        marks, left = backfillable_earmarks(self._session, each.gang), self._session.earmarks.left
        return bool(marks) and all(
            n <= left(mark) for mark in marks for name, n in each.need.total if name == mark.what
        )

    def _is_earmarked(self, queue: str, need: Need) -> bool:
        """Whether an earmark leaves too little, and the gang can neither evict nor use drained room."""
        session = self._session
        marks = session.earmarks.of(LimitKind.CAPABILITY, session.tree.paths[queue])
        kept = [each for each in marks if each.gang_queue == queue or not self._has_unused_guarantee(queue)]
        if kept and session.drains:
            kept = [each for each in kept if all(drain.gang.key != each.gang for drain in session.drains)]
        if not any(self._exceeds(mark, amount) for mark in kept for name, amount in need.total if name == mark.what):
            return False
        return not (self._may_evict(queue, need) or (need.preempts and self._now.unprotected))

    def _exceeds(self, mark: Earmark, amount: int) -> bool:
        """By what was left when first asked, since during a plan that can only shrink."""
        if mark not in self._left_beside:
            self._left_beside[mark] = self._session.earmarks.left_beside(mark)
        return amount > self._left_beside[mark]

    def _has_unused_guarantee(self, queue: str) -> bool:
        """As it was when first asked, since during a plan it can only be used up."""
        if queue not in self._unused_guarantees:
            shares, names = self._session.shares, self._session.tree.guarantee[self._session.tree.paths[queue][-1]]
            self._unused_guarantees[queue] = any(shares.unused_guarantee(queue, name) for name in names)
        return self._unused_guarantees[queue]

    def _outlook(self, now: _Now, need: Need, within: QueueNodes) -> _Outlook | None:
        if (outlook := now.outlooks.get((need, within))) or need in self._hopeless[within]:
            return outlook
        in_idle_room = now.idle.freed_at(need, within)
        in_unprotected_room = now.unprotected.freed_at(need, within) if now.unprotected and need.preempts else None
        may_drain = self._have_gangs_changed and now.undrained is not None and now.undrained.has_nodes(need, within)
        if in_idle_room is None and in_unprotected_room is None and not may_drain:
            self._hopeless[within].add(need)
            return None
        in_free_room = None if in_idle_room is None else now.free.freed_at(need, within)
        outlook = _Outlook(in_free_room, in_idle_room, in_unprotected_room, may_drain, now.backfill_seconds)
        now.outlooks[need, within] = outlook
        return outlook

    def _standing(self, queue: str) -> _Standing | None:
        """Returns `None` if no priority, capability or share lets a gang of the backlog evict or block others."""
        session = self._session
        if queue not in self._standings:
            left: dict[str, int] = {}
            for each in session.tree.paths[queue]:
                for name, most in session.tree.capability[each].items():
                    rest = most - session.shares.allocated[each][name]
                    left[resource_of(name)] = min(rest, left.get(resource_of(name), rest))
            lowest = min(session.usage.priorities.get(queue, ()), default=np.inf)
            highest = max(map(attrgetter("priority"), self._backlog.by_queue[queue]))
            may_pass = min(lowest, self._drain_priorities.get(queue, np.inf)) < highest
            standing = _Standing(lowest, left, self._owed.anything(queue))
            self._standings[queue] = standing if may_pass or left or standing.is_owed else None
        return self._standings[queue]

    def _is_open_to_all(self, queue: str) -> bool:
        """Whether any of its gangs may evict, ask for nodes, or become the one that others wait behind."""
        may_ask = len(self._node_requests.gangs) < self._session.inputs.most_requests
        return may_ask or self._session.tree.specs[queue].ordering == "StrictFIFO" or self._may_all_evict(queue)

    def _may_evict_or_block(self, queue: str, need: Need) -> bool:
        if self._is_open_to_all(queue) or self._drain_priorities.get(queue, np.inf) < need.priority:
            return True
        if (standing := self._standing(queue)) is None:
            return False
        left = standing.capability_left
        if left and any(amount > left[name] for name, amount in need.total if name in left):
            return True
        return (standing.is_owed or standing.lowest_priority < need.priority) and self._may_evict(queue, need)

    def _may_all_evict(self, queue: str) -> bool:
        session, settings = self._session, self._session.settings
        may_move = settings.preempt_plain_pods or "consolidate" in settings.actions
        return bool(may_move or session.tree.specs[queue].time_slice_seconds)

    def _may_evict(self, queue: str, need: Need) -> bool:
        session = self._session
        if not need.preempts:
            return False
        if self._may_all_evict(queue) or min(session.usage.priorities.get(queue, ()), default=np.inf) < need.priority:
            return True
        return self._owed.covers(queue, need.total, flavors_of(session, need, nodes_of_queue(session, queue)))
