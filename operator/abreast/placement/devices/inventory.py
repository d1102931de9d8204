"""Which claims have which devices. The cache keeps this up to date, and a plan only reads it.

A claim is *held* while Abreast has allocated it and all its pods are still gated, since it may then be given back. A
plan takes a held claim's devices as a preference of those pods. Any other allocated claim is *committed*.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from abreast.api.devices import DeviceId
from abreast.api.objects import Key
from abreast.api.resource_claim import WHOLE, Allocation, Consumed
from abreast.placement.devices.allocator import Usage
from abreast.placement.devices.catalog import SHARED, Catalog
from abreast.placement.devices.layouts import Claims, Layouts
from abreast.placement.nodes import Ints, NodeTable

FOREVER = "for ever"  # in place of a pod's UID: something that no plan can remove has the claim
GONE = "gone"  # likewise: its pods have ended, and Kubernetes is about to free it

_MAX_PATTERNS = 50_000
_MAX_LAYOUTS = 128


class Committed(NamedTuple):
    allocation: Allocation
    users: frozenset[str]


class Patterns:
    """Numbers each `Usage` that a node has had, so that NumPy can find the nodes that are equally used."""

    def __init__(self) -> None:
        self.usages: list[Usage] = [()]
        self._numbers: dict[Usage, int] = {(): 0}
        self._changes: dict[tuple[int, Usage, int], int] = {}

    def number(self, usage: Usage) -> int:
        if usage not in self._numbers:
            self._numbers[usage] = len(self.usages)
            self.usages.append(usage)
        return self._numbers[usage]

    def changed(self, number: int, by: Usage, sign: int) -> int:
        if (found := self._changes.get((number, by, sign))) is None:
            counts = (
                Counter(self.usages[number]) + Counter(by) if sign > 0 else Counter(self.usages[number]) - Counter(by)
            )
            found = self._changes[number, by, sign] = self.number(tuple(sorted(counts.elements())))
        return found


class Inventory:
    def __init__(self) -> None:
        self.catalog, self.patterns = Catalog(), Patterns()
        self.version = 0  # rises with every change of a claim
        self.committed: dict[Key, Committed] = {}
        self.held: dict[Key, Allocation] = {}
        self.assumed: dict[Key, Allocation] = {}  # planned, and perhaps not written yet
        self.claims_of: dict[str, set[Key]] = {}  # by user: the committed claims
        self.holders: dict[DeviceId, dict[Key, Consumed]] = {}  # of held and committed claims alike
        self.doubled: set[DeviceId] = set()  # the devices that two claims have, though one needs the whole device
        self._layouts: dict[Claims, Layouts] = {}
        self._classes: object = None
        self._basis: tuple[list[str], int] = [], -1
        self._changed: set[str] = set()  # nodes
        self._by_row: Ints = np.zeros(0, dtype=np.int64)
        self._shared: Usage = ()

    @property
    def catalog_version(self) -> int:
        return self.catalog.version

    @property
    def spanning(self) -> dict[str, int]:
        """For each resource that nodes have in no fixed amount: how many devices it has."""
        catalog = self.catalog
        return {catalog.resource_of[name]: catalog.totals[name] for name in +catalog.uncountable}

    def put_claim(self, key: Key, allocation: Allocation | None, users: frozenset[str]) -> None:
        """`users` is empty for a held claim."""
        old, held = self.committed.pop(key, None), self.held.pop(key, None)
        for user in old.users if old else ():
            self.claims_of[user].remove(key)
            if not self.claims_of[user]:
                del self.claims_of[user]
        if allocation and users:
            self.committed[key] = Committed(allocation, users)
            for user in users:
                self.claims_of.setdefault(user, set()).add(key)
        elif allocation:
            self.held[key] = allocation
        self.version += 1
        self._note(key, old.allocation if old else held, is_taken=False)
        self._note(key, allocation, is_taken=True)

    def is_free_for(self, key: Key, allocation: Allocation) -> bool:
        """Whether no other claim has one of the devices to itself, or one that this allocation needs to itself."""
        return not any(
            other != key and WHOLE in (consumed, use.consumed)
            for use in allocation.uses
            if use.consumed is not None
            for other, consumed in self.holders.get(use.device, {}).items()
        )

    def layouts(self, claims: Claims, nodes: NodeTable) -> Layouts:
        if self._classes is not self.catalog.classes or len(self._layouts) > _MAX_LAYOUTS:
            self._classes, self._layouts = self.catalog.classes, {}
        if (found := self._layouts.get(claims)) is None or len(found.classes) > 2 * len(nodes) + 16:
            found = self._layouts[claims] = Layouts(self.catalog, claims)
        found.update(nodes)
        return found

    def in_use(self, nodes: NodeTable) -> tuple[Patterns, Ints, Usage]:
        """What the committed claims use: each node's pattern, and the usage of the shared devices."""
        if len(self.patterns.usages) > _MAX_PATTERNS:
            self.patterns, self._basis = Patterns(), ([], -1)
        if self._basis != (nodes.names, self.catalog.version):
            self._basis, self._by_row = (nodes.names, self.catalog.version), np.zeros(len(nodes), dtype=np.int64)
            self._shared, self._changed = (
                (),
                {where[0] for each in self.holders if (where := self.catalog.locate(each))},
            )
        for node in self._changed:
            devices = enumerate(self.catalog.on(node).devices)
            holders = ((at, self.holders.get(each.id, {})) for at, each in devices)
            usage = tuple(sorted((at, n) for at, each in holders for key, n in each.items() if key in self.committed))
            if node == SHARED:
                self._shared = usage
            elif node in nodes.rows:
                self._by_row[nodes.rows[node]] = self.patterns.number(usage)
        self._changed = set()
        return self.patterns, self._by_row.copy(), self._shared

    def _note(self, key: Key, allocation: Allocation | None, *, is_taken: bool) -> None:
        for device, consumed in by_device(allocation).items():
            holders = self.holders.setdefault(device, {})
            if is_taken:
                holders[key] = consumed
            else:
                del holders[key]
            self.doubled.discard(device)
            if len(holders) > 1 and WHOLE in holders.values():
                self.doubled.add(device)
            elif not holders:
                del self.holders[device]
            if where := self.catalog.locate(device):
                self._changed.add(where[0])


def by_device(allocation: Allocation | None) -> dict[DeviceId, Consumed]:
    """What the allocation takes of each device. Two of its requests may share one."""
    found: dict[DeviceId, Consumed] = {}
    for _, device, consumed in allocation.uses if allocation else ():
        if consumed is not None and device in found and consumed != WHOLE:
            found[device] = tuple(sorted((Counter(dict(found[device])) + Counter(dict(consumed))).items()))
        elif consumed is not None:
            found[device] = consumed
    return found
