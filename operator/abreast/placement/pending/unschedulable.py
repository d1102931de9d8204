"""Stores the waiting gangs that are left out of the plans until something happens that could help them.

Such a gang holds no capacity and blocks no other gang, so the others get the same answers without it.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.placement.demand import Demand
from abreast.placement.nodes import NodeTable
from abreast.placement.pending.events import ClusterEvents, QueueingHint
from abreast.placement.queues.line import Order


class QueuedGang(NamedTuple):
    """An unschedulable gang, with what is needed to decide when to try it again."""

    gang: Demand
    hint: QueueingHint
    order: Order | None  # the gang's sort key within its queue, if it has a position there
    demand: Counter[str]  # what it adds to its queue's demand
    retry_at: datetime | None = None


class UnschedulableGangs:
    def __init__(self) -> None:
        self.by_key: dict[Key, QueuedGang] = {}
        self.demand: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by queue: the gangs' total requests
        self.retry_times: dict[Key, datetime] = {}
        self._by_hint: dict[Hashable, tuple[QueueingHint, set[Key]]] = {}
        self.orders: defaultdict[str, list[Order]] = defaultdict(list)  # by queue, sorted

    def add(self, queued: QueuedGang) -> None:
        gang, hint, order, demand, retry_at = self.by_key[queued.gang.key] = queued
        self._by_hint.setdefault(hint.identity, (hint, set()))[1].add(gang.key)
        if demand:
            self.demand[hint.queue].update(demand)
        if order:
            insort(self.orders[hint.queue], order)
        if retry_at:
            self.retry_times[gang.key] = retry_at

    def pop(self, key: Key) -> Demand | None:
        if key not in self.by_key:
            return None
        gang, hint, order, demand, _ = self.by_key.pop(key)
        self.retry_times.pop(key, None)
        self._by_hint[hint.identity][1].remove(key)
        if not self._by_hint[hint.identity][1]:
            del self._by_hint[hint.identity]
        if demand:
            self.demand[hint.queue] -= demand
        if order:
            del self.orders[hint.queue][bisect_left(self.orders[hint.queue], order)]
        for by_queue in (self.demand, self.orders):
            if not by_queue.get(hint.queue):
                by_queue.pop(hint.queue, None)
        return gang

    def grouped_by_hint(self) -> Iterator[Key]:
        """All the gangs, with equivalent ones next to each other, so that a batch of them can share one answer."""
        return (key for _, keys in self._by_hint.values() for key in sorted(keys))

    def helped_by(self, events: ClusterEvents, table: NodeTable | None) -> list[Key]:
        if not self.by_key or table is None:
            return []
        freed = table.named(events.freed) if events.freed else None
        victims = [(*whose, table.named(nodes)) for whose, nodes in events.victims.items()]
        return [
            key for hint, keys in self._by_hint.values() if hint.is_met(events.kinds, freed, victims) for key in keys
        ]
