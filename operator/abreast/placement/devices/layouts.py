"""Reduces each node's devices to a `Layout` for one pod's claims, and groups the nodes whose layouts are equal."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from abreast.api.devices import CLASS_PREFIX, Device, Reach
from abreast.api.resource_claim import WHOLE, ClaimSpec, Consumed, DeviceRequest
from abreast.placement.devices.allocator import Alternative, Layout, Option
from abreast.placement.devices.catalog import SHARED, Catalog, DeviceList
from abreast.placement.devices.pools import Pool
from abreast.placement.nodes import Ints, Mask, NodeTable

Claims = tuple[tuple[ClaimSpec, str], ...]
"""Each claim's spec, and the extended resource that it stands for, if any."""


class NodeClass(NamedTuple):
    """Nodes that are alike for the claims."""

    layout: Layout
    shared: tuple[int, ...]  # the positions in the SHARED list of the devices that follow the node's own in the layout
    failure: str | None  # a selector that reads something which one of the devices lacks


class _Part(NamedTuple):
    """The devices of one pool that are in a layout."""

    pool: Pool
    positions: Sequence[int]  # in the pool
    reachable: Sequence[int]


class _Shared(NamedTuple):
    """What some nodes reach of the SHARED pools, as far as the claims may use it."""

    parts: list[_Part]
    positions: tuple[int, ...]  # in the SHARED list
    is_incomplete: bool


