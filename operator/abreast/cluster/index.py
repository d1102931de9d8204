"""A one-to-many index with reference counts, which keeps no empty entries."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Index(Generic[K, V]):
    """Maps a key to values. A link can be added several times, and lasts until it has been removed as often."""

    def __init__(self) -> None:
        self._links: dict[K, Counter[V]] = {}

    def __iter__(self) -> Iterator[K]:
        return iter(self._links)

    def of(self, key: K) -> list[V]:
        return list(self._links.get(key, ()))

    def count(self, key: K, value: V, step: int) -> None:
        """Adds the link from `key` to `value` if `step` is 1, or removes it once if `step` is -1."""
        links = self._links.setdefault(key, Counter())
        links[value] += step
        if links[value] <= 0:
            del links[value]
        if not links:
            del self._links[key]
