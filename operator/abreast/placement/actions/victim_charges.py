"""Takes possible victims out of a plan's accounts, of the nodes and of the queues, and puts them back."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from abreast.placement.actions import victims
from abreast.placement.actions.victims import Candidate, Charges
from abreast.placement.session import Session
from abreast.placement.slot_table import SlotTable, slot_table


@contextmanager
def taken_out(session: Session, units: Sequence[Candidate]) -> Iterator[None]:
    """Removes the candidates from the snapshot and from their queues' usage inside the block."""
    start = session.snapshot.checkpoint()
    if units:
        charge_nodes(session, units, -1)
    try:
        with uncharged(session, units):
            yield
    finally:
        session.snapshot.undo(start)


@contextmanager
def uncharged(session: Session, units: Sequence[Candidate]) -> Iterator[None]:
    """Removes the candidates from their queues' usage inside the block, which is all that a share depends on."""
    charges = victims.charges_by_queue(session, units)
    add_charges(session, charges, -1)
    try:
        yield
    finally:
        add_charges(session, charges, 1)


@contextmanager
def uncharged_to_user(session: Session, user: str, units: Iterable[Candidate]) -> Iterator[None]:
    """Removes this user's candidates from the user's usage inside the block."""
    own = [(unit.admitted, unit.charged(session)) for unit in units if unit.admitted and unit.admitted.user == user]
    for admitted, total in own:
        session.users.add(admitted, total, -1)
    try:
        yield
    finally:
        for admitted, total in own:
            session.users.add(admitted, total)


def charge_nodes(session: Session, units: Collection[Candidate], sign: int) -> SlotTable:
    snapshot, known = session.snapshot, session.snapshot.residents.by_uid
    slots = slot_table(snapshot.nodes, [unit.slots for unit in units])
    snapshot.add(slots.rows, sign * slots.amounts)
    pods = (known.get(pod.uid) for unit in list(units) for pod in unit.pods)
    snapshot.move_lazily(filter(None, pods), sign, are_new=False)
    return slots


def charge_queues(session: Session, units: Collection[Candidate], sign: int) -> Charges:
    add_charges(session, charges := victims.charges_by_queue(session, units), sign)
    return charges


def add_charges(session: Session, charges: Charges, sign: int) -> None:
    for (queue, preemptible), total in charges.items():
        session.shares.add(queue, total, sign, preemptible=preemptible)
