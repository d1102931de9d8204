"""Lists the gangs and pods that may be evicted to make way for a gang, and those that are already leaving."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod, pod_slots
from abreast.api.podgroup import PodGroupSpec, Preemption, Victim
from abreast.api.policy import Budget, overlapping
from abreast.api.slot import Slot
from abreast.api.text import count
from abreast.placement.actions.time_slices import weighted_wait
from abreast.placement.demand import Demand
from abreast.placement.queues.preemptors import room_of
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.residents import Standing
from abreast.placement.session import Session

_NO_REASON = 1, 0  # where a victim sorts that neither borrows nor has had its time slice

Charges = dict[tuple[str, bool], dict[str, int]]
"""What each queue is charged for some candidates, apart for those that are preemptible and those that are not."""


@dataclass(eq=False, slots=True)  # a frozen one takes twice as long to make, and a search makes thousands
class Candidate:
    """Pods that would be evicted as a unit, and the capacity that this frees.

    A candidate is a single pod or a gang's core: the members that make up its minimum. Evicting the core stops the
    gang, so it goes only together with all of the gang's surplus members (those beyond the minimum).
    """

    pods: Sequence[Pod]
    slots: Counter[Slot]
    admitted: AdmittedGang | None
    is_core: bool = False
    _keys: "EvictionKeys | None" = None
    _victim: Victim | None = None  # a preemptor is planned several times, mostly with the same victims

    @property
    def keys(self) -> "EvictionKeys":
        self._keys = self._keys or _keys_of(self)
        return self._keys

    def charged(self, session: Session) -> Counter[str]:
        """What its queue is charged for it."""
        if self.admitted and self.slots is self.admitted.slots:
            return session.usage.charges[self.admitted.key]
        unsized = self.admitted.unsized if self.admitted and self.is_core else None
        return session.scopes.charged(self.slots + unsized if unsized else self.slots)

    def evicts(self, pod: Pod) -> bool:
        """Whether the pod is removed through the Eviction API, and not by suspending its workload."""
        suspended = self.admitted.suspendable if self.admitted and self.is_core else ()
        return not (isinstance(pod, Member) and pod.controller in suspended)

    def cost_to(self, budget: Budget) -> int:
        return sum(budget.charges(pod, evicted=self.evicts(pod)) for pod in self.pods)

    def why(self, session: Session, gang: Demand) -> Literal["Borrowed", "TimeSlice"] | None:
        """Why it would go for this gang, unless for its priority or its queue's share."""
        if (admitted := self.admitted) is None:
            return None
        if admitted.lenders and not session.loans_of(gang).isdisjoint(admitted.lenders):
            return "Borrowed"
        return "TimeSlice" if (admitted.spec.queue, admitted.priority) == (gang.spec.queue, gang.priority) else None

    def victim_of(self, session: Session, gang: Demand) -> Victim:
        why = self.why(session, gang)
        if self._victim is None or self._victim.why != why:
            self._victim = self._as_victim(why)
        return self._victim

    def _as_victim(self, why: Literal["Borrowed", "TimeSlice"] | None) -> Victim:
        if self.admitted and self.is_core:
            (namespace, name), uid, since = self.admitted.key, self.admitted.uid, self.admitted.running_since
            return Victim(kind="PodGroup", namespace=namespace, name=name, uid=uid, running_since=since, why=why)
        return Victim(kind="Pod", **self.pods[0].key._asdict(), uid=self.pods[0].uid, why=why)


class EvictionKeys(NamedTuple):
    """What a candidate is sorted and recognised by. For a whole gang they are kept from plan to plan."""

    # Whether nothing would make its pods again, which makes it go last; `_NO_REASON`; and its preference.
    order: tuple[object, ...]
    preference: tuple[object, ...]
    fingerprint: int  # of its pods


def _keys_of(unit: Candidate) -> EvictionKeys:
    is_lost = (unit.is_core or unit.admitted is None) and any(pod.is_bare for pod in unit.pods)  # not a surplus member
    fingerprint = hash(tuple((pod.uid, pod.ready, pod.phase) for pod in unit.pods))
    preference = _preference(unit)
    return EvictionKeys((is_lost, *_NO_REASON, *preference), preference, fingerprint)


def charges_by_queue(session: Session, units: Iterable[Candidate]) -> Charges:
    alike: defaultdict[tuple[str, bool, int], list[Counter[str]]] = defaultdict(list)
    for unit in units:
        if unit.admitted:
            spec, charge = unit.admitted.spec, unit.charged(session)
            alike[spec.queue, spec.preemptible, id(charge)].append(charge)
    totals: Charges = {}
    for (queue, preemptible, _), charges in alike.items():
        total = totals.setdefault((queue, preemptible), {})
        for name, amount in charges[0].items():
            total[name] = total.get(name, 0) + amount * len(charges)
    return totals


