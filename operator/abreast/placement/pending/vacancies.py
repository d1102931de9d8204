"""Quick counts of the room that a `Need` could use. They go by resources and nodes' rules, and never count too few."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from abreast.api.quantity import Amounts
from abreast.api.selectors import Selector, equalities
from abreast.api.shape import Shape
from abreast.api.slot import Slot
from abreast.placement.backlog import Need
from abreast.placement.flavors import has_devices
from abreast.placement.nodes import Ints, Mask
from abreast.placement.plugins.node_rules import untolerated
from abreast.placement.session import Session

_MOST_DRAINED_SETS = 16


class QueueNodes(NamedTuple):
    """How a queue and its ancestors narrow the nodes."""

    selector: Selector
    flavors: tuple[str, ...] | None


def nodes_of_queue(session: Session, queue: str) -> QueueNodes:
    if (key := ("nodes of", queue)) not in session.remembered:
        listed, lineage = session.tree.listed_flavors(queue), session.tree.lineage(queue)
        selector = tuple(each for _, spec in lineage for each in equalities(spec.node_selector))
        session.remembered[key] = QueueNodes(selector, None if listed is None else tuple(listed))
    found: QueueNodes = session.remembered[key]
    return found


def flavors_of(session: Session, need: Need, within: QueueNodes, *, for_devices: bool = False) -> list[str]:
    """Members without devices may also go to nodes of no flavor."""
    lists = [each for each in (need.flavors or None, within.flavors) if each is not None]
    return [name for name in session.scopes.flavors if not (name or for_devices) or all(name in each for each in lists)]


def usable_nodes(session: Session, shape: Shape, need: Need, within: QueueNodes) -> Mask:
    if (key := ("usable", shape, need.flavors, within)) not in session.remembered:
        nodes, flavors = session.nodes, flavors_of(session, need, within, for_devices=has_devices(shape))
        added = (each for name in flavors for each in session.flavors.tolerations(name))
        tolerant = replace(shape, tolerations=(*shape.tolerations, *added))
        mask = nodes.selected((*shape.node_selector, *within.selector)) & nodes.matching(shape.node_terms)
        for _, carriers in untolerated(nodes, tolerant):
            mask &= ~carriers
        if session.scopes.flavors:
            mask &= reduce(np.logical_or, (session.scopes.flavors[name] for name in flavors), ~nodes.everywhere())
        session.remembered[key] = mask & (nodes.allocatable >= nodes.vector(shape.requests)).all(axis=1)
    found: Mask = session.remembered[key]
    return found


class Undrained:
    """The nodes that no draining gang could use. The answers are kept from plan to plan while those stay the same."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._taken = reduce(np.logical_or, (each.eligible for each in session.drains), ~session.nodes.everywhere())
        known: dict[bytes, dict[Hashable, bool]] = session.remembered.setdefault("undrained", {})
        if (nodes := np.packbits(self._taken).tobytes()) not in known and len(known) > _MOST_DRAINED_SETS:
            known.clear()
        self._answers = known.setdefault(nodes, {})

    def has_nodes(self, need: Need, within: QueueNodes) -> bool:
        """Whether enough members have a flavor in which all of their nodes are among them."""
        if (answer := self._answers.get((need, within))) is None:
            members = sum(count for shape, count in need.parts if self._has_flavor(shape, need, within))
            answer = self._answers[need, within] = members >= need.size
        return answer

    def _has_flavor(self, shape: Shape, need: Need, within: QueueNodes) -> bool:
        if (key := (shape, need.flavors, within)) not in self._answers:
            usable = usable_nodes(self._session, shape, need, within)
            masks = [usable & each for each in self._session.scopes.flavors.values()] or [usable]
            self._answers[key] = any(each.any() and not (each & self._taken).any() for each in masks)
        return self._answers[key]


class Vacancies:
    def __init__(self, session: Session, used: Ints) -> None:
        self._session, self._free = session, session.nodes.allocatable - used
        self._rows: dict[tuple[str, int], Ints] = {}
        self._slots: dict[Amounts, tuple[Ints, Ints]] = {}
        self._of_part: dict[Hashable, tuple[int, int]] = {}

    @staticmethod
    def without(session: Session, taken: Iterable[Counter[Slot]]) -> "Vacancies":
        """As if these slots were free too."""
        snapshot, start = session.snapshot, session.snapshot.checkpoint()
        snapshot.charge_each([each for slots in taken for each in slots.items()], -1)
        found = Vacancies(session, snapshot.used)
        snapshot.undo(start)
        return found

    def freed_at(self, need: Need, within: QueueNodes) -> int | None:
        """The last generation in which room was freed that the gang could use, or `None` if there is too little."""
        members = latest = 0
        for shape, count in need.parts:
            if (key := (id(shape), need.flavors, within)) not in self._of_part:
                rows, slots = self._slots_for(shape.requests)
                if not len(rows):
                    continue
                usable = usable_nodes(self._session, shape, need, within)[rows]
                self._of_part[key] = int(slots[usable].sum()), int(self._freed_at[rows[usable]].max(initial=0))
            fitting, at = self._of_part[key]
            members, latest = members + min(fitting, count), max(latest, at)
        return latest if members >= need.size else None

    def has_freed_room_for_any(self, requests: list[Amounts]) -> bool:
        free = self._free[self._freed_at > 0]
        return any((free >= self._session.nodes.vector(each)).all(axis=1).any() for each in requests)

    @cached_property
    def _freed_at(self) -> Ints:
        nodes, freed = self._session.nodes, self._session.inputs.backlog.freed_at
        generations = np.zeros(len(nodes), dtype=np.int64)
        for name in freed.keys() & nodes.rows.keys():
            generations[nodes.rows[name]] = freed[name]
        return generations

    def _slots_for(self, requests: Amounts) -> tuple[Ints, Ints]:
        """The rows of the nodes that can take such a pod, and how many each can take."""
        if requests not in self._slots:
            columns, rows = self._session.nodes.columns, min(map(self._rows_with, requests), key=len)
            counts = (self._free[rows, columns[name]] // amount for name, amount in requests)
            slots = reduce(np.minimum, counts) if len(rows) else rows
            self._slots[requests] = rows[slots > 0], slots[slots > 0]
        return self._slots[requests]

    def _rows_with(self, request: tuple[str, int]) -> Ints:
        if request not in self._rows:
            column = self._session.nodes.columns.get(request[0])
            self._rows[request] = np.flatnonzero([] if column is None else self._free[:, column] >= request[1])
        return self._rows[request]
