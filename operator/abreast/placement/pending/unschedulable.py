"""Stores the waiting gangs that are left out of the plans until something happens that could help them.

Such a gang holds no capacity and blocks no other gang, so the others get the same answers without it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from datetime import datetime
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.placement.backlog import Backlog, BacklogGang, Need
from abreast.placement.calendar import can_make_way
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending.events import QueueingHint
from abreast.placement.queues.line import Order


class QueuedGang(NamedTuple):
    """A gang that is left out, with what is needed to decide when to try it again."""

    gang: Demand
    hint: QueueingHint
    order: Order | None  # the gang's sort key within its queue, if it has a position there
    demand: Counter[str]  # what it adds to its queue's demand
    need: Need | None  # if it has not started
    retry_at: datetime | None = None
    is_at_a_limit: bool = False
    is_planned: bool = True  # if not, the plan had spent its effort
    is_barred: bool = False


class UnschedulableGangs:
    def __init__(self) -> None:
        self.by_key: dict[Key, QueuedGang] = {}
        self.backlog = Backlog()
        self.started: set[Key] = set()  # those whose further members wait
        self.unplanned: dict[Key, None] = {}  # those that have yet to have a turn, and so a message, in order
        # By queue: the gangs' total requests. An entry is replaced and never changed, so a plan may keep it.
        self.demand: dict[str, Counter[str]] = {}
        self._by_hint: defaultdict[ClusterEvent, dict[Hashable, set[Key]]] = defaultdict(dict)

    def add(self, queued: QueuedGang) -> None:
        gang, hint, order, queue = queued.gang, queued.hint, queued.order, queued.gang.spec.queue
        self.by_key[gang.key] = queued
        if self.backlog.is_long:  # they are half of a gang's memory, and quick to make again
            gang.variants.clear()
        if not queued.is_planned:
            self.unplanned[gang.key] = None
        self._by_hint[hint.wakes_on].setdefault(hint.identity, set()).add(gang.key)
        if queued.demand:
            self.demand[queue] = self.demand.get(queue, Counter()) + queued.demand
        if gang.started:
            self.started.add(gang.key)
        if queued.need:
            planned_at = self.backlog.generation if queued.is_planned else None
            terms = queued.is_at_a_limit, queued.is_barred, can_make_way(gang), gang.seconds_to_leave
            self.backlog.add(BacklogGang(gang, queued.need, order, planned_at, *terms))

    def pop(self, key: Key) -> Demand | None:
        if (queued := self.by_key.pop(key, None)) is None:
            return None
        gang, hint, queue = queued.gang, queued.hint, queued.gang.spec.queue
        self.unplanned.pop(key, None)
        self.started.discard(key)
        like = self._by_hint[hint.wakes_on]
        like[hint.identity].remove(key)
        if not like[hint.identity]:
            del like[hint.identity]
        if queued.demand:
            self.demand[queue] = self.demand[queue] - queued.demand
        if not self.demand.get(queue):
            self.demand.pop(queue, None)
        if queued.need:
            self.backlog.remove(gang, queued.need)
        return gang

    def like(self, key: Key) -> set[Key]:
        """The gang and those that are equivalent to it."""
        hint = self.by_key[key].hint
        return self._by_hint[hint.wakes_on][hint.identity]

    def is_any_woken_by(self, kinds: ClusterEvent) -> bool:
        return next(self.woken_by(kinds), None) is not None

    def woken_by(self, kinds: ClusterEvent) -> Iterator[tuple[Hashable, set[Key]]]:
        """Groups of equivalent gangs, each with its identity."""
        return (each for wakes_on, groups in self._by_hint.items() if wakes_on & kinds for each in groups.items())

    def of_namespaces(self, names: Collection[str]) -> Iterator[tuple[Hashable, list[Key]]]:
        return ((each.hint.identity, [key]) for key, each in self.by_key.items() if key.namespace in names)

    def of_queues(self, names: Collection[str]) -> Iterator[tuple[Hashable, list[Key]]]:
        return ((each.hint.identity, [key]) for key, each in self.by_key.items() if each.gang.spec.queue in names)
