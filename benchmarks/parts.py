"""The parts of a benchmark run. Each adds its samples under the names that the report knows."""

import contextlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import click

from abreast.api.names import QUEUE_LABEL
from benchmarks import fairness, floors, kueue, live, offline
from benchmarks.busy import Busy
from benchmarks.job_floors import DocumentedWrites, LeastWrites
from benchmarks.manifests import gpu_node
from benchmarks.rig import UNLIMITED, Rig, started_rig

_JOB_FLOORS = {"floor": LeastWrites, "documented floor": DocumentedWrites}


class Run:
    def __init__(self, nodes: int, pods: int, rounds: int) -> None:
        self._nodes, self._pods, self._rounds = nodes, pods, rounds
        self.samples: defaultdict[str, list[float]] = defaultdict(list)

    def note(self, name: str, *values: float) -> None:
        self.samples[name] += values
        click.echo(f"{name}: {', '.join(f'{value:.1f}' for value in values)}", err=True)

    async def on_a_cluster(self, binaries: Path, parts: list[str]) -> None:
        async with started_rig(binaries) as rig:
            await rig.create(gpu_node(number, pool="busy" if number < 8 else "free") for number in range(self._nodes))
            rig.plane.start_scheduler()
            for part in parts:
                await getattr(self, part)(rig)

    async def rates(self, rig: Rig) -> None:
        """What is compared runs close together, since a shared machine's speed drifts."""
        gated = self._pods * 2 // 5  # they are several times slower
        for _ in range(self._rounds):
            rig.processes.stop("kube-scheduler")  # each binder has the cores to itself, without the other's watches
            self.note("binding loop", await live.loop_rate(rig, self._pods, direct=True))
            rate = await live.scheduler_rate(rig, self._pods)
            self.note("scheduler", rate)
            self.note("yardstick", 1000 * 1000 / rate)
            await rig.start_operator()
            self.note("direct 100", await live.backlog_rate(rig, self._pods, 100, direct=True))
            self.note("direct 8", await live.backlog_rate(rig, self._pods, 8, direct=True))
            rig.plane.start_scheduler()
            self.note("gates 100", await live.backlog_rate(rig, gated, 100, direct=False))
            rig.processes.stop("operator", gently=True)
            self.note("loop", await live.loop_rate(rig, gated, direct=False))

    async def floors(self, rig: Rig) -> None:
        rig.processes.stop("kube-scheduler")
        for _ in range(self._rounds):
            self.note("loop beside floors", await live.loop_rate(rig, self._pods, direct=True))
            for size in (100, 8):
                self.note(f"floor {size}", await floors.binding_rate(rig, self._pods, size))

    async def start(self, rig: Rig) -> None:
        await rig.start_operator()
        for number in range(self._rounds * 5):
            self.note("plain start", 1000 * await live.start_seconds(rig, f"plain{number}", as_gang=False))
            self.note("gang start", 1000 * await live.start_seconds(rig, f"quiet{number}", as_gang=True))
        rig.processes.stop("operator", gently=True)
        for number in range(self._rounds * 5):
            self.note("plain beside floor", 1000 * await live.start_seconds(rig, f"beside{number}", as_gang=False))
            self.note("floor start", 1000 * await floors.start_seconds(rig, f"floor{number}", rig.settle))

    async def fairness(self, rig: Rig) -> None:
        rig.processes.stop("kube-scheduler")
        operator, bystander = fairness.add_accounts(rig)
        for name, settings in (("default limit", {}), ("no limit", UNLIMITED), ("priority level", UNLIMITED)):
            await rig.create(fairness.priority_level() if name == "priority level" else ())
            await rig.start_operator(settings, token=operator)
            rate, delays = await fairness.rate_and_delays(rig, self._pods, bystander)
            self.note(f"{name}: rate", rate)
            self.samples[f"{name}: delay"] += [1000 * each for each in delays]
            rig.processes.stop("operator", gently=True)

    async def crowd(self, rig: Rig) -> None:
        await rig.start_operator()
        await live.add_waiting_gangs(rig, self._nodes)
        # Places far back in line are corrected minutes later, but a new leader does it at once.
        rig.processes.stop("operator", gently=True)
        await rig.start_operator()
        self.note("writes", await live.writes_at_rest(rig, 40))
        for number in range(self._rounds * 5):
            self.note("crowded start", 1000 * await live.start_seconds(rig, f"crowded{number}", as_gang=True))
        rig.processes.stop("operator", gently=True)

    async def memory(self, rig: Rig) -> None:
        """Of processes that have started on the full cluster and come to rest."""
        rig.processes.stop("kube-scheduler")
        await live.add_bound_gangs(rig, self._nodes * 10, self._nodes)
        for _ in range(self._rounds):
            rig.plane.start_scheduler()
            await rig.start_operator()
            await rig.settle()
            self.note("our memory", rig.resident_mib("operator"))
            self.note("its memory", rig.resident_mib("kube-scheduler"))
            rig.processes.stop("operator", gently=True)
            rig.processes.stop("kube-scheduler")

    async def why(self, rig: Rig) -> None:
        """On the same nodes, before and after the pods have grown a hundredfold."""
        await rig.start_operator()
        await live.add_gang_to_ask_about(rig, "asked")
        rig.processes.stop("kube-scheduler")
        existing = 0
        for name, pods in (("why among few", self._nodes // 10), ("why among many", self._nodes * 10)):
            rig.processes.stop("operator", gently=True)
            await live.add_bound_gangs(rig, pods, self._nodes, existing=existing)
            await rig.start_operator()
            for _ in range(self._rounds):
                self.note(name, 1000 * await live.why_seconds(rig, "asked"))
            existing = pods

    async def busy(self, binaries: Path) -> None:
        starts = self._rounds * 20
        async with started_rig(binaries) as rig:
            await (busy := Busy(rig, self._nodes)).add_nodes_and_queues()
            rig.plane.start_scheduler()
            self.note("quiet floor", *[1000 * await busy.floor_seconds() for _ in range(starts)])
            await busy.start_operator(estimates=True)
            self.note("quiet start", *[1000 * await busy.start_seconds() for _ in range(starts)])
            await busy.fill()
            for name, gangs in (("node change among few", self._nodes // 10), ("node change among many", self._nodes)):
                rig.processes.stop("operator", gently=True)
                await busy.grow_backlog(gangs)
                await busy.start_operator(estimates=False)
                self.note(name, 1000 * await busy.node_change_seconds())
            await busy.start_operator(estimates=True)
            earlier = len(busy.blocks())
            async with busy.churn():
                self.note("writes for an end", await busy.writes_for_an_end(self._rounds * 8))
                self.note("busy start", *[1000 * await busy.start_seconds() for _ in range(starts)])
            blocks = busy.blocks()[earlier:]
            self.note("longest block", 1000 * max((each.seconds for each in blocks), default=0))
            self.note("costliest block", 1000 * max((each.cpu_seconds for each in blocks), default=0))
            self.note("busy memory", rig.resident_mib("operator"))
            rig.processes.stop("operator", gently=True)
            async with busy.churn():
                self.note("busy floor", *[1000 * await busy.floor_seconds() for _ in range(starts)])

    async def jobs(self, rig: Rig) -> None:
        rig.plane.start_controllers()
        await rig.start_operator()
        for number in range(self._rounds * 5):
            self.note("plain Job", 1000 * await live.job_start_seconds(rig, f"plain{number}", None))
            self.note("queued Job", 1000 * await live.job_start_seconds(rig, f"queued{number}", QUEUE_LABEL))
        started = time.perf_counter()
        self.note("waiting pods", await live.add_waiting_jobs(rig, self._nodes))
        self.note("intake", time.perf_counter() - started)
        self.note("memory with Jobs", rig.resident_mib("operator"))

    async def side_by_side(self, binaries: Path, who: str, peer: kueue.Kueue | None) -> None:
        """The same Jobs, each time on a fresh control plane. "Abreast" and "Kueue" have their default client limit."""
        count, label = self._nodes // 5, {"no queue": None, "Kueue": kueue.QUEUE_LABEL}.get(who, QUEUE_LABEL)

        @contextlib.asynccontextmanager
        async def fresh_rig() -> AsyncIterator[Rig]:
            async with started_rig(binaries) as rig, contextlib.AsyncExitStack() as stack:
                linux = {"kubernetes.io/os": "linux"}
                await rig.create(gpu_node(n, 8, pool="busy" if n < 8 else "free", **linux) for n in range(count))
                rig.plane.start_scheduler()
                rig.plane.start_controllers()
                if peer and who == "Kueue":
                    await peer.start(rig)
                elif who in _JOB_FLOORS:
                    await stack.enter_async_context(_JOB_FLOORS[who](rig, count).serving())
                elif label:
                    await rig.start_operator(UNLIMITED if who == "unlimited" else {})
                yield rig

        async with fresh_rig() as rig:
            for number in range(9):
                self.note(f"{who}: start", 1000 * await live.job_start_seconds(rig, f"one{number}", label))
            for number in range(min(self._rounds, 3)):
                self.note(f"{who}: rate", await live.jobs_rate(rig, f"many{number}", count // 8, label))
        if label and who != "unlimited":
            async with fresh_rig() as rig:
                seconds = await live.intake_seconds(rig, count, label)
                self.note(f"{who}: intake", sum(seconds.values()))
                if "operator" in seconds:
                    self.note(f"{who}: own intake", seconds["operator"])
                    self.note(f"{who}: memory", rig.resident_mib("operator"))

    def planner(self) -> None:
        self.note("racks", *(1000 * each for each in offline.rack_gang_seconds(self._nodes, self._rounds * 3)))
        self.note("preemption", *(1000 * each for each in offline.preemption_seconds(self._nodes, self._rounds * 3)))

    def devices(self) -> None:
        for name, seconds in zip(
            ("claims", "extended"), offline.device_seconds(self._nodes, self._rounds * 3), strict=True
        ):
            self.note(f"cold {name}", 1000 * seconds[0])
            self.note(name, *(1000 * each for each in seconds[1:]))

    def growth(self) -> str:
        rows = [
            "| Nodes | Pods | Loading, s | Planning a gang of 100, ms | Peak memory, MiB |",
            "|---|---|---|---|---|",
        ]
        most_nodes, most_pods = self._nodes * 3, self._nodes * 30
        for nodes in (most_nodes // 10, most_nodes):
            for pods in (most_pods // 10, most_pods):
                command = [sys.executable, "-m", "benchmarks.offline", str(nodes), str(pods)]
                point = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
                figures = f"{point['load_seconds']:.1f} | {point['plan_seconds'] * 1000:.0f} | {point['peak_mib']:.0f}"
                rows.append(f"| {nodes:,} | {pods:,} | {figures} |")
        return "\n".join(rows)
