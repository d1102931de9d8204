"""Describes the writes that a stand-in asks for. It is called again after them, until it asks for none."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from abreast import clock
from abreast.api.objects import Raw, conditions_of, timestamp
from abreast.api.resource import Resource
from abreast.sandbox.controllers.view import Object


class Create(NamedTuple):
    resource: Resource
    body: Raw


class Patch(NamedTuple):
    target: Object
    patch: Raw
    subresource: str = ""


class SetStatus(NamedTuple):
    target: Object
    status: Raw


class Delete(NamedTuple):
    target: Object


Write = Create | Patch | SetStatus | Delete
Writes = Iterator[Write]


def stamped(template: Raw, labels: Mapping[str, str] = {}, annotations: Mapping[str, str] = {}) -> Raw:
    """Return a copy of a template, with more labels and annotations."""
    meta = template.get("metadata") or {}
    return {
        "metadata": {
            "labels": {**(meta.get("labels") or {}), **labels},
            "annotations": {**(meta.get("annotations") or {}), **annotations},
        },
        "spec": copy.deepcopy(template.get("spec") or {}),
    }


def reference(owner: Object) -> Raw:
    return {"apiVersion": owner.resource.api_version, "kind": owner.resource.kind, "name": owner.name, "uid": owner.uid}


def create(resource: Resource, owner: Object, name: str, body: Raw, *other_owners: Object) -> Create:
    owners = [reference(owner) | {"controller": True}, *map(reference, other_owners)]
    meta = body.get("metadata", {}) | {"namespace": owner.namespace, "name": name, "ownerReferences": owners}
    return Create(resource, body | {"metadata": meta})


def delete(objects: Iterable[Object | None]) -> Writes:
    return (Delete(each) for each in objects if each and not each.is_deleted)


def report(target: Object, conditions: Mapping[str, bool] = {}, **fields: object) -> Writes:
    """Update the status, if that changes it. A condition is listed only once it has been true."""
    listed = conditions_of(target.raw)
    for kind, holds in conditions.items():
        if holds != target.has(kind):
            now = timestamp(clock.now())
            listed[kind] = {
                "type": kind,
                "status": str(holds),
                "reason": kind,
                "message": "",
                "lastTransitionTime": now,
            }
    status = target.status | fields | ({"conditions": list(listed.values())} if listed else {})
    if status != target.status:
        yield SetStatus(target, status)


def suspend_job(job: Object) -> Writes:
    if not job.spec.get("suspend"):
        yield Patch(job, {"spec": {"suspend": True}})


def resume_job(job: Object, template: Raw) -> Writes:
    """Resume a Job with this merge patch of its pod template, which may change only while there is no start time."""
    if job.spec.get("suspend") and job.status.get("startTime"):
        yield Patch(job, {"status": {"startTime": None}}, "status")
    elif job.spec.get("suspend"):
        yield Patch(job, {"spec": {"suspend": False, "template": template}})
