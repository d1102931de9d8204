"""Records which waiting gangs have first claim on what a limit leaves, for the rest of one plan."""

from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.placement.demand import Demand


class LimitKind(Enum):
    CAPABILITY = auto()
    UNPREEMPTIBLE = auto()  # a queue's share, which limits only the gangs that are not preemptible
    USER = auto()


class Earmark(NamedTuple):
    gang: Key
    gang_queue: str
    kind: LimitKind
    queue: str  # the one that has the limit: the gang's own, or an ancestor
    what: str  # a resource, or the user


class Earmarks:
    def __init__(self, before: Iterable[Earmark]) -> None:
        self.before: dict[Key, list[Earmark]] = {}  # those of the last plan
        for mark in before:
            self.before.setdefault(mark.gang, []).append(mark)
        self._by_queue: dict[str, list[Earmark]] = {}
        self.gangs: dict[Key, Demand] = {}

    def __iter__(self) -> Iterator[Earmark]:
        return (each for marks in self._by_queue.values() for each in marks)

    def add(self, mark: Earmark, gang: Demand) -> None:
        self._by_queue.setdefault(mark.queue, []).append(mark)
        self.gangs[mark.gang] = gang

    def withdraw(self, gangs: Collection[Key]) -> None:
        for marks in self._by_queue.values():
            marks[:] = [each for each in marks if each.gang not in gangs]
        self.gangs = {key: gang for key, gang in self.gangs.items() if key not in gangs}

    def of(self, kind: LimitKind, queues: Iterable[str]) -> list[Earmark]:
        return [each for queue in queues for each in self._by_queue.get(queue, ()) if each.kind is kind]
