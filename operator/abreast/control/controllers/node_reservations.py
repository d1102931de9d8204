"""Keeps each NodeReservation's status up to date, and its taint on its nodes while it lasts."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from abreast import clock
from abreast.api.events import Event
from abreast.api.model import condition
from abreast.api.node import Node
from abreast.api.node_reservation import NodeReservation, NodeReservationStatus
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import Cause
from abreast.api.text import first_few, one_line
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import patches
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import NODE_RESERVATIONS, NODES
from abreast.placement.queues.shares import Shares
from abreast.placement.reserved_nodes import Choice, choose_nodes


class _Item(NamedTuple):
    is_node: bool
    name: str


_ALL = _Item(False, "")


class NodeReservationController(Controller[_Item]):
    """Reconciles every reservation in each batch, since one may take nodes from another."""

    pause = 0.5

    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, recorder: Recorder) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._recorder = client, cache, gang_cache, recorder
        self._chosen: dict[str, Choice] = {}
        self._taints: dict[str, str] = {}  # by node
        self._has_work = True

    def on_plan(self, shares: Shares) -> None:
        if self._has_work or self._cache.node_reservations.malformed:
            self.queue.wake()

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[_Item]]]:
        yield self._cache.node_reservations, lambda old, new: [_ALL]
        yield self._cache.nodes, lambda old, new: [_ALL] * bool(new and new.reserved_by is not None)

    def keys_to_reconcile(self, due: list[_Item]) -> Iterable[_Item]:
        cache, table, now = self._cache, self._cache.occupancy.table, clock.now()
        store = cache.node_reservations
        for record, error in store.malformed.values():
            self._recorder.post(NODE_RESERVATIONS, record, Event("InvalidReservation", error, warning=True), once=True)
        if table is None or not self._gang_cache.has_planned:
            return ()
        self._chosen = choose_nodes(store.records.values(), table, cache.queue_tree, self._gang_cache.admitted, now)
        live = [each for each in store.records.values() if now < each.spec.end]
        self._has_work, self._taints = bool(live), {}
        # Where two have a node, maintenance wins.
        for each in sorted(live, key=lambda each: (not each.spec.queues, each.name)):
            is_active = each.spec.start <= now
            self._taints |= dict.fromkeys(self._chosen[each.name].nodes if is_active else (), each.name)
            self.queue.add_after(_ALL, ((each.spec.end if is_active else each.spec.start) - now).total_seconds())
        wrong = (node.name for node in cache.nodes.records.values() if node.reserved_by != self._taints.get(node.name))
        return [*(_Item(False, name) for name in self._chosen), *(_Item(True, name) for name in wrong)]

    def reconcile(self, key: _Item, now: datetime) -> Step | None:
        if key.is_node:
            node = self._cache.nodes.records[Key("", key.name)]
            return partial(self._patch, node, patches.reserve_node(node, self._taints.get(key.name)))
        reservation = self._cache.node_reservations.records[Key("", key.name)]
        (nodes, problem), spec = self._chosen[key.name], reservation.spec
        if problem:
            event = Event("ReservationNotReady", problem.message, warning=True)
            self._recorder.post(NODE_RESERVATIONS, reservation, event, once=True)
        why = problem or Cause(reason="NodesChosen", message=first_few(nodes))
        earlier, generation = reservation.status.conditions, reservation.generation
        status = NodeReservationStatus(
            phase="Upcoming" if now < spec.start else "Active" if now < spec.end else "Ended",
            nodes=nodes,
            node_count=len(nodes),
            conditions=[condition(earlier, "Ready", not problem, why.reason, one_line(why.message), generation, now)],
        )
        return partial(self._record, reservation, status) if status != reservation.status else None

    async def _patch(self, node: Node, patch: Raw) -> None:
        self._cache.nodes.update(await self._client.patch(NODES, node, patch))

    async def _record(self, reservation: NodeReservation, status: NodeReservationStatus) -> None:
        answer = await self._client.replace_status(NODE_RESERVATIONS, reservation, status.to_raw())
        self._cache.node_reservations.update(answer)
