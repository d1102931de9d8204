"""The measurements on the real control plane. Those of rates remove what they have created."""

import asyncio
import subprocess
import sys
import time
from contextlib import AbstractContextManager, nullcontext

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.objects import Raw
from abreast.kube.batch import for_each
from benchmarks.manifests import NAMESPACE, bound_member, group, job, pod
from benchmarks.rig import MERGE, PODS, QUEUES, Rig

_QUEUE: Raw = {
    "apiVersion": names.API_VERSION,
    "kind": "Queue",
    "metadata": {"name": "backlog"},
    "spec": {"state": "Closed"},
}


async def scheduler_rate(rig: Rig, count: int) -> float:
    """It is started on the backlog, and timed from its first binding to its last."""
    pods = [pod(f"plain-{number}") for number in range(count)]
    await rig.create(pods)
    async with rig.bindings(count) as bound:
        await asyncio.to_thread(rig.plane.start_scheduler)
        times = await bound
    rig.processes.stop("kube-scheduler")
    await rig.delete(pods)
    return (count - 1) / (times[-1] - times[0])


async def bind(rig: Rig, name: str, node: int) -> None:
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}}
    await rig.call("POST", f"{PODS}/{name}/binding", binding | {"target": {"name": f"node-{node:05}"}})


async def hold(rig: Rig, name: str, node: int) -> None:
    await rig.call("PATCH", f"{PODS}/{name}/status", {"status": {"nominatedNodeName": f"node-{node:05}"}}, MERGE)


async def release(rig: Rig, name: str, node: int) -> None:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"node-{node:05}"]}]}
    patch = [
        {"op": "add", "path": "/spec/affinity", "value": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}},
        {"op": "remove", "path": "/spec/schedulingGates/0"},
    ]
    await rig.call("PATCH", f"{PODS}/{name}", patch, "application/json-patch+json")


