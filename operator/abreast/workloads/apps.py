"""Support for StatefulSets, ReplicaSets and Deployments, the workloads whose pods run until they are deleted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from abreast.api import names
from abreast.api.grouping import Grouping, gang_of_owner
from abreast.api.objects import OwnerRef, Raw, controller_of, identity
from abreast.api.resource import Resource
from abreast.api.sieve import POD_TEMPLATE, keep
from abreast.workloads.kind import Workload, WorkloadKind, is_going
from abreast.workloads.templates import checked_count, pods_of, role_of


class _ReplicatedKind(WorkloadKind):
    owns_pods = True

    def parse(self, raw: Raw) -> Workload:
        replicas = raw["spec"].get("replicas", 1)
        return Workload(
            **identity(raw),
            kind=self,
            role=role_of(raw),
            size=replicas,
            wanted=replicas,
            outcome="Gone" if replicas == 0 or is_going(raw) else None,
            parent=controller_of(raw),
        )

    def with_defaults(self, manifest: Raw) -> Raw:
        checked_count(manifest["spec"], "replicas")
        return manifest

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        return pods_of(raw, self.parse(raw).size, self.rank_key)


class StatefulSetKind(_ReplicatedKind):
    resource = Resource("apps/v1", "statefulsets", "StatefulSet")
    warned_on = ("CREATE", "UPDATE")
    dumped_fields = keep(
        spec=keep("replicas ordinals podManagementPolicy", template=POD_TEMPLATE),
        status=keep("currentRevision updateRevision readyReplicas"),
    )
    rank_key = "apps.kubernetes.io/pod-index"

    def parse(self, raw: Raw) -> Workload:
        spec, status, workload = raw["spec"], raw.get("status", {}), super().parse(raw)
        first, labels = (spec.get("ordinals") or {}).get("start", 0), spec["template"].get("metadata", {}).get("labels")
        workload = replace(
            workload,
            rolling=status.get("currentRevision") != status.get("updateRevision"),
            ready=status.get("readyReplicas", 0),
            ranks=range(first, first + workload.size),
            template_gang=(labels or {}).get(names.GROUP_LABEL),
        )
        if spec.get("podManagementPolicy") != "OrderedReady" or workload.size <= 1:
            return workload
        why = (
            f"the StatefulSet {workload.name} is ordered, so it creates each pod only once the one before is Ready; "
            "set podManagementPolicy: Parallel"
        )
        return replace(workload, size=1, sequential=why)

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        return gang_of_owner(owner) if self.resource.is_kind_of(owner) else None

    def with_defaults(self, manifest: Raw) -> Raw:
        return super().with_defaults(manifest) | {"spec": {"podManagementPolicy": "OrderedReady"} | manifest["spec"]}

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        for pod in super().first_children(raw):
            for template in raw["spec"].get("volumeClaimTemplates", ()):
                name = f"{template['metadata']['name']}-{pod['metadata']['name']}"
                meta = {"namespace": raw["metadata"]["namespace"], "name": name}
                yield {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": template["spec"]}
                volume = {"name": name, "persistentVolumeClaim": {"claimName": name}}
                pod["spec"].setdefault("volumes", []).append(volume)
            yield pod


class ReplicaSetKind(_ReplicatedKind):
    resource = Resource("apps/v1", "replicasets", "ReplicaSet")
    dumped_fields = keep(spec=keep("replicas", template=POD_TEMPLATE), status=keep("readyReplicas"))

    def parse(self, raw: Raw) -> Workload:
        workload = super().parse(raw)
        if workload.parent is None or workload.parent.kind != DEPLOYMENT.name:
            return workload
        ready = min(raw.get("status", {}).get("readyReplicas", 0), workload.wanted)
        return replace(workload, version_of=workload.parent.uid, ready=ready)


class DeploymentKind(WorkloadKind):
    resource = Resource("apps/v1", "deployments", "Deployment")
    watched = False
    warned_on = ("CREATE", "UPDATE")

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        yield raw | {"kind": REPLICA_SET.name}


STATEFUL_SET, REPLICA_SET, DEPLOYMENT = StatefulSetKind(), ReplicaSetKind(), DeploymentKind()