def leaving(session: Session) -> list[Candidate]:
    """The capacity that is being freed already.

    That covers terminating pods, gangs that are being stopped, victims chosen earlier, and reservations that are about
    to be given up.
    """
    question = "leaving", len(session.victim_uids), len(session.standing_choices)
    return list(session.once(question, session, lambda: _leaving(session, session.standing_choices)))


def leaving_or_chosen(session: Session, gang: Demand) -> list[Candidate] | None:
    """Adds the victims that the other preemptors chose in their last turns. Returns `None` if there are none."""
    others = (each for each in session.usage.unsettled.values() if each.key != gang.key)
    chosen = [victim for each in others for victim in each.planned_victims]
    return _leaving(session, [Preemption.model_construct(victims=chosen)]) if chosen else None


def _leaving(session: Session, unrecorded: Iterable[Preemption]) -> list[Candidate]:
    admitted_gangs, residents = session.usage.admitted_gangs, session.snapshot.residents
    unsettled = session.usage.unsettled.values()
    choices = [*(each.preemption for each in unsettled if each.preemption), *unrecorded]
    named = [victim for each in choices for victim in still_going(session, each)]
    doomed = session.victim_uids | {victim.uid for victim in named if victim.kind == "Pod"}
    runs = {(victim.uid, victim.running_since) for victim in named}
    whole = {each.key: each for each in unsettled if each.stop or each.is_finishing}
    of_names = filter(None, (admitted_gangs.get(Key(victim.namespace, victim.name)) for victim in named))
    whole |= {each.key: each for each in of_names if (each.uid, each.running_since) in runs}
    whole |= {key: admitted_gangs[key] for key in session.victim_gangs}
    units = [_as_leaving(session, each) for each in whole.values()]
    units += [Candidate([], each.lapsing, each) for each in unsettled if each.lapsing and each.key not in whole]
    pods = {each.pod.uid: each.pod for each in residents.tagged("terminating")}
    pods |= {uid: residents.by_uid[uid].pod for uid in doomed if uid in residents.by_uid}
    kept = Counter[tuple[Key, str]]()  # the room of lost members, which goes to their replacements
    for pod in sorted(
        (pod for pod in pods.values() if pod.uid not in session.stuck.uids), key=lambda p: p.uid in doomed
    ):
        admitted = admitted_gangs.get(pod.group_key) if isinstance(pod, Member) else None
        if admitted and admitted.key in whole:
            units.append(Candidate([pod] if pod.terminating else [], Counter(), admitted))
        elif admitted and pod.node and kept[admitted.key, pod.node] < admitted.replaced_on.count(pod.node):
            kept[admitted.key, pod.node] += 1
        elif pod.node:
            units.append(Candidate([pod], pod_slots([pod]), admitted))
    return units


def still_going(session: Session, preemption: Preemption) -> list[Victim]:
    """The recorded victims that are still expected to leave.

    That omits those that have restarted, are stuck terminating, or are now protected by a disruption budget.
    """

    def is_going(victim: Victim) -> bool:
        if victim.kind != "Pod" and (admitted := session.usage.admitted_gangs.get(Key(victim.namespace, victim.name))):
            if admitted.running_since != victim.running_since or admitted.stop:
                runs_anew = admitted.running_since not in (None, victim.running_since)
                return not runs_anew and bool(_unstuck_slots(session, admitted))
            return not allowance.objection(admitted.memo.get("whole") or _whole(admitted))
        resident = session.snapshot.residents.by_uid.get(victim.uid)
        is_protected = resident and allowance.objection(Candidate([resident.pod], Counter(), None))
        return victim.uid not in session.stuck.uids and not is_protected

    allowance = Allowance(session)
    return session.once("still going", preemption, lambda: list(filter(is_going, preemption.victims)))


def is_any_charged(session: Session, preemption: Preemption) -> bool:
    """Whether a victim that is expected to leave still has room."""
    return any(room_of(each, session.usage, session.snapshot.residents)[1] for each in still_going(session, preemption))


def _as_leaving(session: Session, admitted: AdmittedGang) -> Candidate:
    if (slots := _unstuck_slots(session, admitted)) is admitted.slots and not admitted.destination:
        return admitted.memo.get("whole") or _whole(admitted)
    return Candidate(admitted.members, slots - admitted.destination, admitted, is_core=True)


def _unstuck_slots(session: Session, admitted: AdmittedGang) -> Counter[Slot]:
    stuck = session.stuck.by_gang.get(admitted.key)
    return admitted.slots - pod_slots(stuck) if stuck else admitted.slots


