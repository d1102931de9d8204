"""The next write for a gang. The order of the steps is what makes a crash between any two of them safe.

lift stray holds -> record (reserve) -> stop, resume, repair -> hold -> placeholders -> verify
-> name victims and evict, or release a wave
"""

import time
from collections import Counter
from collections.abc import Awaitable
from datetime import datetime
from functools import partial

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause, PodGroupStatus
from abreast.cluster.cache import Cache
from abreast.control.canary import Canary
from abreast.control.state import GangState
from abreast.control.workqueue import Step, WorkQueue
from abreast.control.writes import Writer
from abreast.gang import disruption, story
from abreast.gang.attempt import ran_out_of_time
from abreast.gang.declaration import implicit_update
from abreast.gang.reservation import Room, rooms
from abreast.kube.errors import ApiError, RefusedError, StaleError

# Counts and messages change with every pod in the cluster, so they are written at most this often.
_WORDS_EVERY = 0.5


class Steps:
    def __init__(self, cache: Cache, writer: Writer, canary: Canary, queue: WorkQueue[Key]) -> None:
        self._cache, self._writer, self._canary, self._queue = cache, writer, canary, queue

    def next(self, state: GangState, now: datetime) -> Step | None:
        """`state` must have been assessed and planned against the cache as it is this instant."""
        gang, placement = state.assessment.gang, state.placement
        recorded, preemption = gang.group.status, placement.preemption
        # Victims are named only after the canary, when nothing else can have taken the idle part of the room.
        if preemption and not (state.ticket and self._canary.has_passed(state.ticket)):
            preemption = recorded.preemption
        outlook = story.Outlook(
            placement.assigned,
            placement.no_fit,
            self._canary.trouble,
            state.failure,
            preemption if preemption and preemption.victims else None,
            state.place_in_line,
        )
        status = story.tell(state.assessment, outlook, now)

        # Before the reservation is given up, so that an old leader's late release fails its guard.
        wanted = placement.assigned or placement.draining
        stray = [pod for pod in gang.pods if pod.gated and pod.nominated and pod.uid not in wanted]
        pause = _WORDS_EVERY * (1 + (state.place_in_line or 0) // 10)  # a long line moves all at once
        words_due = state.status_written_at + pause - time.monotonic()
        if stray:
            state.ticket = None
            step: Step | None = partial(self._writer.hold, stray, {})
        elif _decisions(status) != _decisions(recorded):
            return partial(self._record, state, status)
        else:
            step = (
                self._stop_or_repair(state) or self._hold(state, status) or self._evict(state) or self._release(state)
            )
        if step is None and (patch := implicit_update(gang.group, gang.members)):
            step = partial(self._writer.patch_group, gang.group, patch)

        if step is None:
            state.failure = None
        # A step that keeps failing must not keep the message from saying so.
        if status != recorded and (step is None or state.failure):
            if words_due <= 0:
                return partial(self._record, state, status)
            self._queue.add_after(gang.key, words_due)
        return partial(self._noting_failure, state, step) if step else None

    def shed(self, pods: list[tuple[Pod, Cause]]) -> Step:
        newest = self._cache.pods.by_uid  # the plan's records may carry old versions
        return partial(self._writer.displace, [(newest[pod.uid], why) for pod, why in pods if pod.uid in newest])

    def _stop_or_repair(self, state: GangState) -> Step | None:
        assessment, gang = state.assessment, state.assessment.gang
        if assessment.status.stop:
            if jobs := [job for job in disruption.jobs_to_suspend(gang) if not job.suspended]:
                return partial(self._writer.suspend, jobs, gang.key.name)
            if pods := disruption.pods_to_evict(gang):
                return partial(self._writer.evict, pods)
            return None
        # A Job that its user has resumed only loses our mark, so that their next suspension is their own.
        suspended = self._cache.jobs_suspended_for(gang.key)
        stays = gang.spec.suspend or ran_out_of_time(assessment.status.attempt)
        if jobs := [job for job in suspended if not (stays and job.suspended)]:
            return partial(self._writer.suspend, jobs, None)
        if assessment.repairs:
            return partial(self._writer.repair, gang.group, assessment.repairs)
        return None

    def _hold(self, state: GangState, status: PodGroupStatus) -> Step | None:
        """Room passes between a member and a placeholder with both holding it for a moment, never neither."""
        gang, placement = state.assessment.gang, state.placement
        wanted = placement.assigned or placement.draining
        nodes = {uid: node for uid, node in wanted.items() if uid not in placement.unheld}
        holders = [pod for pod in gang.waiting if pod.uid in nodes]
        if unheld := [pod for pod in holders if pod.nominated != nodes[pod.uid]]:
            state.ticket = None
            return lambda: self._noting_refusal(state, "hold", self._writer.hold(unheld, nodes))

        missing = rooms(status.reservation) - Counter(
            Room(pod.site or "", pod.requests) for pod in gang.placed + holders
        )
        missing.update(placement.leftovers)
        missing.update(
            Room(nodes[pod.uid], pod.requests)
            for pod in state.assessment.expectation.absent
            if placement.draining and pod.uid in nodes
        )
        extra = []
        for pod in self._cache.placeholders_of(gang.key):
            room = Room(pod.nominated or "", pod.requests)
            if missing[room]:
                missing[room] -= 1
            else:
                extra.append(pod)
        lifted = [pod for pod in gang.waiting if pod.nominated and pod.uid in placement.unheld]
        if not extra and not missing.total() and not lifted:
            return None
        state.ticket = None
        if not extra and not missing.total():
            return partial(self._writer.hold, lifted, {})
        lowest = min(gang.members or gang.pods, key=lambda pod: pod.priority, default=None)
        priority_class = lowest.priority_class if lowest else None
        return partial(self._writer.placeholders, gang.key, list(missing.elements()), priority_class, extra)

    def _evict(self, state: GangState) -> Step | None:
        """Single pods among the victims on record. A whole gang sees its name there and stops itself."""
        group, pods = state.assessment.gang.group, self._cache.pods.by_uid
        victims = group.status.preemption.victims if group.status.preemption else ()
        alive = [pod for each in victims if (pod := pods.get(each.uid)) and not pod.terminating and not pod.finished]
        why = Cause(reason="Preempted", message=f"preempted for the gang {group.key}")
        return partial(self._writer.displace, [(pod, why) for pod in alive]) if alive else None

    def _release(self, state: GangState) -> Step | None:
        gang, placement = state.assessment.gang, state.placement
        wave = [pod for pod in gang.waiting if pod.uid in placement.wave]
        if placement.obstructed or not (wave or placement.preemption):
            return None
        state.ticket = state.ticket or self._canary.ask(gang.key)
        if not wave or not self._canary.has_passed(state.ticket):
            return None
        return lambda: self._noting_refusal(state, "release", self._writer.release(wave, placement.assigned))

    async def _record(self, state: GangState, status: PodGroupStatus) -> None:
        await self._writer.status(state.assessment.gang.group, status)
        state.refusal, state.status_written_at = None, time.monotonic()

    @staticmethod
    async def _noting_refusal(state: GangState, verb: str, write: Awaitable[None]) -> None:
        try:
            await write
        except RefusedError as error:
            state.refusal = f"the API server refused to {verb} a member: {error}"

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
