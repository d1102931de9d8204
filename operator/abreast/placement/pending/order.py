"""Decides the order in which gangs get their turn in a plan."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial
from itertools import groupby, takewhile
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.placement.actions.allocate import backfillable_drains
from abreast.placement.actions.short_runs import would_evict_at_its_start
from abreast.placement.demand import Demand
from abreast.placement.earmarks import LimitKind
from abreast.placement.pending.earmarkers import Earmarkers
from abreast.placement.pending.prospects import Prospects
from abreast.placement.pending.queue_order import QueueOrder
from abreast.placement.queues.line import Line, Order
from abreast.placement.queues.time_order import is_by_time, key_until_overdue, overdue_at, time_key
from abreast.placement.session import Session

_LARGE = 0.1  # of the cluster


class NextGang(NamedTuple):
    gang: Demand
    # The gangs of its queue that it outranks, and that went first only to keep nodes or a limit from other queues.
    passes: Collection[Key] = ()


def in_turn(session: Session, prospects: Prospects) -> Iterator[NextGang]:
    """Yields the active gangs, and those of the backlog that may need a turn, starting with those that are under way.

    The next queue is chosen after each turn, so that the queues' shares include what has just been assigned.
    """
    early, promoted = [], []
    within_budget: dict[str, list[Demand]] = {}
    beyond_budget: dict[str, list[Demand]] = {}
    for gang in session.inputs.active:
        if gang.is_under_way or gang.spec.queue not in session.tree.paths:
            early.append(gang)
        elif gang.promoted_at:
            promoted.append(gang)
        else:
            (beyond_budget if session.spent_budget(gang) else within_budget).setdefault(gang.spec.queue, []).append(
                gang
            )
    early.sort(
        key=lambda gang: (not gang.half_released, not gang.is_under_way, gang.assigned_as, _without_user(session, gang))
    )
    yield from map(NextGang, early)
    yield from map(NextGang, sorted(promoted, key=partial(_without_user, session)))
    yield from _across_queues(session, _Lines(session, within_budget, prospects, is_spent=False))
    if session.inputs.history.spent_at:
        yield from _across_queues(session, _Lines(session, beyond_budget, prospects, is_spent=True))


class _Lines:
    """The line of each queue. One that has only a backlog is sorted when its turn comes, if it is still worth it."""

    def __init__(
        self, session: Session, active: dict[str, list[Demand]], prospects: Prospects, *, is_spent: bool
    ) -> None:
        self._session, self.active, self._prospects, self._is_spent = session, active, prospects, is_spent
        self._since = prospects.queues()  # by queue: when the first in its line came
        self._with_backlog = set(self._since)
        self._lines: dict[str, Line] = {}
        self.overdue: dict[str, Demand | None] = {}
        self._order, self._drains = QueueOrder(session), 0
        for queue in active:
            self._open(queue)

    def pop(self) -> Demand | None:
        session, prospects = self._session, self._prospects
        if self._drains != len(session.drains):
            self._drains = len(session.drains)
            for queue, line in list(self._lines.items()):
                self._put(queue, _shortest_first(session, queue, line))
        while self._since:
            if (queue := self._order.first_of(self._since)) in self._with_backlog and not prospects.any_in(queue):
                # Those further back are asked when their turn is near, since the next start may change their answer.
                in_order = self._order.roughly_sorted(self._with_backlog - {queue}, self._since)
                for each in [queue, *takewhile(lambda each: not prospects.any_in(each), in_order)]:
                    self._drop_backlog(each)
            elif queue not in self._lines:
                self._open(queue)
                # Going by its first gang, the line of every equal queue would have to be sorted.
                if queue in self._lines and session.inputs.backlog.is_long:
                    self._since[queue] = min(gang.since for gang, _ in self._lines[queue]).timestamp()
            else:
                gang = (line := self._lines[queue]).pop()
                self._put(queue, line)
                return gang
        return None

    def note_turn(self, gang: Demand) -> None:
        """The turn of the gang's user may have passed."""
        if line := self._lines.get(gang.spec.queue):
            self._put(gang.spec.queue, line)

    def _open(self, queue: str) -> None:
        session, gangs = self._session, self.active.get(queue, [])
        if queue in self._with_backlog:
            more = self._prospects.take(queue)
            if session.inputs.history.spent_at:
                more = [gang for gang in more if bool(session.spent_budget(gang)) == self._is_spent]
            gangs = gangs + more
        line = Line(((gang, order_of(session, gang)) for gang in gangs), partial(session.users.turn, queue))
        self._put(queue, _shortest_first(session, queue, line) if self._drains else line)
        self.overdue[queue] = _longest_overdue(session, queue, gangs)

    def _drop_backlog(self, queue: str) -> None:
        self._with_backlog.discard(queue)
        line, backlog = self._lines.get(queue), self._prospects.in_line
        rest = [each for each in line if each[0].key not in backlog] if line and queue in self.active else []
        self._put(queue, Line(rest, partial(self._session.users.turn, queue)))

    def _put(self, queue: str, line: Line) -> None:
        if line:
            self._lines[queue], self._since[queue] = line, line.first().since.timestamp()
        else:
            self._with_backlog.discard(queue)
            self._lines.pop(queue, None)
            self._since.pop(queue, None)


