"""An API server in memory: versions, guards, patches, subresources, watches and the garbage collector.

It has no schemas, quotas or disruption budgets. Tests that depend on those run on the real control plane.
"""

import itertools
import re
from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

import json_merge_patch
import jsonpatch
import orjson

from abreast import clock
from abreast.api.objects import timestamp
from tests.e2e.api import ApiError

_PATH = re.compile(
    r"/apis?/(?:([^/]+\.[^/]+|batch|apps|policy)/)?[^/]+(?:/namespaces/([^/]+)(?=/))?/([^/]+)/?([^/]*)/?(.*)"
)
_CREATED_WITH_STATUS = ("nodes", "persistentvolumes")


class Request(NamedTuple):
    method: str
    resource: str  # such as pods, or podgroups.abreast.dev
    namespace: str
    name: str
    subresource: str
    body: object = None

    @classmethod
    def parse(cls, method, path, body=None):
        group, namespace, plural, name, subresource = _PATH.fullmatch(path).groups()
        name = name or (body["metadata"]["name"] if method == "POST" else "")
        return cls(method, f"{plural}.{group}" if group else plural, namespace or "", name, subresource, body)


def copy_of(value):
    return orjson.loads(orjson.dumps(value))


def put_condition(status, condition):
    status["conditions"] = [
        *(each for each in status.get("conditions", []) if each["type"] != condition["type"]),
        condition,
    ]


def bound_status():
    return {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(clock.now())}]}


