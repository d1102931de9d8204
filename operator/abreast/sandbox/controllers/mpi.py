"""Stands in for the MPI operator. Workers are pods of the MPIJob, and the launcher is the pod of a Job."""

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.kube.resources import PODS
from abreast.sandbox.controllers.kubeflow import PREFIX, clean_up
from abreast.sandbox.controllers.view import JOBS, Object, View
from abreast.sandbox.controllers.writes import Writes, create, delete, report, resume_job, stamped, suspend_job

MPI_JOBS = Resource("kubeflow.org/v2beta1", "mpijobs", "MPIJob")


def reconcile(job: Object, view: View) -> Writes:
    workers, launcher = view.children(job.uid, PODS), view.child(job, JOBS)
    if job.has("Succeeded", "Failed"):
        yield from clean_up(job, workers)
        return
    if launcher and launcher.has("Complete", "Failed"):
        yield from report(job, {"Running": False, "Succeeded" if launcher.has("Complete") else "Failed": True})
        return
    policy, as_worker = job.spec.get("runPolicy", {}), bool(job.spec.get("runLauncherAsWorker"))
    suspended = bool(policy.get("suspend"))
    count = 0 if suspended else job.spec["mpiReplicaSpecs"].get("Worker", {}).get("replicas", 0)
    wanted = {f"{job.name}-worker-{index}": index + as_worker for index in range(count)}
    yield from delete(pod for pod in workers if pod.name not in wanted)
    existing = {pod.name for pod in workers}
    for name in (name for name in wanted if name not in existing):
        yield create(PODS, job, name, _template(job, "Worker", "Never", wanted[name]))

    # A suspended job wants no workers, so all of them are ready, and even a launcher that waits for them is created.
    are_ready = sum(pod.has("Ready") for pod in workers if pod.name in wanted) == count
    template = _template(job, "Launcher", "OnFailure", 0 if as_worker else None)
    if launcher:
        yield from suspend_job(launcher) if suspended else resume_job(launcher, _directives(launcher, template))
    elif are_ready or job.spec.get("launcherCreationPolicy") != "WaitForWorkersReady":
        limits = {field: policy[field] for field in ("backoffLimit", "activeDeadlineSeconds") if field in policy}
        spec = {"suspend": suspended, "template": template, "podReplacementPolicy": "Failed"} | limits
        yield create(JOBS, job, f"{job.name}-launcher", {"metadata": {"labels": {"app": job.name}}, "spec": spec})
    running = bool(not suspended and are_ready and launcher and launcher.status.get("ready"))
    yield from report(job, {"Created": True, "Suspended": suspended, "Running": running})


def _template(job: Object, role: str, restart_policy: str, index: int | None) -> Raw:
    spec = job.spec["mpiReplicaSpecs"][role]
    labels = {"operator-name": "mpi-operator", "job-name": job.name, "job-role": role.lower()}
    labels |= {} if index is None else {"replica-index": str(index)}
    template = stamped(spec["template"], {PREFIX + key: value for key, value in labels.items()})
    template["spec"]["restartPolicy"] = spec.get("restartPolicy", restart_policy).replace("ExitCode", "Never")
    return template


def _directives(launcher: Object, template: Raw) -> Raw:
    """Labels and annotations are added to the launcher's, and the rest replaces what it has."""
    spec = {field: template["spec"].get(field) for field in ("tolerations", "schedulingGates")}
    old = launcher.spec["template"]["spec"]
    selector = dict.fromkeys(old.get("nodeSelector", ())) | (template["spec"].get("nodeSelector") or {})
    changes = spec | {"nodeSelector": selector}
    return template | {"spec": {field: value or None for field, value in changes.items() if value or field in old}}
