"""Describes the cluster of a replay, and how a job is cut into pods on it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from abreast.api.flavor import FlavorSpec, flavor_of
from abreast.api.node import Node
from abreast.api.node_health import NodeStanding
from abreast.api.podgroup import PodGroupSpec
from abreast.api.queue import DEFAULT_QUEUE, Ordering, QueueSpec
from abreast.placement.queues.tree import QueueTree
from abreast.replay.job import TraceJob

GPU = "nvidia.com/gpu"


class Cluster:
    def __init__(
        self,
        nodes: Iterable[Node],
        resource: str = GPU,
        queues: Mapping[str, QueueSpec] | None = None,
        flavors: Mapping[str, FlavorSpec] | None = None,
    ) -> None:
        """A trace tells of GPUs alone, so taints, other resources and queues' namespace selectors are dropped."""
        self.resource, self.flavors = resource, dict(flavors or {})
        self.nodes = [_plain(node, resource) for node in nodes]
        self.queues = {
            name: each.model_copy(update={"namespace_selector": None}) for name, each in (queues or {}).items()
        }
        self.flavor_on = {node.name: flavor_of(node.labels, self.flavors) for node in self.nodes}
        self.gpus: Counter[str] = Counter()  # by flavor
        for node in self.nodes:
            self.gpus[self.flavor_on[node.name]] += node.allocatable[resource]
        self._tree = QueueTree(self.queues, flavors=self.flavors)
        self._pod_sizes: dict[tuple[int, str, tuple[str, ...]], int] = {}

    @classmethod
    def of_equal_nodes(cls, count: int, gpus: int) -> "Cluster":
        model = Node(
            namespace="", name="", uid="", version=1, labels={}, allocatable={GPU: gpus}, taints=frozenset(), images={}
        )
        return cls(replace(model, name=f"node-{n:05}", uid=f"node-{n:05}") for n in range(count))

    def tree(self, jobs: Sequence[TraceJob], ordering: Ordering) -> QueueTree:
        """A queue that only the trace names has the weight 1. StrictFIFO holds for every queue, to compare with."""
        specs = {name: QueueSpec() for name in {job.queue for job in jobs} - {DEFAULT_QUEUE}} | self.queues
        if ordering == "StrictFIFO":
            specs = {
                name: each.model_copy(update={"ordering": ordering, "time_slice_seconds": 0})
                for name, each in specs.items()
            }
        return QueueTree(specs, ordering, self.flavors)

    def within_limit(self, job: TraceJob) -> TraceJob:
        """A job gets its queue's default limit if it has none, and is cut to the most that its queue allows."""
        if (rules := self._tree.rules.get(job.queue)) is None:
            return job
        asked = PodGroupSpec.model_construct(min_member=1, max_runtime_seconds=math.ceil(job.limit))
        limit = min(filter(None, (rules.complete(asked).max_runtime_seconds, rules.max_runtime)), default=0)
        return job._replace(limit=limit, duration=min(job.duration, limit or job.duration))

    def pod_size(self, job: TraceJob) -> int:
        """The GPUs of each pod but the last: those of the largest node with which the job fits the empty cluster.

        Where the job or its queue lists flavors, the first that can hold the job decides.
        """
        if (key := (job.gpus, job.queue, job.flavors)) not in self._pod_sizes:
            allowed = self._tree.listed_flavors(job.queue)
            listed = [name for name in job.flavors or allowed or () if allowed is None or name in allowed]
            sizes = [self._largest_pod(job, flavor) for flavor in listed or self.gpus]
            found = next(filter(None, sizes), 0) if listed else max(sizes)
            self._pod_sizes[key] = found or max(node.allocatable[self.resource] for node in self.nodes)
        return self._pod_sizes[key]

    def _largest_pod(self, job: TraceJob, flavor: str) -> int:
        """Returns 0 if the flavor has too few GPUs."""
        labels = self._tree.node_labels(job.queue)
        nodes = Counter(
            node.allocatable[self.resource]
            for node in self.nodes
            if self.flavor_on[node.name] == flavor and labels <= node.labels.items()
        )
        for size in (*sorted(nodes, reverse=True), math.gcd(*nodes)) if nodes else ():
            whole, rest = divmod(job.gpus, size)
            spare = sum(gpus // size * number for gpus, number in nodes.items()) - whole
            if spare > 0 or (spare == 0 and any(gpus % size >= rest for gpus in nodes)):
                return size
        return 0


def _plain(node: Node, resource: str) -> Node:
    gpus = node.allocatable[resource]
    allocatable = {resource: gpus, "pods": max(110, gpus)}
    node = replace(node, conditions=frozenset(), standing=NodeStanding())
    return replace(node, allocatable=allocatable, taints=frozenset(), served=frozenset(), images={})
