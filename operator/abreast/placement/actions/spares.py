"""Lends the spares of running gangs, gives up those that are of no use any more, and finds new ones in idle room."""

from collections import Counter
from dataclasses import replace

from abreast.api.objects import Key
from abreast.api.podgroup import Cause, Preemption
from abreast.gang.minimum import Minimum
from abreast.placement.actions import allocate, lend
from abreast.placement.demand import Demand, Placement
from abreast.placement.plugins.node_rules import in_service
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
    if not lenders or gang.started or (gang.firm and not gang.lenders) or not lend.may_borrow(session, gang):
        return None
    start = session.snapshot.checkpoint()
    for each in lenders:
        session.snapshot.charge(each.spare_slots, -1)
    nodes = session.minimum_fits(gang)
    session.snapshot.undo(start)
    used = [each.key for each in lenders if nodes and not set(each.spare_nodes).isdisjoint(nodes.values())]
    if not (nodes and used):
        return None
    session.lent_spares.update(used)
    waiting = Cause(reason="Preempting", message="its room is reserved; waiting for another gang's spare to be lent")
    return Placement(nodes, waiting, preemption=Preemption(victims=[]), lenders=tuple(used))


def _may_lend(session: Session, lender: AdmittedGang, gang: Demand) -> bool:
    """One loan at a time is under way, since the lender's room shrinks only once it has seen the borrower."""
    is_busy = lender.key in session.lent_spares or lender.key in session.usage.unsettled
    is_whole = lender.minimum.after(lender.members).met
    return bool(lender.spare_slots and is_whole and (lender.key in gang.lenders if gang.firm else not is_busy))


def review(session: Session) -> dict[Key, list[str]]:
    """Returns the nodes of each gang whose spares should change. Call it after the waiting gangs' turns."""
    changed = {}
    for admitted in session.usage.with_spares.values():
        if admitted.key in session.usage.unsettled or not admitted.minimum.after(admitted.members).met:
            continue
        gang = _demand(admitted)
        nodes = [node for node in admitted.spare_nodes if _is_of_use(session, admitted, gang, node)]
        if len(nodes) == len(admitted.spare_nodes) < len(admitted.spares):
            nodes += _find(session, replace(gang, members=admitted.spares[len(nodes) :]))
        if nodes != list(admitted.spare_nodes):
            changed[admitted.key] = sorted(nodes)
    return changed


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


def _is_of_use(session: Session, admitted: AdmittedGang, gang: Demand, node: str) -> bool:
    """Not if its node has gone bad, or a pod of higher priority has taken the room."""
    table = session.nodes
    if (row := table.rows.get(node)) is None or node in admitted.avoid:
        return False
    if "in service" not in session.remembered:
        session.remembered["in service"] = in_service(table)
    is_changing_hands = session.usage.unsettled or session.promised
    is_taken = not is_changing_hands and (session.snapshot.used[row] > table.allocatable[row]).any()
    limits = session.health.limits(gang)
    return bool(session.remembered["in service"][row] and not is_taken and all(each.room[row] for each in limits))


def _find(session: Session, gang: Demand) -> list[str]:
    if session.lacks_resources(replace(gang, minimum=Minimum(1))) or allocate.refuse_if_barred(session, gang):
        return []
    apart = replace(gang, avoid={*gang.avoid, *(pod.site or "" for pod in gang.placed)})
    for way in session.flavors.every_way(apart):
        if (placement := allocate.allocate(session, way)) and (assigned := placement.assigned):
            good = {uid: node for uid, node in assigned.items() if node not in gang.avoid}
            session.promise(replace(gang, own=Counter()), good)
            return list(good.values())
    return []
