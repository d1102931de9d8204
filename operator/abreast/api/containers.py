"""Reads from a bound pod's container statuses why it is not Ready, or how it has ended."""

from collections.abc import Sequence
from typing import NamedTuple

from abreast.api.objects import Raw

_STARTING = ("ContainerCreating", "PodInitializing")
_NOT_THE_NODES_FAULT = ("OOMKilled", "Evicted", "DeadlineExceeded", "Preempting", "OutOf")
_LONGEST_DETAIL = 300


class Trouble(NamedTuple):
    """Why a pod that its kubelet has reported on is not Ready."""

    why: str
    is_error: bool  # if not, it may only be slow
    is_unstarted: bool = False  # only the pod's events can say more, such as that a volume does not mount


class Failure(NamedTuple):
    why: str
    at: str | None  # a timestamp
    may_be_the_node: bool


def trouble_of(status: Raw) -> Trouble | None:
    init, main = status.get("initContainerStatuses") or (), status.get("containerStatuses") or ()
    if _have_ended_well(main):
        return None
    named = [
        (f"{noun} {each['name']}", each)
        for noun, some in (("init container", init), ("container", main))
        for each in some
    ]
    for name, each in named:
        if (waiting := each.get("state", {}).get("waiting", {})).get("reason") not in (None, *_STARTING):
            last = each.get("lastState", {}).get("terminated")
            is_crash = last and waiting["reason"] == "CrashLoopBackOff"  # its message only counts the seconds
            detail = _exit(last) if is_crash else waiting.get("message", "")[:_LONGEST_DETAIL]
            return Trouble(f"its {name} has {waiting['reason']}" + f" ({detail})" * bool(detail), is_error=True)
    for each in (each for each in init if "running" in each.get("state", {}) and not each.get("ready")):
        return Trouble(f"its init container {each['name']} has not finished", is_error=False)
    if main and all("waiting" in each.get("state", {}) for each in main):
        return Trouble("its containers are still being created", is_error=False, is_unstarted=True)
    for each in (each for each in main if not each.get("ready")):
        ended = each.get("state", {}).get("terminated")
        what = f"has ended ({_exit(ended)})" if ended else "runs, and is not ready"
        return Trouble(f"its container {each['name']} {what}", is_error=False)
    return Trouble("a readiness gate is not met", is_error=False) if main else None


def failure_of(status: Raw, *, restarts: bool) -> Failure | None:
    """A pod's phase lags behind its containers, so one that does not restart them has failed once one has."""
    statuses = status.get("containerStatuses") or ()
    if all("waiting" in each.get("state", {}) for each in statuses):  # later, these are sidecars that are stopped
        statuses = status.get("initContainerStatuses") or ()
    ends = [end for each in statuses if (end := each.get("state", {}).get("terminated")) and end.get("exitCode")]
    if status.get("phase") != "Failed" and (restarts or not ends):
        return None
    first: Raw = min(ends, key=lambda end: end.get("finishedAt") or "~", default={})
    reasons = [status.get("reason") or "", *(end.get("reason") or "" for end in ends)]
    why = status.get("reason") or (_exit(first) if first else "no reason is given")
    return Failure(why, first.get("finishedAt"), not any(each.startswith(_NOT_THE_NODES_FAULT) for each in reasons))


def has_succeeded(status: Raw) -> bool:
    """Whether all its containers have ended well, whatever its phase says so far."""
    sidecars = status.get("initContainerStatuses") or ()
    return _have_ended_well(status.get("containerStatuses") or ()) and not any(
        "running" in each.get("state", {}) for each in sidecars
    )


def finished_at(status: Raw) -> str | None:
    """When the last container ended, if all have."""
    ends = [
        each.get("state", {}).get("terminated", {}).get("finishedAt") for each in status.get("containerStatuses") or ()
    ]
    return max(ends) if ends and all(ends) else None


def restarted_at(status: Raw) -> str | None:
    """When a running container was last started again."""
    again = (each for each in status.get("containerStatuses") or () if each.get("restartCount"))
    return max(
        filter(None, (each.get("state", {}).get("running", {}).get("startedAt") for each in again)), default=None
    )


def _have_ended_well(statuses: Sequence[Raw]) -> bool:
    return bool(statuses) and all(each.get("state", {}).get("terminated", {}).get("exitCode") == 0 for each in statuses)


def _exit(terminated: Raw) -> str:
    reason, code = terminated.get("reason"), f"exit code {terminated.get('exitCode')}"
    return code if reason in (None, "Error", "Completed") else f"{reason}, {code}"
