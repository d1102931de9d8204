"""Derives a PodGroup from a workload, or from the labels, annotations and owners of pods.

A PodGroup that Abreast creates in this way is called implicit. Its annotations record what was last derived, so a field
is rewritten only when its source changes, and a user's own edits stay.
"""

import json
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key, OwnerRef, Raw
from abreast.api.pod import Member
from abreast.api.podgroup import MAX_MEMBERS, MAX_ROLES, PodGroup
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.stated_spec import declaration_error, parse_size
from abreast.gang.membership import Gang
from abreast.gang.patches import annotate
from abreast.workloads.workload import Workload

_MAX_OWNERS = 32  # the most owner references on an implicit PodGroup; more are added as these are deleted
_FIXED_WHILE_RESERVED = ("preemptible", "revocable", "maxRuntimeSeconds")  # as the CRD demands


def named_queue(members: Sequence[Member]) -> str | None:
    """Returns the queue in the members' labels. The newest pod wins, as a corrected template reaches pods gradually."""
    named = [(pod.created, queue) for pod in members if (queue := pod.labels.get(names.QUEUE_LABEL))]
    newest = max((created for created, _ in named), default=None)
    return min((queue for created, queue in named if created == newest), default=None)


class QueueNames(NamedTuple):
    """What the name of a queue means in one namespace."""

    queues: Container[str]
    default: str | None = None  # from the namespace's label
    aliases: Mapping[str, str] = {}  # Kueue's LocalQueues


def queue_of(members: Sequence[Member], known: QueueNames, workload: Workload | None = None) -> str | None:
    """Returns the queue that the workload or the members name, or else their namespace's queue.

    A pod group that was written for another scheduler may name a queue that is unknown here. That name is ignored.
    """
    named = (workload.queue if workload else None) or named_queue(members)
    if named and named in known.aliases:
        return known.aliases[named]
    is_foreign = not workload and named and named not in known.queues and members[0].declared_spec
    return named if named and not is_foreign else known.default


def implicit_group(
    key: Key,
    members: Sequence[Member],
    owners: Mapping[str, Workload],
    queue: str | None,
    workload: Workload | None = None,
) -> Raw | None:
    """Returns the PodGroup to create, or `None` unless the workload, the pods or their owner state a size."""
    spec = _declared(members, owners, workload)
    if spec is None or declaration_error(key.name, None):
        return None
    spec, references = ({"queue": queue} if queue else {}) | spec, _owners(members, workload)
    return {
        "apiVersion": names.API_VERSION,
        "kind": "PodGroup",
        "metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "labels": {names.IMPLICIT_LABEL: "true"},
            "annotations": {
                names.MIN_MEMBER_ANNOTATION: str(spec["minMember"]),
                names.QUEUE_LABEL: spec.get("queue", DEFAULT_QUEUE),
                names.WORKLOAD_ANNOTATION: f"{references[0].kind}/{references[0].name}",
            }
            | ({names.SPEC_ANNOTATION: json.dumps(others)} if (others := _other_fields(spec)) else {}),
            "ownerReferences": [each.to_raw() for each in references[:_MAX_OWNERS]],
        },
        "spec": spec,
    }


def implicit_update(gang: Gang, known: QueueNames) -> list[Raw]:
    """Returns a JSON patch that keeps an implicit PodGroup in step with its workload or its pods."""
    group, members, workload = gang.group, gang.members, gang.workload
    if group.made_for_minimum is None or group.terminating or (workload and workload.outcome):
        return []
    spec = _declared(members, gang.owners, workload)
    patch = _spec_update(group, spec) if spec else []
    if (members or gang.queued) and not group.status.reservation:  # a gang with a reservation can't change its queue
        queue = (spec or {}).get("queue") or queue_of(members, known, workload) or DEFAULT_QUEUE
        # Without the annotation spec.queue may be a user's choice, so it is replaced only if that queue does not exist.
        if queue != (group.made_for_queue or (queue if group.spec.queue in known.queues else group.spec.queue)):
            patch += [annotate(names.QUEUE_LABEL, queue), {"op": "add", "path": "/spec/queue", "value": queue}]
    new = [each.to_raw() for each in _owners(members, workload) if each.uid not in group.owner_uids]
    if new and workload:  # it was made for an earlier workload of the same name
        return [*patch, {"op": "add", "path": "/metadata/ownerReferences", "value": new}]
    # No owner references means that the user has orphaned the PodGroup in order to keep it.
    places = max(_MAX_OWNERS - len(group.owner_uids), 0) if group.owner_uids else 0
    return patch + [{"op": "add", "path": "/metadata/ownerReferences/-", "value": each} for each in new[:places]]


