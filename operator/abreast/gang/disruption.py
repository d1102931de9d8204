"""Whether members may be deleted: what a repair costs their workloads, and what disruption budgets allow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.api.policy import overlapping
from abreast.gang.membership import Gang
from abreast.workloads.kind import Workload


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


def short_of_retries(gang: Gang, pods: Sequence[Member]) -> Workload | None:
    """A workload that would fail, or have no retry left, if these pods were deleted."""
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
    owners = (gang.workload_of(pod) for pod in gang.members if not pod.gated)
    return list({each.uid: each for each in owners if each and each.suspendable}.values())


def pods_to_mark(gang: Gang) -> list[Member]:
    """Those that need the condition DisruptionTarget before their workload is suspended. An eviction sets it itself."""
    owners = {each.uid for each in workloads_to_suspend(gang) if each.needs_disruption_mark and not each.suspended}
    return [pod for pod in gang.placed if pod.controller in owners and not pod.disrupted]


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
