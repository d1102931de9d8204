"""Builds a PodGroup's status and events: the reservation, member counts, one-line message and conditions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from abreast.api import names
from abreast.api.events import Event
from abreast.api.model import condition
from abreast.api.objects import Key
from abreast.api.podgroup import (
    Cause,
    EarmarkedCapability,
    EstimateBasis,
    MemberCounts,
    Phase,
    PodGroupStatus,
    Preemption,
    ReservedRoom,
)
from abreast.api.text import agree, count, one_line
from abreast.gang import attempt as attempts
from abreast.gang import disruption, health, reservation, run_time, spares
from abreast.gang.assessment import Assessment
from abreast.gang.attempt import owners_of
from abreast.gang.membership import Gang
from abreast.gang.messages import borrowing, explain_absence, name_victims, place_in_line, rejection
from abreast.gang.minimum import Minimum
from abreast.gang.progress import NEXT_STAGE_WAITS
from abreast.gang.reservation import slots

_ROUTINE_STOPS = ("Suspended", "Moved", NEXT_STAGE_WAITS)


@dataclass
class PlanResult:
    """The inputs to the status that come from planning and releasing, and can't be read from the pods."""

    assigned: Mapping[str, str] = field(default_factory=dict)  # the planned node of each member, by UID
    no_fit: Cause | None = None  # why the planner can't place members now
    delay: Cause | None = None  # why kube-scheduler has not answered the canary pod
    failure: Cause | None = None  # why the last write failed
    preemption: Preemption | None = None  # the victims that are being evicted for this gang
    place_in_line: int | None = None  # the gang's position among those waiting in its queue
    flavor_on: Callable[[str], str] | None = None  # a node's flavor, if the cluster has flavors
    lenders: Mapping[str, Key] = field(default_factory=dict)  # by UID: the gangs whose drained room is in `assigned`
    backfills: bool = False  # `assigned` has drained or earmarked room that the gang will leave in time
    priority: int = 0
    estimate: tuple[datetime, EstimateBasis] | None = None
    spares: list[str] | None = None  # the nodes of a running gang's spares, if they should change
    earmarks: Sequence[EarmarkedCapability] = ()


