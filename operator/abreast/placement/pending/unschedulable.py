"""Waiting gangs that are left out of the plans until something happens that could help them.

Only a gang that holds nothing and keeps nobody back is parked, so the others get the same answers without it.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from abreast.api.objects import Key
from abreast.placement.demand import Demand
from abreast.placement.nodes import Mask, NodeTable


@dataclass
class News:
    anything: bool = False  # a node, a queue, a volume, a budget, the time of day
    line: bool = False  # a gang that kept others back has gone or moved
    quotas: bool = False  # a ResourceQuota's limits or its use
    residents: bool = False  # some pod came, went or changed its labels
    freed: set[str] = field(default_factory=set)  # nodes
    victims: dict[tuple[str, int], set[str]] = field(default_factory=dict)  # by queue and priority: their nodes


@dataclass(frozen=True, eq=False)
class Hope:
    """What could help a gang. Like gangs share one."""

    identity: Hashable
    queue: str
    priority: int
    never: bool = False  # only `anything`
    social: bool = False  # any pod, since it has affinity, spread, ports or volumes
    quota: bool = False  # any ResourceQuota
    nodes: Mask | None = None  # the only nodes on which room is of use to it

    def is_met(self, news: News, freed: Mask | None, victims: list[tuple[str, int, Mask]]) -> bool:
        if news.anything or self.never:
            return news.anything
        open_to_it = [mask for queue, priority, mask in victims if queue != self.queue or priority < self.priority]
        masks = open_to_it if freed is None else [freed, *open_to_it]
        useful = any(self.nodes is None or (self.nodes & mask).any() for mask in masks)
        return useful or news.line or (self.social and news.residents) or (self.quota and news.quotas)


class Spot(NamedTuple):
    gang: Demand
    hope: Hope
    order: Any  # its key in its queue's line, unless it runs already
    barred: bool = False


class Parking:
    def __init__(self) -> None:
        self.spots: dict[Key, Spot] = {}
        self.appetite: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by queue
        self._hopes: dict[Hashable, tuple[Hope, set[Key]]] = {}
        self._lines: defaultdict[str, list[Any]] = defaultdict(list)

    def park(self, spot: Spot) -> None:
        gang, hope, order, barred = self.spots[spot.gang.key] = spot
        self._hopes.setdefault(hope.identity, (hope, set()))[1].add(gang.key)
        if not barred:
            self.appetite[hope.queue].update(gang.appetite)
        if order:
            insort(self._lines[hope.queue], order)

    def leave(self, key: Key) -> Demand | None:
        if key not in self.spots:
            return None
        gang, hope, order, barred = self.spots.pop(key)
        self._hopes[hope.identity][1].remove(key)
        if not self._hopes[hope.identity][1]:
            del self._hopes[hope.identity]
        if not barred:
            self.appetite[hope.queue] -= gang.appetite
        if order:
            del self._lines[hope.queue][self.ahead_of(hope.queue, order)]
        for by_queue in (self.appetite, self._lines):
            if not by_queue.get(hope.queue):
                by_queue.pop(hope.queue, None)
        return gang

    def ahead_of(self, queue: str, order: Any) -> int:
        return bisect_left(self._lines.get(queue, ()), order)

    def like_by_like(self) -> Iterator[Key]:
        return (key for _, keys in self._hopes.values() for key in sorted(keys))

    def helped_by(self, news: News, table: NodeTable | None) -> list[Key]:
        if not self.spots or table is None:
            return []
        freed = table.named(news.freed) if news.freed else None
        victims = [(*whose, table.named(nodes)) for whose, nodes in news.victims.items()]
        return [key for hope, keys in self._hopes.values() if hope.is_met(news, freed, victims) for key in keys]
