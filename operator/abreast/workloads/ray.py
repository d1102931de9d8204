"""Describes KubeRay's RayCluster and RayJob."""

from collections.abc import Iterator

from abreast.api.objects import Raw
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.fields import evaluate, field_at, object_at
from abreast.workloads.kind import Template, WorkloadKind
from abreast.workloads.templates import child_metadata

_WORKERS = (
    "set.suspend && `0` || product([not_null(set.numOfHosts, `1`), "
    "min([max([not_null(set.replicas, `0`), not_null(set.minReplicas, `0`)]), "
    "not_null(set.maxReplicas, `2147483647`)])])"
)
_SUBMITTER = """{spec: {restartPolicy: 'Never', containers: [{
    name: 'ray-job-submitter',
    image: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image,
    resources: {requests: {cpu: '500m', memory: '200Mi'}, limits: {cpu: '1', memory: '1Gi'}}
}]}}"""
_AUTOSCALER = {side: {"cpu": "500m", "memory": "512Mi"} for side in ("requests", "limits")}


def _cluster(path: str) -> list[PodSetDescription]:
    least = "product([not_null(set.numOfHosts, `1`), not_null(set.minReplicas, `0`)])"
    least = f"{path}.enableInTreeAutoscaling && {least} || `null`"
    return [
        PodSetDescription(path=f"{path}.headGroupSpec", role="'headgroup'", count="`1`"),
        PodSetDescription(path=f"{path}.workerGroupSpecs.*", role="set.groupName", count=_WORKERS, least=least),
    ]


RAY_CLUSTER = KindDescription(
    api_version="ray.io/v1",
    kind="RayCluster",
    pod_sets=_cluster("spec"),
    suspend="spec.suspend",
    name_label="ray.io/cluster",
    role_label="ray.io/group",
    rank_labels=["ray.io/worker-group-replica-index"],
)
RAY_JOB = KindDescription(
    api_version="ray.io/v1",
    kind="RayJob",
    pod_sets=[
        *_cluster("spec.rayClusterSpec"),
        PodSetDescription(
            template="submitterPodTemplate",
            default_template=_SUBMITTER,
            role="'submitter'",
            count="`1`",
            first="`0`",
            when="not_null(spec.submissionMode, 'K8sJobMode') == 'K8sJobMode' && spec.rayClusterSpec && "
            "spec.shutdownAfterJobFinishes",
        ),
    ],
    child=RAY_CLUSTER.kind,  # Ray's autoscaler scales the cluster, and not the RayJob
    suspend="spec.suspend",
    # In InteractiveMode KubeRay ignores `suspend` until the user has submitted a job.
    suspendable="spec.shutdownAfterJobFinishes && !(spec.clusterSelector) && spec.submissionMode != 'InteractiveMode'",
    succeeded="status.jobDeploymentStatus == 'Complete'",
    failed="contains(['Failed', 'ValidationFailed'], status.jobDeploymentStatus) || "
    "status.jobDeploymentStatus == 'Complete' && status.jobStatus == 'FAILED'",
    deadline="spec.activeDeadlineSeconds",
    rank_labels=RAY_CLUSTER.rank_labels,
)


class RayKind(WorkloadKind):
    def pod_template(self, template: Template) -> Raw:
        """Adds the containers that KubeRay adds to the head."""
        pod, spec = template.body, object_at(template.scope, "spec")
        cluster, containers = spec.get("rayClusterSpec") or spec, field_at(pod, "spec.containers")
        if not (template.description.path.endswith("headGroupSpec") and isinstance(containers, list) and containers):
            return pod
        added = _submitter_sidecar(template.scope)
        if cluster.get("enableInTreeAutoscaling"):
            resources = object_at(cluster, "autoscalerOptions").get("resources", _AUTOSCALER)
            added.append({"name": "autoscaler", "image": "autoscaler", "resources": resources})
        return pod | {"spec": pod["spec"] | {"containers": containers + added}}


class RayJobKind(RayKind):
    def first_children(self, raw: Raw) -> Iterator[Raw]:
        """Yields its RayCluster, which is the gang if the RayJob can't be suspended."""
        if spec := object_at(raw, "spec.rayClusterSpec"):
            head = spec["headGroupSpec"]["template"]["spec"]
            head["containers"] = head["containers"] + _submitter_sidecar(raw)
            meta = child_metadata(raw, "new")
            yield {"apiVersion": RAY_CLUSTER.api_version, "kind": RAY_CLUSTER.kind, "metadata": meta, "spec": spec}

    def fields(self, raw: Raw) -> Raw:
        fields = super().fields(raw)
        if fields["mistake"] and field_at(raw, "spec.clusterSelector"):
            fields["mistake"] = "it runs on a RayCluster that exists already, so the queue label belongs on that"
        return fields


def _submitter_sidecar(raw: Raw) -> list[Raw]:
    is_sidecar = field_at(raw, "spec.submissionMode") == "SidecarMode"
    return list(evaluate(_SUBMITTER, raw)["spec"]["containers"]) if is_sidecar else []