class ApiServer:
    def __init__(self):
        self.objects = defaultdict(dict)  # by resource, then namespace and name. Nobody may change one in place
        self.history = defaultdict(list)  # by resource: every watch event
        self.watchers = defaultdict(list)  # by resource: functions that are given each watch event
        self.webhook = lambda pod: None
        self.workload_webhook = lambda body, old: None
        self.user = ""  # whom the webhook is told that requests come from
        self.version, self._uids = 1, itertools.count(1)

    def all(self, resource):
        return [each for _, each in sorted(self.objects[resource].items())]

    def handle(self, request, query=(), content=""):
        request, query = request._replace(body=copy_of(request.body)), dict(query)
        if request.method == "POST" and not request.subresource:
            return copy_of(self._create(request, dry_run="dryRun" in query))
        if not request.name:
            items = [each for each in self.all(request.resource) if _is_selected(each, request.namespace, query)]
            for each in items if request.method == "DELETE" else ():
                self.delete(request.resource, each, query)
            return copy_of({"metadata": {"resourceVersion": str(self.version)}, "items": items})
        if (old := self.objects[request.resource].get((request.namespace, request.name))) is None:
            raise ApiError(404, f"{request.resource} {request.name} not found")
        match request.method, request.subresource:
            case "PATCH", _:
                return copy_of(self._patch(request, old, content))
            case "DELETE", _:
                return copy_of(self.delete(request.resource, old, query | (request.body or {})))
            case "POST", "binding":
                self._bind(old, request.body)
            case "POST", "eviction":
                self._evict(old, request.body.get("deleteOptions", {}))
        return copy_of(old)

    def change(self, resource, old, patch):
        """A merge patch with no guard, as the other components make."""
        return self._store(resource, old, json_merge_patch.merge(copy_of(old), patch))

    def delete(self, resource, old, options=()):
        options = dict(options)
        _check_guards(old, options.get("preconditions", {}))
        is_running = (
            resource == "pods" and "nodeName" in old["spec"] and old["status"]["phase"] in ("Pending", "Running")
        )
        grace = (
            options.get("gracePeriodSeconds", old["spec"].get("terminationGracePeriodSeconds", 30)) if is_running else 0
        )
        if grace:
            ends = timestamp(clock.now() + timedelta(seconds=grace))
            meta = {"deletionTimestamp": ends, "deletionGracePeriodSeconds": grace} | old["metadata"]
            if grace < meta["deletionGracePeriodSeconds"]:
                meta |= {"deletionTimestamp": ends, "deletionGracePeriodSeconds": grace}
            return self.change(resource, old, {"metadata": meta})
        del self.objects[resource][_key(old)]
        self._announce(resource, "DELETED", copy_of(old))
        self._collect_garbage(old["metadata"]["uid"])
        return old

    def _create(self, request, *, dry_run):
        body = request.body
        body["metadata"] |= {
            "uid": f"{next(self._uids):08x}-uid",
            "creationTimestamp": timestamp(clock.now()),
            "generation": 1,
        }
        body["metadata"].pop("namespace", None)
        body["metadata"] |= {"namespace": request.namespace} if request.namespace else {}
        if _key(body) in self.objects[request.resource]:
            raise ApiError(409, f"{request.resource} {request.name} already exists")
        if request.resource not in _CREATED_WITH_STATUS:
            body.pop("status", None)
        if request.resource == "pods":
            self._complete_pod(body)
        if request.resource == "jobs.batch":
            body["spec"].setdefault("suspend", False)
        self.workload_webhook(body, None)
        return body if dry_run else self._store(request.resource, None, body)

    def _complete_pod(self, pod):
        spec = pod["spec"] = {"schedulerName": "default-scheduler"} | {
            k: v for k, v in pod["spec"].items() if v is not None
        }
        for container in spec["containers"]:
            resources = container.setdefault("resources", {})
            resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        known = self.objects["priorityclasses.scheduling.k8s.io"].get(("", spec.get("priorityClassName")), {})
        spec |= {
            "priority": known.get("value", 0),
            "preemptionPolicy": known.get("preemptionPolicy", "PreemptLowerPriority"),
        }
        self.webhook(pod)
        is_limited = all({"cpu", "memory"} <= each["resources"].get("limits", {}).keys() for each in spec["containers"])
        pod["status"] = {"phase": "Pending", "qosClass": "Guaranteed" if is_limited else "Burstable"}

    def _patch(self, request, old, content):
        if "json-patch" in content:
            try:
                new = jsonpatch.apply_patch(copy_of(old), request.body, in_place=True)
            except jsonpatch.JsonPatchException as error:
                _check_guards(
                    old, {each["path"].removeprefix("/metadata/"): each.get("value") for each in request.body}
                )
                raise ApiError(422, str(error)) from error
        else:
            conditions = request.body["status"].pop("conditions", []) if "strategic" in content else []
            new = json_merge_patch.merge(copy_of(old), request.body)
            for each in conditions:
                put_condition(new["status"], each)
        _check_guards(old, new["metadata"])
        if not request.subresource:
            self.workload_webhook(new, old)
        kept = "spec" if request.subresource == "status" else "status"
        new.pop(kept, None)
        return self._store(request.resource, old, new | ({kept: copy_of(old[kept])} if kept in old else {}))

    def _bind(self, pod, binding):
        _check_guards(pod, binding["metadata"])
        if "nodeName" in pod["spec"] or pod["spec"].get("schedulingGates"):
            raise ApiError(409, "the pod has a node or a gate")
        notes = binding["metadata"].get("annotations", {})
        patch = {"metadata": {"annotations": notes}, "spec": {"nodeName": binding["target"]["name"]}}
        self.change("pods", pod, patch | {"status": bound_status()})

    def _evict(self, pod, options):
        _check_guards(pod, options.get("preconditions", {}))
        if "dryRun" not in options:
            marked = copy_of(pod)
            put_condition(
                marked["status"], {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            )
            self.delete("pods", self._store("pods", pod, marked))

    def _collect_garbage(self, uid):
        for resource in list(self.objects):
            for each in self.all(resource):
                owners = each["metadata"].get("ownerReferences", [])
                others = [owner for owner in owners if owner["uid"] != uid]
                if others == owners or _key(each) not in self.objects[resource]:
                    continue
                if others:
                    self.change(resource, each, {"metadata": {"ownerReferences": others}})
                else:
                    self.delete(resource, each)

    def _store(self, resource, old, new):
        if new == old:
            return old
        if old and new.get("spec") != old.get("spec"):
            new["metadata"]["generation"] += 1
        self.objects[resource][_key(new)] = new
        self._announce(resource, "MODIFIED" if old else "ADDED", new)
        return new

    def _announce(self, resource, kind, body):
        self.version += 1
        body["metadata"]["resourceVersion"] = str(self.version)
        self.history[resource].append(event := {"type": kind, "object": body})
        for watcher in self.watchers[resource]:
            watcher(event)


def _key(body):
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]


def _check_guards(old, guards):
    if any(guards.get(field, old["metadata"][field]) != old["metadata"][field] for field in ("uid", "resourceVersion")):
        raise ApiError(409, "the object has been modified")


def _is_selected(body, namespace, query):
    """Selectors of the forms `a=b` and `a!=b`."""

    def field(path):
        value = body
        for part in path.split("."):
            value = value.get(part, {})
        return value or ""

    readers = {"labelSelector": (body["metadata"].get("labels") or {}).get, "fieldSelector": field}
    terms = (
        (read, *re.split("(!?=)", term))
        for name, read in readers.items()
        if name in query
        for term in query[name].split(",")
    )
    return namespace in ("", _key(body)[0]) and all(
        (read(key) == value) == (sign == "=") for read, key, sign, value in terms
    )
