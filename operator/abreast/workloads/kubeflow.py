"""Describes Kubeflow's workloads: PyTorchJob and the other v1 jobs, and MPIJob."""

from collections.abc import Mapping

from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.kind import WorkloadKind

_REPLICA_TYPE = "training.kubeflow.org/replica-type"
_ELASTIC = "key == 'Worker' && spec.elasticPolicy.minReplicas || set.replicas"


class KubeflowKind(WorkloadKind):
    def role_of(self, labels: Mapping[str, str]) -> str:
        """Either version of MPIJob may be asked about a pod, and a v1 launcher's job-role is `master`."""
        return labels.get(_REPLICA_TYPE, "").lower() or super().role_of(labels)


def _training_job(kind: str, replica_specs: str, count: str = "set.replicas") -> KindDescription:
    return KindDescription(
        api_version="kubeflow.org/v1",
        kind=kind,
        pod_sets=[PodSetDescription(path=f"spec.{replica_specs}.*", count=count)],
        suspend="spec.runPolicy.suspend",
        succeeded="condition(@, 'Succeeded')",
        failed="condition(@, 'Failed')",
        deadline="spec.runPolicy.activeDeadlineSeconds",
        name_label="training.kubeflow.org/job-name",
        role_label=_REPLICA_TYPE,
        rank_labels=["training.kubeflow.org/replica-index"],
    )


def _mpi_job(version: str, launcher_waits: str | None, **fields: object) -> KindDescription:
    sets = [
        PodSetDescription(path="spec.mpiReplicaSpecs.Launcher", role="'launcher'", first=launcher_waits),
        PodSetDescription(path="spec.mpiReplicaSpecs.Worker", role="'worker'", count="not_null(set.replicas, `0`)"),
    ]
    changes = {"api_version": f"kubeflow.org/{version}", "pod_sets": sets, **fields}
    return _training_job("MPIJob", "mpiReplicaSpecs").model_copy(update=changes)


KUBEFLOW = [
    _training_job("PyTorchJob", "pytorchReplicaSpecs", _ELASTIC),
    _training_job("TFJob", "tfReplicaSpecs"),
    _training_job("XGBoostJob", "xgbReplicaSpecs"),
    _training_job("PaddleJob", "paddleReplicaSpecs"),
    _training_job("JAXJob", "jaxReplicaSpecs"),
    _mpi_job(
        "v2beta1",
        "spec.launcherCreationPolicy == 'WaitForWorkersReady' && spec.mpiReplicaSpecs.Worker.replicas > `0` "
        "&& `0` || `null`",
        role_label="training.kubeflow.org/job-role",
        owned_through=["Job"],
    ),
    _mpi_job("v1", None),
]