def candidates(
    session: Session, gang: Demand, admitted_gangs: Iterable[AdmittedGang], gone: set[str], *, plain: bool
) -> list[Candidate]:
    """The candidates that no policy protects, in eviction order.

    `gone` has the UIDs of pods that are already leaving. `plain` adds lower-priority pods outside any gang.
    """
    doomed, is_built_in, queue = session.victim_uids, session.rules.is_built_in, gang.spec.queue
    staying = (
        each
        for each in admitted_gangs
        if not (each.uid in doomed or each.is_finishing or (each.promoted_at and _has_passed(each, gang)))
        and not (each.backfills and session.earmarks.is_backfilled_by(each, gang))
        and ((is_built_in and "unprotected" in each.memo) or not _is_gang_protected(session, each))
    )
    units = _of_gangs(session, staying, gone)
    if session.usage.with_spares:
        units = [each for unit in units if (each := _without_spares(session, unit, gang))]
    if plain:
        units += [Candidate([pod], pod_slots([pod]), None) for pod in _plain_pods(session, gang, gone)]

    def order(unit: Candidate) -> tuple[object, ...]:
        keys, admitted = unit.keys, unit.admitted
        if admitted and (admitted.lenders or (admitted.priority == gang.priority and admitted.spec.queue == queue)):
            return keys.order[0], *_order_by_reason(session, unit, gang), *keys.preference
        return keys.order

    return sorted(units, key=order)


def _without_spares(session: Session, unit: Candidate, gang: Demand) -> Candidate | None:
    """A borrowed spare goes back to its gang, so it is freed for no other."""
    keys = (key for key in (unit.admitted.lenders if unit.admitted else ()) if key != gang.key)
    lent = {node for each in filter(None, map(session.usage.with_spares.get, keys)) for node in each.spare_nodes}
    if lent.isdisjoint(slot.node for slot in unit.slots):
        return unit
    slots = Counter({slot: n for slot, n in unit.slots.items() if slot.node not in lent})
    return Candidate(unit.pods, slots, unit.admitted, unit.is_core) if slots else None


def _has_passed(admitted: AdmittedGang, gang: Demand) -> bool:
    """Whether a promoted gang went past this one, which would undo that by evicting it. Its time slice still ends."""
    is_peer = (admitted.spec.queue, admitted.priority) == (gang.spec.queue, gang.priority)
    was_waiting = admitted.running_since is None or gang.since <= admitted.running_since
    return was_waiting and not (is_peer or admitted.lenders)


def _order_by_reason(session: Session, unit: Candidate, gang: Demand) -> tuple[int, float]:
    """Borrowers go first, by how little they lose. Those whose slice is over go last, by how little they waited."""
    admitted = unit.admitted
    if not (admitted and admitted.running_since and (why := unit.why(session, gang))):
        return _NO_REASON
    if why == "Borrowed":
        return 0, (session.now - admitted.running_since).total_seconds() * len(unit.pods) * unit.is_core
    return 2, weighted_wait(admitted)


def of_gangs(session: Session, admitted_gangs: Iterable[AdmittedGang], gone: set[str]) -> list[Candidate]:
    """The candidates in each running gang: its surplus members, highest rank first, and its core."""
    return sorted(_of_gangs(session, admitted_gangs, gone), key=lambda unit: unit.keys.preference)


def _of_gangs(session: Session, admitted_gangs: Iterable[AdmittedGang], gone: set[str]) -> list[Candidate]:
    residents, units = session.snapshot.residents.by_uid, []
    shrinking: dict[Key, list[Pod]] = {}
    for uid in gone.union(session.stuck.uids):
        if uid in residents and isinstance(pod := residents[uid].pod, Member):
            shrinking.setdefault(pod.group_key, []).append(pod)
    for admitted in admitted_gangs:
        if admitted.is_all_core and admitted.key not in shrinking:
            units.append(admitted.memo.get("whole") or _whole(admitted))
            continue
        members = [pod for pod in admitted.members if pod.uid not in gone] if admitted.running_since else []
        needed = admitted.minimum.choose(pod.role for pod in members)
        surplus = [pod for pod, is_needed in zip(members, needed, strict=True) if not is_needed]
        # A member that Abreast did not release would come straight back if it were evicted.
        units += [Candidate([pod], pod_slots([pod]), admitted) for pod in reversed(surplus) if pod.pin]
        core = [pod for pod, is_needed in zip(members, needed, strict=True) if is_needed]
        only_keeps_room = admitted.running_since and not admitted.members and not admitted.is_orphaned
        if (core and admitted.stoppable) or (only_keeps_room and not admitted.stop):
            apart = pod_slots([*surplus, *shrinking.get(admitted.key, ())])
            units.append(Candidate(core, admitted.slots - admitted.lapsing - apart, admitted, is_core=True))
    return units


