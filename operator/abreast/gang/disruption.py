"""Whether members may be deleted: what a repair costs a Job, and what disruption budgets allow."""

from collections import Counter
from collections.abc import Sequence

from abreast.api.owner import Job
from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.api.policy import overlapping
from abreast.gang.membership import Gang


def stranded(gang: Gang) -> list[Member]:
    """Released members that kube-scheduler has refused."""
    return [pod for pod in gang.placed if not pod.node and pod.unschedulable is not None]


def hindrance(gang: Gang) -> Cause | None:
    """What keeps a released member from being bound."""
    if refused := stranded(gang):
        pod = refused[0]
        return Cause(reason="MemberStranded", message=f"{pod.name} can't bind to {pod.pin}: {pod.unschedulable}")
    if gang.provisioning:
        pod, claim = gang.provisioning[0]
        return Cause(reason="Provisioning", message=f"{pod.name} waits for the claim {claim.name} to get a volume")
    return None


def affordable(gang: Gang, pods: Sequence[Member]) -> bool:
    """Whether deleting these pods leaves each of their Jobs a retry of its own."""
    jobs = [(pod, gang.job_of(pod)) for pod in pods]
    # A pod that is being deleted and still has its finalizer is a failure that the Job has yet to count.
    uncounted = (gang.job_of(pod) for pod in gang.pods if pod.terminating and pod.job_tracked_at is not None)
    deleted = Counter(job.uid for job in (*(job for _, job in jobs), *uncounted) if job)
    for pod, job in jobs:
        if job is None or job.on_disruption == "Ignore":
            continue
        if job.on_disruption != "Count" or deleted[job.uid] >= job.retries_left:
            return False
        if job.retries_per_index is not None and pod.index_failures + 1 >= job.retries_per_index:
            return False
    return True


def jobs_to_suspend(gang: Gang) -> list[Job]:
    jobs = (gang.job_of(pod) for pod in gang.members if not pod.gated)
    return list({job.uid: job for job in jobs if job and job.suspendable}.values())


def pods_to_mark(gang: Gang) -> list[Member]:
    """Those that need the condition DisruptionTarget before their Job is suspended. An eviction sets it by itself."""
    jobs = {job.uid for job in jobs_to_suspend(gang) if job.needs_disruption_mark and not job.suspended}
    return [pod for pod in gang.placed if pod.controller in jobs and not pod.disrupted]


def pods_to_evict(gang: Gang) -> list[Member]:
    """Not those that came ungated: their replacements would too, and be evicted without end."""
    return [pod for pod in gang.placed if pod.pin and pod.controller not in gang.suspendable]


def budget_objection(gang: Gang) -> str | None:
    """Why the gang may not be stopped now. The eviction API would stop half of it before it said so."""
    for pod in pods_to_evict(gang) if len(gang.budgets) > 1 else ():
        if names := overlapping(gang.budgets, pod):
            return f"{pod.name} can't be evicted, since it is under the PodDisruptionBudgets {' and '.join(names)}"
    for budget in sorted(gang.budgets, key=lambda each: each.name):
        covered = sum(budget.charges(pod, evicted=pod.controller not in gang.suspendable) for pod in gang.bound)
        if covered > budget.allowed:
            return f"the PodDisruptionBudget {budget.name} allows {budget.allowed} of {covered} disruptions"
    return None
