"""Tracks the reservations that move to other nodes during one plan.

Until its status is written, such a gang's queue is charged for both places. A new gang may wait for that moment, but
one that has a reservation must not lose it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.usage import AdmittedGang, QueueUsage


class Move(NamedTuple):
    gang: Demand | AdmittedGang
    charged_twice: Counter[str]


class Moves:
    def __init__(self, usage: QueueUsage, scopes: Scopes) -> None:
        self._scopes = scopes
        moving = (each for each in usage.unsettled.values() if each.moved_from)
        self._by_key = {each.key: Move(each, scopes.charged(each.moved_from)) for each in moving}

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def note(self, gang: Demand, before: Counter[Slot], after: Counter[Slot]) -> None:
        """`before` is what the gang is charged for, and `after` what this plan gives it."""
        twice = self._scopes.charged(after - before) + self.charged_twice(gang.key)
        if twice:
            self._by_key[gang.key] = Move(gang, twice & self._scopes.charged(before - after))

    def charged_twice(self, key: Key) -> Counter[str]:
        return self._by_key[key].charged_twice if key in self._by_key else Counter()

    def of_others(self, key: Key) -> Iterator[Move]:
        return (each for each in self._by_key.values() if each.gang.key != key)
