"""Finds a gang's members that are bound and not Ready, and the one that failed first."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from abreast.api.pod import Member
from abreast.api.text import agree
from abreast.gang.membership import Gang

_SLOW_AFTER = timedelta(seconds=60)
_SETTLED_AFTER = 60  # seconds; a container in a crash loop is Ready for a moment after each start
_IN_CONSEQUENCE = timedelta(minutes=30)  # how long a member may take to notice that a peer is gone


def is_up(pod: Member) -> bool:
    return pod.ready or pod.has_succeeded


def named_from(gang: Gang, pod: Member) -> datetime | None:
    """When a member that is not Ready is worth a mention."""
    if pod.trouble is None or pod.has_succeeded or not pod.bound_at:
        return None
    is_error = pod.trouble.is_error or (gang.pod_warning and gang.pod_warning[0] == pod.uid)
    return pod.created if is_error else datetime.fromisoformat(pod.bound_at) + _SLOW_AFTER


def describe_sick(gang: Gang, pods: list[Member]) -> str:
    warned, warning = gang.pod_warning or ("", "")
    pod = min(pods, key=lambda each: (not (each.trouble and each.trouble.is_error), each.uid != warned))
    why = pod.trouble.why if pod.trouble else "its kubelet has not reported on it"
    warning = warning if pod.uid == warned and pod.trouble and pod.trouble.is_unstarted else ""
    more = f", like {agree(len(pods) - 1, 'other member', 'other members')}" * (len(pods) > 1)
    return f"{pod.name} on {pod.node} is not Ready{more}: {why}" + f" ({warning})" * bool(warning)


def settled_at(gang: Gang) -> datetime | None:
    """When the last restarted container will have stayed up long enough to count as recovered."""
    restarts = (datetime.fromisoformat(pod.restarted_at) for pod in gang.bound if pod.restarted_at)
    last = max(restarts, default=None)
    return last and last + timedelta(seconds=min(gang.spec.ready_timeout_seconds, _SETTLED_AFTER))


def failed_at(pod: Member) -> datetime | None:
    if pod.failure is None or pod.node is None:
        return None
    return datetime.fromisoformat(pod.failure.at or pod.bound_at or pod.created.isoformat())


def could_follow(pod: Member, loss: datetime) -> bool:
    """Whether the member may have failed only because a peer was lost at that time, or in the same second."""
    at, since = failed_at(pod), datetime.fromisoformat(pod.bound_at) if pod.bound_at else pod.created
    return at is not None and max(since, at - _IN_CONSEQUENCE) <= loss <= at


def first_failures(pods: Iterable[Member]) -> list[Member]:
    """The members that have failed by themselves with no peer failing before them, oldest first."""
    failed = sorted(((at, pod.name, pod) for pod in pods if (at := failed_at(pod))), key=lambda each: each[:2])
    found, last, before = [], None, None  # the last two distinct times
    for at, _, pod in failed:
        if at != last:
            last, before = at, last
        if not (pod.disrupted or pod.terminating or (before and could_follow(pod, before))):
            found.append(pod)
    return found


def describe_failure(pod: Member) -> str:
    return f"{pod.name} failed on {pod.node} ({pod.failure and pod.failure.why})"
