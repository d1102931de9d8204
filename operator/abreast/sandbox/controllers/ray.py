"""Stands in for KubeRay's controllers of RayCluster and RayJob."""

from collections.abc import Iterator

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.kube.resources import PODS
from abreast.sandbox.controllers.view import JOBS, Object, View
from abreast.sandbox.controllers.writes import Writes, create, delete, report, stamped

RAY_CLUSTERS = Resource("ray.io/v1", "rayclusters", "RayCluster")
RAY_JOBS = Resource("ray.io/v1", "rayjobs", "RayJob")
_GROUP, _REPLICA, _HOST = "ray.io/group", "ray.io/worker-group-replica-index", "ray.io/replica-host-index"
_AUTOSCALER = {side: {"cpu": "500m", "memory": "512Mi"} for side in ("requests", "limits")}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


def reconcile_cluster(cluster: Object, view: View) -> Writes:
    pods = view.children(cluster.uid, PODS)
    # A suspension that has begun is carried through, even if the cluster is resumed meanwhile.
    if cluster.spec.get("suspend") or cluster.has("RayClusterSuspending"):
        yield from delete(pods)
        conditions = {"RayClusterSuspending": bool(pods), "RayClusterSuspended": not pods}
        state = {} if pods else {"state": "suspended"}
        yield from report(cluster, conditions | {"RayClusterProvisioned": False}, **state)
        return
    wanted = {_place(pod["metadata"]["labels"]): pod for pod in _pods(cluster)}
    kept = {_place(pod.labels): pod for pod in pods if not pod.has_ended and _place(pod.labels) in wanted}
    yield from delete(pod for pod in pods if kept.get(_place(pod.labels)) is not pod)
    for place, pod in wanted.items():
        if place not in kept:
            role = "head" if pod["metadata"]["labels"]["ray.io/node-type"] == "head" else f"{place[0]}-worker"
            yield create(PODS, cluster, f"{cluster.name}-{role}-{view.suffix()}".lower(), pod)
    is_ready = sum(pod.has("Ready") for pod in kept.values()) == len(wanted)
    conditions = {"RayClusterSuspended": False} | ({"RayClusterProvisioned": True} if is_ready else {})
    yield from report(cluster, conditions, **({"state": "ready"} if is_ready else {}))


def _place(labels: dict[str, str]) -> tuple[str | None, ...]:
    return tuple(map(labels.get, (_GROUP, _REPLICA, _HOST)))


def _pods(cluster: Object) -> Iterator[Raw]:
    head = _pod(cluster, cluster.spec["headGroupSpec"], "head", {_GROUP: "headgroup"})
    if cluster.spec.get("enableInTreeAutoscaling"):
        resources = cluster.spec.get("autoscalerOptions", {}).get("resources", _AUTOSCALER)
        head["spec"]["containers"].append({"name": "autoscaler", "image": _image(cluster.spec), "resources": resources})
    yield head
    for group in cluster.spec.get("workerGroupSpecs") or ():
        replicas = max(min(group.get("replicas", 0), group.get("maxReplicas", 2**31)), group.get("minReplicas", 0))
        hosts = group.get("numOfHosts", 1)
        for number in range(0 if group.get("suspend") else replicas * hosts):
            labels = {_GROUP: group["groupName"], _REPLICA: str(number // hosts)}
            yield _pod(cluster, group, "worker", labels | ({_HOST: str(number % hosts)} if hosts > 1 else {}))


def _pod(cluster: Object, group: Raw, role: str, labels: dict[str, str]) -> Raw:
    common = {"ray.io/cluster": cluster.name, "ray.io/node-type": role, "ray.io/is-ray-node": "yes"}
    pod = stamped(group["template"], common | labels)
    # Ray starts after the container's own command, so the pod runs for ever.
    main = pod["spec"]["containers"][0]
    own = " ".join([*main.get("command", ()), *main.get("args", ())])
    main |= {"command": ["/bin/bash", "-c", "--"], "args": [f"{own} && ray start --block".removeprefix(" && ")]}
    return pod


def _image(cluster_spec: Raw) -> str:
    return str(cluster_spec["headGroupSpec"]["template"]["spec"]["containers"][0]["image"])


def reconcile_job(job: Object, view: View) -> Writes:
    state, suspended = job.status.get("jobDeploymentStatus"), job.spec.get("suspend")
    own_cluster, submitter = view.child(job, RAY_CLUSTERS), view.child(job, JOBS)
    borrowed = job.spec.get("clusterSelector", {}).get("ray.io/cluster")
    if suspended and (borrowed or not job.spec.get("shutdownAfterJobFinishes")):
        message = "only a RayJob that has shutdownAfterJobFinishes and no clusterSelector can be suspended"
        yield from report(job, jobDeploymentStatus="ValidationFailed", message=message)
    elif state in ("Complete", "Failed"):
        yield from delete([own_cluster] if job.spec.get("shutdownAfterJobFinishes") else [])
    elif state is None or (state == "Suspended" and not suspended):
        name = borrowed or f"{job.name}-{view.suffix()}"
        yield from report(job, jobDeploymentStatus="Initializing", rayClusterName=name)
    elif state == "Suspending":
        yield from delete([own_cluster, submitter])
        if not (own_cluster or submitter):
            yield from report(job, jobDeploymentStatus="Suspended", rayClusterName="", jobStatus="")
    elif state in ("Initializing", "Running") and suspended:
        yield from report(job, jobDeploymentStatus="Suspending")
    elif state in ("Initializing", "Running"):
        cluster = view.find(RAY_CLUSTERS, job.namespace, job.status["rayClusterName"])
        if cluster:
            yield from _submit(job, cluster, submitter)
        elif not borrowed:
            yield create(RAY_CLUSTERS, job, job.status["rayClusterName"], _cluster(job))


def _origin(job: Object) -> dict[str, str]:
    return {"ray.io/originated-from-cr-name": job.name, "ray.io/originated-from-crd": "RayJob"}


def _cluster(job: Object) -> Raw:
    cluster = stamped({"spec": job.spec["rayClusterSpec"]}, job.labels | _origin(job), job.annotations)
    if job.spec.get("submissionMode") == "SidecarMode":
        cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"].append(_submitter(cluster["spec"]))
    return cluster


def _submitter(cluster_spec: Raw) -> Raw:
    return {"name": "ray-job-submitter", "image": _image(cluster_spec), "resources": dict(_SUBMITTER)}


def _submit(job: Object, cluster: Object, submitter: Object | None) -> Writes:
    if submitter and submitter.has("Complete"):
        yield from report(job, jobDeploymentStatus="Complete", jobStatus="SUCCEEDED")
    elif submitter and submitter.has("Failed"):
        yield from report(job, jobDeploymentStatus="Failed", jobStatus="FAILED")
    elif cluster.status.get("state") == "ready":
        if not submitter and job.spec.get("submissionMode", "K8sJobMode") == "K8sJobMode":
            default = {"spec": {"restartPolicy": "Never", "containers": [_submitter(cluster.spec)]}}
            template = stamped(job.spec.get("submitterPodTemplate") or default)
            command = ["/bin/bash", "-c", f"ray job submit -- {job.spec.get('entrypoint', '')}".strip()]
            template["spec"]["containers"][0].setdefault("command", command)
            spec = {"backoffLimit": job.spec.get("submitterConfig", {}).get("backoffLimit", 2), "template": template}
            yield create(JOBS, job, job.name, {"metadata": {"labels": _origin(job)}, "spec": spec})
        yield from report(job, jobDeploymentStatus="Running", jobStatus="RUNNING")
