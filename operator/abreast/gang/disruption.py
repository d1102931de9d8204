"""Decides which members can be deleted or evicted, given their workloads' retry limits and PodDisruptionBudgets.

A repair deletes single members that can't bind. A stop takes the whole gang off its nodes, by suspending its workloads
or evicting its pods.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.api.policy import overlapping
from abreast.gang.membership import Gang
from abreast.workloads.workload import Workload


def stranded(gang: Gang) -> list[Member]:
    """Returns the released members that kube-scheduler has marked unschedulable."""
    return [pod for pod in gang.placed if not pod.node and pod.unschedulable is not None]


def hindrance(gang: Gang) -> Cause | None:
    """Returns why a released member is not bound yet, if a reason is known."""
    if refused := stranded(gang):
        pod = refused[0]
        return Cause(reason="MemberStranded", message=f"{pod.name} can't bind to {pod.pin}: {pod.unschedulable}")
    if gang.provisioning:
        pod, claim = gang.provisioning[0]
        return Cause(reason="Provisioning", message=f"{pod.name} waits for the claim {claim.name} to get a volume")
    return None


def short_of_retries(gang: Gang, pods: Sequence[Member]) -> Workload | None:
    """Returns a workload that would fail, or have no retry left, if these pods were deleted."""
    doomed, terminating = _by_owner(pods), _by_owner(pod for pod in gang.pods if pod.terminating)
    workloads = (gang.owners[uid] for uid in doomed if uid in gang.owners)
    return next((each for each in workloads if not each.may_replace(doomed[each.uid], terminating[each.uid])), None)


def _by_owner(pods: Iterable[Member]) -> defaultdict[str, list[Member]]:
    found = defaultdict(list)
    for pod in pods:
        if pod.owner:
            found[pod.owner.uid].append(pod)
    return found


def workloads_to_suspend(gang: Gang) -> list[Workload]:
    """Returns the workloads that a stop must suspend: those that allow it and still have an ungated member.

    A queued workload must have no pod at all.
    """
    if queued := gang.queued:
        return [queued] if gang.stopped_through or not (queued.suspended or queued.outcome) else []
    owners = (gang.stopped_through.get(pod.owner.uid) for pod in gang.members if pod.owner and not pod.gated)
    return list({each.uid: each for each in owners if each}.values())


def pods_to_mark(gang: Gang) -> list[Member]:
    """Returns the pods that get the DisruptionTarget condition before their workload is suspended."""
    running = (gang.owners.get(uid) for uid, outermost in gang.stopped_through.items() if not outermost.suspended)
    owners = {each.uid for each in running if each and not each.fails_on_disruption}
    return [pod for pod in gang.placed if pod.controller in owners and not pod.disrupted]


def pods_to_hurry(gang: Gang, *, suspended: bool) -> list[Member]:
    """Returns the stopping pods whose grace period is longer than their queue allows.

    `suspended` says whether Abreast has suspended a workload of the gang.
    """
    if (most := gang.rules.max_grace) is None:
        return []
    slow = (pod for pod in gang.pods if pod.terminating and not pod.finished and pod.grace_seconds > most)
    return [pod for pod in slow if pod.disrupted or suspended]


def pods_to_evict(gang: Gang) -> list[Member]:
    """Returns the released members that a stop must evict, because their workload can't be suspended.

    Pods that were created without the gate are left alone: their replacements would lack it too, and would be evicted
    endlessly.
    """
    return [*(pod for pod in gang.placed if pod.pin and pod.controller not in gang.suspendable), *gang.leftovers]


def budget_objection(gang: Gang) -> str | None:
    """Returns why a PodDisruptionBudget forbids stopping the gang now, or `None`.

    This is checked in advance, since the Eviction API would refuse only after part of the gang had been evicted.
    """
    for pod in pods_to_evict(gang) if len(gang.budgets) > 1 else ():
        if names := overlapping(gang.budgets, pod):
            return f"{pod.name} can't be evicted, since it is under the PodDisruptionBudgets {' and '.join(names)}"
    for budget in sorted(gang.budgets, key=lambda each: each.name):
        covered = sum(budget.charges(pod, evicted=pod.controller not in gang.suspendable) for pod in gang.bound)
        if covered > budget.allowed:
            return f"the PodDisruptionBudget {budget.name} allows {budget.allowed} of {covered} disruptions"
    return None
