"""Why a gang's members, as they are, can't start: there are too few, or they make no gang."""

from collections import Counter
from collections.abc import Iterator

from abreast.api import names
from abreast.api.owner import Job
from abreast.api.podgroup import MAX_MEMBERS, MAX_SHAPES, Cause
from abreast.api.policy import Quota
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.words import agree


def invalidity(gang: Gang) -> Cause | None:
    if not gang.waiting:
        return None
    if (by_role := sum(gang.spec.min_role_member.values())) > gang.most_members:
        message = f"its roles need {by_role} members, and no more than {gang.most_members} may run at once"
        return Cause(reason="GangSpecInvalid", message=message)
    if (expected := sum(each.count for each in gang.spec.expected)) > MAX_MEMBERS:
        return Cause(reason="GangTooComplex", message=f"it expects {expected} members, and the most is {MAX_MEMBERS}")
    if gang.spec is not gang.group.spec and not gang.placed:
        return Cause(reason="Terminating", message="it waits for its earlier members, released on other terms, to go")
    if len(declared := {pod.declared_spec for pod in gang.members} - {""}) > 1:
        return Cause(reason="GangSpecInvalid", message=f"its members disagree: {' and '.join(sorted(declared)[:2])}")
    if len(gang.waiting) > MAX_SHAPES and (shapes := len({pod.shape for pod in gang.waiting})) > MAX_SHAPES:
        message = f"its members have {shapes} different sets of requests, constraints and claims"
        return Cause(reason="GangTooComplex", message=f"{message}, and the most is {MAX_SHAPES}")
    if pod := next((pod for pod in gang.waiting if pod.direct and pod.shape.unmodelled), None):
        message = f"{pod.name} has {pod.shape.unmodelled}, which only kube-scheduler can bind"
        return Cause(reason="CannotBind", message=f"{message}; install the webhook, or remove its schedulerName")
    return None


def explain_absence(gang: Gang, minimum: Minimum) -> str:
    present = gang.present
    # Members beyond a role's minimum can't stand in for another role's.
    useful = minimum.size - minimum.after(present).size
    parts = [f"{useful} of {minimum.size} members exist"]
    roles = Counter(pod.role for pod in present)
    parts += [
        f"role {role} has {roles[role]} of {needed}"
        for role, needed in sorted(minimum.roles.items())
        if roles[role] < needed
    ]
    gates = Counter(gate for pod in gang.members for gate in pod.gates if gate != names.GATE)
    parts += [f"{agree(n, 'more waits', 'more wait')} for the gate {gate}" for gate, n in sorted(gates.items())]
    if not minimum.after(gang.members).met:
        parts += sorted({owner.sequential for owner in gang.workloads if owner.sequential})
        jobs = [owner for owner in gang.workloads if isinstance(owner, Job) and owner.suspendable]
        # Another owner, whose pods have all ended, may be the one that is short.
        owners = {pod.owner for pod in gang.pods if not pod.terminating}
        if len(jobs) == len(owners) == 1 and jobs[0].size == len(gang.members):
            parts.append(f"the Job {jobs[0].name} runs only {jobs[0].size} at once")
        for quota in sorted(gang.quotas, key=lambda each: each.name):
            if exhausted := ", ".join(_exhausted(quota, gang)):
                parts.append(f"the ResourceQuota {quota.name} has no room for another ({exhausted})")
    return "; ".join(parts)


def _exhausted(quota: Quota, gang: Gang) -> Iterator[str]:
    """The limits that one more pod, like the gang's last, would pass."""
    sample = dict(gang.members[-1].requests) if gang.members else {"pods": 1}
    for key, resource, left in quota.room():
        if resource in sample and sample[resource] > left:
            yield f"{key}: {quota.used.get(key, '0')} of {quota.hard[key]} used"
