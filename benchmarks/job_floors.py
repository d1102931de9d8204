"""Bare loops that stand in for the operator, and make its writes for queued Jobs of 8 with no plan and no canary."""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import orjson
from aiolimiter import AsyncLimiter

from abreast import clock
from abreast.api.config import ClientLimits
from abreast.api.names import GATE, GROUP_LABEL
from abreast.api.objects import Raw, timestamp
from abreast.kube.batch import for_each
from benchmarks.floors import record
from benchmarks.live import hold, release
from benchmarks.manifests import NAMESPACE, group
from benchmarks.rig import ADDED, MERGE, PODS, Rig, collection_of, path_of

_JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
_CONDITIONS = ("MembersPresent", "Reserved", "Scheduled", "Ready", "Degraded")
_MESSAGES = {"Waiting": "0 of 8 members fit: 8 nodes lack nvidia.com/gpu", "Running": "8 members are bound"}


class LeastWrites:
    """Each Job gets a PodGroup and a status. One that needs no GPU is resumed, and its pods are held and released."""

    def __init__(self, rig: Rig, nodes: int) -> None:
        self._rig, self._free = rig, itertools.cycle(range(8, nodes))
        self._pods = defaultdict[str, asyncio.Queue[str]](asyncio.Queue)

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            loops = (
                tasks.create_task(self._follow(_JOBS, lambda job: tasks.create_task(self._serve(job)))),
                tasks.create_task(self._follow(PODS, self._note_pod)),
                tasks.create_task(self._meanwhile()),
            )
            yield
            for each in loops:
                each.cancel()

    async def _serve(self, job: Raw) -> None:
        name, node = job["metadata"]["name"], next(self._free)
        body = group(name, 8)
        await self._turn()
        pod_group = orjson.loads(await self._rig.call("POST", collection_of(body), body))
        await self._report(job, pod_group, "Waiting")
        if _has_no_room(job):
            return await self._keep_waiting(job)
        await self._adopt(job, suspend=False)
        members = [await self._pods[name].get() for _ in range(8)]
        for step in (hold, release):
            await for_each(members, partial(self._write_pod, step, node))
        return await self._report(job, pod_group, "Running")

    async def _write_pod(self, step: Callable[[Rig, str, int], Awaitable[None]], node: int, name: str) -> None:
        await self._turn()
        await step(self._rig, name, node)

    async def _adopt(self, job: Raw, *, suspend: bool) -> None:
        labels, gates = {GROUP_LABEL: job["metadata"]["name"]}, [{"name": GATE}]
        template = {"metadata": {"labels": labels}, "spec": {"schedulingGates": gates}}
        await self._turn()
        await self._rig.call("PATCH", path_of(job), {"spec": {"suspend": suspend, "template": template}}, MERGE)

    async def _report(self, job: Raw, pod_group: Raw, phase: str) -> None:
        await record(self._rig, pod_group, phase)

    async def _keep_waiting(self, job: Raw) -> None:
        """What a Job gets that has no room."""

    async def _turn(self) -> None:
        """Returns once a request may be sent."""

    async def _meanwhile(self) -> None:
        """Makes the writes that nothing waits for."""

    async def _follow(self, path: str, on_added: Callable[[Raw], object]) -> None:
        async with self._rig.watch(path) as events:
            async for line in events:
                if line.startswith(ADDED):
                    on_added(orjson.loads(line)["object"])

    def _note_pod(self, body: Raw) -> None:
        self._pods[body["metadata"]["labels"].get(GROUP_LABEL, "")].put_nowait(body["metadata"]["name"])


class DocumentedWrites(LeastWrites):
    """Adds what the manual says that users get: conditions, an event for each phase on the PodGroup and on its Job, the
    gate in a waiting Job's template, and the client's default limit.
    """

    def __init__(self, rig: Rig, nodes: int) -> None:
        super().__init__(rig, nodes)
        limits = ClientLimits()
        self._limiter = AsyncLimiter(limits.burst, limits.burst / limits.requests_per_second)
        self._events = asyncio.Queue[Raw]()

    async def _report(self, job: Raw, pod_group: Raw, phase: str) -> None:
        said = {"reason": phase, "message": _MESSAGES[phase]}
        condition = {"reason": phase, "status": "False", "lastTransitionTime": timestamp(clock.now())}
        status: Raw = {"message": said["message"], "conditions": [condition | {"type": each} for each in _CONDITIONS]}
        status |= {"reservation": None} if _has_no_room(job) else {}
        await self._turn()
        await record(self._rig, pod_group, phase, status)
        for each in (pod_group, job):
            about = {part: each["metadata"][part] for part in ("namespace", "name", "uid")} | {"kind": each["kind"]}
            meta = {"namespace": NAMESPACE, "generateName": about["name"]}
            self._events.put_nowait(
                {"apiVersion": "v1", "kind": "Event", "metadata": meta, "involvedObject": about} | said
            )

    async def _keep_waiting(self, job: Raw) -> None:
        await self._adopt(job, suspend=True)

    async def _turn(self) -> None:
        await self._limiter.acquire()

    async def _meanwhile(self) -> None:
        while True:
            event = await self._events.get()
            await self._turn()
            await self._rig.create([event])


def _has_no_room(job: Raw) -> bool:
    return "nodeSelector" in job["spec"]["template"]["spec"]
