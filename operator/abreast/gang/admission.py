"""What the webhook does to a new pod. Doing it twice changes nothing."""

import copy
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Raw
from abreast.api.quantity import format_amount, parse_amount
from abreast.gang.declaration import declaration_error


class PodRefusedError(Exception):
    pass


class Admission(NamedTuple):
    changes: Raw  # a merge patch for the pod's spec
    warnings: list[str]


def admit(pod: Raw) -> Admission:
    meta, spec = pod["metadata"], pod["spec"]
    labels, annotations = meta.get("labels") or {}, meta.get("annotations") or {}
    group, qos = labels.get(names.GROUP_LABEL), labels.get(names.QOS_LABEL)
    admission = Admission({}, [])
    if group is None and qos is None:
        return admission
    if group is not None and (error := declaration_error(group, annotations.get(names.MIN_MEMBER_ANNOTATION))):
        raise PodRefusedError(error)
    if qos is not None:
        admission.changes.update(_reclaim(spec, qos))
        for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
            if "memory" not in ((container.get("resources") or {}).get("limits") or {}):
                warning = "has no memory limit, so nothing keeps it within the reclaimed memory"
                admission.warnings.append(f"the container {container['name']} {warning}")
    if (numa := annotations.get(names.NUMA_ANNOTATION, names.SINGLE_NUMA_NODE)) != names.SINGLE_NUMA_NODE:
        raise PodRefusedError(
            f"the annotation {names.NUMA_ANNOTATION} must be {names.SINGLE_NUMA_NODE!r}, not {numa[:40]!r}"
        )

    gates = spec.get("schedulingGates") or []
    if spec.get("nodeName"):
        admission.warnings.append("spec.nodeName is set, so Abreast can't hold this pod for its gang")
    elif {"name": names.GATE} not in gates:
        admission.changes["schedulingGates"] = [*gates, {"name": names.GATE}]
    return admission


def _reclaim(spec: Raw, qos: str) -> Raw:
    if qos != names.QOS_RECLAIMED:
        raise PodRefusedError(f"the label {names.QOS_LABEL} must be {names.QOS_RECLAIMED!r}, not {qos!r}")
    if spec.get("resources"):
        raise PodRefusedError("a reclaimed pod can't have spec.resources: set them on its containers")
    return {kind: list(map(_move_requests, spec[kind])) for kind in ("initContainers", "containers") if spec.get(kind)}


def _move_requests(container: Raw) -> Raw:
    """The native limits stay, so that a stock kubelet still caps the container."""
    container = copy.deepcopy(container)
    resources = container.get("resources") or {}
    requests = resources.get("requests") or {}
    for native, reclaimed in names.RECLAIMED_OF.items():
        if amount := parse_amount(native, requests.get(native, 0)):
            requests[native] = "0"  # left out, it would default to the limit
            if reclaimed not in requests:
                requests[reclaimed] = format_amount(reclaimed, amount)
                resources.setdefault("limits", {})[reclaimed] = requests[reclaimed]
    return container
