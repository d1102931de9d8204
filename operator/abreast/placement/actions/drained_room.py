"""Keeps the room that gangs drain from the later gangs of a plan.

On the nodes that is a charge. It must also count as taken where other queues' guarantees are summed up. If it could
pass for their idle room, later gangs would take all other room, and the draining gang could never use its own.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from abreast.api.quantity import no_counts
from abreast.api.scope import resource_of
from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.drain import Drain
from abreast.placement.queues.tree import ROOT
from abreast.placement.session import Session


def keep(session: Session, drain: Drain) -> None:
    guaranteed, shares, queue = session.tree.guarantee[ROOT], session.shares, drain.gang.spec.queue
    before = session.idle_now() if guaranteed else {}
    session.drains.append(drain)
    session.snapshot.charge(drain.slots)
    after = session.idle_now() if guaranteed else {}
    taken = {name: before.get(name, 0) - after.get(name, 0) for name in guaranteed}
    kept = {name: shares.beyond_guarantee(queue, name, amount, drain.gang.total) for name, amount in taken.items()}
    if any(kept.values()):
        shares.drained[drain.gang.key] = kept


def keep_from(session: Session, gang: Demand, draining: Iterable[Demand]) -> None:
    """For a preemptor, during its early turn: charges what these drained in the last plan, apart from its own nodes."""
    own = {slot.node for slot in gang.own}
    for other in draining:
        session.snapshot.charge(other.slots({uid: node for uid, node in other.kept.items() if node not in own}))


def stale_holds_on(session: Session, gang: Demand) -> Counter[Slot]:
    """Other gangs' stale holds that overfill its reserved nodes. They delay its release, and cost it nothing more."""
    stale = [slots for key, slots in session.inputs.stale_holds.items() if slots and key != gang.key]
    if not (stale and gang.firm):
        return no_counts()
    own = {slot.node for slot in gang.own}
    shared = (slot for slots in stale for slot in slots.elements() if slot.node in own)
    return Counter(slot for slot in shared if session.snapshot.is_overfull(slot.node))


def let_go(session: Session, drains: Iterable[Drain]) -> None:
    """They stay in `session.drains`."""
    for each in drains:
        session.snapshot.charge(each.slots, -1)
        session.shares.drained.pop(each.gang.key, None)


@contextmanager
def as_if_free(session: Session, drains: Sequence[Drain], *, on_nodes_only: bool = False) -> Iterator[None]:
    start, shares = session.snapshot.checkpoint(), session.shares
    kept = dict(shares.drained)
    let_go(session, drains)
    if on_nodes_only:
        shares.drained = kept
    try:
        with session.earmarks.lifted(mark for each in drains for mark in session.earmarks.lendable(each.gang)):
            yield
    finally:
        shares.drained = kept
        session.snapshot.undo(start)


@contextmanager
def as_all_that_is_free(session: Session, drains: Sequence[Drain]) -> Iterator[None]:
    """Like `as_if_free`, and the other nodes have none of a guaranteed resource, which must stay idle there."""
    nodes, kept = session.nodes, (session.shares.drained.get(each.gang.key, {}) for each in drains)
    is_kept = nodes.vector((resource_of(name), 1) for each in kept for name, amount in each.items() if amount)
    others = np.flatnonzero(~nodes.named(node for each in drains for node in each.nodes.values()))
    with as_if_free(session, drains):
        session.snapshot.add(others, nodes.allocatable[others] * is_kept)
        yield
