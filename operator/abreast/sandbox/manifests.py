"""The manifests that the sandbox applies."""

from pathlib import Path

from abreast.api.objects import Raw

GPU = "nvidia.com/gpu"


def shipped(folder: str) -> Path:
    """crds, deploy or examples: inside an installed package, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    inside = package / "manifests" / folder
    return inside if inside.is_dir() else package.parents[1] / folder


def node(name: str, resources: dict[str, str], labels: dict[str, str] | None = None) -> Raw:
    capacity = {"cpu": "64", "memory": "256Gi", "pods": "110"} | resources
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }


def gpu_nodes(count: int, gpus: int) -> list[Raw]:
    return [node(f"node-{number}", {GPU: str(gpus)} if gpus else {}) for number in range(1, count + 1)]