def _whole(admitted: AdmittedGang) -> Candidate:
    whole = admitted.memo["whole"] = Candidate(admitted.members, admitted.slots, admitted, is_core=True)
    return whole


def _preference(unit: Candidate) -> tuple[object, ...]:
    """The eviction order: surplus members first, then the lowest priority, the fewest pods and the latest start."""
    admitted = unit.admitted
    if admitted is None or admitted.running_since is None:
        return (True, unit.pods[0].priority, 1, 0, unit.pods[0].key) if unit.pods else ()
    size = len(admitted.members) if unit.is_core else 1
    return unit.is_core, admitted.priority, size, -admitted.running_since.timestamp(), admitted.key


def as_evicted(units: Sequence[Candidate]) -> list[Candidate]:
    """Merges each gang's core with its surplus members, since they are evicted together."""
    if all(unit.is_core for unit in units):
        return list(units)
    parts: dict[Key, list[Candidate]] = {unit.admitted.key: [] for unit in units if unit.is_core and unit.admitted}
    for unit in units:
        if unit.admitted and unit.admitted.key in parts:
            parts[unit.admitted.key].append(unit)
    merged = []
    for unit in units:
        whole = parts.get(unit.admitted.key, ()) if unit.admitted else ()
        if len(whole) < 2:
            merged.append(unit)
        elif unit.is_core:
            slots = Counter(slot for each in whole for slot in each.slots.elements())
            merged.append(Candidate([pod for each in whole for pod in each.pods], slots, unit.admitted, is_core=True))
    return merged


class Allowance:
    """Tracks what the PodDisruptionBudgets still allow, as victims are chosen one after another."""

    def __init__(self, session: Session, gone: Iterable[Candidate] = ()) -> None:
        self._budgets, self._spent = session.budgets, Counter[str]()
        for unit in gone:
            self.take(unit)

    def objection(self, unit: Candidate, reader: str = "") -> str | None:
        """Describes the budgets that forbid evicting the candidate, if any, for the namespace `reader`."""
        budgets = self._budgets.of(unit.pods)
        hidden = "another tenant's PodDisruptionBudget" if budgets and reader not in ("", budgets[0].namespace) else ""
        for pod in filter(unit.evicts, unit.pods) if len(budgets) > 1 else ():
            if names := overlapping(budgets, pod):
                return hidden or f"the PodDisruptionBudgets {' and '.join(names)} in {pod.namespace}, which overlap"
        for budget in budgets:
            if (cost := unit.cost_to(budget)) and self._spent[budget.uid] + cost > budget.allowed:
                name = hidden or f"the PodDisruptionBudget {budget.key}"
                return f"{name}, which allows {count(budget.allowed, 'disruption')}"
        return None

    def take(self, unit: Candidate, sign: int = 1) -> None:
        for budget in self._budgets.of(unit.pods):
            self._spent[budget.uid] += sign * unit.cost_to(budget)


def _plain_pods(session: Session, gang: Demand, gone: set[str]) -> Iterator[Pod]:
    for pod, _, standing in session.snapshot.residents.by_uid.values():
        lower = standing == Standing.BOUND and pod.priority < gang.priority and pod.uid not in gone
        is_plain = not (isinstance(pod, Member) and pod.group_key in session.usage.admitted_gangs)
        if lower and is_plain and not (pod.tied_by or pod.terminating or _is_protected(session, [pod], None)):
            yield pod


def protections(session: Session, pods: Sequence[Pod], admitted: AdmittedGang | None) -> list[bool | datetime]:
    """The answers of the policies that protect these pods: for good, or until a time."""
    try:
        verdicts = [policy.protects(pods, admitted, session.context) for policy in session.rules.policies.victims]
    except Exception as error:  # when in doubt the pods stay, and other victims are tried
        session.errors.append(error)
        return [True]
    return list(filter(None, verdicts))


def is_protection_fixed(session: Session, spec: PodGroupSpec) -> bool:
    """The built-in policies protect a gang for what it is, and only `minRuntimeSeconds` has to do with time."""
    return session.rules.is_built_in and not spec.min_runtime_seconds


def _is_gang_protected(session: Session, admitted: AdmittedGang) -> bool:
    if session.rules.is_built_in and "protected" in admitted.memo:
        return True
    answer = _is_protected(session, admitted.members, admitted)
    if is_protection_fixed(session, admitted.spec):
        admitted.memo["protected" if answer else "unprotected"] = True
    return answer


def _is_protected(session: Session, pods: Sequence[Pod], admitted: AdmittedGang | None) -> bool:
    verdicts = protections(session, pods, admitted)
    session.deadlines += [each for each in verdicts if isinstance(each, datetime)]
    return bool(verdicts)
