"""Small stand-ins for kube-scheduler and Kubernetes' own controllers. The sandbox's kubelets do here too."""

import asyncio
import contextlib
import itertools
import json
from collections import Counter

from abreast import clock
from abreast.api.objects import conditions_of, is_true, timestamp
from abreast.api.requests import effective_request
from abreast.sandbox.controllers.jobset import EarlyFollowerError
from abreast.sandbox.controllers.view import digest
from abreast.sandbox.controllers.webhook import admit
from abreast.sandbox.controllers.writes import stamped
from tests.builders import REQUIRED
from tests.devices import allocated
from tests.e2e.api import ApiError
from tests.virtual.api_server import Request, bound_status, copy_of, put_condition

JOBS, LEASES = "jobs.batch", "leases.coordination.k8s.io"
STATEFUL_SETS, REPLICA_SETS, DEPLOYMENTS = "statefulsets.apps", "replicasets.apps", "deployments.apps"
CLAIMS, SLICES = "resourceclaims.resource.k8s.io", "resourceslices.resource.k8s.io"
_PROTECTION = "resource.kubernetes.io/delete-protection"
_INDEX = "batch.kubernetes.io/job-completion-index"


class Component:
    """Looks at the whole cluster a moment after any change to the resources that it watches."""

    watches = ()

    def __init__(self, server):
        self.server, self._changed, self._is_frozen = server, asyncio.Event(), False
        for resource in self.watches:
            server.watchers[resource].append(lambda _: self._changed.set())

    async def run(self):
        while await self._changed.wait():
            await asyncio.sleep(0.005)
            self._changed.clear()
            if not self._is_frozen:
                self.look()

    @contextlib.contextmanager
    def frozen(self):
        self._is_frozen = True
        yield
        self._is_frozen = False
        self._changed.set()


def _is_live(pod):
    return pod["status"]["phase"] in ("Pending", "Running")


