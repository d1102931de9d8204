"""Support for StatefulSets, ReplicaSets and Deployments, the workloads whose pods run until they are deleted."""

from collections.abc import Iterator, Mapping

from abreast.api import names
from abreast.api.grouping import Grouping
from abreast.api.objects import OwnerRef, Raw
from abreast.api.sieve import keep
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.annotations import POD_TEMPLATE
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.templates import check_count, pods_of, role_of

POD_INDEX = "apps.kubernetes.io/pod-index"
STATEFUL_SET = KindDescription(
    api_version="apps/v1",
    kind="StatefulSet",
    pod_sets=[PodSetDescription(first="set.podManagementPolicy == 'OrderedReady' && `1` || `null`")],
    rank_labels=[POD_INDEX],
)
REPLICA_SET = KindDescription(api_version="apps/v1", kind="ReplicaSet")
DEPLOYMENT = KindDescription(api_version="apps/v1", kind="Deployment")


class _ReplicatedKind(WorkloadKind):
    optional, owns_pods = False, True

    def fields(self, raw: Raw) -> Raw:
        replicas, fields = raw["spec"].get("replicas", 1), super().fields(raw)
        outcome = "Gone" if replicas == 0 else fields["outcome"]
        return fields | {"role": role_of(raw), "size": replicas, "wanted": replicas, "outcome": outcome}

    def with_defaults(self, manifest: Raw) -> Raw:
        check_count(manifest["spec"], "replicas")
        return manifest

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        return pods_of(raw, raw["spec"]["template"], self.parse(raw).size, self.rank_key)


class StatefulSetKind(_ReplicatedKind):
    dumped_fields = keep(
        spec=keep("replicas ordinals podManagementPolicy", template=POD_TEMPLATE),
        status=keep("currentRevision updateRevision readyReplicas"),
    )

    def fields(self, raw: Raw) -> Raw:
        spec, status, fields = raw["spec"], raw.get("status", {}), super().fields(raw)
        first, labels = (spec.get("ordinals") or {}).get("start", 0), spec["template"].get("metadata", {}).get("labels")
        fields |= {
            "rolling": status.get("currentRevision") != status.get("updateRevision"),
            "ready": status.get("readyReplicas", 0),
            "ranks": range(first, first + fields["size"]),
            "template_gang": (labels or {}).get(names.GROUP_LABEL),
        }
        if spec.get("podManagementPolicy") != "OrderedReady" or fields["size"] <= 1:
            return fields
        why = (
            f"the StatefulSet {fields['name']} is ordered, so it creates each pod only once the one before is Ready; "
            "set podManagementPolicy: Parallel"
        )
        return fields | {"size": 1, "sequential": None if fields["gang"] else why}

    def makes_gang(self, raw: Raw, template_labels: list[Raw]) -> bool:
        """With a user's own label on its template, its gang is made from its pods."""
        return any(each.get(names.WORKLOAD_LABEL) == self.name for each in template_labels)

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
    is_reviewed = False
    dumped_fields = keep(spec=keep("replicas", template=POD_TEMPLATE), status=keep("readyReplicas"))

    def fields(self, raw: Raw) -> Raw:
        fields = super().fields(raw)
        if fields["parent"] is None or fields["parent"].kind != DEPLOYMENT.kind:
            return fields
        ready = min(raw.get("status", {}).get("readyReplicas", 0), fields["wanted"])
        return fields | {"version_of": fields["parent"].uid, "ready": ready}

    def makes_gang(self, raw: Raw, template_labels: list[Raw]) -> bool:
        return False

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        """Each replica is a gang, unless the pods state a size."""
        return None


class DeploymentKind(WorkloadKind):
    optional = watched = False

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        yield raw | {"kind": REPLICA_SET.kind}
