"""Runs a replay: a simulated cluster where pods start, finish and are evicted instantly, as the planner decides."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from abreast.api import names
from abreast.api.objects import Key, OwnerRef
from abreast.api.pod import Member, parse_pod
from abreast.api.podgroup import Cause, PodGroupSpec
from abreast.gang.minimum import Minimum
from abreast.kube.errors import SetupError
from abreast.placement.demand import Demand, Placement
from abreast.placement.nodes import NodeTable
from abreast.placement.planner import Planner
from abreast.placement.queues.usage import AdmittedGang, QueueUsage
from abreast.placement.session import PlanInput, Rules
from abreast.placement.snapshot import Snapshot
from abreast.replay.cluster import Cluster
from abreast.replay.job import TraceJob
from abreast.replay.waiting import WaitingJobs

_JOB = OwnerRef("batch/v1", "Job", "job", "job")
_LONGEST = 7000 * 365 * 86_400  # seconds; datetime overflows soon after
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass
class Outcome:
    """The result of a replay. `waits` has each job's wait in trace order, or `None` if the job never started."""

    waits: list[float | None]
    evictions: int = 0
    ended: float = 0
    lost: float = 0  # GPU-seconds that were spent on work which had to be done again, or on restarting
    flavors: dict[int, str] = field(default_factory=dict)  # by job: the flavor in which it last started
    causes: dict[int, Cause] = field(default_factory=dict)  # by job: why it last had to wait


class Restarts(NamedTuple):
    """What a job loses when it is stopped."""

    checkpoint_seconds: float = 0  # it keeps its work up to the last checkpoint; with none it starts over
    restart_seconds: float = 0  # how long it then runs before its work goes on


