"""Keeps autoscalers from removing the nodes that are held for a gang. No pod is bound there, so they look empty."""

import asyncio
from functools import partial

from abreast.api import names
from abreast.api.node import Node
from abreast.api.objects import Key, Raw
from abreast.cluster.cache import Cache
from abreast.control.runtime.workqueue import WorkQueue
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import patches
from abreast.kube.client import Client
from abreast.kube.resources import NODES

_LOOK_EVERY = 1


class HeldNodesController:
    """A node is annotated once one gang has held it at two looks in a row, so a quick release costs no write."""

    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, *, enabled: bool) -> None:
        self._client, self._cache, self._gang_cache, self._enabled = client, cache, gang_cache, enabled
        self._queue: WorkQueue[str] = WorkQueue()

    async def run(self) -> None:
        before: set[tuple[Key, str]] = set()
        try:
            while True:
                await asyncio.sleep(_LOOK_EVERY)
                if not self._gang_cache.has_planned:  # a new leader would take every node for free
                    continue
                now = self._holds() if self._enabled else set()
                self._follow(lasting={node for _, node in now & before}, held={node for _, node in now})
                before = now
                self._queue.wake()
                await self._queue.take()  # it looks at every node each time
        finally:
            self._queue.close()

    def _holds(self) -> set[tuple[Key, str]]:
        """Each gang with each node on which it has room and no pod."""
        holds: set[tuple[Key, str]] = set()
        for key, state in self._gang_cache.states.items():
            placement = state.placement
            if placement.assigned or placement.draining:
                holds.update((key, node) for node in (placement.assigned or placement.draining).values())
        return holds | {(key, pod.nominated) for key, pod in self._cache.gangs.placeholders() if pod.nominated}

    def _follow(self, lasting: set[str], held: set[str]) -> None:
        for node in self._cache.nodes.records.values():
            is_protected = names.HELD_ANNOTATION in node.protection
            if self._queue.is_busy(node.name):
                continue
            if node.name in lasting and not is_protected:
                self._queue.start(node.name, partial(self._patch, node, patches.protect_node(node)))
            elif is_protected and node.name not in held:
                self._queue.start(node.name, partial(self._patch, node, patches.unprotect_node(node)))

    async def _patch(self, node: Node, patch: Raw) -> None:
        # Through the status, as the kubelet sets its annotations. That needs no right to cordon or taint.
        self._cache.nodes.update(await self._client.patch(NODES, node, patch, "status"))
