"""Finds the gangs that would be evicted as soon as they start.

Room that is kept for them only stands idle, and their victims go in vain.
"""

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
    "it was preempted soon after its last three starts, so for now it evicts nothing unless it has minRuntimeSeconds"
)
RUNS_KEPT = 3
_AT_ONCE = 10  # seconds
_SHORT = 0.1  # of the time between two stops


def had_short_runs(session: Session, gang: Demand) -> bool:
    return _had_short_runs(session, gang, 2, 0)


def _had_short_runs(session: Session, gang: Demand, count: int, always_short: int) -> bool:
    """Whether it was preempted so often, soon after its start and within its queue's `patienceSeconds` from now."""
    spec, queue = gang.spec, session.tree.specs.get(gang.spec.queue)
    if len(gang.preempted_runs) < count or queue is None or spec.min_runtime_seconds or not spec.preemptible:
        return False
    ends, lengths = zip(*gang.preempted_runs[-count:], strict=True)
    between = (ends[-1] - ends[0]).total_seconds() / (count - 1)
    is_short = max(lengths) < min(max(between * _SHORT, always_short), queue.time_slice_seconds or 2**31)
    return is_short and session.now < ends[-1] + timedelta(seconds=queue.patience_seconds) and not gang.promoted_at


def would_be_reclaimed(session: Session, gang: Demand, ways: Iterable[Demand]) -> bool:
    """`ways` is the gang in each flavor that it could wait for."""
    return had_short_runs(session, gang) and all(_needs_another_s_share(session, way) for way in ways)


def is_in_a_ring(session: Session, gang: Demand) -> bool:
    """Whether it seems to be among gangs that evict one another in turn. Each may have the right, by another rule."""
    return not gang.firm and _had_short_runs(session, gang, RUNS_KEPT, _AT_ONCE)


def _needs_another_s_share(session: Session, gang: Demand) -> bool:
    shares, own = session.shares, gang.spec.queue
    names = shares.measures(own, shares.contested(gang.total))
    over = {resource_of(name) for name in names if gang.total[name] > shares.deserved[own].get(name, 0)}
    others = (*session.usage.allocated.items(), *shares.pending.items())
    return any(total.get(name) for queue, total in others if queue != own for name in over)


def would_evict_at_its_start(session: Session, gang: Demand, other: Demand) -> bool:
    """Whether a capability can't hold both, and the gang could reclaim its share from the other once that runs."""
    tree, shares, spec = session.tree, session.shares, other.spec
    ours, theirs = tree.branches(gang.spec.queue, spec.queue)
    may_reclaim = gang.preempts and "reclaim" in session.settings.actions and bool(ours and theirs)
    is_protected = (
        spec.min_runtime_seconds or not spec.preemptible or not all(tree.specs[n].reclaimable for n in theirs)
    )
    above = tree.paths[spec.queue][len(theirs) :] if may_reclaim and not is_protected else ()
    return any(
        gang.total[name] > most - other.total[name] >= 0
        and all(shares.excess(each, name, gang.total) <= 0 for each in ours)
        and all(other.total[name] > shares.deserved[each].get(name, 0) for each in theirs)
        for queue in above
        for name, most in tree.capability[queue].items()
    )
