"""The action `consolidate`: moves running gangs, so that one which fits the free total, in pieces, can start."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import numpy as np

from abreast.api.objects import Key
from abreast.api.podgroup import ReservedRoom, Victim
from abreast.api.slot import Slot
from abreast.gang import reservation
from abreast.gang.minimum import Minimum
from abreast.gang.spares import unplaced
from abreast.placement.actions import allocate, victims
from abreast.placement.actions.fit_checks import minimum_fits
from abreast.placement.actions.victim_charges import taken_out
from abreast.placement.actions.victim_search import Choice, VictimSearch
from abreast.placement.actions.victims import Candidate
from abreast.placement.calendar import can_make_way
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session

_LEFT_ALONE = timedelta(hours=1)
_MOST_ROUNDS = 16


def consolidate(session: Session, gang: Demand) -> Placement | None:
    if gang.started or not gang.preempts or gang.promoted_at or session.shortage(gang):
        return None
    if not gang.firm and _exceeds_free_total(session, gang):
        return None
    gone = victims.leaving(session)
    movable = (each for each in session.usage.admitted_gangs.values() if _may_move(session, each, gang))
    largest = {name: session.snapshot.free(name, gang.priority).max(initial=0) for name in session.nodes.resources}
    movable = (
        each for each in movable if all(n <= largest.get(name, 0) for slot in each.slots for name, n in slot.requests)
    )
    units = victims.candidates(session, gang, movable, {pod.uid for unit in gone for pod in unit.pods}, plain=False)
    return _MoveSearch(session, gang, gone).plan(
        _by_cheapest_node(session, gang, [each for each in units if each.is_core])
    )


def keep_destinations(session: Session, chosen: Iterable[Victim]) -> None:
    """Charges the room of each victim that has not yet recorded where it goes."""
    for victim in (each for each in chosen if each.moves_to):
        admitted = session.usage.admitted_gangs.get(Key(victim.namespace, victim.name))
        if admitted and admitted.running_since == victim.running_since and not admitted.destination:
            session.snapshot.charge(reservation.slots(victim.moves_to))
            session.moving.add(admitted.key)


def keep_earlier_destinations(session: Session) -> None:
    """The same for the preemptors that have no turn in this plan, such as those that are being written."""
    active = {gang.key for gang in session.inputs.active}
    for admitted in (each for each in session.usage.unsettled.values() if each.key not in active):
        keep_destinations(session, admitted.planned_victims)


def _exceeds_free_total(session: Session, gang: Demand) -> bool:
    eligible, needed = session.if_empty.eligible(gang), Counter[str]()
    for pod in gang.needed():
        needed.update(dict(pod.requests))
    free = {name: session.snapshot.free(name, gang.priority) for name in needed}
    return not eligible.any() or any(free[name].sum() < amount for name, amount in needed.items())


def _may_move(session: Session, admitted: AdmittedGang, gang: Demand) -> bool:
    """A claim ties its pod to a node until it has ended, and stopping a service is an outage."""
    if admitted.moved_at and session.now < admitted.moved_at + _LEFT_ALONE:
        session.deadlines.append(admitted.moved_at + _LEFT_ALONE)
        return False
    queue = admitted.spec.queue
    if queue != gang.spec.queue and not all(spec.reclaimable for _, spec in session.tree.lineage(queue)):
        return False
    is_plain = admitted.is_all_core and not (admitted.spares or admitted.key in session.usage.unsettled)
    is_tied = any(pod.lasting or pod.shape.claims or pod.shape.unmodelled for pod in admitted.members)
    return is_plain and not is_tied and can_make_way(admitted) and admitted.priority <= gang.priority


def _by_cheapest_node(session: Session, gang: Demand, units: list[Candidate]) -> list[Candidate]:
    """First come the gangs of the node on which the fewest must move for one member to fit."""
    table, eligible = session.nodes, session.if_empty.eligible(gang)
    wanted = table.vector(max(gang.needed(), key=lambda pod: sum(dict(pod.requests).values())).requests)
    on_node: dict[int, list[tuple[Candidate, Slot, int]]] = {}
    for unit in units:
        for slot, number in unit.slots.items():
            if (row := table.rows.get(slot.node)) is not None and eligible[row]:
                on_node.setdefault(row, []).append((unit, slot, number))
    ranked = []
    for row, parts in on_node.items():
        short = np.maximum(session.snapshot.used[row] + wanted - table.allocatable[row], 0)
        freed = [(unit, table.vector(slot.requests) * number) for unit, slot, number in parts]
        freed.sort(key=lambda each: -(np.minimum(each[1], short) / np.maximum(short, 1)).sum())
        enough = (np.cumsum([amounts for _, amounts in freed], axis=0) >= short).all(axis=1)
        moves = int(enough.argmax()) + 1 if enough.any() else len(units) + 1
        ranked.append((moves, sum(len(unit.pods) for unit, _ in freed[:moves]), row, [unit for unit, _ in freed]))
    return list(dict.fromkeys(unit for *_, some in sorted(ranked, key=lambda each: each[:3]) for unit in some))


class _MoveSearch(VictimSearch):
    """Takes only victims that each fit in room that is free now."""

    _destinations: dict[Key, list[ReservedRoom] | None]

    def _search(self, units: list[Candidate]) -> Choice | None:
        for _ in range(_MOST_ROUNDS):
            if (found := super()._search(units)) is None:
                break
            if (stuck := self._rehouse(*found)) is None:
                return found
            units = [each for each in units if each is not stuck]
        return None

    def _rehouse(self, chosen: list[Candidate], nodes: dict[str, str]) -> Candidate | None:
        """Finds each victim's new room, the largest first. Returns one that has none."""
        session, self._destinations = self._session, {}
        start = session.snapshot.checkpoint()
        try:
            session.snapshot.charge(self._gang.slots(nodes))
            for each in self._gone:
                session.snapshot.charge(each.slots)
            for unit in sorted(chosen, key=lambda each: -sum(n for _, n in each.charged(session).items())):
                if not self._find_room(unit):
                    return unit
            return None
        finally:
            session.snapshot.undo(start)

    def _find_room(self, unit: Candidate) -> bool:
        session, admitted = self._session, unit.admitted
        assert admitted is not None
        members = list(map(unplaced, admitted.members))
        gang = Demand(admitted.key, admitted.spec, admitted.priority, session.now, members, Minimum(len(members)))
        gang = replace(gang, user=admitted.user, can_requeue=True, stop_seconds=admitted.stop_seconds)
        with taken_out(session, [unit]):
            session.snapshot.charge(unit.slots)  # only its queue and its pods' rules count it as gone
            ways = (way for way in session.flavors.every_way(gang) if not allocate.refuse_if_barred(session, way))
            try:
                nodes = next(filter(None, (minimum_fits(session, way) for way in ways)), None)
            except Exception as error:  # its plugins have failed, so it stays and others may move
                session.errors.append(error)
                return False
        if nodes:
            session.snapshot.charge(gang.slots(nodes))
            slots = Counter(reservation.slot_of(pod, nodes[pod.uid]) for pod in members)
            self._destinations[admitted.key] = reservation.encode(slots)
        return bool(nodes)

    def _victim(self, unit: Candidate) -> Victim:
        assert unit.admitted is not None
        moves_to = self._destinations[unit.admitted.key]
        return super()._victim(unit).model_copy(update={"why": "Moved", "moves_to": moves_to})
