"""The changes that the mutating webhook makes to a new pod. They are idempotent, so reinvocation is safe."""

import copy
from collections.abc import Collection

from abreast.api import names
from abreast.api.grouping import is_ours
from abreast.api.objects import Raw, containers_of
from abreast.api.quantity import format_amount, parse_amount
from abreast.api.requests import effective_request
from abreast.api.shape import CLAIMS, devices_in, unmodelled_in
from abreast.api.stated_spec import declaration_error, read_spec
from abreast.gang.spelling import key_mistakes


class PodRefusedError(Exception):
    """The webhook must reject the pod or the workload. The message tells the user why."""


def admit(pod: Raw, *, queued: bool = False, devices: Collection[str] = (), plans_claims: bool = True) -> list[str]:
    """Mutates the pod in place, and returns the warnings for its creator.

    `queued` is true if the pod's namespace sends every pod to a queue. `devices` names the extended resources that
    DeviceClasses serve. `plans_claims` is false if only kube-scheduler can allocate the pod's claims.
    """
    meta, spec = pod["metadata"], pod["spec"]
    if queued:
        if spec.get("nodeName"):
            raise PodRefusedError("every pod in this namespace goes through a queue, so spec.nodeName can't be set")
        if not {names.GROUP_LABEL, names.QUEUE_LABEL} & (meta.get("labels") or {}).keys():
            # An empty value means the namespace's queue.
            meta["labels"] = {**(meta.get("labels") or {}), names.QUEUE_LABEL: ""}
    labels, annotations = meta.get("labels") or {}, meta.get("annotations") or {}
    qos, warnings = labels.get(names.QOS_LABEL), key_mistakes("Pod", pod)
    if qos is None and not is_ours(labels, spec):
        return warnings
    if error := declaration_error(labels.get(names.GROUP_LABEL), annotations.get(names.MIN_MEMBER_ANNOTATION)):
        raise PodRefusedError(error)
    if error := read_spec(annotations.get(names.SPEC_ANNOTATION, ""))[1]:
        raise PodRefusedError(error)
    if qos is not None:
        spec.update(_reclaim(spec, qos))
        for container in containers_of(spec):
            if "memory" not in ((container.get("resources") or {}).get("limits") or {}):
                warning = "has no memory limit, so nothing keeps it within the reclaimed memory"
                warnings.append(f"the container {container['name']} {warning}")
    if (numa := annotations.get(names.NUMA_ANNOTATION, names.SINGLE_NUMA_NODE)) != names.SINGLE_NUMA_NODE:
        raise PodRefusedError(
            f"the annotation {names.NUMA_ANNOTATION} must be {names.SINGLE_NUMA_NODE!r}, not {numa[:40]!r}"
        )
    direct = spec.get("schedulerName") == names.SCHEDULER
    claims = CLAIMS if spec.get("resourceClaims") and not plans_claims else None
    if direct and (unmodelled := unmodelled_in(spec) or claims or devices_in(effective_request(pod), devices)):
        if not is_ours(labels, {}):
            # Once schedulerName is changed, only this label marks the pod as Abreast's.
            meta["labels"] = {**labels, names.QUEUE_LABEL: ""}
        spec["schedulerName"] = names.STOCK_SCHEDULER
        warnings.append(f"Abreast can't bind a pod that has {unmodelled}, so this one goes through kube-scheduler")
    gates = spec.get("schedulingGates") or []
    if spec.get("nodeName"):
        warnings.append("spec.nodeName is set, so Abreast can't make this pod wait for its gang")
    elif spec.get("schedulerName") != names.SCHEDULER and {"name": names.GATE} not in gates:
        spec["schedulingGates"] = [*gates, {"name": names.GATE}]
    return warnings


def _reclaim(spec: Raw, qos: str) -> Raw:
    if qos != names.QOS_RECLAIMED:
        raise PodRefusedError(f"the label {names.QOS_LABEL} must be {names.QOS_RECLAIMED!r}, not {qos!r}")
    if spec.get("resources"):
        raise PodRefusedError("a reclaimed pod can't have spec.resources: set them on its containers")
    return {kind: list(map(_move_requests, spec[kind])) for kind in ("initContainers", "containers") if spec.get(kind)}


def _move_requests(container: Raw) -> Raw:
    """Returns a copy of the container that requests reclaimed CPU and memory instead of the native resources.

    The native limits stay, so that an unmodified kubelet still caps the container.
    """
    container = copy.deepcopy(container)
    resources = container.get("resources") or {}
    requests = resources.get("requests") or {}
    for native, reclaimed in names.RECLAIMED_OF.items():
        if amount := parse_amount(native, requests.get(native, 0)):
            requests[native] = "0"  # an omitted request would default to the limit
            if reclaimed not in requests:
                requests[reclaimed] = format_amount(reclaimed, amount)
                resources.setdefault("limits", {})[reclaimed] = requests[reclaimed]
    return container
