"""The gang's state machine: works out the next status from the recorded status and the current pods.

    Pending <-> Waiting -> Running -> Succeeded, Failed
        \\        /  ^        |
         TimedOut   +- stop -+

Every deadline is derived from a timestamp in the status, so timers carry on across a change of leader. Those
of a start may reach the status a few seconds late.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from abreast.api.config import Timing
from abreast.api.podgroup import MAX_MEMBERS, Cause, Phase
from abreast.api.text import count
from abreast.gang import attempt as attempts
from abreast.gang import disruption, health, loss, run_time, scaling, spares
from abreast.gang.assessment import Assessment
from abreast.gang.expected import Expectation, expect
from abreast.gang.membership import Gang
from abreast.gang.messages import place_in_line
from abreast.gang.minimum import Minimum
from abreast.gang.progress import NEXT_STAGE_WAITS, Progress
from abreast.gang.stages import Stages
from abreast.gang.validation import invalidity

_MAX_ROLLBACKS = 3  # after these, the pods of a queued workload that keep not fitting are left to wait at the gate
_PROVISIONING_FACTOR = 5  # multiplies the bind timeout while volumes are being provisioned
# These stops cause no back-off.
_BLAMELESS = (
    "Suspended",
    "Preempted",
    "Revoked",
    "OfferShrank",
    "Resized",
    "DeviceConflict",
    "NodesReserved",
    "NodeDrained",
    "Moved",
)


def assess(
    gang: Gang,
    now: datetime,
    timing: Timing,
    refusal: str | None = None,
    began: datetime | None = None,
    earlier: Expectation | None = None,
    timers: Mapping[str, datetime] = {},
) -> Assessment:
    """Works out the gang's next phase and what it needs, without changing `gang`.

    `refusal` is the API server's error if it has just refused to nominate or release a member. `began` is the start
    time of an attempt that an earlier assessment began and that is not yet in the recorded status. `earlier` is the
    previous assessment's expectation. `timers` are fields of the attempt that are likewise not recorded yet.
    """
    status = gang.group.status.model_copy()
    if last := status.attempt:  # the attempt is the only nested part that is changed in place, so it is copied too
        copied = {"owners": list(last.owners), "tally": last.tally.model_copy()}
        status.attempt = last.model_copy(update={**copied, **timers})
    edited = status.observed_generation != gang.group.generation
    status.observed_generation = gang.group.generation
    status.phase = status.phase or Phase.PENDING
    result = Assessment(gang, status, Minimum(gang.spec.min_member, gang.spec.min_role_member))

    if status.attempt is None or status.attempt.ended_at:
        attempts.begin(gang, status, began or now, edited=edited)
    else:
        attempts.follow_stage(gang, status, now)
    attempt = status.attempt
    if attempt is None:
        return result
    if edited:
        attempt.waiting_since = attempt.not_before = attempt.observed_pods = None
        if status.phase == Phase.TIMED_OUT:
            status.phase, attempt.cause = Phase.PENDING, None
    if not attempt.ended_at:
        _Lifecycle(result, attempt, now, timing, earlier).follow(refusal, edited=edited)
    return result


@dataclass
class _Lifecycle(Progress):
    """Advances an attempt. Each `_follow` method looks after one part of its status."""

    earlier: Expectation | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stages = Stages(self.gang, self.attempt)

    def follow(self, refusal: str | None, *, edited: bool) -> None:
        gang, status, attempt, result = self.gang, self.status, self.attempt, self.result
        rejected = [pod for pod in gang.rejected if not attempts.is_counted(pod, attempt)]
        recorded = gang.group.status.attempt
        failed = [pod for pod in gang.finished if pod.failure and not attempts.is_counted(pod, recorded)]
        if attempts.is_over(gang, attempt, self.now, self.timing):
            return attempts.end(gang, status, attempt, self.now)
        if attempt.idle_since:
            self.due(attempt.idle_since, self.timing.unwatched_owner_seconds)
        needed = scaling.in_force(gang, attempt, attempts.minimum(gang, attempt), edited=edited)
        result.minimum = self.stages.minimum(needed)
        if stand_ins := self.stages.uncreated(result.minimum):
            gang = self.gang = result.gang = replace(gang, stand_ins=stand_ins)
        self.expire_penalties()
        recently = self.now - timedelta(seconds=self.timing.avoid_node_seconds)
        rejected += [
            pod for pod in gang.rejected_before if pod.rejection and pod.rejection.at > recently and not attempt.ran_at
        ]
        first = {pod.uid for pod in health.first_failures(gang.finished)} if failed else ()
        self.avoid({pod.node for pod in (*rejected, *(pod for pod in failed if pod.uid in first)) if pod.node})

        if status.stop and self._has_stopped():
            if status.stop.final:
                return attempts.end(gang, status, attempt, self.now)
            stop, status.stop = status.stop, None
            if stop.reason not in _BLAMELESS:
                self.back_off(stop.reason, f"stopped: {stop.message}")
            attempt.disrupted = None
        self._follow_move()
        if status.stop or self._is_paused():
            return self._deactivate()
        if status.phase == Phase.TIMED_OUT and (attempt.not_before or self._stays_timed_out()):
            return None

        result.active, result.blocked = True, invalidity(gang)
        attempt.lent_by = list(gang.lenders) or None
        if status.preemption and status.preemption.across_queues:
            attempt.reclaimed = True
        self._follow_binding()
        scaling.remember(gang, attempt, result.minimum)
        self._follow_run()
        self._follow_readiness()
        if refusal:
            self._take_refusal(refusal)
        self._follow_stranded()
        self._follow_resume()
        self._follow_stages()
        if status.stop:
            return self._deactivate()
        self._follow_kept_room()
        result.spares = spares.stand_ins(gang)
        if result.spares and not result.started:
            result.expectation = replace(result.expectation, absent=[*result.expectation.absent, *result.spares])
        self._follow_timeout()
        return self._deactivate() if status.stop else None

    def _follow_move(self) -> None:
        """The room to which a gang is moved is kept until it is planned there, but not for pods that don't come."""
        if self.attempt.destination:
            stops, seconds = self.status.stops, self.gang.stop_seconds + self.spec.bind_timeout_seconds
            is_late = not stops or self.due(stops[-1].at, min(seconds, self.timing.keep_room_seconds))
            if is_late or self.spec.suspend or (self.gang.group.status.stop is None and self.gang.placed):
                self.attempt.destination = None

    def _follow_readiness(self) -> None:
        """Finds the members to name, and stops a gang whose minimum is not Ready for too long."""
        gang, attempt, seconds = self.gang, self.attempt, self.spec.ready_timeout_seconds
        down = [pod for pod in gang.bound if not health.is_up(pod)]
        self.result.sick = [pod for pod in down if (at := health.named_from(gang, pod)) and self.due(at)]
        if not (seconds and attempt.running_since):
            attempt.not_ready_since = None
        elif down and not self.result.minimum.after([pod for pod in gang.bound if health.is_up(pod)]).met:
            attempt.not_ready_since = attempt.not_ready_since or self.now
            message = f"after {seconds}s, {health.describe_sick(gang, down)}"
            if (
                self.due(attempt.not_ready_since, seconds)
                and not self.status.stop
                and self.stop("ReadyTimeout", message)
            ):
                self.avoid({pod.node for pod in down if pod.node})
        elif attempt.not_ready_since and ((at := health.settled_at(gang)) is None or self.due(at)):
            attempt.not_ready_since = None

    def _follow_resume(self) -> None:
        """Suspends a queued workload again if it has been resumed and its pods have not come, or have no room."""
        attempt, workload, seconds = self.attempt, self.gang.queued, self.spec.bind_timeout_seconds
        is_settled = self.result.started or self.status.preemption
        if workload is None or workload.suspended or is_settled or attempt.waits_at_gate:
            attempt.resumed_at = None
            return
        attempt.resumed_at = attempt.resumed_at or self.now
        has_room, last_progress = self.status.reservation, max(attempt.resumed_at, attempt.newest_member_at)
        if has_room and not self.gang.stand_ins:  # a release that is under way gets longer
            if self.due(attempt.resumed_at, longest := self.timing.keep_room_seconds):
                self._roll_back(f"{longest:.0f}s after it was resumed, its pods had yet to be released")
        elif attempt.stage and not has_room and self.due(attempt.resumed_at, self.timing.repair_after_seconds):
            self._roll_back("the pods of its next stage have no room yet", NEXT_STAGE_WAITS)
        elif self.due(last_progress, seconds) or self.due(attempt.resumed_at, self.timing.keep_room_seconds):
            missing, kind = len(self.gang.stand_ins), workload.kind.name
            what = f"had yet to create {count(missing, 'pod')}" if missing else "had pods with no room"
            self._roll_back(f"{seconds}s after it was resumed, the {kind} {what}")
            # Room must not be reserved, and others preempted, again and again for pods that admission refuses.
            if self.status.stop and (not self.gang.members or attempt.setbacks + 1 >= _MAX_ROLLBACKS):
                attempt.waits_at_gate = True

    def _follow_stages(self) -> None:
        """Keeps room for the members that the workload creates later, until they are bound."""
        attempt, runs = self.attempt, self.status.phase == Phase.RUNNING
        if not self.stages.has_later:
            attempt.stages_since = None
            return
        if runs and (self.gang.group.status.phase != Phase.RUNNING or not self.gang.placed):
            attempt.stages_since = attempt.stages_since or self.now
        if runs and not attempt.stages_since:
            return
        later = self.stages.later()
        gated = [pod.created for pod in later.arrived if pod.gated]
        if attempt.stages_since:
            if not (later.absent or gated) or self.due(attempt.stages_since, self.timing.keep_room_seconds):
                attempt.stages_since = None
                return
            seconds = self.spec.bind_timeout_seconds
            may_roll_back = gated and attempt.setbacks < _MAX_ROLLBACKS
            if may_roll_back and self.due(max(min(gated), attempt.stages_since), seconds):
                self._roll_back(f"{count(len(gated), 'later member')} still had no room after {seconds}s")
        self.result.expectation = later

    def _roll_back(self, message: str, reason: str = "BindTimeout") -> None:
        if not self.status.stop and self.stop(reason, message):
            self.attempt.observed_pods = self.stages.observed()

    def _follow_kept_room(self) -> None:
        """Decides whether capacity is still reserved for lost members and for expected ones."""
        attempt, longest = self.attempt, self.timing.keep_room_seconds
        self.result.keeps_room = not (attempt.incomplete_since and self.due(attempt.incomplete_since, longest))
        if self.stages.has_later or not 0 < sum(each.count for each in self.spec.expected) <= MAX_MEMBERS:
            return
        seconds = min(self.spec.recovery_timeout_seconds, longest)
        if not (attempt.running_since and self.due(attempt.running_since, seconds)):
            self.result.expectation = expect(self.gang, self.result.minimum, self.earlier)

    def _stays_timed_out(self) -> bool:
        deadline = self.spec.schedule_deadline
        return self.spec.timeout_policy == "Stop" or (deadline is not None and self.now >= deadline)

    def _is_paused(self) -> bool:
        """Whether the gang is suspended. Begins a stop if `spec.suspend` is set and members have been released."""
        gang = self.gang
        to_stop = disruption.workloads_to_suspend(gang) or disruption.pods_to_evict(gang)
        if self.spec.suspend and to_stop and not self.stop("Suspended", "spec.suspend is set"):
            return False
        owners = [owner for owner in attempts.owners_of(gang, self.attempt) if owner.outcome is None]
        owners_paused = bool(owners) and all(owner.suspended for owner in owners)
        if workload := gang.whole:
            owners_paused = workload.is_held_by_user or (workload.suspended and not workload.queued)
        self.result.paused = self.spec.suspend or (owners_paused and not gang.members)
        return self.result.paused

    def _deactivate(self) -> None:
        """Marks a stopping or suspended gang inactive, and clears the record and timers of its run."""
        self.result.active = False
        self.result.repairs, self.result.sick = [], []
        run_time.close_run(self.attempt, self.now)
        self.attempt.reclaimed = self.attempt.running_minimum = self.attempt.shortfall = None
        self.attempt.waiting_since = self.attempt.incomplete_since = self.attempt.stranded_since = None
        self.attempt.resumed_at = self.attempt.stages_since = None
        attempts.forget_successes(self.gang, self.attempt)
        self.status.phase = self._phase_before_running()

    def _phase_before_running(self) -> Phase:
        enough = self.gang.present and self.result.minimum.after(self.gang.present).met
        return Phase.WAITING if enough else Phase.PENDING

    def _follow_binding(self) -> None:
        """Sets the phase from how many members are bound, and stops a gang that stays under its minimum too long."""
        gang, status, attempt = self.gang, self.status, self.attempt
        minimum = self.result.minimum
        of_minimum = f"{len(gang.bound)} of {minimum.size} members"
        if minimum.after(gang.bound).met:
            if status.phase != Phase.RUNNING:
                attempt.not_before = attempt.cause = attempt.repairs = attempt.waits_at_gate = None
                # No recorded reservation means that the PodGroup was recreated while its members ran, so their time
                # limit keeps its original start.
                attempt.running_since = (not status.reservation and gang.limited_since) or self.now
            status.phase, attempt.incomplete_since, attempt.shortfall = Phase.RUNNING, None, None
            attempt.disrupted = None
            attempt.ran_at = attempt.ran_at or self.now
            loss.forget_rollouts(gang, attempt)
        elif status.phase == Phase.RUNNING:
            attempt.incomplete_since = attempt.incomplete_since or self.now
            loss.follow_shortfall(gang, attempt, minimum, self.now)
            self._follow_drain()
            if self.spec.member_loss_policy == "Restart" and loss.is_loss(gang, attempt):
                message = f"only {of_minimum} are left, and memberLossPolicy is Restart"
                if self.due(attempt.incomplete_since, self.timing.loss_grace_seconds):
                    self.stop("MemberLost", message)
                else:
                    self.result.blocked = Cause(reason="MemberLost", message=message)
            seconds = self.spec.recovery_timeout_seconds
            if attempt.shortfall != "Rollout" and self.due(attempt.incomplete_since, seconds):
                self.stop("RecoveryTimeout", f"only {of_minimum} were bound after {seconds}s")
        else:
            # With direct binding, a gang has started once its volumes are being provisioned, before any pod is bound.
            binding = gang.provisioning or (attempt.incomplete_since and any(pod.direct for pod in gang.waiting))
            # Members that succeed before the others are released leave the gang partly started.
            has_succeeded = attempt.tally.succeeded > status.members.succeeded or (
                attempt.incomplete_since and attempt.tally.succeeded
            )
            if not status.reservation or not (binding or has_succeeded or any(pod.pin for pod in gang.placed)):
                status.phase = self._phase_before_running()
                if attempt.incomplete_since:
                    self.back_off("ReleaseUndone", "every released member was deleted before the gang ran")
                attempt.incomplete_since = None
                return
            status.phase = Phase.WAITING
            if attempt.incomplete_since is None or len(gang.bound) > status.members.bound:
                attempt.incomplete_since = self.now
            seconds = self.spec.bind_timeout_seconds * (_PROVISIONING_FACTOR if gang.provisioning else 1)
            # Capped, since the gang can't be preempted while it is binding.
            seconds = min(seconds, max(round(self.timing.keep_room_seconds), 1))
            if self.due(attempt.incomplete_since, seconds):
                self.stop("BindTimeout", f"only {of_minimum} were bound after {seconds}s{self._hindrance()}")

    def _follow_drain(self) -> None:
        """Members that lose a peer tend to fail, which a workload with no retry to spare would not survive."""
        gang = self.gang
        if self.attempt.shortfall == "Rollout" or not (node := loss.drained_node(gang)):
            return
        self.attempt.disrupted = True
        if gang.can_requeue and disruption.short_of_retries(
            gang, [*gang.bound, *(pod for pod in gang.pods if pod.terminating)]
        ):
            self.stop("NodeDrained", f"the node {node} is being drained")

    def _follow_run(self) -> None:
        """Stops a running gang that has reached its time limit or must give up its capacity."""
        attempt, seconds = self.attempt, run_time.enforced_limit(self.gang, self.attempt)
        if attempt.running_since is None or self.gang.is_finishing:
            return
        if seconds and self.due(attempt.running_since, seconds):
            self.stop(attempts.OUT_OF_TIME, f"it has run for its maxRuntimeSeconds of {seconds}", final=True)
        elif self.gang.eviction and self.stop(self.gang.eviction.reason, self.gang.eviction.message):
            attempt.destination = self.gang.destination

    def _take_refusal(self, refusal: str) -> None:
        """Handles a write that the API server refused: rolls back a partly released gang if possible, or backs off."""
        half_released = self.result.started and self.status.phase != Phase.RUNNING
        replaceable = all(pod.owner for pod in self.gang.placed)
        if not (half_released and replaceable and self.stop("ReleaseRefused", refusal)):
            self.back_off("ReleaseRefused", refusal)

    def _follow_stranded(self) -> None:
        """Repairs released members that stay unschedulable, or rolls the gang back if their workload lacks retries."""
        gang, attempt = self.gang, self.attempt
        stranded = disruption.stranded(gang) if self.result.started else []
        pause = self.timing.repair_after_seconds * 2 ** min(attempt.repairs or 0, 30)
        pause = min(pause, max(self.timing.max_backoff_seconds, self.timing.repair_after_seconds))
        is_due = attempt.stranded_since is not None and self.due(attempt.stranded_since, pause)
        if is_due and not stranded:
            attempt.repairs = (attempt.repairs or 0) + 1
        attempt.stranded_since = (attempt.stranded_since or self.now) if stranded else None
        if not attempt.stranded_since or not self.due(attempt.stranded_since, pause):
            return
        self.avoid({pod.pin for pod in stranded if pod.pin})
        # A member that can't be pinned to a node may already go anywhere, so a replacement would fare no better.
        replaceable = [pod for pod in stranded if pod.owner and pod.shape.pinnable]
        if (short := disruption.short_of_retries(gang, replaceable)) is None:
            self.result.repairs = replaceable
        elif attempt.incomplete_since:
            self.stop("RolledBack", f"a repair would use up the {short.kind.name}'s last retry{self._hindrance()}")

    def _follow_timeout(self) -> None:
        attempt, seconds = self.attempt, self.spec.schedule_timeout_seconds
        if attempt.ran_at or attempt.incomplete_since or self.status.preemption:
            attempt.waiting_since = None
            return
        attempt.waiting_since = attempt.waiting_since or self.now
        if attempt.resumed_at and self.status.reservation:
            return
        too_late = self.spec.schedule_deadline is not None and self.due(self.spec.schedule_deadline)
        if too_late or (seconds and self.due(attempt.waiting_since, seconds)):
            when = "at its scheduleDeadline" if too_late else f"after {seconds}s"
            recorded = self.gang.group.status
            lost_place = place_in_line(recorded.place_in_line, self.spec.queue)
            last_message = "" if recorded.phase == Phase.TIMED_OUT else recorded.message.replace(lost_place, "")
            message = f"timed out {when}: {last_message}".removesuffix(": ")
            attempt.cause, attempt.not_before = Cause(reason="TimedOut", message=message), None
            if self.spec.timeout_policy == "Retry" and not too_late:
                self.back_off("TimedOut", message)
            if not self.status.stop:
                self.status.phase, attempt.waiting_since, self.result.active = Phase.TIMED_OUT, None, False

    def _has_stopped(self) -> bool:
        """Whether the stop is complete.

        That includes each workload's controller having acted on the suspension: resuming any earlier would leave its
        pods running.
        """
        owners = attempts.owners_of(self.gang, self.attempt)
        settling = any(each.suspended and not each.suspension_done and not each.outcome for each in owners)
        settling &= bool(self.gang.pods or not self.gang.queued)  # it has no pods, so none can be left running
        return not (settling or disruption.workloads_to_suspend(self.gang) or disruption.pods_to_evict(self.gang))

    def _hindrance(self) -> str:
        cause = disruption.hindrance(self.gang)
        return f"; {cause.message}" if cause else ""
