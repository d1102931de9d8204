"""Joins the ResourceSlices of one pool, and finds the devices in it that a list of selectors matches."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from abreast.api.devices import Device, DeviceClass, DeviceTaintRule, Reach, ResourceSlice

if TYPE_CHECKING:
    from abreast.placement.devices.cel import Selector

_MAX_REMEMBERED = 256

T = TypeVar("T", bound=Hashable)


class Match(NamedTuple):
    positions: tuple[int, ...] = ()  # in `Pool.devices`
    failure: str | None = None  # a selector reads something that one of the devices lacks
    objection: str | None = None  # why Abreast can't tell what kube-scheduler would do


class Pool:
    def __init__(
        self, slices: Collection[ResourceSlice], rules: Collection[DeviceTaintRule], classes: Mapping[str, DeviceClass]
    ) -> None:
        """A pool that its driver is rewriting, or that names a device twice, has no devices."""
        generation = max(each.generation for each in slices)
        newest = sorted((each for each in slices if each.generation == generation), key=lambda each: each.name)
        devices = [_tainted(device, rules, classes) for each in newest for device in each.devices]
        self.counters = {name: amount for each in newest for name, amount in each.counters.items()}
        is_valid = len({each.id for each in devices}) == len(devices) and len(newest) == newest[0].of
        is_valid = is_valid and all(name in self.counters for each in devices for name, _ in each.counters)
        self.devices: Sequence[Device] = devices if is_valid else []
        self.incomplete_on: frozenset[Reach] | tuple[()] = ()  # the nodes on which nobody knows what `All` means
        if not is_valid:
            self.incomplete_on = frozenset(
                {each.reach for each in devices} | {each.reach for each in newest if each.reach}
            )
        nodes = {each.node for each in self.devices} | {node for node, _ in self.incomplete_on}
        self.node = nodes.pop() if len(nodes) == 1 else ""  # empty unless one node has all its devices
        sizes = tuple((each.counters, each.shareable, each.taints, *each.capacity.items()) for each in self.devices)
        # All that bears on an allocation, but for the attributes.
        self.form: Hashable = _shared((is_valid, tuple(self.counters.items()), sizes))
        self._matches: dict[tuple[str, ...], Match] = {}

    def matching(self, selectors: tuple[str, ...]) -> Match:
        if selectors not in self._matches:
            if len(self._matches) > _MAX_REMEMBERED:
                self._matches.clear()
            self._matches[selectors] = _shared(self._match(selectors))
        return self._matches[selectors]

    def _match(self, texts: tuple[str, ...]) -> Match:
        positions, failure = list(range(len(self.devices))), None
        for text in texts if positions else ():
            selector = selector_of(text)
            answers = [selector.matches(self.devices[at]) for at in positions]
            if selector.objection:
                return Match(objection=f"a device selector that Abreast can't evaluate ({selector.objection})")
            failure = text if None in answers else failure
            positions = [at for at, answer in zip(positions, answers, strict=True) if answer]
        unread = next(filter(None, (self.devices[at].unread for at in positions)), None)
        return Match(tuple(positions), failure, unread and f"a claim for a device with {unread}")


@lru_cache(maxsize=1024)
def selector_of(text: str) -> "Selector":
    from abreast.placement.devices.cel import Selector  # a cluster without DRA is spared the library's time and memory

    return Selector(text)


@lru_cache(maxsize=1024)
def _shared(value: T) -> T:
    return value


def _tainted(device: Device, rules: Collection[DeviceTaintRule], classes: Mapping[str, DeviceClass]) -> Device:
    added = tuple(taint for rule in rules if _selects(rule, device, classes) for taint in rule.taints)
    return replace(device, taints=device.taints + added) if added else device


def _selects(rule: DeviceTaintRule, device: Device, classes: Mapping[str, DeviceClass]) -> bool:
    """An expression that Abreast can't evaluate counts as true, so that no pod gets a device that may be tainted."""
    if not rule.may_select(device.id) or (rule.device_class and rule.device_class not in classes):
        return False
    texts = (classes[rule.device_class].selectors if rule.device_class else ()) + rule.expressions
    return all(each.matches(device) or each.objection for each in map(selector_of, texts))
