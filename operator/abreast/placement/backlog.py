"""The waiting gangs that hold nothing, indexed so that a plan can find the few that a change may have helped."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from abreast.api.footprint import Footprint
from abreast.api.objects import Key
from abreast.api.quantity import Amounts, amounts, is_extended
from abreast.api.shape import Shape, interned
from abreast.placement.demand import Demand
from abreast.placement.queues.line import Order

SHORT_BACKLOG = 100  # so many gangs can all be planned again, and have their statuses rewritten, after any change
_SHORT_SWEEP = 2  # plans


@dataclass(frozen=True, eq=False, slots=True)
class Need:
    """The least that a gang needs of the nodes. Many gangs share one, and so one answer."""

    parts: tuple[tuple[Shape, int], ...]  # its members, with only their requests and their rules about nodes
    size: int  # how many of them must fit
    flavors: tuple[str, ...]
    total: Amounts
    priority: int
    preempts: bool


_shared = lru_cache(maxsize=16384)(Need)


def need_of(gang: Demand) -> Need:
    members, parts = Counter(id(pod.shape) for pod in gang.members), Counter[Shape]()
    for shape in gang.shapes:
        rules = {name: getattr(shape, name) for name in ("node_selector", "node_terms", "tolerations", "reclaimed")}
        parts[interned(Shape(shape.requests, Footprint(), **rules))] += members[id(shape)]
    total = amounts(gang.total)
    return _shared(
        tuple(parts.items()), gang.minimum.size, tuple(gang.spec.flavors), total, gang.priority, gang.preempts
    )


def scarcest(requests: Amounts) -> list[str]:
    """The resources that such a gang is taken to wait for: its devices or, if it asks for none, all."""
    return [name for name, _ in requests if is_extended(name)] or [name for name, _ in requests]


class BacklogGang(NamedTuple):
    gang: Demand
    need: Need
    order: Order | None  # `None` if it is barred
    planned_at: int | None  # the backlog's `generation` at its last turn, if it has had one
    is_at_a_limit: bool  # its queue has refused it, and not the nodes
    is_barred: bool  # it may still have a place, if an autoscaler could add its nodes
    # Copied from the gang, since a search reads them for thousands.
    can_make_way: bool
    seconds_to_leave: float


class Backlog:
    """Each batch of changes in the cluster raises `generation`, which tells which changes a gang has yet to see."""

    def __init__(self) -> None:
        self.by_queue: dict[str, dict[Need, dict[Key, BacklogGang]]] = {}
        self.by_key: dict[Key, BacklogGang] = {}
        self.orders: dict[str, list[Order]] = {}  # by queue, sorted
        self.requests: Counter[Amounts] = Counter()
        self.unexamined: set[Key] = set()  # these have had no turn, so every change is new to them
        self.generation = 0
        self.examined = 0  # no change until then helps any gang
        self.freed_at: dict[str, int] = {}  # by node
        self.gangs_changed_at = 0  # another gang has started, shrunk, or ceased to keep others waiting
        self.anything_changed_at = 0
        self._sweep_from: int | None = None
        self._plans_in_sweep = 0
        self._drained_in_sweep: set[str] = set()
        self._since: dict[str, float] = {}

    @property
    def size(self) -> int:
        return len(self.by_key)

    @property
    def is_long(self) -> bool:
        return self.size > SHORT_BACKLOG

    @property
    def has_events(self) -> bool:
        return bool(self.by_queue and (self.generation > self.examined or self.unexamined))

    @property
    def is_in_long_sweep(self) -> bool:
        return self._plans_in_sweep > _SHORT_SWEEP

    def competes_with(self, gang: Demand) -> bool:
        return any(name in gang.total for each in self.requests for name in scarcest(each))

    def waiting_since(self, queue: str) -> float:
        """About the time since which the queue's gangs wait, as a timestamp."""
        if queue not in self._since:
            firsts = (next(iter(gangs.values())) for gangs in self.by_queue[queue].values())
            self._since[queue] = min(each.gang.since for each in firsts).timestamp()
        return self._since[queue]

    def add(self, each: BacklogGang) -> None:
        self._since.pop(each.gang.spec.queue, None)
        self.by_queue.setdefault(each.gang.spec.queue, {}).setdefault(each.need, {})[each.gang.key] = each
        if each.order:
            insort(self.orders.setdefault(each.gang.spec.queue, []), each.order)
        self.by_key[each.gang.key] = each
        self.requests.update(shape.requests for shape, _ in each.need.parts)
        if each.planned_at is None:
            self.unexamined.add(each.gang.key)

    def remove(self, gang: Demand, need: Need) -> None:
        self._since.pop(gang.spec.queue, None)
        needs = self.by_queue[gang.spec.queue]
        del needs[need][gang.key]
        if order := self.by_key.pop(gang.key).order:
            del (orders := self.orders[gang.spec.queue])[bisect_left(orders, order)]
            if not orders:
                del self.orders[gang.spec.queue]
        self.unexamined.discard(gang.key)
        for shape, _ in need.parts:
            self.requests[shape.requests] -= 1
            if not self.requests[shape.requests]:
                del self.requests[shape.requests]
        if not needs[need]:
            del needs[need]
        if not needs:
            del self.by_queue[gang.spec.queue]

    def note(self, freed: Iterable[str] = (), *, gangs: bool = False, anything: bool = False) -> None:
        nodes = dict.fromkeys(freed, self.generation + 1)
        if nodes or gangs or anything:
            self.generation += 1
            self.freed_at |= nodes
            self.gangs_changed_at = self.generation if gangs or anything else self.gangs_changed_at
            self.anything_changed_at = self.generation if anything else self.anything_changed_at

    def note_drained(self, nodes: Iterable[str]) -> None:
        """A gang may have come ahead of one that drains, or the drain may move.

        A long sweep must end first, or the gangs that hope in vain for that room would begin it again and again.
        """
        if self.is_in_long_sweep:
            self._drained_in_sweep.update(nodes)
        else:
            self.note(nodes)

    def end_plan(self, *, is_examined: bool) -> None:
        """If a plan's effort ran out, the next plans finish its pass over the backlog, a sweep, before another."""
        self._plans_in_sweep = 0 if is_examined else self._plans_in_sweep + 1
        if not is_examined:
            self._sweep_from = self.generation if self._sweep_from is None else self._sweep_from
            return
        self.examined = self.generation if self._sweep_from is None else self._sweep_from
        self.freed_at = {node: at for node, at in self.freed_at.items() if at > self.examined}
        self.note(self._drained_in_sweep, gangs=bool(self._drained_in_sweep))
        self.unexamined, self._sweep_from, self._drained_in_sweep = set(), None, set()

    def is_swept(self, each: BacklogGang) -> bool:
        """Whether the gang has had its turn in the present sweep. Only freed room then gives it another."""
        return self._sweep_from is not None and each.planned_at is not None and each.planned_at >= self._sweep_from

    def known_until(self, each: BacklogGang) -> int:
        """The generation until which no change has helped the gang."""
        is_new = each.planned_at is None and each.gang.key in self.unexamined
        return -1 if is_new else max(each.planned_at or 0, self.examined)
