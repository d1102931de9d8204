"""Cuts objects down to what the planner reads. It lists what stays, so a new field that holds a secret goes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from abreast.api.objects import Raw

_ANNOTATIONS = (
    "abreast.dev/",
    "batch.kubernetes.io/",
    "godel.bytedance.com/pod-group-name",
    "katalyst.kubewharf.io/qos_level",
    "kueue.x-k8s.io/pod-group-",
    "pv.kubernetes.io/bind-completed",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/queue-name",
    "storageclass.kubernetes.io/is-default-class",
    "volcano.sh/task-spec",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)

Sieve = Mapping[str, "Sieve | None"] | Callable[[Any], Any]
"""The fields that stay. `None` keeps one whole."""


def _keep(whole: str = "", **parts: Sieve) -> dict[str, Sieve | None]:
    return {**dict.fromkeys(whole.split()), **parts}


def _conditions(conditions: list[Raw]) -> list[Raw]:
    """Of the messages, only kube-scheduler's: others may quote a container's output."""
    return [
        _sift(each, _keep("type status reason" + " message" * (each["type"] == "PodScheduled"))) for each in conditions
    ]


_DISKS = _keep(
    gcePersistentDisk=_keep("pdName readOnly"),
    awsElasticBlockStore=_keep("volumeID"),
    azureDisk=_keep("diskURI"),
    cinder=_keep("volumeID"),
    portworxVolume=_keep("volumeID"),
    iscsi=_keep("iqn readOnly"),
    rbd=_keep("monitors pool image readOnly"),
)
_CONTAINERS = _keep("name image resources restartPolicy", ports=_keep("hostPort hostIP protocol"))
_POD_SPEC = _keep(
    "nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName schedulingGates priority "
    "priorityClassName preemptionPolicy restartPolicy overhead resources resourceClaims schedulingGroup workloadRef",
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    volumes=_keep("name persistentVolumeClaim", ephemeral=_keep()) | _DISKS,
)
_STATUSES = _keep("name resources allocatedResources")
_TEMPLATE = _keep(metadata=_keep("labels"), spec=_POD_SPEC)
_JOB_SPEC = _keep(
    "parallelism completions suspend backoffLimit backoffLimitPerIndex podFailurePolicy", template=_TEMPLATE
)
_REPLICATED = _keep(
    spec=_keep("replicas podManagementPolicy", template=_TEMPLATE),
    status=_keep("currentRevision updateRevision readyReplicas"),
)
_STORAGE_TERMS = "storageClassName volumeMode volumeAttributesClassName accessModes"
_BY_KIND: dict[str, dict[str, Sieve | None]] = {
    "Pod": _keep(
        spec=_POD_SPEC,
        status=_keep(
            "phase reason qosClass nominatedNodeName",
            conditions=_conditions,
            containerStatuses=_STATUSES,
            initContainerStatuses=_STATUSES,
        ),
    ),
    "Node": _keep(spec=_keep("taints unschedulable"), status=_keep("allocatable images", conditions=_conditions)),
    "Job": _keep(
        spec=_JOB_SPEC, status=_keep("succeeded failed failedIndexes uncountedTerminatedPods", conditions=_conditions)
    ),
    "JobSet": _keep(
        spec=_keep("startupPolicy", replicatedJobs=_keep("replicas dependsOn", template=_keep(spec=_JOB_SPEC)))
    ),
    **dict.fromkeys(("ReplicaSet", "StatefulSet", "DaemonSet"), _REPLICATED),
    **dict.fromkeys(("PodGroup", "Queue", "QoSNodeResource", "ResourceQuota", "LimitRange"), _keep("spec status")),
    "PodDisruptionBudget": _keep(
        spec=_keep("selector unhealthyPodEvictionPolicy"),
        status=_keep("observedGeneration disruptionsAllowed currentHealthy desiredHealthy"),
    ),
    "ResourceSlice": _keep(spec=_keep("nodeName")),
    "DeviceClass": _keep(spec=_keep("extendedResourceName")),
    "Namespace": {},
    "PriorityClass": _keep("value preemptionPolicy globalDefault"),
    "RuntimeClass": _keep("overhead scheduling"),
    "PersistentVolumeClaim": _keep(
        spec=_keep(f"{_STORAGE_TERMS} resources selector volumeName"), status=_keep("phase")
    ),
    "PersistentVolume": _keep(
        spec=_keep(f"{_STORAGE_TERMS} capacity nodeAffinity claimRef", csi=_keep("driver volumeHandle")) | _DISKS,
        status=_keep("phase"),
    ),
    "StorageClass": _keep("provisioner volumeBindingMode allowedTopologies"),
    "CSIDriver": _keep(spec=_keep("storageCapacity preventPodSchedulingIfMissing")),
    "CSIStorageCapacity": _keep("storageClassName nodeTopology capacity maximumVolumeSize"),
    "CSINode": _keep(spec=_keep(drivers=_keep("name allocatable"))),
    "VolumeAttachment": _keep(spec=_keep("nodeName", source=_keep("persistentVolumeName"))),
}
_METADATA = (
    "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp "
    "labels ownerReferences finalizers"
)


def scrubber(kind: str, more_annotations: Sequence[str]) -> Callable[[Raw], Raw]:
    prefixes = (*_ANNOTATIONS, *more_annotations)
    metadata = _keep(
        _METADATA, annotations=lambda each: {key: text for key, text in each.items() if key.startswith(prefixes)}
    )
    sieve = _BY_KIND[kind] | {"metadata": metadata}
    return lambda raw: _sift(raw, sieve)


def _sift(value: Any, sieve: Sieve | None) -> Any:
    if sieve is None or value is None:
        return value
    if callable(sieve):
        return sieve(value)
    if isinstance(value, list):
        return [_sift(each, sieve) for each in value]
    return {key: _sift(each, sieve[key]) for key, each in value.items() if key in sieve}
