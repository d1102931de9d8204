"""The cluster as a test sees it: a namespace of its own, nodes to add, and gangs to follow."""

import contextlib
import copy
import itertools
import json
import uuid

from abreast.sandbox.manifests import node
from tests.builders import GATE, GPU, GROUP, QUEUE, pod
from tests.e2e.api import CLUSTER_SCOPED, Api, ApiError, eventually, kind_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NAMESPACED = (
    "CronJob",
    "DaemonSet",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "Job",
    "PodGroup",
    "PodDisruptionBudget",
    "PersistentVolumeClaim",
)


def name_of(thing):
    return thing["metadata"]["name"]


def is_gated(pod):
    """Or, under direct binding, waiting for us all the same."""
    spec = pod["spec"]
    return {"name": GATE} in spec.get("schedulingGates", []) or (
        spec["schedulerName"] == "abreast" and "nodeName" not in spec
    )


def is_live(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] in ("Pending", "Running")


def condition_of(thing, kind):
    return next((each for each in thing.get("status", {}).get("conditions", []) if each["type"] == kind), {})


class Cluster(Api):
    def __init__(self, kubectl, direct=False):
        self.direct, self.gate_in_templates = direct, False
        super().__init__(kubectl.kubeconfig, f"test-{uuid.uuid4().hex[:8]}")
        # A user of its own, or the run times of other tests' gangs would give it estimates.
        self._session.headers.update({"Impersonate-User": self.namespace, "Impersonate-Group": "system:masters"})
        self.admin_kubectl = kubectl
        self._made = []
        self._node_numbers = itertools.count(1)
        self.create({"kind": "Namespace", "metadata": {"name": self.namespace}})
        eventually(lambda: self.get("ServiceAccount", "default"))

    def kubectl(self, *arguments, stdin=""):
        return self.admin_kubectl(*arguments, "-n", self.namespace, stdin=stdin)

    def create(self, body, **query):
        """Members take the way out that the test runs on."""
        body = copy.deepcopy(body)
        member = body if body["kind"] == "Pod" else body.get("spec", {}).get("template", {})
        if member.get("metadata", {}).get("labels", {}).keys() & {GROUP, QUEUE, "abreast.dev/qos"}:
            if self.direct:
                member["spec"].setdefault("schedulerName", "abreast")
            elif self.gate_in_templates:
                member["spec"].setdefault("schedulingGates", [{"name": GATE}])
        return super().create(body, **query)

    def quota(self, hard):
        self.create({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}})
        eventually(lambda: self.get("ResourceQuota", "team")["status"].get("used"))
        eventually(lambda: self.admits(pod("probe", cpu=0)))  # admission has a cache of its own

    def serve(self, version, kind, *, status=False):
        """Installs a CRD of another project, with any fields allowed."""
        group, _, name = version.partition("/")
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": name, "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}
        served |= {"subresources": {"status": {}}} if status else {}
        plural = f"{kind.lower()}s"
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}
        self.own({"kind": "CustomResourceDefinition", "metadata": {"name": f"{plural}.{group}"}, "spec": spec})
        self.kubectl("wait", "--for=condition=Established", f"crd/{plural}.{group}")

    def own(self, body):
        """Creates a cluster-scoped object that goes when the test ends."""
        self.remember(kind_of(body), name_of(body))
        return self.create(body)

    def remember(self, kind, name):
        self._made.append((kind, name))

    def add_nodes(self, count, *, labels=None, taints=(), gpu=None, **resources):
        names = [f"n{next(self._node_numbers)}" for _ in range(count)]
        resources = {name: str(amount) for name, amount in (resources | ({GPU: gpu} if gpu else {})).items()}
        for name in names:
            self.own(node(name, resources, labels) | {"spec": {"taints": list(taints)}})
        return names

    def taint(self, name, key="maintenance", effect="NoSchedule"):
        self.patch("Node", name, {"spec": {"taints": [{"key": key, "effect": effect}] if key else None}})

    def taint_and_evict(self, name, key="maintenance"):
        self.taint(name, key, "NoExecute")
        # Before 1.33 the evicting controller works only beside the node controller, which the sandbox lacks.
        if int(json.loads(self.kubectl("get", "--raw", "/version"))["minor"]) < 33:
            mark = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
            for each in self.list("Pod", fieldSelector=f"spec.nodeName={name}"):
                self.patch(
                    "Pod", f"{name_of(each)}/status", [{"op": "add", "path": "/status/conditions/-", "value": mark}]
                )
                self.delete("Pod", name_of(each))

    def priority_class(self, value, **fields):
        name = f"{self.namespace}-{value}"
        self.own({"kind": "PriorityClass", "metadata": {"name": name}, "value": value} | fields)
        eventually(lambda: self.admits(pod("probe", priorityClassName=name)))  # admission has a cache of its own
        return name

    def submit(self, objects):
        for body in objects:
            self.create(body)
        return self.gang(name_of(objects[0]))

    def run(self, objects):
        started = self.submit(objects)
        started.wait_until("Running")
        return started

    def submit_interleaved(self, *gangs):
        for body in itertools.chain(*zip(*gangs, strict=True)):
            self.create(body)
        return [self.gang(name_of(objects[0])) for objects in gangs]

    def gang(self, name):
        return Gang(self, name)

    def node_of(self, pod):
        return self.get("Pod", pod)["spec"].get("nodeName")

    def assert_never_refused(self):
        """kube-scheduler bound each member at its first try, so none lost its hold."""
        assert [each["message"] for each in self.list("Event", fieldSelector="reason=FailedScheduling")] == []

    def refusal_of(self, pod):
        """What kube-scheduler said when it could not place the pod."""
        scheduled = condition_of(self.get("Pod", pod), "PodScheduled")
        return scheduled.get("reason") == "Unschedulable" and scheduled["message"]

    def end_pod(self, pod, phase="Succeeded"):
        """Once the kubelet has started it, so that the two don't race."""
        eventually(lambda: self.get("Pod", pod)["status"]["phase"] == "Running")
        self.patch("Pod", f"{pod}/status", {"status": {"phase": phase}})

    def failures_of(self, name):
        """Once the Job's status has caught up with its spec and its pods."""

        def current_status():
            job, pods = self.get("Job", name), self.list("Pod", labelSelector=f"batch.kubernetes.io/job-name={name}")
            status = job["status"]
            assert (condition_of(job, "Suspended").get("status") == "True") == job["spec"]["suspend"], status
            assert status.get("active", 0) == sum(map(is_live, pods)), status
            assert not status.get("uncountedTerminatedPods"), status
            return status

        return eventually(current_status).get("failed", 0)

    def evict(self, name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.call("POST", "Pod", f"{name}/eviction", body)

    def events(self, kind, name, **options):
        selector = f"involvedObject.kind={kind},involvedObject.name={name}"
        if kind in CLUSTER_SCOPED:  # an earlier test's object may have had the name
            selector += f",involvedObject.uid={self.get(kind, name)['metadata']['uid']}"
        found = self.list("Event", fieldSelector=selector, **options)
        return {event["reason"]: event for event in found if event["source"].get("component") == "abreast"}

    def wait_for_event(self, kind, name, reason, **options):
        return eventually(lambda: self.events(kind, name, **options).get(reason))

    def clean_up(self):
        for kind in _NAMESPACED:
            self.delete(kind)

        def pods_are_gone():
            return not self.delete("Pod", gracePeriodSeconds=0)["items"]

        helpers = "abreast.dev/helper in (placeholder, scout)"
        try:
            eventually(pods_are_gone)
            if any(kind == "ResourceSlice" for kind, _ in self._made):  # the next test's devices have the same names
                eventually(lambda: not self.delete("ResourceClaim")["items"])
            eventually(lambda: not self.list("Pod", namespace="abreast-system", labelSelector=helpers))
        finally:  # or every later test would fail on the names of these nodes
            for kind, name in self._made:
                with contextlib.suppress(ApiError):
                    self.delete(kind, name)


class Gang:
    def __init__(self, cluster, name):
        self._cluster, self.name = cluster, name

    @property
    def status(self):
        return (self._cluster.get("PodGroup", self.name) or {}).get("status", {})

    @property
    def pods(self):
        """The live ones, by name."""
        return list(filter(is_live, self._cluster.list("Pod", labelSelector=f"{GROUP}={self.name}")))

    @property
    def names(self):
        return list(map(name_of, self.pods))

    @property
    def gated(self):
        return sum(map(is_gated, self.pods))

    @property
    def nodes(self):
        return sorted(pod["spec"]["nodeName"] for pod in self.pods if "nodeName" in pod["spec"])

    @property
    def holds(self):
        if self._cluster.direct:
            return list(filter(None, self.placeholders))
        held = (pod["status"].get("nominatedNodeName") for pod in self.pods if is_gated(pod))
        return sorted(filter(None, held))

    @property
    def placeholders(self):
        """The nodes on which the operator's own pods hold room for it."""
        mine = f"{self._cluster.namespace}/{self.name}"
        helpers = self._cluster.list("Pod", namespace="abreast-system", labelSelector="abreast.dev/helper=placeholder")
        held = (pod for pod in helpers if pod["metadata"]["annotations"]["abreast.dev/holds-for"] == mine)
        return sorted(pod["status"].get("nominatedNodeName", "") for pod in held)

    @property
    def events(self):
        return self._cluster.events("PodGroup", self.name)

    def condition(self, kind):
        return condition_of({"status": self.status}, kind)

    def wait_until(self, phase, saying="", seconds=None):
        def reached():
            status = self.status
            assert status.get("phase") == phase, f"{self.name}: {status}"
            assert saying in status["message"], f"{self.name}: {status['message']}"
            return status

        return eventually(reached, seconds)

    def wait_for_nodes(self, *nodes):
        def reached():
            assert self.nodes == sorted(nodes), f"{self.name}: {self.status}"
            return True

        eventually(reached)

    def wait_for_event(self, reason):
        return self._cluster.wait_for_event("PodGroup", self.name, reason)

    def edit(self, **spec):
        self._cluster.patch("PodGroup", self.name, {"spec": spec})

    def finish(self, phase="Succeeded"):
        for member in self.pods:
            if "nodeName" in member["spec"]:
                self._cluster.end_pod(name_of(member), phase)

    def assert_gated(self, size):
        """Every member is at the gate and nothing is reserved, though it may drain nodes."""
        assert (self.gated, self.nodes, self.status.get("reservation")) == (size, [], None)

    def assert_untouched(self, size):
        """Every member is at the gate, and no room is kept for it."""
        eventually(lambda: not self.placeholders)
        assert (self.gated, self.holds, self.nodes, self.status.get("reservation")) == (size, [], [], None)
