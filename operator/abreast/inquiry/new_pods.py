"""Simulates the first pods that a workload's controller would create, with their PersistentVolumeClaims."""

from collections.abc import Callable, Iterator

from abreast.api.objects import Key, Raw
from abreast.api.templates import pod_of
from abreast.inquiry.what_if import WhatIf
from abreast.workloads.templates import child_metadata
from abreast.workloads.workload import Workload


def makes_pods(world: WhatIf, body: Raw) -> bool:
    which = body["apiVersion"], body["kind"]
    return which == ("v1", "Pod") or bool(world.cache.kinds.find(*which))


def create_workload(world: WhatIf, body: Raw, admit: Callable[[Raw], None]) -> Iterator[Raw | Workload]:
    """Add a workload, its child workloads and their PVCs to the simulated cluster. `admit` is the webhook.

    Yields the pods without adding them, and each workload that is queued and so has none.
    """
    kinds = world.cache.kinds
    if kind := kinds.find(body["apiVersion"], body["kind"]):
        admit(body := kind.with_defaults(body))
        if kind.watched:
            body = world.put(name := kinds.unique_name(kind.resource), body)
            if (
                problem := world.problem_with(name, body)
                or (record := world.cache.owners[body["metadata"]["uid"]]).problem
            ):
                raise ValueError(problem)
            if record.queued:
                if child := kind.waiting_child(body, world.reference):
                    child_kind = kinds.named(child["kind"])[0]
                    world.put(child_kind.name, child_kind.with_defaults(child))
                yield record
                return
        for child in kind.first_children(body):
            yield from create_workload(world, child, admit)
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
    classes = world.cache.storage_classes
    default = min((each.name for each in classes.records.values() if each.is_default), default="")
    known = classes.records.get(Key("", name := claim["spec"].get("storageClassName", default)))
    if known and not known.waits_for_consumer:
        later = world.copy_of(known, name := f"{name}.later", waits_for_consumer=True, is_default=False)
        classes.suppose(later.key, later)
    world.put("PersistentVolumeClaim", claim | {"spec": claim["spec"] | {"storageClassName": name}})


def create_pod(world: WhatIf, pod: Raw) -> Raw:
    """Add a pod to the simulated cluster, with the PVCs of its ephemeral volumes and its own ResourceClaims."""
    namespace, made, templates = pod["metadata"]["namespace"], [], world.cache.claim_templates.records
    for each in pod["spec"].get("resourceClaims", ()):
        if template := templates.get(Key(namespace, each.get("resourceClaimTemplateName", ""))):
            claim = world.copy_of(template, f"{pod['metadata']['name']}-{each['name']}-new")
            world.cache.resource_claims.suppose(claim.key, claim)
            made.append({"name": each["name"], "resourceClaimName": claim.name})
    created = world.put("Pod", pod | {"status": pod.get("status", {}) | {"resourceClaimStatuses": made}})
    for volume in (each for each in pod["spec"].get("volumes", ()) if "ephemeral" in each):
        meta = child_metadata(created | {"apiVersion": "v1", "kind": "Pod"}, volume["name"])
        create_claim(world, {"metadata": meta, "spec": volume["ephemeral"]["volumeClaimTemplate"]["spec"]})
    return created
