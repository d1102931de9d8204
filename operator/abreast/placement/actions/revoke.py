"""Finds the running gangs that must be stopped: their revocable nodes are no longer lent, they were resized past a
queue's limit, they were bound to unsuitable nodes, or they have lost their PodGroup and run out of time.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.api.quantity import amounts, format_amount
from abreast.api.slot import Slot
from abreast.gang.attempt import OUT_OF_TIME
from abreast.gang.grants import growth
from abreast.gang.minimum import Minimum
from abreast.placement.actions.victims import Allowance, Candidate
from abreast.placement.calendar import can_make_way, must_stop_at, outlasts
from abreast.placement.demand import Demand
from abreast.placement.fit.bounds import broken_bound
from abreast.placement.plugin import PluginError
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session

REVOKED = "Revoked"
_CHECKED_FOR = timedelta(minutes=1)  # a later mismatch more likely comes from an edit, which must not stop a gang


class Revocations(NamedTuple):
    gangs: dict[Key, Cause]
    pods: list[tuple[Pod, Cause]]  # pods whose PodGroup is gone, to be evicted singly
    accepted_growth: dict[Key, Counter[str]]  # the added requests of each resized gang that may stay


def to_revoke(session: Session) -> Revocations:
    result = Revocations({}, [], {})
    resized = _resized(session, result.accepted_growth)
    others = (*_misplaced(session), *_out_of_time(session), *_sharing_a_device(session), *_on_reserved_nodes(session))
    for admitted, cause in (*_window_closed(session), *resized, *others):
        if admitted.is_orphaned:
            result.pods.extend((pod, cause) for pod in admitted.members)
        else:
            result.gangs[admitted.key] = cause
    return result


def _window_closed(session: Session) -> Iterator[tuple[AdmittedGang, Cause]]:
    """Yields a gang that runs in a revocable zone whose time window has closed. Only one is stopped at a time."""
    admitted_gangs, table = session.usage.revocable.values(), session.nodes
    for admitted in () if any(each.stop == REVOKED for each in admitted_gangs) else _stoppable(session, admitted_gangs):
        nodes = (table.nodes[table.rows[pod.site]] for pod in admitted.members if pod.site in table.rows)
        if closed := {node.labels.get(names.REVOCABLE_LABEL) for node in nodes} - {None, *session.open_zones}:
            message = f"the window of the revocable zone {min(map(str, closed))} has closed"
            yield admitted, Cause(reason=REVOKED, message=message)
            return


def _resized(session: Session, accepted: dict[Key, Counter[str]]) -> list[tuple[AdmittedGang, Cause]]:
    """The gangs to stop because their pods were resized in place past an admission limit.

    Each gang's growth is admitted as a start would be, highest priority first. Admitted growth is added to `accepted`.
    """
    admitted_gangs = [each for each in session.usage.deviating.values() if each.grown]
    if not session.settings.stop_resized:
        accepted.update((each.key, each.grown) for each in admitted_gangs)
        return []
    changes: list[tuple[AdmittedGang, Counter[str], int]] = []

    def charge(admitted: AdmittedGang, total: Counter[str], sign: int) -> None:
        session.shares.add(admitted.spec.queue, total, sign, preemptible=admitted.spec.preemptible)

    def change(admitted: AdmittedGang, total: Counter[str], sign: int) -> None:
        charge(admitted, total, sign)
        changes.append((admitted, total, sign))

    for admitted in admitted_gangs:  # its reservation may also still list the size before the resize
        change(admitted, _grown(session, admitted) + session.scopes.charged(admitted.lapsing), -1)
    stoppable, revoked = {each.key for each in _stoppable(session, admitted_gangs)}, []
    for admitted in sorted((each for each in admitted_gangs if each.running_since), key=_expendable, reverse=True):
        why = _no_room_to_grow(session, admitted)
        if why and admitted.key in stoppable:
            revoked.append((admitted, Cause(reason="Resized", message=why)))
            continue
        change(admitted, _grown(session, admitted), 1)
        if not why:
            accepted[admitted.key] = admitted.grown
    for admitted, total, sign in changes:
        charge(admitted, total, -sign)
    return revoked


def _grown(session: Session, admitted: AdmittedGang) -> Counter[str]:
    """`admitted.grown`, with its part in each scope."""
    return session.scopes.charged(Counter(Slot(pod.site or "", amounts(growth([pod]))) for pod in admitted.members))


def _no_room_to_grow(session: Session, admitted: AdmittedGang) -> str | None:
    gang = Demand(
        admitted.key, admitted.spec, admitted.priority, session.now, admitted.members, Minimum(0), running=True
    )
    try:
        limits = session.headroom(gang)
    except PluginError as error:  # a broken policy must not stop running work
        session.errors.append(error)
        return None
    grown = _grown(session, admitted)
    for each in limits:
        name, more = each.resource, grown[each.resource]
        if more > max(each.amount + session.shares.counted_twice[each.queue, name], 0):
            return f"it was resized by {format_amount(name, more)} {name}, and the queue {each.limit} {name}"
    return None


def _out_of_time(session: Session) -> Iterator[tuple[AdmittedGang, Cause]]:
    """Enforces `maxRuntimeSeconds` for pods whose PodGroup is gone. A gang with a PodGroup enforces its own."""
    for admitted in session.usage.deviating.values():
        if not (admitted.is_orphaned and admitted.ends_at):
            continue
        if session.now < admitted.ends_at:
            session.deadlines.append(admitted.ends_at)
        elif any(_stoppable(session, [admitted])):
            message = f"it has run for its maxRuntimeSeconds of {admitted.spec.max_runtime_seconds}"
            yield admitted, Cause(reason=OUT_OF_TIME, message=message)


def _misplaced(session: Session) -> Iterator[tuple[AdmittedGang, Cause]]:
    """The newly started gangs with a member that kube-scheduler bound outside the nodes that the gang may use."""
    unchecked = (each for each in session.usage.deviating.values() if each.unchecked)
    for admitted in _stoppable(session, unchecked) if session.settings.stop_misplaced else ():
        is_new = admitted.running_since and session.now < admitted.running_since + _CHECKED_FOR
        if is_new and (why := broken_bound(admitted.members, admitted.spec, session.tree, session.nodes)):
            yield admitted, Cause(reason="Misplaced", message=why)


def _sharing_a_device(session: Session) -> Iterator[tuple[AdmittedGang, Cause]]:
    """The gangs that were released with a device that kube-scheduler turns out to have given to another pod too."""
    inventory, residents = session.snapshot.devices, session.snapshot.residents.by_uid
    for device in sorted(inventory.doubled):
        claims = [inventory.committed[key] for key in inventory.holders[device] if key in inventory.committed]
        users = [[residents[uid].pod for uid in each.users if uid in residents] for each in claims]
        keys = {pod.group_key for pods in users for pod in pods if isinstance(pod, Member)}
        gangs = [session.usage.admitted_gangs[key] for key in keys & session.usage.admitted_gangs.keys()]
        if sum(any(not pod.terminating for pod in pods) for pods in users) > 1 and not any(each.stop for each in gangs):
            for admitted in islice(_stoppable(session, gangs), 1):
                message = f"another claim has its device {'/'.join(device)} too"
                yield admitted, Cause(reason="DeviceConflict", message=message)


def _on_reserved_nodes(session: Session) -> Iterator[tuple[AdmittedGang, Cause]]:
    """The gangs that must stop now, to be gone when a NodeReservation of their nodes begins."""
    for queue, admitted_gangs in session.usage.by_queue.items() if session.calendar.reservations else ():
        for reservation in session.calendar.against(queue):
            nodes, due = set(reservation.status.nodes), []
            for each in admitted_gangs.values():
                if (
                    can_make_way(each)
                    and any(slot.node in nodes for slot in each.slots)
                    and outlasts(each, reservation)
                ):
                    if session.now < (moment := must_stop_at(each, reservation)):
                        session.deadlines.append(moment)
                    else:
                        due.append(each)
            cause = Cause(reason="NodesReserved", message=f"the NodeReservation {reservation.name} needs its nodes")
            yield from ((each, cause) for each in _stoppable(session, due))


def _expendable(admitted: AdmittedGang) -> tuple[int, float, Key]:
    """A sort key for the order of stopping: the lowest priority first, and then the latest start."""
    return admitted.priority, -admitted.running_since.timestamp() if admitted.running_since else 0, admitted.key


def _stoppable(session: Session, admitted_gangs: Iterable[AdmittedGang]) -> Iterator[AdmittedGang]:
    """The running gangs that can be stopped within their PodDisruptionBudgets, most expendable first."""
    for admitted in sorted((each for each in admitted_gangs if each.running_since), key=_expendable):
        whole = Candidate(admitted.members, admitted.slots, admitted, is_core=True)
        if admitted.members and admitted.stoppable and not Allowance(session).objection(whole):
            yield admitted
