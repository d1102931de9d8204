"""The policies that come with Abreast, for ordering, admission and protection from eviction."""

from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime, timedelta

from abreast.api.flavor import NO_FLAVOR
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount, is_extended
from abreast.api.scope import flavor_scope, scope_of, scoped, within
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent, reads_nothing_more
from abreast.placement.policy import GUARANTEED, OVER_DESERVED, Context, Headroom, Policy
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.snapshot import Snapshot


class BuiltInPolicy(Policy):
    """Hints for policies that depend only on the queues and their usage.

    Whether `headroom` gives a preemptible gang any limit must depend on its queue alone, since that is remembered.
    `MinRuntime` depends on the time too, but needs no retry because its `protects` returns the deadline.
    """

    signature = reads_nothing_more

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.QUEUE

    def retry_at(self, gang: Demand, now: datetime) -> None:
        return None


class Priority(BuiltInPolicy):
    """Puts the queue, gang or member with the highest priority first."""

    def queue_key(self, queue: str, context: Context) -> float:
        return -context.shares.tree.specs[queue].priority

    def gang_key(self, gang: Demand, context: Context) -> float:
        return -gang.priority

    def member_key(self, pod: Member) -> float:
        return -pod.priority


class Share(BuiltInPolicy):
    """Dominant resource fairness: the queue or gang with the smallest share of its dominant resource goes first."""

    def queue_key(self, queue: str, context: Context) -> float:
        return context.shares.share_over_time(queue)

    def gang_key(self, gang: Demand, context: Context) -> float:
        if not gang.placed or (admitted := context.tenancy.admitted_gangs.get(gang.key)) is None:
            return 0
        return max(amount / max(context.shares.capacity.get(name, 0), 1) for name, amount in admitted.total.items())


class Replacements(BuiltInPolicy):
    """Puts first the running gangs that must replace lost members."""

    def gang_key(self, gang: Demand, context: Context) -> float:
        return not gang.replacing


class Users(BuiltInPolicy):
    """Lets users take turns among the gangs that the policies before this one find equal. `Line` does that."""

    def gang_key(self, gang: Demand, context: Context) -> float:
        return 0


class Age(BuiltInPolicy):
    """Puts the oldest gang or member first."""

    def gang_key(self, gang: Demand, context: Context) -> float:
        return gang.since.timestamp()

    def member_key(self, pod: Member) -> float:
        return pod.created.timestamp()


class QueueState(BuiltInPolicy):
    """Refuses a gang whose queue has children, is closed, or is under a closed queue."""

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        tree, queue = context.shares.tree, gang.spec.queue
        if tree.children[queue]:
            return Cause(reason="QueueNotLeaf", message=f"the queue {queue} has children, and only they take gangs")
        return tree.closure(queue)


class NamespaceRule(BuiltInPolicy):
    """Refuses a gang whose namespace does not match the `namespaceSelector` of its queue or of an ancestor."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.QUEUE | ClusterEvent.NAMESPACE

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable:
        return gang.key.namespace

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        namespace = gang.key.namespace
        if name := context.shares.tree.refusing(gang.spec.queue, context.namespaces.get(namespace, {})):
            return Cause(reason="NamespaceNotAllowed", message=f"the queue {name} is not for the namespace {namespace}")
        return None


class Capability(BuiltInPolicy):
    """Keeps the gang's queue and its ancestors within their `capability`, the hard limit on their usage."""

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        shares = context.shares
        for queue in shares.tree.paths[gang.spec.queue]:
            for name, most in shares.tree.capability[queue].items():
                used, slack = shares.allocated[queue][name], shares.rounding(queue, name, gang.appetite)
                shown = most if used > most and _is_changing_hands(queue, context) else used
                limit = f"{queue} uses {format_amount(name, shown)} of its capability of {format_amount(name, most)}"
                yield Headroom(name, most + slack - used, "OverCapability", limit, most + slack, queue)
        # A gang that runs stays where it is when a list changes, but it must not grow there.
        listed = shares.tree.listed_flavors(gang.spec.queue) if gang.started and shares.tree.flavors else None
        for flavor in {*shares.tree.flavors, NO_FLAVOR}.difference(listed) if listed is not None else ():
            for name in within(flavor_scope(flavor), gang.appetite):
                if flavor or is_extended(name):
                    limit = f"{gang.spec.queue} does not list the flavor of"
                    yield Headroom(scoped(name, flavor_scope(flavor)), 0, "OverCapability", limit)


