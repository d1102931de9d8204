"""Keeps the timers of a starting gang in memory for a moment, since most gangs run before a write would be of use.

That saves three of a Job's five status writes. A new leader starts them again, a few seconds late at most, and writes
them at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from abreast.api.podgroup import Phase, PodGroupStatus
from abreast.gang.assessment import Assessment

_LONGEST = timedelta(seconds=3)
_TIMERS = ("resumed_at", "newest_member_at", "incomplete_since")


@dataclass(frozen=True, slots=True)
class StartTimers:
    recorded: PodGroupStatus  # the status that lacks them
    due: datetime  # when the next must be written
    values: Mapping[str, datetime]  # by field of the attempt


def with_new_timers(earlier: StartTimers | None, assessment: Assessment, now: datetime) -> StartTimers | None:
    """Adds those that the assessment sets for a gang that has recorded its reservation, and does not run yet."""
    group = assessment.gang.group
    attempt, before = assessment.status.attempt, group.status.attempt
    is_starting = group.status.reservation and group.status.phase != Phase.RUNNING
    if not (is_starting and attempt and before and attempt.number == before.number):
        return earlier
    new = {name: at for name in _TIMERS if (at := getattr(attempt, name)) and at != getattr(before, name)}
    if earlier:
        return replace(earlier, values={**earlier.values, **new})
    return StartTimers(group.status, now + _LONGEST, new) if new else None


def with_recorded_timers(status: PodGroupStatus, recorded: PodGroupStatus) -> PodGroupStatus:
    """Undoes the timers in `status`, and so also their ending of the wait that `waitingSince` counts."""
    if not (status.attempt and recorded.attempt):
        return status
    timers = {name: getattr(recorded.attempt, name) for name in (*_TIMERS, "waiting_since")}
    return status.model_copy(update={"attempt": status.attempt.model_copy(update=timers)})
