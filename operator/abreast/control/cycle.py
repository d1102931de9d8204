"""The cycle: assess the gangs that changed, plan, and start each one's next write.

It never waits between reading the cache and choosing a write. So when it chooses a release, the planner
has just checked that release against the newest state, and that check is the verification.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from abreast import metrics
from abreast.api.config import Timing
from abreast.api.objects import Key
from abreast.api.podgroup import Phase
from abreast.cluster.cache import Cache
from abreast.control.canary import Canary
from abreast.control.state import GangState
from abreast.control.steps import Steps
from abreast.control.strays import Strays
from abreast.control.workqueue import WorkQueue
from abreast.control.writes import Writer
from abreast.gang.lifecycle import assess
from abreast.placement.demand import Placement
from abreast.placement.planner import plan
from abreast.placement.profile import Profile

logger = logging.getLogger(__name__)


class Cycle:
    def __init__(
        self,
        cache: Cache,
        writer: Writer,
        canary: Canary,
        queue: WorkQueue[Key],
        timing: Timing,
        profiles: Mapping[str, Profile],
    ) -> None:
        self._cache, self._queue, self._timing, self._profiles = cache, queue, timing, profiles
        self._steps = Steps(cache, writer, canary, queue)
        self._strays = Strays(cache, writer, queue)
        self._states: dict[Key, GangState] = {}
        self._line: dict[Key, GangState] = {}  # the gangs that want room

    async def run(self) -> None:
        for phase in Phase:
            metrics.GANGS.labels(phase).set_function(lambda phase=phase: self._count(phase))  # type: ignore[misc]
        try:
            while True:
                keys = await self._queue.take()
                started = time.monotonic()
                self._turn(keys, datetime.now(UTC))
                spent = time.monotonic() - started
                metrics.CYCLE_SECONDS.observe(spent)
                await asyncio.sleep(spent)  # the watches and the writes get at least half of the time
        finally:
            self._states.clear()

    def _turn(self, keys: list[Key], now: datetime) -> None:
        changed = [key for key in keys if not self._is_releasing(key) and self._assess(key, now)]
        self._plan(set(changed))
        for key in changed:
            if not self._queue.is_busy(key):
                self._act(key, now)

    def _is_releasing(self, key: Key) -> bool:
        """Its writes are under way, so its placement must stand. It is looked at when they end."""
        return self._queue.is_busy(key) and key in self._states and bool(self._states[key].placement.assigned)

    def _assess(self, key: Key, now: datetime) -> bool:
        gang, state = self._cache.gang(key), self._states.pop(key, None)
        self._line.pop(key, None)
        if gang is None or (state and state.assessment.gang.group.uid != gang.group.uid):
            self._cache.occupancy.promise(key, (), {}, Counter())
            state = None
        if gang is None:
            return True
        try:
            assessment = assess(gang, now, self._timing, state.refusal if state else None)
        except Exception:  # one gang's odd state must not stop the others
            logger.exception("%s: can't be assessed", key)
            return False
        state = self._states[key] = state or GangState(assessment)
        state.assessment = assessment
        if assessment.deadlines:
            self._queue.add_after(key, (min(assessment.deadlines) - now).total_seconds())
        if assessment.wants_room:
            self._line[key] = state
        else:
            self._adopt(key, Placement())
        return True

    def _plan(self, changed: set[Key]) -> None:
        """Unless the room has changed, a gang that has not changed would get the same answer."""
        ledger, everyone = self._cache.ledger, self._cache.occupancy.has_changed
        demands = [
            state.demand(ledger.charged(key))
            for key, state in self._line.items()
            if key in changed or (everyone and not self._is_releasing(key))
        ]
        if not demands and not everyone:
            return
        for key, placement in plan(self._cache.snapshot(), demands, self._profiles).items():
            if key not in changed and placement != self._states[key].placement:
                self._queue.add(key)
            self._adopt(key, placement)
        if self._cache.occupancy.has_changed:
            self._queue.wake()

    def _adopt(self, key: Key, placement: Placement) -> None:
        state = self._states[key]
        if not placement.assigned or not placement.assigned.items() <= state.placement.assigned.items():
            state.ticket = None
        state.placement = placement
        self._cache.occupancy.promise(key, state.assessment.gang.waiting, placement.assigned, state.rooms())

    def _act(self, key: Key, now: datetime) -> None:
        try:
            if state := self._states.get(key):
                self._strays.warn_of_mistakes(state.assessment.gang)
                step = self._steps.next(state, now)
            else:
                step = self._strays.next(key, now)
        except Exception:
            logger.exception("%s: no next step", key)
            return
        if step:
            self._queue.start(key, step)

    def _count(self, phase: Phase) -> int:
        return sum(state.assessment.status.phase == phase for state in self._states.values())