def _is_changing_hands(queue: str, context: Context) -> bool:
    """Whether the queue may be charged twice for some room: for a preemptor and its victims, or a gang that moves."""
    passing = (each for each in context.tenancy.unsettled.values() if each.awaited or each.moved_from)
    return any(queue in context.shares.tree.paths.get(each.spec.queue, ()) for each in passing)


class Guarantee(BuiltInPolicy):
    """Keeps a gang from taking capacity that is guaranteed to other queues, even while they don't use it."""

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        shares, queue = context.shares, gang.spec.queue
        for name in shares.tree.limited_by_guarantees(queue):
            if not scope_of(name) or shares.tree.reach.get(queue, {}).get(name, 1):
                left = shares.guarantee_headroom(queue, name, gang.appetite)
                ever = shares.when_empty.guarantee_headroom(queue, name, gang.appetite)
                more = format_amount(name, int(left))
                limit = f"{queue} must leave other queues their guarantees, so it can take only {more} more"
                yield Headroom(name, left, GUARANTEED, limit, ever)


class Preemptible(BuiltInPolicy):
    """Protects non-preemptible gangs from eviction, and in return keeps them within their queue's entitlement."""

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        if gang.spec.preemptible:
            return
        shares, queue = context.shares, gang.spec.queue
        names = shares.contested(gang.appetite)
        # What another queue deserves in a flavor must stay reclaimable, however this one's share is measured.
        others = [each for each in shares.tree.paths if each not in shares.tree.paths[queue]]
        stated = (name for name in filter(scope_of, names) if any(name in shares.tree.stated[each] for each in others))
        for name in dict.fromkeys([*shares.measures(queue, names), *stated]):
            used, most = shares.unpreemptible[queue][name], int(shares.entitled_to(queue).get(name, 0))
            shown = format_amount(name, used)
            limit = f"{queue} lets only preemptible gangs borrow; non-preemptible ones use {shown} of its deserved"
            limit, slack = f"{limit} {format_amount(name, most)}", shares.rounding(queue, name, gang.appetite)
            yield Headroom(name, most + slack - used, OVER_DESERVED, limit, when_empty=most + slack)

    def protects(self, pods: Sequence[Pod], admitted: AdmittedGang | None, context: Context) -> bool:
        return admitted is not None and not admitted.spec.preemptible


class SystemPods(BuiltInPolicy):
    """Protects pods in kube-system, and pods with a system-critical priority class, from eviction."""

    def protects(self, pods: Sequence[Pod], admitted: AdmittedGang | None, context: Context) -> bool:
        classes = ("system-cluster-critical", "system-node-critical")
        namespaces = [admitted.key.namespace] if admitted else [pod.namespace for pod in pods]
        return "kube-system" in namespaces or any(pod.priority_class in classes for pod in pods)


class MinRuntime(BuiltInPolicy):
    """Protects a gang from eviction for its `minRuntimeSeconds`, up to its queues' `maxProtectionSeconds`."""

    def protects(self, pods: Sequence[Pod], admitted: AdmittedGang | None, context: Context) -> bool | datetime:
        if admitted is None or admitted.running_since is None or not admitted.spec.min_runtime_seconds:
            return False
        tree, queue = context.shares.tree, admitted.spec.queue
        specs = [tree.specs[each] for each in tree.paths.get(queue, [queue]) if each in tree.specs]
        limits = [spec.max_protection_seconds for spec in specs] or [0]  # a deleted queue grants no protection
        until = admitted.running_since + timedelta(seconds=min([admitted.spec.min_runtime_seconds, *limits]))
        return until if until > context.now else False


BUILT_IN: dict[str, type[Policy]] = {"Namespaces": NamespaceRule} | {
    each.__name__: each
    for each in (
        Priority,
        Share,
        Replacements,
        Users,
        Age,
        QueueState,
        Capability,
        Guarantee,
        Preemptible,
        SystemPods,
        MinRuntime,
    )
}
