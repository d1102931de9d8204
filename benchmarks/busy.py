"""The measurements on the busy cluster."""

import asyncio
import contextlib
import itertools
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from random import Random
from typing import NamedTuple

from abreast.api.objects import Raw
from abreast.kube.batch import for_each
from benchmarks import floors
from benchmarks.busy_cluster import USERS, BusyCluster
from benchmarks.live import has_gangs
from benchmarks.manifests import gpu_node, group, pod
from benchmarks.rig import MERGE, UNLIMITED, Rig, path_of

_ENDS_EVERY, _PULLS_EVERY, _PLAIN_PODS_EVERY, _STARTS_EVERY = 2, 0.5, 0.2, 0.3
_PLAIN_PODS = 10
_NODE_CHANGES = 60
_WRITES = 'abreast_api_writes_total{resource="%s/status"}'


class Block(NamedTuple):
    seconds: float
    cpu_seconds: float


class Busy:
    def __init__(self, rig: Rig, nodes: int) -> None:
        self._rig, self._cluster, self._random = rig, BusyCluster(nodes), Random(1)
        self._numbers = itertools.count()
        self._running: list[list[Raw]] = []
        self._plain: deque[Raw] = deque()
        self._waiting = self._ended = 0

    async def add_nodes_and_queues(self) -> None:
        await self._rig.create(self._cluster.empty())
        account = {"apiVersion": "v1", "kind": "ServiceAccount"}
        await self._rig.create(account | {"metadata": {"namespace": each, "name": "default"}} for each in USERS)

    async def fill(self) -> None:
        self._running = list(self._cluster.running())
        await self._rig.create(itertools.chain(*self._running))

    async def grow_backlog(self, gangs: int) -> None:
        await self._rig.create(each for _ in range(gangs - self._waiting) for each in self._cluster.waiting())
        self._waiting = gangs

    async def start_operator(self, *, estimates: bool) -> None:
        """Returns once every gang has a status, and the operator has come to rest."""
        rig, settings = self._rig, UNLIMITED | {"scheduling": {"estimateStarts": estimates}}
        if "operator" in rig.processes.running:
            rig.processes.stop("operator", gently=True)
        await rig.start_operator(settings, "benchmarks.timed_operator")
        await rig.until(lambda: has_gangs(rig, "Waiting", self._waiting))
        await rig.until(self._is_calm)

    async def start_seconds(self) -> float:
        """As `live.start_seconds`, but after a fixed pause, since a busy cluster never settles."""
        rig, name = self._rig, f"new{next(self._numbers)}"
        pods, pod_group = [pod(f"{name}-{rank}", name) for rank in range(8)], group(name, 8)
        await rig.create([pod_group])
        await self._pause()
        async with rig.bindings(8) as bound:
            await rig.create(pods)
            created = time.perf_counter()
            return (await bound)[-1] - created

    async def floor_seconds(self) -> float:
        return await floors.start_seconds(self._rig, f"floor{next(self._numbers)}", self._pause)

    async def node_change_seconds(self) -> float:
        """The operator's CPU time for an image, a label or a taint on one node, less what it uses at rest."""
        changes = itertools.cycle((self._pull_image, self._label, self._taint))
        spent = []
        for count in (0, _NODE_CHANGES):
            before = self._rig.cpu_seconds("operator")
            for number in range(_NODE_CHANGES):
                await asyncio.gather(asyncio.sleep(0.25), *([next(changes)()] if number < count else []))
            spent.append(self._rig.cpu_seconds("operator") - before)
        return (spent[1] - spent[0]) / _NODE_CHANGES

    async def writes_for_an_end(self, seconds: float) -> float:
        """All status writes of PodGroups, Queues and Flavors during the churn, for each gang that ends."""
        writes, ended = await self._status_writes(), self._ended
        await asyncio.sleep(seconds)
        return (await self._status_writes() - writes) / (self._ended - ended)

    def blocks(self) -> list[Block]:
        """Each block of the operator's event loop so far."""
        log = (self._rig.processes.folder / "operator.log").read_text()
        return [Block(*map(float, each)) for each in re.findall(r"^blocked (\S+) (\S+)$", log, re.MULTILINE)]

    @contextlib.asynccontextmanager
    async def churn(self) -> AsyncIterator[None]:
        async def repeat(change: Callable[[], Awaitable[None]], seconds: float) -> None:
            while True:
                await asyncio.gather(change(), asyncio.sleep(seconds))

        changes = ((self._end, _ENDS_EVERY), (self._pull_image, _PULLS_EVERY), (self._plain_pod, _PLAIN_PODS_EVERY))
        async with asyncio.TaskGroup() as tasks:
            repeating = [tasks.create_task(repeat(*each)) for each in changes]
            yield
            for each in repeating:
                each.cancel()

    async def _pause(self) -> None:
        await asyncio.sleep(_STARTS_EVERY * (0.5 + self._random.random()))

    async def _end(self) -> None:
        """One gang succeeds, and another is submitted. The first may have been evicted already."""
        *pods, _ = self._running.pop(self._random.randrange(len(self._running)))
        with contextlib.suppress(RuntimeError):
            done = {"status": {"phase": "Succeeded"}}
            await for_each(pods, lambda each: self._rig.call("PATCH", f"{path_of(each)}/status", done, MERGE))
            self._ended += 1
        await self._rig.create(self._cluster.waiting())

    async def _plain_pod(self) -> None:
        self._plain.append(body := pod(f"plain-{next(self._numbers)}"))
        body["metadata"]["namespace"] = USERS[0]
        await self._rig.create([body])
        await self._rig.delete([self._plain.popleft()] if len(self._plain) > _PLAIN_PODS else [])

    async def _pull_image(self) -> None:
        images = [{"names": [f"trainer:{next(self._numbers)}"], "sizeBytes": 2**30}]
        await self._patch_a_node({"status": {"images": images}}, "/status")

    async def _label(self) -> None:
        await self._patch_a_node({"metadata": {"labels": {"example.com/checked": str(next(self._numbers))}}})

    async def _taint(self) -> None:
        await self._patch_a_node({"spec": {"taints": [{"key": "example.com/slow", "effect": "PreferNoSchedule"}]}})

    async def _patch_a_node(self, patch: Raw, part: str = "") -> None:
        node = gpu_node(self._random.randrange(self._cluster.nodes))
        await self._rig.call("PATCH", path_of(node) + part, patch, MERGE)

    async def _status_writes(self) -> float:
        return await self._rig.metric(tuple(_WRITES % each for each in ("podgroups", "queues", "flavors")))

    async def _is_calm(self) -> bool:
        """Estimates and messages go on being refreshed, a few a second."""
        planned, writes = await self._rig.metric("abreast_planned_gangs_total"), await self._status_writes()
        await asyncio.sleep(3)
        is_done = await self._rig.metric("abreast_planned_gangs_total") - planned < 30
        return is_done and await self._status_writes() - writes < 30
