"""Finds and builds the manifests that the sandbox applies."""

from pathlib import Path

from abreast.api.node import HOSTNAME_LABEL
from abreast.api.objects import Raw

GPU = "nvidia.com/gpu"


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
    """Build Nodes that are all in one zone, two to a rack."""
    labels = ({"topology.kubernetes.io/zone": "zone-1", "example.com/rack": f"rack-{n // 2 + 1}"} for n in range(count))
    return [node(f"node-{n}", {GPU: str(gpus)} if gpus else {}, each) for n, each in enumerate(labels, 1)]
