"""Finds the gangs that would be reclaimed as soon as they start. Room that is kept for them only stands idle."""

from collections.abc import Iterable
from datetime import timedelta

from abreast.api.scope import resource_of
from abreast.placement.demand import Demand
from abreast.placement.session import Session

MESSAGE = (
    "it is larger than its queue's share and was preempted soon after its last two starts, "
    "so for now no room is kept for it; give it minRuntimeSeconds"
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
    return had_short_runs(session, gang) and all(_needs_another_s_share(session, way) for way in ways)


def _needs_another_s_share(session: Session, gang: Demand) -> bool:
    shares, own = session.shares, gang.spec.queue
    names = shares.measures(own, shares.contested(gang.total))
    over = {resource_of(name) for name in names if gang.total[name] > shares.deserved[own].get(name, 0)}
    others = (*session.usage.allocated.items(), *shares.pending.items())
    return any(total.get(name) for queue, total in others if queue != own for name in over)