class Scheduler(Component):
    """It knows resources, node selectors, node affinity, taints and nominations. It never preempts.

    For a claim that has no devices yet, it takes the first ones that are free, whatever their class.
    """

    watches = ("pods", "nodes", CLAIMS)

    def __init__(self, server):
        super().__init__(server)
        self._starts, self._seen = itertools.count(), set()
        server.watchers["pods"].append(lambda event: self._seen.add(event["object"]["metadata"]["uid"]))
        server.handle(Request("POST", LEASES, "kube-system", "", "", {"metadata": {"name": "kube-scheduler"}}))
        self.restart()

    def restart(self):
        """Like the real one, it then knows of a gated pod's nomination only once that pod has changed."""
        self._seen = set()
        lease = self.server.objects[LEASES]["kube-system", "kube-scheduler"]
        self.server.change(LEASES, lease, {"spec": {"holderIdentity": f"scheduler-{next(self._starts)}"}})

    def look(self):
        for pod in sorted(self.server.all("pods"), key=lambda pod: -pod["spec"]["priority"]):
            spec = pod["spec"]
            if spec["schedulerName"] != "default-scheduler" or spec.get("schedulingGates") or "nodeName" in spec:
                continue
            nominated = pod["status"].get("nominatedNodeName")
            nodes = sorted(self.server.all("nodes"), key=lambda node: node["metadata"]["name"] != nominated)
            fitting = (each for each in nodes if suits(spec, each) and self._has_room(pod, each))
            if node := next((each for each in fitting if self._allocate(pod, each["metadata"]["name"])), None):
                status = bound_status()
                self.server.change("pods", pod, {"spec": {"nodeName": node["metadata"]["name"]}, "status": status})
            elif "conditions" not in pod["status"]:
                refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                refusal |= {"message": "no node is available", "lastTransitionTime": timestamp(clock.now())}
                self.server.change("pods", pod, {"status": {"conditions": [refusal]}})

    def _allocate(self, pod, node):
        claims = _claims_of(self.server, pod)
        if not claims or None in claims:
            return not claims
        taken = allocated(self.server.all(CLAIMS))
        slices = (each["spec"] for each in self.server.all(SLICES) if each["spec"].get("nodeName") == node)
        free = [
            {"driver": each["driver"], "pool": each["pool"]["name"], "device": device["name"]}
            for each in slices
            for device in each["devices"]
            if f"{each['pool']['name']}/{device['name']}" not in taken
        ]
        pin = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
        allocations = []
        for claim in claims:
            if not (allocation := claim.get("status", {}).get("allocation")):
                requests = claim["spec"]["devices"]["requests"]
                names = [each["name"] for each in requests for _ in range(each["exactly"]["count"])]
                if len(names) > len(free):
                    return False
                results = [free.pop(0) | {"request": name} for name in names]
                allocation = {"devices": {"results": results}, "nodeSelector": pin}
            elif "nodeSelector" in allocation and node not in json.dumps(allocation["nodeSelector"]).split('"'):
                return False
            allocations.append(allocation)
        consumer = {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
        for claim, allocation in zip(claims, allocations, strict=True):
            others = [each for each in claim.get("status", {}).get("reservedFor", ()) if each != consumer]
            status = {"allocation": allocation, "reservedFor": [*others, consumer]}
            self.server.change(CLAIMS, claim, {"metadata": {"finalizers": [_PROTECTION]}, "status": status})
        return True

    def _has_room(self, pod, node):
        name, used = node["metadata"]["name"], Counter()
        for other in filter(_is_live, self.server.all("pods")):
            holds = other["metadata"]["uid"] in self._seen and other["spec"]["priority"] >= pod["spec"]["priority"]
            where = other["spec"].get("nodeName") or (holds and other["status"].get("nominatedNodeName"))
            if other is pod or where == name:
                used.update(dict(effective_request(other)))
        room = {"spec": {"containers": [{"name": "all", "resources": {"requests": node["status"]["allocatable"]}}]}}
        room = dict(effective_request(pod | room))
        return all(used[each] <= room.get(each, 0) for each, _ in effective_request(pod) if each != "pods")


def _claims_of(server, pod):
    """`None` stands for one that does not exist."""
    made = {each["name"]: each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ())}
    names = (each.get("resourceClaimName") or made.get(each["name"]) for each in pod["spec"].get("resourceClaims", ()))
    return [server.objects[CLAIMS].get((pod["metadata"]["namespace"], name)) for name in names]


def suits(spec, node):
    facts = node["metadata"]["labels"] | {"metadata.name": node["metadata"]["name"]}
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {"nodeSelectorTerms": [{}]})
    terms = (
        [*term.get("matchExpressions", ()), *term.get("matchFields", ())] for term in required["nodeSelectorTerms"]
    )
    tolerated = {each.get("key") for each in spec.get("tolerations", ())}
    return (
        spec.get("nodeSelector", {}).items() <= facts.items()
        and any(
            all((facts.get(each["key"]) in each["values"]) == (each["operator"] == "In") for each in term)
            for term in terms
        )
        and all(None in tolerated or taint["key"] in tolerated for taint in node["spec"].get("taints", ()))
    )


class Controller(Component):
    """Looks after each object of one kind. Its pods pass the webhooks of JobSet and LeaderWorkerSet too."""

    resource = api_version = kind = None

    def __init__(self, server):
        self.watches = (*self.watches, "pods", self.resource)
        super().__init__(server)
        self._suffixes = itertools.count()

    def look(self):
        for each in self.server.all(self.resource):
            is_collected = each not in self.server.objects[self.resource].values()  # with an owner, during this look
            if not is_collected and "deletionTimestamp" not in each["metadata"]:
                self.server.change(self.resource, each, {"status": self.reconcile(each)})

    def owned(self, uid, resource="pods"):
        return [
            each
            for each in self.server.all(resource)
            if any(owner["uid"] == uid for owner in each["metadata"].get("ownerReferences", ()))
        ]

    def create(self, resource, owner, name, body):
        meta = owner["metadata"]
        reference = {"apiVersion": self.api_version, "kind": self.kind, "name": meta["name"], "uid": meta["uid"]}
        body["metadata"] |= {"name": name, "ownerReferences": [reference | {"controller": True}]}
        self.server.handle(Request("POST", resource, meta["namespace"], "", "", body))

    def create_pod(self, owner, name, labels=(), annotations=()):
        pod = {"kind": "Pod"} | stamped(owner["spec"]["template"], dict(labels), dict(annotations))
        operators_webhook = self.server.webhook

        def webhooks(pod):
            operators_webhook(pod)
            admit(pod, self.owned, lambda node: self.server.objects["nodes"]["", node]["metadata"]["labels"])

        self.server.webhook = webhooks
        try:
            with contextlib.suppress(EarlyFollowerError, ApiError):  # the binding of its leader causes another look
                self.create("pods", owner, name, pod)
        finally:
            self.server.webhook = operators_webhook

    def delete_pods(self, pods):
        for pod in pods:
            if "deletionTimestamp" not in pod["metadata"]:
                self.server.delete("pods", pod)


