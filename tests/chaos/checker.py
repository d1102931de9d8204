"""Watches the API server and notes every broken promise. It shares no code with the operator.

It knows the workload's conventions: each member carries its gang's size and its queue in labels.
"""

import contextlib
import json
import threading
import time
from collections import Counter, defaultdict
from datetime import datetime

import requests

SIZE, TEAM = "example.com/size", "example.com/team"
SERVICE = "service"  # a StatefulSet of two, which is only ever scaled up and back
_GROUP, _GPU = "abreast.dev/pod-group", "nvidia.com/gpu"


def _gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("requests", {}).get(_GPU, 0))


def _devices(pod):
    """A template's name ends in the number of devices."""
    return sum(int(each["name"].rpartition("-")[2]) for each in pod["spec"].get("resourceClaims", ()))


def _gang(labels):
    """By its Job's name."""
    return labels.get(_GROUP, "").removeprefix("job-")


def _when(stamps):
    """Now, unless the second of a timestamp is over. On a busy machine, ends take longer to arrive than bindings."""
    last = max(filter(None, stamps), default=None)
    return min(time.time(), datetime.fromisoformat(last).timestamp() + 1) if last else time.time()


class Checker:
    def __init__(self, api, gpus_per_node, capabilities, flavor_capabilities, partly_bound_seconds):
        self._api, self._gpus_per_node, self._capabilities = api, gpus_per_node, capabilities
        self._flavor_capabilities = flavor_capabilities
        self._pool_of = {each["metadata"]["name"]: each["metadata"]["labels"].get("pool") for each in api.list("Node")}
        # The claims of pods that were on one node at once, with the resourceVersion at which that was seen.
        self._together, self._allocations = {}, {}
        self._bound = partly_bound_seconds
        self.violations = defaultdict(set)  # by promise
        self.completed, self.started = set(), set()
        self.longest_partly_bound = 0
        self._pods, self._succeeded, self._partly_since = {}, defaultdict(set), {}
        self._sizes, self._stopped = {}, set()
        self.gpu_seconds, self._running = 0, {}  # by UID: since when, and with how many GPUs
        self._lock, self._done = threading.Lock(), threading.Event()
        looks = {"Pod": self._look_at_pods, "Job": self._look_at_jobs, "ResourceClaim": self._look_at_claims}
        for kind, look in looks.items():
            threading.Thread(target=self._follow, args=(kind, look), daemon=True).start()

    def check_clocks(self):
        with self._lock:
            for gang, since in self._partly_since.items():
                self.longest_partly_bound = max(self.longest_partly_bound, time.monotonic() - since)
                if time.monotonic() - since > self._bound:
                    self.violations["partly bound"].add(gang)

    def holds(self):
        """For when no gang is left that could want one."""
        members = [pod for pod in self._api.list("Pod") if _GROUP in pod["metadata"].get("labels", {})]
        held = [pod for pod in members if pod["spec"].get("schedulingGates") and pod["status"].get("nominatedNodeName")]
        held += self._api.list("Pod", namespace="abreast-system")
        held += [each for each in self._api.list("ResourceClaim") if each["status"].get("allocation")]
        held += [group for group in self._api.list("PodGroup") if group.get("status", {}).get("reservation")]
        return {each["metadata"]["name"] for each in held} - {SERVICE}

    def close(self):
        self._done.set()

    def _follow(self, kind, look):
        while not self._done.wait(0.2):
            with contextlib.suppress(requests.RequestException, self._api.Error, json.JSONDecodeError):
                listed = self._api.call("GET", kind)
                with self._lock:
                    look(listed["items"], None)
                for event in self._api.watch(kind, listed["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR" or self._done.is_set():
                        break
                    with self._lock:
                        look([event["object"]], event["type"])

    def _look_at_jobs(self, jobs, _):
        for job in jobs:
            ended = {each["type"] for each in job["status"].get("conditions", []) if each["status"] == "True"}
            if job["spec"].get("suspend") and job["metadata"]["name"] in self._sizes:  # it has had pods
                self._stopped.add(job["metadata"]["name"])
                if job["metadata"]["name"] not in self._bound_gangs():
                    self._partly_since.pop(job["metadata"]["name"], None)
            if "Complete" in ended:
                self.completed.add(job["metadata"]["name"])
            if "Failed" in ended:
                self.violations["Job failed"].add(job["metadata"]["name"])

    def _look_at_claims(self, claims, change):
        """A claim's last allocation is the one that its pod ran with, once this watch has passed the pod's binding."""
        if change is None:
            self._allocations = {}
        for claim in (each for each in claims if each["status"].get("allocation")):
            results = claim["status"]["allocation"]["devices"]["results"]
            self._allocations[claim["metadata"]["name"]] = [(each["pool"], each["device"]) for each in results]
        seen = max((int(each["metadata"]["resourceVersion"]) for each in claims), default=0)
        for names in [names for names, version in self._together.items() if version < seen]:
            del self._together[names]
            devices = Counter(device for name in names for device in self._allocations.get(name, ()))
            for pool, device in (device for device, claims in devices.items() if claims > 1):
                self.violations["device given twice"].add(f"{pool}/{device}")

    def _bound_gangs(self):
        return {_gang(pod["metadata"].get("labels", {})) for pod in self._pods.values()}

    def _count_usage(self, pods):
        seen = {pod["metadata"]["uid"]: pod for pod in pods}
        for uid in self._running.keys() - self._pods.keys():
            since, gpus = self._running.pop(uid)
            states = (each["state"] for each in seen.get(uid, {}).get("status", {}).get("containerStatuses", ()))
            ended = _when(each["terminated"].get("finishedAt") for each in states if "terminated" in each)
            self.gpu_seconds += gpus * (ended - since)
        for uid, pod in seen.items():
            if uid in self._pods and uid not in self._running and SIZE in pod["metadata"].get("labels", {}):
                bound = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
                self._running[uid] = _when(each["lastTransitionTime"] for each in bound), _gpus(pod)

    def _look_at_pods(self, pods, change):
        if change is None:
            self._pods = {}
        for pod in pods:
            meta, phase = pod["metadata"], pod["status"]["phase"]
            if meta["name"] in (f"{SERVICE}-0", f"{SERVICE}-1") and "deletionTimestamp" in meta:
                self.violations["healthy member stopped"].add(SERVICE)
            if SIZE in meta.get("labels", {}):
                self._sizes[_gang(meta["labels"])] = int(meta["labels"][SIZE])
            self._pods[meta["uid"]] = pod
            if change == "DELETED" or phase in ("Succeeded", "Failed") or "nodeName" not in pod["spec"]:
                del self._pods[meta["uid"]]
            if phase == "Succeeded" and SIZE in meta.get("labels", {}):
                self._succeeded[_gang(meta["labels"])].add(meta["labels"]["batch.kubernetes.io/job-completion-index"])
        self._count_usage(pods)

        on_node, in_queue, in_flavor, bound, claims = Counter(), Counter(), Counter(), Counter(), defaultdict(set)
        for pod in self._pods.values():
            labels = pod["metadata"].get("labels", {})
            on_node[node := pod["spec"]["nodeName"]] += _gpus(pod)
            claims[node].update(each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ()))
            if SIZE in labels and "deletionTimestamp" not in pod["metadata"]:
                in_queue[labels[TEAM]] += _gpus(pod)
                in_flavor[labels[TEAM], self._pool_of[node]] += _gpus(pod) + _devices(pod)
                bound[_gang(labels)] += 1
        for names in (each for each in claims.values() if len(each) > 1 and pods):
            self._together.setdefault(frozenset(names), max(int(pod["metadata"]["resourceVersion"]) for pod in pods))
        for queue, pool in (key for key, used in in_flavor.items() if used > self._flavor_capabilities[key[1]]):
            self.violations["flavor over capability"].add(f"{queue}-{pool}")
        for node in (node for node, used in on_node.items() if used > self._gpus_per_node):
            self.violations["node overfilled"].add(node)
        for queue in (queue for queue, used in in_queue.items() if used > self._capabilities[queue]):
            self.violations["queue over capability"].add(queue)
        # A gang that was never whole stays partly bound when its members end early, until it is rolled back.
        gangs = bound.keys() | ({gang for gang, done in self._succeeded.items() if done} - self.started - self._stopped)
        partly = {gang for gang in gangs if bound[gang] + len(self._succeeded[gang]) < self._sizes[gang]}
        self._partly_since = {gang: self._partly_since.get(gang, time.monotonic()) for gang in partly}
        self.started |= gangs - partly
