"""Lists the kinds of workload that Abreast supports. About any other owner, it knows only what the pods say."""

from collections.abc import Mapping, Sequence

from abreast.api import names
from abreast.api.grouping import Grouping, PodRules
from abreast.api.objects import OwnerRef
from abreast.api.podgroup import AttemptOwner
from abreast.api.resource import Resource
from abreast.api.workload_kind import KindDescription
from abreast.workloads import apps, job
from abreast.workloads.jobset import JOB_SET, JobSetKind
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.kubeflow import KUBEFLOW, KubeflowKind
from abreast.workloads.leaderworkerset import LEADER_WORKER_SET, LeaderWorkerSetKind
from abreast.workloads.ray import RAY_CLUSTER, RAY_JOB, RayJobKind, RayKind
from abreast.workloads.spark import SPARK_APPLICATION, SparkKind
from abreast.workloads.trainjob import TRAIN_JOB, TrainJobKind

# List a kind before the kinds that it creates, since the first kind to name a pod's gang wins.
_BUILT_IN: list[tuple[type[WorkloadKind], KindDescription]] = [
    *((KubeflowKind, each) for each in KUBEFLOW),
    (RayJobKind, RAY_JOB),
    (RayKind, RAY_CLUSTER),
    (TrainJobKind, TRAIN_JOB),
    (SparkKind, SPARK_APPLICATION),
    (LeaderWorkerSetKind, LEADER_WORKER_SET),
    (JobSetKind, JOB_SET),
    (apps.DeploymentKind, apps.DEPLOYMENT),
    (apps.ReplicaSetKind, apps.REPLICA_SET),
    (apps.StatefulSetKind, apps.STATEFUL_SET),
    (job.CronJobKind, job.CRON_JOB),
    (job.JobKind, job.JOB),
]
_POD_OWNERS = {(each.api_version, each.kind) for reader, each in _BUILT_IN if reader.owns_pods}


class Registry:
    def __init__(self, configured: Sequence[KindDescription] = ()) -> None:
        """A configured kind replaces a built-in custom resource of the same API version and name."""
        by_type = {(each.api_version, each.kind): WorkloadKind(each) for each in configured}
        for reader, each in _BUILT_IN:
            by_type.setdefault((each.api_version, each.kind), reader(each))
        self._by_type, self.kinds = by_type, list(by_type.values())
        self.watched = [kind for kind in self.kinds if kind.watched]
        self.references = {resource: fields for kind in self.kinds for resource, fields in kind.references}
        self._by_name: dict[str, WorkloadKind] = {}
        # Of two kinds with one name, such as Kubernetes' Job and Volcano's, the built-in one has the plain name.
        for kind in sorted(self.kinds, key=lambda each: each.description in configured):
            kind.known = frozenset(by_type)
            if self._by_name.setdefault(kind.name, kind).resource.group != kind.resource.group:
                kind.prefix = f"{kind.prefix}.{kind.resource.group}"
        self.pod_rules = PodRules(
            gang_of=self._gang_of,
            role_of=self._role_of,
            rank_keys=list(dict.fromkeys(self._rank_keys())),
            failure_keys=[kind.failures_key for kind in self.kinds if kind.failures_key],
            tracking_finalizers={kind.tracking_finalizer for kind in self.kinds if kind.tracking_finalizer},
        )

    def find(self, api_version: str, kind: str) -> WorkloadKind | None:
        return self._by_type.get((api_version, kind))

    def named(self, kind: str) -> list[WorkloadKind]:
        return [each for each in self.kinds if each.name == kind]

    def unique_name(self, resource: Resource) -> str:
        """Returns the kind's name, with its API version in front if another kind has that name too."""
        if resource.kind == "DeviceTaintRule":  # it is read in several versions
            return f"{resource.api_version}/{resource.kind}"
        first = self._by_name.get(resource.kind)
        return resource.kind if first is None or first.resource == resource else f"{resource.api_version}/{first.name}"

    def _rank_keys(self) -> list[str]:
        """A custom resource's own keys come first, since its pods may also have a Job's or a StatefulSet's."""
        shared = [job.INDEX, apps.POD_INDEX]
        return [key for kind in self.kinds for key in kind.description.rank_labels if key not in shared] + shared

    def _gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        return next(filter(None, (kind.gang_of(owner, labels) for kind in self.kinds)), None)

    def _role_of(self, owner: OwnerRef | None, labels: Mapping[str, str]) -> str:
        """`owner` is given if the pod's gang is found through it."""
        kinds = [kind for kind in self.kinds if kind.gang_of(owner, labels)][:1] if owner else []
        if not kinds and names.WORKLOAD_LABEL in labels:
            kinds = self.named(labels[names.WORKLOAD_LABEL])
        return next(filter(None, (kind.role_of(labels) for kind in kinds)), "")


def is_watched(owner: OwnerRef | AttemptOwner) -> bool:
    """Whether this pod owner is of a kind that every cluster has, so that the cache has it for as long as it exists."""
    return (owner.api_version, owner.kind) in _POD_OWNERS