def _is_active(pod):
    return _is_live(pod) and "deletionTimestamp" not in pod["metadata"]


def _is_ready(pod):
    return _is_active(pod) and is_true(conditions_of(pod), "Ready")


class JobController(Controller):
    """It counts no failures, so tests of a Job's retries need the real one."""

    resource, api_version, kind = JOBS, "batch/v1", "Job"

    def reconcile(self, job):
        meta, spec, status = job["metadata"], job["spec"], copy_of(job.get("status", {}))
        if is_true(conditions_of(job), "Complete"):
            return {}
        parallelism, pods = spec.get("parallelism", 1), self.owned(meta["uid"])
        completions = spec.get("completions", None if "parallelism" in spec else 1)
        is_indexed = spec.get("completionMode") == "Indexed"
        identify = _index if is_indexed else lambda pod: pod["metadata"]["uid"]
        done = {identify(pod) for pod in pods if pod["status"]["phase"] == "Succeeded"}
        active = {identify(pod): pod for pod in pods if _is_active(pod)}
        labels = {"batch.kubernetes.io/job-name": meta["name"], "batch.kubernetes.io/controller-uid": meta["uid"]}
        if spec.get("suspend"):
            self.delete_pods(active.values())
        elif is_indexed:
            missing = [index for index in range(completions) if index not in done and index not in active]
            for index in missing[: max(parallelism - len(active), 0)]:
                rank = {_INDEX: str(index)}
                self.create_pod(job, f"{meta['name']}-{index}-{next(self._suffixes)}", labels | rank, rank)
        else:
            # Without `completions`, the first success ends the making of pods.
            left = (0 if done else parallelism) if completions is None else completions - len(done)
            for _ in range(min(parallelism, left) - len(active)):
                self.create_pod(job, f"{meta['name']}-{next(self._suffixes)}", labels)
        is_complete = bool(done and not active) if completions is None else len(done) >= completions
        put_condition(status, {"type": "Suspended", "status": str(bool(spec.get("suspend")))})
        put_condition(status, {"type": "Complete", "status": str(is_complete)})
        return status | {"succeeded": len(done), "active": len(active), "ready": sum(map(_is_ready, pods))}


def _index(pod):
    return int(pod["metadata"]["labels"][_INDEX])


class StatefulSetController(Controller):
    """It has no rollouts: a changed template reaches only new pods."""

    resource, api_version, kind = STATEFUL_SETS, "apps/v1", "StatefulSet"

    def reconcile(self, owner):
        meta, spec = owner["metadata"], owner["spec"]
        pods = {pod["metadata"]["name"]: pod for pod in self.owned(meta["uid"])}
        first = spec.get("ordinals", {}).get("start", 0)
        wanted = {f"{meta['name']}-{index}": index for index in range(first, first + spec.get("replicas", 1))}
        self.delete_pods(pod for name, pod in pods.items() if name not in wanted or not _is_live(pod))
        for name, index in wanted.items():
            if (meta["namespace"], name) not in self.server.objects["pods"]:
                labels = {"apps.kubernetes.io/pod-index": str(index), "statefulset.kubernetes.io/pod-name": name}
                self.create_pod(owner, name, labels)
            if spec.get("podManagementPolicy") != "Parallel" and not (name in pods and _is_ready(pods[name])):
                break
        return {"replicas": len(pods), "readyReplicas": sum(map(_is_ready, pods.values()))}


