"""Says when room will be free on each node, going by the gangs' time limits. It is kept from plan to plan."""

from collections.abc import Collection, Mapping

import numpy as np

from abreast.api.objects import Key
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
        for node in lent.union(node for node, gangs in by_node.items() if known.get(node) is not gangs):
            known[node], self._table = None if node in lent else by_node[node], None
            if node in self.nodes.rows:
                self._lines[node] = self._lines_of(
                    node, [each for key, each in by_node[node].items() if key not in keys]
                )

    def enough_at(self, short: Ints, columns: Ints) -> Floats:
        """For each node, when as much as it is `short` of in these columns will have been freed, or else infinity."""
        if self._table is None:
            self._table = np.concatenate([self._lines_of("", []), *self._lines.values()])
        table, times = self._table, np.full(len(self.nodes), np.inf)
        rows = table[:, _ROW].astype(np.int64)
        enough = (table.T[_FREED + columns] >= short[:, rows]).all(axis=0)
        np.minimum.at(times, rows[enough], table[enough, _TIME])
        return times

    def last_needed(self, node: str, short: Ints) -> float:
        """When the node will have what it is `short` of or, if that is not known, all that is known to end."""
        at, missing = 0.0, short.tolist()
        for line in self._lines[node].tolist() if node in self._lines and max(missing) > 0 else ():
            at = line[_TIME]
            if all(freed >= amount for freed, amount in zip(line[_FREED:], missing, strict=True)):
                break
        return at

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