async def loop_rate(rig: Rig, count: int, *, direct: bool) -> float:
    """The same pod writes, 32 at a time, with no watch, no plan, no status and no canary."""
    pods = [pod(f"loop-{number}", "nobody", direct=direct) for number in range(count)]

    async def write(number: int) -> None:
        for step in [bind] if direct else [hold, release]:
            await step(rig, f"loop-{number}", number // 64)

    await rig.create(pods)
    await rig.settle()
    async with rig.bindings(count) as bound:
        started = time.perf_counter()
        await for_each(range(count), write)
        times = await bound
    await rig.delete(pods)
    return count / (times[-1] - started)


async def backlog_rate(
    rig: Rig, count: int, size: int, *, direct: bool, meanwhile: AbstractContextManager[None] | None = None
) -> float:
    """From the opening of their queue to the last binding, so planning and every write are counted."""
    gangs = [f"gang{number}" for number in range(count // size)]
    groups = [group(name, size, queue="backlog") for name in gangs]
    pods = [pod(f"{name}-{rank}", name, direct=direct) for name in gangs for rank in range(size)]
    await rig.create([_QUEUE])
    await rig.create(body for n, each in enumerate(groups) for body in (*pods[n * size : (n + 1) * size], each))
    await rig.until(lambda: has_gangs(rig, "Waiting", len(gangs)))
    await rig.settle()
    async with rig.bindings(len(pods)) as bound:
        with meanwhile or nullcontext():
            started = time.perf_counter()
            await rig.call("PATCH", f"{QUEUES}/backlog", {"spec": {"state": "Open"}}, MERGE)
            times = await bound
    await rig.until(lambda: has_gangs(rig, "Running", len(gangs)))
    await rig.delete([*groups, _QUEUE, *pods])
    return len(pods) / (times[-1] - started)


async def start_seconds(rig: Rig, name: str, *, as_gang: bool) -> float:
    """For 8 pods that are created at once: from the answer to the last creation until all are bound."""
    if as_gang:
        await rig.create([group(name, 8)])
    await rig.settle()
    async with rig.bindings(8) as bound:
        await rig.create(pod(f"{name}-{rank}", name if as_gang else None) for rank in range(8))
        created = time.perf_counter()
        return (await bound)[-1] - created


async def job_start_seconds(rig: Rig, name: str, queue_label: str | None) -> float:
    """For a Job of 8: from the answer to its creation until its pods are bound."""
    await rig.settle()
    async with rig.bindings(8) as bound:
        await rig.create([job(name, 8, queue_label=queue_label)])
        created = time.perf_counter()
        return (await bound)[-1] - created


async def jobs_rate(rig: Rig, name: str, count: int, queue_label: str | None) -> float:
    """For Jobs of 8: from the first one's creation to the last binding."""
    await rig.settle()
    async with rig.bindings(8 * count) as bound:
        started = time.perf_counter()
        await rig.create(job(f"{name}-{number}", 8, queue_label=queue_label) for number in range(count))
        return 8 * count / ((await bound)[-1] - started)


async def intake_seconds(rig: Rig, count: int, queue_label: str) -> dict[str, float]:
    """The CPU time of each process, from the creation of waiting Jobs of 8 until rest."""
    await rig.create(pod(f"filler-{number}", gpus=8, nodeName=f"node-{number:05}") for number in range(8))
    await rig.settle()
    before = {name: rig.cpu_seconds(name) for name in rig.processes.running}
    await rig.create(job(f"wait{number}", 8, queue_label=queue_label, gpus=1) for number in range(count))
    await rig.settle(3)
    return {name: rig.cpu_seconds(name) - seconds for name, seconds in before.items()}


async def add_waiting_jobs(rig: Rig, count: int) -> int:
    """Queued Jobs of 64, which wait for 8 nodes that other pods fill. Returns how many pods they have created."""
    await rig.create(pod(f"filler-{number}", gpus=8, nodeName=f"node-{number:05}") for number in range(8))
    await rig.create(job(f"wait{number}", 64, queue_label=names.QUEUE_LABEL, gpus=1) for number in range(count))
    await rig.until(lambda: has_gangs(rig, "Waiting", count))
    return len((await rig.get(f"{PODS}?labelSelector={names.GROUP_LABEL}&fieldSelector=spec.nodeName%3D"))["items"])


async def add_waiting_gangs(rig: Rig, count: int) -> None:
    """Gangs of 2 in 40 shapes, which wait for 8 nodes that other pods fill."""
    await rig.create(pod(f"filler-{number}", gpus=8, nodeName=f"node-{number:05}") for number in range(8))

    def gang(name: str, gpus: int, cpu: int) -> list[Raw]:
        members = (pod(f"{name}-{n}", name, gpus=gpus, cpu=str(cpu), nodeSelector={"pool": "busy"}) for n in range(2))
        return [*members, group(name, 2)]

    await rig.create(body for n in range(count) for body in gang(f"wait{n}", 1 + n % 8, 1 + n % 5))
    await rig.until(lambda: has_gangs(rig, "Waiting", count))


async def writes_at_rest(rig: Rig, seconds: float) -> float:
    await rig.until(lambda: is_silent(rig))
    before = await _writes(rig)
    await asyncio.sleep(seconds)
    return await _writes(rig) - before


async def add_bound_gangs(rig: Rig, count: int, nodes: int, *, existing: int = 0) -> None:
    gangs = range(existing // 100, count // 100)
    await rig.create(
        bound_member(f"run{n}-{rank}", f"run{n}", (n * 100 + rank) % nodes) for n in gangs for rank in range(100)
    )
    await rig.create(group(f"run{n}", 100) for n in gangs)


async def why_seconds(rig: Rig, gang: str) -> float:
    """The whole command, as a user waits for it. It must come from the operator, and have a remedy."""
    flags = [f"--kubeconfig={rig.plane.kubectl.kubeconfig}", f"--operator-namespace={NAMESPACE}"]
    await rig.settle()
    started = time.perf_counter()
    done = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-m", "abreast", "why", gang, *flags], capture_output=True, text=True
    )
    if done.stderr or "It would start if you" not in done.stdout:
        raise RuntimeError(done.stderr + done.stdout)
    return time.perf_counter() - started


async def add_gang_to_ask_about(rig: Rig, name: str) -> None:
    """It needs one node more than its pool has."""
    await rig.create(
        [*(pod(f"{name}-{n}", name, gpus=8, nodeSelector={"pool": "busy"}) for n in range(9)), group(name, 9)]
    )
    await rig.until(lambda: has_gangs(rig, "Waiting", 1))


async def has_gangs(rig: Rig, phase: str, count: int) -> bool:
    return await rig.metric(f'abreast_gangs{{phase="{phase}"}}') >= count


async def _writes(rig: Rig) -> float:
    return await rig.metric("abreast_api_writes_total", without="leases")


async def is_silent(rig: Rig) -> bool:
    before = await _writes(rig)
    await rig.settle()
    await asyncio.sleep(2)
    return await _writes(rig) == before
