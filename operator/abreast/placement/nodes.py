"""The nodes as columns, so that one NumPy pass answers a question about all of them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abreast.api.node import Node
from abreast.api.quantity import Amounts
from abreast.api.selectors import Requirement, Selector, Taint

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class NodeTable:
    """Never changes. It is built again when a node does, which is rare beside pod changes."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.resources = sorted({name for node in self.nodes for name in node.allocatable})
        self.columns = {name: column for column, name in enumerate(self.resources)}
        self.allocatable: Ints = np.array(
            [[node.allocatable.get(name, 0) for name in self.resources] for node in self.nodes],
            dtype=np.int64,
        ).reshape(len(self.nodes), len(self.resources))
        self._labels: dict[str, tuple[list[str | None], Ints]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def vector(self, amounts: Amounts | Iterable[tuple[str, int]]) -> Ints:
        """One row of amounts. Resources that no node has are left out."""
        row = np.zeros(len(self.resources), dtype=np.int64)
        for name, amount in amounts:
            if name in self.columns:
                row[self.columns[name]] = amount
        return row

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), dtype=np.bool_)
        mask[[self.rows[name] for name in names if name in self.rows]] = True
        return mask

    def label(self, key: str) -> tuple[list[str | None], Ints]:
        """The label's distinct values, with `None` first, and each node's index into them."""
        if key not in self._labels:
            codes: dict[str | None, int] = {None: 0}
            column = [codes.setdefault(node.labels.get(key), len(codes)) for node in self.nodes]
            self._labels[key] = list(codes), np.array(column, dtype=np.int64)
        return self._labels[key]

    def accepting(self, requirement: Requirement) -> Mask:
        values, column = self.label(requirement.key)
        return np.array([requirement.accepts(value) for value in values], dtype=np.bool_)[column]

    def selected(self, selector: Selector) -> Mask:
        mask = np.ones(len(self), dtype=np.bool_)
        for requirement in selector:
            mask &= self.accepting(requirement)
        return mask

    @cached_property
    def tainted(self) -> dict[Taint, Mask]:
        carriers: dict[Taint, list[str]] = {}
        for node in self.nodes:
            for taint in node.taints:
                carriers.setdefault(taint, []).append(node.name)
        return {taint: self.named(names) for taint, names in sorted(carriers.items())}
