"""Manifests with valid defaults, so that a test names only what its scenario is about."""

import copy

GATE = "abreast.dev/gang"
GROUP = "abreast.dev/pod-group"
QUEUE = "abreast.dev/queue"
GPU = "nvidia.com/gpu"
FREE_REPAIR = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def template(group=None, *, cpu=None, gpu=None, limits=None, labels=None, annotations=None, **spec):
    limits = {name: str(n) for name, n in ({"cpu": cpu, GPU: gpu} | (limits or {})).items() if n is not None}
    container = {"name": "main", "image": "busybox:1.37", "command": ["sleep", "3600"]}
    return {
        "metadata": {
            "labels": ({GROUP: group} if group else {}) | (labels or {}),
            "annotations": annotations or {},
        },
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "containers": [container | {"resources": {"limits": limits}}],
        }
        | spec,
    }


def pod(name, group=None, **options):
    body = template(group, **options)
    body["metadata"]["name"] = name
    return {"kind": "Pod"} | body


def pod_group(name, minimum, **spec):
    return {"kind": "PodGroup", "metadata": {"name": name}, "spec": {"minMember": minimum} | spec}


def job(name, size, pods, **spec):
    base = {"completionMode": "Indexed", "completions": size, "parallelism": size, "template": pods}
    return {"kind": "Job", "metadata": {"name": name}, "spec": base | spec}


def replicated(kind, name, size, pods, **spec):
    pods = copy.deepcopy(pods)
    pods["spec"]["restartPolicy"] = "Always"
    selector = {"matchLabels": pods["metadata"]["labels"]}
    return {
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"replicas": size, "selector": selector, "template": pods} | spec,
    }


def gang(name, size, *, minimum=None, group=None, **options):
    """A PodGroup and its bare pods."""
    pods = [pod(f"{name}-{index}", name, **options) for index in range(size)]
    return [pod_group(name, minimum or size, **(group or {})), *pods]


def job_gang(name, size, *, minimum=None, group=None, job_spec=None, **options):
    """A PodGroup and its Job."""
    workload = job(name, size, template(name, **options), **(job_spec or {}))
    return [pod_group(name, minimum or size, **(group or {})), workload]


def queue(name, **spec):
    return {"kind": "Queue", "metadata": {"name": name}, "spec": spec}


def flavor(name, **spec):
    """It selects the nodes with the label `model` of that name."""
    return {"kind": "Flavor", "metadata": {"name": name}, "spec": {"nodeSelector": {"model": name}} | spec}


def offer(node, cpu, memory="0", **spec):
    return {
        "kind": "QoSNodeResource",
        "metadata": {"name": node},
        "spec": {"reclaimed": {"cpu": cpu, "memory": memory}} | spec,
    }


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


def on_label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def term(key, labels, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}} | fields


def near(key, labels):
    return {"podAffinity": {REQUIRED: [term(key, labels)]}}


def apart(key, labels):
    return {"podAntiAffinity": {REQUIRED: [term(key, labels)]}}


def spread(key, labels, **fields):
    return [term(key, labels, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields]


def with_port(body, port, **fields):
    body["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port} | fields]
    return body


def mounting(*claims):
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]


def storage_class(name, provisioner="kubernetes.io/no-provisioner", **fields):
    base = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return {"kind": "StorageClass", "metadata": {"name": name}} | base | fields


def claim(name, storage_class, size="1Gi", mode="ReadWriteOnce", **spec):
    base = {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": base | spec}


def volume(name, storage_class, size="1Gi", mode="ReadWriteOnce", *, on=None, driver="disk.example.com", **spec):
    """`on` is the node selector term that reaches it."""
    base = {"storageClassName": storage_class, "accessModes": [mode], "capacity": {"storage": size}}
    base["csi"] = {"driver": driver, "volumeHandle": name}
    if on:
        base["nodeAffinity"] = {"required": {"nodeSelectorTerms": [on]}}
    return {
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": base | spec,
        "status": {"phase": "Available"},
    }


def attach_limit(node, count, driver="disk.example.com"):
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": count}}]
    return {"kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": drivers}}
