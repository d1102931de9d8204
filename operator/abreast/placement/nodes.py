"""Stores the nodes as NumPy arrays, so that one pass answers a question about all of them."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from abreast.api.node import Node
from abreast.api.quantity import Amounts
from abreast.api.selectors import NodeTerm, Requirement, Selector, Taint

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class NodeTable:
    """An immutable table with a row for each node, in name order, and a column for each resource.

    Every per-node array in the planner, such as a `Mask`, is indexed by these rows.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.resources = sorted({name for node in self.nodes for name in node.allocatable})
        self.columns = {name: column for column, name in enumerate(self.resources)}
        # Column-major, since reads go by resource. np.copy keeps that layout, and .copy() would not.
        by_resource = [[node.allocatable.get(name, 0) for node in self.nodes] for name in self.resources]
        self.allocatable: Ints = np.array(by_resource, dtype=np.int64).reshape(len(self.resources), len(self.nodes)).T
        self._images: dict[str, Ints] = {}
        self._labels: dict[str, tuple[dict[str | None, int], Ints]] = {}
        self._keys_read: set[str] = set()  # the labels that this table, or one that it was copied from, was asked for
        self.edition = object()  # shared by the copies that differ only in details

    def differs_in_details(self, node: Node) -> bool:
        """Whether the node differs from its row only in its images, or in labels that nothing has asked for."""
        if node.name not in self.rows:
            return False
        old = self.nodes[self.rows[node.name]]
        is_unread = self._keys_read.isdisjoint(key for key, _ in old.labels.items() ^ node.labels.items())
        return is_unread and replace(old, labels=node.labels, images=node.images) == node

    def with_changes(self, changed: Mapping[str, Node | None]) -> "NodeTable | None":
        """A copy with these nodes updated, which shares the cached arrays that are still valid.

        Returns `None` if a node was added or removed, or has a new resource: the table must then be rebuilt.
        """
        table = copy.copy(self)
        table.nodes, table.allocatable = self.nodes.copy(), np.copy(self.allocatable)
        table._images, table._labels = dict(self._images), dict(self._labels)
        for name, node in changed.items():
            if node is None or name not in self.rows or not node.allocatable.keys() <= self.columns.keys():
                return None
            if not self.differs_in_details(node):
                table.edition = object()
            row = self.rows[name]
            old, table.nodes[row] = self.nodes[row], node
            table.allocatable[row] = self.vector(node.allocatable.items())
            for key, _ in old.labels.items() ^ node.labels.items():
                table._labels.pop(key, None)
            for image, _ in old.images.items() ^ node.images.items():
                table._images.pop(image, None)
            if (old.taints, old.reclaimed_taints) != (node.taints, node.reclaimed_taints):
                vars(table).pop("tainted", None)
                vars(table).pop("tainted_for_reclaimed", None)
            if bool(old.zones) != bool(node.zones):
                vars(table).pop("zoned", None)
        return table

    def __len__(self) -> int:
        return len(self.nodes)

    def vector(self, amounts: Amounts | Iterable[tuple[str, int]]) -> Ints:
        """One row of amounts. Resources that no node has are left out."""
        row = np.zeros(len(self.resources), dtype=np.int64)
        for name, amount in amounts:
            if name in self.columns:
                row[self.columns[name]] = amount
        return row

    def vectors(self, requests: Sequence[Amounts]) -> Ints:
        """A `vector` for each or, if they are all the same, only one."""
        if not requests or requests.count(requests[0]) == len(requests):
            return self.vector(requests[0] if requests else ())[None, :]
        numbers: dict[Amounts, int] = {}
        choice = [numbers.setdefault(each, len(numbers)) for each in requests]
        return np.array([self.vector(each) for each in numbers])[choice]

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), dtype=np.bool_)
        if rows := [self.rows[name] for name in names if name in self.rows]:
            mask[rows] = True
        return mask

    def label(self, key: str) -> tuple[dict[str | None, int], Ints]:
        """An integer code for each value of the label, and each node's code. A node without the label has 0."""
        if key not in self._labels:
            self._keys_read.add(key)
            codes: dict[str | None, int] = {None: 0}
            column = [codes.setdefault(node.labels.get(key), len(codes)) for node in self.nodes]
            self._labels[key] = codes, np.array(column, dtype=np.int64)
        return self._labels[key]

    def domains(self, key: str) -> Ints:
        """Each node's topology domain for this label, as an integer code. A node without the label has 0."""
        return self.label(key)[1]

    def per_domain(self, key: str, counts: Ints) -> Ints:
        """For each node, the sum of `counts` over the nodes with the same value of the label; 0 if it has none."""
        codes, column = self.label(key)
        sums = np.bincount(column, weights=counts, minlength=len(codes)).astype(np.int64)
        sums[0] = 0
        return sums[column]

    def everywhere(self) -> Mask:
        return np.ones(len(self), dtype=np.bool_)

    def accepting(self, requirement: Requirement) -> Mask:
        codes, column = self.label(requirement.key)
        accepted = np.zeros(len(codes), dtype=np.bool_)
        if requirement.operator == "In":  # the common case need not look at every hostname
            accepted[[codes[value] for value in requirement.values if value in codes]] = True
        else:
            accepted[:] = [requirement.accepts(value) for value in codes]
        return accepted[column]

    def selected(self, selector: Selector) -> Mask:
        mask = self.everywhere()
        for requirement in selector:
            mask &= self.accepting(requirement)
        return mask

    def matching(self, terms: Sequence[NodeTerm]) -> Mask:
        """The nodes that match any of the terms, or all nodes if there are none."""
        matched = np.full(len(self), not terms)
        for term in terms:
            mask = self.selected(term.labels) & (term != NodeTerm())
            for requirement in term.fields:  # the API allows only metadata.name here, with In or NotIn
                mask &= self.named(requirement.values) == (requirement.operator == "In")
            matched |= mask
        return matched

    @cached_property
    def zoned(self) -> Mask:
        """The nodes that report NUMA zones."""
        return self.named(node.name for node in self.nodes if node.zones)

    @cached_property
    def tainted(self) -> dict[Taint, Mask]:
        """For each taint, the nodes that have it."""
        return self._carriers(lambda node: node.taints)

    @cached_property
    def tainted_for_reclaimed(self) -> dict[Taint, Mask]:
        """Like `tainted`, plus the taints that apply only to pods that run on reclaimed capacity."""
        return self._carriers(lambda node: node.taints | node.reclaimed_taints)

    def _carriers(self, taints_of: Callable[[Node], Iterable[Taint]]) -> dict[Taint, Mask]:
        carriers: dict[Taint, list[str]] = {}
        for node in self.nodes:
            for taint in taints_of(node):
                carriers.setdefault(taint, []).append(node.name)
        return {taint: self.named(names) for taint, names in sorted(carriers.items())}

    def image_sizes(self, name: str) -> Ints:
        if name not in self._images:
            self._images[name] = np.array([node.images.get(name, 0) for node in self.nodes], dtype=np.int64)
        return self._images[name]
