"""A running gang's minimum never rises above what it has had, so growing it can't get its healthy members stopped.

The members that it gains are surplus, and start one by one. Once it is stopped it needs its whole minimum again.
"""

from collections import Counter

from abreast.api.podgroup import Attempt, RunningMinimum
from abreast.gang.attempt import succeeded
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.reservation import reserved_roles


def in_force(gang: Gang, attempt: Attempt, needed: Minimum, *, edited: bool) -> Minimum:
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
    """Like the spec's, the stored minimum includes the members that have succeeded."""
    done, done_by_role = succeeded(gang, attempt)
    whole = Minimum(gang.spec.min_member, gang.spec.min_role_member).minus(done, done_by_role)
    attempt.running_minimum = None
    if attempt.running_since and minimum != whole:
        roles = {role: minimum.roles.get(role, 0) + done_by_role[role] for role in whole.roles}
        attempt.running_minimum = RunningMinimum(members=minimum.total + done, roles=roles or None)