class Layouts:
    def __init__(self, catalog: Catalog, claims: Claims) -> None:
        self._catalog, self._claims = catalog, claims
        self.classes: list[NodeClass] = []
        self.class_of: Ints = np.zeros(0, dtype=np.int64)  # by row
        self._numbers: dict[NodeClass, int] = {}
        self._known: dict[str, tuple[object, int]] = {}  # by node: all that its class was found from, and that class
        self._basis: object = None
        self._selectors = {
            each: catalog.selectors_of(each) for spec, _ in claims for choices in spec.requests for each in choices
        }
        self._constrained = {each.attribute for spec, _ in claims for each in spec.constraints}

    def update(self, nodes: NodeTable) -> None:
        """Finds the class of each node whose devices have changed."""
        if self._basis == (nodes, self._catalog.version):
            return
        self._basis, numbers = (nodes, self._catalog.version), []
        reach, shared = self._shared_parts(nodes)
        alike: dict[Hashable, int] = {}
        for node, reached in zip(nodes.nodes, reach.tolist(), strict=True):
            known, basis = self._known.get(node.name), (self._catalog.on(node.name), node.served, shared[reached])
            if known is None or known[0] != basis:
                key = node.served, reached, *[self._likeness(pool) for _, pool in basis[0].pools]
                if (number := alike.get(key)) is None:
                    number = alike[key] = self._number(self._node_class(*basis))
                known = self._known[node.name] = basis, number
            numbers.append(known[1])
        self.class_of = np.array(numbers, dtype=np.int64)

    def _likeness(self, pool: Pool) -> Hashable:
        """Equal for pools that the claims can't tell apart, and far cheaper to find than a layout."""
        values = [each.attributes.get(name) for name in self._constrained for each in pool.devices]
        return pool.form, *map(pool.matching, self._selectors.values()), *values

    def _number(self, node_class: NodeClass) -> int:
        if node_class not in self._numbers:
            self._numbers[node_class] = len(self.classes)
            self.classes.append(node_class)
        return self._numbers[node_class]

    def _shared_parts(self, nodes: NodeTable) -> tuple[Ints, list[_Shared]]:
        """A code for each node, and for each code the shared devices in its reach that the claims may use."""
        wanted, reaches, incomplete = [], set[Reach](), set[Reach]()
        for first, pool in self._catalog.on(SHARED).pools:
            matches = [pool.matching(each) for each in self._selectors.values()]
            positions = {
                at for each in matches for at in (range(len(pool.devices)) if each.failure else each.positions)
            }
            wanted += [(first, pool, sorted(positions))] * bool(positions)
            reaches.update(pool.devices[at].reach for at in positions)
            incomplete.update(pool.incomplete_on)
        masks: dict[Reach, Mask] = {
            (node, terms): nodes.named([node]) if node else nodes.matching(terms)
            for node, terms in reaches | incomplete
        }
        codes = np.zeros(len(nodes), dtype=np.int64)
        for mask in masks.values():
            codes = np.unique(codes * 2 + mask, return_inverse=True)[1]
        found = []
        for row in np.unique(codes, return_index=True)[1].tolist():
            parts, shared = list[_Part](), list[int]()
            for first, pool, candidates in wanted:
                near = [at for at in candidates if masks[pool.devices[at].reach][row]]
                if near:  # any device of the pool may take from its counters
                    parts.append(_Part(pool, range(len(pool.devices)) if pool.counters else near, near))
                    shared += (first + at for at in parts[-1].positions)
            found.append(_Shared(parts, tuple(shared), any(masks[each][row] for each in incomplete)))
        return codes, found

    def _node_class(self, own: DeviceList, served: frozenset[str], shared: _Shared) -> NodeClass:
        is_incomplete = shared.is_incomplete or any(pool.incomplete_on for _, pool in own.pools)
        parts = [_Part(pool, everyone := range(len(pool.devices)), everyone) for _, pool in own.pools] + shared.parts
        counters, takes, capacity = list[int](), [], []
        for pool, included, _ in parts:
            numbers = {name: len(counters) + at for at, name in enumerate(pool.counters)}
            counters += pool.counters.values()
            for device in map(pool.devices.__getitem__, included):
                takes.append(tuple((numbers[name], amount) for name, amount in device.counters))
                sizes = ((name, each.value) for name, each in device.capacity.items())
                capacity.append(tuple(sizes) if device.shareable else WHOLE)
        requests, codes = [], dict[Hashable, int]()
        for number, (spec, extended) in enumerate(self._claims):
            for choices in (
                spec.requests if not extended or extended in served or extended.startswith(CLASS_PREFIX) else ()
            ):
                is_unknown = is_incomplete and any(each.number is None for each in choices)
                found = (self._alternative(number, each, parts, codes) for each in choices)
                requests.append(() if is_unknown else tuple(filter(None, found)))
        failures = (part.pool.matching(each).failure for part in parts for each in self._selectors.values())
        layout = Layout(tuple(requests), tuple(counters), tuple(takes), tuple(capacity))
        return NodeClass(layout, shared.positions, next(filter(None, failures), None) if requests else None)

    def _alternative(
        self, claim: int, request: DeviceRequest, parts: list[_Part], codes: dict[Hashable, int]
    ) -> Alternative | None:
        spec, extended = self._claims[claim]
        rules = [(at, each) for at, each in enumerate(spec.constraints) if each.covers(request.name)]
        options, barred = [], []
        for position, device in self._matching(request, parts):
            if (consumed := _consumed(request, device)) is None:
                continue
            taken = None if request.admin_access else consumed
            values = [device.attributes.get(each.attribute) for _, each in rules]
            if all(values) and all(
                any(each.tolerates(taint) for each in request.tolerations) for taint in device.taints
            ):
                coded = tuple(codes.setdefault(value, len(codes)) for value in values)
                options.append(Option(position, taken, coded))
            elif request.number is None:
                barred.append(Option(position, taken, ()))
        constraints = tuple(((claim << 8) + at, each.distinct) for at, each in rules)
        # kube-scheduler takes the first device that is free. Starting from the last, Abreast seldom takes the same.
        # For an extended resource it is kube-scheduler that chooses.
        best_first = tuple(options if extended else reversed(options))
        found = Alternative(claim, request.name, request.number, best_first, constraints, tuple(barred))
        return found if (request.number or 1) <= len(options) else None

    def _matching(self, request: DeviceRequest, parts: list[_Part]) -> Iterator[tuple[int, Device]]:
        first = 0
        for pool, included, reachable in parts:
            wanted = set(pool.matching(self._selectors[request]).positions).intersection(reachable)
            yield from ((first + n, pool.devices[at]) for n, at in enumerate(included) if at in wanted)
            first += len(included)


def _consumed(request: DeviceRequest, device: Device) -> Consumed | None:
    """What the request would take of the device, or `None` if the device is too small."""
    if not (request.capacity or device.shareable):
        return WHOLE
    wanted = dict(request.capacity)
    taken = sorted((name, each.consumed_by(wanted.get(name))) for name, each in device.capacity.items())
    amounts = tuple((name, amount) for name, amount in taken if amount is not None)
    if len(amounts) < len(taken) or not wanted.keys() <= device.capacity.keys():
        return None
    return amounts if device.shareable else WHOLE
