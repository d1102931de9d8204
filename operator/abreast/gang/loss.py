"""Tells a loss from a rollout, a scale-down and a scale-up, which also leave a running gang under its minimum."""

from collections import Counter

from abreast.api.podgroup import Attempt
from abreast.gang.attempt import owners_of
from abreast.gang.membership import Gang
from abreast.gang.reservation import rooms


def is_loss(gang: Gang, attempt: Attempt) -> bool:
    """For a gang that runs under its minimum."""
    return not is_rollout(gang, attempt) and rooms(gang.group.status.reservation).total() > len(gang.placed)


def is_rollout(gang: Gang, attempt: Attempt) -> bool:
    owners = owners_of(gang, attempt)
    deployments = Counter(owner.parent for owner in owners if owner.parent and owner.parent.kind == "Deployment")
    return any(owner.rolling for owner in owners) or max(deployments.values(), default=0) > 1


def forget_rollouts(gang: Gang, attempt: Attempt) -> None:
    """For a gang that has its minimum: a ReplicaSet that was scaled to zero is then no sign of a rollout."""
    retired = {
        owner.uid
        for owner in owners_of(gang, attempt)
        if owner.outcome == "Gone" and owner.parent and owner.parent.kind == "Deployment"
    }
    if retired and gang.members and not gang.waiting:
        attempt.owners = [owner for owner in attempt.owners if owner.uid not in retired]
