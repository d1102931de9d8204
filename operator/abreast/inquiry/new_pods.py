"""Simulates the first pods that a workload's controller would create, with their PersistentVolumeClaims."""

from collections.abc import Iterator

from abreast.api.objects import Key, Raw
from abreast.api.templates import pod_of
from abreast.inquiry.what_if import WhatIf
from abreast.workloads.registry import find_kind
from abreast.workloads.templates import child_metadata


def makes_pods(body: Raw) -> bool:
    return (body["apiVersion"], body["kind"]) == ("v1", "Pod") or bool(find_kind(body["apiVersion"], body["kind"]))


def create_workload(world: WhatIf, body: Raw) -> Iterator[Raw]:
    """Add a workload, its child workloads and their PVCs to the simulated cluster.

    Yields the pods without adding them.
    """
    if kind := find_kind(body["apiVersion"], body["kind"]):
        body = kind.with_defaults(body)
        for child in kind.first_children(world.put(kind.name, body) if kind.watched else body):
            yield from create_workload(world, child)
    elif body["kind"] == "PersistentVolumeClaim":
        create_claim(world, body)
    else:
        yield pod_of(body, body["metadata"]["namespace"])


def create_claim(world: WhatIf, claim: Raw) -> None:
    """Add a PVC unless it already exists.

    A new PVC with Immediate binding is treated as WaitForFirstConsumer, which assumes that its volume would be
    provisioned where the pod needs it.
    """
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
    """Add a pod to the simulated cluster, with the PVCs of its ephemeral volumes."""
    created = world.put("Pod", pod)
    for volume in (each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each):
        meta = child_metadata(created | {"apiVersion": "v1", "kind": "Pod"}, volume["name"])
        create_claim(world, {"metadata": meta, "spec": volume["ephemeral"]["volumeClaimTemplate"]["spec"]})
    return created
