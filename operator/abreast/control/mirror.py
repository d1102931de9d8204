"""Copies each QoSNodeResource's offer into its Node's status, without which kube-scheduler won't bind."""

import asyncio
from datetime import UTC, datetime
from functools import partial

from abreast.api import names
from abreast.api.model import condition
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.api.qos import CpuAndMemory, Offer, QoSNodeResourceStatus
from abreast.api.quantity import format_amount
from abreast.cluster.cache import Cache
from abreast.control.workqueue import Step, WorkQueue
from abreast.gang.story import Event
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import NODES, OFFERS

_BATCH_SECONDS = 0.1


class Mirror:
    def __init__(self, client: Client, cache: Cache, recorder: Recorder) -> None:
        self._client, self._cache, self._recorder = client, cache, recorder
        self.queue: WorkQueue[str] = WorkQueue()

    async def run(self) -> None:
        while True:
            for name in await self.queue.take():
                if not self.queue.is_busy(name) and (step := self._next(Key("", name))):
                    self.queue.start(name, step)
            await asyncio.sleep(_BATCH_SECONDS)

    def _next(self, key: Key) -> Step | None:
        node, offer = self._cache.nodes.records.get(key), self._cache.offers.records.get(key)
        if malformed := self._cache.offers.malformed.get(key):
            self._recorder.post(OFFERS, malformed[0], Event("InvalidOffer", malformed[1], warning=True), once=True)
        wanted = offer.amounts if offer else {}
        if node and any(node.allocatable.get(name) != wanted.get(name) for name in names.RECLAIMED_OF.values()):
            return partial(self._mirror, node, wanted)
        if offer and (status := self._status(offer, node)) != offer.status:
            return partial(self._record, offer, status)
        return None

    async def _mirror(self, node: Node, wanted: dict[str, int]) -> None:
        values = {
            name: format_amount(name, wanted[name]) if name in wanted else None for name in names.RECLAIMED_OF.values()
        }
        # Unguarded, since the kubelet writes this status all the time.
        patch = {"status": {"capacity": values, "allocatable": values}}
        self._cache.nodes.update(await self._client.patch_latest(NODES, node.key, patch, "status"))

    async def _record(self, offer: Offer, status: QoSNodeResourceStatus) -> None:
        patch = [{"op": "add", "path": "/status", "value": status.to_raw()}]
        self._cache.offers.update(await self._client.patch(OFFERS, offer, patch, "status"))

    def _status(self, offer: Offer, node: Node | None) -> QoSNodeResourceStatus:
        offered = offer.amounts if node else dict.fromkeys(offer.amounts, 0)
        used = self._cache.ledger.used.get(offer.name)
        requested = {name: used[name] if used else 0 for name in offered}
        reason, message = (
            ("Mirrored", "the Node's status shows the offer") if node else ("NodeMissing", "no node has this name")
        )
        now = datetime.now(UTC)
        return QoSNodeResourceStatus(
            allocatable=_spelled(offered),
            requested=_spelled(requested),
            available=_spelled({name: max(offered[name] - requested[name], 0) for name in offered}),
            conditions=[
                condition(offer.status.conditions, "Ready", bool(node), reason, message, offer.generation, now)
            ],
        )


def _spelled(amounts: dict[str, int]) -> CpuAndMemory:
    return CpuAndMemory(**{native: format_amount(native, amounts[name]) for native, name in names.RECLAIMED_OF.items()})
