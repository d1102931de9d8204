"""The pods that a workload's controller would create first, as the API server would admit them."""

import copy
from collections.abc import Iterator

from abreast.api.grouping import JOB_SET_LABEL
from abreast.api.objects import Key, OwnerRef, Raw
from abreast.api.owner import parse_job, parse_replicated
from abreast.api.podgroup import MAX_MEMBERS
from abreast.api.quantity import parse_milli
from abreast.api.templates import pod_of
from abreast.inquiry.what_if import WhatIf

WORKLOADS = {
    ("v1", "Pod"),
    *(("batch/v1", kind) for kind in ("Job", "CronJob")),
    *(("apps/v1", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet")),
    ("jobset.x-k8s.io/v1alpha2", "JobSet"),
}
_INDEX = "apps.kubernetes.io/pod-index"


def create_workload(world: WhatIf, body: Raw) -> Iterator[Raw]:
    """Puts it and its claims into the world, and yields its pods, which are not in it yet."""
    kind, meta, spec = body["kind"], body["metadata"], body["spec"]
    if kind == "Pod":
        yield pod_of(body, meta["namespace"])
    elif kind == "CronJob":
        yield from create_workload(
            world, {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": spec["jobTemplate"]["spec"]}
        )
    elif kind == "Deployment":
        yield from create_workload(world, body | {"kind": "ReplicaSet"})
    elif kind == "JobSet":
        parent, in_order = (
            world.put(kind, body),
            (spec.get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder",
        )
        for entry in (each for each in spec["replicatedJobs"][: 1 if in_order else None] if not each.get("dependsOn")):
            for number in range(_count(entry.get("replicas", 1), "replicas")):
                job = copy.deepcopy(entry["template"]) | {"apiVersion": "batch/v1", "kind": "Job"}
                job["metadata"] = _child_of(parent, f"{entry['name']}-{number}")
                job["spec"]["template"].setdefault("metadata", {}).setdefault("labels", {})[JOB_SET_LABEL] = meta[
                    "name"
                ]
                yield from create_workload(world, job)
    else:
        for field in ("replicas", "parallelism", "completions"):
            _count(spec.get(field, 1), field)
        defaults = {"podManagementPolicy": "OrderedReady"} if kind == "StatefulSet" else {}
        owner = world.put(kind, body | {"spec": defaults | spec})
        for rank in range((parse_job if kind == "Job" else parse_replicated)(owner).size):
            pod = pod_of(spec["template"], meta["namespace"])
            pod["metadata"] |= _child_of(owner, str(rank))
            pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {_INDEX: str(rank)}
            for template in spec.get("volumeClaimTemplates", ()):
                name = f"{template['metadata']['name']}-{pod['metadata']['name']}"
                create_claim(
                    world, {"metadata": {"namespace": meta["namespace"], "name": name}, "spec": template["spec"]}
                )
                pod["spec"].setdefault("volumes", []).append(
                    {"name": name, "persistentVolumeClaim": {"claimName": name}}
                )
            yield pod


def create_claim(world: WhatIf, claim: Raw) -> None:
    """One that exists is kept. A new one that would get its volume at once is taken to get it where it is needed."""
    if Key(claim["metadata"]["namespace"], claim["metadata"]["name"]) in world.cache.claims.records:
        return
    classes = world.dump.objects.get("StorageClass", ())
    marked = (
        each
        for each in classes
        if each["metadata"].get("annotations", {}).get("storageclass.kubernetes.io/is-default-class") == "true"
    )
    name = claim["spec"].get("storageClassName", next((each["metadata"]["name"] for each in marked), ""))
    known = world.raw("StorageClass", Key("", name))
    if known and known.get("volumeBindingMode") != "WaitForFirstConsumer":
        name = f"{name}.later"
        world.put("StorageClass", known | {"metadata": {"name": name}, "volumeBindingMode": "WaitForFirstConsumer"})
    world.put("PersistentVolumeClaim", claim | {"spec": claim["spec"] | {"storageClassName": name}})


def create_pod(world: WhatIf, pod: Raw) -> Raw:
    """With the claims of its ephemeral volumes."""
    created = world.put("Pod", pod)
    for volume in (each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each):
        meta = _child_of(created | {"apiVersion": "v1", "kind": "Pod"}, volume["name"])
        create_claim(world, {"metadata": meta, "spec": volume["ephemeral"]["volumeClaimTemplate"]["spec"]})
    return created


def apply_defaults(world: WhatIf, pod: Raw) -> None:
    """What the API server's own admission plugins add."""
    meta, spec, objects = pod["metadata"], pod["spec"], world.dump.objects
    for what, texts in (
        ("label", meta.get("labels")),
        ("annotation", meta.get("annotations")),
        ("nodeSelector", spec.get("nodeSelector")),
    ):
        for key, value in (texts or {}).items():
            if not isinstance(value, str):
                raise ValueError(f"the {what} {key} must be a string, so put {value!r} in quotes")
    ranges = (each for each in objects.get("LimitRange", ()) if each["metadata"]["namespace"] == meta["namespace"])
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    for limit in (limit for each in ranges for limit in each["spec"]["limits"] if limit["type"] == "Container"):
        for resources in (container.setdefault("resources", {}) for container in containers):
            for field, default in (("requests", "defaultRequest"), ("limits", "default")):
                resources[field] = limit.get(default, {}) | resources.get(field, {})
    amounts = [container.get("resources", {}) for container in containers]
    if all(
        name in each.get("limits", {}) and parse_milli(each["limits"][name]) == parse_milli(each["requests"][name])
        for each in amounts
        for name in ("cpu", "memory")
    ):
        pod["status"] = {"qosClass": "Guaranteed"}

    fallback = next(
        (each["metadata"]["name"] for each in objects.get("PriorityClass", ()) if each.get("globalDefault")), None
    )
    if name := spec.get("priorityClassName", fallback):
        if (known := world.raw("PriorityClass", Key("", name))) is None:
            raise ValueError(f"there is no PriorityClass {name}")
        spec |= {
            "priorityClassName": name,
            "priority": known["value"],
            "preemptionPolicy": known.get("preemptionPolicy"),
        }
    if name := spec.get("runtimeClassName"):
        if (
            known := next((each for each in objects.get("RuntimeClass", ()) if each["metadata"]["name"] == name), None)
        ) is None:
            raise ValueError(f"there is no RuntimeClass {name}")
        spec["overhead"] = known.get("overhead", {}).get("podFixed")
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | known.get("scheduling", {}).get("nodeSelector", {})
        spec["tolerations"] = spec.get("tolerations", []) + known.get("scheduling", {}).get("tolerations", [])


def _count(value: object, field: str) -> int:
    if type(value) is not int or value < 0 or (field != "completions" and value > MAX_MEMBERS):
        raise ValueError(f"{field} must be a whole number from 0 to {MAX_MEMBERS}, not {value!r}")
    return value


def _child_of(owner: Raw, suffix: str) -> Raw:
    meta = owner["metadata"]
    reference = OwnerRef(owner["apiVersion"], owner["kind"], meta["name"], meta["uid"]).to_raw() | {"controller": True}
    return {"namespace": meta["namespace"], "name": f"{meta['name']}-{suffix}", "ownerReferences": [reference]}
