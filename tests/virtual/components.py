"""Small stand-ins for kube-scheduler and the Job controller. The sandbox's kubelets do for this cluster too."""

import asyncio
import contextlib
import itertools
from collections import Counter

from abreast import clock
from abreast.api.objects import timestamp
from abreast.api.requests import effective_request
from tests.builders import REQUIRED
from tests.virtual.api_server import Request, copy_of, put_condition

JOBS, LEASES = "jobs.batch", "leases.coordination.k8s.io"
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
    """It knows resources, node selectors, node affinity, taints and nominations. It never preempts."""

    watches = ("pods", "nodes")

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
            if node := next((each for each in nodes if _suits(spec, each) and self._has_room(pod, each)), None):
                status = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
                self.server.change("pods", pod, {"spec": {"nodeName": node["metadata"]["name"]}, "status": status})
            elif "conditions" not in pod["status"]:
                refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                refusal |= {"message": "no node is available", "lastTransitionTime": timestamp(clock.now())}
                self.server.change("pods", pod, {"status": {"conditions": [refusal]}})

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


def _suits(spec, node):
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


class JobController(Component):
    """For Indexed Jobs. It counts no failures, so tests of a Job's retries need the real one."""

    watches = ("pods", JOBS)

    def __init__(self, server):
        super().__init__(server)
        self._suffixes = itertools.count()

    def look(self):
        for job in self.server.all(JOBS):
            meta, spec, status = job["metadata"], job["spec"], copy_of(job.get("status", {}))
            owner = {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "name": meta["name"],
                "uid": meta["uid"],
                "controller": True,
            }
            pods = [pod for pod in self.server.all("pods") if owner in pod["metadata"].get("ownerReferences", ())]
            done = {_index(pod) for pod in pods if pod["status"]["phase"] == "Succeeded"}
            live = {_index(pod): pod for pod in pods if _is_live(pod) and "deletionTimestamp" not in pod["metadata"]}
            if spec["suspend"]:
                for pod in live.values():
                    self.server.delete("pods", pod)
            else:
                missing = [index for index in range(spec["completions"]) if index not in {*done, *live}]
                for index in missing[: max(spec["parallelism"] - len(live), 0)]:
                    self._create_pod(job, owner, index)
            put_condition(status, {"type": "Suspended", "status": str(spec["suspend"])})
            put_condition(status, {"type": "Complete", "status": str(len(done) == spec["completions"])})
            self.server.change(JOBS, job, {"status": status | {"succeeded": len(done)}})

    def _create_pod(self, job, owner, index):
        pod = {"kind": "Pod"} | copy_of(job["spec"]["template"])
        pod["metadata"] |= {"name": f"{owner['name']}-{index}-{next(self._suffixes)}", "ownerReferences": [owner]}
        pod["metadata"]["annotations"][_INDEX] = pod["metadata"]["labels"][_INDEX] = str(index)
        self.server.handle(Request("POST", "pods", job["metadata"]["namespace"], "", "", pod))


def _index(pod):
    return int(pod["metadata"]["labels"][_INDEX])
