"""Keeps large gangs from starving. The first waiting gang that could fit drains the nodes that it waits for: it keeps
later gangs off them until enough running pods have ended. Unlike `kubectl drain`, this evicts nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from abreast.api.objects import Key
from abreast.api.quantity import Amounts, amounts, sum_requests
from abreast.api.slot import Slot
from abreast.placement.actions import beside_services, earmarking, limit_times
from abreast.placement.actions.victim_charges import taken_out
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand, Placement
from abreast.placement.drain import Drain
from abreast.placement.endings import Endings
from abreast.placement.nodes import Floats, Mask
from abreast.placement.session import Session

MAX_DRAINS = 8
_UNKNOWN = 1e10  # later than any timestamp
_SAME_NODE_DISCOUNT = 0.01  # a small discount, so that a node which the gang already drains wins a tie


def drain(session: Session, gang: Demand) -> Drain | None:
    """Chooses the nodes that the gang will wait for.

    Several gangs may drain at once only if no node is eligible for more than one of them. The room that the gang
    may take back counts as free, so that lending changes neither its nodes nor when it needs them.
    """
    if not (session.usage.borrowers and (borrowers := session.borrowers_for(gang))):
        return _drain(session, gang)
    with taken_out(session, [Candidate([], each.slots, each, is_core=True) for each in borrowers]):
        return _drain(session, gang)


def _drain(session: Session, gang: Demand) -> Drain | None:
    if short := session.shortage(gang, of_its_queue=True):
        if not earmarking.earmark(session, gang, short):
            return None
        # It keeps nodes that it has. Were it to wait for those and for the limit by turns, it might never have both.
        if not (gang.drains and session.if_empty.eligible(gang)[session.nodes.named(gang.kept.values())].any()):
            return None
    if len(session.drains) == MAX_DRAINS:
        return None
    eligible = session.if_empty.eligible(gang)
    if any((eligible & other.eligible).any() for other in session.drains):
        return None
    if not (short or beside_services.is_within_limits(session, gang)):  # an earmark has checked that
        return None
    endings = session.endings(gang)
    cost = _cost(session, endings, gang.largest_requests)
    nodes = _choose(session, gang, cost, eligible)
    if nodes is None:
        return None
    slots = gang.slots(nodes)
    needed_at = max(endings.needed_at(slots, session.snapshot.used), limit_times.has_room_at(session, gang.key))
    return Drain(gang, nodes, slots, eligible, needed_at)


def make_way(session: Session, planned: Sequence[Demand], placements: dict[Key, Placement]) -> None:
    """Lets other gangs start on drained nodes. Call this last, with no drain charged to the snapshot.

    The draining gang's holds would block the starting gang, but dropping them would let in pods outside any gang. So
    the starting gang first holds its own capacity, then the draining gang shrinks its holds to what is left, and only
    then is the starting gang released. Members that Abreast binds itself need none of this: no hold blocks them.
    """
    gangs = {gang.key: gang for gang in planned if gang.own or gang.key in placements}
    holding = [gang for gang in session.inputs.active if gang.own and not gang.firm]
    if not holding and not session.drains:
        return
    table, snapshot = session.nodes, session.snapshot
    arriving = {node for admitted in session.usage.unsettled.values() for node in admitted.arriving}
    starting = {key: each for key, each in placements.items() if each.wave}
    arriving.update(node for key, each in starting.items() for node in each.arrivals(gangs[key].members))

    start = snapshot.checkpoint()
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
        unheld = frozenset(uid for uid, node in each.nodes.items() if node in arriving)
        placements[each.gang.key] = replace(placements[each.gang.key], unheld=unheld, leftovers=tuple(leftovers))
    snapshot.undo(start)

    for key, placement in starting.items():
        others, start = [gang for gang in holding if gang.key != key], snapshot.checkpoint()
        held = {pod.nominated for gang in others for pod in gang.members}
        touched = {slot.node for gang in others for slot in gang.own}
        for gang in others:
            snapshot.charge(gang.own)
        over = snapshot.used > table.allocatable
        if any(
            node in held or (node in touched and over[table.rows[node], table.vector(pod.requests) > 0].any())
            for pod, node in placement.to_release(gangs[key].members)
        ):
            placements[key] = replace(placement, obstructed=True)
        snapshot.undo(start)


def _cost(session: Session, endings: Endings, requests: Amounts) -> Floats:
    """Each node's cost: when it will have capacity for one member or, if that is now or unknown, how full it is."""
    table = session.nodes
    wanted = table.vector(requests)
    asked = np.flatnonzero(wanted)
    # Transposed, as NumPy is far quicker on long rows.
    used, allocatable = session.snapshot.all_used.T[asked], table.allocatable.T[asked]
    fullness = (used / np.maximum(allocatable, 1)).max(axis=0)
    has_room = (used + wanted[asked, None] <= allocatable).min(axis=0)
    cost: Floats = np.where(has_room, fullness, _UNKNOWN + 100 * fullness)
    if not endings:
        return cost
    times = endings.enough_at(session.snapshot.used.T[asked] + wanted[asked, None] - allocatable, asked)
    return np.where(has_room | np.isinf(times), cost, times)


def _choose(session: Session, gang: Demand, cost: Floats, eligible: Mask) -> Mapping[str, str] | None:
    """The cheapest nodes on which the gang's minimum will fit once the pods that end by themselves have ended."""
    settled = beside_services.snapshot_of(session)
    habit = session.nodes.named(gang.kept.values())
    cost = cost - _SAME_NODE_DISCOUNT * habit
    # The earlier choice stands while its nodes are still the cheapest and the never-ending pods are the same.
    signature = session.signature_when_empty(gang)
    key, basis = ("drains", gang.key), (signature, settled.used.tobytes(), session.node_access(gang), dict(gang.kept))
    cheapest = habit.any() and cost[habit].max() <= cost[eligible & ~habit].min(initial=np.inf)
    if cheapest and signature and session.remembered.get(key) == basis:
        return gang.kept
    nodes = beside_services.nodes_for(session, gang, settled, cost)
    if nodes and gang.slots(nodes) == gang.slots(gang.kept):
        nodes = dict(gang.kept)  # the same slots, so no hold has to move
    session.remembered[key] = (*basis[:-1], nodes)
    return nodes
