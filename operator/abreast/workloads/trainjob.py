"""Support for Kubeflow's TrainJob. Its templates are in its runtime, so they are read from the JobSet that it owns."""

import copy
from collections.abc import Callable

from abreast.api.objects import Key, Raw
from abreast.api.resource import Resource
from abreast.api.sieve import keep
from abreast.api.workload_kind import KindDescription
from abreast.workloads.fields import ensure, entries_at, field_at, object_at
from abreast.workloads.job import DUMPED_SPEC
from abreast.workloads.jobset import JOB_SET
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.templates import child_metadata

_API = "trainer.kubeflow.org/v1alpha1"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_POD = "template.spec.template.spec"
_JOBS = keep("name replicas dependsOn", template=keep(metadata=keep("labels"), spec=DUMPED_SPEC))
_RUNTIME = keep(spec=keep("mlPolicy", template=keep(spec=keep("startupPolicy", replicatedJobs=_JOBS))))

TRAIN_JOB = KindDescription(
    api_version=_API,
    kind="TrainJob",
    pod_sets=[],
    child=JOB_SET.kind,
    suspend="spec.suspend",
    succeeded="condition(@, 'Complete')",
    failed="condition(@, 'Failed')",
    keeps_succeeded=True,
    role_label=JOB_SET.role_label,
    rank_labels=JOB_SET.rank_labels,
)


class TrainJobKind(WorkloadKind):
    references = (
        (Resource(_API, "trainingruntimes", "TrainingRuntime"), _RUNTIME),
        (Resource(_API, "clustertrainingruntimes", "ClusterTrainingRuntime"), _RUNTIME),
    )

    def waiting_child(self, raw: Raw, find: Callable[[str, Key], Raw | None]) -> Raw | None:
        reference, trainer = object_at(raw, "spec.runtimeRef"), object_at(raw, "spec.trainer")
        kind, name = reference.get("kind", "ClusterTrainingRuntime"), reference["name"]
        runtime = find(kind, Key(raw["metadata"]["namespace"], name)) or find(kind, Key("", name))
        if runtime is None:
            raise ValueError(f"there is no {kind} {name}")
        spec = copy.deepcopy(object_at(runtime, "spec.template.spec"))
        nodes = trainer.get("numNodes") or field_at(runtime, "spec.mlPolicy.numNodes") or 1
        for _, job in entries_at(spec, "replicatedJobs.*"):
            is_trainer = object_at(job, "template.metadata.labels").get(_STEP) == "trainer"
            if job.get("name") == "node":  # under MPI the trainer's step is the launcher
                count = nodes - bool(field_at(runtime, "spec.mlPolicy.mpi.runLauncherAsNode"))
                ensure(job, "template.spec").update(parallelism=count, completions=count)
            for _, container in entries_at(job, "template.spec.template.spec.containers.*"):
                if container.get("name") == "node" and (is_trainer or job.get("name") == "node"):
                    container["resources"] = container.get("resources", {}) | object_at(trainer, "resourcesPerNode")
            _patch(job, raw)
        meta = child_metadata(raw, "") | {"name": raw["metadata"]["name"]}
        return {"apiVersion": JOB_SET.api_version, "kind": JOB_SET.kind, "metadata": meta, "spec": spec}


def _patch(job: Raw, train_job: Raw) -> None:
    """Applies what the TrainJob's `runtimePatches` say about where this Job's pods may run."""
    for _, patch in entries_at(train_job, "spec.runtimePatches.*.trainingRuntimeSpec.template.spec.replicatedJobs.*"):
        if patch.get("name") == job.get("name"):
            pod, stated = ensure(job, _POD), object_at(patch, _POD)
            for name in ("nodeSelector", "affinity"):
                pod |= {name: object_at(pod, name) | stated[name]} if name in stated else {}
            pod |= {"tolerations": stated["tolerations"]} if "tolerations" in stated else {}
