"""The nodes and pods of the benchmarks. A pod is about as large as a Job's."""

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.manifests import GPU, node

NAMESPACE = "default"
RACK = "example.com/rack"
_NODES_PER_RACK = 40
_DRIVER = "gpu.nvidia.com"


def gpu_node(number: int, gpus: int = 8, **labels: str) -> Raw:
    where = {RACK: f"rack-{number // _NODES_PER_RACK}", "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    return node(f"node-{number:05}", {GPU: str(gpus)} if gpus else {}, where | labels)


def device_class() -> Raw:
    expression = f"device.driver == '{_DRIVER}' && device.attributes['{_DRIVER}'].type == 'gpu'"
    spec = {"selectors": [{"cel": {"expression": expression}}]}
    return {"kind": "DeviceClass", "metadata": {"name": _DRIVER}, "spec": spec}


def gpu_slice(number: int) -> Raw:
    """A node's 8 GPUs, with attributes like those of NVIDIA's driver."""
    name = f"node-{number:05}"
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "type": {"string": "gpu"},
                "uuid": {"string": f"GPU-{number * 8 + index:036x}"},
                "productName": {"string": "NVIDIA H100 80GB HBM3"},
                "architecture": {"string": "Hopper"},
                "driverVersion": {"version": "580.65.6"},
                "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:{index // 2:02}"},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(8)
    ]
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices}
    return {"kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}


def claim_template() -> Raw:
    meta = {"namespace": NAMESPACE, "name": "gpus"}
    return {"kind": "ResourceClaimTemplate", "metadata": meta, "spec": {"spec": _claim_spec()}}


def claiming_member(name: str, gang: str, **spec: object) -> tuple[Raw, Raw]:
    """The claim that Kubernetes has made from the template, and its pod."""
    claim = {"kind": "ResourceClaim", "metadata": {"namespace": NAMESPACE, "name": f"{name}-gpus"}}
    body = pod(name, gang, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "gpus"}], **spec)  # type: ignore[arg-type]
    status = {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": f"{name}-gpus"}]}
    return claim | {"spec": _claim_spec()}, body | {"status": status}


def _claim_spec() -> Raw:
    exactly = {"deviceClassName": _DRIVER, "allocationMode": "ExactCount", "count": 8}
    return {"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}


def group(name: str, size: int, **spec: object) -> Raw:
    meta = {"namespace": NAMESPACE, "name": name}
    return {"apiVersion": names.API_VERSION, "kind": "PodGroup", "metadata": meta, "spec": {"minMember": size} | spec}


def pod(
    name: str, gang: str | None = None, *, direct: bool = False, gpus: int = 0, cpu: str = "1", **spec: object
) -> Raw:
    amounts = {"cpu": cpu, "memory": "1Gi"} | ({GPU: str(gpus)} if gpus else {})
    container = {
        "name": "worker",
        "image": "trainer:1.0",
        "command": ["python", "train.py", "--epochs=10"],
        "env": [{"name": "WORLD_SIZE", "value": "100"}, {"name": "MASTER_ADDR", "value": name}],
        "resources": {"requests": amounts, "limits": amounts},
    }
    labels = {"app": "trainer", "job-name": name.rpartition("-")[0]} | ({names.GROUP_LABEL: gang} if gang else {})
    way: Raw = (
        {"schedulerName": names.SCHEDULER} if direct else {"schedulingGates": [{"name": names.GATE}]} if gang else {}
    )
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": NAMESPACE, "name": name, "labels": labels},
        "spec": {"restartPolicy": "Never", "containers": [container]} | way | spec,
    }


def bound_member(name: str, gang: str, node_number: int, **options: object) -> Raw:
    where = f"node-{node_number:05}"
    body = pod(name, gang, direct=True, nodeName=where, **options)  # type: ignore[arg-type]
    body["metadata"]["annotations"] = {names.RESERVED_NODE_ANNOTATION: where}
    return body


def job(name: str, size: int, *, queue_label: str | None, gpus: int = 0) -> Raw:
    """There is no webhook here, so a queued Job is created suspended."""
    meta = {"namespace": NAMESPACE, "name": name, "labels": {queue_label: "default"} if queue_label else {}}
    pods = pod(name, gpus=gpus, **({"nodeSelector": {"pool": "busy"}} if gpus else {}))  # type: ignore[arg-type]
    spec = {"parallelism": size, "completions": size, "suspend": bool(queue_label), "template": {"spec": pods["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": spec}
