"""Records which waiting gangs have first claim on what a limit leaves, for the rest of one plan."""

from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from abreast.api.objects import Key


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
    def __init__(self) -> None:
        self._by_queue: dict[str, list[Earmark]] = {}
        self.gangs: set[Key] = set()

    def __iter__(self) -> Iterator[Earmark]:
        return (each for marks in self._by_queue.values() for each in marks)

    def add(self, mark: Earmark) -> None:
        self._by_queue.setdefault(mark.queue, []).append(mark)
        self.gangs.add(mark.gang)

    def withdraw(self, gangs: Collection[Key]) -> None:
        for marks in self._by_queue.values():
            marks[:] = [each for each in marks if each.gang not in gangs]
        self.gangs.difference_update(gangs)

    def of(self, kind: LimitKind, queues: Iterable[str]) -> list[Earmark]:
        return [each for queue in queues for each in self._by_queue.get(queue, ()) if each.kind is kind]
