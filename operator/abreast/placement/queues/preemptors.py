"""Tracks the room that is charged twice: for a preemptor, and for the victims that it waits for.

It must count once for the gangs that could start beside both. In a stream of preemptors a queue or a node would
otherwise always seem full, and not even those whose own victims have gone would start.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, pod_slots
from abreast.api.podgroup import Victim
from abreast.api.quantity import amounts, sum_requests
from abreast.api.slot import Slot
from abreast.placement.backlog import scarcest
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.residents import Residents


class _Preemptor(NamedTuple):
    queue: str
    awaited: Counter[Slot]
    victims: Sequence[Victim]
    may_choose_others: bool = False  # it has not recorded its victims, and has not had its turn


class Preemptors:
    """Only its own victims count against a preemptor's room, so that no other gang holds it up."""

    def __init__(self, shares: Shares, usage: QueueUsage, scopes: Scopes, residents: Residents) -> None:
        self._shares, self._usage, self._scopes, self._residents = shares, usage, scopes, residents
        self._by_key = {
            each.key: _Preemptor(each.spec.queue, each.awaited, each.planned_victims, not each.preemption)
            for each in usage.unsettled.values()
            if each.awaited and each.planned_victims
        }
        self._in_queues: dict[str, Counter[str]] | None = None

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def __contains__(self, key: Key) -> bool:
        return key in self._by_key

    def begin_turn(self, gang: Demand) -> None:
        if self._by_key.pop(gang.key, None):
            self._in_queues = None

    def end_turn(self, gang: Demand, placement: Placement) -> None:
        if placement.victims and not gang.started:
            self._by_key[gang.key] = _Preemptor(gang.spec.queue, gang.slots(placement.assigned), placement.victims)
            self._in_queues = None

    @contextmanager
    def counted_once_in_queues(self) -> Iterator[None]:
        """No victim may be taken out of its queue's usage inside the block, or its room would not count at all."""
        twice = self._in_queues = self._twice_in_queues() if self._in_queues is None else self._in_queues
        for queue, total in twice.items():
            self._shares.add(queue, total, -1)
        try:
            yield
        finally:
            for queue, total in twice.items():
                self._shares.add(queue, total)

    def _twice_in_queues(self) -> dict[str, Counter[str]]:
        """By the lowest queue that has both the preemptor and the victim."""
        tree, found, seen = self._shares.tree, defaultdict[str, Counter[str]](Counter), set[str]()
        for each in (each for each in self._by_key.values() if each.queue in tree.paths and not each.may_choose_others):
            left = self._scopes.charged(each.awaited)
            for victim in _unseen((victim for victim in each.victims if victim.why != "Moved"), seen):
                queue, slots = room_of(victim, self._usage, self._residents)
                if slots and queue in tree.paths:
                    total = self._scopes.charged(slots)
                    found[tree.common_ancestor(queue, each.queue)] += left & total
                    left = left - total
        return found

    def twice_on(self, nodes: Container[str]) -> Counter[Slot]:
        """Leaves out a preemptor that has free devices on the node too, since only its hold keeps those for it."""
        found, seen = Counter[Slot](), set[str]()
        for each in self._by_key.values():
            if not (shared := {slot.node for slot in each.awaited if slot.node in nodes}):
                continue
            rooms = [room_of(victim, self._usage, self._residents)[1] for victim in _unseen(each.victims, seen)]
            for node in shared:
                wanted, taken = _total_on(node, [each.awaited]), _total_on(node, rooms)
                if all(wanted[name] <= taken[name] for name in scarcest(amounts(wanted))):
                    found[Slot(node, amounts(wanted & taken))] += 1
        return found


def _unseen(victims: Iterable[Victim], seen: set[str]) -> Iterator[Victim]:
    for victim in (each for each in victims if each.uid not in seen):
        seen.add(victim.uid)
        yield victim


def _total_on(node: str, rooms: Iterable[Counter[Slot]]) -> Counter[str]:
    return sum_requests(slot.requests for each in rooms for slot in each.elements() if slot.node == node)


def room_of(victim: Victim, usage: QueueUsage, residents: Residents) -> tuple[str, Counter[Slot]]:
    """The victim's queue, if it has one, and the room that it has yet to give up."""
    if victim.kind == "Pod":
        pod = resident.pod if (resident := residents.by_uid.get(victim.uid)) else None
        admitted = usage.admitted_gangs.get(pod.group_key) if isinstance(pod, Member) else None
        return admitted.spec.queue if admitted else "", pod_slots([pod] if pod else [])
    if admitted := usage.admitted_gangs.get(Key(victim.namespace, victim.name)):
        for_next_run = admitted.awaited or admitted.destination
        return admitted.spec.queue, admitted.all_slots - for_next_run if for_next_run else admitted.all_slots
    return "", Counter()
