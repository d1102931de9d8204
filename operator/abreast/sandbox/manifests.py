"""Finds and builds the manifests that the sandbox applies."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.api.node import HOSTNAME_LABEL
from abreast.api.objects import Raw

GPU = "nvidia.com/gpu"
MODEL_LABEL = "nvidia.com/gpu.product"
DRIVER = "gpu.nvidia.com"  # also the name of its DeviceClass
_DRA = "resource.k8s.io/v1"


class NodePool(NamedTuple):
    model: str  # empty for nodes with no label for it
    nodes: int
    gpus: int  # on each


def shipped(folder: str) -> Path:
    """Return the path of chart, crds, deploy or examples, inside the installed package or at the top of a checkout."""
    package = Path(__file__).parents[1]
    inside = package / "manifests" / folder
    return inside if inside.is_dir() else package.parents[1] / folder


def node(name: str, resources: dict[str, str], labels: dict[str, str] | None = None) -> Raw:
    capacity = {"cpu": "64", "memory": "256Gi", "pods": "110"} | resources
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME_LABEL: name} | (labels or {})},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }


def gpu_nodes(count: int, gpus: int) -> list[Raw]:
    return list(node_pools([NodePool("", count, gpus)]))


def node_pools(pools: Sequence[NodePool], *, as_devices: bool = False, nodes_in_rack: int = 2) -> Iterator[Raw]:
    """Build Nodes that are all in one zone, in racks. With `as_devices`, their GPUs are in ResourceSlices."""
    racks = 0
    if as_devices:
        is_gpu = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
        spec = {"selectors": [{"cel": {"expression": is_gpu}}], "extendedResourceName": GPU}
        yield {"apiVersion": _DRA, "kind": "DeviceClass", "metadata": {"name": DRIVER}, "spec": spec}
    for model, count, gpus in pools:
        for number in range(count):
            name, racks = f"{model.lower() or 'node'}-{number + 1}", racks + (number % nodes_in_rack == 0)
            labels = {"topology.kubernetes.io/zone": "zone-1", "example.com/rack": f"rack-{racks}"}
            labels |= {MODEL_LABEL: model} if model and gpus else {}
            yield node(name, {GPU: str(gpus)} if gpus and not as_devices else {}, labels)
            if gpus and as_devices:
                yield _slice(name, model or "Simulated", gpus)


def _slice(node_name: str, model: str, gpus: int) -> Raw:
    """The attributes have the names that NVIDIA's driver gives them. Each four GPUs share a PCIe root."""
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "type": {"string": "gpu"},
                "index": {"int": index},
                "productName": {"string": model},
                "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{index // 4:02x}"},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(gpus)
    ]
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "nodeName": node_name, "pool": pool, "devices": devices}
    return {"apiVersion": _DRA, "kind": "ResourceSlice", "metadata": {"name": f"{node_name}-{DRIVER}"}, "spec": spec}
