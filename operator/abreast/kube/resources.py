"""Lists the API resources that Abreast uses. Workload kinds are in `abreast.workloads`."""

from abreast.adapters.adapter import Kind
from abreast.api import names
from abreast.api.resource import Resource as Resource  # plugins import it from here


def resource_of(kind: Kind) -> Resource:
    return Resource(kind.api_version, kind.plural, kind.kind)


def device_taint_rules(version: str = "v1") -> Resource:
    return Resource(f"resource.k8s.io/{version}", "devicetaintrules", "DeviceTaintRule")


def resource_in(path: str) -> str:
    """Return the resource that a URL path refers to, as RBAC spells it, such as pods/status."""
    parts = path.partition("?")[0].split("/")[4 if path.startswith("/apis/") else 3 :]
    parts = parts[2:] if parts[0] == "namespaces" and len(parts) > 2 else parts
    return "/".join(parts[::2])


PODS = Resource("v1", "pods", "Pod")
NODES = Resource("v1", "nodes", "Node")
EVENTS = Resource("v1", "events", "Event")
SERVICES = Resource("v1", "services", "Service")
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
RESOURCE_CLAIMS = Resource("resource.k8s.io/v1", "resourceclaims", "ResourceClaim")
RESOURCE_CLAIM_TEMPLATES = Resource("resource.k8s.io/v1", "resourceclaimtemplates", "ResourceClaimTemplate")
RESOURCE_SLICES = Resource("resource.k8s.io/v1", "resourceslices", "ResourceSlice")
DEVICE_CLASSES = Resource("resource.k8s.io/v1", "deviceclasses", "DeviceClass")
DAEMON_SETS = Resource("apps/v1", "daemonsets", "DaemonSet")
DEPLOYMENTS = Resource("apps/v1", "deployments", "Deployment")  # for the operator's own Deployment
CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap")
LIMIT_RANGES = Resource("v1", "limitranges", "LimitRange")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "runtimeclasses", "RuntimeClass")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
OTHERS_ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews", "SubjectAccessReview")
POD_TEMPLATES = Resource("v1", "podtemplates", "PodTemplate")
PROVISIONING_REQUESTS = Resource("autoscaling.x-k8s.io/v1", "provisioningrequests", "ProvisioningRequest")
BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease")
ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")
SELF_REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews", "SelfSubjectReview")
WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration")
_ADMISSION = "admissionregistration.k8s.io"
VALIDATING_POLICIES = Resource(f"{_ADMISSION}/v1", "validatingadmissionpolicies", "ValidatingAdmissionPolicy")
VALIDATING_BINDINGS = Resource(
    f"{_ADMISSION}/v1", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"
)
MUTATING_POLICIES, MUTATING_BINDINGS = (
    [Resource(f"{_ADMISSION}/{version}", plural, kind) for version in ("v1", "v1beta1", "v1alpha1")]
    for plural, kind in (
        ("mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
        ("mutatingadmissionpolicybindings", "MutatingAdmissionPolicyBinding"),
    )
)
NODE_METRICS = Resource("metrics.k8s.io/v1beta1", "nodes", "NodeMetrics")
POD_METRICS = Resource("metrics.k8s.io/v1beta1", "pods", "PodMetrics")
POD_GROUPS = Resource(names.API_VERSION, "podgroups", "PodGroup")
PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass")
QUEUES = Resource(names.API_VERSION, "queues", "Queue")
FLAVORS = Resource(names.API_VERSION, "flavors", "Flavor")
NODE_RESERVATIONS = Resource(names.API_VERSION, "nodereservations", "NodeReservation")
QUESTIONS = Resource(names.API_VERSION, "questions", "Question")
OFFERS = Resource(names.API_VERSION, "qosnoderesources", "QoSNodeResource")


def resource_named(kind: str) -> Resource:
    """Look up a resource by kind, among the kinds whose labels and annotations Abreast checks for mistakes."""
    checked = (PODS, NODES, NAMESPACES, POD_GROUPS, QUEUES, OFFERS)
    return next(each for each in checked if each.kind == kind)
