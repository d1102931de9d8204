"""Gives the waiting gangs their estimated starts, in the time that the scheduling cycle leaves over."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import takewhile

from abreast import clock
from abreast.api.objects import Key
from abreast.control.scheduler.gangs import GangCache
from abreast.placement.queues.shares import Shares
from abreast.placement.timeline.forecast import Estimate

_PAUSE = 1
_REST_FACTOR = 9  # so estimates take at most a tenth of the time
_LONGEST_FORECAST = 600  # seconds, after which the first gangs need a new one more than the last need any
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
        began = clock.monotonic()
        forecast = self._gang_cache.forecast(clock.now()) if self._enabled else None
        unknown = {key for key, state in self._gang_cache.states.items() if state.estimate}
        until = began + _LONGEST_FORECAST
        for found in takewhile(lambda _: clock.monotonic() < until, forecast.steps() if forecast else ()):
            for key, estimate in found.items():
                # If it fits now, then what keeps it waiting is something that a forecast does not see.
                self._adopt(key, estimate if estimate.waits_for else None)
            unknown -= found.keys()
            await asyncio.sleep((clock.monotonic() - began) * _REST_FACTOR)
            await self._gang_cache.give_way()
            began = clock.monotonic()
        for key in unknown:
            self._adopt(key, None)
        await asyncio.sleep((clock.monotonic() - began) * _REST_FACTOR)
        return forecast.outdated_at if forecast else None

    def _adopt(self, key: Key, new: Estimate | None) -> None:
        if (state := self._gang_cache.states.get(key)) is None or not (new or state.estimate):
            return
        if new and state.estimate:
            at = state.estimate[0]
            if abs(new.at - at) < max((at - clock.now()) * _LEAST_MOVE, _LEAST_TIME):
                return
        state.estimate = (new.at.replace(microsecond=0), new.basis) if new else None
        self._on_change(key)
