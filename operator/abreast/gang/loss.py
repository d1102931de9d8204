"""Works out why a running gang is under its minimum.

It may have lost a member, but a rollout, a scale-down or a scale-up can look the same.
"""

from collections import Counter
from datetime import datetime

from abreast.api.pod import Member
from abreast.api.podgroup import Attempt
from abreast.gang.attempt import is_counted, owners_of
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import for_members, slots


def is_loss(gang: Gang, attempt: Attempt) -> bool:
    """Whether a running gang that is under its minimum has lost a member, as opposed to being rolled out or scaled."""
    return attempt.shortfall != "Rollout" and slots(for_members(gang.group.status.reservation)).total() > len(
        gang.placed
    )


def drained_node(gang: Gang) -> str | None:
    """A node that is being drained, and from which a member has gone."""
    vacant = Counter(slot.node for slot in slots(for_members(gang.group.status.reservation)).elements())
    vacant -= Counter(pod.site or "" for pod in gang.placed)
    return min(filter(gang.is_draining, vacant), default=None)


def drained_members(gang: Gang) -> list[Member]:
    """The pods that are evicted from such nodes, and that their Job would count as failed."""
    going = (pod for pod in gang.pods if pod.terminating and pod.job_tracked_at is not None and pod.disrupted)
    return [pod for pod in going if pod.pin and pod.node and pod.phase != "Succeeded" and gang.is_draining(pod.node)]


def follow_shortfall(gang: Gang, attempt: Attempt, minimum: Minimum, now: datetime) -> None:
    """Records in the attempt why a running gang is under its minimum, since the pods that show why are soon deleted."""
    recorded = gang.group.status.attempt
    is_disrupted = any(pod.node and pod.disrupted and pod.terminating for pod in gang.pods)
    if is_disrupted or any(pod.phase == "Failed" and not is_counted(pod, recorded) for pod in gang.finished):
        if attempt.shortfall == "Rollout":
            attempt.incomplete_since = now
        attempt.shortfall, attempt.disrupted = "Loss", is_disrupted or attempt.disrupted
    elif attempt.shortfall is None and _is_rollout(gang, attempt):
        attempt.shortfall = "Rollout"
    elif attempt.shortfall == "Rollout" and not minimum.after(gang.members).met and _has_rolled_out(gang, attempt):
        # The rollout is over and its new pods are not in this gang, so no more members will come.
        attempt.shortfall, attempt.incomplete_since = None, now


def _has_rolled_out(gang: Gang, attempt: Attempt) -> bool:
    return not _is_rollout(gang, attempt) and all(owner.ready >= owner.wanted for owner in owners_of(gang, attempt))


def _is_rollout(gang: Gang, attempt: Attempt) -> bool:
    if any((owner := gang.workload_of(pod)) and owner.has_retired(pod) for pod in gang.pods):
        return True
    owners = owners_of(gang, attempt)
    versions = Counter(owner.version_of for owner in owners if owner.version_of)
    return any(owner.rolling for owner in owners) or max(versions.values(), default=0) > 1


def forget_rollouts(gang: Gang, attempt: Attempt) -> None:
    """Drops old workload versions that are scaled to zero from the attempt, so they no longer suggest a rollout.

    Call this only for a gang that has its minimum.
    """
    retired = {owner.uid for owner in owners_of(gang, attempt) if owner.outcome == "Gone" and owner.version_of}
    if retired and gang.members and not gang.waiting:
        attempt.owners = [owner for owner in attempt.owners if owner.uid not in retired]
