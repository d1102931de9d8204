"""The nodes and pods of the benchmarks. A pod is about as large as a Job's."""

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.manifests import GPU, node

NAMESPACE = "default"
RACK = "example.com/rack"
_NODES_PER_RACK = 40


def gpu_node(number: int, **labels: str) -> Raw:
    where = {RACK: f"rack-{number // _NODES_PER_RACK}", "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    return node(f"node-{number:05}", {GPU: "8"}, where | labels)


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


def job(name: str, size: int, *, queued: bool, gpus: int = 0) -> Raw:
    """There is no webhook here, so a queued Job is created suspended."""
    meta = {"namespace": NAMESPACE, "name": name, "labels": {names.QUEUE_LABEL: "default"} if queued else {}}
    pods = pod(name, gpus=gpus, **({"nodeSelector": {"pool": "busy"}} if gpus else {}))  # type: ignore[arg-type]
    spec = {"parallelism": size, "completions": size, "suspend": queued, "template": {"spec": pods["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": spec}
