"""Tells a loss from a rollout, a scale-down and a scale-up, which also leave a running gang under its minimum."""

from collections import Counter
from datetime import datetime

from abreast.api.podgroup import Attempt
from abreast.gang.attempt import is_counted, owners_of
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import slots


def is_loss(gang: Gang, attempt: Attempt) -> bool:
    """For a gang that runs under its minimum."""
    return attempt.shortfall != "Rollout" and slots(gang.group.status.reservation).total() > len(gang.placed)


def follow_shortfall(gang: Gang, attempt: Attempt, minimum: Minimum, now: datetime) -> None:
    """For a gang that runs under its minimum. The cause is recorded, since the pods that show it soon go."""
    recorded = gang.group.status.attempt
    is_disrupted = any(pod.node and pod.disrupted and pod.terminating for pod in gang.pods)
    if is_disrupted or any(pod.phase == "Failed" and not is_counted(pod, recorded) for pod in gang.finished):
        if attempt.shortfall == "Rollout":
            attempt.incomplete_since = now
        attempt.shortfall = "Loss"
    elif attempt.shortfall is None and _is_rollout(gang, attempt):
        attempt.shortfall = "Rollout"
    elif attempt.shortfall == "Rollout" and not minimum.after(gang.members).met and _has_rolled_out(gang, attempt):
        attempt.shortfall, attempt.incomplete_since = None, now  # the new pods are no members, so none will come


def _has_rolled_out(gang: Gang, attempt: Attempt) -> bool:
    return not _is_rollout(gang, attempt) and all(owner.ready >= owner.wanted for owner in owners_of(gang, attempt))


def _is_rollout(gang: Gang, attempt: Attempt) -> bool:
    if any((owner := gang.workload_of(pod)) and owner.has_retired(pod) for pod in gang.pods):
        return True
    owners = owners_of(gang, attempt)
    versions = Counter(owner.version_of for owner in owners if owner.version_of)
    return any(owner.rolling for owner in owners) or max(versions.values(), default=0) > 1


def forget_rollouts(gang: Gang, attempt: Attempt) -> None:
    """For a gang that has its minimum: an old version that was scaled to zero is then no sign of a rollout."""
    retired = {owner.uid for owner in owners_of(gang, attempt) if owner.outcome == "Gone" and owner.version_of}
    if retired and gang.members and not gang.waiting:
        attempt.owners = [owner for owner in attempt.owners if owner.uid not in retired]
