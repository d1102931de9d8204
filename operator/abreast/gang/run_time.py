"""Accounts for a gang's runs: when the present one must end, how long they have been, and why they were stopped."""

from datetime import datetime, timedelta

from abreast.api.podgroup import MAX_SECONDS, Attempt, PastStop, PodGroupStatus, Stop
from abreast.api.text import one_line
from abreast.gang.membership import Gang

_STOPS_KEPT = 5


def enforced_limit(gang: Gang, attempt: Attempt | None) -> int:
    """The run time after which Abreast stops the gang, or 0."""
    seconds = gang.spec.max_runtime_seconds
    return seconds and seconds + ((attempt and attempt.extended_by_seconds) or 0)


def limit(gang: Gang, attempt: Attempt | None) -> int:
    """The longest that a run can last, by that limit or by its workload's own, or 0."""
    return min(filter(None, (enforced_limit(gang, attempt), gang.deadline)), default=0)


def ends_by(gang: Gang, attempt: Attempt | None) -> datetime | None:
    if not (attempt and attempt.running_since and (seconds := limit(gang, attempt))):
        return None
    return (attempt.running_since + timedelta(seconds=seconds)).replace(microsecond=0)


def close_run(attempt: Attempt, now: datetime) -> None:
    """Adds the present run to the attempt's total, and clears what held only for that run."""
    if attempt.running_since:
        seconds = max(round((now - attempt.running_since).total_seconds()), 1)
        attempt.ran_seconds = min((attempt.ran_seconds or 0) + seconds, MAX_SECONDS)
        attempt.promoted_at = None
    attempt.running_since = attempt.extended_by_seconds = attempt.lent_by = attempt.backfilled = None


def record_stop(gang: Gang, status: PodGroupStatus, stop: Stop, now: datetime) -> None:
    whom = str(gang.preemptor) if gang.preemptor and stop.reason == "Preempted" else None
    past = PastStop(at=now.replace(microsecond=0), reason=stop.reason, message=one_line(stop.message), for_gang=whom)
    status.stop, status.stops = stop, [*(status.stops or ()), past][-_STOPS_KEPT:]
