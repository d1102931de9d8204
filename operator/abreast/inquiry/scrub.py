"""Trims objects for a dump to the fields that the planner reads.

This is an allow-list, so a new field that holds a secret is dropped without a change here.
"""

import contextlib
from collections.abc import Callable, Sequence

from abreast.adapters.enabled import Adapters
from abreast.api import run_times, usage
from abreast.api.config import Config
from abreast.api.objects import Raw
from abreast.api.pod import REJECTED
from abreast.api.sieve import DISKS, POD_SPEC, Fields, conditions, keep, sift
from abreast.workloads.annotations import ON_OBJECTS, POD_TEMPLATE
from abreast.workloads.kind import SUMMARY

_ANNOTATIONS = (
    "abreast.dev/",
    *ON_OBJECTS,
    "godel.bytedance.com/pod-group-name",
    "katalyst.kubewharf.io/qos_level",
    "kueue.x-k8s.io/pod",
    "pv.kubernetes.io/bind-completed",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/",
    "storageclass.kubernetes.io/is-default-class",
    "volcano.sh/task-spec",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)

_STATE = keep(waiting=keep("reason"), running=keep("startedAt"), terminated=keep("exitCode reason finishedAt"))
_STATUSES = keep("name resources allocatedResources ready restartCount", state=_STATE, lastState=_STATE)
_STORAGE_TERMS = "storageClassName volumeMode volumeAttributesClassName accessModes"
_CLAIM = keep(devices=keep("requests constraints"))
_BY_KIND: dict[str, Fields] = {
    "Pod": keep(
        spec=POD_SPEC,
        status=keep(
            "phase reason startTime qosClass nominatedNodeName resourceClaimStatuses",
            message=lambda text: text if text.startswith(REJECTED) else "",  # any other may quote a container
            conditions=conditions,
            containerStatuses=_STATUSES,
            initContainerStatuses=_STATUSES,
        ),
    ),
    "Node": keep(spec=keep("taints unschedulable"), status=keep("allocatable images", conditions=conditions)),
    "DaemonSet": keep(spec=keep(template=POD_TEMPLATE)),
    **dict.fromkeys(
        ("PodGroup", "Queue", "Flavor", "QoSNodeResource", "ResourceQuota", "LimitRange"), keep("spec status")
    ),
    "NodeReservation": keep("spec status"),
    "ConfigMap": keep(data=keep(f"{run_times.DATA_KEY} {usage.DATA_KEY} {usage.THROUGH_KEY}")),
    "PodDisruptionBudget": keep(
        spec=keep("selector unhealthyPodEvictionPolicy"),
        status=keep("observedGeneration disruptionsAllowed currentHealthy desiredHealthy"),
    ),
    **dict.fromkeys(("ResourceSlice", "DeviceTaintRule"), keep("spec")),
    # The config of a class or a claim is opaque, and may hold anything.
    "DeviceClass": keep(spec=keep("extendedResourceName selectors")),
    "ResourceClaim": keep(
        spec=_CLAIM, status=keep("reservedFor", allocation=keep("nodeSelector", devices=keep("results")))
    ),
    "ResourceClaimTemplate": keep(spec=keep(spec=_CLAIM)),
    "Namespace": {},
    "PriorityClass": keep("value preemptionPolicy globalDefault"),
    "WorkloadPriorityClass": keep("value"),
    "LocalQueue": keep(spec=keep("clusterQueue stopPolicy")),
    "RuntimeClass": keep("overhead scheduling"),
    "PersistentVolumeClaim": keep(spec=keep(f"{_STORAGE_TERMS} resources selector volumeName"), status=keep("phase")),
    "PersistentVolume": keep(
        spec=keep(f"{_STORAGE_TERMS} capacity nodeAffinity claimRef", csi=keep("driver volumeHandle")) | DISKS,
        status=keep("phase"),
    ),
    "StorageClass": keep("provisioner volumeBindingMode allowedTopologies"),
    "CSIDriver": keep(spec=keep("storageCapacity preventPodSchedulingIfMissing")),
    "CSIStorageCapacity": keep("storageClassName nodeTopology capacity maximumVolumeSize"),
    "CSINode": keep(spec=keep(drivers=keep("name allocatable"))),
    "VolumeAttachment": keep(spec=keep("nodeName", source=keep("persistentVolumeName"))),
}
_METADATA = (
    "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp "
    "labels ownerReferences finalizers"
)


def scrubber(name: str, more_annotations: Sequence[str], adapters: Adapters | None = None) -> Callable[[Raw], Raw]:
    """`name` is the kind's name in a dump."""
    adapters = adapters or Adapters(Config())
    prefixes = (*_ANNOTATIONS, *more_annotations)
    metadata = keep(
        _METADATA, annotations=lambda each: {key: text for key, text in each.items() if key.startswith(prefixes)}
    )
    registry = adapters.workloads
    kind = next((each for each in registry.kinds if registry.unique_name(each.resource) == name), None)
    others = _BY_KIND | {resource.kind: fields for resource, fields in registry.references.items()}
    fields = kind.dumped_fields if kind else others[name.rpartition("/")[2]]
    sieve = (fields or {}) | {"metadata": metadata}

    def scrub(raw: Raw) -> Raw:
        kept: Raw = sift(raw, sieve)
        if kind and fields is None:
            # The operator ignores one that it can't read, and a dump then has it with no spec.
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
                kept[SUMMARY] = kind.summarize(adapters.read_workload(kind, raw))
        return kept

    return scrub
