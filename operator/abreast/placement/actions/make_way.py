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
    arriving = {node for admitted in session.usage.unsettled.values() for node in admitted.arriving}
    arriving.update(node for key, gang in starting.items() for node in placements[key].arrivals(gang.members))
    _shrink_drains(session, arriving, placements)
    _lift_preemptors(session, arriving, placements)
    reserved = _overfull_under_preemptors(session)
    for key, gang in starting.items():
        is_reserved = any(node in reserved for _, node in placements[key].to_release(gang.members))
        if is_reserved or _is_drained(session, gang, placements[key], holding):
            placements[key] = replace(placements[key], obstructed=True)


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


def _lift_preemptors(session: Session, arriving: set[str], placements: dict[Key, Placement]) -> None:
    """A preemptor holds nothing on such a node. Its victims keep its room there."""
    if nodes := {node for node in arriving if session.preemptors and _is_overfull(session, node)}:
        for key, each in placements.items():
            if key in session.preemptors and (unheld := _on(each.assigned, nodes)):
                placements[key] = replace(each, unheld=unheld)


def _overfull_under_preemptors(session: Session) -> set[str]:
    waiting = (each for each in session.usage.unsettled.values() if each.awaited and each.key in session.preemptors)
    held = {slot.node for each in waiting if each.awaited for slot in each.awaited - each.exposed}
    return {node for node in held if _is_overfull(session, node)}


def _is_drained(session: Session, gang: Demand, placement: Placement, holding: Sequence[Demand]) -> bool:
    table, snapshot = session.nodes, session.snapshot
    others, start = [each for each in holding if each.key != gang.key], snapshot.checkpoint()
    held = {pod.nominated for each in others for pod in each.members}
    touched = {slot.node for each in others for slot in each.own}
    for each in others:
        snapshot.charge(each.own)
    over = snapshot.used > table.allocatable
    snapshot.undo(start)
    return any(
        node in held or (node in touched and over[table.rows[node], table.vector(pod.requests) > 0].any())
        for pod, node in placement.to_release(gang.members)
    )


def _on(nodes: Mapping[str, str], among: set[str]) -> frozenset[str]:
    return frozenset(uid for uid, node in nodes.items() if node in among)


def _is_overfull(session: Session, node: str) -> bool:
    row = session.nodes.rows.get(node)
    return row is not None and session.snapshot.is_overfull(row)