def _across_queues(session: Session, lines: _Lines) -> Iterator[NextGang]:
    draining = [gang for each in lines.active.values() for gang in each if gang.drains]
    served, early, earmarkers = set[Key](), dict[Key, Demand](), Earmarkers(session, lines.active)
    while gang := lines.pop():
        first = lines.overdue[gang.spec.queue]
        for each in (first, gang) if first and _must_let_in(session, gang, first) else (gang,):
            early.pop(each.key, None)
            if each.key in served:
                continue
            ahead = _going_first(session, each, draining, earmarkers, served)
            early |= {other.key: other for other in ahead if _is_out_of_line(session, each, other)}
            for chosen in (*ahead, each):
                own = {key: other for key, other in early.items() if other.spec.queue == chosen.spec.queue}
                passes = [key for key, other in own.items() if key in served and _passes(session, chosen, other)]
                for key in own.keys() - passes if chosen is each else ():  # its turn in its own line has come
                    del early[key]
                if chosen.key not in served:
                    served.add(chosen.key)
                    yield NextGang(chosen, passes)
                    lines.note_turn(chosen)


def _going_first(
    session: Session, gang: Demand, draining: list[Demand], earmarkers: Earmarkers, served: set[Key]
) -> list[Demand]:
    """A draining gang keeps its turn while the shares fluctuate, or it would never get its nodes.

    So does one that has earmarked a limit, but only against the gangs that would use it.
    """
    unserved = [other for other in draining if other.key not in served]
    found = {other.key: other for other in unserved if not _outranks(session, gang, other)}
    if gang.key in session.barred and any(other.spec.queue != gang.spec.queue for other in found.values()):
        # It would let those slip past the draining gangs that it passes in its own queue, in plan after plan.
        own = (other for other in unserved if other.spec.queue == gang.spec.queue)
        found |= {other.key: other for other in own if _passes(session, gang, other)}
    for one in (takers := [gang, *found.values()]):
        for other in earmarkers.against(one):
            if not (other is one or other.key in served or other.key in found or _outranks(session, one, other)):
                found[other.key] = other
                takers.append(other)
    by_queue = defaultdict[str, list[Demand]](list)
    for other in sorted(found.values(), key=partial(_without_user, session)):
        by_queue[other.spec.queue].append(other)
    return list(heapq.merge(*by_queue.values(), key=lambda other: (other.since, other.key)))


def _is_out_of_line(session: Session, gang: Demand, other: Demand) -> bool:
    return other.spec.queue != gang.spec.queue or _passes(session, gang, other)


def draining_ahead(session: Session, gang: Demand) -> Iterator[Demand]:
    """The draining gangs that it may not pass. A gang whose queue is missing or broken is ahead of none."""
    queues = session.tree.paths
    for other in (each for each in session.inputs.active if each.drains and each.spec.queue in queues):
        may_pass = _passes if gang.spec.queue == other.spec.queue else _outranks
        if not (gang.spec.queue in queues and may_pass(session, gang, other)):
            yield other