class Replay:
    def __init__(self, jobs: Sequence[TraceJob], cluster: Cluster, rules: Rules, restarts: Restarts) -> None:
        """A job's `limit` becomes its maxRuntimeSeconds, and its `duration` must be within that."""
        self._jobs, self._cluster, self._restarts = jobs, cluster, restarts
        self._has_limits = any(job.limit for job in jobs)
        self._saved: dict[int, float] = {}  # by job that has been stopped: the seconds of work that it has kept
        self._planner, self._usage = Planner(rules), QueueUsage()
        self._table = NodeTable(cluster.nodes)
        self._used = np.zeros_like(self._table.allocatable)
        self._tree = cluster.tree(jobs, rules.settings.default_ordering)
        self._waiting, self._drained_until = WaitingJobs(), 0.0
        self._running: dict[Key, tuple[Demand, float]] = {}  # each running gang, with its end time
        self._ends: list[tuple[float, Key]] = []
        self._models: dict[tuple[int, int], Member] = {}
        self._outcome = Outcome([None] * len(jobs))

    def run(self, on_progress: Callable[[int], None]) -> Outcome:
        arrivals = deque(enumerate(self._jobs))
        while arrivals or self._ends:
            now = min(arrivals[0][1].submitted if arrivals else math.inf, self._ends[0][0] if self._ends else math.inf)
            changed = False
            while self._ends and self._ends[0][0] <= now:
                end, key = heapq.heappop(self._ends)
                if key in self._running and self._running[key][1] == end:
                    self._stop(key)
                    if (index := int(key.name)) in self._saved:
                        self._outcome.lost += self._jobs[index].gpus * self._restarts.restart_seconds
                    self._outcome.ended, changed = now, True
                    on_progress(1)
            while arrivals and arrivals[0][1].submitted <= now:
                index, job = arrivals.popleft()
                if not job.gpus:  # a job without GPUs starts at once
                    self._outcome.waits[index] = 0
                    on_progress(1)
                    continue
                gang = self._demand(index, job)
                self._waiting.add(gang)
                # A gang queued behind an identical one can't start unless it can backfill, so don't plan for it.
                changed |= self._waiting.is_first(gang) or self._may_backfill(gang, now)
            if now > _LONGEST:
                raise SetupError("the trace would take over 7,000 years to run; are its durations in seconds?")
            while changed:
                changed = self._plan(now)
        return self._outcome

    def _may_backfill(self, gang: Demand, now: float) -> bool:
        return 0 < gang.spec.max_runtime_seconds <= self._drained_until - now

    def _plan(self, now: float) -> bool:
        """Plan once and apply the result. Returns whether another plan is needed immediately."""
        resource = self._cluster.resource
        free = int((self._table.allocatable - self._used)[:, self._table.columns[resource]].sum())
        line = self._waiting.candidates(resource, free, self._drained_until - now if self._has_limits else 0)
        if not line:
            return False
        snapshot, moment = Snapshot(self._table, self._used.copy()), _EPOCH + timedelta(seconds=now)
        plan = self._planner.plan(PlanInput(snapshot, line, self._usage, self._tree, moment, explaining=False))
        drained_until, self._drained_until = self._drained_until, plan.drained_until - _EPOCH.timestamp()
        again, started = self._drained_until > max(drained_until, now), False
        gangs = {gang.key: gang for gang in line}
        for key, placement in plan.placements.items():
            gang, reason = gangs[key], placement.no_fit.reason if placement.no_fit else ""
            if reason in ("PluginFailed", "PlannerFailed"):
                raise SetupError(f"the replay failed: {placement.no_fit}")
            if placement.no_fit:
                self._outcome.causes[int(key.name)] = placement.no_fit
            # Plan again after a preemption, or if a drain did not account for gangs started earlier in this plan.
            again |= bool(placement.preemption or (placement.draining and started and self._has_limits))
            if placement.assigned:
                self._start(gang, placement, now, moment)
                started = True
            elif reason == "NeverFits":
                self._waiting.remove(gang)
                again = True
            elif placement.draining != gang.kept:
                self._waiting.add(replace(gang, kept=placement.draining))
        return again

    def _start(self, gang: Demand, placement: Placement, now: float, moment: datetime) -> None:
        for victim in placement.preemption.victims if placement.preemption else ():
            self._evict(Key(victim.namespace, victim.name), now)
        index, slots = int(gang.key.name), gang.slots(placement.assigned)
        job, limit = self._jobs[index], gang.spec.max_runtime_seconds
        extra = self._restarts.restart_seconds - self._saved[index] if index in self._saved else 0
        self._outcome.waits[index], end = now + extra - job.submitted, now + extra + job.duration
        self._outcome.flavors[index] = self._cluster.flavor_on[next(iter(slots)).node]
        self._waiting.remove(gang)
        self._running[gang.key] = gang, end
        heapq.heappush(self._ends, (end, gang.key))
        admitted = AdmittedGang(
            key=gang.key,
            uid=gang.key.name,
            spec=gang.spec,
            priority=gang.priority,
            slots=slots,
            members=gang.members,
            minimum=gang.minimum,
            running_since=moment,
            ends_at=moment + timedelta(seconds=limit) if limit else None,
            reclaimed=bool(placement.preemption and placement.preemption.across_queues),
            suspendable=frozenset([_JOB.uid]),
        )
        self._usage.put(gang.key, admitted)
        self._charge(admitted, 1)

    def _evict(self, key: Key, now: float) -> None:
        index, every = int(key.name), self._restarts.checkpoint_seconds
        job, saved, since = self._jobs[index], self._saved.get(index, 0), self._usage.admitted_gangs[key].running_since
        assert since is not None
        done = max(job.duration - (self._running[key][1] - now), saved)
        self._saved[index] = kept = max(done // every * every, saved) if every else 0
        self._outcome.lost += job.gpus * (now - (since - _EPOCH).total_seconds() - (kept - saved))
        self._outcome.evictions += 1
        self._waiting.add(self._stop(key).afresh())

    def _stop(self, key: Key) -> Demand:
        self._charge(self._usage.admitted_gangs[key], -1)
        self._usage.put(key, None)
        return self._running.pop(key)[0]

    def _charge(self, admitted: AdmittedGang, sign: int) -> None:
        for slot, count in admitted.slots.items():
            self._used[self._table.rows[slot.node]] += self._table.vector(slot.requests) * (sign * count)

    def _demand(self, index: int, job: TraceJob) -> Demand:
        """Turn a job into a gang: one pod if it fits on a node, or else whole-node pods and one for the remainder."""
        size = self._cluster.pod_size(job)
        whole, rest = divmod(job.gpus, size)
        sizes = Counter({size: min(whole, self._cluster.gpus.total() // size + 1), rest: bool(rest)})
        key = Key("trace", f"{index:09}")
        members = [
            replace(self._model(gpus, job.priority), uid=f"{index}-{rank}", rank=rank)
            for rank, gpus in enumerate(sizes.elements())
        ]
        limit = math.ceil(job.limit)
        spec = PodGroupSpec.model_construct(
            min_member=len(members), queue=job.queue, flavors=list(job.flavors), max_runtime_seconds=limit
        )
        return Demand(
            key, spec, job.priority, _EPOCH + timedelta(seconds=job.submitted), members, Minimum(len(members))
        )

    def _model(self, gpus: int, priority: int) -> Member:
        if (gpus, priority) not in self._models:
            container = {"name": "main", "image": "job", "resources": {"requests": {self._cluster.resource: gpus}}}
            meta = _metadata("pod") | {"namespace": "trace", "labels": {names.GROUP_LABEL: "job"}}
            pod = parse_pod({"metadata": meta, "spec": {"containers": [container], "priority": priority}})
            assert isinstance(pod, Member)
            self._models[gpus, priority] = replace(pod, owner=_JOB, controller=_JOB.uid)
        return self._models[gpus, priority]


def _metadata(name: str) -> dict[str, object]:
    return {"name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": _EPOCH.isoformat()}
