"""Keeps large gangs from starving. The first waiting gang that could fit drains the nodes that it waits for: it keeps
later gangs off them until enough running pods have ended. Unlike `kubectl drain`, this evicts nothing.
"""

from collections.abc import Mapping

import numpy as np

from abreast.api.quantity import Amounts
from abreast.placement.actions import beside_services, earmarking, limit_times
from abreast.placement.actions.victim_charges import taken_out
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand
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
    signature, access = session.signatures.when_empty(gang), session.signatures.of_node_access(gang)
    key, basis = ("drains", gang.key), (signature, settled.used.tobytes(), access, dict(gang.kept))
    cheapest = habit.any() and cost[habit].max() <= cost[eligible & ~habit].min(initial=np.inf)
    if cheapest and signature and session.remembered.get(key) == basis:
        return gang.kept
    nodes = beside_services.nodes_for(session, gang, settled, cost)
    if nodes and gang.slots(nodes) == gang.slots(gang.kept):
        nodes = dict(gang.kept)  # the same slots, so no hold has to move
    session.remembered[key] = (*basis[:-1], nodes)
    return nodes