def _passes(session: Session, gang: Demand, drainer: Demand) -> bool:
    """It must also come first among draining gangs, or the two could pass each other for ever."""
    is_first = _without_user(session, gang) < _without_user(session, drainer)
    return is_first and _outranks_in_queue(session, gang, drainer)


def order_of(session: Session, gang: Demand) -> Order:
    if gang.key not in session.orders:
        session.orders[gang.key] = _order(session, gang)
    return session.orders[gang.key]


def _without_user(session: Session, gang: Demand) -> Order:
    return order_of(session, gang)._replace(user="")


def _order(session: Session, gang: Demand) -> Order:
    spec, policies = session.tree.specs.get(gang.spec.queue), session.rules.policies
    first, split = (False, _promotion(gang), -gang.priority, not gang.replacing), policies.before_users
    if spec and spec.ordering == "StrictFIFO":
        return Order(first, "", (gang.since.timestamp(),), gang.key)
    if spec and is_by_time(spec):
        time, *rest = time_key(gang, spec, session.inputs.run_times, session.now)
        takes_turns = spec.ordering == "Fair" and split is not None and time == 0
        return Order((*first, time), gang.user if takes_turns else "", tuple(rest), gang.key)
    try:
        keys = tuple(each.gang_key(gang, session.context) for each in policies.gang_order)
    except Exception as error:  # the gang goes last, and is refused when its turn comes
        session.unsortable[gang.key] = error
        return Order((True,), "", (), gang.key)
    return Order((*first[:2], *keys[: split or 0]), "" if split is None else gang.user, keys[split or 0 :], gang.key)


def reorders_at(session: Session, gang: Demand) -> datetime | None:
    """When time alone moves the gang up in its queue."""
    spec = session.tree.specs.get(gang.spec.queue)
    return due if spec and is_by_time(spec) and (due := overdue_at(gang, spec)) > session.now else None


def _promotion(gang: Demand) -> float:
    """The gang that was promoted last goes first."""
    return -gang.promoted_at.timestamp() if gang.promoted_at else 0


def _shortest_first(session: Session, queue: str, line: Line) -> Line:
    """Within each priority, moves the gangs that can backfill to the front, shortest first, so that more of them do."""
    spec = session.tree.specs[queue]

    def seconds(gang: Demand) -> tuple[float, ...]:
        if is_by_time(spec):  # one overdue gang has its promise, so the others need not go first
            return key_until_overdue(gang, spec, session.inputs.run_times)
        return (gang.limit if backfillable_drains(session, gang) else math.inf,)

    if is_by_time(spec):
        has_reason = any(drain.gang.spec.queue == queue for drain in session.drains)
    else:
        has_reason = spec.ordering != "StrictFIFO" and any(drain.needed_at for drain in session.drains)
        # An earmark keeps room only from the gangs whose turn comes later.
        has_reason = has_reason and all(each.gang_queue != queue for each in session.inputs.earmarks)
    if not has_reason:
        return line
    ordered = sorted(line, key=lambda each: (each[1].rank, each[1].rest, each[1].key))
    runs = groupby(ordered, lambda each: (each[0].priority, each[0].replacing))
    return Line(
        (
            (gang, order._replace(rank=(number, seconds(gang), order.rank)))
            for number, (_, run) in enumerate(runs)
            for gang, order in run
        ),
        partial(session.users.turn, queue),
    )


def _longest_overdue(session: Session, queue: str, gangs: list[Demand]) -> Demand | None:
    """Among users who take turns, a large gang of a busy user could otherwise wait for ever.

    A user's oldest need not be overdue if that user has started nothing since it came, nor need one that was stopped.
    """
    barred = {gang.user for gang in gangs if gang.key in session.barred}  # such a gang keeps its turn among its user's

    def is_due(gang: Demand) -> bool:
        has_waited = oldest[gang.user] is gang and session.users.turn(queue, gang.user)[1] <= gang.since.timestamp()
        is_next = gang.ran_seconds or has_waited
        return bool(is_next and gang.user not in barred) or overdue_at(gang, session.tree.specs[queue]) <= session.now

    def is_hopeful(gang: Demand) -> bool:
        marks = session.earmarks.before.get(gang.key, ())
        return gang.key not in session.barred or any(each.kind is LimitKind.CAPABILITY for each in marks)

    hopeful = (gang for gang in gangs if not gang.started and is_hopeful(gang))
    oldest_first = sorted(hopeful, key=lambda gang: (-gang.priority, gang.since, gang.key))
    oldest = {gang.user: gang for gang in reversed(oldest_first)}
    return next((gang for gang in oldest_first if order_of(session, gang).user and is_due(gang)), None)


