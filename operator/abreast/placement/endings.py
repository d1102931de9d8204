"""Says when room will be free on each node, going by the gangs' time limits. It is kept from plan to plan."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import compress
from operator import is_not

import numpy as np

from abreast.api.objects import Key
from abreast.api.slot import Slot
from abreast.placement.nodes import Floats, Ints, NodeTable
from abreast.placement.queues.usage import AdmittedGang

_ROW, _TIME, _FREED = 0, 1, 2  # the columns of a line; `_FREED` is the first of one for each resource


class Endings:
    """A node has a line for each gang that ends there, in order, with all that has been freed by then."""

    def __init__(self, nodes: NodeTable) -> None:
        self.nodes = nodes
        self._gangs: dict[str, Mapping[Key, AdmittedGang] | None] = {}  # from which the node's lines were made
        self._lines: dict[str, Floats] = {}
        self._table: Floats | None = None

    def update(self, by_node: Mapping[str, Mapping[Key, AdmittedGang]], borrowers: Collection[AdmittedGang]) -> None:
        """A node's entry in `by_node` is compared by identity. The `borrowers` are not waited for."""
        known, keys = self._gangs, {each.key for each in borrowers}
        lent = {slot.node for each in borrowers for slot in each.slots} & by_node.keys()
        for node in known.keys() - by_node.keys():
            del known[node]
            self._lines.pop(node, None)
            self._table = None
        for node in lent.union(compress(by_node, map(is_not, map(known.get, by_node), by_node.values()))):
            known[node], self._table = None if node in lent else by_node[node], None
            if node in self.nodes.rows:
                self._lines[node] = self._lines_of(
                    node, [each for key, each in by_node[node].items() if key not in keys]
                )

    def __bool__(self) -> bool:
        return bool(self._lines)

    def enough_at(self, short: Ints, columns: Ints) -> Floats:
        """For each node, when as much as it is `short` of in these columns will have been freed, or else infinity."""
        if self._table is None:
            self._table = np.concatenate([self._lines_of("", []), *self._lines.values()])
        table, times = self._table, np.full(len(self.nodes), np.inf)
        rows = table[:, _ROW].astype(np.int64)
        enough = (table.T[_FREED + columns] >= short[:, rows]).all(axis=0)
        np.minimum.at(times, rows[enough], table[enough, _TIME])
        return times

    def needed_at(self, slots: Counter[Slot], used: Ints) -> float:
        """When these slots will all be free or, where that is not known, when all has ended that is known to end."""
        nodes, latest = self.nodes, 0.0
        wanted: dict[str, Counter[int]] = {}
        for (node, requests), count in slots.items():
            if node in self._lines:
                columns = wanted.setdefault(node, Counter())
                for name, amount in requests:
                    if name in nodes.columns:
                        columns[nodes.columns[name]] += amount * count
        for node, columns in wanted.items():
            free = (nodes.allocatable[row := nodes.rows[node]] - used[row]).tolist()
            short = {_FREED + at: amount - free[at] for at, amount in columns.items() if amount > free[at]}
            for line in self._lines[node].tolist() if short else ():
                latest = max(latest, line[_TIME])
                if all(line[at] >= amount for at, amount in short.items()):
                    break
        return latest

    def _lines_of(self, node: str, gangs: list[AdmittedGang]) -> Floats:
        nodes, lines = self.nodes, []
        freed = [0] * len(nodes.resources)
        for at, _, gang in sorted((g.ends_at.timestamp() + g.stop_seconds, g.key, g) for g in gangs if g.ends_at):
            for requests, count in gang.slots_by_node[node]:
                for name, amount in requests:
                    if name in nodes.columns:
                        freed[nodes.columns[name]] += amount * count
            lines.append([nodes.rows[node], at, *freed])
        return np.array(lines, dtype=np.float64).reshape(len(lines), _FREED + len(freed))
