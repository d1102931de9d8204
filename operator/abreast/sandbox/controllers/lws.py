"""Stands in for LeaderWorkerSet's controllers and its pod webhook."""

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.kube.resources import NODES, PODS
from abreast.sandbox.controllers.exclusive import claim_domain
from abreast.sandbox.controllers.view import STATEFUL_SETS, Object, View, digest
from abreast.sandbox.controllers.writes import Patch, Writes, create, delete, report, stamped

LEADER_WORKER_SETS = Resource("leaderworkerset.x-k8s.io/v1", "leaderworkersets", "LeaderWorkerSet")
_PREFIX = "leaderworkerset.sigs.k8s.io/"
NAME_LABEL, _RANK, _EXCLUSIVE = f"{_PREFIX}name", f"{_PREFIX}worker-index", f"{_PREFIX}exclusive-topology"
_GROUP_INDEX, _GROUP_KEY = f"{_PREFIX}group-index", f"{_PREFIX}group-key"


def reconcile(lws: Object, view: View) -> Writes:
    group, replicas = lws.spec["leaderWorkerTemplate"], lws.spec.get("replicas", 1)
    size, leader_set = group.get("size", 1), view.child(lws, STATEFUL_SETS)
    if leader_set is None:
        template = group.get("leaderTemplate") or group["workerTemplate"]
        body = _stateful_set(lws, template, {NAME_LABEL: lws.name, _RANK: "0"}, replicas)
        yield create(STATEFUL_SETS, lws, lws.name, body)
        return
    if leader_set.spec["replicas"] != replicas:
        yield Patch(leader_set, {"spec": {"replicas": replicas}})
    ready = 0
    for leader in view.children(leader_set.uid, PODS):
        worker_set = view.child(leader, STATEFUL_SETS)
        workers = view.children(worker_set.uid, PODS) if worker_set else []
        ready += sum(pod.has("Ready") for pod in (leader, *workers)) == size
        if _is_broken(group, leader, workers, view.remembered[leader.uid]):
            yield from delete([leader])
        elif not worker_set and size > 1 and not leader.is_deleted:
            yield from _create_workers(lws, leader, view)
    conditions = {"Available": ready == replicas, "Progressing": ready != replicas}
    yield from report(lws, conditions, replicas=replicas, readyReplicas=ready)


def _is_broken(group: Raw, leader: Object, workers: list[Object], placed: set[str]) -> bool:
    """Whether a worker was deleted from its node. The real controller misses an unbound one, which goes at once."""
    policy = group.get("restartPolicy", "RecreateGroupOnPodRestart")
    placed.update(pod.uid for pod in workers if pod.spec.get("nodeName"))
    lost = placed - {pod.uid for pod in workers if not pod.is_deleted}
    is_starting = any(pod.phase == "Pending" for pod in (leader, *workers))
    if policy in ("None", "Default") or (policy == "RecreateGroupAfterStart" and is_starting):
        placed -= lost
        return False
    return bool(lost)


def _create_workers(lws: Object, leader: Object, view: View) -> Writes:
    if lws.spec.get("startupPolicy") == "LeaderReady" and not leader.has("Ready"):
        return
    group, labels = lws.spec["leaderWorkerTemplate"], {NAME_LABEL: lws.name} | _group_of(leader.namespace, leader.name)
    template = stamped(group["workerTemplate"], annotations={f"{_PREFIX}leader-name": leader.name})
    if key := lws.annotations.get(_EXCLUSIVE):
        node = view.find(NODES, "", leader.spec.get("nodeName", ""))
        if node is None or key not in node.labels:
            return
        template["spec"].setdefault("nodeSelector", {})[key] = node.labels[key]
    body = _stateful_set(lws, template, labels, group["size"] - 1)
    body["spec"]["ordinals"] = {"start": 1}
    yield create(STATEFUL_SETS, leader, leader.name, body)


def _stateful_set(lws: Object, template: Raw, labels: dict[str, str], replicas: int) -> Raw:
    notes = {f"{_PREFIX}size": str(lws.spec["leaderWorkerTemplate"].get("size", 1))}
    notes |= {key: value for key, value in lws.annotations.items() if key == _EXCLUSIVE}
    own_labels = {key: value for key, value in labels.items() if key != _RANK}
    return {
        "metadata": {"labels": lws.labels | own_labels, "annotations": lws.annotations},
        "spec": {
            "replicas": replicas,
            "serviceName": lws.name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": stamped(template, labels, notes),
        },
    }


def _group_of(namespace: str, leader: str) -> dict[str, str]:
    return {_GROUP_INDEX: leader.rpartition("-")[2], _GROUP_KEY: digest(f"{namespace}/{leader}")}


def admit(pod: Raw) -> None:
    """Give a new pod the labels that its StatefulSet's template can't hold, as the webhook does."""
    meta = pod["metadata"]
    if meta["labels"].get(_RANK) != "0":
        meta["labels"][_RANK] = meta.get("name", "").rpartition("-")[2]
        return
    meta["labels"] |= _group_of(meta["namespace"], meta.get("name", ""))
    if key := (meta.get("annotations") or {}).get(_EXCLUSIVE):
        claim_domain(pod, key, _GROUP_KEY)
