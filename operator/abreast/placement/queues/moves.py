"""Tracks the room that queues are charged for twice during one plan.

A reservation that moves is charged in both places until its status is written, and a preemptor's beside its victims.
A member is charged beside its placeholder until that is deleted, and a lost reservation until it is withdrawn.
A new gang may wait until that is over, but one that has a reservation must not lose it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import Victim
from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.queues.preemptors import room_of
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.usage import AdmittedGang, QueueUsage
from abreast.placement.residents import Residents


class Move(NamedTuple):
    gang: Demand | AdmittedGang
    charged_twice: Counter[str]


class Moves:
    def __init__(self, usage: QueueUsage, scopes: Scopes, active: Iterable[Demand], residents: Residents) -> None:
        self._usage, self._scopes, self._residents = usage, scopes, residents
        # A victim's room is its own until its stop is recorded: it would run on if its preemptor no longer named it.
        moving = ((each, each.moved_from or each.lapsing) for each in usage.unsettled.values() if not each.stop)
        self._by_key = {each.key: Move(each, scopes.charged(slots)) for each, slots in moving if slots}
        waiting = ((each, each.awaited) for each in usage.unsettled.values() if each.awaited is not None)
        self._preemptors = {each.key: Move(each, scopes.charged(slots)) for each, slots in waiting}
        self._choosing = {key for key in self._preemptors if not usage.unsettled[key].preemption}
        self._unplanned = set(self._preemptors)
        self._without_turn = set(self._preemptors).difference(each.key for each in active)

    def __bool__(self) -> bool:
        return bool(self._by_key or self._preemptors)

    def not_to_show(self) -> list[Move]:
        """The moves, and the preemptors that had no turn, so that no victim was set against them."""
        return list((self._by_key | {key: self._preemptors[key] for key in self._unplanned}).values())

    def note(self, gang: Demand, before: Counter[Slot], after: Counter[Slot]) -> None:
        """`before` is what the gang is charged for, and `after` what this plan gives it."""
        twice = self._scopes.charged(after - before) + self.charged_twice(gang.key)
        if twice:
            self._by_key[gang.key] = Move(gang, twice & self._scopes.charged(before - after))

    def charged_twice(self, key: Key) -> Counter[str]:
        return self._by_key[key].charged_twice if key in self._by_key else Counter()

    def take_victims_ahead_of(self, gang: Demand) -> list[Victim]:
        """A preemptor that is being written has no turn, but a later gang may have counted on its victims.

        So its last choice stands from where its turn would be. Each victim is returned once.
        """
        unsettled, is_last = self._usage.unsettled, not gang.is_under_way
        ahead = sorted(key for key in self._without_turn if is_last or unsettled[key].assigned_as < gang.assigned_as)
        self._without_turn.difference_update(ahead)
        self._choosing.difference_update(ahead)
        return [victim for key in ahead for victim in unsettled[key].planned_victims]

    def begin_turn(self, key: Key) -> list[Move]:
        """Returns what this preemptor need not count of those whose victims are not yet known to be leaving."""
        self._choosing.discard(key)
        self._unplanned.discard(key)
        return [self._beside_victims(each) for each in self._choosing] if key in self._preemptors else []

    def _beside_victims(self, key: Key) -> Move:
        """The rest of a preemptor's room is free now. It may be recording its victims, and so relies on that."""
        move, victims = self._preemptors[key], self._usage.unsettled[key].planned_victims
        if not victims:
            return move
        freed = Counter[Slot]()
        for queue, slots in (room_of(each, self._usage, self._residents) for each in victims):
            freed.update(slots if queue else ())
        return Move(move.gang, move.charged_twice & self._scopes.charged(freed))

    def of_others(self, key: Key) -> Iterator[Move]:
        """Preemptors must count one another, or two could start on what one's victims have given up."""
        if key in self._preemptors:
            return (each for other, each in self._by_key.items() if other != key and other not in self._choosing)
        others = self._by_key | self._preemptors
        return (each for each in others.values() if each.gang.key != key)
