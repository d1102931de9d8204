"""The kinds of object that Abreast uses, and their URLs."""

from typing import NamedTuple
from urllib.parse import quote

from abreast.api import names


class Resource(NamedTuple):
    api_version: str
    plural: str
    kind: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = ("namespaces", namespace) if namespace else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join(("/apis" if self.group else "/api", self.api_version, *parts))


PODS = Resource("v1", "pods", "Pod")
NODES = Resource("v1", "nodes", "Node")
EVENTS = Resource("v1", "events", "Event")
SECRETS = Resource("v1", "secrets", "Secret")
QUOTAS = Resource("v1", "resourcequotas", "ResourceQuota")
NAMESPACES = Resource("v1", "namespaces", "Namespace")
CLAIMS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
VOLUMES = Resource("v1", "persistentvolumes", "PersistentVolume")
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass")
DRIVERS = Resource("storage.k8s.io/v1", "csidrivers", "CSIDriver")
POOLS = Resource("storage.k8s.io/v1", "csistoragecapacities", "CSIStorageCapacity")
ATTACH_LIMITS = Resource("storage.k8s.io/v1", "csinodes", "CSINode")
ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments", "VolumeAttachment")
JOBS = Resource("batch/v1", "jobs", "Job")
REPLICA_SETS = Resource("apps/v1", "replicasets", "ReplicaSet")
STATEFUL_SETS = Resource("apps/v1", "statefulsets", "StatefulSet")
BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")
WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration")
NODE_METRICS = Resource("metrics.k8s.io/v1beta1", "nodes", "NodeMetrics")
POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods", "PodMetrics")
POD_GROUPS = Resource(names.API_VERSION, "podgroups", "PodGroup")
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass")
QUEUES = Resource(names.API_VERSION, "queues", "Queue")
OFFERS = Resource(names.API_VERSION, "qosnoderesources", "QoSNodeResource")
