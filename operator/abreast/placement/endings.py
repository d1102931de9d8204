"""Says when room will be free on each node, going by the gangs' time limits. It is kept from plan to plan."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from abreast.api.objects import Key
from abreast.api.slot import Slot
from abreast.placement.nodes import Floats, Ints, NodeTable
from abreast.placement.queues.usage import AdmittedGang, QueueUsage

_ROW, _TIME, _FREED = 0, 1, 2  # the columns of a line; `_FREED` is the first of one for each resource


class Endings:
    """A node has a line for each gang that ends there, in order, with all that has been freed by then."""

    def __init__(self, nodes: NodeTable, usage: QueueUsage) -> None:
        self._nodes, self._usage = nodes, usage
        self._lines: dict[str, Floats] = {}
        self._table = self._lines_of("", [])
        # The nodes whose lines must be made again. The usage adds those on which a gang comes or goes.
        self._stale = usage.stale_endings = set(usage.ending)

    def is_about(self, nodes: NodeTable, usage: QueueUsage) -> bool:
        return self._nodes.rows is nodes.rows and self._stale is usage.stale_endings

    def update(self, starting: Iterable[AdmittedGang], borrowers: Collection[AdmittedGang]) -> None:
        """`starting` are gangs that the usage does not have yet. The `borrowers` are not waited for."""
        rows, keys = self._nodes.rows, {each.key for each in borrowers}
        more: dict[str, dict[Key, AdmittedGang]] = {node: {} for each in borrowers for node in each.slots_by_node}
        for each in starting:
            for node in each.slots_by_node:
                more.setdefault(node, {})[each.key] = each
        changed = [node for node in self._stale.union(more) if node in rows]
        for node in changed:
            gangs = self._usage.ending.get(node, {}) | more.get(node, {})
            self._lines[node] = self._lines_of(node, [each for key, each in gangs.items() if key not in keys])
        if changed:
            kept = self._table[~self._nodes.named(changed)[self._table[:, _ROW].astype(np.int64)]]
            self._table = np.concatenate([kept, *(self._lines[node] for node in changed)])
        self._stale.clear()
        self._stale.update(more)

    def __bool__(self) -> bool:
        return bool(len(self._table))

    def enough_at(self, short: Ints, columns: Ints) -> Floats:
        """For each node, when as much as it is `short` of in these columns will have been freed, or else infinity."""
        table, times = self._table, np.full(len(self._nodes), np.inf)
        rows = table[:, _ROW].astype(np.int64)
        enough = (table.T[_FREED + columns] >= short[:, rows]).all(axis=0)
        np.minimum.at(times, rows[enough], table[enough, _TIME])
        return times

    def needed_at(self, slots: Counter[Slot], used: Ints) -> float:
        """When these slots will all be free or, where that is not known, when all has ended that is known to end."""
        nodes, latest = self._nodes, 0.0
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
        nodes, lines = self._nodes, []
        freed = [0] * len(nodes.resources)
        for at, _, gang in sorted((g.ends_at.timestamp() + g.stop_seconds, g.key, g) for g in gangs if g.ends_at):
            for requests, count in gang.slots_by_node[node]:
                for name, amount in requests:
                    if name in nodes.columns:
                        freed[nodes.columns[name]] += amount * count
            lines.append([nodes.rows[node], at, *freed])
        return np.array(lines, dtype=np.float64).reshape(len(lines), _FREED + len(freed))
