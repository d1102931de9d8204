"""The actions that evict: `preempt` within a queue, and `reclaim` across queues. Each selects the possible victims, and
leaves the choice among them to `VictimSearch`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.scope import resource_of
from abreast.api.slot import Slot
from abreast.placement.actions import drained_room, time_slices, victims
from abreast.placement.actions.owed import borrowers_of
from abreast.placement.actions.reclaimable import Reclaimable
from abreast.placement.actions.victim_charges import uncharged
from abreast.placement.actions.victim_search import VictimSearch, could_be_enough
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
        own = session.usage.admitted_gangs.get(gang.key)
        # During its turn its own holds count as free already.
        gone = [each for each in victims.leaving(session) if each.pods or each.admitted is not own]
        return VictimSearch(session, gang, gone).plan(
            victims.candidates(session, gang, borrowers, _uids(gone), plain=False)
        )
    if gang.started or not gang.preempts:
        return None
    if placement := _go_on_waiting(session, gang):
        return placement
    admitted_gangs, plain = _preemptible(session, gang), session.settings.preempt_plain_pods
    if not (plain or could_be_enough(session, gang, (session.usage.charges[key] for key in admitted_gangs))):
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
        priority, in_queue = gang.priority, usage.by_queue[queue].items()
        lower = {key: each for key, each in in_queue if each.priority < priority and each.members}
        return found | lower if found else lower
    return found


def reclaim(session: Session, gang: Demand) -> Placement | None:
    """Evicts gangs from queues that use more than their deserved share.

    The gang's own queue must stay within its deserved share of at least one resource that the gang requests.
    """
    placement, tree, used = _reclaim(session, gang), session.tree, session.shares.allocated
    if not (placement and placement.preemption) or gang.preemption:
        return placement
    keys = (Key(each.namespace, each.name) for each in placement.victims if each.kind == "PodGroup")
    pods = (each.uid for each in placement.victims if each.kind == "Pod")
    leaves = {each.spec.queue for each in _gangs_of(session, keys, pods)}
    queues = {queue for leaf in leaves for queue in tree.paths.get(leaf, ())}
    exceeded = ((queue, name) for queue in queues for name, n in tree.stated[queue].items() if used[queue][name] > n)
    return replace(placement, exceeded_shares=frozenset(exceeded))


def _gangs_of(session: Session, keys: Iterable[Key], pod_uids: Iterable[str]) -> list[AdmittedGang]:
    """Those with these keys, and those that these pods are members of."""
    residents = filter(None, map(session.snapshot.residents.by_uid.get, pod_uids))
    of_pods = sorted(each.pod.group_key for each in residents if isinstance(each.pod, Member))
    return list(filter(None, map(session.usage.admitted_gangs.get, dict.fromkeys([*keys, *of_pods]))))


def _reclaim(session: Session, gang: Demand) -> Placement | None:
    queue, shares = gang.spec.queue, session.shares
    is_alone = all(name == queue for name in session.usage.by_queue)
    if gang.started or not gang.preempts or is_alone or any(gang.total[name] for name in shares.overpromised()):
        return None
    if "preempt" not in session.settings.actions and (placement := _go_on_waiting(session, gang)):
        return placement
    gone, reclaimable = victims.leaving(session), Reclaimable(session, gang)
    may_take, preemptible = reclaimable.includes, _preemptible(session, gang)
    own = {key: each for key, each in preemptible.items() if each.spec.queue == queue}
    own = own if "preempt" in session.settings.actions else {}
    if placement := _with_same_victims(session, gang, gone, own, reclaimable):
        return placement

    others = _queues_to_reclaim_from(session, gang, gone, may_preempt=bool(preemptible))
    admitted_gangs = [each for name in others for each in session.usage.by_queue[name].values()]
    admitted_gangs += (each for each in session.borrowers_for(gang) if each.spec.queue not in others)
    keys = [*(each.key for each in admitted_gangs), *preemptible]
    if not could_be_enough(session, gang, (session.usage.charges[key] for key in keys)):
        return None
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
    if placement := _with_preemption(session, gang, gone, own, admitted_gangs, may_take):
        return placement
    if not (units and could_be_enough(session, gang, (unit.charged(session) for unit in units))):
        return None
    # A gang that would exceed its queue's share may drain or earmark, but that must not keep another queue from
    # reclaiming its own share.
    drains = [each for each in session.drains if _would_borrow(session, each.gang)]
    of_others = (mark for mark, _ in session.earmarks.limits_on(gang) if mark.gang_queue != queue)
    marks = [mark for mark in of_others if _would_borrow(session, session.earmarks.gangs[mark.gang])]
    with drained_room.as_if_free(session, drains), session.earmarks.lifted(marks):
        return VictimSearch(session, gang, gone, may_take).plan(units, must_evict=True) if drains or marks else None


def _with_same_victims(
    session: Session, gang: Demand, gone: list[Candidate], own: Mapping[Key, AdmittedGang], reclaimable: Reclaimable
) -> Placement | None:
    """A gang is planned again at each step before its victims are recorded, and those mostly still do."""
    if not (chosen := _gangs_of(session, gang.chosen_victims, gang.chosen_pods)):
        return None
    may_keep = reclaimable.still_includes if session.is_choosing_victims(gang) else reclaimable.includes
    ours = list(_chosen_among(session, gang, gone, (each for each in chosen if each.key in own)))
    with uncharged(session, [*gone, *ours]):
        others = (each for each in chosen if each.spec.queue != gang.spec.queue)
        theirs = list(filter(may_keep, _chosen_among(session, gang, gone, others)))
    return VictimSearch(session, gang, gone, _own_or(own, may_keep)).plan([*ours, *theirs] if theirs else [])


def _chosen_among(
    session: Session, gang: Demand, gone: list[Candidate], admitted_gangs: Iterable[AdmittedGang]
) -> Iterator[Candidate]:
    whole = set(gang.chosen_victims)
    for unit in victims.candidates(session, gang, admitted_gangs, _uids(gone), plain=False):
        is_chosen_pod = not unit.is_core and unit.pods[0].uid in gang.chosen_pods
        if is_chosen_pod or (unit.admitted and unit.admitted.key in whole):
            yield unit


def _would_borrow(session: Session, gang: Demand) -> bool:
    return session.shares.share(gang.spec.queue, gang.total) > 1


def _queues_to_reclaim_from(
    session: Session, gang: Demand, gone: list[Candidate], *, may_preempt: bool
) -> dict[str, None]:
    """Leaves out the queues that have nothing `Reclaimable`."""
    queue, shares = gang.spec.queue, session.shares
    names = shares.contested(gang.total)
    if not may_preempt:  # or its queue may be within its share only once those have gone
        with uncharged(session, gone):
            over = {
                resource_of(name)
                for name in shares.measures(queue, names)
                if shares.excess(queue, name, gang.total) > 0
            }
        names = [name for name in names if resource_of(name) not in over]
    names = [name for name in names if name in shares.borrowed]  # what this plan lends, the next may reclaim
    return dict.fromkeys(name for name in borrowers_of(session, names) if name != queue)


def _with_preemption(
    session: Session,
    gang: Demand,
    gone: list[Candidate],
    own: Mapping[Key, AdmittedGang],
    others: list[AdmittedGang],
    may_take: Callable[[Candidate], bool],
) -> Placement | None:
    """Takes victims of its own queue too. Those go first, since with them its queue may be within its share."""
    if not own:
        return None
    ours = victims.candidates(session, gang, own.values(), _uids(gone), plain=False)
    with uncharged(session, [*gone, *ours]):
        rest = (each for each in others if each.key not in own)
        theirs = list(filter(may_take, victims.candidates(session, gang, rest, _uids(gone), plain=False)))
    return VictimSearch(session, gang, gone, _own_or(own, may_take)).plan([*ours, *theirs]) if ours and theirs else None


def _own_or(own: Mapping[Key, AdmittedGang], may_take: Callable[[Candidate], bool]) -> Callable[[Candidate], bool]:
    return lambda unit: bool(unit.admitted and unit.admitted.key in own) or may_take(unit)


def _go_on_waiting(session: Session, gang: Demand) -> Placement | None:
    """Keeps a gang's recorded victims if their nodes will still do.

    Its queue's limits are not checked again until they have gone. A queue is charged for a victim until that is
    assessed, which among hundreds can be seconds after its pods have gone, and more victims would be chosen for it.
    """
    if not (gang.firm and gang.preemption):
        return None
    with session.assuring(gang, gang.total) if victims.is_any_charged(session, gang.preemption) else nullcontext():
        if placement := await_victims(session, gang):
            return placement
        # A later preemptor may have reserved room on its nodes, and not yet have recorded the victims there.
        gone = victims.leaving_or_chosen(session, gang)
        return VictimSearch(session, gang, gone).plan([]) if gone else None


def await_victims(session: Session, gang: Demand) -> Placement | None:
    """Where the gang fits once the pods that are already leaving have gone, with no new victims."""
    return VictimSearch(session, gang, victims.leaving(session)).plan([])


def record_double_charge(session: Session, gang: Demand, slots: Counter[Slot]) -> None:
    """Records how much capacity a queue is charged for twice: for a preemptor, and for victims that are still there."""

    def along_path(queue: str, total: Mapping[str, int]) -> dict[tuple[str, str], int]:
        path = session.tree.paths.get(session.shares.charged_to(queue), ())
        return {(each, name): amount for each in path for name, amount in total.items()}

    session.awaited.update(along_path(gang.spec.queue, session.scopes.charged(slots)))
    going: Counter[tuple[str, str]] = Counter()
    for (queue, _), total in victims.charges_by_queue(session, victims.leaving(session)).items():
        going.update(along_path(queue, total))
    session.shares.counted_twice = session.awaited & going


def _uids(units: list[Candidate]) -> set[str]:
    return {pod.uid for unit in units for pod in unit.pods}
