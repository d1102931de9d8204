"""Follows which devices are in use during a plan, as members are placed and victims are taken out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from abreast.api.devices import Device
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.resource_claim import WHOLE, Allocation, Consumed, DeviceUse, WantedClaim
from abreast.api.selectors import NodeTerm, Requirement
from abreast.placement.devices.allocator import GaveUpError, Pick, Usage, allocate, is_free, taken_by
from abreast.placement.devices.catalog import SHARED
from abreast.placement.devices.inventory import GONE, Patterns, by_device
from abreast.placement.devices.layouts import Layouts, NodeClass
from abreast.placement.nodes import Ints, Mask
from abreast.placement.plugin import UNLIMITED
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot

_MOST_A_NODE = 256


@dataclass
class _Claim:
    """A claim that has devices in this plan."""

    allocation: Allocation
    users: set[str]
    parts: list[tuple[str, Usage]]  # by node, or SHARED


@dataclass(frozen=True)
class DeviceFit:
    """How many pods with some claims each node has the devices for."""

    counts: Ints
    failure: tuple[Mask, str] | None  # the nodes on which a selector fails, and that selector
    undecided: Mask
    is_coupled: bool  # placing one pod may take devices that other nodes reach
    most: int  # if `is_coupled`, a bound on how many all nodes can take together


class DeviceUsage:
    """A snapshot's view. A claim keeps its devices while one of the pods that use it is in the snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._inventory, self._nodes = snapshot.devices, snapshot.nodes
        self._catalog, self._is_empty = snapshot.devices.catalog, not snapshot.devices_in_use
        self._patterns: Patterns
        self._patterns, self._by_row, shared = self._inventory.in_use(self._nodes)
        self._shared: dict[int, list[Consumed]] = {}
        self._claims: dict[Key, _Claim | None] = {}  # those that this plan has changed; `None` if it has no devices
        self._planned: dict[str, list[Key]] = {}  # by pod: the claims that this plan has given it
        self._layouts: dict[tuple[int, ...], tuple[Sequence[WantedClaim], Layouts]] = {}
        self.preferred: dict[Key, Allocation] = {}  # what this plan has decided
        if self._is_empty:
            self._by_row[:] = 0
            return
        self._charge([(SHARED, shared)], 1)
        promised = [each for each in snapshot.residents.tagged("claims") if each.node in self._nodes.rows]
        for pod, node, _ in sorted(promised, key=lambda each: each.pod.uid):
            if isinstance(pod, Member) and pod.gated:
                self._give_preferred(pod, self._nodes.rows[node])
        for pod, node, _ in promised:
            # kube-scheduler is about to allocate for a released pod's extended resource.
            if isinstance(pod, Member) and not pod.gated and pod.uid not in self._inventory.claims_of:
                self._give(pod, self._nodes.rows[node])

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        pod = resident.pod
        if sign < 0:
            self.leave(pod.uid)
        elif not self.come_back(pod.uid) and isinstance(pod, Member) and pod.shape.claims and not pod.node:
            self._give(pod, row)

    def leave(self, user: str) -> None:
        for key in self._planned.pop(user, None) or self._committed_to(user):
            if claim := self._claim(key):
                claim.users.discard(user)
                if not claim.users:
                    self._charge(claim.parts, -1)
                    self._claims[key] = None

    def come_back(self, user: str) -> bool:
        """Gives a user its committed claims again, and returns whether it has any."""
        keys = self._committed_to(user)
        for key in keys:
            self._join(key, user, self._inventory.committed[key].allocation)
        return bool(keys)

    def allocation_of(self, key: Key) -> Allocation | None:
        claim = self._claim(key)
        return claim.allocation if claim else None

    def users_of(self, key: Key) -> Collection[str]:
        claim = self._claim(key)
        return claim.users if claim else ()

    def mismatch(self, claims: Sequence[WantedClaim], nodes: Mask) -> str | None:
        """What keeps all these nodes from meeting the claims even when idle, if anything does."""
        layouts = self._layouts_for(claims)
        classes = [layouts.classes[number] for number in np.unique(layouts.class_of[nodes]).tolist()]
        if any(_count(each, ()) for each in classes):
            return None
        if not any(all(each.layout.requests) for each in classes):
            return "the class, the selectors and the tolerations"
        attributes = dict.fromkeys(each.attribute for claim in claims for each in claim.spec.constraints)
        return f"the constraint on {' and '.join(attributes)}" if attributes else "all the requests"

    def room(self, claims: Sequence[WantedClaim]) -> DeviceFit:
        """A claim that members share is counted as if each needed its own, so one member is all that it shows."""
        layouts, size = self._layouts_for(claims), len(self._patterns.usages)
        codes, inverse = np.unique(layouts.class_of * size + self._by_row, return_inverse=True)
        counts = np.zeros(len(codes), dtype=np.int64)
        for at, code in enumerate(codes.tolist()):
            node_class = layouts.classes[code // size]
            counts[at] = 0 if node_class.failure else _count(node_class, self._usage(node_class, code % size))
        present = [layouts.classes[number] for number in np.unique(codes // size).tolist()]
        failing = np.array([each.failure is not None for each in layouts.classes], dtype=np.bool_)[layouts.class_of]
        selector = next(filter(None, (each.failure for each in present)), None)
        is_coupled = any(each.shared for each in present)
        return DeviceFit(
            np.maximum(counts, 0)[inverse],
            (failing, selector) if selector else None,
            (counts < 0)[inverse],
            is_coupled,
            self._most(present) if is_coupled else UNLIMITED,
        )

    def _most(self, classes: list[NodeClass]) -> int:
        """Counts the free devices for each request that only whole shared devices can meet."""
        most = UNLIMITED
        for number in range(min(len(each.layout.requests) for each in classes)):
            free, fewest = set[int](), UNLIMITED
            for layout, shared, _ in classes:
                first = len(layout.takes) - len(shared)
                for each in layout.requests[number]:
                    is_plain = all(at >= first and consumed == WHOLE for at, consumed, _ in each.options)
                    fewest = min(fewest, (each.number or len(each.options)) if is_plain else 0)
                    free.update(shared[at - first] for at, _, _ in each.options if at >= first)
            if fewest and len({len(each.layout.requests) for each in classes}) == 1:
                most = min(most, sum(not self._shared.get(at) for at in free) // fewest)
        return most

    def _committed_to(self, user: str) -> Sequence[Key]:
        return () if self._is_empty else sorted(self._inventory.claims_of.get(user, ()))

    def _claim(self, key: Key) -> _Claim | None:
        if key not in self._claims and not self._is_empty and (known := self._inventory.committed.get(key)):
            self._claims[key] = _Claim(known.allocation, set(known.users), self._parts(known.allocation))
        return self._claims.get(key)

    def _join(self, key: Key, user: str, allocation: Allocation, parts: list[tuple[str, Usage]] | None = None) -> None:
        if (claim := self._claim(key)) is None:
            claim = self._claims[key] = _Claim(allocation, set(), self._parts(allocation) if parts is None else parts)
            self._charge(claim.parts, 1)
        claim.users.add(user)

    def _give(self, pod: Member, row: int) -> None:
        """Gives the member's claims devices on this node. If it lacks them, as while victims run, they get none."""
        missing = self._give_preferred(pod, row)
        if missing and (picks := self._allocate(missing, row)) is None and len(missing) < len(pod.shape.claims):
            self.leave(pod.uid)  # the devices that it preferred may be in its own way
            missing = self._give_preferred(pod, row, only_shared=True)
            picks = self._allocate(missing, row)
        if not missing or picks is None:
            return
        node, node_class = self._nodes.names[row], self._class_at(missing, row)
        for number, claim in enumerate(missing):
            its, usage = _of_claim(picks, number)
            self._planned.setdefault(pod.uid, []).append(key := pod.key_of(claim))
            parts = None if node_class.shared or usage is None else [(node, usage)]
            self._join(key, pod.uid, self._allocation(its, node, node_class), parts)

    def _allocation(self, picks: tuple[Pick, ...], node: str, node_class: NodeClass) -> Allocation:
        """A node is mostly asked for the same again, and making each anew would keep the garbage collector busy."""
        here = self._catalog.on(node)
        if here.latest and here.latest[0] == picks and not node_class.shared:
            return here.latest[1]
        own, shared = here.devices, self._catalog.on(SHARED).devices
        devices = [own[at] if at < len(own) else shared[node_class.shared[at - len(own)]] for _, _, at, _ in picks]
        uses = [DeviceUse(pick.request, each.id, pick.consumed) for pick, each in zip(picks, devices, strict=True)]
        allocation = Allocation(tuple(uses), _reach(devices, node))
        if not node_class.shared:
            here.latest = picks, allocation
        return allocation

    def _give_preferred(self, pod: Member, row: int, *, only_shared: bool = False) -> Sequence[WantedClaim]:
        """Gives the member the devices that its claims have or had, where it can use them. Returns the other claims."""
        inventory, missing = self._inventory, []
        for claim in pod.shape.claims:
            key = pod.key_of(claim)
            allocation = self.allocation_of(key)
            if allocation is None and not (self._is_empty or only_shared):
                earlier = (each.get(key) for each in (self.preferred, inventory.held, inventory.assumed))
                allocation = next((each for each in earlier if each and self._is_usable(claim, each, row)), None)
            if allocation is None:
                missing.append(claim)
            else:
                self._planned.setdefault(pod.uid, []).append(key)
                self._join(key, pod.uid, allocation)
        return missing

    def _is_usable(self, claim: WantedClaim, allocation: Allocation, row: int) -> bool:
        """Whether the claim could be given exactly these devices now."""
        node, node_class = self._nodes.names[row], self._class_at([claim], row)
        first = len(node_class.layout.takes) - len(node_class.shared)
        allowed = {
            (each.name, *option[:2])
            for choices in node_class.layout.requests
            for each in choices
            for option in each.options
        }
        wanted = []
        for request, device, consumed in allocation.uses:
            home, at = self._catalog.locate(device) or (None, 0)
            if home == SHARED and at in node_class.shared:
                at = first + node_class.shared.index(at)
            elif home != node:
                return False
            if (request, at, consumed) not in allowed:
                return False
            wanted += [] if consumed is None else [(at, consumed)]
        pins = (each.values for term in allocation.node_terms for each in term.fields if each.operator == "In")
        usage = self._usage(node_class, int(self._by_row[row]))
        return all(node in each for each in pins) and is_free(node_class.layout, usage, tuple(wanted))

    def _allocate(self, claims: Sequence[WantedClaim], row: int) -> tuple[Pick, ...] | None:
        node_class = self._class_at(claims, row)
        try:
            return allocate(node_class.layout, self._usage(node_class, int(self._by_row[row])))
        except GaveUpError:
            return None

    def _class_at(self, claims: Sequence[WantedClaim], row: int) -> NodeClass:
        layouts = self._layouts_for(claims)
        found: NodeClass = layouts.classes[layouts.class_of[row]]
        return found

    def _layouts_for(self, claims: Sequence[WantedClaim]) -> Layouts:
        if (key := tuple(map(id, claims))) not in self._layouts:  # the claims are kept, so that their ids stay theirs
            specs = tuple((each.spec, each.extended) for each in claims)
            self._layouts[key] = claims, self._inventory.layouts(specs, self._nodes)
        return self._layouts[key][1]

    def _usage(self, node_class: NodeClass, pattern: int) -> Usage:
        own, first = self._patterns.usages[pattern], len(node_class.layout.takes) - len(node_class.shared)
        if not node_class.shared:
            return own
        shared = enumerate(node_class.shared, first)
        return own + tuple((at, each) for at, position in shared for each in sorted(self._shared.get(position, ())))

    def _parts(self, allocation: Allocation) -> list[tuple[str, Usage]]:
        by_home: dict[str, list[tuple[int, Consumed]]] = {}
        for device, consumed in by_device(allocation).items():
            if where := self._catalog.locate(device):
                by_home.setdefault(where[0], []).append((where[1], consumed))
        return [(home, tuple(sorted(each))) for home, each in by_home.items()]

    def _charge(self, parts: list[tuple[str, Usage]], sign: int) -> None:
        for home, usage in parts:
            if (row := self._nodes.rows.get(home)) is not None:
                self._by_row[row] = self._patterns.changed(int(self._by_row[row]), usage, sign)
            for position, consumed in usage if home == SHARED else ():
                uses = self._shared.setdefault(position, [])
                (uses.append if sign > 0 else uses.remove)(consumed)


def device_usage(snapshot: Snapshot) -> DeviceUsage:
    return snapshot.view("devices", lambda: DeviceUsage(snapshot), ())


def planned_allocations(
    snapshot: Snapshot, members: Sequence[Member], nodes: Mapping[str, str]
) -> dict[Key, Allocation]:
    """The devices of the members' claims. A member whose devices victims still have is left out."""
    by_uid, start = {pod.uid: pod for pod in members if pod.shape.claims}, snapshot.checkpoint()
    residents = [Resident(by_uid[uid], node, Standing.PLANNED) for uid, node in nodes.items() if uid in by_uid]
    snapshot.move(residents)
    usage = device_usage(snapshot)
    keys = (pod.key_of(claim) for pod in by_uid.values() if pod.uid in nodes for claim in pod.shape.claims)
    found = {key: allocation for key in keys if (allocation := usage.allocation_of(key))}
    snapshot.undo(start)
    usage.preferred |= found
    return found


@contextmanager
def ended_claims_freed(snapshot: Snapshot) -> Iterator[None]:
    """Inside the block, the devices of pods that have ended are free, as they will be in a moment."""
    if GONE not in snapshot.devices.claims_of:
        yield
        return
    start = snapshot.checkpoint()
    device_usage(snapshot).leave(GONE)
    try:
        yield
    finally:
        snapshot.undo(start)
        device_usage(snapshot).come_back(GONE)


def _count(node_class: NodeClass, usage: Usage) -> int:
    """How many such pods fit, one after another. It is -1 if not even the first could be decided."""
    for number in range(_MOST_A_NODE):
        try:
            picks = allocate(node_class.layout, usage)
        except GaveUpError:
            return number or -1
        if picks is None:
            return number
        if not (more := taken_by(picks)):
            break
        usage = tuple(sorted(usage + more))
    return UNLIMITED


@lru_cache(maxsize=4096)
def _of_claim(picks: tuple[Pick, ...], claim: int) -> tuple[tuple[Pick, ...], Usage | None]:
    """The picks of one claim, and what they use, unless two of them share a device."""
    its = tuple(each for each in picks if each.claim == claim)
    return its, taken_by(its) if max(Counter(each.position for each in its).values(), default=1) == 1 else None


def _reach(devices: Sequence[Device], node: str) -> tuple[NodeTerm, ...]:
    if any(each.node or each.binds_to_node for each in devices):
        return (NodeTerm(fields=(Requirement("metadata.name", "In", (node,)),)),)
    terms = [term for each in devices for term in each.node_terms]
    labels, fields = (tuple(dict.fromkeys(each for term in terms for each in term[part])) for part in (0, 1))
    return (NodeTerm(labels, fields),) if terms else ()
