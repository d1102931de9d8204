"""One queue's waiting gangs, among which the users take turns."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby
from operator import attrgetter, itemgetter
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

    @property
    def among_users(self) -> tuple[Any, ...]:
        """Breaks a tie between two users' turns."""
        return self.rest, self.key


class _UsersGangs(NamedTuple):
    turn: Turn  # as it was last seen
    first: tuple[Any, ...]  # `among_users` of the next gang
    user: str
    gangs: deque[tuple[Demand, Order]]


class Line:
    def __init__(self, gangs: Iterable[tuple[Demand, Order]], turn_of: Callable[[str], Turn]) -> None:
        self._turn_of = turn_of
        ordered = sorted(gangs, key=itemgetter(1))
        self._ranks = deque(list(each) for _, each in groupby(ordered, lambda each: each[1].rank))
        self._users: list[_UsersGangs] = []  # a heap, for the first rank

    def __bool__(self) -> bool:
        return bool(self._users or self._ranks)

    def __iter__(self) -> Iterator[tuple[Demand, Order]]:
        return (each for part in (*(user.gangs for user in self._users), *self._ranks) for each in part)

    def first(self) -> Demand:
        users = self._users
        for user, each in groupby(() if users else self._ranks.popleft(), lambda each: each[1].user):
            self._put((0, 0), user, deque(each))
        # A user's turn only moves back, as that user's gangs start.
        while len(users) > 1 and (turn := self._turn_of(users[0].user)) != users[0].turn:
            heapq.heapreplace(users, users[0]._replace(turn=turn))
        gang, _ = users[0].gangs[0]
        return gang

    def pop(self) -> Demand:
        gang = self.first()
        turn, _, user, gangs = heapq.heappop(self._users)
        gangs.popleft()
        if gangs:
            self._put(turn, user, gangs)
        return gang

    def _put(self, turn: Turn, user: str, gangs: deque[tuple[Demand, Order]]) -> None:
        _, order = gangs[0]
        heapq.heappush(self._users, _UsersGangs(turn, order.among_users, user, gangs))


def places(planned: Mapping[Key, Order], left_out: Sequence[Order], turn_of: Callable[[str], Turn]) -> dict[Key, int]:
    """The place of each gang in `planned`. `left_out` has the others, sorted.

    Users are taken to start one gang each in turn. So a user's third gang comes after three of each user who is earlier
    in the round, and after two of each other.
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
        ordered = sorted(counts, key=lambda first: (turn_of(first.user), first.among_users) if len(counts) > 1 else ())
        return {first.user: counts[first] for first in ordered}

    for rank, run in groupby(lists[0], attrgetter("rank")):
        counts = users_of(rank)
        sizes, positions = list(counts.values()), {user: at for at, user in enumerate(counts)}
        ahead = before((rank,))
        for order in run:
            own, position = before(order) - before((rank, order.user)), positions[order.user]
            found[order.key] = ahead + sum(min(size, own + (at <= position)) for at, size in enumerate(sizes))
    return found


def all_places(orders: Iterable[Order], turn_of: Callable[[str], Turn]) -> Iterator[tuple[Key, int]]:
    """Like `places`, for a whole queue at once."""
    line: list[Key] = []
    for _, rank in groupby(sorted(orders), attrgetter("rank")):
        users = [list(each) for _, each in groupby(rank, attrgetter("user"))]
        if len(users) > 1:
            users.sort(key=lambda each: (turn_of(each[0].user), each[0].among_users))
        rounds = ((own, position, order.key) for position, each in enumerate(users) for own, order in enumerate(each))
        line += map(itemgetter(2), sorted(rounds))
    return zip(line, count(1))
