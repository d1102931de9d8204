"""The cluster's devices, by node, and how many of them each DeviceClass has."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from abreast.api.devices import CLASS_PREFIX, Device, DeviceClass, DeviceId, DeviceTaintRule, ResourceSlice
from abreast.api.resource_claim import Allocation, ClaimSpec, DeviceRequest
from abreast.placement.devices.pools import Pool

SHARED = ""  # in place of a node's name: the devices of the pools that several nodes reach
UNCOUNTED = 1_000_000
_MAX_WATCHED = 256

PoolName = tuple[str, str]


class DeviceList:
    """The devices of some pools, in a fixed order. A device is known by its position here."""

    def __init__(self, pools: Iterable[Pool] = ()) -> None:
        self.devices: list[Device] = []
        self.pools: list[tuple[int, Pool]] = []  # each with the position of its first device
        self.latest: tuple[object, Allocation] | None = None  # the last picks that a plan made here, as an allocation
        for pool in pools:
            self.pools.append((len(self.devices), pool))
            self.devices += pool.devices

    @cached_property
    def positions(self) -> dict[DeviceId, int]:
        return {each.id: position for position, each in enumerate(self.devices)}


class Catalog:
    def __init__(self) -> None:
        self.version = 0  # rises with every change
        self.classes: Mapping[str, DeviceClass] = {}
        self.class_of: dict[str, str] = {}  # each name under which a class's devices can be requested, to that class
        self.resource_of: dict[str, str] = {}  # each class, to the name under which its devices are counted
        self.counts: dict[str, Counter[str]] = {}  # by node or SHARED, and then by class
        self.totals: Counter[str] = Counter()  # by class
        # The classes that no count by node can bound, since their devices are shared or can't be read.
        self.uncountable: Counter[str] = Counter()
        self._sizes: Counter[tuple[str, int]] = Counter()  # by class and number: the nodes that have so many of it
        self._rules: Collection[DeviceTaintRule] = ()
        self._slices: defaultdict[PoolName, dict[str, ResourceSlice]] = defaultdict(dict)
        self._pools: dict[PoolName, Pool] = {}
        self._on: defaultdict[str, dict[PoolName, Pool]] = defaultdict(dict)
        self._lists: dict[str, DeviceList] = {}
        self._objections: dict[tuple[str, ...], str | None] = {}  # by the selectors that some member has asked about
        self.objections_version = 0

    def put_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> set[str]:
        """Returns the nodes whose devices have changed."""
        if old:
            del self._slices[old.pool][old.uid]
        if new:
            self._slices[new.pool][new.uid] = new
        return {node for each in {old and old.pool, new and new.pool} if each for node in self._rebuild(each)}

    def put_rules(self, rules: Collection[DeviceTaintRule], changed: Collection[DeviceTaintRule]) -> None:
        self._rules = rules
        for name, pool in list(self._pools.items()):
            if any(rule.may_select(device.id) for rule in changed for device in pool.devices):
                self._rebuild(name)

    def put_classes(self, classes: Collection[DeviceClass]) -> None:
        self.classes = {each.name: each for each in classes}
        self.class_of = {CLASS_PREFIX + name: name for name in self.classes}
        # Of two classes with one extended resource, Kubernetes takes the newer, and then the first by name.
        for each in sorted(sorted(classes, key=lambda each: each.name, reverse=True), key=lambda each: each.created):
            self.class_of |= {each.extended_resource: each.name} if each.extended_resource else {}
        self.resource_of = {name: resource for resource, name in self.class_of.items()}
        self.counts, self.totals, self.uncountable, self._sizes = {}, Counter(), Counter(), Counter()
        self.version += 1
        for pool in self._pools.values():
            self._count(pool, 1)
        self.put_rules(self._rules, [each for each in self._rules if each.device_class])

    def sizes(self) -> dict[str, tuple[int, int]]:
        """By class: the fewest and the most of its devices that a node has, among those that have any."""
        found: dict[str, tuple[int, int]] = {}
        for name, number in +self._sizes:
            if number:
                fewest, most = found.get(name, (number, number))
                found[name] = min(fewest, number), max(most, number)
        return found

    def on(self, node: str) -> DeviceList:
        if node not in self._lists:
            self._lists[node] = DeviceList(pool for _, pool in sorted(self._on.get(node, {}).items()))
        return self._lists[node]

    def locate(self, device: DeviceId) -> tuple[str, int] | None:
        """The node, or SHARED, and the position in its list."""
        if (pool := self._pools.get(device[:2])) is None:
            return None
        position = self.on(pool.node).positions.get(device)
        return None if position is None else (pool.node, position)

    def selectors_of(self, request: DeviceRequest) -> tuple[str, ...]:
        return self.classes[request.device_class].selectors + request.selectors

    def objection(self, spec: ClaimSpec) -> str | None:
        """Describes what keeps Abreast from allocating such a claim itself. Its classes must exist."""
        if spec.unread:
            return f"a resource claim with {spec.unread}"
        return next(filter(None, self._objections_to(spec)), None)

    def _objections_to(self, spec: ClaimSpec) -> Iterator[str | None]:
        for selectors in (self.selectors_of(each) for choices in spec.requests for each in choices):
            if selectors not in self._objections:
                if len(self._objections) > _MAX_WATCHED:
                    del self._objections[next(iter(self._objections))]
                found = (pool.matching(selectors).objection for pool in self._pools.values())
                self._objections[selectors] = next(filter(None, found), None)
            yield self._objections[selectors]

    def _rebuild(self, name: PoolName) -> set[str]:
        self.version += 1
        old = self._pools.pop(name, None)
        new = Pool(self._slices[name].values(), self._rules, self.classes) if self._slices[name] else None
        if old:
            self._count(old, -1)
            del self._on[old.node][name]
        if new:
            self._pools[name] = self._on[new.node][name] = new
            self._count(new, 1)
        else:
            del self._slices[name]
        pools = [each for each in (old, new) if each]
        for selectors, known in list(self._objections.items()):
            is_kept = new is not None and known == new.matching(selectors).objection
            if not is_kept and any(pool.matching(selectors).objection for pool in pools):
                del self._objections[selectors]
                self.objections_version += 1
        for pool in pools:
            self._lists.pop(pool.node, None)
        return {pool.node for pool in pools}

    def _count(self, pool: Pool, sign: int) -> None:
        counts = self.counts.setdefault(pool.node, Counter())
        for name, each in self.classes.items():
            match = pool.matching(each.selectors)
            number = UNCOUNTED if match.objection else len(match.positions)
            self._sizes[name, counts[name]] -= 1
            counts[name] += sign * number
            self._sizes[name, counts[name]] += 1
            self.totals[name] += sign * number
            if number and (
                match.objection or not pool.node or any(pool.devices[at].shareable for at in match.positions)
            ):
                self.uncountable[name] += sign
