"""Who may be evicted for a gang, and who is on the way out already."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Preemption, Victim
from abreast.api.policy import Budget, overlapping
from abreast.gang.reservation import Room, total_of
from abreast.placement.demand import Demand
from abreast.placement.queues.tenancy import Holder
from abreast.placement.residents import Standing
from abreast.placement.session import Session


@dataclass(frozen=True, eq=False)
class Unit:
    """What one eviction frees. A gang's core goes only together with all of its surplus members."""

    pods: Sequence[Pod]
    rooms: Counter[Room]
    holder: Holder | None
    is_core: bool = False

    @cached_property
    def total(self) -> Counter[str]:
        return self.holder.total if self.holder and self.rooms is self.holder.rooms else total_of(self.rooms)

    def evicts(self, pod: Pod) -> bool:
        """Whether the pod goes through the eviction API, and not with the suspension of its Job."""
        suspended = self.holder.suspendable if self.holder and self.is_core else ()
        return not (isinstance(pod, Member) and pod.controller in suspended)

    def cost_to(self, budget: Budget) -> int:
        return sum(budget.charges(pod, evicted=self.evicts(pod)) for pod in self.pods)

    @property
    def victim(self) -> Victim:
        if self.holder and self.is_core:
            key, since = self.holder.key, self.holder.running_since
            return Victim(
                kind="PodGroup", namespace=key.namespace, name=key.name, uid=self.holder.uid, running_since=since
            )
        return Victim(kind="Pod", namespace=self.pods[0].namespace, name=self.pods[0].name, uid=self.pods[0].uid)


def leaving(session: Session) -> list[Unit]:
    """Terminating pods, gangs that are being stopped, victims that have been chosen, and records that lag."""
    holders, residents = session.tenancy.holders, session.snapshot.residents
    unsettled = session.tenancy.unsettled.values()
    named = [victim for each in unsettled if each.preemption for victim in still_going(session, each.preemption)]
    doomed = session.doomed | {victim.uid for victim in named if victim.kind == "Pod"}
    runs = {(victim.uid, victim.running_since) for victim in named}
    whole = {
        each.key: each
        for each in (holders.values() if named or session.doomed else unsettled)
        if each.stop or each.uid in doomed or (each.uid, each.running_since) in runs
    }
    units = [Unit(each.members, each.rooms, each, is_core=True) for each in whole.values()]
    units += [Unit([], each.lapsing, each) for each in unsettled if each.lapsing and each.key not in whole]
    pods = {each.pod.uid: each.pod for each in residents.tagged("terminating")}
    pods |= {uid: residents.by_uid[uid].pod for uid in doomed if uid in residents.by_uid}
    for pod in pods.values():
        holder = holders.get(pod.group_key) if isinstance(pod, Member) else None
        if holder and holder.key in whole:
            units.append(Unit([pod] if pod.terminating else [], Counter(), holder))
        elif pod.node and not (holder and _is_kept(holder)):
            units.append(Unit([pod], _rooms([pod]), holder))
    return units


def still_going(session: Session, preemption: Preemption) -> list[Victim]:
    """The victims on record, without those that a disruption budget has come to protect since."""

    def unit(victim: Victim) -> Unit:
        if holder := session.tenancy.holders.get(Key(victim.namespace, victim.name)) if victim.kind != "Pod" else None:
            has_left = holder.stop or holder.running_since != victim.running_since
            return Unit(() if has_left else holder.members, Counter(), holder, is_core=True)
        resident = session.snapshot.residents.by_uid.get(victim.uid)
        return Unit([resident.pod] if resident else (), Counter(), None)

    return [each for each in preemption.victims if not over_budget(session, [unit(each)])]


def candidates(session: Session, gang: Demand, holders: Iterable[Holder], gone: set[str], *, plain: bool) -> list[Unit]:
    """Those that no policy protects, best first."""
    units = of_gangs(session, (each for each in holders if not _is_protected(session, each.members, each)), gone)
    if plain:
        units += [Unit([pod], _rooms([pod]), None) for pod in _plain_pods(session, gang, gone)]
        units.sort(key=_preference)
    return units


