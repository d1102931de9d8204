"""Tracks the room that is charged twice: for a preemptor, and for the victims that it waits for.

It must count once for the gangs that could start beside both. In a stream of preemptors a queue or a node would
otherwise always seem full, and not even those whose own victims have gone would start.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from abreast.api.objects import Key
from abreast.api.pod import Member, pod_slots
from abreast.api.podgroup import Victim
from abreast.api.quantity import amounts
from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.residents import Residents


@dataclass
class _Preemptor:
    queue: str
    awaited: Counter[Slot]
    victims: Sequence[Victim]
    # What is charged twice, once a gang has needed to know.
    in_queues: dict[str, Counter[str]] | None = None
    on_nodes: dict[str, Slot] | None = None


class Preemptors:
    """Only its own victims count against a preemptor's room, so that no other gang holds it up."""

    def __init__(self, shares: Shares, usage: QueueUsage, scopes: Scopes, residents: Residents) -> None:
        self._shares, self._usage, self._scopes, self._residents = shares, usage, scopes, residents
        self._by_key: dict[Key, _Preemptor] = {}
        self._by_node = defaultdict[str, set[Key]](set)
        self._in_queues = defaultdict[str, Counter[str]](Counter)  # the sum of the preemptors' own
        self._uncounted: set[Key] = set()  # yet to be added to that
        for each in usage.unsettled.values():
            if each.awaited and each.planned_victims:
                self._add(each.key, _Preemptor(each.spec.queue, each.awaited, each.planned_victims))
                # Until its turn, `Moves` accounts for one that has yet to record its victims.
                self._uncounted.update([each.key] if each.preemption else ())

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def __contains__(self, key: Key) -> bool:
        return key in self._by_key

    def begin_turn(self, gang: Demand) -> None:
        if preemptor := self._by_key.pop(gang.key, None):
            self._uncounted.discard(gang.key)
            for queue, total in (preemptor.in_queues or {}).items():
                self._in_queues[queue].subtract(total)

    def end_turn(self, gang: Demand, awaited: Counter[Slot], victims: Sequence[Victim]) -> None:
        if victims and not gang.started:
            self._add(gang.key, _Preemptor(gang.spec.queue, awaited, victims))
            self._uncounted.add(gang.key)

    def _add(self, key: Key, preemptor: _Preemptor) -> None:
        self._by_key[key] = preemptor
        for slot in preemptor.awaited:
            self._by_node[slot.node].add(key)

    @contextmanager
    def counted_once_in_queues(self) -> Iterator[None]:
        """No victim may be taken out of its queue's usage inside the block, or its room would not count at all."""
        while self._uncounted:
            preemptor = self._by_key[self._uncounted.pop()]
            preemptor.in_queues = self._twice_in_queues(preemptor)
            for queue, total in preemptor.in_queues.items():
                self._in_queues[queue].update(total)
        for queue, total in self._in_queues.items():
            self._shares.add(queue, total, -1)
        try:
            yield
        finally:
            for queue, total in self._in_queues.items():
                self._shares.add(queue, total)

    def _twice_in_queues(self, preemptor: _Preemptor) -> dict[str, Counter[str]]:
        """By the lowest queue that has both it and the victim. One that is moved stays in its queue."""
        tree, rooms = self._shares.tree, defaultdict[str, Counter[Slot]](Counter)
        for victim in (each for each in preemptor.victims if each.why != "Moved"):
            queue, slots = room_of(victim, self._usage, self._residents)
            if queue in tree.paths and preemptor.queue in tree.paths:
                rooms[tree.common_ancestor(queue, preemptor.queue)].update(slots)
        left, found = self._scopes.charged(preemptor.awaited), {}
        for queue, slots in rooms.items():
            found[queue] = left & self._scopes.charged(slots)
            left -= found[queue]
        return found

    def twice_on(self, nodes: Iterable[str]) -> Counter[Slot]:
        found = Counter[Slot]()
        for node in nodes:
            for each in filter(None, map(self._by_key.get, self._by_node.get(node, ()))):
                if each.on_nodes is None:
                    each.on_nodes = self._twice_on_nodes(each)
                found.update([each.on_nodes[node]] if node in each.on_nodes else ())
        return found

    def _twice_on_nodes(self, preemptor: _Preemptor) -> dict[str, Slot]:
        wanted = _by_node([preemptor.awaited])
        taken = _by_node(room_of(each, self._usage, self._residents)[1] for each in preemptor.victims)
        return {node: Slot(node, amounts(wanted[node] & taken[node])) for node in wanted.keys() & taken.keys()}


def _by_node(rooms: Iterable[Counter[Slot]]) -> dict[str, Counter[str]]:
    totals = defaultdict[str, Counter[str]](Counter)
    for node, requests in (slot for each in rooms for slot in each.elements()):
        totals[node].update(dict(requests))
    return totals


def room_of(victim: Victim, usage: QueueUsage, residents: Residents) -> tuple[str, Counter[Slot]]:
    """The victim's queue, if it has one, and the room that it has yet to give up. That of its next run is apart."""
    if victim.kind == "Pod":
        pod = resident.pod if (resident := residents.by_uid.get(victim.uid)) else None
        admitted = usage.admitted_gangs.get(pod.group_key) if isinstance(pod, Member) else None
        return admitted.spec.queue if admitted else "", pod_slots([pod] if pod else [])
    if (admitted := usage.admitted_gangs.get(Key(victim.namespace, victim.name))) is None:
        return "", Counter()
    if admitted.stop or admitted.running_since == victim.running_since:
        return admitted.spec.queue, admitted.all_slots - admitted.destination
    return admitted.spec.queue, admitted.of_last_run
