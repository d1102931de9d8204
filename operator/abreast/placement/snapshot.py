"""The cluster as the planner sees it, with an undo log so that placements can be tried and rolled back."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from abreast.api.affinity import Namespaces
from abreast.api.pod import Member, Pod
from abreast.api.quantity import Amounts
from abreast.api.slot import Slot
from abreast.api.storage import Storage
from abreast.placement.devices.inventory import Inventory
from abreast.placement.nodes import Ints, NodeTable
from abreast.placement.residents import Resident, Residents, Standing, Tag


class View(Protocol):
    """State derived from the resident pods. The snapshot updates it as pods are added, removed or rolled back."""

    def apply(self, resident: Resident, row: int, sign: int) -> None: ...


Room = Slot  # the first release's name, which plugins may import
V = TypeVar("V", bound=View)
T = TypeVar("T")


class Checkpoint(NamedTuple):
    """A position in the undo log."""

    charges: int
    moves: int


@dataclass
class Snapshot:
    """The cluster's state for one plan.

    `used` is the planner's own copy. The rest is shared with the cache, and must only be read.
    """

    nodes: NodeTable
    used: Ints  # by node and resource: the requests of every bound pod, hold and reservation
    residents: Residents = field(default_factory=Residents)
    storage: Storage = field(default_factory=Storage)
    namespaces: Namespaces = field(default_factory=dict)
    recent: Mapping[str, int] = field(default_factory=dict)  # how many of the latest bindings each node got
    hypothetical: bool = False  # set by `emptied`, whose result tells "does not fit now" from "never fits"
    lasting: Ints | None = None  # the part of `used` that pods outside any gang will never give back
    peers: Sequence[Member] = ()  # one member of each shape in the gang that is being placed
    devices: Inventory = field(default_factory=Inventory)
    devices_in_use: bool = True  # false if every device counts as free
    in_claims: Ints | None = None  # like `used`, for the devices of ResourceClaims that are no pod's own
    has_unschedulable_pods: bool = False  # outside any gang; they would take room as soon as its hold is lifted

    @property
    def all_used(self) -> Ints:
        """How busy the nodes are. Whether a pod fits goes by `used`, and by the filter DynamicResources."""
        return self.used if self.in_claims is None else self.used + self.in_claims

    def __post_init__(self) -> None:
        self._charges: list[tuple[Ints | int, Ints]] = []
        self._moves: list[_Move] = []
        self._views: dict[Hashable, tuple[Any, int]] = {}
        self._memos: dict[Hashable, Any] = {}
        self._newcomers: dict[int, Pod] = {}
        self._moves_seen = 0  # by `newcomers`

    def emptied(self) -> "Snapshot":
        """The same nodes and storage, with no pods."""
        empty = np.zeros_like(self.used)
        kept: dict[str, Any] = {"storage": self.storage, "namespaces": self.namespaces, "devices": self.devices}
        return Snapshot(self.nodes, empty, hypothetical=True, devices_in_use=False, **kept)

    def settled(self) -> "Snapshot":
        """A snapshot with the usage that remains once all gangs, and all pods that end by themselves, are gone."""
        used = np.zeros_like(self.used) if self.lasting is None else np.copy(self.lasting)
        return Snapshot(
            self.nodes, used, self.residents, self.storage, self.namespaces, devices=self.devices, devices_in_use=False
        )

    def free(self, resource: str, priority: int) -> Ints:
        """How much of the resource is free on each node for a pod of this priority, allowing for nominated pods."""
        column = self.nodes.columns.get(resource)
        if column is None:
            return np.zeros(len(self.nodes), dtype=np.int64)
        free: Ints = self.nodes.allocatable[:, column] - self.used[:, column]
        if self.residents.tagged("nominated"):
            free -= self.memo(("nominated", priority), lambda: self._nominated(priority))[:, column]
        return np.maximum(free, 0, out=free)

    def is_overfull(self, node: str, requests: Amounts | None = None) -> bool:
        """With `requests`, only those resources count, as for kube-scheduler when it checks that pod."""
        if (row := self.nodes.rows.get(node)) is None:
            return False
        over = self.used[row] > self.nodes.allocatable[row]
        return bool((over if requests is None else over[self.nodes.vector(requests) > 0]).any())

    def memo(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """Caches a value for the life of the snapshot. Use it only for values that placing pods does not change."""
        if key not in self._memos:
            self._memos[key] = work_out()
        value: T = self._memos[key]
        return value

    def view(self, key: Hashable, make: Callable[[], V], tags: Iterable[Tag]) -> V:
        """The up-to-date `View` for `key`, created with `make` on first use.

        The view is given the existing residents that have one of `tags`, and every resident added or removed since.
        """
        if key not in self._views:
            made = make()
            self._apply(made, {each.pod.uid: each for tag in tags for each in self.residents.tagged(*tag)}.values(), 1)
            self._views[key] = made, 0
        view: V = self._views[key][0]
        for move in self._moves[self._views[key][1] :]:
            self._apply(view, move.residents, move.sign)
        self._views[key] = view, len(self._moves)
        return view

    def census(self, key: Hashable, matches: Callable[[Pod], bool], tags: Iterable[Tag], priority: int) -> Ints:
        """How many matching pods each node has: one row of counts for each `Standing`."""
        return self.view((key, priority), lambda: _Census(len(self.nodes), matches, priority), tags).counts

    def newcomers(self) -> list[Pod]:
        """The pods added since the snapshot was taken that have a footprint: host ports, volumes or affinity rules.

        It has one for each footprint, and keeps it after an undo. Extra pods are safe: they only cause extra checks.
        """
        moves = (each for each in self._moves[self._moves_seen :] if each.are_new)
        added = {id(each.pod.footprint): each.pod for move in moves for each in move.residents}
        self._newcomers = {key: pod for key, pod in added.items() if any(pod.footprint)} | self._newcomers
        self._moves_seen = len(self._moves)
        return list(self._newcomers.values())

    def move(self, residents: Iterable[Resident], sign: int = 1) -> None:
        """Adds residents, or removes them if `sign` is -1.

        Their requests are charged separately, with `charge`, since a reservation may have no pod.
        """
        self.move_lazily(list(residents), sign, are_new=sign > 0)

    def move_lazily(self, residents: Iterable[Resident], sign: int, *, are_new: bool) -> None:
        """Like `move`, but reads `residents` only if a plugin asks, which for most gangs none does.

        Unless they `are_new`, they are among the snapshot's own `residents`.
        """
        self._moves.append(_Move(residents, sign, are_new))

    def charge(self, rooms: Counter[Slot], sign: int = 1) -> None:
        """Adds the slots' requests to `used`, or subtracts them if `sign` is -1."""
        self.charge_each(rooms.items(), sign)

    def charge_each(self, counts: Iterable[tuple[Slot, int]], sign: int) -> None:
        """Like `charge`, but a slot may come more than once."""
        rows = self.nodes.rows
        if known := [(rows[node], requests, n * sign) for (node, requests), n in counts if node in rows]:
            self.charge_rows(*zip(*known, strict=True))

    def charge_rows(self, rows: Sequence[int], requests: Sequence[Amounts], counts: Sequence[int] = (1,)) -> None:
        if len(rows) == 1:  # NumPy takes several times as long over a list of one
            self._charges.append((rows[0], change := self.nodes.vector(requests[0]) * counts[0]))
            self.used[rows[0]] += change
        elif rows:
            self.add(np.array(rows, dtype=np.int64), self.nodes.vectors(requests) * np.array(counts)[:, None])

    def add(self, rows: Ints, amounts: Ints) -> None:
        """Adds to these rows of `used`."""
        self._charges.append((rows, amounts))
        np.add.at(self.used, rows, amounts)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(len(self._charges), len(self._moves))

    def keep_charges(self) -> None:
        """Makes the charges so far final, for a snapshot that lives long."""
        self._charges.clear()

    def undo(self, checkpoint: Checkpoint) -> None:
        while len(self._charges) > checkpoint.charges:
            rows, change = self._charges.pop()
            if isinstance(rows, np.ndarray):
                np.subtract.at(self.used, rows, change)
            else:
                self.used[rows] -= change
        for key, (view, seen) in self._views.items():
            if seen > checkpoint.moves:
                for move in reversed(self._moves[checkpoint.moves : seen]):
                    self._apply(view, reversed(move.residents), -move.sign)
                self._views[key] = view, checkpoint.moves
        del self._moves[checkpoint.moves :]
        self._moves_seen = min(self._moves_seen, checkpoint.moves)

    def _apply(self, view: View, residents: Iterable[Resident], sign: int) -> None:
        rows = self.nodes.rows
        for each in residents:
            if each.node in rows:
                view.apply(each, rows[each.node], sign)

    def _nominated(self, priority: int) -> Ints:
        taken = np.zeros_like(self.used)
        for resident in self.residents.tagged("nominated"):
            if resident.concerns(priority) and resident.node in self.nodes.rows:
                taken[self.nodes.rows[resident.node]] += self.nodes.vector(resident.pod.requests)
        return taken


class _Move:
    def __init__(self, residents: Iterable[Resident], sign: int, are_new: bool) -> None:
        self._unread, self.sign, self.are_new = residents, sign, are_new

    @cached_property
    def residents(self) -> list[Resident]:
        return list(self._unread)


class _Census:
    def __init__(self, size: int, matches: Callable[[Pod], bool], priority: int) -> None:
        self.counts: Ints = np.zeros((len(Standing), size), dtype=np.int64)
        self._matches, self._priority = matches, priority

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        if resident.concerns(self._priority) and self._matches(resident.pod):
            self.counts[resident.standing, row] += sign
