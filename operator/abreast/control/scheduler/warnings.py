"""Finds mistakes in a gang that don't keep it from being scheduled, and turns them into warning events."""

from collections.abc import Iterable, Iterator

from abreast.api import names
from abreast.api.events import Event
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Phase, PodGroup
from abreast.api.stated_spec import declaration_error
from abreast.api.text import did_you_mean
from abreast.cluster.cache import Cache
from abreast.gang.declaration import named_queue, queue_of
from abreast.gang.health import describe_failure, first_failures
from abreast.gang.membership import Gang
from abreast.gang.messages import rejection


def warnings_of(gang: Gang, cache: Cache) -> Iterator[tuple[PodGroup | Member, Event]]:
    yield from missing_gates(gang.ungated)
    for pod in gang.pods if gang.queued and len(gang.members) < len(gang.pods) else ():
        if gang.queued and pod.gated and gang.is_foreign(pod):
            whose = f"the {gang.queued.kind.name} {gang.queued.name}"
            text = f"the gang {gang.key.name} takes only the pods of {whose}; give this one another {names.GROUP_LABEL}"
            yield pod, Event("InvalidMember", text, warning=True)
    if why := _class_ignored(gang, cache):
        yield gang.group, Event("PriorityClassIgnored", f"its pods' priority counts, since {why}", warning=True)
    if gang.rejected:
        yield gang.group, Event("MemberRejected", rejection(gang.rejected[-1]), warning=True)
    for pod in first_failures(gang.finished)[-1:]:
        if not pod.rejection:
            yield gang.group, Event("MemberFailed", describe_failure(pod), warning=True)
    for why in filter(None, (each.stop_hazard for each in gang.workloads)):
        yield gang.group, Event("StopWouldFailJob", why, warning=True)
    if why := _queue_label_ignored(gang, cache):
        yield gang.group, Event("KeyIgnored", why, warning=True)
    if why := _unknown_topology_key(gang, cache):
        yield gang.group, Event("UnknownTopologyKey", why, warning=True)
    if why := _flavor_ignored(gang, cache):
        yield gang.group, Event("FlavorIgnored", why, warning=True)
    if why := _deadline_runs(gang):
        yield gang.group, Event("DeadlineRuns", why, warning=True)
    if why := _split_owner(gang, cache):
        yield gang.group, Event("GangOfOne", why, warning=True)
    if not gang.group.made_for_minimum:
        if why := _minimum_ignored(gang):
            yield gang.group, Event("KeyIgnored", why, warning=True)
        return
    for pod in gang.members:
        if error := declaration_error(None, pod.declared_minimum):
            yield pod, Event("InvalidMember", error, warning=True)
    for why in filter(None, (each.sequential for each in gang.workloads if not gang.workload)):
        yield gang.group, Event("SequentialWorkload", f"its pods can't all start together: {why}", warning=True)


def missing_gates(pods: Iterable[Member]) -> Iterator[tuple[Member, Event]]:
    message = (
        f"created without the scheduling gate {names.GATE}, so it may start without its gang; "
        "install the webhook, or put the gate in the pod's template"
    )
    return ((pod, Event("NotGated", message, warning=True)) for pod in pods)


def _deadline_runs(gang: Gang) -> str | None:
    waits = gang.waiting and not (gang.queued or gang.placed) and gang.group.status.phase == Phase.WAITING
    timed = next((each for each in gang.workloads if each.deadline), None) if waits else None
    if timed is None or gang.group.status.reservation:
        return None
    return (
        f"the activeDeadlineSeconds of the {timed.kind.name} {timed.name} runs while its pods wait; move the label "
        f"{names.QUEUE_LABEL} from the pod template to the {timed.kind.name} itself, or use maxRuntimeSeconds instead"
    )


def _split_owner(gang: Gang, cache: Cache) -> str | None:
    """Warns if a labelled pod is a gang by itself only because Abreast does not know its owner's kind."""
    pod = gang.members[0] if gang.members else None
    if pod is None or pod.grouping != "alone" or not pod.labels.get(names.QUEUE_LABEL):
        return None
    if not pod.controller or pod.tied_by or cache.kinds.named(pod.controller_kind):
        return None
    return (
        f"Abreast does not know the kind {pod.controller_kind}, so each of its pods starts by itself; write "
        f"`minMember: N` in the pods' annotation {names.SPEC_ANNOTATION}, or describe the kind under workloads"
    )


def _flavor_ignored(gang: Gang, cache: Cache) -> str | None:
    tree = cache.queue_tree
    allowed = tree.listed_flavors(gang.spec.queue) if gang.spec.flavors else None
    for name in gang.spec.flavors:
        if name not in tree.flavors:
            return tree.no_flavor(name)
        if allowed is not None and name not in allowed:
            return f"the queue {gang.spec.queue} does not list the flavor {name}"
    return None


def _class_ignored(gang: Gang, cache: Cache) -> str | None:
    name, queue = gang.spec.priority_class_name, cache.queue_tree.specs.get(gang.spec.queue)
    if not name or queue is None or Key("", name) in cache.workload_priorities.records:
        return None
    if cache.lookups and Key("", name) not in cache.priority_classes.records:
        return f"there is no WorkloadPriorityClass or PriorityClass {name}"
    if name not in (listed := queue.priority_class_names):
        return f"the queue {gang.spec.queue} does not list {name} in priorityClassNames{did_you_mean(name, listed)}"
    return None if Key("", name) in cache.priority_classes.records else f"there is no PriorityClass {name}"


def _queue_label_ignored(gang: Gang, cache: Cache) -> str | None:
    follows_label = gang.group.made_for_minimum and not gang.group.status.reservation
    if follows_label or not gang.members or gang.members[0].declared_spec:
        return None
    named = named_queue(gang.members)
    if (
        gang.workload
        or named is None
        or gang.spec.queue == queue_of(gang.members, cache.queue_names(gang.key.namespace))
    ):
        return None
    keeps = f"the gang keeps the queue {gang.spec.queue} while it has room"
    why = keeps if gang.group.made_for_minimum else f"its PodGroup has spec.queue: {gang.spec.queue}"
    return f"Abreast ignores the label {names.QUEUE_LABEL}: {named} on its pods, since {why}"


def _minimum_ignored(gang: Gang) -> str | None:
    stated = gang.members[0].declared_minimum if gang.members and not gang.members[0].declared_spec else None
    if stated is None or stated.strip() == str(gang.spec.min_member) or gang.members[0].grouping == "alone":
        return None
    why = f"its PodGroup has spec.minMember: {gang.spec.min_member}"
    return f"Abreast ignores the annotation {names.MIN_MEMBER_ANNOTATION}: {stated[:20]} on its pods, since {why}"


def _unknown_topology_key(gang: Gang, cache: Cache) -> str | None:
    """Warns of a preferred topology key that no node has. A missing required key is in the gang's status message."""
    nodes = cache.occupancy.table
    for key in gang.spec.topology.preferred if gang.spec.topology and nodes else ():
        if nodes and not nodes.domains(key).any():
            return f"no node has the label {key}, so it has no effect{did_you_mean(key, nodes.nodes[0].labels)}"
    return None
