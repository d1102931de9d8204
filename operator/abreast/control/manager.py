"""Runs the scheduling cycle and the controllers while this process is the leader.

They start from the cache alone, and keep no state in memory that the next leader would need.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from abreast.api.config import ClientLimits, Config
from abreast.api.events import Event
from abreast.api.objects import Key, Record
from abreast.api.pod import Pod
from abreast.cluster.cache import Cache
from abreast.cluster.listener import Listener
from abreast.control.bind_plugin import BindPlugin
from abreast.control.controllers.adapters import AdapterController
from abreast.control.controllers.autoscaling import AutoscalingController
from abreast.control.controllers.cohorts import CohortController
from abreast.control.controllers.estimates import Estimator
from abreast.control.controllers.flavors import FlavorController
from abreast.control.controllers.held_nodes import HeldNodesController
from abreast.control.controllers.node_reservations import NodeReservationController
from abreast.control.controllers.pod_warnings import PodWarningController
from abreast.control.controllers.quarantine import QuarantineController
from abreast.control.controllers.questions import Answerer, QuestionController
from abreast.control.controllers.queue import QueueController
from abreast.control.controllers.reclaimed import ReclaimedController
from abreast.control.controllers.reminders import ReminderController
from abreast.control.controllers.run_times import RunTimesController
from abreast.control.controllers.usage import UsageController
from abreast.control.release.binder import Binder
from abreast.control.release.canary import Canary
from abreast.control.release.executor import Executor
from abreast.control.release.releaser import Releaser
from abreast.control.release.spans import Tracer
from abreast.control.release.status_pace import StatusPace
from abreast.control.runtime.workqueue import WorkQueue
from abreast.control.scheduler.cycle import PLAN, Cycle
from abreast.control.scheduler.gangs import GangCache
from abreast.control.scheduler.orphans import OrphanController
from abreast.kube.client import Client
from abreast.kube.errors import NotLeaderError
from abreast.kube.events import Recorder
from abreast.kube.resources import Resource, resource_named
from abreast.placement.inputs import Rules
from abreast.placement.planner import EFFORT_A_PLAN, Planner
from abreast.workloads.workload import Workload

logger = logging.getLogger(__name__)

_FOR_EVENTS = ClientLimits(requests_per_second=1, burst=5)
_FOR_QUESTIONS = ClientLimits(requests_per_second=30, burst=100)


class Setup(NamedTuple):
    """The configuration, and the plugins, policies and tracer that it names."""

    config: Config
    rules: Rules
    bind_plugins: Sequence[type[BindPlugin]]
    tracer: Tracer | None
    answerer: Answerer | None = None


class _Part(Protocol):
    async def run(self) -> None: ...


async def _keep_running(part: _Part) -> None:
    """Restarts a loop that crashes, so that it can't end the other loops or the webhook.

    This is a last resort, since each loop already catches the errors of single keys.
    """
    while True:
        try:
            await part.run()
        except NotLeaderError:
            raise
        except Exception:
            logger.exception("%s failed and will restart", type(part).__name__)
        await asyncio.sleep(1)


class Manager(Listener):
    """Builds and runs the leader's loops, and routes the cache's notifications to them."""

    def __init__(
        self,
        client: Client,
        cache: Cache,
        setup: Setup,
        has_provisioning_api: Callable[[], bool],
        catch_up_pods: Callable[[], Awaitable[None]],
    ) -> None:
        config, self._cache = setup.config, cache
        queue: WorkQueue[Key] = WorkQueue()
        recorder = Recorder(client, self._workload_of)
        self._queue, self._recorder = queue, recorder
        self._canary = Canary(client, config, cache.priority_classes.records, queue.add, self._wake_holders)
        self._gang_cache = gang_cache = GangCache(cache, Planner(setup.rules), config.timing, EFFORT_A_PLAN)
        self._reclaimed = ReclaimedController(client, cache, recorder, config.reclaim)
        queues = QueueController(client, cache, gang_cache, recorder)
        flavors = FlavorController(client, cache, recorder)
        calendar = NodeReservationController(client, cache, gang_cache, recorder)
        estimator = Estimator(cache, gang_cache, queue.add, enabled=config.scheduling.estimate_starts)
        on_plan = [queues.on_plan, flavors.on_plan, calendar.on_plan, estimator.on_plan]
        executor = Executor(client, cache, recorder, Binder(client, cache, setup.bind_plugins), config)
        pace, gang_only_nodes = StatusPace(config.client, gang_cache.backlog), config.scheduling.gang_only_nodes
        releaser = Releaser(cache, executor, self._canary, pace, queue, gang_only_nodes, setup.tracer)
        orphans = OrphanController(cache, executor, recorder, queue)
        self.usage = UsageController(client, cache, queues.queue.wake, catch_up_pods)
        self._parts: list[_Part] = [
            recorder,
            self._canary,
            self._reclaimed,
            self._reclaimed.poller,
            queues,
            flavors,
            calendar,
            estimator,
            RunTimesController(client, cache),
            self.usage,
            QuarantineController(client, cache, gang_cache, recorder, config.health),
            PodWarningController(client.limited(_FOR_EVENTS), cache),
            ReminderController(client, cache),
            Cycle(cache, gang_cache, releaser, orphans, recorder, queue, on_plan),
            AutoscalingController(client, cache, gang_cache, executor, recorder, config, has_provisioning_api),
            HeldNodesController(client, cache, gang_cache, enabled=config.autoscaling.protect_held_nodes),
            *(AdapterController(kind, client, cache, recorder) for kind in cache.foreign if kind.is_mirrored),
            CohortController(client, cache),
        ]
        if setup.answerer:
            self._parts.append(QuestionController(client.limited(_FOR_QUESTIONS), cache, gang_cache, setup.answerer))

    async def run(self) -> None:
        cache = self._cache
        cache.listener = self
        for kind, store in cache.checked.items():
            for key, messages in store.mistakes.items():
                self.mistakes_found(kind, store.records[key], messages)
        for workloads in cache.workloads.values():
            for key, messages in workloads.mistakes.items():
                self.mistakes_found(workloads.records[key].kind.name, workloads.records[key], messages)
        for key in {*cache.nodes.records, *cache.offers.records, *cache.offers.malformed}:
            self.offer_changed(key.name)
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in self._parts:
                    tasks.create_task(_keep_running(part))
        finally:
            cache.listener = Listener()
            cache.occupancy.forget_promises()
            self._queue.close()

    def gang_changed(self, key: Key) -> None:
        self._queue.add(key)

    def room_changed(self) -> None:
        self._queue.wake()

    def plan_again(self) -> None:
        self._queue.add(PLAN)

    def offer_changed(self, node: str) -> None:
        self._reclaimed.queue.add(node)

    def helper_changed(self, pod: Pod) -> None:
        self._canary.observe(pod)

    def mistakes_found(self, kind: str, record: Record, messages: Sequence[str]) -> None:
        event = Event("KeyIgnored", "; ".join(messages), warning=True)
        resource = record.kind.resource if isinstance(record, Workload) else resource_named(kind)
        self._recorder.post(resource, record, event, once=True)

    def _workload_of(self, gang: Key) -> tuple[Resource, Record] | None:
        workload = self._cache.gangs.workloads.of(gang)
        return (workload.kind.resource, workload) if workload else None

    def _wake_holders(self) -> None:
        """Queues every gang that may have nominated pods, after kube-scheduler has restarted and forgotten them."""
        for key, state in self._gang_cache.states.items():
            if state.placement.assigned or state.placement.draining or self._cache.gangs.placeholders_of(key):
                self._queue.add(key)
