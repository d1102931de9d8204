"""Parses what a cluster offers under Dynamic Resource Allocation (DRA): its devices, classes and taint rules."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from abreast.api.objects import Raw, Record, identity
from abreast.api.quantity import parse_milli
from abreast.api.selectors import NodeTerm, Taint, parse_node_term

CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
_BARRING = ("NoSchedule", "NoExecute")
_SCALARS = {"int", "bool", "string", "version"}
# Only kube-scheduler can allocate a device that has one of these fields.
_UNREAD = {"bindingConditions": "binding conditions", "nodeAllocatableResourceMappings": "node resources of its own"}

Attribute = tuple[str, int | bool | str]
"""A type and a value."""
Reach = tuple[str, tuple[NodeTerm, ...]]
"""A node's name or, without one, the terms for the nodes that reach something. No terms means all nodes."""


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Capacity(NamedTuple):
    """How much a device has of something, and how a request for some of it is rounded up. All in thousandths."""

    value: int
    default: int | None = None
    steps: tuple[int, ...] = ()  # the only amounts that it hands out
    least: int | None = None
    most: int | None = None
    step: int | None = None

    def consumed_by(self, wanted: int | None) -> int | None:
        """Returns what a request takes, or `None` if it can't be met."""
        if wanted is None:
            taken = self.value if self.default is None else self.default
        elif self.steps:
            taken = next((each for each in self.steps if each >= wanted), self.value + 1)
        elif self.least is not None:
            above = max(wanted - self.least, 0)
            taken = self.least + (-(-above // self.step) * self.step if self.step else above)
        else:
            taken = wanted
        return taken if taken <= self.value and (self.most is None or taken <= self.most) else None


@dataclass(frozen=True, slots=True)
class Device:
    id: DeviceId
    attributes: Mapping[str, Attribute]  # by DOMAIN/NAME
    capacity: Mapping[str, Capacity]  # by the name that the driver gave, with or without a domain
    counters: tuple[tuple[str, int], ...]  # what it takes of its pool's shared counters, by SET/NAME
    taints: tuple[Taint, ...]
    node: str  # empty if it is not tied to one node
    node_terms: tuple[NodeTerm, ...]  # then the nodes that reach it; none means all
    shareable: bool  # several claims may have it, while its capacity lasts
    binds_to_node: bool
    unread: str | None  # something about it that Abreast can't take into account

    @property
    def reach(self) -> Reach:
        return self.node, self.node_terms

    def full_name(self, name: str) -> str:
        return name if "/" in name else f"{self.id.driver}/{name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceSlice(Record):
    pool: tuple[str, str]  # the driver, and the pool's name
    generation: int
    of: int  # how many slices the pool has in this generation
    devices: tuple[Device, ...]
    reach: Reach | None  # `None` if each device has its own
    counters: Mapping[str, int]  # by SET/NAME


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceClass(Record):
    created: str
    extended_resource: str | None
    selectors: tuple[str, ...]
    config: list[Raw]


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceTaintRule(Record):
    selector: tuple[str | None, ...] | None  # the parts of a `DeviceId`. A missing selector selects nothing
    device_class: str | None  # only Kubernetes 1.33 and 1.34 have this and `expressions`
    expressions: tuple[str, ...]
    taints: tuple[Taint, ...]

    def may_select(self, device: DeviceId) -> bool:
        return self.selector is not None and all(a in (None, b) for a, b in zip(self.selector, device, strict=True))


def parse_selectors(raws: list[Raw] | None) -> tuple[str, ...]:
    """A selector of a future kind becomes an empty expression, which can't be evaluated."""
    return tuple(each.get("cel", {}).get("expression", "") for each in raws or ())


def parse_device_class(raw: Raw) -> DeviceClass:
    spec = raw.get("spec", {})
    return DeviceClass(
        **identity(raw),
        created=raw["metadata"].get("creationTimestamp", ""),
        extended_resource=spec.get("extendedResourceName"),
        selectors=parse_selectors(spec.get("selectors")),
        config=spec.get("config") or [],
    )


def parse_taint_rule(raw: Raw) -> DeviceTaintRule:
    selector = raw["spec"].get("deviceSelector")
    parts = None if selector is None else tuple(map(selector.get, ("driver", "pool", "device")))
    return DeviceTaintRule(
        **identity(raw),
        selector=parts,
        device_class=(selector or {}).get("deviceClassName"),
        expressions=parse_selectors((selector or {}).get("selectors")),
        taints=_taints([raw["spec"]["taint"]]),
    )


def parse_resource_slice(raw: Raw) -> ResourceSlice:
    spec = raw["spec"]
    if "pool" not in spec:  # a dump from an older version of Abreast has only the node
        pool = {"name": raw["metadata"]["name"], "generation": 0, "resourceSliceCount": 1}
        spec = spec | {"driver": "", "pool": pool, "devices": [{"name": "", "attributes": {"": {}}}]}
    sets = spec.get("sharedCounters") or ()
    return ResourceSlice(
        **identity(raw),
        pool=(sys.intern(spec["driver"]), spec["pool"]["name"]),
        generation=spec["pool"].get("generation", 0),
        of=spec["pool"]["resourceSliceCount"],
        devices=tuple(_device(each, spec) for each in spec.get("devices") or ()),
        reach=None if spec.get("perDeviceNodeSelection") else _reach(spec),
        counters=dict(pair for each in sets for pair in _counters(each["name"], each)),
    )


def _device(raw: Raw, spec: Raw) -> Device:
    driver = sys.intern(spec["driver"])
    node, node_terms = _reach(raw if spec.get("perDeviceNodeSelection") else spec)
    attributes, unread = {}, next((words for field, words in _UNREAD.items() if raw.get(field)), None)
    for name, stated in (raw.get("attributes") or {}).items():
        if stated.keys() & _SCALARS:
            ((kind, value),) = stated.items()
            attributes[sys.intern(name if "/" in name else f"{driver}/{name}")] = sys.intern(kind), value
        else:
            unread = "an attribute of an unknown type"
    consumed = raw.get("consumesCounters") or ()
    return Device(
        id=DeviceId(driver, spec["pool"]["name"], sys.intern(raw["name"])),
        attributes=attributes,
        capacity={sys.intern(name): _capacity(each) for name, each in (raw.get("capacity") or {}).items()},
        counters=tuple(pair for each in consumed for pair in _counters(each["counterSet"], each)),
        taints=_taints(raw.get("taints") or []),
        node=node,
        node_terms=node_terms,
        shareable=bool(raw.get("allowMultipleAllocations")),
        binds_to_node=bool(raw.get("bindsToNode")),
        unread=unread,
    )


def _reach(raw: Raw) -> Reach:
    terms = raw.get("nodeSelector", {}).get("nodeSelectorTerms") or ()
    return raw.get("nodeName") or "", tuple(map(parse_node_term, terms))


def _capacity(raw: Raw) -> Capacity:
    policy = raw.get("requestPolicy") or {}
    bounds = policy.get("validRange") or {}
    default, least, most, step = (
        None if each is None else parse_milli(each)
        for each in (policy.get("default"), *map(bounds.get, ("min", "max", "step")))
    )
    steps = tuple(map(parse_milli, policy.get("validValues") or ()))
    return Capacity(parse_milli(raw["value"]), default, steps, least, most, step)


def _counters(set_name: str, raw: Raw) -> list[tuple[str, int]]:
    named = (raw.get("counters") or {}).items()
    return [(sys.intern(f"{set_name}/{name}"), parse_milli(each["value"])) for name, each in named]


def _taints(raws: list[Raw]) -> tuple[Taint, ...]:
    return tuple(
        Taint(each["key"], each.get("value", ""), each["effect"]) for each in raws if each["effect"] in _BARRING
    )
