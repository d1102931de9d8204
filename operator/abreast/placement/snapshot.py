"""The cluster as the planner sees it, and the undo log in which it tries things."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from abreast.gang.reservation import Room
from abreast.placement.nodes import Ints, NodeTable


@dataclass
class Snapshot:
    """The planner's own copy. It changes as gangs are placed, and nobody else sees that."""

    nodes: NodeTable
    used: Ints  # by every pod and every reservation
    _log: list[tuple[Ints, Ints]] = field(default_factory=list)

    def emptied(self) -> "Snapshot":
        return Snapshot(self.nodes, np.zeros_like(self.used))

    def free(self, resource: str) -> Ints:
        column = self.nodes.columns.get(resource)
        if column is None:
            return np.zeros(len(self.nodes), dtype=np.int64)
        free: Ints = np.maximum(self.nodes.allocatable[:, column] - self.used[:, column], 0)
        return free

    def charge(self, rooms: Counter[Room], sign: int = 1) -> None:
        known = [(room, count) for room, count in rooms.items() if room.node in self.nodes.rows]
        if not known:
            return
        vectors = {requests: self.nodes.vector(requests) for requests in {room.requests for room, _ in known}}
        rows = np.array([self.nodes.rows[room.node] for room, _ in known], dtype=np.int64)
        change = np.array([vectors[room.requests] * (count * sign) for room, count in known], dtype=np.int64)
        np.add.at(self.used, rows, change)
        self._log.append((rows, change))

    def checkpoint(self) -> int:
        return len(self._log)

    def undo(self, checkpoint: int) -> None:
        while len(self._log) > checkpoint:
            rows, change = self._log.pop()
            np.subtract.at(self.used, rows, change)
