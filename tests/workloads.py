"""The shipped example of each kind of workload, and the scenarios that every kind must pass, in memory and for real."""

import re

import yaml

from abreast.sandbox.manifests import shipped
from tests.builders import GPU, gang
from tests.e2e.api import eventually, kind_of
from tests.e2e.cluster import is_live, name_of

ENDING = ["job", "jobset", "pytorchjob", "tfjob", "trainjob", "mpijob", "rayjob", "sparkapplication"]
SUSPENDABLE = [*ENDING, "raycluster"]
AT_THE_GATE = ["leaderworkerset", "statefulset", "deployment"]
SPEC = "abreast.dev/spec"


def manifests(kind, name="example", seconds=30):
    text = re.sub(r'(sleep,? "?)30', rf"\g<1>{seconds}", (shipped("examples") / f"workloads/{kind}.yaml").read_text())
    return list(yaml.load_all(re.sub(r"\bexample\b(?!\.)", name, text), yaml.CSafeLoader))


class Example:
    """Each needs 16 GPUs. A test may edit `body` or `spec` before it submits it."""

    def __init__(self, cluster, kind, name="example", seconds=30):
        *self._others, self.body = manifests(kind, name, seconds)
        self._cluster, self.name, self.spec, self.kind = cluster, name, self.body["spec"], kind_of(self.body)
        self.gang = cluster.gang(f"{kind}-{name}")

    def stating(self, text):
        self.body["metadata"].setdefault("annotations", {})[SPEC] = text
        return self

    def submit(self):
        for each in (*self._others, self.body):
            self._cluster.create(_direct(each) if self._cluster.direct else each)
        return self

    def get(self):
        return self._cluster.get(self.kind, self.name)

    def patch(self, patch):
        self._cluster.patch(self.kind, self.name, patch)

    def delete(self):
        self._cluster.delete(self.kind, self.name)

    @property
    def pods(self):
        return [pod for pod in self._cluster.list("Pod") if name_of(pod).startswith(self.name) and is_live(pod)]

    @property
    def gpus(self):
        """Those of its pods that are bound."""
        limits = (pod["spec"]["containers"][0]["resources"].get("limits", {}) for pod in self.pods if _node(pod))
        return sum(int(each.get(GPU, 0)) for each in limits)

    @property
    def groups(self):
        return [each for each in self._cluster.list("PodGroup") if f"-{self.name}" in name_of(each)]

    def wait_until_waiting(self, saying="nvidia.com/gpu"):
        def waits():
            statuses = [each.get("status", {}) for each in self.groups]
            assert any(each.get("phase") == "Waiting" and saying in each["message"] for each in statuses), statuses
            return True

        eventually(waits)

    def wait_until_running(self, gpus=16):
        def runs():
            assert self.gpus == gpus, [each.get("status") for each in self.groups]
            return True

        eventually(runs)


def _node(pod):
    return pod["spec"].get("nodeName")


def _direct(value):
    if isinstance(value, dict):
        is_pod = "containers" in value or "cores" in value
        return {key: _direct(each) for key, each in value.items()} | ({"schedulerName": "abreast"} if is_pod else {})
    return list(map(_direct, value)) if isinstance(value, list) else value


def two_run_in_turn(cluster, kind, seconds):
    cluster.add_nodes(2, gpu=8)
    first = Example(cluster, kind, "first", seconds if kind in ENDING else 3600).submit()
    first.wait_until_running()
    second = Example(cluster, kind, "second", seconds if kind in ENDING else 3600).submit()
    if kind in ENDING:
        first.gang.wait_until("Succeeded")
    else:
        second.wait_until_waiting()
        assert second.gpus == 0
        first.delete()
    second.wait_until_running()


def one_is_preempted_and_comes_back(cluster, kind, initializer_seconds):
    cluster.add_nodes(2, gpu=8)
    low = Example(cluster, kind, "low", 3600)
    if kind == "trainjob":
        initializer = low._others[0]["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
        initializer["spec"]["containers"][0]["command"] = ["sleep", str(initializer_seconds)]
    low.submit().wait_until_running()
    eventually(lambda: all(each["status"]["phase"] == "Running" for each in low.groups))
    high = cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(10)))
    high.wait_until("Running")
    low.wait_until_waiting()
    if kind in SUSPENDABLE:
        eventually(lambda: not low.pods)
    high.finish()
    low.wait_until_running()


def one_that_is_deleted_while_it_waits_leaves_nothing(cluster, kind):
    cluster.add_nodes(2, gpu=8)
    blocker = cluster.submit(gang("blocker", 2, gpu=8))
    blocker.wait_until("Running")
    example = Example(cluster, kind, seconds=1).submit()
    example.wait_until_waiting()
    if kind in SUSPENDABLE:
        eventually(lambda: not example.pods)  # a TrainJob has run its initializer
    example.delete()
    eventually(lambda: not (example.groups or example.pods))
    eventually(
        lambda: not cluster.list("Pod", namespace="abreast-system", labelSelector="abreast.dev/helper=placeholder")
    )
