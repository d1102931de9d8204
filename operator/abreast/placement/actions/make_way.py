"""Lets a gang start on a node on which waiting gangs have holds that would block it.

Dropping those holds would let in pods outside any gang. So the starting gang first holds its own capacity, then the
others shrink their holds, and only then is the starting gang released. Members that Abreast binds itself need none of
this: no hold blocks them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from abreast.api.objects import Key
from abreast.api.quantity import amounts, sum_requests
from abreast.api.slot import Slot
from abreast.placement.demand import Demand, Placement
from abreast.placement.session import Session


def make_way(session: Session, planned: Sequence[Demand], placements: dict[Key, Placement]) -> None:
    """Call this last, with no drain charged to the snapshot."""
    holding = [gang for gang in session.inputs.active if gang.own and not gang.firm]
    if not (holding or session.drains or session.preemptors):
        return
    gangs = {gang.key: gang for gang in planned if gang.own or gang.key in placements}
    starting = {key: gangs[key] for key, each in placements.items() if each.wave}
    released = (each for each in session.usage.unsettled.values() if each.arriving)
    arriving = [slot for each in released for slot in each.slots if slot.node in each.arriving]
    for key, gang in starting.items():
        nodes = placements[key].arrivals(gang.members)
        arriving += (slot for slot in _to_release(gang, placements[key]) if slot.node in nodes)
    if session.drains:
        _shrink_drains(session, {slot.node for slot in arriving}, placements)
    _lift_preemptors(session, arriving, placements)
    held = _held_by_preemptors(session) if starting else set()
    for key, gang in starting.items():
        slots = _to_release(gang, placements[key])
        is_reserved = any(slot.node in held and session.snapshot.is_overfull(*slot) for slot in slots)
        if is_reserved or _is_drained(session, gang, slots, holding):
            placements[key] = replace(placements[key], obstructed=True)


def can_pass_preemptors(session: Session, gang: Demand) -> bool:
    """Whether it may start on a node that is full only with both a preemptor and that one's victims."""
    return not session.snapshot.has_unschedulable_pods or all(pod.direct for pod in gang.members)


def _to_release(gang: Demand, placement: Placement) -> set[Slot]:
    return {Slot(node, pod.requests) for pod, node in placement.to_release(gang.members)}


def _shrink_drains(session: Session, arriving: set[str], placements: dict[Key, Placement]) -> None:
    """A draining gang holds only what is left on such a node."""
    table, snapshot, start = session.nodes, session.snapshot, session.snapshot.checkpoint()
    for slots in (*session.promised, *(admitted.exposed for admitted in session.usage.unsettled.values())):
        snapshot.charge(slots, -1)  # no hold keeps non-gang pods from this capacity yet
    for each in session.drains:
        leftovers = []
        for node in sorted(arriving.intersection(each.nodes.values())):
            wanted = sum_requests(slot.requests for slot in each.slots.elements() if slot.node == node)
            free = {name: int(snapshot.free(name, each.gang.priority)[table.rows[node]]) for name in wanted}
            left = amounts({name: min(amount, free[name]) for name, amount in wanted.items()} | {"pods": 1})
            if free["pods"] and len(left) > 1:
                leftovers.append(Slot(node, left))
        unheld = _on(each.nodes, arriving)
        placements[each.gang.key] = replace(placements[each.gang.key], unheld=unheld, leftovers=tuple(leftovers))
    snapshot.undo(start)


def _lift_preemptors(session: Session, arriving: list[Slot], placements: dict[Key, Placement]) -> None:
    """Nothing keeps a preemptor's room on such a node meanwhile, so this is done only while no pod would take it."""
    if not session.preemptors or session.snapshot.has_unschedulable_pods:
        return
    nodes = {slot.node for slot in arriving if session.snapshot.is_overfull(*slot)}
    for key, each in placements.items() if nodes else ():
        if key in session.preemptors and (unheld := _on(each.assigned, nodes)):
            placements[key] = replace(each, unheld=unheld)


def _held_by_preemptors(session: Session) -> set[str]:
    waiting = (each for each in session.usage.unsettled.values() if each.key in session.preemptors)
    return {slot.node for each in waiting if each.awaited for slot in each.awaited - each.exposed}


def _is_drained(session: Session, gang: Demand, slots: set[Slot], holding: Sequence[Demand]) -> bool:
    others, start = [each for each in holding if each.key != gang.key], session.snapshot.checkpoint()
    held = {pod.nominated for each in others for pod in each.members}
    touched = {slot.node for each in others for slot in each.own}
    for each in others:
        session.snapshot.charge(each.own)
    is_blocked = any(
        slot.node in held or (slot.node in touched and session.snapshot.is_overfull(*slot)) for slot in slots
    )
    session.snapshot.undo(start)
    return is_blocked


def _on(nodes: Mapping[str, str], among: set[str]) -> frozenset[str]:
    return frozenset(uid for uid, node in nodes.items() if node in among)
