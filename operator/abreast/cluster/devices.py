"""Where DRA may have devices. The planner does not count them, so it takes such a node to have plenty."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from abreast.api.devices import ResourceSlice
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.cluster.index import Index
from abreast.cluster.stores import Stores

_PLENTY = 1_000_000


class Devices:
    def __init__(self, stores: Stores, on_nodes: Callable[[Iterable[Key]], None], on_pods: Callable[[], None]) -> None:
        """The two callbacks hear that nodes, or all pods, now look otherwise to the planner."""
        self._stores, self._on_nodes, self._on_pods = stores, on_nodes, on_pods
        self._slices: Index[str, str] = Index()  # by node
        self._advertised: Counter[str] = Counter()  # by resource: the nodes that have it from a device plugin
        self._everywhere = True
        stores.nodes.on_change.append(self._node_changed)
        stores.resource_slices.on_change.append(self._slice_changed)
        stores.device_classes.on_change.append(lambda *_: self._follow())

    def on(self, node: Node) -> Node:
        """A node that advertises a resource itself is counted as usual, as kube-scheduler does."""
        if not (self._everywhere or self._slices.of(node.name)):
            return replace(node, lacks_devices=True)
        served = {name: _PLENTY for name in self._stores.device_resources if not node.allocatable.get(name)}
        return replace(node, allocatable={**node.allocatable, **served}) if served else node

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for node, step in ((old, -1), (new, 1)):
            self._advertised.update({name: step for name, amount in node.allocatable.items() if amount} if node else {})
        self._follow()

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        for each, step in ((old, -1), (new, 1)):
            if each:
                self._slices.count(each.node, each.uid, step)
        self._follow()
        self._on_nodes({Key("", each.node) for each in (old, new) if each and each.node})

    def _follow(self) -> None:
        stores, has_slices = self._stores, bool(self._stores.resource_slices.records)
        named = (name for each in stores.device_classes.records.values() for name in each.resources)
        served = frozenset(name for name in named if has_slices or not self._advertised[name])
        everywhere = not has_slices or bool(self._slices.of(""))
        if (served, everywhere) != (stores.device_resources, self._everywhere):
            stores.device_resources, self._everywhere = served, everywhere
            self._on_nodes(stores.nodes.records)
            self._on_pods()
