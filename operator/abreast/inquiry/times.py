"""Tells a gang's times in the answers of `why`, `plan` and `list`: its estimated start, its end and its past stops."""

from datetime import UTC, datetime

from abreast.api.objects import Raw, later, timestamp
from abreast.api.podgroup import Phase, PodGroup, PodGroupStatus
from abreast.cluster.cache import Cache
from abreast.inquiry.subject import summary
from abreast.placement.calendar import can_make_way
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.timeline.forecast import Estimate

_ENDED = (Phase.SUCCEEDED, Phase.FAILED)


def recorded_times(status: PodGroupStatus) -> Raw:
    return {
        "estimatedStart": _spelt(status.estimated_start),
        "estimate": status.estimate and status.estimate.to_raw(),
        "endsBy": _spelt(status.ends_by),
        "usage": status.usage.hours if status.usage and not (status.attempt and status.attempt.running_since) else None,
        "stops": [each.to_raw() for each in status.stops or ()],
    }


def time_slice(gang: AdmittedGang | None, cache: Cache) -> Raw:
    """Empty unless the gang runs, and may have to yield at the end of a time slice."""
    queue = gang and cache.queue_tree.specs.get(gang.spec.queue)
    if not (gang and gang.running_since and queue and queue.time_slice_seconds and can_make_way(gang)):
        return {}
    return {"timeSliceEnds": _spelt(later(gang.running_since, queue.time_slice_seconds))}


def estimated(estimate: Estimate | None) -> Raw:
    if estimate is None or not estimate.waits_for:
        return {"estimatedStart": None, "estimate": None}
    return {"estimatedStart": _spelt(estimate.at), "estimate": estimate.basis.to_raw()}


def in_start_order(cache: Cache, namespace: str, queue: str | None) -> list[Raw]:
    """The gangs that run, by their start, and then those that wait. An empty `namespace` means all."""
    rows = [
        gang_row(group)
        for key, group in sorted(cache.groups.records.items())
        if namespace in ("", key.namespace) and queue in (None, group.spec.queue) and group.status.phase not in _ENDED
    ]
    return sorted(rows, key=start_order)


def failed(cache: Cache, namespace: str, queue: str | None) -> list[str]:
    """The gangs that have failed, the latest first. One that ran out of time leaves a Job that seems to wait."""
    ended = [
        (
            _spelt(group.status.attempt.ended_at if group.status.attempt else None) or "",
            key.name if namespace else str(key),
        )
        for key, group in cache.groups.records.items()
        if namespace in ("", key.namespace) and queue in (None, group.spec.queue) and group.status.phase == Phase.FAILED
    ]
    return [name for _, name in sorted(ended, reverse=True)]


def start_order(row: Raw) -> tuple[object, ...]:
    start = row["startedAt"] or row["estimatedStart"]
    has_room = row["startedAt"] or row["isStarting"]
    return (
        not row["startedAt"],
        not has_room,
        not start,
        start or "",
        not row["place"],
        row["place"] or 0,
        row["submittedAt"] or "",
    )


def gang_row(group: PodGroup) -> Raw:
    key, status, attempt = group.key, group.status, group.status.attempt
    return (
        summary(key, status)
        | recorded_times(status)
        | {
            "user": status.user or key.namespace,
            "priority": status.priority or 0,
            "place": status.place_in_line,
            "isStarting": bool(status.reservation) and status.phase != Phase.RUNNING,
            "submittedAt": _spelt(attempt.started_at if attempt else None),
            "startedAt": _spelt(attempt.running_since if attempt else None),
            "queue": group.spec.queue,
            "size": max(group.spec.min_member, status.members.bound),
        }
    )


def _spelt(moment: datetime | None) -> str | None:
    return timestamp(moment.astimezone(UTC)) if moment else None
