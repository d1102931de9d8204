"""Decides when the cycle makes a whole plan.

That takes a millisecond in a small cluster, and is done at once. Over a long backlog it takes a tenth of a second, so
there the plans that no gang waits for are spaced out, and give way to the gangs that are starting. Even the others
never follow one another at once: a request or a watch event takes several rounds of the event loop, and would wait for
a whole plan in each.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from abreast import clock
from abreast.api.objects import Key
from abreast.cluster.cache import Cache
from abreast.control.scheduler.gangs import GangCache

_GATHER_SECONDS = 0.1  # for a burst of changes
_LONGEST_YIELD = 0.5
_LOOK_EVERY = 0.02
_REST_FACTOR = 4  # so that plans take a fifth of the time, unless there are gangs to start
_LEAST_REST_FACTOR = 0.5


class PlanPace:
    def __init__(self, cache: Cache, gang_cache: GangCache) -> None:
        self._cache, self._gangs = cache, gang_cache
        self._rest_until = self._rest_owed = self._last_plan_ended = self._last_plan_seconds = 0.0
        self._gives_way_since: float | None = None

    def seconds_until_plan(self, waiting: Collection[Key], *, is_due: bool, has_assessed: bool) -> float | None:
        """`waiting` are the gangs whose next write needs a plan. Returns `None` if nothing calls for one."""
        gangs, now = self._gangs, clock.monotonic()
        if not gangs.has_long_backlog:
            if waiting or is_due or gangs.unfinished or (has_assessed and gangs.has_freed_room):
                return 0
        elif any(map(gangs.is_pressing, waiting)):
            since, factor = self._last_plan_ended, _LEAST_REST_FACTOR
            if gangs.starts.is_any_unhindered:
                since, factor = self._give_way(now), _REST_FACTOR
            return max(since + min(self._last_plan_seconds * factor, _LONGEST_YIELD) - now, 0)
        elif (waiting or is_due or gangs.unfinished) and gangs.starts.is_any_obstructed:
            return max(self._last_plan_ended + self._last_plan_seconds - now, 0)
        elif is_due or gangs.unfinished:
            if now < self._rest_until:
                return self._rest_until - now
            gives_way = gangs.starts.is_any_under_way and now < self._give_way(now) + _LONGEST_YIELD
            return _LOOK_EVERY if gives_way else 0
        return _GATHER_SECONDS if waiting or gangs.is_outdated or self._cache.occupancy.has_changed else None

    def _give_way(self, now: float) -> float:
        """Returns since when the next plan has been put off for gangs that are starting."""
        if self._gives_way_since is None:
            self._gives_way_since = now
        return self._gives_way_since

    @property
    def seconds_until_retries(self) -> float:
        return 0 if self._gangs.has_unplanned else _GATHER_SECONDS

    @contextmanager
    def planning(self) -> Iterator[None]:
        gangs, started, self._gives_way_since = self._gangs, clock.monotonic(), None
        yield
        spent = clock.monotonic() - started
        self._rest_until = started + spent + spent * (1 if gangs.unfinished or gangs.has_unplanned else _REST_FACTOR)
        self._last_plan_ended, self._last_plan_seconds = started + spent, spent
        self._rest_owed = spent if gangs.has_long_backlog else 0

    def take_rest_owed(self) -> float:
        """Returns the seconds of planning that the cycle need not sleep off, since the next plan is delayed instead."""
        owed, self._rest_owed = self._rest_owed, 0
        return owed
