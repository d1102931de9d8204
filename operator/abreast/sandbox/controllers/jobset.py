"""Stands in for JobSet's controller and its pod webhook."""

from collections.abc import Callable, Iterable

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.sandbox.controllers.exclusive import claim_domain
from abreast.sandbox.controllers.view import JOBS, Object, View, digest
from abreast.sandbox.controllers.writes import Writes, create, delete, report, resume_job, stamped, suspend_job

JOB_SETS = Resource("jobset.x-k8s.io/v1alpha2", "jobsets", "JobSet")
_PREFIX = "jobset.sigs.k8s.io/"
NAME_LABEL, _ROLE, _ATTEMPT = f"{_PREFIX}jobset-name", f"{_PREFIX}replicatedjob-name", f"{_PREFIX}restart-attempt"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_INDEX = "batch.kubernetes.io/job-completion-index"


class EarlyFollowerError(Exception):
    """The pod is refused for now. The Job controller will try again."""


def reconcile(jobset: Object, view: View) -> Writes:
    everything, restarts = view.children(jobset.uid, JOBS), jobset.status.get("restarts", 0)
    jobs = [job for job in everything if job.labels.get(_ATTEMPT) == str(restarts)]
    roles = {role["name"]: role for role in jobset.spec["replicatedJobs"]}
    counts = {name: _count(name, jobs) for name in roles}
    conditions = {}
    if jobset.has("Completed", "Failed"):
        yield from delete(job for job in jobs if not job.has("Complete", "Failed"))
    elif len(jobs) < len(everything):
        yield from delete(job for job in everything if job not in jobs)
    elif any(job.has("Failed") for job in jobs):
        conditions["Failed"] = restarts >= jobset.spec.get("failurePolicy", {}).get("maxRestarts", 0)
        restarts += not conditions["Failed"]
    elif _has_succeeded(jobset, roles, counts):
        conditions["Completed"] = True
    else:
        yield from _run(jobset, roles, counts, jobs)
        conditions["Suspended"] = bool(jobset.spec.get("suspend"))
    yield from report(jobset, conditions, restarts=restarts, replicatedJobsStatus=list(counts.values()))


def _count(role: str, jobs: list[Object]) -> Raw:
    own = [job for job in jobs if job.labels[_ROLE] == role]
    unfinished = [job for job in own if not job.has("Complete", "Failed")]
    return {
        "name": role,
        "ready": sum(map(_is_ready, unfinished)),
        "active": sum(bool(job.status.get("active")) for job in unfinished),
        "suspended": sum(bool(job.spec.get("suspend")) for job in unfinished),
        "succeeded": sum(job.has("Complete") for job in own),
        "failed": sum(job.has("Failed") for job in own),
    }


def _is_ready(job: Object) -> bool:
    parallelism: int = job.spec.get("parallelism", 1)
    size = min(parallelism, int(job.spec.get("completions", parallelism)))
    return bool(job.status.get("ready", 0) + job.status.get("succeeded", 0) >= size)


def _has_succeeded(jobset: Object, roles: dict[str, Raw], counts: dict[str, Raw]) -> bool:
    policy = jobset.spec.get("successPolicy", {})
    targets = policy.get("targetReplicatedJobs") or list(roles)
    needed = 1 if policy.get("operator") == "Any" else sum(roles[name].get("replicas", 1) for name in targets)
    return bool(sum(counts[name]["succeeded"] for name in targets) >= max(needed, 1))