def build_status(assessment: Assessment, result: PlanResult, now: datetime) -> PodGroupStatus:
    """Returns the complete status to write to the PodGroup."""
    gang, minimum = assessment.gang, assessment.minimum
    status = assessment.status.model_copy()
    status.reservation, status.spares = reserve(assessment, result.assigned, result.spares)
    if status.attempt and status.attempt.destination and assessment.wants_room:
        status.attempt = status.attempt.model_copy(update={"destination": None})
    _note_times(assessment, result, status)
    attempt = status.attempt
    recorded = gang.group.status
    if recorded.attempt and recorded.attempt.running_since and recorded.reservation != status.reservation:
        until = run_time.ended_at(gang, now) if attempt and attempt.ended_at else now
        status.usage = run_time.with_run_so_far(recorded, until)
    status.preemption = result.preemption and _without_other_tenants(result.preemption, gang.key.namespace)
    status.place_in_line, status.earmarks = result.place_in_line, list(result.earmarks) or None
    ready = [pod for pod in gang.bound if pod.ready]
    status.members = MemberCounts(
        present=len(gang.members),
        gated=sum(pod.gated for pod in gang.members),
        bound=len(gang.bound),
        ready=len(ready),
        succeeded=attempts.succeeded(gang, attempt)[0] if attempt else 0,
        failed=attempt.tally.failed if attempt else 0,
    )
    reason, message = _headline(assessment, result, status)
    unmodelled = [pod.shape.unmodelled for pod in gang.members if pod.shape.unmodelled]
    if unmodelled and assessment.active:
        message += (
            f"; {agree(len(unmodelled), 'member has', 'members have')} {unmodelled[0]}, which the planner can't "
            "check: kube-scheduler chooses the node, and the gang is requeued if it only partly starts"
        )
        if result.flavor_on and len(gang.spec.flavors) != 1 and status.phase != Phase.RUNNING:
            message += "; each requeue tries the next flavor, so name the right one in spec.flavors"
    if gang.rejected and status.phase != Phase.SUCCEEDED and not minimum.after(ready).met:
        message += f"; {rejection(gang.rejected[-1])}"
    elif status.phase == Phase.RUNNING and not minimum.after(gang.bound).met:
        message += "".join(
            f"; {health.describe_failure(pod)}"
            for pod in health.first_failures(gang.finished)[-1:]
            if not pod.rejection
        )
    if sick := assessment.sick and health.describe_sick(gang, assessment.sick):
        message += f"; {sick}"
    if assessment.started and (lacking := gang.spec.spares - len(status.spares or ())):
        message += f"; it still needs room for {count(lacking, 'spare')}"
    if gang.spec is not gang.asked and gang.placed:
        terms = f"{'' if gang.spec.preemptible else 'not '}preemptible, in the queue {gang.spec.queue}"
        if gang.spec.max_runtime_seconds:
            terms += f", for {gang.spec.max_runtime_seconds}s at most"
        message += f"; until it is stopped it keeps the settings with which it started: {terms}"
    if attempt and attempt.lent_by:
        message += f"; {borrowing(gang.key.namespace, (result.lenders or gang.lenders).values())}"
    message += place_in_line(result.place_in_line, gang.spec.queue)
    if result.failure:
        reason, message = result.failure.reason, f"{message}; {result.failure.message}"
    status.message = message = one_line(message)

    running = status.phase == Phase.RUNNING
    ended = status.phase in (Phase.SUCCEEDED, Phase.FAILED)
    enough = not ended and minimum.after(gang.present).met
    all_ready = running and minimum.after(ready).met
    degraded = running and not minimum.after(gang.bound).met
    reserved = slots(status.reservation)
    nodes = count(len({slot.node for slot in reserved}), "node")
    if not ended and (reserved or not running):  # its last pod ends a moment before its workload does
        flavors = set(map(result.flavor_on, {slot.node for slot in reserved})) if result.flavor_on else set()
        status.flavor = ",".join(sorted(filter(None, flavors))) or None

    states = {
        "MembersPresent": (True, "EnoughMembers", _presence(gang, minimum))
        if enough
        else (False, reason, message)
        if ended
        else (False, "TooFewMembers", explain_absence(gang, minimum)),
        "Reserved": (True, "RoomReserved", f"room for {count(reserved.total(), 'member')} on {nodes}")
        if reserved
        else (False, reason, message),
        # Scheduled stays true after success, so that `kubectl wait` can't miss a short-lived gang.
        "Scheduled": (True, "MinimumBound", "the minimum was bound")
        if running or status.phase == Phase.SUCCEEDED
        else (False, reason, message),
        "Ready": (all_ready, "MembersReady" if all_ready else "MembersNotReady", f"{len(ready)} ready"),
        "Degraded": (True, "UnderMinimum", message) if degraded else (False, "NoLoss", ""),
    }
    if sick:
        states["MembersHealthy"] = False, "MemberNotReady", sick
    status.conditions = [
        condition(status.conditions, kind, holds, why, one_line(text), gang.group.generation, now)
        for kind, (holds, why, text) in states.items()
    ]
    return status


def _without_other_tenants(preemption: Preemption, namespace: str) -> Preemption:
    """Their victims are known by their UIDs alone."""
    hidden = {"namespace": "", "name": ""}
    victims = [each if each.namespace == namespace else each.model_copy(update=hidden) for each in preemption.victims]
    return preemption.model_copy(update={"victims": victims})


def _note_times(assessment: Assessment, result: PlanResult, status: PodGroupStatus) -> None:
    """Sets the estimate, the end, and the terms on which the gang has drained room."""
    attempt, waits = status.attempt, assessment.wants_room and not (assessment.started or result.assigned)
    status.estimated_start, status.estimate = result.estimate if result.estimate and waits else (None, None)
    status.ends_by = run_time.ends_by(assessment.gang, attempt)
    if assessment.active:
        status.priority = result.priority or None
    if attempt and not assessment.started:
        terms = {"lent_by": list(result.lenders) or None, "backfilled": result.backfills or None}
        if any(getattr(attempt, name) != value for name, value in terms.items()):
            status.attempt = attempt.model_copy(update=terms)


def _presence(gang: Gang, minimum: Minimum) -> str:
    if gang.stand_ins:
        return f"{minimum.size} needed, which are created once there is room"
    return f"{len(gang.present)} exist, {minimum.size} needed"


