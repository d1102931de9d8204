"""The writes that the promises need, made by a bare loop with no operator. No tuning of Abreast could beat these."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import orjson

from abreast.api.names import GATE, GROUP_LABEL
from abreast.api.objects import Key, Raw
from abreast.gang.helpers import canary
from abreast.kube.batch import for_each
from benchmarks.live import bind, hold, release
from benchmarks.manifests import NAMESPACE, group, pod
from benchmarks.rig import ADDED, MERGE, PODS, Rig, path_of

_FREE_NODE = 100
_JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"


async def binding_rate(rig: Rig, count: int, size: int) -> float:
    """Each gang's reservation is recorded before its bindings, and its start after them. Its pods are watched."""
    groups = [group(f"floor{number}", size) for number in range(count // size)]
    pods = [pod(f"floor-{number}", "nobody", direct=True) for number in range(len(groups) * size)]

    async def start(number: int) -> None:
        await _record(rig, groups[number], "Waiting")
        await for_each(range(number * size, (number + 1) * size), lambda n: bind(rig, f"floor-{n}", n // 64))
        await _record(rig, groups[number], "Running")

    async def start_each(numbers: range) -> None:
        for number in numbers:
            await start(number)

    await rig.create([*groups, *pods])
    await rig.settle()
    at_once = max(64 // size, 2)
    async with rig.bindings(len(pods)) as bound, rig.bindings(len(pods)) as watched:
        started = time.perf_counter()
        await asyncio.gather(*(start_each(range(first, len(groups), at_once)) for first in range(at_once)))
        times, _ = await bound, await watched
    await rig.delete([*groups, *pods])
    return len(pods) / (times[-1] - started)


async def start_seconds(rig: Rig, name: str, pause: Callable[[], Awaitable[None]]) -> float:
    """As `live.start_seconds`: a reservation, 8 holds, a canary and its verdict, and 8 releases, one after another."""
    names, pod_group = [f"{name}-{rank}" for rank in range(8)], group(name, 8)
    asked = {"apiVersion": "v1", "kind": "Pod"} | canary(Key(NAMESPACE, f"{name}-canary"), "pause", None)
    await rig.create([pod_group])
    await pause()
    async with rig.bindings(8) as bound, rig.watch(PODS, f"metadata.name={name}-canary") as events:
        await rig.create(pod(each, name) for each in names)
        created = time.perf_counter()
        await _record(rig, pod_group, "Waiting")
        await for_each(names, lambda each: hold(rig, each, _FREE_NODE))
        await rig.create([asked])
        while b'"reason":"Unschedulable"' not in await anext(events):
            pass
        await for_each(names, lambda each: release(rig, each, _FREE_NODE))
        seconds = (await bound)[-1] - created
    await rig.delete([asked, pod_group, *(pod(each) for each in names)])
    return seconds


@contextlib.asynccontextmanager
async def serving_jobs(rig: Rig, nodes: int) -> AsyncIterator[None]:
    """Stands in for the operator. Each queued Job of 8 gets a PodGroup and a status.

    One that needs no GPU is resumed, and its pods are held and released. There is no canary, event or client limit.
    """
    pods, free = defaultdict[str, asyncio.Queue[str]](asyncio.Queue), itertools.cycle(range(8, nodes))

    async def serve(job: Raw) -> None:
        name, pod_group, node = job["metadata"]["name"], group(job["metadata"]["name"], 8), next(free)
        await rig.create([pod_group])
        await _record(rig, pod_group, "Waiting")
        if "nodeSelector" in job["spec"]["template"]["spec"]:
            return
        gated = {"metadata": {"labels": {GROUP_LABEL: name}}, "spec": {"schedulingGates": [{"name": GATE}]}}
        await rig.call("PATCH", path_of(job), {"spec": {"suspend": False, "template": gated}}, MERGE)
        members = [await pods[name].get() for _ in range(8)]
        for step in (hold, release):
            await for_each(members, partial(step, rig, node=node))
        await _record(rig, pod_group, "Running")

    async def follow(path: str, on_added: Callable[[Raw], object]) -> None:
        async with rig.watch(path) as events:
            async for line in events:
                if line.startswith(ADDED):
                    on_added(orjson.loads(line)["object"])

    def note_pod(body: Raw) -> None:
        pods[body["metadata"]["labels"].get(GROUP_LABEL, "")].put_nowait(body["metadata"]["name"])

    async with asyncio.TaskGroup() as tasks:
        watches = (
            tasks.create_task(follow(_JOBS, lambda job: tasks.create_task(serve(job)))),
            tasks.create_task(follow(PODS, note_pod)),
        )
        yield
        for each in watches:
            each.cancel()


async def _record(rig: Rig, pod_group: Raw, phase: str) -> None:
    """The smallest status that would do. A real one has conditions and an attempt too."""
    status = {"phase": phase, "reservation": [{"requests": {"cpu": "1"}, "nodes": "node-00000"}]}
    await rig.call("PATCH", f"{path_of(pod_group)}/status", {"status": status}, MERGE)
