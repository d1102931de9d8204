"""Finds the gangs that would be reclaimed as soon as they start.

Room that is kept for them only stands idle, and their victims would reclaim one another's room in a ring.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

from abreast.api.scope import resource_of
from abreast.placement.demand import Demand
from abreast.placement.session import Session

MESSAGE = (
    "it is larger than its queue's share and was preempted soon after its last two starts, "
    "so for now no room is kept for it; give it minRuntimeSeconds"
)
EVICTS_NOTHING = (
    "it was preempted soon after its last two starts and would exceed its queue's share again, "
    "so for now it evicts nothing"
)
_SHORT = 0.1  # of the time between two stops


def had_short_runs(session: Session, gang: Demand) -> bool:
    """Whether it was preempted twice, soon after its start and within its queue's `patienceSeconds` from now."""
    spec, queue = gang.spec, session.tree.specs.get(gang.spec.queue)
    if len(gang.preempted_runs) < 2 or queue is None or spec.min_runtime_seconds or not spec.preemptible:
        return False
    (before, first), (last, second) = gang.preempted_runs[-2:]
    is_short = max(first, second) < min((last - before).total_seconds() * _SHORT, queue.time_slice_seconds or 2**31)
    return is_short and session.now < last + timedelta(seconds=queue.patience_seconds) and not gang.promoted_at


def would_be_reclaimed(session: Session, gang: Demand, ways: Iterable[Demand]) -> bool:
    """`ways` is the gang in each flavor that it could wait for."""
    return had_short_runs(session, gang) and all(_needs_another_s_share(session, way, way.total) for way in ways)


def would_evict_in_vain(session: Session, gang: Demand) -> bool:
    """Whether it would be reclaimed again even if all of its queue's gangs of a lower priority went."""
    if gang.firm or not (gang.preempts and gang.spec.queue in session.tree.paths and had_short_runs(session, gang)):
        return False
    own = session.usage.by_queue.get(gang.spec.queue, {})
    staying = [session.usage.charges[key] for key, each in own.items() if each.priority >= gang.priority]
    beside = sum(staying, Counter[str]())
    ways = session.flavors.every_way(gang)
    return len(staying) < len(own) and all(_needs_another_s_share(session, way, way.total + beside) for way in ways)


def _needs_another_s_share(session: Session, gang: Demand, total: Counter[str]) -> bool:
    shares, own = session.shares, gang.spec.queue
    names = shares.measures(own, shares.contested(gang.total))
    over = {resource_of(name) for name in names if total[name] > shares.deserved[own].get(name, 0)}
    others = (*session.usage.allocated.items(), *shares.pending.items())
    return any(total.get(name) for queue, total in others if queue != own for name in over)