def reserve(
    assessment: Assessment, assigned: Mapping[str, str], spare_nodes: list[str] | None = None
) -> tuple[list[ReservedRoom] | None, list[str] | None]:
    """Returns the reservation to record in the status, and the nodes of the spares in it."""
    gang, attempt = assessment.gang, assessment.status.attempt
    if not assessment.started and not assigned:
        return attempt.destination if attempt and not assessment.wants_room else None, None
    slots = _for_members(assessment, assigned)
    if not assessment.started:
        return reservation.encode(slots), sorted(
            assigned[pod.uid] for pod in assessment.spares if pod.uid in assigned
        ) or None
    if not (assessment.spares and assessment.keeps_room):
        return reservation.encode(slots), None
    recorded = reservation.decode(gang.group.status.reservation)
    nodes = spares.kept_nodes(gang, slots, recorded, spare_nodes)
    return reservation.encode(slots + spares.slots_of(assessment.spares[0], nodes, gang.borrowed)), nodes or None


def _for_members(assessment: Assessment, assigned: Mapping[str, str]) -> Counter[reservation.RoleSlot]:
    """The room of released and bound members, of those in `assigned`, and what is kept for lost or expected ones."""
    gang = assessment.gang
    chosen = [pod for pod in assessment.candidates if pod.uid in assigned]
    slots = Counter(reservation.slot_of(pod, assigned.get(pod.uid)) for pod in gang.placed + chosen)
    is_whole = assessment.missing.met and not (assessment.expectation.absent or assessment.expectation.arrived)
    if is_whole or not assessment.keeps_room:
        return slots
    recorded, later = reservation.decode(reservation.for_members(gang.group.status.reservation)), assessment.expectation
    if not assigned:  # an assignment covers the minimum
        # A member that succeeded needs no replacement, so its slot is the first to be given up.
        done = {reservation.slot_of(pod) for pod in gang.finished if pod.phase == "Succeeded"}
        vacant = sorted((recorded - slots).elements(), key=lambda slot: slot in done)
        missing = assessment.missing if gang.templates else assessment.missing.plus(later.absent)
        needed = missing.choose(slot.role for slot in vacant)
        slots.update(slot for slot, keep in zip(vacant, needed, strict=True) if keep)
    # A later member's room may not be free yet, while the pod that it replaces terminates.
    unplaced = [pod for pod in (*later.absent, *later.arrived) if pod.gated and pod.uid not in assigned]
    return slots + reservation.vacant_for(unplaced if gang.templates else (), recorded, slots)


def events(namespace: str, before: PodGroupStatus, after: PodGroupStatus) -> list[Event]:
    """Returns the events to post when the status changes from `before` to `after`."""
    posted = []
    if after.stop and not before.stop:
        posted.append(Event(after.stop.reason, after.message, warning=after.stop.reason not in _ROUTINE_STOPS))
    elif after.attempt and after.attempt.cause and after.attempt.cause.reason == "ReleaseRefused":
        setbacks_before = before.attempt.setbacks if before.attempt else 0
        if after.attempt.setbacks > setbacks_before and not before.stop:
            posted.append(Event("ReleaseRefused", after.attempt.cause.message, warning=True))
    if after.phase and after.phase != before.phase:
        posted.append(phase_event(after))
    earlier, now = (each.preemption.by_run if each.preemption else {} for each in (before, after))
    if victims := [each for run, each in now.items() if run not in earlier]:
        posted.append(Event("Preempting", f"evicting {name_victims(namespace, victims)}"))
    if after.attempt and after.attempt.lent_by and not (before.attempt and before.attempt.lent_by):
        posted.append(Event("Borrowed", borrowing(namespace, ())))
    if (sick := sickness(after)) and not sickness(before):
        posted.append(Event("MemberNotReady", sick, warning=True))
    if is_degraded(after) and not is_degraded(before):
        posted.append(Event("Degraded", after.message, warning=True))
    return posted


def phase_event(status: PodGroupStatus) -> Event:
    """Returns the event for the status's phase.

    A gang whose members were deleted gets no warning, since deleting a Job or rolling out a Deployment is routine.
    """
    cause = status.attempt.cause if status.attempt else None
    if status.phase == Phase.FAILED and cause and cause.reason == "MembersDeleted":
        return Event("MembersDeleted", status.message)
    return Event(str(status.phase), status.message, warning=status.phase in (Phase.TIMED_OUT, Phase.FAILED))


def sickness(status: PodGroupStatus) -> str | None:
    """Which member is bound and not Ready, and why."""
    return next((each.message for each in status.conditions if each.type == "MembersHealthy"), None)


