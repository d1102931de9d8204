"""Keeps a preemptor from waiting for other preemptors' victims.

A queue is charged for a preemptor and for its victims until those have gone. In a stream of preemptors it would always
be over its limit, and none would start.
"""

from collections import Counter
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, nullcontext

from abreast.api.objects import Key
from abreast.api.pod import Member, pod_slots
from abreast.api.podgroup import Preemption, Victim
from abreast.placement.actions import victims
from abreast.placement.demand import Demand
from abreast.placement.session import Session


def despite_other_preemptors(session: Session, gang: Demand, starting: Container[Key]) -> AbstractContextManager[None]:
    """Lets a gang whose own victims have gone start inside the block, if its limits allow that but for those others.

    `starting` has the gangs that this plan lets start, which count in full.
    """
    own = session.usage.unsettled.get(gang.key)
    if own is None or own.awaited is None or not session.shortage(gang):
        return nullcontext()
    if victims.is_any_charged(session, Preemption.model_construct(victims=list(own.planned_victims))):
        return nullcontext()
    twice = list(_charged_twice(session, gang, starting))
    for queue, total in twice:
        session.shares.add(queue, total, -1)
    try:
        return nullcontext() if session.shortage(gang) else session.assuring(gang, gang.total)
    finally:
        for queue, total in twice:
            session.shares.add(queue, total)


def _charged_twice(session: Session, gang: Demand, starting: Container[Key]) -> Iterator[tuple[str, Counter[str]]]:
    """Each amount comes with the lowest queue that has both the preemptor and the victim."""
    tree = session.tree
    for other in session.usage.unsettled.values():
        if other.key == gang.key or other.key in starting or not (other.awaited and other.preemption):
            continue
        left = session.scopes.charged(other.awaited)
        for victim in victims.still_going(session, other.preemption):
            queue, total = _charge_of(session, victim) or ("", Counter())
            if victim.why != "Moved" and queue in tree.paths and other.spec.queue in tree.paths:
                yield tree.common_ancestor(queue, other.spec.queue), left & total
                left = left - total


def _charge_of(session: Session, victim: Victim) -> tuple[str, Counter[str]] | None:
    """The queue that is still charged for the victim, and for how much."""
    gangs = session.usage.admitted_gangs
    if victim.kind != "Pod":
        admitted = gangs.get(Key(victim.namespace, victim.name))
        return (admitted.spec.queue, session.usage.charges[admitted.key]) if admitted else None
    resident = session.snapshot.residents.by_uid.get(victim.uid)
    if resident and isinstance(pod := resident.pod, Member) and pod.group_key in gangs:
        return gangs[pod.group_key].spec.queue, session.scopes.charged(pod_slots([pod]))
    return None