def of_gangs(session: Session, holders: Iterable[Holder], gone: set[str]) -> list[Unit]:
    """Each running gang's surplus members, highest rank first, and its core."""
    residents, units = session.snapshot.residents.by_uid, []
    ending = [pod for uid in gone if uid in residents and isinstance(pod := residents[uid].pod, Member)]
    shrinking = {pod.group_key for pod in ending}
    for holder in holders:
        if holder.is_all_core and holder.key not in shrinking:
            units.append(Unit(holder.members, holder.rooms, holder, is_core=True))
            continue
        members = [pod for pod in holder.members if pod.uid not in gone] if holder.running_since else []
        needed = holder.minimum.choose(pod.role for pod in members)
        surplus = [pod for pod, is_needed in zip(members, needed, strict=True) if not is_needed]
        units += [Unit([pod], _rooms([pod]), holder) for pod in reversed(surplus)]
        core = [pod for pod, is_needed in zip(members, needed, strict=True) if is_needed]
        if core and holder.stoppable:
            apart = _rooms([*surplus, *(pod for pod in ending if pod.group_key == holder.key)])
            units.append(Unit(core, holder.rooms - holder.lapsing - apart, holder, is_core=True))
    return sorted(units, key=_preference)


def _preference(unit: Unit) -> tuple[object, ...]:
    """Surplus members, then by the lowest priority, the fewest pods and the latest start."""
    holder = unit.holder
    if holder is None or holder.running_since is None:
        return True, unit.pods[0].priority, 1, 0, unit.pods[0].key
    size = len(holder.members) if unit.is_core else 1
    return unit.is_core, holder.priority, size, -holder.running_since.timestamp(), holder.key


def as_evicted(units: Sequence[Unit]) -> list[Unit]:
    """A core and its surplus members are one eviction."""
    cores = {unit.holder.key for unit in units if unit.is_core and unit.holder}
    merged = []
    for unit in units:
        if unit.is_core and unit.holder:
            parts = [each for each in units if each.holder is unit.holder]
            rooms = Counter(room for each in parts for room in each.rooms.elements())
            merged.append(Unit([pod for each in parts for pod in each.pods], rooms, unit.holder, is_core=True))
        elif not (unit.holder and unit.holder.key in cores):
            merged.append(unit)
    return merged


def over_budget(session: Session, units: Sequence[Unit], gone: Sequence[Unit] = ()) -> Unit | None:
    """The first victim that a disruption budget would not let go, after those before it."""
    budgets = session.situation.budgets
    for unit in units if len(budgets) > 1 else ():
        if any(overlapping(budgets, pod) for pod in unit.pods if unit.evicts(pod)):
            return unit
    for budget in budgets:
        left = budget.allowed - sum(unit.cost_to(budget) for unit in gone)
        for unit in units:
            left -= (cost := unit.cost_to(budget))
            if cost and left < 0:
                return unit
    return None


def _is_kept(holder: Holder) -> bool:
    """The room of a lost member stays with its gang."""
    return holder.running_since is not None and not holder.minimum.after(holder.members).met


def _plain_pods(session: Session, gang: Demand, gone: set[str]) -> Iterator[Pod]:
    for pod, _, standing in session.snapshot.residents.by_uid.values():
        lower = standing == Standing.BOUND and pod.priority < gang.priority and pod.uid not in gone
        if lower and not isinstance(pod, Member) and not pod.tied_by and not _is_protected(session, [pod], None):
            yield pod


def _is_protected(session: Session, pods: Sequence[Pod], holder: Holder | None) -> bool:
    verdicts = [policy.protects(pods, holder, session.context) for policy in session.rules.policies.victims]
    if not any(verdicts):
        return False
    session.deadlines += [each for each in verdicts if isinstance(each, datetime)]
    return True


def _rooms(pods: Iterable[Pod]) -> Counter[Room]:
    return Counter(Room(pod.site, pod.requests) for pod in pods if pod.site)
