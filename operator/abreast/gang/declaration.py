"""Reads the gang that pods declare through their labels, annotations and owners, and derives a PodGroup from that.

A PodGroup that Abreast creates in this way is called implicit.
"""

import json
import re
from collections.abc import Container, Mapping, Sequence

from abreast.api import names
from abreast.api.objects import Key, OwnerRef, Raw, is_name
from abreast.api.pod import Member
from abreast.api.podgroup import MAX_MEMBERS
from abreast.api.queue import DEFAULT_QUEUE
from abreast.gang.membership import Gang, workloads_of
from abreast.gang.patches import annotate
from abreast.workloads.kind import Workload

_MAX_OWNERS = 32  # the most owner references on an implicit PodGroup; more are added as these are deleted


def declaration_error(group: str | None, minimum: str | None) -> str | None:
    """Returns what is wrong with a pod's group label or min-member annotation, or `None` if both are valid."""
    if group is not None and not is_name(group):
        return (
            f"the label {names.GROUP_LABEL} must be the name of a PodGroup "
            f"(lower-case letters, digits, '-' and '.'), not {group!r}"
        )
    if minimum is not None and parse_size(minimum) is None:
        return (
            f"the annotation {names.MIN_MEMBER_ANNOTATION} must be a whole number "
            f"from 1 to {MAX_MEMBERS}, not {minimum[:40]!r}"
        )
    return None


def parse_size(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and 1 <= int(text) <= MAX_MEMBERS else None


def named_queue(members: Sequence[Member]) -> str | None:
    """Returns the queue in the members' labels. The newest pod wins, as a corrected template reaches pods gradually."""
    named = [(pod.created, queue) for pod in members if (queue := pod.labels.get(names.QUEUE_LABEL))]
    newest = max((created for created, _ in named), default=None)
    return min((queue for created, queue in named if created == newest), default=None)


def queue_of(members: Sequence[Member], queues: Container[str], namespace_labels: Mapping[str, str]) -> str | None:
    """Returns the queue that the members name, or else their namespace's queue.

    Pods written for another scheduler may name one of that scheduler's queues, such as a Kueue LocalQueue. Such a name
    is ignored unless Abreast has a Queue of the same name.
    """
    named = named_queue(members)
    is_foreign = named and named not in queues and members[0].declared_spec
    return named if named and not is_foreign else namespace_labels.get(names.QUEUE_LABEL)


def implicit_group(
    key: Key, members: Sequence[Member], owners: Mapping[str, Workload], queue: str | None
) -> Raw | None:
    """Returns the PodGroup to create for these pods, or `None` unless they or their owner state a size."""
    size = _declared_size(members, owners)
    if size is None or declaration_error(key.name, None):
        return None
    return {
        "apiVersion": names.API_VERSION,
        "kind": "PodGroup",
        "metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "labels": {names.IMPLICIT_LABEL: "true"},
            "annotations": {names.MIN_MEMBER_ANNOTATION: str(size), names.QUEUE_LABEL: queue or DEFAULT_QUEUE},
            "ownerReferences": [ref.to_raw() for ref in _owners(members, owners)[:_MAX_OWNERS]],
        },
        "spec": _declared_spec(members, size) | ({"queue": queue} if queue else {}),
    }


def implicit_update(gang: Gang, queues: Container[str], namespace_labels: Mapping[str, str]) -> list[Raw]:
    """Returns a JSON patch that keeps an implicit PodGroup in step with its pods, and preserves a user's own edits."""
    group, members, owners = gang.group, gang.members, gang.owners
    if group.made_for_minimum is None or group.terminating:
        return []
    patch: list[Raw] = []
    if members and not group.status.reservation:  # a gang with a reservation can't change its queue
        queue = queue_of(members, queues, namespace_labels) or DEFAULT_QUEUE
        # An annotation records the queue that Abreast last set. Without it, spec.queue may be a user's choice, so it is
        # replaced only if that queue does not exist.
        if queue != (group.made_for_queue or (queue if group.spec.queue in queues else group.spec.queue)):
            patch += [annotate(names.QUEUE_LABEL, queue), {"op": "add", "path": "/spec/queue", "value": queue}]
    size = _declared_size(members, owners)
    if size is not None:
        wanted, spec = _declared_spec(members, size), group.spec.to_raw()
        adapted = len(wanted) > 1 and any(spec.get(field) != value for field, value in wanted.items())
        if adapted or str(size) != group.made_for_minimum:
            patch.append(annotate(names.MIN_MEMBER_ANNOTATION, str(size)))
            patch += [{"op": "add", "path": f"/spec/{field}", "value": value} for field, value in wanted.items()]
    if group.owner_uids:  # no owner references means that the user has orphaned the PodGroup in order to keep it
        new = [owner for owner in _owners(members, owners) if owner.uid not in group.owner_uids]
        for owner in new[: max(_MAX_OWNERS - len(group.owner_uids), 0)]:
            patch.append({"op": "add", "path": "/metadata/ownerReferences/-", "value": owner.to_raw()})
    return patch


def _declared_spec(members: Sequence[Member], size: int) -> Raw:
    stated = (pod.declared_spec for pod in members if pod.declared_spec and pod.declared_minimum == str(size))
    return {**json.loads(min(stated, default="{}")), "minMember": size}


def _declared_size(members: Sequence[Member], owners: Mapping[str, Workload]) -> int | None:
    """Returns the size that the members or their workloads state.

    If they disagree the largest wins, so that no member starts with fewer peers than it asked for.
    """
    stated = {pod.declared_minimum for pod in members}
    if size := max(filter(None, (parse_size(text or "") for text in stated)), default=None):
        return size
    if not members or members[0].grouping not in ("owner", "job set"):
        return None
    workloads = workloads_of(members, owners)
    if members[0].grouping == "job set":
        workloads = [each for each in workloads if each.gang]
    return min(max(each.size for each in workloads), MAX_MEMBERS) or None if workloads else None


def _owners(members: Sequence[Member], owners: Mapping[str, Workload]) -> list[OwnerRef]:
    # A JobSet replaces its Jobs when it restarts, so the JobSet itself owns the PodGroup.
    if members and members[0].grouping == "job set":
        return list(dict.fromkeys(each.parent for each in workloads_of(members, owners) if each.parent))
    return list(dict.fromkeys(pod.owner or OwnerRef("v1", "Pod", pod.name, pod.uid) for pod in members))
