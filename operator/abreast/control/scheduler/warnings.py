"""Finds mistakes in a gang that don't keep it from being scheduled, and turns them into warning events."""

from collections.abc import Iterable, Iterator

from abreast.api import names
from abreast.api.events import Event
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroup
from abreast.cluster.cache import Cache
from abreast.gang.declaration import declaration_error, named_queue
from abreast.gang.membership import Gang
from abreast.gang.messages import rejection
from abreast.gang.spelling import did_you_mean


def warnings_of(gang: Gang, cache: Cache) -> Iterator[tuple[PodGroup | Member, Event]]:
    yield from missing_gates(gang.ungated)
    if why := _class_ignored(gang, cache):
        yield gang.group, Event("PriorityClassIgnored", f"its pods' priority counts, since {why}", warning=True)
    if gang.rejected:
        yield gang.group, Event("MemberRejected", rejection(gang.rejected[-1]), warning=True)
    for why in filter(None, (each.stop_hazard for each in gang.workloads)):
        yield gang.group, Event("StopWouldFailJob", why, warning=True)
    if why := _queue_label_ignored(gang):
        yield gang.group, Event("KeyIgnored", why, warning=True)
    if why := _unknown_topology_key(gang, cache):
        yield gang.group, Event("UnknownTopologyKey", why, warning=True)
    if not gang.group.made_for_minimum:
        if why := _minimum_ignored(gang):
            yield gang.group, Event("KeyIgnored", why, warning=True)
        return
    for pod in gang.members:
        if error := declaration_error(None, pod.declared_minimum):
            yield pod, Event("InvalidMember", error, warning=True)
    for why in filter(None, (each.sequential for each in gang.workloads)):
        yield gang.group, Event("SequentialWorkload", f"its pods can't all start together: {why}", warning=True)


def missing_gates(pods: Iterable[Member]) -> Iterator[tuple[Member, Event]]:
    message = (
        f"created without the scheduling gate {names.GATE}, so it may start without its gang; "
        "install the webhook, or put the gate in the pod's template"
    )
    return ((pod, Event("NotGated", message, warning=True)) for pod in pods)


def _class_ignored(gang: Gang, cache: Cache) -> str | None:
    name, queue = gang.spec.priority_class_name, cache.queue_tree.specs.get(gang.spec.queue)
    if not name or queue is None:
        return None
    if name not in (listed := queue.priority_class_names):
        return f"the queue {gang.spec.queue} does not list {name} in priorityClassNames{did_you_mean(name, listed)}"
    return None if Key("", name) in cache.priority_classes.records else f"there is no PriorityClass {name}"


def _queue_label_ignored(gang: Gang) -> str | None:
    follows_label = gang.group.made_for_minimum and not gang.group.status.reservation
    if follows_label or not gang.members or gang.members[0].declared_spec:
        return None
    if (named := named_queue(gang.members)) in (None, gang.spec.queue):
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
