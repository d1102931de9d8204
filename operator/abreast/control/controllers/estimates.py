"""Gives the waiting gangs their estimated starts, in the time that the scheduling cycle leaves over."""

import asyncio
import contextlib
import pickle
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import datetime, timedelta
from itertools import repeat, takewhile

from abreast import clock
from abreast.api.node import CORDON
from abreast.api.objects import Key
from abreast.cluster.cache import Cache
from abreast.control.runtime.forked import in_fork
from abreast.control.scheduler.gangs import GangCache
from abreast.placement.queues.shares import Shares
from abreast.placement.timeline.forecast import Estimate, Forecast

_PAUSE = 1
_REST_FACTOR = 9  # so estimates take at most a tenth of the time
_LONGEST_FORECAST = 60  # seconds; the gangs that it has not reached by then get no estimate
_BETWEEN_ESTIMATES = 0.2  # since each may be a write
# A long forecast is renewed early once this share of the running gangs, the waiting ones or the nodes has changed.
_MANY = 0.1
_LOOK_EVERY = 5
# An estimate is replaced only if it moves by this share of the remaining wait, and by this time.
_LEAST_MOVE = 0.1
_LEAST_TIME = timedelta(seconds=30)


class Estimator:
    """Makes a forecast after the cluster has changed, a short step at a time, and none while a gang is starting."""

    def __init__(self, cache: Cache, gang_cache: GangCache, on_change: Callable[[Key], None], *, enabled: bool) -> None:
        self._cache, self._gang_cache, self._on_change, self._enabled = cache, gang_cache, on_change, enabled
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
        if forecast and forecast.is_long and forecast.may_foresee_anything:
            await self._from_fork(forecast)
        else:
            await self._in_steps(forecast)
        return forecast.outdated_at if forecast else None

    async def _in_steps(self, forecast: Forecast | None) -> None:
        unknown, began = self._estimated(), clock.monotonic()
        for found in forecast.steps() if forecast else ():
            for key, estimate in found.items():
                self._adopt(key, estimate)
            unknown -= found.keys()
            await asyncio.sleep((clock.monotonic() - began) * _REST_FACTOR)
            await self._gang_cache.give_way()
            began = clock.monotonic()
        spent = clock.monotonic() - began
        for key in unknown:
            self._adopt(key, None)
        await asyncio.sleep(spent * _REST_FACTOR)

    async def _from_fork(self, forecast: Forecast) -> None:
        """In steps, a long line would be out of date before its end was reached, and a step could hold up a start."""

        def work() -> bytes:
            until = clock.monotonic() + _LONGEST_FORECAST
            steps = takewhile(lambda _: clock.monotonic() < until, forecast.steps())
            return pickle.dumps(([each for step in steps for each in step.items()], forecast.outdated_at))

        before, queues, began = self._cluster(), self._cache.queue_tree, clock.monotonic()
        pauses: list[float] = []
        answer, ended = await in_fork(work, 2 * _LONGEST_FORECAST, self._pauses(pauses)), clock.monotonic()
        estimates, forecast.outdated_at = pickle.loads(answer) if answer else ([], None)
        unknown = self._estimated().difference(key for key, _ in estimates)
        unwritten = deque([*estimates, *zip(sorted(unknown), repeat(None))])
        spent = ended - began - sum(pauses)
        look_at, rest_until = ended + max(spent, _LOOK_EVERY), ended + spent * _REST_FACTOR
        while unwritten or clock.monotonic() < rest_until:
            if clock.monotonic() >= look_at:
                if queues is not self._cache.queue_tree or any(map(_differ_much, before, self._cluster())):
                    self._outdated.set()
                    return
                look_at = clock.monotonic() + _LOOK_EVERY
            if unwritten:
                await asyncio.sleep(_BETWEEN_ESTIMATES if self._adopt(*unwritten.popleft()) else 0)
            else:
                await asyncio.sleep(min(look_at, rest_until) - clock.monotonic())

    async def _pauses(self, lengths: list[float]) -> AsyncIterator[bool]:
        """While gangs start, but for at most half of the time, or a busy cluster would get no estimates.

        The length of each pause is added to `lengths`.
        """
        while True:
            await self._gang_cache.starts.wait_for_one()
            began = clock.monotonic()
            yield True
            await self._gang_cache.give_way()
            lengths.append(clock.monotonic() - began)
            yield False
            await asyncio.sleep(lengths[-1])

    def _estimated(self) -> set[Key]:
        return {key for key, state in self._gang_cache.states.items() if state.estimate}

    def _cluster(self) -> Sequence[set[Key]]:
        """The gangs that run, those that are in line, and the nodes that take pods."""
        in_line = (key for key, state in self._gang_cache.states.items() if state.place_in_line)
        nodes = (key for key, node in self._cache.nodes.records.items() if CORDON not in node.taints)
        return {each.key for each in self._gang_cache.admitted}, set(in_line), set(nodes)

    def _adopt(self, key: Key, new: Estimate | None) -> bool:
        """Returns whether the gang's status must be written."""
        # If it fits now, then what keeps it waiting is something that a forecast does not see.
        new = new if new and new.waits_for else None
        if (state := self._gang_cache.states.get(key)) is None or not (new or state.estimate):
            return False
        if new and state.estimate and (new.awaits == state.estimate_awaits or not self._is_gone(state.estimate_awaits)):
            at = state.estimate[0]
            if abs(new.at - at) < max((at - clock.now()) * _LEAST_MOVE, _LEAST_TIME):
                return False
        state.estimate = (new.at.replace(microsecond=0), new.basis) if new else None
        state.estimate_awaits = new.awaits if new else None
        self._on_change(key)
        return True

    def _is_gone(self, key: Key | None) -> bool:
        state = self._gang_cache.states.get(key) if key else None
        return key is not None and not (state and state.assessment.active)


def _differ_much(old: set[Key], new: set[Key]) -> bool:
    return max(len(old - new), len(new - old)) > len(old) * _MANY
