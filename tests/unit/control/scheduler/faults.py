"""What users, admins and nodes do to gangs at a bad moment. Each fault is a block, at whose end it is undone."""

import asyncio
from contextlib import contextmanager
from random import Random

from abreast.sandbox.manifests import node
from tests.builders import GPU, pod
from tests.e2e.api import ApiError
from tests.e2e.cluster import is_gated, name_of
from tests.timed import reservation

_QUEUE_EDITS = [
    *({"parent": parent} for parent in ("missing", None, *"abc")),
    *({"ordering": ordering} for ordering in ("StrictFIFO", "ShortestFirst")),
    {"state": "Closed"},
    {"capability": None},
    {"capability": {GPU: 0}},
    {"perUser": None},
    {"perUser": {"maxRunning": 1}},
    {"patienceSeconds": 1},
    {"flavors": [{"name": "y"}]},
]
_GANG_EDITS = [
    *({"queue": queue} for queue in ("missing", *"abcp")),
    *({"flavors": [flavor]} for flavor in "xyz"),
    *({"topology": {"required": key}} for key in ("model", "missing")),
    *({"spares": spares} for spares in (0, 1)),
    {"minMember": 3},
    {"suspend": True},
    {"preemptible": False},
    {"profile": "missing"},
    {"priorityClassName": "missing"},
    {"maxRuntimeSeconds": 5},
    {"expected": [{"count": 2, "requests": {GPU: 2}}]},
    {"memberLossPolicy": "Restart"},
]


class Faults:
    def __init__(self, cluster, random, gangs):
        self._cluster, self._random, self._gangs = cluster, random, gangs

    def draw(self):
        faults = [
            *(self._edited_queue, self._edited_gang, self._missing_queue) * 3,
            *(self._missing_flavor, self._missing_group, self._missing_node, self._edited_node, self._shrunken_node),
            *(self._refused_requests, self._lost_answers),
            *(self._drained_node, self._maintenance, self._plain_pod, self._lost_member, self._cleared_holds),
        ]
        return self._random.choice(faults)()

    def slow_down_requests(self):
        """For the rest of the run, so that plans are made while other gangs' writes are under way."""
        random = Random(self._random.random())
        self._cluster.operator.client.before.append(lambda _: asyncio.sleep(random.choice([0, 0, 0, 0.05, 1])))

    def _gang(self):
        """Mostly one that is between two states."""
        busy = [each for each in self._gangs if each.holds or each.status.keys() & {"preemption", "stop", "earmarks"}]
        return self._random.choice(busy if busy and self._random.random() < 0.7 else self._gangs)

    def _node(self):
        return self._random.choice(sorted(map(name_of, self._cluster.list("Node"))))

    @contextmanager
    def _edited(self, kind, name, edit):
        spec = self._cluster.get(kind, name)["spec"]
        self._cluster.patch(kind, name, {"spec": edit})
        yield
        self._cluster.patch(kind, name, {"spec": dict.fromkeys(edit)})  # or maps would be merged
        self._cluster.patch(kind, name, {"spec": spec})

    @contextmanager
    def _missing(self, kind, name):
        spec = self._cluster.get(kind, name)["spec"]
        self._cluster.delete(kind, name)
        yield
        self._cluster.create({"kind": kind, "metadata": {"name": name}, "spec": spec})

    @contextmanager
    def _added(self, body):
        self._cluster.create(body)
        yield
        self._cluster.delete(body["kind"], name_of(body))

    @contextmanager
    def _failing(self, hooks, code):
        random = Random(self._random.random())

        def fail(request):
            if request.method != "GET" and random.random() < 0.3:
                raise ApiError(code, "not today")

        hooks.append(fail)
        yield
        hooks.remove(fail)

    def _refused_requests(self):
        return self._failing(self._cluster.operator.client.before, self._random.choice([409, 429, 500]))

    def _lost_answers(self):
        return self._failing(self._cluster.operator.client.after, 504)

    def _edited_queue(self):
        return self._edited("Queue", self._random.choice("abcp"), self._random.choice(_QUEUE_EDITS))

    def _edited_gang(self):
        return self._edited("PodGroup", self._gang().name, self._random.choice(_GANG_EDITS))

    def _edited_node(self):
        effect = self._random.choice(["NoSchedule", "NoExecute"])
        return self._edited("Node", self._node(), {"taints": [{"key": "bad", "effect": effect}]})

    def _missing_queue(self):
        return self._missing("Queue", self._random.choice("abcp"))

    def _missing_flavor(self):
        return self._missing("Flavor", self._random.choice("xy"))

    def _missing_group(self):
        return self._missing("PodGroup", self._gang().name)

    @contextmanager
    def _missing_node(self):
        labels = self._cluster.get("Node", name := self._node())["metadata"]["labels"]
        self._cluster.delete("Node", name)
        yield
        self._cluster.create(node(name, {GPU: "4"}, labels) | {"spec": {"taints": []}})

    @contextmanager
    def _shrunken_node(self):
        status = f"{self._node()}/status"
        self._cluster.patch("Node", status, {"status": {"allocatable": {GPU: self._random.choice("02")}}})
        yield
        self._cluster.patch("Node", status, {"status": {"allocatable": {GPU: "4"}}})

    @contextmanager
    def _drained_node(self):
        with self._edited("Node", name := self._node(), {"unschedulable": True}):
            for each in self._cluster.list("Pod", fieldSelector=f"spec.nodeName={name},status.phase=Running"):
                self._cluster.evict(name_of(each))
            yield

    def _maintenance(self):
        where = {"nodeSelector": {"model": self._random.choice("xy")}, "count": 1}
        return self._added(reservation("repair", self._random.choice([0, 2, 30]), 100, **where))

    def _plain_pod(self):
        urgency = self._random.choice([{}, {"priorityClassName": f"{self._cluster.namespace}-2"}])
        return self._added(pod(f"plain{len(self._gangs)}", gpu=self._random.choice([1, 4]), **urgency))

    @contextmanager
    def _lost_member(self):
        for name in self._gang().names[:1]:
            self._cluster.delete("Pod", name)
        yield

    @contextmanager
    def _cleared_holds(self):
        for each in filter(is_gated, self._cluster.list("Pod")):
            self._cluster.patch("Pod", f"{name_of(each)}/status", {"status": {"nominatedNodeName": None}})
        yield