def is_degraded(status: PodGroupStatus) -> bool:
    return any(each.type == "Degraded" and each.status == "True" for each in status.conditions)


def _headline(assessment: Assessment, result: PlanResult, status: PodGroupStatus) -> tuple[str, str]:
    """Returns the reason and the main part of the gang's status message."""
    gang, attempt = assessment.gang, status.attempt
    if attempt and attempt.cause and not assessment.active:
        if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            return attempt.cause.reason, attempt.cause.message
        if status.phase == Phase.TIMED_OUT:
            edit = "move or remove its scheduleDeadline" if gang.spec.schedule_deadline else "edit the spec"
            hint = "it will try again" if attempt.not_before else f"{edit} to try again"
            return "TimedOut", f"{attempt.cause.message}; {hint}"
    if status.stop:
        return status.stop.reason, f"stopping: {status.stop.message}"
    if assessment.paused or (gang.spec.suspend and not assessment.active):
        kinds = [each.kind.name for each in owners_of(gang, attempt) if each.suspended] if attempt else []
        kind = gang.whole.kind.name if gang.whole else min(kinds, default="workload")
        return "Suspended", "suspended by spec.suspend" if gang.spec.suspend else f"its {kind} is suspended"

    reason, obstacle = _obstacle(assessment, result)
    if assessment.stop_objection:
        reason, obstacle = "StopBlocked", f"it should be stopped: {assessment.stop_objection}"
    if not assessment.started:
        return reason, obstacle
    if absent := len(assessment.expectation.absent):
        obstacle = "; ".join(filter(None, (obstacle, f"{agree(absent, 'more is', 'more are')} expected")))
    done = status.members.succeeded
    progress = f"{len(gang.bound)} of {max(assessment.minimum.size, len(gang.present))} members are bound"
    if done:
        progress = f"{agree(len(gang.bound), 'member is', 'members are')} bound and {done} succeeded"
    return reason, f"{progress}; {obstacle}" if obstacle else progress


def _obstacle(assessment: Assessment, result: PlanResult) -> tuple[str, str]:
    """Returns the reason and message for whatever keeps more members from being bound. The message may be empty."""
    gang, attempt = assessment.gang, assessment.status.attempt
    if hindrance := disruption.hindrance(gang):
        return hindrance.reason, hindrance.message
    if attempt and attempt.not_before and attempt.cause:
        return "BackingOff", f"backing off until {attempt.not_before:%H:%M:%S} UTC; {attempt.cause.message}"
    if assessment.blocked:
        return assessment.blocked.reason, assessment.blocked.message
    if not assessment.minimum.after(gang.present).met:
        return "TooFewMembers", explain_absence(gang, assessment.minimum)
    if result.delay and result.assigned:
        return result.delay.reason, result.delay.message
    if result.assigned and not (result.no_fit and result.no_fit.reason == "Preempting"):
        nodes = count(len(set(result.assigned.values())), "node")
        if gang.stand_ins:
            return (
                "Resuming",
                f"room is reserved on {nodes}; waiting for {count(len(gang.stand_ins), 'pod')} to be created",
            )
        return (
            "Releasing",
            f"releasing {count(sum(pod.uid in result.assigned for pod in gang.waiting), 'member')} onto {nodes}",
        )
    if result.no_fit:
        is_one_gang = result.no_fit.reason == "NeverFits" and gang.group.made_for_minimum and gang.spec.min_member > 1
        advice = [each.advice for each in gang.workloads[:1] if each.advice and is_one_gang]
        return result.no_fit.reason, "; ".join((result.no_fit.message, *advice))
    if gang.missing_claims:
        return "ResourceClaimMissing", min(gang.missing_claims.values())
    if len(gang.present) > len(gang.placed) >= gang.most_members:
        return "AtMaximum", f"no more than {gang.most_members} may run at once"
    if loose := sum(not pod.node for pod in gang.ungated):
        lacking = agree(loose, "unbound member was", "unbound members were")
        return "MembersUngated", f"{lacking} created without the gate {names.GATE}"
    schedulers = {pod.scheduler for pod in gang.placed if not pod.node}
    if others := schedulers - {names.STOCK_SCHEDULER}:
        return "Binding", f"the rest wait for the scheduler {min(others)}, which they name in schedulerName"
    return "Binding", "kube-scheduler is binding the rest" if schedulers else ""
