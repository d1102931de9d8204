"""Defines a job of a trace, whatever the file's format."""

import re
from typing import NamedTuple

from abreast.api.queue import DEFAULT_QUEUE

MAX_SECONDS = 10**10
NO_TIME = "ran for no time"
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})")


class TraceJob(NamedTuple):
    submitted: float
    duration: float
    gpus: int
    priority: int = 0
    queue: str = DEFAULT_QUEUE
    line: int = 0
    flavors: tuple[str, ...] = ()
    limit: float = 0  # the run time that it asked for, if it did
    user: str = ""


class LeftOut(NamedTuple):
    """A job of a scheduler's log that can't be replayed."""

    line: int
    reason: str  # completes "jobs that ..."


def clock_seconds(text: str) -> int | None:
    """Reads [DAYS-]HOURS:MINUTES:SECONDS or MINUTES:SECONDS, as Slurm prints a length of time."""
    if not (found := _CLOCK.fullmatch(text)) or (found[1] and not found[2]):
        return None
    days, hours, minutes, seconds = (int(each or 0) for each in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def with_limits(job: TraceJob, limits: str) -> TraceJob:
    """`limits` is requested, exact or none. A job ends at its limit."""
    limit = {"requested": job.limit, "exact": max(job.duration, 1), "none": 0}[limits]
    return job._replace(limit=limit, duration=min(job.duration, limit or job.duration))
