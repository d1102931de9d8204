"""Lends drained room. A gang that can be requeued starts there, and is stopped once that lets the lender start."""

from dataclasses import replace
from datetime import datetime

from abreast.placement.actions import allocate, victims
from abreast.placement.actions.fit_checks import exceeds_idle
from abreast.placement.calendar import can_make_way
from abreast.placement.demand import Demand, Placement
from abreast.placement.drain import Drain
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session


def borrow(session: Session, gang: Demand) -> Placement | None:
    """Places the gang with the drained room that it may borrow, or backfill, taken as free."""
    if not (lent := lendable_drains(session, gang)):
        return None
    in_time = allocate.backfillable_drains(session, gang)
    if (placement := allocate.in_drained_room(session, gang, [*lent, *in_time])) is None:
        return None
    nodes = set(placement.assigned.values())
    limits = {mark.gang for mark, left in session.earmarks.limits_on(gang) if gang.appetite[mark.what] > left}
    used = [each for each in lent if each.gang.key in limits or not nodes.isdisjoint(each.nodes.values())]
    return replace(placement, lenders=tuple(each.gang.key for each in used), backfills=bool(in_time))


def lendable_drains(session: Session, gang: Demand) -> list[Drain]:
    """The drains whose room the gang may borrow, and can't backfill."""
    if not (session.drains and session.settings.lend_drained_room and can_make_way(gang)) or gang.firm:
        return []
    if exceeds_idle(session, gang):
        return []
    return session.once(("lendable", len(session.drains)), gang, lambda: _lendable_drains(session, gang))


def _lendable_drains(session: Session, gang: Demand) -> list[Drain]:
    # A gang that may evict nothing could not take its room back, and nothing is to be stopped for a promotion.
    drains = [each for each in session.drains if each.gang.preempts and not each.gang.promoted_at]
    in_time = {each.gang.key for each in allocate.backfillable_drains(session, gang)}
    drains = [each for each in drains if each.gang.key not in in_time]
    if not drains or (until := _protected_until(session, gang)) is None:
        return []
    return [each for each in drains if until <= each.needed_at]


def may_borrow(session: Session, gang: Demand) -> bool:
    """Whether it may have room that can be wanted back at any time."""
    return session.settings.lend_drained_room and can_make_way(gang) and _protected_until(session, gang) == 0


def _protected_until(session: Session, gang: Demand) -> float | None:
    """The timestamp by which the gang could be gone if it started now, 0 for at any time, or `None` for never."""
    if "preempt" not in session.settings.actions or _is_service_or_budgeted(session, gang):
        return None
    known = session.remembered if gang.signature and victims.is_protection_fixed(session, gang.spec) else {}
    if (key := ("protected until", gang.key.namespace, gang.signature)) not in known:
        known[key] = _ask_policies(session, gang)
    until: float | None = known[key]
    return until


def _ask_policies(session: Session, gang: Demand) -> float | None:
    verdicts = victims.protections(session, gang.members, AdmittedGang.starting(gang, Placement(), session.now))
    ends = [each.timestamp() + gang.stop_seconds for each in verdicts if isinstance(each, datetime)]
    return max(ends, default=0) if len(ends) == len(verdicts) else None


def _is_service_or_budgeted(session: Session, gang: Demand) -> bool:
    """Stopping a service is an outage, and a PodDisruptionBudget could refuse the stop."""
    return any(pod.lasting for pod in gang.members) or bool(session.budgets.of(gang.members))
