"""One queue's waiting gangs, among which the users take turns."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from abreast.api.objects import Key
from abreast.placement.demand import Demand
from abreast.placement.queues.users import Turn


class Order(NamedTuple):
    """A gang's sort key within its queue."""

    rank: tuple[Any, ...]  # users take turns among the gangs of one rank
    user: str  # empty if they don't
    rest: tuple[Any, ...]
    key: Key


class Line:
    def __init__(self, gangs: Iterable[tuple[Demand, Order]], turn_of: Callable[[str], Turn]) -> None:
        self._turn_of = turn_of
        ordered = sorted(gangs, key=lambda each: each[1])
        self._ranks = deque(list(each) for _, each in groupby(ordered, lambda each: each[1].rank))
        # Of the first rank: each user's turn as it was last seen, next gang and line.
        self._heap: list[tuple[Turn, tuple[Any, ...], deque[tuple[Demand, Order]]]] = []

    def __bool__(self) -> bool:
        return bool(self._heap or self._ranks)

    def __iter__(self) -> Iterator[tuple[Demand, Order]]:
        return (each for part in (*(line for _, _, line in self._heap), *self._ranks) for each in part)

    def first(self) -> Demand:
        if not self._heap:
            lines = [deque(each) for _, each in groupby(self._ranks.popleft(), lambda each: each[1].user)]
            self._heap = sorted(((0, 0), line[0][1][2:], line) for line in lines)
        # A user's turn only moves back, as that user's gangs start.
        while len(self._heap) > 1 and (turn := self._turn_of(self._heap[0][2][0][1].user)) != self._heap[0][0]:
            heapq.heapreplace(self._heap, (turn, *self._heap[0][1:]))
        return self._heap[0][2][0][0]

    def pop(self) -> Demand:
        gang = self.first()
        turn, _, line = heapq.heappop(self._heap)
        line.popleft()
        if line:
            heapq.heappush(self._heap, (turn, line[0][1][2:], line))
        return gang


def places(planned: Mapping[Key, Order], left_out: Sequence[Order], turn_of: Callable[[str], Turn]) -> dict[Key, int]:
    """The place of each gang in `planned`, which is in the order of a plan. `left_out` has the others, sorted.

    Users are taken to start one gang each in turn.
    """
    lists, found = (sorted(planned.values()), left_out), {}

    def before(order: tuple[Any, ...]) -> int:
        return sum(bisect_left(each, order) for each in lists)

    def users_of(rank: tuple[Any, ...]) -> dict[str, int]:
        """How many gangs each user has, in the order of their turns."""
        counts, user = {}, ""
        while firsts := [each[at] for each in lists if (at := bisect_left(each, (rank, user))) < len(each)]:
            if (first := min(firsts)).rank != rank:
                break
            user = f"{first.user}\0"
            counts[first] = before((rank, user)) - before(first)
        ordered = sorted(counts, key=lambda first: (turn_of(first.user), first[2:]) if len(counts) > 1 else ())
        return {first.user: counts[first] for first in ordered}

    number = 0
    for rank, run in groupby(planned.items(), lambda item: item[1].rank):
        counts = users_of(rank)
        sizes, positions = list(counts.values()), {user: at for at, user in enumerate(counts)}
        for key, order in run:
            number += 1
            if len(counts) == 1:
                found[key] = number + bisect_left(left_out, order)
                continue
            own, position = before(order) - before((rank, order.user)), positions[order.user]
            found[key] = before((rank,)) + sum(min(size, own + (at <= position)) for at, size in enumerate(sizes))
    return found
