"""Gives the waiting gangs their estimated starts, in the time that the scheduling cycle leaves over."""

import asyncio
import contextlib
import pickle
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from abreast import clock
from abreast.api.objects import Key
from abreast.control.runtime.forked import in_fork
from abreast.control.scheduler.gangs import GangCache
from abreast.placement.queues.shares import Shares
from abreast.placement.timeline.forecast import Estimate, Forecast

_PAUSE = 1
_REST_FACTOR = 9  # so estimates take at most a tenth of the time
_LONGEST_FORECAST = 60  # seconds; the gangs that it has not reached by then get no estimate
_BETWEEN_ESTIMATES = 0.2  # since each may be a write
# The rest after a long forecast is cut short once this share of the running or of the waiting gangs has changed.
_MANY = 0.1
_LOOK_EVERY = 5
# An estimate is replaced only if it moves by this share of the remaining wait, and by this time.
_LEAST_MOVE = 0.1
_LEAST_TIME = timedelta(seconds=30)


class Estimator:
    """Makes a forecast after the cluster has changed, a short step at a time, and none while a gang is starting."""

    def __init__(self, gang_cache: GangCache, on_change: Callable[[Key], None], *, enabled: bool) -> None:
        self._gang_cache, self._on_change, self._enabled = gang_cache, on_change, enabled
        self._outdated = asyncio.Event()

    def on_plan(self, shares: Shares) -> None:
        self._outdated.set()

    async def run(self) -> None:
        until: datetime | None = None
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout((until - clock.now()).total_seconds() if until else None):
                    await self._outdated.wait()
            await asyncio.sleep(_PAUSE)
            await self._gang_cache.give_way()
            self._outdated.clear()
            until = await self._estimate()

    async def _estimate(self) -> datetime | None:
        """Returns when the estimates are outdated even if nothing happens."""
        forecast = self._gang_cache.forecast(clock.now()) if self._enabled else None
        unknown = {key for key, state in self._gang_cache.states.items() if state.estimate}
        async for found in self._from_fork(forecast) if forecast and forecast.is_long else self._in_steps(forecast):
            for key, estimate in found.items():
                # If it fits now, then what keeps it waiting is something that a forecast does not see.
                self._adopt(key, estimate if estimate.waits_for else None)
            unknown -= found.keys()
        for key in unknown:
            self._adopt(key, None)
        return forecast.outdated_at if forecast else None

    async def _in_steps(self, forecast: Forecast | None) -> AsyncIterator[dict[Key, Estimate]]:
        began = clock.monotonic()
        for found in forecast.steps() if forecast else ():
            yield found
            await asyncio.sleep((clock.monotonic() - began) * _REST_FACTOR)
            await self._gang_cache.give_way()
            began = clock.monotonic()
        await asyncio.sleep((clock.monotonic() - began) * _REST_FACTOR)

    async def _from_fork(self, forecast: Forecast) -> AsyncIterator[dict[Key, Estimate]]:
        """Even one step over a long and varied backlog would hold up a start, so that forecast runs in a fork."""

        def work() -> bytes:
            until = clock.monotonic() + _LONGEST_FORECAST
            steps = takewhile(lambda _: clock.monotonic() < until, forecast.steps())
            return pickle.dumps(([each for step in steps for each in step.items()], forecast.outdated_at))

        gangs, began = self._running_and_waiting(), clock.monotonic()
        answer, ended = await in_fork(work, 2 * _LONGEST_FORECAST), clock.monotonic()
        estimates, forecast.outdated_at = pickle.loads(answer) if answer else ([], None)
        for key, estimate in estimates:
            before = (state := self._gang_cache.states.get(key)) and state.estimate
            yield {key: estimate}
            await asyncio.sleep(_BETWEEN_ESTIMATES if state and state.estimate is not before else 0)
        await self._rest(ended, ended - began, gangs)

    async def _rest(self, since: float, spent: float, before: Sequence[set[Key]]) -> None:
        await asyncio.sleep(since + spent - clock.monotonic())
        while (left := since + spent * _REST_FACTOR - clock.monotonic()) > 0:
            pairs = zip(before, self._running_and_waiting(), strict=True)
            if any(max(len(old - new), len(new - old)) > len(old) * _MANY for old, new in pairs):
                return
            await asyncio.sleep(min(left, _LOOK_EVERY))

    def _running_and_waiting(self) -> Sequence[set[Key]]:
        in_line = (key for key, state in self._gang_cache.states.items() if state.place_in_line)
        return {each.key for each in self._gang_cache.admitted}, set(in_line)

    def _adopt(self, key: Key, new: Estimate | None) -> None:
        if (state := self._gang_cache.states.get(key)) is None or not (new or state.estimate):
            return
        if new and state.estimate:
            at = state.estimate[0]
            if abs(new.at - at) < max((at - clock.now()) * _LEAST_MOVE, _LEAST_TIME):
                return
        state.estimate = (new.at.replace(microsecond=0), new.basis) if new else None
        self._on_change(key)