def _run(jobset: Object, roles: dict[str, Raw], counts: dict[str, Raw], jobs: list[Object]) -> Writes:
    def has_reached(name: str, status: str) -> bool:
        counted = ("succeeded",) if status == "Complete" else ("ready", "succeeded", "failed")
        return bool(sum(counts[name][each] for each in counted) >= roles[name].get("replicas", 1))

    suspended, existing = jobset.spec.get("suspend"), {job.name: job for job in jobs}
    in_order = not suspended and jobset.spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
    for job in jobs if suspended else ():
        yield from () if job.has("Complete") else suspend_job(job)
    for name, role in roles.items():
        if not all(has_reached(each["name"], each["status"]) for each in role.get("dependsOn", ())):
            continue
        for index in range(role.get("replicas", 1)):
            job_name = f"{jobset.name}-{name}-{index}"
            if job_name not in existing:
                yield create(JOBS, jobset, job_name, _job(jobset, role, index, job_name))
            elif not suspended:
                yield from resume_job(existing[job_name], _directives(existing[job_name], role))
        if in_order and not has_reached(name, "Ready"):
            return


def _job(jobset: Object, role: Raw, index: int, name: str) -> Raw:
    roles = jobset.spec["replicatedJobs"]
    earlier = sum(each.get("replicas", 1) for each in roles[: roles.index(role)])
    labels = {
        NAME_LABEL: jobset.name,
        _ROLE: role["name"],
        _ATTEMPT: str(jobset.status.get("restarts", 0)),
        f"{_PREFIX}jobset-uid": jobset.uid,
        f"{_PREFIX}replicatedjob-replicas": str(role.get("replicas", 1)),
        f"{_PREFIX}job-index": str(index),
        f"{_PREFIX}job-global-index": str(earlier + index),
        f"{_PREFIX}job-key": digest(f"{jobset.namespace}/{name}"),
    }
    job = stamped(role["template"], labels, labels)
    notes = job["metadata"]["annotations"]
    if _EXCLUSIVE in jobset.annotations:
        notes.setdefault(_EXCLUSIVE, jobset.annotations[_EXCLUSIVE])
    exclusive = {_EXCLUSIVE: notes[_EXCLUSIVE]} if _EXCLUSIVE in notes else {}
    template = stamped(job["spec"]["template"], labels, labels | exclusive)
    template["spec"].setdefault("restartPolicy", "OnFailure")
    job["spec"].setdefault("completionMode", "Indexed")
    job["spec"] |= {"template": template, "suspend": bool(jobset.spec.get("suspend"))}
    return job


def _directives(job: Object, role: Raw) -> Raw:
    """What a resumed Job takes from its JobSet. It only gains: what was removed from the JobSet stays in the Job."""
    old, new = job.spec["template"]["spec"], stamped(role["template"]["spec"]["template"])
    spec = {"nodeSelector": new["spec"]["nodeSelector"]} if new["spec"].get("nodeSelector") else {}
    for field in ("tolerations", "schedulingGates"):
        if added := [each for each in new["spec"].get(field) or () if each not in old.get(field, ())]:
            spec[field] = [*old.get(field, ()), *added]
    return new | {"spec": spec}


def admit(pod: Raw, siblings: Iterable[Raw], labels_of_node: Callable[[str], dict[str, str]]) -> None:
    """Change a new pod as the webhook does. `siblings` are the pods of its Job."""
    labels, notes = pod["metadata"]["labels"], pod["metadata"].get("annotations") or {}
    priority = labels[f"{_PREFIX}priority"] = str(pod["spec"].get("priority", 0))
    if not (key := notes.get(_EXCLUSIVE)):
        return
    if notes.get(_INDEX) == "0":
        equals = {"key": f"{_PREFIX}priority", "operator": "In", "values": [priority]}
        claim_domain(pod, key, f"{_PREFIX}job-key", equals, namespaceSelector={})
        return
    leaders = (each for each in siblings if each["metadata"].get("annotations", {}).get(_INDEX) == "0")
    nodes = [each["spec"].get("nodeName") for each in leaders if each["status"]["phase"] != "Failed"]
    if not nodes or not nodes[-1] or key not in (domains := labels_of_node(nodes[-1])):
        raise EarlyFollowerError(f"the Job's first pod is not yet on a node with the label {key}")
    pod["spec"].setdefault("nodeSelector", {})[key] = domains[key]
