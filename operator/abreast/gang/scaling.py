"""Caps a running gang's minimum at the size it has reached, so that scaling up can't get healthy members stopped.

The added members are treated as optional, and start one by one. After a stop the gang needs its full minimum again.
"""

from collections import Counter

from abreast.api.podgroup import Attempt, RunningMinimum
from abreast.gang.attempt import succeeded
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import reserved_roles


def in_force(gang: Gang, attempt: Attempt, needed: Minimum, *, edited: bool) -> Minimum:
    """Returns the minimum that applies now: `needed`, capped for a running gang at the size it has reached."""
    if attempt.running_since and (stored := attempt.running_minimum):
        had = Minimum(stored.members, stored.roles or {}).minus(*succeeded(gang, attempt))
    elif attempt.running_since and edited:
        roles = reserved_roles(gang.group.status.reservation)
        had = Minimum(roles.total(), roles)
    else:
        return needed
    bound = Counter(pod.role for pod in gang.bound)
    return needed.at_most(max(had.size, bound.total()), bound | Counter(had.roles))


def remember(gang: Gang, attempt: Attempt, minimum: Minimum) -> None:
    """Records `minimum` in the attempt if it is not the spec's. Like the spec's, it includes succeeded members."""
    done, done_by_role = succeeded(gang, attempt)
    whole = Minimum(gang.spec.min_member, gang.spec.min_role_member).minus(done, done_by_role)
    attempt.running_minimum = None
    if attempt.running_since and minimum != whole:
        roles = {role: minimum.roles.get(role, 0) + done_by_role[role] for role in whole.roles}
        attempt.running_minimum = RunningMinimum(members=minimum.total + done, roles=roles or None)
