"""The scheduling cycle. Each turn assesses the gangs that changed, plans, and starts each gang's next write.

A turn never awaits between reading the cache and choosing a write. So a release or an eviction has always just been
checked by the planner against the newest state, and needs no separate check.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from abreast import clock, metrics
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Phase
from abreast.cluster.cache import Cache
from abreast.control.release.releaser import Releaser
from abreast.control.release.state import GangState
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.control.scheduler.gangs import GangCache
from abreast.control.scheduler.orphans import OrphanController
from abreast.control.scheduler.plan_pace import PlanPace
from abreast.control.scheduler.warnings import warnings_of
from abreast.kube.events import Recorder
from abreast.kube.resources import POD_GROUPS, PODS
from abreast.placement.queues.shares import Shares

logger = logging.getLogger(__name__)

PLAN = Key("", "")  # a work queue key that asks for a new plan, and runs the writes that belong to no gang
_RETRY_SECONDS = 5
_GANGS_A_TURN = 64
_ASSESSING_SECONDS = 0.05
_BRIEF_TURN = 0.01


class Cycle:
    def __init__(
        self,
        cache: Cache,
        gang_cache: GangCache,
        releaser: Releaser,
        orphans: OrphanController,
        recorder: Recorder,
        queue: WorkQueue[Key],
        on_plan: Sequence[Callable[[Shares], None]],
    ) -> None:
        self._cache, self._gang_cache, self._queue = cache, gang_cache, queue
        self._releaser, self._orphans, self._recorder, self._on_plan = releaser, orphans, recorder, on_plan
        self._logged: dict[str, float] = {}
        self._unplanned: set[Key] = set()  # assessed, and left to the next plan
        self._inherited: set[Key] = set()  # found when this leader began, and yet to have a turn
        self._pace = PlanPace(cache, gang_cache)

    async def run(self) -> None:
        for phase in Phase:
            metrics.GANGS.labels(phase).set_function(partial(self._count, phase))
        try:
            await self._assess_all()
            while True:
                keys = await self._queue.take(_GANGS_A_TURN, self._is_urgent)
                started = clock.monotonic()
                try:
                    self._turn(keys, clock.now())
                except Exception:  # ending the process would take the webhook down too
                    logger.exception("Planning failed, so nothing is done until it works")
                    for key in (PLAN, *keys):
                        self._queue.add_after(key, _RETRY_SECONDS)
                spent = clock.monotonic() - started
                metrics.CYCLE_SECONDS.observe(spent)
                # Sleep as long as a slow turn took, so that watches, writes and Lease renewal get at least half of the
                # time.
                spent -= self._pace.take_rest_owed()
                await asyncio.sleep(spent if spent > _BRIEF_TURN else 0)
        finally:
            self._gang_cache.clear()

    async def _assess_all(self) -> None:
        """Assesses every gang before the first plan, which must know what capacity each gang has."""
        self._queue.add(PLAN)
        now = clock.now()  # read once, or this loop's order would decide which of the new gangs counts as older
        for number, key in enumerate(self._cache.gangs.keys()):
            self._assess(key, now)
            self._queue.add(key)
            self._inherited.add(key)
            if number % _GANGS_A_TURN == 0:
                await asyncio.sleep(_BRIEF_TURN)

    def _is_urgent(self, key: Key) -> bool:
        """Whether to take the gang early. A new one must not wait behind thousands that only need a look."""
        state = self._gang_cache.states.get(key)
        if state is None or state.placement.assigned or state.placement.draining or state.assessment.status.stop:
            return True
        return not (state.placement.no_fit or key in self._inherited)

    def _turn(self, keys: list[Key], now: datetime) -> None:
        assessed, until = [], clock.monotonic() + _ASSESSING_SECONDS
        self._inherited.difference_update(keys)
        for key in keys:
            if key == PLAN or self._is_releasing(key):
                continue
            if clock.monotonic() > until:  # put off the rest, so that several huge gangs don't make one long turn
                self._queue.add(key)
            elif self._assess(key, now):
                assessed.append(key)
        gangs, given_room = self._gang_cache, []
        gangs.is_outdated |= not all(map(gangs.is_unschedulable, assessed))
        waiting = [key for key in assessed if gangs.needs_plan(key)]
        if gangs.has_long_backlog or not (PLAN in keys or gangs.unfinished):
            waiting = list(set(waiting) - gangs.plan_alone([key for key in waiting if key in gangs.states], now))
        waiting += (key for key in self._unplanned if key in gangs.states and not gangs.states[key].planned)
        if (wait := self._pace.seconds_until_plan(waiting, is_due=PLAN in keys, has_assessed=bool(assessed))) == 0:
            # Any change to one of these would have queued it, so their assessments still hold.
            unchanged = (key for key in self._unplanned if key in gangs.states and not self._is_busy_or_due(key))
            assessed, self._unplanned = list(dict.fromkeys([*assessed, *unchanged])), set()
            with self._pace.planning():
                given_room = self._plan(set(assessed), now, is_urgent=PLAN not in keys)
        elif wait is not None:
            self._unplanned.update(waiting)
            self._queue.add_after(PLAN, wait)
        for key in (*assessed, *given_room):
            self._queue.serve(key, partial(self._next, key, now))

    def _is_releasing(self, key: Key) -> bool:
        """Whether the gang has assigned nodes and is being written or is queued. Its placement is then left as is."""
        state = self._gang_cache.states.get(key)
        return self._is_busy_or_due(key) and state is not None and bool(state.placement.assigned)

    def _is_busy_or_due(self, key: Key) -> bool:
        return self._queue.is_busy(key) or self._queue.is_due(key)

    def _assess(self, key: Key, now: datetime) -> bool:
        try:
            state = self._gang_cache.assess(key, now)
        except Exception as error:  # one gang's odd state must not stop the others
            self._queue.fail(key, error)
            return False
        if state is None:
            self._queue.forget(key)
        elif state.assessment.deadlines:
            self._queue.add_after(key, (min(state.assessment.deadlines) - now).total_seconds())
        return True

    def _plan(self, assessed: set[Key], now: datetime, *, is_urgent: bool) -> list[Key]:
        """Makes a plan, and queues the gangs that it affects.

        Returns the gangs outside `assessed` that were given nodes and have not changed since their last assessment.
        Their next write can start in this turn.
        """
        given_room = []
        plan, changed = self._gang_cache.plan(now, self._is_releasing, is_urgent=is_urgent)
        metrics.PLANNED.inc(len(plan.placements))
        self._log(plan.errors)
        for key in changed:
            state = self._gang_cache.states.get(key)
            if key in plan.revoked or key in plan.spares:
                self._queue.add(key)
            elif key in assessed or state is None:
                continue
            elif _has_no_reservation(state) and state.placement.assigned and not self._is_busy_or_due(key):
                given_room.append(key)
            elif self._holds_or_held(key, state):
                self._queue.add(key)
            elif key in plan.placements:
                self._queue.add_after(key, self._releaser.message_due(state))
            else:  # only its place in line has changed
                self._queue.add_after(key, self._releaser.place_due(state))
        if plan.shed and not self._queue.is_busy(PLAN):
            self._queue.start(PLAN, self._releaser.shed(plan.shed))
        if plan.look_again_at:
            self._queue.add_after(PLAN, (plan.look_again_at - now).total_seconds())
        if self._gang_cache.has_retries:
            self._queue.add_after(PLAN, self._pace.seconds_until_retries)
        if self._gang_cache.unfinished or self._cache.occupancy.has_changed:
            self._queue.wake()
        for tell in self._on_plan:
            tell(plan.shares)
        return given_room

    def _holds_or_held(self, key: Key, state: GangState) -> bool:
        """Whether the gang has, or just had, any capacity. If not, a new plan changes only its status message."""
        return bool(state.placement.assigned or state.placement.draining or self._cache.ledger.charged(key))

    def _next(self, key: Key, now: datetime) -> Step | None:
        if (state := self._gang_cache.states.get(key)) is None:
            return self._orphans.reconcile(key, self._releaser.view(), now)
        for target, event in warnings_of(state.assessment.gang, self._cache):
            self._recorder.post(PODS if isinstance(target, Member) else POD_GROUPS, target, event, once=True)
        return self._releaser.next(state, now) if state.planned else None

    def _log(self, errors: Sequence[Exception]) -> None:
        """Logs each distinct error at most once a minute, since every plan may hit the same one."""
        self._logged = {text: at for text, at in self._logged.items() if clock.monotonic() < at + 60}
        for error in errors:
            if str(error) not in self._logged:
                self._logged[str(error)] = clock.monotonic()
                logger.error("%s", error, exc_info=error)

    def _count(self, phase: Phase) -> int:
        counts = list(self._gang_cache.counts.items())  # a copy, since the metrics are read on another thread
        return sum(number for (_, each), number in counts if each == phase)


def _has_no_reservation(state: GangState) -> bool:
    """Whether the gang has neither started nor recorded a reservation.

    Its next write is then the reservation, after which it is assessed and verified again.
    """
    return not (state.assessment.started or state.assessment.gang.group.status.reservation)