def is_outdated(gang: Gang) -> bool:
    """Whether the gang's workload has changed, and its PodGroup has yet to follow."""
    spec = gang.workload and gang.group.made_for_minimum and _of_workload(gang.workload)
    return bool(spec and not gang.group.terminating and _spec_update(gang.group, spec))


def _spec_update(group: PodGroup, spec: Raw) -> list[Raw]:
    last, wanted = json.loads(group.made_for_spec or "{}"), _other_fields(spec)
    if group.status.reservation:
        wanted = {name: value for name, value in wanted.items() if name not in _FIXED_WHILE_RESERVED}
        wanted |= {name: last[name] for name in _FIXED_WHILE_RESERVED if name in last}
    patch = [annotate(names.SPEC_ANNOTATION, json.dumps(wanted))] if wanted != last else []
    for name in sorted(name for name in wanted | last if wanted.get(name) != last.get(name)):
        # Adding a field first lets it be removed whether or not it is there.
        patch.append({"op": "add", "path": f"/spec/{name}", "value": wanted.get(name)})
        patch += [{"op": "remove", "path": f"/spec/{name}"}] * (name not in wanted)
    if str(size := spec["minMember"]) != group.made_for_minimum:
        patch += [annotate(names.MIN_MEMBER_ANNOTATION, str(size))]
        patch += [{"op": "add", "path": "/spec/minMember", "value": size}]
    return patch


def _other_fields(spec: Raw) -> Raw:
    return {name: value for name, value in spec.items() if name not in ("minMember", "queue")}


def _declared(members: Sequence[Member], owners: Mapping[str, Workload], workload: Workload | None) -> Raw | None:
    return _of_workload(workload) if workload else _of_pods(members, owners)


def _of_workload(workload: Workload) -> Raw | None:
    stated, roles = workload.stated_spec, Counter[str]()
    for each in workload.pod_sets:
        roles[each.role] += each.count
    if not roles:
        return None
    size = sum(stated.get("minRoleMember", {}).values()) or roles.total()
    size = stated.get("minMember") or min(size, stated.get("maxMember", MAX_MEMBERS))
    by_role = size == roles.total() and "" not in roles and len(roles) <= MAX_ROLES
    return ({"minRoleMember": dict(sorted(roles.items()))} if by_role else {}) | stated | {"minMember": size}


def _of_pods(members: Sequence[Member], owners: Mapping[str, Workload]) -> Raw | None:
    """If the members disagree on the size the largest wins, so that none starts with fewer peers than it asked for."""
    controllers = [owners[uid] for uid in dict.fromkeys(pod.controller or "" for pod in members) if uid in owners]
    if not members or any(pod.spec_error for pod in members) or any(each.problem for each in controllers):
        return None
    is_by_owner = members[0].grouping == "owner" and bool(controllers)
    spec = json.loads(min((pod.stated_spec for pod in members if pod.stated_spec), default="{}"))
    spec |= controllers[0].stated_spec if is_by_owner else {}
    size = max(filter(None, (parse_size(text or "") for text in {pod.declared_minimum for pod in members})), default=0)
    if is_by_owner:
        most = min(spec.get("maxMember", MAX_MEMBERS), max(each.size for each in controllers))
        size = controllers[0].stated_spec.get("minMember") or size or most
    adapted = (pod.declared_spec for pod in members if pod.declared_spec and pod.declared_minimum in (None, str(size)))
    return {**json.loads(min(adapted, default="{}")), **spec, "minMember": size} if size else None


def _owners(members: Sequence[Member], workload: Workload | None) -> list[OwnerRef]:
    if workload:
        return [workload.reference]
    return list(dict.fromkeys(pod.owner or OwnerRef("v1", "Pod", pod.name, pod.uid) for pod in members))
