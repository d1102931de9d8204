"""Decides the order in which gangs get their turn in a plan."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from abreast.placement.actions.allocate import backfillable_drains
from abreast.placement.demand import Demand
from abreast.placement.plugin import PluginError
from abreast.placement.queues.time_order import is_by_time, overdue_at, seconds_of, time_key
from abreast.placement.queues.tree import ROOT
from abreast.placement.session import Session


def in_turn(session: Session) -> Iterator[Demand]:
    """Yields the active gangs in planning order, starting with those that are under way.

    The next queue is chosen after each turn, so that the queues' shares include what has just been assigned.
    """
    early, promoted, draining = [], [], []
    lines: dict[str, deque[Demand]] = {}
    for gang in sorted(session.inputs.active, key=lambda gang: order_of(session, gang)):
        if gang.is_under_way or gang.spec.queue not in session.tree.paths:
            early.append(gang)
            continue
        if gang.promoted_at:
            promoted.append(gang)
            continue
        lines.setdefault(gang.spec.queue, deque()).append(gang)
        if gang.drains:
            draining.append(gang)
    yield from sorted(early, key=lambda gang: not gang.half_released)
    yield from sorted(promoted, key=_promotion)

    served = set()
    drains = 0
    while lines:
        if len(session.drains) > drains:
            drains = len(session.drains)
            lines = {queue: _shortest_first(session, queue, line) for queue, line in lines.items()}
        queue = _next_queue(session, lines)
        gang = lines[queue].popleft()
        if not lines[queue]:
            del lines[queue]
        # A draining gang keeps its turn while the queues' shares fluctuate, or it would never get its nodes.
        for ahead in draining:
            if ahead.key not in served and not _outranks(session, gang, ahead):
                served.add(ahead.key)
                yield ahead
        if gang.key not in served:
            served.add(gang.key)
            yield gang


def order_of(session: Session, gang: Demand) -> tuple[object, ...]:
    """The gang's sort key within its queue."""
    if gang.key not in session.orders:
        session.orders[gang.key] = _order(session, gang)
    return session.orders[gang.key]


def _order(session: Session, gang: Demand) -> tuple[object, ...]:
    spec, first = session.tree.specs.get(gang.spec.queue), [_promotion(gang), -gang.priority, not gang.replacing]
    if spec and spec.ordering == "StrictFIFO":
        return False, [*first, gang.since.timestamp()], gang.key
    if spec and is_by_time(spec):
        return False, [*first, *time_key(gang, spec, session.inputs.run_times, session.now)], gang.key
    try:
        keys = [each.gang_key(gang, session.context) for each in session.rules.policies.gang_order]
        return False, [first[0], *keys], gang.key
    except PluginError as error:  # the gang goes last, and is refused when its turn comes
        session.unsortable[gang.key] = error
        return True, [], gang.key


def reorders_at(session: Session, gang: Demand) -> datetime | None:
    """When time alone moves the gang up in its queue."""
    spec = session.tree.specs.get(gang.spec.queue)
    return due if spec and is_by_time(spec) and (due := overdue_at(gang, spec)) > session.now else None


def _promotion(gang: Demand) -> float:
    """The gang that was promoted last goes first."""
    return -gang.promoted_at.timestamp() if gang.promoted_at else 0


def _queue_order(session: Session, queue: str) -> tuple[bool, list[float]]:
    try:
        return False, [each.queue_key(queue, session.context) for each in session.rules.policies.queue_order]
    except PluginError as error:
        session.errors.append(error)
        return True, []


def _shortest_first(session: Session, queue: str, line: deque[Demand]) -> deque[Demand]:
    """Within each priority, moves the gangs that can backfill to the front, shortest first, so that more of them do."""
    spec = session.tree.specs[queue]

    def seconds(gang: Demand) -> float:
        if is_by_time(spec):  # one overdue gang has its promise, so the others need not go first
            return seconds_of(gang, spec, session.inputs.run_times)
        return gang.limit if backfillable_drains(session, gang) else math.inf

    if is_by_time(spec):
        has_reason = any(drain.gang.spec.queue == queue for drain in session.drains)
    else:
        has_reason = spec.ordering != "StrictFIFO" and any(drain.needed_at for drain in session.drains)
    if not has_reason:
        return line
    runs = (list(run) for _, run in groupby(line, lambda gang: (gang.priority, gang.replacing)))
    return deque(gang for run in runs for gang in sorted(run, key=seconds))


def _next_queue(session: Session, lines: dict[str, deque[Demand]]) -> str:
    if len(lines) == 1:
        return next(iter(lines))
    oldest: dict[str, float] = {}
    for queue, line in lines.items():
        for name in session.tree.paths[queue]:
            oldest[name] = min(line[0].since.timestamp(), oldest.get(name, float("inf")))
    name = ROOT
    while name not in lines:
        children = [child for child in session.tree.children[name] if child in oldest]
        name = min(children, key=lambda child: (_queue_order(session, child), oldest[child]))
    return name


def _outranks(session: Session, gang: Demand, drainer: Demand) -> bool:
    """Whether `gang` may take its turn before a gang that is already draining nodes."""
    tree, shares = session.tree, session.shares
    if gang.spec.queue == drainer.spec.queue:
        strict = tree.specs[gang.spec.queue].ordering == "StrictFIFO"
        is_patient = reorders_at(session, drainer) is not None  # it is promised nothing yet
        is_back = gang.ran_seconds > 0 and gang.since < drainer.since  # it was stopped, and has kept its age
        return strict or is_patient or is_back or gang.replacing or gang.priority > drainer.priority
    ours, theirs = tree.branches(gang.spec.queue, drainer.spec.queue)
    if ours and theirs and tree.specs[ours[-1]].priority != tree.specs[theirs[-1]].priority:
        return tree.specs[ours[-1]].priority > tree.specs[theirs[-1]].priority
    # A queue's explicit `guarantee` or `deserved` comes before a drain by a queue that would exceed its share.
    promised = {**tree.guarantee[gang.spec.queue], **tree.stated[gang.spec.queue]}

    def is_promised(total: Counter[str]) -> bool:
        asked = [name for name in promised if total[name]]
        return bool(asked) and all(shares.allocated[gang.spec.queue][n] + total[n] <= promised[n] for n in asked)

    if not (promised and any(is_promised(each.total) for each in session.flavors.every_way(gang))):
        return False
    return shares.share(drainer.spec.queue, drainer.total | session.scopes.charged(drainer.slots(drainer.kept))) > 1
