"""Turns a gang's next action into a task for the work queue, and records the task's outcome in the gang's state."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from functools import partial

from abreast import clock, metrics
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause, Phase
from abreast.api.selectors import equalities
from abreast.cluster.cache import Cache
from abreast.control.release.actions import (
    AdoptWorkload,
    AllocateClaims,
    AskCanary,
    Bind,
    Displace,
    FreeClaims,
    Hold,
    LiftHolds,
    ReadClaims,
    Release,
    RemoveHelpers,
    ReplacePlaceholders,
    Touch,
    Write,
    WriteStatus,
)
from abreast.control.release.canary import Canary
from abreast.control.release.executor import Executor
from abreast.control.release.holds import is_canary_next
from abreast.control.release.next_action import decisions, next_action
from abreast.control.release.spans import Span, Tracer
from abreast.control.release.state import GangState
from abreast.control.release.status_pace import StatusPace, pause_after_write
from abreast.control.release.view import View
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.kube.errors import ApiError, RefusedError, StaleError

_CHANGES_HOLDS = Touch | Hold | LiftHolds | ReplacePlaceholders | RemoveHelpers | AllocateClaims | FreeClaims


class Releaser:
    def __init__(
        self,
        cache: Cache,
        executor: Executor,
        canary: Canary,
        pace: StatusPace,
        queue: WorkQueue[Key],
        gang_only_nodes: Mapping[str, str] | None,
        tracer: Tracer | None,
    ) -> None:
        self._cache, self._executor, self._canary = cache, executor, canary
        self._pace, self._queue, self._tracer = pace, queue, tracer
        self._gang_only = None if gang_only_nodes is None else equalities(gang_only_nodes)
        self.message_due, self.place_due = pace.message_due, pace.place_due

    def view(self) -> View:
        executor = self._executor
        return View(
            self._cache, self._canary.progress, executor.binder.reserved, self._gang_only, executor.dropped_fields
        )

    def next(self, state: GangState, now: datetime) -> Step | None:
        """Returns the gang's next write, if one is due. Asks for a canary when the gang needs one."""
        key, view = state.assessment.gang.key, self.view()
        if state.ticket and state.ticket <= view.canary.passed:
            if state.further_canaries:
                state.ticket, state.further_canaries = self._canary.ask(key), state.further_canaries - 1
            else:
                state.trace.end("verify")
        action, report = next_action(state, view, now)
        if isinstance(action, Touch) and not action.pods:
            state.touched, state.ticket = action.epoch, None
            return self.next(state, now)
        if isinstance(action, AskCanary):
            self._ask_canary(state)
            action = None
        if action is None and state.failure:  # the write that failed is no longer needed
            state.failure = None
            return self.next(state, now)

        if report:
            recorded = report.group.status
            only_message = decisions(report.status) == decisions(recorded)
            wait = self._pace.wait(state, only_message=only_message, same_phase=report.status.phase == recorded.phase)
            if wait <= 0:
                action = report
            else:
                self._queue.add_after(key, wait)
        if isinstance(action, WriteStatus):
            return partial(self._write_status, state, action)
        if isinstance(action, _CHANGES_HOLDS):  # an earlier canary proves nothing about the changed holds
            state.ticket = None
        if isinstance(action, AllocateClaims):
            # kube-scheduler writes an allocation in two requests, and one canary is sure to follow only the first.
            state.further_canaries, state.read_claims = 1, frozenset()
        return partial(self._write, state, action) if action else None

    def _ask_canary(self, state: GangState) -> None:
        state.ticket = self._canary.ask(state.assessment.gang.key)
        state.trace.begin("verify")

    def shed(self, pods: list[tuple[Pod, Cause]]) -> Step:
        """Returns a step that evicts pods whose reclaimed capacity is no longer offered. It belongs to no gang."""
        newest = self._cache.pods.by_uid  # the plan's records may have outdated resourceVersions
        return partial(
            self._executor.execute, Displace([(newest[pod.uid], why) for pod, why in pods if pod.uid in newest])
        )

    async def _write(self, state: GangState, action: Write) -> None:
        starts_members = isinstance(action, Release | Bind)
        try:
            await self._executor.execute(action, state.trace)
        except StaleError:
            raise
        except ApiError as error:
            if not (isinstance(error, RefusedError) and (refused := _step_to_start(action))):
                if starts_members:
                    state.touched = None  # the write may yet take effect, so the members must be touched again
                state.failure = Cause(reason="WriteFailed", message=f"a write failed and is retried: {error}")
                raise
            state.refusal = f"the API server refused to {refused}: {error}" if error.code else str(error)
        state.failure = None
        if isinstance(action, Touch):
            state.touched = action.epoch
        if isinstance(action, Hold) and not state.refusal and is_canary_next(state, self.view()):
            self._ask_canary(state)
        if isinstance(action, ReadClaims):
            state.read_claims = state.read_claims.union(action.keys)
        if starts_members:
            state.trace.begin("confirm")

    async def _write_status(self, state: GangState, action: WriteStatus) -> None:
        group, status, trace = action.group, action.status, state.trace
        if status.reservation and not group.status.reservation:
            trace.begin("reserve")
        if starts := status.phase == Phase.RUNNING and group.status.phase != Phase.RUNNING:
            trace.end("confirm")
        await self._executor.execute(action)
        trace.end("reserve")
        state.refusal, state.status_turn, state.status_written_at = None, None, clock.monotonic()
        if starts and (attempt := status.attempt) and attempt.running_since:
            whole = Span("gang", attempt.started_at.timestamp(), clock.now().timestamp())
            if attempt.ran_at == attempt.running_since:
                queue = group.spec.queue if group.spec.queue in self._cache.queue_tree.specs else ""
                metrics.WAIT_SECONDS.labels(queue).observe(max(whole.end - whole.start, 0))
            if self._tracer:
                about: dict[str, str | int] = {"gang": str(group.key), "members": status.members.bound}
                self._tracer(about | {"queue": group.spec.queue}, [whole, *trace.spans])
            trace.spans = []
        if status.members == group.status.members and (pause := pause_after_write(state)) > 0:
            metrics.PAUSES.inc()
            await asyncio.sleep(pause)


def _step_to_start(action: Write) -> str | None:
    """Describes a write without which the gang can't start, so that a refusal must make it give up its room."""
    # Early releases of 1.36 refuse a change of a Job's template until the Job controller has recorded the suspension.
    if isinstance(action, AdoptWorkload) and action.resume and action.workload.suspension_done:
        return f"resume its {action.workload.kind.name}"
    if isinstance(action, AllocateClaims):
        return "allocate the devices of a member"
    return f"{type(action).__name__.lower()} a member" if isinstance(action, Hold | Release | Bind) else None
