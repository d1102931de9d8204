"""One term as leader. It starts from the cache alone, and leaves nothing behind for the next."""

import asyncio

from abreast.api.config import Config
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.cluster.cache import Cache
from abreast.cluster.listener import Listener
from abreast.control.board import Board
from abreast.control.canary import Canary
from abreast.control.cycle import CLOCK, Cycle
from abreast.control.mirror import Mirror
from abreast.control.queue_status import QueueReporter
from abreast.control.steps import Steps
from abreast.control.strays import Strays
from abreast.control.workqueue import WorkQueue
from abreast.control.writes import Writer
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.placement.planner import Planner
from abreast.placement.session import Rules


class Term(Listener):
    def __init__(self, client: Client, cache: Cache, config: Config, rules: Rules) -> None:
        self._cache = cache
        self._queue: WorkQueue[Key] = WorkQueue()
        self._recorder = Recorder(client)
        self._canary = Canary(client, config.helper_image, self._queue.add)
        self._mirror = Mirror(client, cache, self._recorder, config.reclaim)
        self._reporter = QueueReporter(client, cache, self._recorder)
        writer = Writer(client, cache, self._recorder, config.helper_image)
        steps, strays = Steps(cache, writer, self._canary, self._queue), Strays(cache, writer, self._queue)
        board = Board(cache, Planner(rules), config.timing)
        self._cycle = Cycle(cache, board, steps, strays, self._reporter, self._queue)

    async def run(self) -> None:
        cache = self._cache
        cache.listener = self
        for key in {CLOCK, *cache.gang_keys()}:
            self.gang_changed(key)
        for key in {*cache.nodes.records, *cache.offers.records, *cache.offers.malformed}:
            self.offer_changed(key.name)
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (
                    self._recorder,
                    self._canary,
                    self._mirror,
                    self._mirror.meter,
                    self._reporter,
                    self._cycle,
                ):
                    tasks.create_task(part.run())
        finally:
            cache.listener = Listener()
            cache.occupancy.forget_promises()
            self._queue.close()
            self._mirror.queue.close()
            self._reporter.queue.close()

    def gang_changed(self, key: Key) -> None:
        self._queue.add(key)

    def room_changed(self) -> None:
        self._queue.wake()

    def offer_changed(self, node: str) -> None:
        self._mirror.queue.add(node)

    def helper_changed(self, pod: Pod) -> None:
        self._canary.observe(pod)
