"""Tracks the room for which a queue is charged twice: for a preemptor, and for the victims that it waits for.

It must count once for the gangs that could start beside both. In a stream of preemptors a queue would otherwise always
seem to be at its limit, and not even those whose own victims have gone would start.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, pod_slots
from abreast.api.podgroup import Victim
from abreast.api.slot import Slot
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.residents import Residents


class _Preemptor(NamedTuple):
    queue: str
    awaited: Counter[Slot]
    victims: Sequence[Victim]


class Preemptors:
    def __init__(self, shares: Shares, usage: QueueUsage, scopes: Scopes, residents: Residents) -> None:
        self._shares, self._usage, self._scopes, self._residents = shares, usage, scopes, residents
        # One that has yet to record its victims may choose others, so it is not known until its turn.
        self._by_key = {
            each.key: _Preemptor(each.spec.queue, each.awaited, each.planned_victims)
            for each in usage.unsettled.values()
            if each.awaited and each.preemption
        }
        self._twice: dict[str, Counter[str]] | None = None

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def begin_turn(self, gang: Demand) -> None:
        if self._by_key.pop(gang.key, None):
            self._twice = None

    def end_turn(self, gang: Demand, placement: Placement) -> None:
        if placement.victims and not gang.started:
            self._by_key[gang.key] = _Preemptor(gang.spec.queue, gang.slots(placement.assigned), placement.victims)
            self._twice = None

    @contextmanager
    def counted_once(self) -> Iterator[None]:
        """No victim may be taken out of its queue's usage inside the block, or its room would not count at all."""
        twice = self._twice = self._charged_twice() if self._twice is None else self._twice
        for queue, total in twice.items():
            self._shares.add(queue, total, -1)
        try:
            yield
        finally:
            for queue, total in twice.items():
                self._shares.add(queue, total)

    def _charged_twice(self) -> dict[str, Counter[str]]:
        """By the lowest queue that has both. Only its own victims count, so that no preemptor is held up."""
        tree, found, seen = self._shares.tree, defaultdict[str, Counter[str]](Counter), set[str]()
        for each in (each for each in self._by_key.values() if each.queue in tree.paths):
            left = self._scopes.charged(each.awaited)
            for victim in (victim for victim in each.victims if victim.why != "Moved" and victim.uid not in seen):
                seen.add(victim.uid)
                queue, total = charge_of(victim, self._usage, self._scopes, self._residents)
                if queue in tree.paths:
                    found[tree.common_ancestor(queue, each.queue)] += left & total
                    left = left - total
        return found


def charge_of(victim: Victim, usage: QueueUsage, scopes: Scopes, residents: Residents) -> tuple[str, Counter[str]]:
    """The queue that is still charged for the victim, if any, and for how much. What its next run awaits is apart."""
    if victim.kind == "Pod":
        pod = resident.pod if (resident := residents.by_uid.get(victim.uid)) else None
        if isinstance(pod, Member) and (admitted := usage.admitted_gangs.get(pod.group_key)):
            return admitted.spec.queue, scopes.charged(pod_slots([pod]))
    elif admitted := usage.admitted_gangs.get(Key(victim.namespace, victim.name)):
        total = usage.charges[admitted.key]
        return admitted.spec.queue, total - scopes.charged(admitted.awaited) if admitted.awaited else total
    return "", Counter()