class ReplicaSetController(Controller):
    resource, api_version, kind = REPLICA_SETS, "apps/v1", "ReplicaSet"

    def reconcile(self, owner):
        meta, replicas = owner["metadata"], owner["spec"].get("replicas", 1)
        pods = sorted(filter(_is_active, self.owned(meta["uid"])), key=_is_ready, reverse=True)
        self.delete_pods(pods[replicas:])
        for _ in range(replicas - len(pods)):
            self.create_pod(owner, f"{meta['name']}-{next(self._suffixes)}")
        return {"replicas": len(pods), "readyReplicas": sum(map(_is_ready, pods))}


class DeploymentController(Controller):
    """A changed template replaces all the pods at once."""

    resource, api_version, kind = DEPLOYMENTS, "apps/v1", "Deployment"
    watches = (REPLICA_SETS,)

    def reconcile(self, owner):
        meta, spec = owner["metadata"], owner["spec"]
        revision = {"pod-template-hash": digest(json.dumps(spec["template"], sort_keys=True))[:10]}
        name, replicas = f"{meta['name']}-{revision['pod-template-hash']}", spec.get("replicas", 1)
        sets = {each["metadata"]["name"]: each for each in self.owned(meta["uid"], REPLICA_SETS)}
        for other, each in sets.items():
            self.server.change(REPLICA_SETS, each, {"spec": {"replicas": replicas if other == name else 0}})
        if name not in sets:
            template = stamped(spec["template"], revision)
            labels = template["metadata"]["labels"]
            body = {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {"labels": labels, "annotations": meta.get("annotations", {})},
                "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
            }
            self.create(REPLICA_SETS, owner, name, body)
        statuses = [each.get("status", {}) for each in sets.values()]
        return {field: sum(each.get(field, 0) for each in statuses) for field in ("replicas", "readyReplicas")}


class ClaimController(Controller):
    """Makes each pod's own ResourceClaims, and frees a claim whose pods have ended."""

    resource, api_version, kind = CLAIMS, "v1", "Pod"
    watches = ("resourceclaimtemplates.resource.k8s.io",)

    def look(self):
        live = {pod["metadata"]["uid"]: pod for pod in self.server.all("pods") if _is_live(pod)}
        for pod in live.values():
            self._make_claims(pod)
        for claim in self.server.all(CLAIMS):
            consumers = claim.get("status", {}).get("reservedFor", [])
            if (left := [each for each in consumers if each["uid"] in live]) != consumers:
                is_freed = not left and _PROTECTION in claim["metadata"].get("finalizers", ())
                status = {"reservedFor": left or None} | ({"allocation": None} if is_freed else {})
                self.server.change(
                    CLAIMS, claim, {"status": status, "metadata": {"finalizers": None} if is_freed else {}}
                )

    def _make_claims(self, pod):
        meta, made = pod["metadata"], list(pod["status"].get("resourceClaimStatuses", ()))
        for entry in pod["spec"].get("resourceClaims", ()):
            template = self.server.objects[self.watches[0]].get(
                (meta["namespace"], entry.get("resourceClaimTemplateName"))
            )
            if template and all(each["name"] != entry["name"] for each in made):
                name = f"{meta['name']}-{entry['name']}-{next(self._suffixes)}"
                notes = {"resource.kubernetes.io/pod-claim-name": entry["name"]}
                self.create(
                    CLAIMS, pod, name, {"kind": "ResourceClaim", "metadata": {"annotations": notes}} | template["spec"]
                )
                made.append({"name": entry["name"], "resourceClaimName": name})
        if made:
            self.server.change("pods", pod, {"status": {"resourceClaimStatuses": made}})


BUILT_IN = (JobController, StatefulSetController, ReplicaSetController, DeploymentController, ClaimController)
