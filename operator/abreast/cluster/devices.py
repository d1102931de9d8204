"""Tracks which nodes may have devices under Dynamic Resource Allocation (DRA).

The planner does not count these devices, so it treats such a node as having an unlimited supply.
"""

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
        """`on_nodes` is called with nodes that have changed for the planner, and `on_pods` when any pod may have."""
        self._stores, self._on_nodes, self._on_pods = stores, on_nodes, on_pods
        self._slices: Index[str, str] = Index()  # node name to the UIDs of its ResourceSlices
        # By resource: how many nodes list it as allocatable, as with a device plugin.
        self._advertised: Counter[str] = Counter()
        self._everywhere = True  # any node may have devices: there are no ResourceSlices, or one is not tied to a node
        stores.nodes.on_change.append(self._node_changed)
        stores.resource_slices.on_change.append(self._slice_changed)
        stores.device_classes.on_change.append(lambda *_: self._follow())

    def on(self, node: Node) -> Node:
        """Returns the node as the planner should see it, with plenty of each resource that DRA may serve there.

        A resource that the node advertises itself is counted as usual, as kube-scheduler does.
        """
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
