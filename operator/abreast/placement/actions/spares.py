"""Lends the spares of running gangs, gives up those that are of no use any more, and finds new ones in idle room."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from abreast.api.objects import Key
from abreast.api.podgroup import Cause, Preemption
from abreast.gang.minimum import Minimum
from abreast.placement.actions import allocate, drained_room, lend, victims
from abreast.placement.actions.fit_checks import lacks_resources, minimum_fits
from abreast.placement.actions.victim_charges import taken_out
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session


def borrow(session: Session, gang: Demand) -> Placement | None:
    """Places the gang with the spares taken as free. It starts once their gangs have let go of that room."""
    lenders, nodes_of_lenders = [], set[str]()
    for each in session.usage.with_spares.values():
        # A lender gives up all that the borrower takes on a node, so there can be only one for each node.
        if _may_lend(session, each, gang) and nodes_of_lenders.isdisjoint(each.spare_nodes):
            lenders.append(each)
            nodes_of_lenders.update(each.spare_nodes)
    has_other_room = gang.started or gang.preemption or (gang.firm and not gang.lenders)
    if not lenders or has_other_room or not lend.may_borrow(session, gang):
        return None
    start = session.snapshot.checkpoint()
    for each in lenders:
        session.snapshot.charge(each.spare_slots, -1)
    nodes = minimum_fits(session, gang)
    session.snapshot.undo(start)
    used = [each.key for each in lenders if nodes and not set(each.spare_nodes).isdisjoint(nodes.values())]
    if not (nodes and used):
        return None
    session.lent_spares.update(used)
    waiting = Cause(
        reason="Preempting", message="its room is reserved; it starts once a spare of another gang has been handed over"
    )
    return Placement(nodes, waiting, preemption=Preemption(victims=[]), lenders=tuple(used))


def _may_lend(session: Session, lender: AdmittedGang, gang: Demand) -> bool:
    """One loan at a time is under way, since the lender's room shrinks only once it has seen the borrower."""
    is_busy = lender.key in session.lent_spares or lender.key in session.usage.unsettled
    is_whole = lender.minimum.after(lender.members).met
    return bool(lender.spare_slots and is_whole and (lender.key in gang.lenders if gang.firm else not is_busy))


def review(session: Session, changed: dict[Key, list[str]], waiting: Sequence[Demand] = ()) -> None:
    """Adds to `changed` the nodes of each gang whose spares should change.

    A new spare goes before those of the `waiting` gangs that have no higher priority, since they may then borrow it.
    It takes no node that one of them drains.
    """
    if not session.usage.with_spares:
        return
    highest = max((gang.priority for gang in waiting), default=-math.inf)
    drained = {node for gang in waiting for node in gang.kept.values()}
    for admitted in session.usage.with_spares.values():
        if admitted.key in session.usage.unsettled or not admitted.minimum.after(admitted.members).met:
            continue
        if admitted.key in changed or admitted.priority < highest:
            continue
        nodes = [node for node in admitted.spare_nodes if _is_still_there(session, admitted, node)]
        start = session.snapshot.checkpoint()
        try:
            nodes = _reviewed(session, admitted, nodes, drained)
        except Exception as error:  # its plugins may fail, which must not stop the other gangs
            session.errors.append(error)
            session.snapshot.undo(start)
        if nodes != list(admitted.spare_nodes):
            changed[admitted.key] = sorted(nodes)


def _reviewed(session: Session, admitted: AdmittedGang, nodes: list[str], drained: set[str]) -> list[str]:
    """The nodes to which a member could still go and, if no spare is lost, those for any that it lacks."""
    gang = _demand(admitted)
    nodes = [node for node in nodes if _is_eligible(session, admitted, node)]
    if len(nodes) == len(admitted.spare_nodes) < len(admitted.spares):
        nodes += _find(session, replace(gang, members=admitted.spares[len(nodes) :], avoid={*gang.avoid, *drained}))
    return nodes


def _demand(admitted: AdmittedGang) -> Demand:
    assert admitted.running_since is not None
    return Demand(
        admitted.key,
        admitted.spec,
        admitted.priority,
        admitted.running_since,
        admitted.spares,
        Minimum(0),
        placed=admitted.members,
        running=True,
        avoid=admitted.avoid,
        user=admitted.user,
    )


def _is_still_there(session: Session, admitted: AdmittedGang, node: str) -> bool:
    """Not if its node has gone or has failed the gang, or a pod of higher priority has taken the room."""
    if node not in session.nodes.rows or node in admitted.avoid:
        return False
    changing_hands = chain(session.promised, (each.slots for each in session.usage.unsettled.values()))
    if session.snapshot.is_overfull(node) and all(slot.node != node for slots in changing_hands for slot in slots):
        # A borrower that terminates is charged beside the spare, and so is a gang that drains its node.
        with taken_out(session, victims.leaving(session)), drained_room.as_if_free(session, session.drains):
            return not session.snapshot.is_overfull(node)
    return True


def _is_eligible(session: Session, admitted: AdmittedGang, node: str) -> bool:
    row = session.nodes.rows[node]
    alone = Demand(admitted.key, admitted.spec, admitted.priority, session.now, admitted.spares[:1], Minimum(1))
    return any(session.if_empty.eligible(way)[row] for way in session.flavors.every_way(alone))


def _find(session: Session, gang: Demand) -> list[str]:
    if lacks_resources(session, replace(gang, minimum=Minimum(1))) or allocate.refuse_if_barred(session, gang):
        return []
    apart = replace(gang, avoid={*gang.avoid, *(pod.site or "" for pod in gang.placed)})
    for way in session.flavors.every_way(apart):
        if (placement := allocate.allocate(session, way)) and (assigned := placement.assigned):
            good = {uid: node for uid, node in assigned.items() if node not in gang.avoid}
            session.promise(replace(gang, own=Counter()), good)
            return list(good.values())
    return []
