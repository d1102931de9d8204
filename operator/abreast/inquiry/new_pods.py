"""The pods that a workload's controller would create first, with their claims."""

import copy
from collections.abc import Iterator

from abreast.api.grouping import JOB_SET_LABEL
from abreast.api.objects import Key, OwnerRef, Raw
from abreast.api.owner import first_jobs, parse_job, parse_replicated
from abreast.api.podgroup import MAX_MEMBERS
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
        yield from _of_job_set(world, body)
    else:
        yield from _of_template(world, body)


def _of_job_set(world: WhatIf, body: Raw) -> Iterator[Raw]:
    parent = world.put("JobSet", body)
    for entry in first_jobs(body["spec"]):
        for number in range(_count(entry.get("replicas", 1), "replicas")):
            job = copy.deepcopy(entry["template"]) | {"apiVersion": "batch/v1", "kind": "Job"}
            job["metadata"] = _child_of(parent, f"{entry['name']}-{number}")
            labels = job["spec"]["template"].setdefault("metadata", {}).setdefault("labels", {})
            labels[JOB_SET_LABEL] = body["metadata"]["name"]
            yield from _of_template(world, job)


def _of_template(world: WhatIf, body: Raw) -> Iterator[Raw]:
    """For a Job, a ReplicaSet or a StatefulSet."""
    kind, namespace, spec = body["kind"], body["metadata"]["namespace"], body["spec"]
    for field in ("replicas", "parallelism", "completions"):
        _count(spec.get(field, 1), field)
    defaults = {"podManagementPolicy": "OrderedReady"} if kind == "StatefulSet" else {}
    owner = world.put(kind, body | {"spec": defaults | spec})
    for rank in range((parse_job if kind == "Job" else parse_replicated)(owner).size):
        pod = pod_of(spec["template"], namespace)
        pod["metadata"] |= _child_of(owner, str(rank))
        pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {_INDEX: str(rank)}
        for template in spec.get("volumeClaimTemplates", ()):
            name = f"{template['metadata']['name']}-{pod['metadata']['name']}"
            create_claim(world, {"metadata": {"namespace": namespace, "name": name}, "spec": template["spec"]})
            pod["spec"].setdefault("volumes", []).append({"name": name, "persistentVolumeClaim": {"claimName": name}})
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


def _count(value: object, field: str) -> int:
    if type(value) is not int or value < 0 or (field != "completions" and value > MAX_MEMBERS):
        raise ValueError(f"{field} must be a whole number from 0 to {MAX_MEMBERS}, not {value!r}")
    return value


def _child_of(owner: Raw, suffix: str) -> Raw:
    meta = owner["metadata"]
    reference = OwnerRef(owner["apiVersion"], owner["kind"], meta["name"], meta["uid"]).to_raw() | {"controller": True}
    return {"namespace": meta["namespace"], "name": f"{meta['name']}-{suffix}", "ownerReferences": [reference]}
