"""The next write for a gang. The order of the steps is what makes a crash between any two of them safe.

lift stray holds -> record (reserve) -> stop, resume, repair -> hold -> placeholders -> verify -> release a wave
"""

import time
from collections import Counter
from collections.abc import Awaitable
from datetime import datetime
from functools import partial

from abreast.api.objects import Key
from abreast.api.podgroup import Cause, PodGroupStatus
from abreast.cluster.cache import Cache
from abreast.control.canary import Canary
from abreast.control.state import GangState
from abreast.control.workqueue import Step, WorkQueue
from abreast.control.writes import Writer
from abreast.gang import disruption, story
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
        gang, assigned = state.assessment.gang, state.placement.assigned
        outlook = story.Outlook(assigned, state.placement.no_fit, self._canary.trouble, state.failure)
        status, recorded = story.tell(state.assessment, outlook, now), gang.group.status

        # Before the reservation is given up, so that an old leader's late release fails its guard.
        held = assigned.keys() - state.placement.unheld
        stray = [pod for pod in gang.pods if pod.gated and pod.nominated and pod.uid not in held]
        words_due = state.status_written_at + _WORDS_EVERY - time.monotonic()
        if stray:
            state.ticket = None
            step: Step | None = partial(self._writer.hold, stray, {})
        elif _decisions(status) != _decisions(recorded):
            return partial(self._record, state, status)
        else:
            step = self._stop_or_repair(state) or self._hold(state, status) or self._release(state)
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
        if jobs := [job for job in suspended if not (gang.spec.suspend and job.suspended)]:
            return partial(self._writer.suspend, jobs, None)
        if assessment.repairs:
            return partial(self._writer.repair, gang.group, assessment.repairs)
        return None

    def _hold(self, state: GangState, status: PodGroupStatus) -> Step | None:
        """Members first: a placeholder goes only once the member that takes its room holds it."""
        gang, placement = state.assessment.gang, state.placement
        nodes = {uid: node for uid, node in placement.assigned.items() if uid not in placement.unheld}
        holders = [pod for pod in gang.waiting if pod.uid in nodes]
        if unheld := [pod for pod in holders if pod.nominated != nodes[pod.uid]]:
            state.ticket = None
            return lambda: self._noting_refusal(state, "hold", self._writer.hold(unheld, nodes))

        missing = rooms(status.reservation) - Counter(
            Room(pod.site or "", pod.requests) for pod in gang.placed + holders
        )
        extra = []
        for pod in self._cache.placeholders_of(gang.key):
            room = Room(pod.nominated or "", pod.requests)
            if missing[room]:
                missing[room] -= 1
            else:
                extra.append(pod)
        if not extra and not missing.total():
            return None
        state.ticket = None
        lowest = min(gang.members or gang.pods, key=lambda pod: pod.priority, default=None)
        priority_class = lowest.priority_class if lowest else None
        return partial(self._writer.placeholders, gang.key, list(missing.elements()), priority_class, extra)

    def _release(self, state: GangState) -> Step | None:
        gang, placement = state.assessment.gang, state.placement
        wave = [pod for pod in gang.waiting if pod.uid in placement.wave]
        if not wave:
            return None
        state.ticket = state.ticket or self._canary.ask(gang.key)
        if not self._canary.has_passed(state.ticket):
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
    return status.phase, status.observed_generation, status.attempt, status.reservation, status.stop
