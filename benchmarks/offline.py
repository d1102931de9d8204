"""The cache and the planner, fed without an API server.

Usage, for one point of the growth table in a process of its own: python -m benchmarks.offline NODES PODS
"""

import itertools
import json
import sys
import time
from collections.abc import Iterable
from datetime import UTC, datetime

import orjson

from abreast.api import names
from abreast.api.config import Config
from abreast.api.objects import Key, Raw
from abreast.app.memory import tune_collector
from abreast.app.setup import load_setup
from abreast.app.sources import new_cache, sources
from abreast.control.scheduler.gangs import GangCache
from abreast.gang.status import PlanResult, build_status
from abreast.placement.demand import Placement
from abreast.placement.planner import Planner
from benchmarks.manifests import (
    NAMESPACE,
    RACK,
    bound_member,
    claim_template,
    claiming_member,
    device_class,
    gpu_node,
    gpu_slice,
    group,
    pod,
)
from benchmarks.rig import resident_mib


class Offline:
    def __init__(self, nodes: int, *, dra: bool = False) -> None:
        """With `dra` the GPUs are devices, which a new gang claims. Otherwise a device plugin serves them."""
        config = Config()
        self._cache, self._versions = new_cache(config, names.HOME), itertools.count(1)
        self._stores = {resource.kind: store for resource, store in sources(self._cache).items()}
        self._gang_cache = GangCache(self._cache, Planner(load_setup(config).rules), config.timing)
        self._nodes, self._dra, self._now = nodes, dra, datetime.now(UTC)
        self.seconds = 0.0  # spent in the product, and not in making manifests
        self._add(gpu_node(number, 0 if dra else 8) for number in range(nodes))
        if dra:
            self._add([device_class(), claim_template(), *map(gpu_slice, range(nodes))])

    def add_running(self, gangs: int, size: int, gpus: int) -> None:
        for number in range(gangs):
            name, first = f"run{number}", number * size
            places = ((first + rank) * max(gpus, 1) // 8 % self._nodes for rank in range(size))
            self._add(
                bound_member(f"{name}-{rank}", name, node, gpus=gpus, cpu="100m") for rank, node in enumerate(places)
            )
            (body,) = self._add([group(name, size)])
            started = time.perf_counter()
            state = self._gang_cache.assess(Key(NAMESPACE, name), self._now)
            assert state
            status = build_status(state.assessment, PlanResult(), self._now).to_raw()
            self.seconds += time.perf_counter() - started
            self._add([body | {"status": status}])
            self._gang_cache.assess(Key(NAMESPACE, name), self._now)
        self._gang_cache.plan(self._now)

    def plan(self, size: int, *, priority: int = 0, **spec: object) -> tuple[float, Placement]:
        """How long a new gang of whole nodes takes to assess and to plan. It is removed again."""
        name = f"new{next(self._versions)}"
        members = (each for n in range(size) for each in self._member(f"{name}-{n}", name, priority))
        bodies = self._add([group(name, size, **spec), *members])
        key, started = Key(NAMESPACE, name), time.perf_counter()
        self._gang_cache.assess(key, self._now)
        placement = self._gang_cache.plan(self._now)[0].placements[key]
        seconds = time.perf_counter() - started
        assert len(placement.assigned) == size, placement.no_fit
        assert sum(len(each.uses) for each in placement.devices.values()) == 8 * size * self._dra
        for body in bodies:
            self._stores[body["kind"]].delete(body)
        self._gang_cache.assess(key, self._now)
        self._gang_cache.plan(self._now)
        return seconds, placement

    def _member(self, name: str, gang: str, priority: int) -> Iterable[Raw]:
        if self._dra:
            return claiming_member(name, gang, priority=priority)
        return [pod(name, gang, gpus=8, priority=priority)]

    def _add(self, bodies: Iterable[Raw]) -> list[Raw]:
        added = []
        for body in bodies:
            version = next(self._versions)
            meta = {"uid": f"{version:036x}", "creationTimestamp": "2020-01-01T00:00:00Z", "generation": 1}
            body["metadata"] = meta | body["metadata"] | {"resourceVersion": str(version)}
            wire, started = orjson.dumps(body), time.perf_counter()  # so that no string is shared
            self._stores[body["kind"]].put(orjson.loads(wire))
            self.seconds += time.perf_counter() - started
            added.append(body)
        return added


def rack_gang_seconds(nodes: int, rounds: int) -> list[float]:
    offline = Offline(nodes)
    offline.add_running(nodes // 10, 5, gpus=2)
    return [offline.plan(nodes // 5, topology={"preferred": [RACK]})[0] for _ in range(rounds)]


def preemption_seconds(nodes: int, rounds: int, size: int = 64) -> list[float]:
    """On a cluster whose GPUs are all taken, by four gangs for every five nodes."""
    offline = Offline(nodes)
    offline.add_running(nodes * 4 // 5, 5, gpus=2)
    plans = [offline.plan(size, priority=100) for _ in range(rounds)]
    assert all(placement.preemption and placement.preemption.victims for _, placement in plans)
    return [seconds for seconds, _ in plans]


def device_seconds(nodes: int, rounds: int) -> tuple[list[float], list[float]]:
    """With claims, and with an extended resource. They take turns, and the first of each is in a fresh cache."""
    both = Offline(nodes, dra=True), Offline(nodes)
    turns = [[each.plan(nodes // 5)[0] for each in both] for _ in range(1 + rounds)]
    return [claims for claims, _ in turns], [extended for _, extended in turns]


def growth(nodes: int, pods: int) -> Raw:
    offline = Offline(nodes)
    offline.add_running(pods // 100, 100, gpus=0)
    load = offline.seconds
    plan = sorted(offline.plan(100, topology={"preferred": [RACK]})[0] for _ in range(9))[4]
    return {
        "nodes": nodes,
        "pods": pods,
        "load_seconds": load,
        "plan_seconds": plan,
        "peak_mib": resident_mib(field="VmHWM"),
    }


if __name__ == "__main__":
    tune_collector()
    print(json.dumps(growth(*map(int, sys.argv[1:]))))
