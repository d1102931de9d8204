"""The actions that evict: `preempt` within a queue, and `reclaim` across queues. Each selects the possible victims, and
leaves the choice among them to `VictimSearch`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import islice

from abreast.api.objects import Key
from abreast.api.scope import is_by_selector, resource_of
from abreast.placement.actions import time_slices, victims
from abreast.placement.actions.fit_checks import exceeds_idle
from abreast.placement.actions.owed import borrowers_of
from abreast.placement.actions.victim_search import VictimSearch, uncharged
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session

_FIRST_CANDIDATES = 16
_GANGS_A_STEP = 100


def preempt(session: Session, gang: Demand) -> Placement | None:
    """Evicts the gangs that have borrowed the room that it waits for, and those of its queue that have a lower priority
    or whose time slice is over. If configured, also lower-priority pods outside any gang.
    """
    borrowers = list(session.usage.borrowers_of(gang.key)) if gang.replacing else []  # of its spares
    # One that could preempt it in return stays.
    borrowers = [each for each in borrowers if each.spec.queue != gang.spec.queue or each.priority <= gang.priority]
    if borrowers or (gang.replacing and gang.preemption):
        gone = victims.leaving(session)
        return VictimSearch(session, gang, gone).plan(
            victims.candidates(session, gang, borrowers, _uids(gone), plain=False)
        )
    if gang.started or not gang.preempts:
        return None
    admitted_gangs, plain = _preemptible(session, gang), session.settings.preempt_plain_pods
    if not (plain or gang.firm) and not (admitted_gangs and _could_be_enough(session, gang, admitted_gangs.values())):
        return None
    gone = victims.leaving(session)
    return VictimSearch(session, gang, gone).plan(
        victims.candidates(session, gang, admitted_gangs.values(), _uids(gone), plain=plain)
    )


def _preemptible(session: Session, gang: Demand) -> dict[Key, AdmittedGang]:
    queue, usage = gang.spec.queue, session.usage
    found = {each.key: each for each in (*session.borrowers_for(gang), *time_slices.yielding_to(session, gang))}
    if min(usage.priorities.get(queue, ()), default=gang.priority) < gang.priority:
        # A gang with no member left has no known priority, so only another queue can take its room.
        found |= {
            key: each for key, each in usage.by_queue[queue].items() if each.members and each.priority < gang.priority
        }
    return found


def _could_be_enough(session: Session, gang: Demand, admitted_gangs: Collection[AdmittedGang]) -> bool:
    """A quick check, since a gang that has lent room asks in every plan. It passes whenever anything is leaving."""
    is_leaving = session.usage.unsettled or session.victim_uids or any(session.snapshot.residents.tagged("terminating"))
    return bool(is_leaving) or not exceeds_idle(session, gang, admitted_gangs)


def reclaim(session: Session, gang: Demand) -> Placement | None:
    """Evicts gangs from queues that use more than their deserved share.

    The gang's own queue must stay within its deserved share of at least one resource that the gang requests.
    """
    queue, shares = gang.spec.queue, session.shares
    is_alone = all(name == queue for name in session.usage.by_queue)
    if gang.started or not gang.preempts or is_alone or any(gang.total[name] for name in shares.overpromised()):
        return None
    gone = victims.leaving(session)

    def may_take(unit: Candidate) -> bool:
        return unit.why(session, gang) == "Borrowed" or _is_borrowed(session, gang, unit)

    # It is planned again at each step before its victims are recorded, and those mostly still do.
    if chosen := list(filter(None, map(session.usage.admitted_gangs.get, gang.chosen_victims))):
        others_only = (each for each in chosen if each.spec.queue != queue)
        with uncharged(session, gone):
            same = list(filter(may_take, victims.candidates(session, gang, others_only, _uids(gone), plain=False)))
        if placement := VictimSearch(session, gang, gone, may_take).plan(same):
            return placement

    others = _queues_to_reclaim_from(session, gang, gone)
    admitted_gangs = [each for name in others for each in session.usage.by_queue[name].values()]
    admitted_gangs += (each for each in session.borrowers_for(gang) if each.spec.queue not in others)
    session.spend(len(admitted_gangs) / _GANGS_A_STEP)
    # The first few are mostly enough, and asking about each of the others takes long.
    left = filter(may_take, victims.candidates(session, gang, admitted_gangs, _uids(gone), plain=False))
    units: list[Candidate] = []
    first = max(_FIRST_CANDIDATES, 8 * len(gang.members))
    for most in (first, 8 * first, None):
        with uncharged(session, gone):
            units += (more := list(islice(left, most)))
        placement = VictimSearch(session, gang, gone, may_take).plan(units) if more or most == first else None
        if placement:
            return placement
        if len(more) != most:
            break
    if placement := _with_preemption(session, gang, gone, admitted_gangs, may_take):
        return placement
    if not units:
        return None
    # A gang that would exceed its queue's share may drain nodes, but that must not keep another queue from reclaiming
    # its own share.
    borrowing = [each for each in session.drains if shares.share(each.gang.spec.queue, each.gang.total) > 1]
    start = session.snapshot.checkpoint()
    for each in borrowing:
        session.snapshot.charge(each.slots, -1)
    placement = VictimSearch(session, gang, gone, may_take).plan(units, must_evict=True) if borrowing else None
    session.snapshot.undo(start)
    return placement


def _queues_to_reclaim_from(session: Session, gang: Demand, gone: list[Candidate]) -> dict[str, None]:
    """Leaves out the queues of which `_is_borrowed` would take nothing."""
    queue, shares = gang.spec.queue, session.shares
    names = shares.contested(gang.total)
    if not _preemptible(session, gang):  # or its queue may be within its share only once those have gone
        with uncharged(session, gone):
            over = {
                resource_of(name)
                for name in shares.measures(queue, names)
                if _excess(session, queue, name, gang.total) > 0
            }
        names = [name for name in names if resource_of(name) not in over]
    names = [name for name in names if name in shares.borrowed]  # what this plan lends, the next may reclaim
    return dict.fromkeys(name for name in borrowers_of(session, names) if name != queue)


def _excess(session: Session, queue: str, resource: str, more: Counter[str]) -> float:
    shares = session.shares
    has = shares.allocated[queue][resource] + more[resource] - shares.rounding(queue, resource, more)
    return has - shares.deserved[queue].get(resource, 0)


def _with_preemption(
    session: Session,
    gang: Demand,
    gone: list[Candidate],
    others: list[AdmittedGang],
    may_take: Callable[[Candidate], bool],
) -> Placement | None:
    """Takes victims of its own queue too. Those go first, since with them its queue may be within its share."""
    own = _preemptible(session, gang) if "preempt" in session.settings.actions else {}
    if not (own := {key: each for key, each in own.items() if each.spec.queue == gang.spec.queue}):
        return None
    ours = victims.candidates(session, gang, own.values(), _uids(gone), plain=False)
    with uncharged(session, [*gone, *ours]):
        rest = (each for each in others if each.key not in own)
        theirs = list(filter(may_take, victims.candidates(session, gang, rest, _uids(gone), plain=False)))
    if not (ours and theirs):
        return None
    search = VictimSearch(
        session, gang, gone, lambda unit: bool(unit.admitted and unit.admitted.key in own) or may_take(unit)
    )
    return search.plan([*ours, *theirs])


def await_victims(session: Session, gang: Demand) -> Placement | None:
    """Where the gang fits once the pods that are already leaving have gone, with no new victims."""
    return VictimSearch(session, gang, victims.leaving(session)).plan([])


def record_double_charge(session: Session, gang: Demand, placement: Placement) -> None:
    """Records how much capacity a queue is charged for twice: for a preemptor, and for victims that are still there."""

    def along_path(queue: str, total: Mapping[str, int]) -> dict[tuple[str, str], int]:
        path = session.tree.paths.get(session.shares.charged_to(queue), ())
        return {(each, name): amount for each in path for name, amount in total.items()}

    session.awaited.update(along_path(gang.spec.queue, session.scopes.charged(gang.slots(placement.assigned))))
    going: Counter[tuple[str, str]] = Counter()
    for (queue, _), total in victims.charges_by_queue(session, victims.leaving(session)).items():
        going.update(along_path(queue, total))
    session.shares.counted_twice = session.awaited & going


def _is_borrowed(session: Session, gang: Demand, unit: Candidate) -> bool:
    """Whether the gang may reclaim this candidate from another queue. Call with the earlier victims removed.

    A queue that was deleted, or that has children, deserves nothing for gangs of its own.
    """
    assert unit.admitted
    tree, shares = session.tree, session.shares
    account = shares.charged_to(unit.admitted.spec.queue)
    is_former_parent = account == gang.spec.queue
    ours, theirs = tree.branches(gang.spec.queue, unit.admitted.spec.queue if is_former_parent else account)

    excess = partial(_excess, session)

    def is_within(names: list[str]) -> bool:
        return is_former_parent or all(excess(queue, name, gang.total) <= 0 for queue in ours for name in names)

    def is_over(queue: str, names: list[str]) -> bool:
        return any(freed[name] and excess(queue, name, Counter()) > 0 for name in names)

    def is_owed(resource: str) -> bool:
        names = [name for name in gang.total if resource_of(name) == resource]
        if not is_former_parent and not all(
            excess(queue, name, gang.total) <= 0 for queue in ours for name in shares.measures(queue, names)
        ):
            return False
        # What the claimant states for some nodes counts even against a queue that is within its share of the total.
        stated = [name for name in names if name != resource and any(name in tree.stated[queue] for queue in ours)]
        in_flavors = [name for name in stated if not is_by_selector(name)]
        if all(is_over(queue, shares.measures(queue, names) + in_flavors) for queue in theirs):
            return True
        is_by_weight = not any(resource_of(name) == resource for queue in theirs for name in tree.stated[queue])
        selected = filter(is_by_selector, names if is_by_weight else stated)
        return any(is_within([name]) and all(is_over(queue, [name]) for queue in theirs) for name in selected)

    freed = unit.charged(session)
    spent, since = session.inputs.history.spent(tree, account, freed), unit.admitted.running_since
    is_beyond_budget = any(budget.queue in theirs and budget.has_lent_since(since) for budget, _ in spent)
    owed = is_beyond_budget or any(map(is_owed, {resource_of(name) for name in shares.contested(gang.total & freed)}))
    guaranteed = any(
        freed[resource] and shares.allocated[name][resource] - freed[resource] < floor
        for name in theirs
        for resource, floor in tree.guarantee[name].items()
    )
    if not (ours and owed) or guaranteed or not all(tree.specs[name].reclaimable for name in theirs):
        return False
    # Two queues can each be owed a different resource. So that they don't evict each other for ever, a gang that itself
    # reclaimed its capacity is evicted only if the result is fairer.
    if is_beyond_budget or not (theirs and unit.admitted.reclaimed):
        return True
    return shares.share(ours[-1], gang.total) < shares.share_in(theirs[-1], gang.total)


def _uids(units: list[Candidate]) -> set[str]:
    return {pod.uid for unit in units for pod in unit.pods}
