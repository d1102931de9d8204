"""Support for LeaderWorkerSets. Each group, a leader with its workers, is a gang."""

import copy
from collections.abc import Iterator, Mapping

from abreast.api.affinity import REQUIRED
from abreast.api.grouping import Grouping
from abreast.api.objects import OwnerRef, Raw, as_name
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.apps import POD_INDEX
from abreast.workloads.fields import ensure, evaluate, object_at
from abreast.workloads.kind import WorkloadKind

_GROUP = "leaderworkerset.sigs.k8s.io/group-index"
_WORKER = "leaderworkerset.sigs.k8s.io/worker-index"
_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
_GROUP_KEY = "leaderworkerset.sigs.k8s.io/group-key"
_DIGITS = 6  # of a group's number

LEADER_WORKER_SET = KindDescription(
    api_version="leaderworkerset.x-k8s.io/v1",
    kind="LeaderWorkerSet",
    pod_sets=[
        PodSetDescription(
            path="spec.leaderWorkerTemplate",
            template="leaderTemplate",
            default_template="set.workerTemplate",
            role="'leader'",
            count="`1`",
        ),
        PodSetDescription(
            path="spec.leaderWorkerTemplate",
            template="workerTemplate",
            role="'worker'",
            count="sum([not_null(set.size, `1`), `-1`])",
            first=f"(spec.startupPolicy == 'LeaderReady' || metadata.annotations.\"{_EXCLUSIVE}\") && `0` || `null`",
        ),
    ],
    name_label="leaderworkerset.sigs.k8s.io/name",
    owned_through=["StatefulSet"],
    rank_labels=[_WORKER, POD_INDEX],
)


class LeaderWorkerSetKind(WorkloadKind):
    def implied_spec(self, raw: Raw) -> Raw:
        key = object_at(raw, "metadata.annotations").get(_EXCLUSIVE)
        return {"topology": {"required": key}} if key else {}

    def stages(self, raw: Raw) -> Raw:
        return {"groups": int(evaluate("spec.replicas", raw, 1))}

    def name_gang(self, workload: str) -> str:
        return as_name(f"{self.prefix}-{workload}", reserve=_DIGITS + 1)

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        found, group = super().gang_of(owner, labels), labels.get(_GROUP) or labels.get(POD_INDEX, "")
        is_number = group.isdecimal() and len(group) <= _DIGITS
        return (f"{found[0]}-{int(group)}", found[1]) if found and is_number else None

    def role_of(self, labels: Mapping[str, str]) -> str:
        return "leader" if labels.get(_WORKER) == "0" else "worker"

    def heirs(self, raw: Raw) -> Iterator[tuple[Raw, Raw | None, str]]:
        """Leaves a missing leaderTemplate out, so that it goes on following the workers'."""
        for name in ("leaderTemplate", "workerTemplate"):
            if template := object_at(raw, f"spec.leaderWorkerTemplate.{name}"):
                yield ensure(template, "metadata"), template.get("spec"), ""

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        for group in range(self.stages(raw)["groups"]):
            for number, pod in enumerate(super().first_children(raw)):
                pod["metadata"]["name"] = f"{raw['metadata']['name']}-{group}" + f"-{number}" * bool(number)
                pod["metadata"]["labels"] |= {_GROUP: str(group), _WORKER: str(number)}
                if key := object_at(raw, "metadata.annotations").get(_EXCLUSIVE):
                    _keep_apart(pod, key, as_name(f"{raw['metadata']['name']}-{group}"))
                yield pod


def _keep_apart(pod: Raw, key: str, group: str) -> None:
    """Gives a leader the anti-affinity that LeaderWorkerSet's webhook adds under exclusive topology."""
    pod["metadata"]["labels"][_GROUP_KEY] = group
    others = [{"key": _GROUP_KEY, "operator": "Exists"}, {"key": _GROUP_KEY, "operator": "NotIn", "values": [group]}]
    pod["spec"] = copy.deepcopy(pod["spec"])
    terms = ensure(pod, "spec.affinity.podAntiAffinity").setdefault(REQUIRED, [])
    terms.append({"labelSelector": {"matchExpressions": others}, "topologyKey": key})
