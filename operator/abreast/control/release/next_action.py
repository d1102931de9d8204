"""The next write for a gang. The order of the steps is what makes a crash between any two of them safe.

touch -> lift stray holds -> record (reserve) -> stop, resume, repair -> hold -> placeholders -> verify
-> name victims and evict, or release or bind a wave
"""

import time
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from abreast import metrics
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause, Phase, PodGroupStatus
from abreast.cluster.cache import Cache
from abreast.control.release.binder import Binder
from abreast.control.release.canary import Canary
from abreast.control.release.executor import Executor
from abreast.control.release.holds import Holds
from abreast.control.release.spans import Span, Tracer
from abreast.control.release.state import GangState
from abreast.control.release.status_pace import StatusPace
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.gang import disruption, grants
from abreast.gang.attempt import ran_out_of_time
from abreast.gang.declaration import implicit_update
from abreast.gang.status import PlanResult, build_status
from abreast.kube.errors import ApiError, RefusedError, StaleError
from abreast.placement.fit.bounds import bounds_of


class Steps:
    def __init__(
        self,
        cache: Cache,
        executor: Executor,
        holds: Holds,
        canary: Canary,
        binder: Binder,
        pace: StatusPace,
        queue: WorkQueue[Key],
        tracer: Tracer | None,
    ) -> None:
        self._cache, self._executor, self._holds, self._canary, self._binder = cache, executor, holds, canary, binder
        self._pace, self._queue, self._tracer = pace, queue, tracer
        self.message_due = pace.message_due

    def next(self, state: GangState, now: datetime) -> Step | None:
        """`state` must have been assessed and planned against the cache as it is this instant."""
        gang, placement = state.assessment.gang, state.placement
        # Before a reservation is given up, so that a late release or binding fails its guard.
        first = self._touch(state) or self._unverified(state, self._holds.lift_strays(state))
        recorded, status = gang.group.status, build_status(state.assessment, self._plan_result(state), now)
        decided = _decisions(status) != _decisions(recorded)
        if not first and decided and _is_pressing(state, recorded, status):
            return partial(self._record, state, status)
        step = (
            first
            or self._binder.settle(gang.key, placement.assigned)
            or self._stop_or_repair(state)
            or self._hold(state, status)
            or self._evict(state)
            or self._release(state, now)
        )
        if step is None and (patch := implicit_update(gang, self._cache.queue_tree.specs, self._labels_of(gang.key))):
            step = partial(self._executor.patch_group, gang.group, patch)
        if step is None and (outdated := grants.outdated(state.assessment, state.accepted_growth)):
            step = partial(self._executor.regrant, outdated)
        if step is None:
            state.failure = None

        # A step that keeps failing must not keep the message from saying so, nor words keep a release waiting.
        on_its_way = bool(placement.wave) and not (self._canary.trouble or placement.volumes or state.failure)
        may_write = not (decided and first)  # no decision passes a touch or a lift, even one that fails
        if status != recorded and may_write and (state.failure or not (step or on_its_way)):
            wait = self._pace.wait(state, only_message=not decided, same_phase=status.phase == recorded.phase)
            if wait <= 0:
                return partial(self._record, state, status)
            self._queue.add_after(gang.key, wait)
        return partial(self._noting_failure, state, step) if step else None

    def shed(self, pods: list[tuple[Pod, Cause]]) -> Step:
        newest = self._cache.pods.by_uid  # the plan's records may carry old versions
        return partial(self._executor.displace, [(newest[pod.uid], why) for pod, why in pods if pod.uid in newest])

    def _labels_of(self, gang: Key) -> Mapping[str, str]:
        return self._cache.occupancy.namespaces.get(gang.namespace, {})

    def _plan_result(self, state: GangState) -> PlanResult:
        placement, preemption = state.placement, state.placement.preemption
        # Victims are named only after the canary, when nothing else can have taken the idle part of the room.
        if preemption and not self._is_verified(state):
            preemption = state.assessment.gang.group.status.preemption
        return PlanResult(
            placement.assigned,
            placement.no_fit,
            self._canary.trouble if state.ticket else None,
            state.failure,
            preemption if preemption and preemption.victims else None,
            state.place_in_line,
        )

    def _is_verified(self, state: GangState) -> bool:
        return self._canary.has_passed(state.ticket) if state.ticket else not self._holds.needs_canary(state)

    @staticmethod
    def _unverified(state: GangState, step: Step | None) -> Step | None:
        """A change to the holds calls for a new canary."""
        if step:
            state.ticket = None
        return step

    def _touch(self, state: GangState) -> Step | None:
        epoch = self._canary.epoch
        if state.touched == epoch:
            return None

        async def touch() -> None:
            await self._executor.touch(pods)
            state.touched = epoch

        state.ticket = None
        if pods := self._holds.to_touch(state, inherited=state.touched is None):
            return touch
        state.touched = epoch
        return None

    def _stop_or_repair(self, state: GangState) -> Step | None:
        assessment, gang = state.assessment, state.assessment.gang
        if stop := assessment.status.stop:
            if pods := disruption.pods_to_mark(gang):
                return partial(self._executor.mark_disrupted, pods, f"its gang is being stopped: {stop.message}")
            if jobs := [job for job in disruption.workloads_to_suspend(gang) if not job.suspended]:
                return partial(self._executor.patch_workloads, [(each, each.suspend(gang.key.name)) for each in jobs])
            if pods := disruption.pods_to_evict(gang):
                return partial(self._executor.evict, pods)
            return None
        # A Job that its user has resumed only loses our mark, so that their next suspension is their own.
        suspended = self._cache.gangs.workloads_suspended_for(gang.key)
        if suspended and ran_out_of_time(assessment.status.attempt):
            return partial(self._executor.patch_workloads, [(each, each.disown()) for each in suspended])
        if jobs := [job for job in suspended if not (gang.spec.suspend and job.suspended)]:
            return partial(self._executor.patch_workloads, [(each, each.resume()) for each in jobs])
        if assessment.repairs:
            return partial(self._executor.repair, gang.group, assessment.repairs)
        return None

    def _hold(self, state: GangState, status: PodGroupStatus) -> Step | None:
        if hold := self._holds.hold_members(state):
            state.ticket = None
            return partial(self._noting_refusal, state, "hold", partial(state.trace.timed, "hold", hold))
        return self._unverified(state, self._holds.hold_rest(state, status))

    def _evict(self, state: GangState) -> Step | None:
        """Single pods among the victims on record. A whole gang sees its name there and stops itself."""
        group, pods = state.assessment.gang.group, self._cache.pods.by_uid
        victims = group.status.preemption.victims if group.status.preemption else ()
        alive = [pod for each in victims if (pod := pods.get(each.uid)) and not pod.terminating and not pod.finished]
        if not alive:
            return None
        why = Cause(reason="Preempted", message=f"preempted for the gang {group.key}")
        return partial(self._executor.displace, [(pod, why) for pod in alive])

    def _release(self, state: GangState, now: datetime) -> Step | None:
        gang, placement = state.assessment.gang, state.placement
        wave = [pod for pod in gang.waiting if pod.uid in placement.wave]
        if placement.obstructed or not (wave or placement.preemption):
            return None
        nodes = {placement.assigned[pod.uid] for pod in wave}
        if autoscaler_placeholders := [
            pod for each in self._cache.gangs.autoscaler_placeholders().values() for pod in each if pod.node in nodes
        ]:
            return self._unverified(state, partial(self._executor.remove_helpers, autoscaler_placeholders))
        if not self._is_verified(state):
            if not state.ticket:
                state.ticket = self._canary.ask(gang.key)
                state.trace.begin("verify")
            return None
        state.trace.end("verify")
        if not wave:
            return None
        terms = grants.terms_of(state.assessment, now)
        if bind := self._binder.next(state, terms):
            return partial(self._letting_go, state, "bind", bind)
        if placement.volumes:
            return None
        table = self._cache.occupancy.table
        bounds = {
            pod.uid: bounds_of(pod, placement.assigned[pod.uid], gang.spec, self._cache.queue_tree, table)
            for pod in wave
            if table and not pod.shape.pinnable
        }
        release = partial(self._executor.release, wave, placement.assigned, terms, bounds)
        return partial(self._letting_go, state, "release", partial(state.trace.timed, "release", release))

    async def _record(self, state: GangState, status: PodGroupStatus) -> None:
        group, trace = state.assessment.gang.group, state.trace
        if status.reservation and not group.status.reservation:
            trace.begin("reserve")
        if starts := status.phase == Phase.RUNNING and group.status.phase != Phase.RUNNING:
            trace.end("confirm")
        await self._executor.status(group, status)
        trace.end("reserve")
        state.refusal, state.status_turn, state.status_written_at = None, None, time.monotonic()
        if starts and (attempt := status.attempt) and attempt.running_since:
            whole = Span("gang", attempt.started_at.timestamp(), time.time())
            if attempt.ran_at == attempt.running_since:
                queue = group.spec.queue if group.spec.queue in self._cache.queue_tree.specs else ""
                metrics.WAIT_SECONDS.labels(queue).observe(max(whole.end - whole.start, 0))
            if self._tracer:
                about: dict[str, str | int] = {"gang": str(group.key), "members": status.members.bound}
                self._tracer(about | {"queue": group.spec.queue}, [whole, *trace.spans])
            trace.spans = []

    async def _letting_go(self, state: GangState, verb: str, write: Step) -> None:
        try:
            await self._noting_refusal(state, verb, write)
        except ApiError as error:
            if not isinstance(error, StaleError):
                state.touched = None  # it may still land
            raise
        state.trace.begin("confirm")

    @staticmethod
    async def _noting_refusal(state: GangState, verb: str, write: Step) -> None:
        try:
            await write()
        except RefusedError as error:
            state.refusal = f"the API server refused to {verb} a member: {error}" if error.code else str(error)

    @staticmethod
    async def _noting_failure(state: GangState, step: Step) -> None:
        try:
            await step()
        except ApiError as error:
            if not isinstance(error, StaleError):
                state.failure = Cause(reason="WriteFailed", message=f"a write failed and is retried: {error}")
            raise
        state.failure = None


def _decisions(status: PodGroupStatus) -> tuple[object, ...]:
    """What must be on record before anything is done about it."""
    return status.phase, status.observed_generation, status.attempt, status.reservation, status.stop, status.preemption


def _is_pressing(state: GangState, recorded: PodGroupStatus, status: PodGroupStatus) -> bool:
    """Not for a gang that only comes, waits or gives up: nothing follows from that record."""
    has_room = any(each.reservation or each.stop or each.preemption for each in (recorded, status))
    return has_room or bool(state.refusal or state.placement.draining) or status.phase == Phase.RUNNING
