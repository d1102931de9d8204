"""The actions that evict: preempt within a queue, and reclaim across queues. Each says who may be a victim."""

from collections import Counter

from abreast.api.slot import total_of
from abreast.placement.actions import victims
from abreast.placement.actions.victim_search import VictimSearch, taken_out
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand, Placement
from abreast.placement.session import Session


def preempt(session: Session, gang: Demand) -> Placement | None:
    queue, usage, plain = gang.spec.queue, session.usage, session.settings.preempt_plain_pods
    lower = min(usage.priorities.get(queue, ()), default=gang.priority) < gang.priority
    if gang.started or not gang.preempts or not (lower or plain or gang.firm):
        return None
    gone = victims.leaving(session)
    admitted_gangs = (each for each in usage.by_queue.get(queue, {}).values() if each.priority < gang.priority)
    return VictimSearch(session, gang, gone).plan(
        victims.candidates(session, gang, admitted_gangs, _uids(gone), plain=plain)
    )


def reclaim(session: Session, gang: Demand) -> Placement | None:
    """For a gang whose queue stays within what it deserves, of at least one resource that the gang asks for."""
    queue, shares = gang.spec.queue, session.shares
    others = [name for name in session.usage.by_queue if name != queue]
    if gang.started or not gang.preempts or not others or any(gang.total[name] for name in shares.overpromised()):
        return None
    gone = victims.leaving(session)

    def may_take(unit: Candidate) -> bool:
        return _is_borrowed(session, gang, unit)

    admitted_gangs = (each for name in others for each in session.usage.by_queue[name].values())
    with taken_out(session, gone):
        units = list(filter(may_take, victims.candidates(session, gang, admitted_gangs, _uids(gone), plain=False)))
    if (placement := VictimSearch(session, gang, gone, may_take).plan(units)) or not units:
        return placement
    # A gang that would borrow may drain nodes, but not keep another from taking back what is owed to it.
    borrowing = [each for each in session.drains if shares.share(each.gang.spec.queue, each.gang.total) > 1]
    start = session.snapshot.checkpoint()
    for each in borrowing:
        session.snapshot.charge(each.slots, -1)
    placement = VictimSearch(session, gang, gone, may_take).plan(units, must_evict=True) if borrowing else None
    session.snapshot.undo(start)
    return placement


def await_victims(session: Session, gang: Demand) -> Placement | None:
    """Where it fits once those that are going have gone."""
    return VictimSearch(session, gang, victims.leaving(session)).plan([])


def count_once(session: Session, gang: Demand, placement: Placement) -> None:
    """Tells the shares how much of a preemptor's room its queue is still charged for through the victims."""

    def along_path(queue: str, total: Counter[str]) -> dict[tuple[str, str], int]:
        path = session.tree.paths.get(session.shares.charged_to(queue), ())
        return {(each, name): amount for each in path for name, amount in total.items()}

    session.awaited.update(along_path(gang.spec.queue, total_of(gang.slots(placement.assigned))))
    going: Counter[tuple[str, str]] = Counter()
    for unit in victims.leaving(session):
        going.update(along_path(unit.admitted.spec.queue, unit.total) if unit.admitted else {})
    session.shares.counted_twice = session.awaited & going


def _is_borrowed(session: Session, gang: Demand, unit: Candidate) -> bool:
    """With the victims before it taken out. A queue that is gone, or has children, deserves nothing of its own."""
    assert unit.admitted
    tree, shares = session.tree, session.shares
    ours, theirs = tree.branches(gang.spec.queue, shares.charged_to(unit.admitted.spec.queue))

    def excess(queue: str, resource: str, more: Counter[str]) -> float:
        has = shares.allocated[queue][resource] + more[resource] - shares.rounding(queue, resource, more)
        return has - shares.deserved[queue].get(resource, 0)

    owed = any(
        all(excess(name, resource, gang.total) <= 0 for name in ours)
        and all(excess(name, resource, Counter()) > 0 for name in theirs)
        for resource in shares.contested(gang.total & unit.total)
    )
    guaranteed = any(
        unit.total[resource] and shares.allocated[name][resource] - unit.total[resource] < floor
        for name in theirs
        for resource, floor in tree.guarantee[name].items()
    )
    if not (ours and owed) or guaranteed or not all(tree.specs[name].reclaimable for name in theirs):
        return False
    # Two queues can each be owed a different resource. Room changes hands again only if that is fairer.
    return not (theirs and unit.admitted.reclaimed) or shares.share(ours[-1], gang.total) < shares.share(theirs[-1])


def _uids(units: list[Candidate]) -> set[str]:
    return {pod.uid for unit in units for pod in unit.pods}
