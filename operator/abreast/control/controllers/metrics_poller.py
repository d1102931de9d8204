"""Polls metrics.k8s.io for the nodes whose offer of reclaimed resources is derived from measured usage."""

import asyncio
import contextlib
from collections.abc import Callable

from abreast.api.config import Reclaim
from abreast.api.objects import Key
from abreast.cluster.cache import Cache
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import NODE_METRICS, POD_METRICS, Resource
from abreast.reclaim.usage import Sample, Usage, parse_samples


class MetricsPoller:
    def __init__(self, client: Client, cache: Cache, settings: Reclaim, on_sample: Callable[[str], None]) -> None:
        self._client, self._cache, self._settings, self._on_sample = client, cache, settings, on_sample
        self.usage = Usage(settings.peak_window_seconds)
        self._polled: set[str] = set()
        self._wanted = asyncio.Event()

    def has_tried(self, node: str) -> bool:
        """Whether a poll has covered this node yet. If not, triggers one.

        Until then, a new leader must not treat the node's offer as stale.
        """
        if node not in self._polled:
            self._wanted.set()
        return node in self._polled

    async def run(self) -> None:
        while True:
            self._wanted.clear()
            nodes = {key.name for key, offer in self._cache.offers.records.items() if offer.from_metrics}
            self.usage.keep_only(nodes)
            if nodes:
                await self._poll(nodes)
            self._polled = nodes
            for node in nodes:
                self._on_sample(node)
            # A node pool's offers are created one by one, so let them gather.
            pause = min(self._settings.poll_seconds, 1)
            await asyncio.sleep(pause)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), self._settings.poll_seconds - pause if nodes else None)

    async def _poll(self, nodes: set[str]) -> None:
        try:
            of_nodes, of_pods = await self._samples(NODE_METRICS), await self._samples(POD_METRICS)
        except ApiError as error:
            hint = {0: "no answer", 404: "is metrics-server installed?"}.get(error.code, f"HTTP {error.code}")
            self.usage.error = f"metrics.k8s.io can't be read ({hint})"
            return
        self.usage.error = None
        for node in nodes:
            if sample := of_nodes.get(Key("", node)):
                self.usage.record(node, sample, self._cache.pods_on(node), of_pods)

    async def _samples(self, resource: Resource) -> dict[Key, Sample]:
        return parse_samples([item async for item in self._client.items(resource)])
