"""Keeps how long each user's last gangs ran, from which the next one's run time is guessed.

They are stored in a ConfigMap in the operator's namespace, since a PodGroup is deleted with its workload.
"""

import heapq
from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import NamedTuple

import orjson

from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_SECONDS

CONFIG_MAP = "abreast-run-times"
DATA_KEY = "run-times.json"
_RUNS_A_USER = 2
_MAX_USERS = 5000  # with the longest names, half of what a ConfigMap may hold


class Run(NamedTuple):
    ended: int  # a timestamp
    seconds: int


RunTimes = Mapping[str, tuple[Run, ...]]
"""By user: the latest runs, oldest first."""


def guess(times: RunTimes, user: str) -> float | None:
    """Run times differ by orders of magnitude, so the mean is a geometric one."""
    return geometric_mean(each.seconds for each in runs) if (runs := times.get(user)) else None


def with_runs(times: RunTimes, runs: Iterable[tuple[str, Run]]) -> RunTimes:
    """Adding a run twice changes nothing, so a new leader may add those of all the gangs that have ended."""
    result = dict(times)
    for user, run in runs:
        result[user] = tuple(sorted({*result.get(user, ()), run})[-_RUNS_A_USER:])
    if len(result) > _MAX_USERS:
        return dict(heapq.nlargest(_MAX_USERS, result.items(), key=lambda item: (item[1][-1], item[0])))
    return result


def spell_run_times(times: RunTimes) -> Raw:
    """Returns the ConfigMap's data."""
    return {DATA_KEY: orjson.dumps(times, default=list, option=orjson.OPT_SORT_KEYS).decode()}


def stored_run_times(raw: Raw) -> RunTimes:
    """Another ConfigMap, or a damaged one, has none. They are only hints, and the next write repairs them."""
    try:
        stored = orjson.loads(raw["data"][DATA_KEY])
        runs = [(user, Run(int(at), int(seconds))) for user, each in stored.items() for at, seconds in each]
    except (KeyError, ValueError, TypeError, AttributeError):
        runs = []
    sane = ((user, run) for user, run in runs if 0 < run.seconds <= MAX_SECONDS)
    return with_runs({}, sane)
