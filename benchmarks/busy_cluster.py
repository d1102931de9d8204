"""The objects of the busy cluster: two flavors, many queues and users, every GPU taken, and a varied backlog."""

import itertools
from collections.abc import Iterator
from random import Random

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.objects import Raw
from abreast.sandbox.manifests import GPU
from benchmarks.manifests import bound_member, gpu_node, group, pod

USERS = [f"user-{number}" for number in range(50)]  # with no webhook, each namespace is a user
_NODES_A_QUEUE = 25
_RUNNING = {"h100": (8, 2, 1, 1), "a100": (8, 4, 1)}  # the sizes of each queue's gangs, in whole nodes
_DESERVED = 64  # of each flavor, so every queue borrows a third of what it has
_ZONE = "topology.kubernetes.io/zone"


class BusyCluster:
    def __init__(self, nodes: int) -> None:
        self.queues = [f"queue-{number:03}" for number in range(nodes // _NODES_A_QUEUE)]
        self.nodes = len(self.queues) * _NODES_A_QUEUE
        self._random, self._numbers = Random(1), itertools.count()

    def empty(self) -> Iterator[Raw]:
        for name in USERS:
            yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in _RUNNING:
            yield _ours("Flavor", name, nodeSelector={"model": name})
        for name in self.queues:
            yield _ours("Queue", name, flavors=[{"name": each, "deserved": {GPU: _DESERVED}} for each in _RUNNING])
        for number in range(self.nodes):
            yield gpu_node(number, model="h100" if number % _NODES_A_QUEUE < sum(_RUNNING["h100"]) else "a100")

    def running(self) -> Iterator[list[Raw]]:
        """Every queue has the same."""
        nodes = itertools.count()
        for queue in self.queues:
            for size in itertools.chain(*_RUNNING.values()):
                name = f"run{next(self._numbers)}"
                yield self._gang(
                    name, queue, [bound_member(f"{name}-{n}", name, next(nodes), gpus=8) for n in range(size)]
                )

    def waiting(self) -> list[Raw]:
        """One of 240 shapes, for either flavor or for both. A tenth have anti-affinity or a spread constraint."""
        random, number = self._random, next(self._numbers)
        name, size = f"wait{number}", random.randint(1, 6)
        requests = {"gpus": random.choice([1, 2, 4, 8]), "cpu": str(random.randint(1, 10))}
        own = {"labelSelector": {"matchLabels": {"job-name": name}}}
        apart = {"affinity": {"podAntiAffinity": {REQUIRED: [own | {"topologyKey": "kubernetes.io/hostname"}]}}}
        rule = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        rules: Raw = {0: apart, 1: {"topologySpreadConstraints": [own | rule]}}.get(random.randrange(20), {})  # type: ignore[assignment]
        pods = [pod(f"{name}-{rank}", name, **requests, **rules) for rank in range(size)]  # type: ignore[arg-type]
        flavors = random.choice([["h100"], ["a100"], []])
        return self._gang(name, self.queues[number % len(self.queues)], pods, flavors=flavors)

    def _gang(self, name: str, queue: str, pods: list[Raw], **spec: object) -> list[Raw]:
        """Its pods, and last its PodGroup. No kubelet confirms a deletion, so the pods have no grace period."""
        limit, user = 3600 * self._random.randint(1, 24), self._random.choice(USERS)
        objects = [*pods, group(name, len(pods), queue=queue, maxRuntimeSeconds=limit, **spec)]
        for each in objects:
            each["metadata"]["namespace"] = user
        for each in pods:
            each["spec"]["terminationGracePeriodSeconds"] = 0
        return objects


def _ours(kind: str, name: str, **spec: object) -> Raw:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
