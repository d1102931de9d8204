"""The writes that the promises need, made by a bare loop with no operator. No tuning of Abreast could beat these."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from abreast.api.objects import Key, Raw
from abreast.gang.helpers import canary
from abreast.kube.batch import for_each
from benchmarks.live import bind, hold, release
from benchmarks.manifests import NAMESPACE, group, pod
from benchmarks.rig import MERGE, PODS, Rig, path_of

_FREE_NODE = 100


async def binding_rate(rig: Rig, count: int, size: int) -> float:
    """Each gang's reservation is recorded before its bindings, and its start after them. Its pods are watched."""
    groups = [group(f"floor{number}", size) for number in range(count // size)]
    pods = [pod(f"floor-{number}", "nobody", direct=True) for number in range(len(groups) * size)]

    async def start(number: int) -> None:
        await record(rig, groups[number], "Waiting")
        await for_each(range(number * size, (number + 1) * size), lambda n: bind(rig, f"floor-{n}", n // 64))
        await record(rig, groups[number], "Running")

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
        await record(rig, pod_group, "Waiting")
        await for_each(names, lambda each: hold(rig, each, _FREE_NODE))
        await rig.create([asked])
        while b'"reason":"Unschedulable"' not in await anext(events):
            pass
        await for_each(names, lambda each: release(rig, each, _FREE_NODE))
        seconds = (await bound)[-1] - created
    await rig.delete([asked, pod_group, *(pod(each) for each in names)])
    return seconds


async def record(rig: Rig, pod_group: Raw, phase: str, more: Raw | None = None) -> None:
    """The smallest status that would do, and `more`. A real one has conditions and an attempt too."""
    status = {"phase": phase, "reservation": [{"requests": {"cpu": "1"}, "nodes": "node-00000"}]}
    await rig.call("PATCH", f"{path_of(pod_group)}/status", {"status": status | (more or {})}, MERGE)
