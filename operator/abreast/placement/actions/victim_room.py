"""Counts, by resources alone, what victims' room is worth to a gang whose members all request the same.

Each answer is a proof that saves tries with every filter, and takes one pass however many victims there are.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from abreast.placement.actions.fit_checks import nodes_to_count
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand
from abreast.placement.nodes import Ints
from abreast.placement.session import Session
from abreast.placement.slot_table import slot_table


class VictimRoom:
    """Has an entry for each candidate and each of its nodes that the gang could use."""

    def __init__(self, session: Session, gang: Demand, units: Sequence[Candidate]) -> None:
        assert gang.alike is not None
        requests, self._priority = gang.alike
        self._session, self._units, self._size = session, units, gang.minimum.size
        self._names, self._wanted = [name for name, _ in requests], np.array([amount for _, amount in requests])
        self._usable, columns = nodes_to_count(session, gang), session.nodes.columns
        numbers, nodes, _, freed = slot_table(session.nodes, [unit.slots for unit in units])
        amounts = freed[:, [columns.get(name, 0) for name in self._names]] * [name in columns for name in self._names]
        # Sorted by node, and then in eviction order.
        entries, entry_of = np.unique(nodes * len(units) + numbers, return_inverse=True)
        self._rows, self._numbers = np.divmod(entries, max(len(units), 1))
        self._amounts = np.zeros((len(entries), len(requests)), dtype=np.int64)
        np.add.at(self._amounts, entry_of, amounts * self._usable[nodes, None])

    def fewest(self) -> int | None:
        """How many of the first candidates must go at least, or `None` if all are too few. None may be out yet."""
        free = self._free()
        until = np.cumsum(self._amounts, axis=0) - self._amounts
        before = free[self._rows] + until - until[np.searchsorted(self._rows, self._rows)]
        gains = self._members(before + self._amounts) - self._members(before)
        lacking = self._size - self._members(free)[self._usable].sum()
        count = int(np.searchsorted(np.cumsum(self._by_candidate(gains)), lacking)) + 1
        return 0 if lacking <= 0 else count if count <= len(self._units) else None

    def has_all(self, units: Iterable[Candidate]) -> bool:
        return set(self._units).issuperset(units)

    def surely_needed(self) -> set[Candidate]:
        """The candidates with any one of which back the gang would lack resources. Ignore those that are not out."""
        free = self._free()
        losses = self._members(free[self._rows]) - self._members(np.maximum(free[self._rows] - self._amounts, 0))
        slack = self._members(free)[self._usable].sum() - self._size
        return {self._units[number] for number in np.flatnonzero(self._by_candidate(losses) > slack).tolist()}

    def _free(self) -> Ints:
        return np.array([self._session.snapshot.free(name, self._priority) for name in self._names]).T

    def _members(self, free: Ints) -> Ints:
        """How many fit each row of amounts."""
        fitting: Ints = np.minimum(reduce(np.minimum, map(np.floor_divide, free.T, self._wanted)), self._size)
        return fitting

    def _by_candidate(self, amounts: Ints) -> Ints:
        return np.bincount(self._numbers, amounts, len(self._units)).astype(np.int64)
