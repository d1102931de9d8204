"""Takes room back from running gangs that may no longer have it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.gang.attempt import OUT_OF_TIME
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import total_of
from abreast.placement.actions.victims import Allowance, Unit
from abreast.placement.bounds import broken_bound
from abreast.placement.demand import Demand
from abreast.placement.plugin import PluginError
from abreast.placement.queues.tenancy import Holder
from abreast.placement.session import Session

REVOKED = "Revoked"
_CHECKED_FOR = timedelta(minutes=1)  # later, a mismatch is more likely an edit, which must stop nothing


class Revocations(NamedTuple):
    gangs: dict[Key, Cause]
    pods: list[tuple[Pod, Cause]]  # those that have no gang any more
    accepted_growth: dict[Key, Counter[str]]  # of the resized gangs that may stay


def to_revoke(session: Session) -> Revocations:
    result = Revocations({}, [], {})
    resized = _resized(session, result.accepted_growth)
    for holder, cause in (*_window_closed(session), *resized, *_misplaced(session), *_out_of_time(session)):
        if holder.is_orphaned:
            result.pods.extend((pod, cause) for pod in holder.members)
        else:
            result.gangs[holder.key] = cause
    return result


def _window_closed(session: Session) -> Iterator[tuple[Holder, Cause]]:
    """One gang at a time."""
    holders, table = session.tenancy.revocable.values(), session.nodes
    for holder in () if any(each.stop == REVOKED for each in holders) else _stoppable(session, holders):
        nodes = (table.nodes[table.rows[pod.site]] for pod in holder.members if pod.site in table.rows)
        if closed := {node.labels.get(names.REVOCABLE_LABEL) for node in nodes} - {None, *session.open_zones}:
            message = f"the window of the revocable zone {min(map(str, closed))} has closed"
            yield holder, Cause(reason=REVOKED, message=message)
            return


def _resized(session: Session, accepted: dict[Key, Counter[str]]) -> list[tuple[Holder, Cause]]:
    """A pod can grow in place. Each gang's growth is admitted as a start would be, highest priority first."""
    holders = [each for each in session.tenancy.deviating.values() if each.grown]
    if not session.settings.stop_resized:
        accepted.update((each.key, each.grown) for each in holders)
        return []
    changes: list[tuple[Holder, Counter[str], int]] = []

    def charge(holder: Holder, total: Counter[str], sign: int) -> None:
        session.shares.add(holder.spec.queue, total, sign, preemptible=holder.spec.preemptible)

    def change(holder: Holder, total: Counter[str], sign: int) -> None:
        charge(holder, total, sign)
        changes.append((holder, total, sign))

    for holder in holders:  # its record may still have the size from before, too
        change(holder, holder.grown + total_of(holder.lapsing), -1)
    stoppable, revoked = {each.key for each in _stoppable(session, holders)}, []
    for holder in sorted((each for each in holders if each.running_since), key=_expendable, reverse=True):
        why = _no_room_to_grow(session, holder)
        if why and holder.key in stoppable:
            revoked.append((holder, Cause(reason="Resized", message=why)))
            continue
        change(holder, holder.grown, 1)
        if not why:
            accepted[holder.key] = holder.grown
    for holder, total, sign in changes:
        charge(holder, total, -sign)
    return revoked


def _no_room_to_grow(session: Session, holder: Holder) -> str | None:
    gang = Demand(holder.key, holder.spec, holder.priority, session.now, holder.members, Minimum(0), running=True)
    try:
        limits = session.headroom(gang)
    except PluginError as error:  # a broken policy must not stop running work
        session.errors.append(error)
        return None
    for each in limits:
        name, more = each.resource, holder.grown[each.resource]
        if more > max(each.amount + session.shares.counted_twice[each.queue, name], 0):
            return f"it was resized by {format_amount(name, more)} {name}, and the queue {each.limit} {name}"
    return None


def _out_of_time(session: Session) -> Iterator[tuple[Holder, Cause]]:
    """A gang with a PodGroup keeps its own clock."""
    for holder in session.tenancy.deviating.values():
        if not (holder.is_orphaned and holder.ends_at):
            continue
        if session.now < holder.ends_at:
            session.deadlines.append(holder.ends_at)
        elif any(_stoppable(session, [holder])):
            message = f"it has run for its maxRuntimeSeconds of {holder.spec.max_runtime_seconds}"
            yield holder, Cause(reason=OUT_OF_TIME, message=message)


def _misplaced(session: Session) -> Iterator[tuple[Holder, Cause]]:
    unchecked = (each for each in session.tenancy.deviating.values() if each.unchecked)
    for holder in _stoppable(session, unchecked) if session.settings.stop_misplaced else ():
        is_new = holder.running_since and session.now < holder.running_since + _CHECKED_FOR
        if is_new and (why := broken_bound(holder.members, holder.spec, session.tree, session.nodes)):
            yield holder, Cause(reason="Misplaced", message=why)


def _expendable(holder: Holder) -> tuple[int, float, Key]:
    """The lowest priority first, and then the latest start."""
    return holder.priority, -holder.running_since.timestamp() if holder.running_since else 0, holder.key


def _stoppable(session: Session, holders: Iterable[Holder]) -> Iterator[Holder]:
    for holder in sorted((each for each in holders if each.running_since), key=_expendable):
        whole = Unit(holder.members, holder.rooms, holder, is_core=True)
        if holder.members and holder.stoppable and not Allowance(session).objection(whole):
            yield holder