def _must_let_in(session: Session, gang: Demand, overdue: Demand) -> bool:
    is_rival = order_of(session, gang).rank == order_of(session, overdue).rank
    return is_rival and not _has_the_turn(session, gang, overdue)


def _has_the_turn(session: Session, gang: Demand, other: Demand) -> bool:
    """Whether the gang's user may pass a gang that drains or is overdue.

    Each may once in a row, with a gang that is no smaller. A large gang is never passed: it may have drained for days.
    """
    ours, theirs, users = order_of(session, gang), order_of(session, other), session.users
    if ours.user == theirs.user or ours.rank != theirs.rank:
        return False
    if users.share(other.total) > users.share(gang.total) or _is_large(session, other):
        return False
    turn, their_turn = (users.turn(gang.spec.queue, each.user) for each in (gang, other))
    return turn < their_turn and turn[1] < max(their_turn[1], other.since.timestamp())


def _is_large(session: Session, gang: Demand) -> bool:
    return len(gang.members) > 1 and session.users.share(gang.total) > _LARGE


def _outranks_in_queue(session: Session, gang: Demand, drainer: Demand) -> bool:
    spec = session.tree.specs[gang.spec.queue]
    if spec.ordering == "StrictFIFO" or gang.replacing or gang.priority > drainer.priority:
        return True
    if reorders_at(session, drainer):  # it is promised nothing yet
        return True
    if gang.since < drainer.since:
        if gang.ran_seconds:  # it was stopped, and has kept its age
            return True
        is_overdue = order_of(session, gang).user and overdue_at(gang, spec) <= session.now
        if is_overdue and _is_large(session, gang) and order_of(session, gang).rank == order_of(session, drainer).rank:
            return True
    return _has_the_turn(session, gang, drainer)


def _outranks(session: Session, gang: Demand, drainer: Demand) -> bool:
    """Whether `gang` may take its turn before a gang that is already draining nodes."""
    tree, shares = session.tree, session.shares
    if gang.spec.queue == drainer.spec.queue:
        return gang is not drainer and _outranks_in_queue(session, gang, drainer)
    ours, theirs = tree.branches(gang.spec.queue, drainer.spec.queue)
    if ours and theirs and tree.specs[ours[-1]].priority != tree.specs[theirs[-1]].priority:
        return tree.specs[ours[-1]].priority > tree.specs[theirs[-1]].priority
    if ours and theirs and shares.history.recent_by_queue and shares.has_had_more(theirs[-1], ours[-1]):
        is_owed = tree.stated[drainer.spec.queue] and shares.share(drainer.spec.queue, drainer.total) <= 1
        if not is_owed:
            return True
    if would_evict_at_its_start(session, gang, drainer):
        return True
    # A queue's explicit `guarantee` or `deserved` comes before a drain by a queue that would exceed its share.
    promised = {**tree.guarantee[gang.spec.queue], **tree.stated[gang.spec.queue]}

    def is_promised(total: Counter[str]) -> bool:
        asked = [name for name in promised if total[name]]
        return bool(asked) and all(shares.allocated[gang.spec.queue][n] + total[n] <= promised[n] for n in asked)

    if not (promised and any(is_promised(each.total) for each in session.flavors.every_way(gang))):
        return False
    if drainer.kept:
        return shares.share(drainer.spec.queue, drainer.total | session.scopes.charged(drainer.slots(drainer.kept))) > 1
    # It only earmarks. Were it first now, and passed once it drains in some flavor, the two would swap for ever.
    ways = filter(session.if_empty.may_fit, session.flavors.every_way(drainer))
    return any(shares.share(drainer.spec.queue, each.total) > 1 for each in (drainer, *ways))
