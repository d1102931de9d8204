"""Stands in for Kubeflow Trainer, which makes a JobSet of a TrainJob and its runtime."""

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.sandbox.controllers.jobset import JOB_SETS
from abreast.sandbox.controllers.view import Object, View
from abreast.sandbox.controllers.writes import Patch, Writes, create, report, stamped

_VERSION = "trainer.kubeflow.org/v1alpha1"
TRAIN_JOBS = Resource(_VERSION, "trainjobs", "TrainJob")
RUNTIMES = Resource(_VERSION, "trainingruntimes", "TrainingRuntime")
CLUSTER_RUNTIMES = Resource(_VERSION, "clustertrainingruntimes", "ClusterTrainingRuntime")
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def reconcile(job: Object, view: View) -> Writes:
    if job.has("Complete", "Failed"):
        return
    suspended, jobset = bool(job.spec.get("suspend")), view.child(job, JOB_SETS)
    if jobset is None:
        if runtime := _runtime(job, view):
            body = _jobset(job.spec.get("trainer", {}), runtime)
            body["spec"]["suspend"] = suspended
            yield create(JOB_SETS, job, job.name, body)
        yield from report(job, {"Suspended": suspended})
        return
    # The real controller uses server-side apply, which also keeps the labels that others have added.
    if bool(jobset.spec.get("suspend")) != suspended:
        yield Patch(jobset, {"spec": {"suspend": suspended}})
    conditions = {"Suspended": suspended, "Complete": jobset.has("Completed"), "Failed": jobset.has("Failed")}
    yield from report(job, conditions, jobsStatus=jobset.status.get("replicatedJobsStatus", []))


def _runtime(job: Object, view: View) -> Object | None:
    named = job.spec["runtimeRef"]
    if named.get("kind") == RUNTIMES.kind:
        return view.find(RUNTIMES, job.namespace, named["name"])
    return view.find(CLUSTER_RUNTIMES, "", named["name"])


def _jobset(trainer: Raw, runtime: Object) -> Raw:
    jobset, policy = stamped(runtime.spec["template"]), runtime.spec.get("mlPolicy", {})
    nodes = trainer.get("numNodes", policy.get("numNodes", 1))
    for role in jobset["spec"]["replicatedJobs"]:
        spec = role["template"]["spec"]
        is_trainer = role["template"].get("metadata", {}).get("labels", {}).get(_STEP) == "trainer"
        if "mpi" in policy and role["name"] == "node":  # under MPI the trainer is the launcher
            count = max(nodes - bool(policy["mpi"].get("runLauncherAsNode")), 1)
        elif is_trainer:
            count = 1 if "mpi" in policy else nodes
        else:
            continue
        role["replicas"] = 1
        spec |= {"parallelism": count, "completions": count}
        for container in (each for each in spec["template"]["spec"]["containers"] if each["name"] == "node"):
            container |= {key: trainer[key] for key in ("image", "command", "args") if is_trainer and key in trainer}
            for side, amounts in trainer.get("resourcesPerNode", {}).items():
                container.setdefault("resources", {}).setdefault(side, {}).update(amounts)
    return jobset
