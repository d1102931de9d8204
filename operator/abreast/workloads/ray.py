"""Describes KubeRay's RayCluster and RayJob."""

from abreast.api.workload_kind import KindDescription, PodSetDescription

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
    suspendable="spec.shutdownAfterJobFinishes && !(spec.clusterSelector)",
    succeeded="status.jobDeploymentStatus == 'Complete'",
    failed="contains(['Failed', 'ValidationFailed'], status.jobDeploymentStatus) || "
    "status.jobDeploymentStatus == 'Complete' && status.jobStatus == 'FAILED'",
    deadline="spec.activeDeadlineSeconds",
    rank_labels=RAY_CLUSTER.rank_labels,
)
