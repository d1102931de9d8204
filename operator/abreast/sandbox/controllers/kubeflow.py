"""Stands in for Kubeflow's training operator, which serves the kinds of kubeflow.org/v1."""

from typing import NamedTuple

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.kube.resources import PODS
from abreast.sandbox.controllers.view import Object, View
from abreast.sandbox.controllers.writes import Writes, create, delete, report, stamped

PREFIX = "training.kubeflow.org/"


class _Framework(NamedTuple):
    field: str
    restart_policy: str


FRAMEWORKS = {
    Resource("kubeflow.org/v1", f"{kind.lower()}s", kind): _Framework(f"{prefix}ReplicaSpecs", restart_policy)
    for kind, prefix, restart_policy in (
        ("PyTorchJob", "pytorch", "OnFailure"),
        ("TFJob", "tf", "Never"),
        ("XGBoostJob", "xgb", "Never"),
        ("PaddleJob", "paddle", "OnFailure"),
        ("JAXJob", "jax", "Never"),
    )
}


def reconcile(job: Object, view: View) -> Writes:
    pods, framework = {pod.name: pod for pod in view.children(job.uid, PODS)}, FRAMEWORKS[job.resource]
    if job.has("Succeeded", "Failed"):
        yield from clean_up(job, list(pods.values()))
        return
    if job.spec.get("runPolicy", {}).get("suspend"):
        yield from delete(pods.values())
        yield from report(job, {"Created": True, "Suspended": True, "Running": False})
        return
    defaults = {"replicas": 1, "restartPolicy": framework.restart_policy}
    roles = {role.lower(): defaults | spec for role, spec in job.spec[framework.field].items()}
    lead = next((role for role in ("chief", "master") if role in roles), "worker")
    phases: dict[str, list[str]] = {role: [] for role in roles}
    failed = False
    for role, spec in roles.items():
        for index in range(spec["replicas"]):
            pod = pods.pop(name := f"{job.name}-{role}-{index}", None)
            phases[role].append(pod.phase if pod else "")
            if pod is None:
                yield create(PODS, job, name, _pod(job, role, spec, index, is_master=(role, index) == (lead, 0)))
            elif pod.phase == "Failed" and _restarts(pod, spec["restartPolicy"]):
                yield from delete([pod])
            elif pod.phase == "Failed":
                failed = True
    yield from delete(pods.values())  # those beyond a count that was lowered
    succeeded = not failed and _has_succeeded(job, lead, phases.get(lead, []))
    running = "Running" in phases.get(lead, ()) and not (succeeded or failed)
    conditions = {"Created": True, "Suspended": False, "Running": running, "Succeeded": succeeded, "Failed": failed}
    counted = {"active": "Running", "succeeded": "Succeeded", "failed": "Failed"}
    counts = {
        role: {field: phases[role.lower()].count(phase) for field, phase in counted.items()}
        for role in job.spec[framework.field]
    }
    yield from report(job, conditions, replicaStatuses=counts)


def clean_up(job: Object, pods: list[Object]) -> Writes:
    """By default the pods of a finished job are left alone, even those that still run."""
    policy = job.spec.get("runPolicy", {}).get("cleanPodPolicy")
    return delete(pod for pod in pods if policy == "All" or (policy == "Running" and not pod.has_ended))


def _pod(job: Object, role: str, spec: Raw, index: int, *, is_master: bool) -> Raw:
    labels = {
        "operator-name": f"{job.resource.kind.lower()}-controller",
        "job-name": job.name,
        "replica-type": role,
        "replica-index": str(index),
    } | ({"job-role": "master"} if is_master else {})
    pod = stamped(spec["template"], {PREFIX + key: value for key, value in labels.items()})
    pod["spec"]["restartPolicy"] = "Never" if spec["restartPolicy"] == "ExitCode" else spec["restartPolicy"]
    return pod


def _restarts(pod: Object, policy: str) -> bool:
    if policy != "ExitCode":
        return policy != "Never"
    states = (each["state"].get("terminated", {}) for each in pod.status.get("containerStatuses", ()))
    return all(each.get("exitCode", 128) >= 128 for each in states)  # ended by a signal


def _has_succeeded(job: Object, lead: str, phases: list[str]) -> bool:
    if lead == "worker" and "elasticPolicy" in job.spec and job.resource.kind == "PyTorchJob":
        return "Succeeded" in phases
    if lead == "worker" and job.resource.kind == "TFJob" and job.spec.get("successPolicy") != "AllWorkers":
        return phases[:1] == ["Succeeded"]
    return set(phases) == {"Succeeded"}
