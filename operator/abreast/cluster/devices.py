"""Keeps the planner's catalog of DRA devices up to date, and shows each node's devices as resources of that node."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from abreast.api.devices import DeviceTaintRule, ResourceSlice
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.cluster.stores import Stores
from abreast.placement.devices.catalog import SHARED, UNCOUNTED, Catalog


class Devices:
    def __init__(
        self, stores: Stores, catalog: Catalog, on_nodes: Callable[[Iterable[Key]], None], on_pods: Callable[[], None]
    ) -> None:
        """`on_nodes` is called with nodes that have changed for the planner, and `on_pods` when any pod may have."""
        self._stores, self._catalog, self._on_nodes, self._on_pods = stores, catalog, on_nodes, on_pods
        self._everywhere: frozenset[str] = frozenset()  # the classes with devices that several nodes reach
        self._for_nodes: object = None
        self._for_pods: object = None
        stores.resource_slices.on_change.append(self._slice_changed)
        stores.device_classes.on_change.append(lambda *_: self._classes_changed())
        for store in stores.taint_rules.values():
            store.on_change.append(self._rule_changed)

    def on(self, node: Node) -> Node:
        """Returns the node with a resource for each class that has devices there.

        The amount is an upper bound; the DynamicResources filter makes the exact check. As in kube-scheduler, a
        resource that the node advertises itself takes precedence.
        """
        catalog = self._catalog
        counts = +catalog.counts[node.name] if node.name in catalog.counts else {}
        amounts = {
            catalog.resource_of[name]: UNCOUNTED if catalog.uncountable[name] else counts[name]
            for name in self._everywhere.union(counts)
            if not node.allocatable.get(catalog.resource_of[name])
        }
        return (
            replace(node, allocatable={**node.allocatable, **amounts}, served=frozenset(amounts)) if amounts else node
        )

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self._follow(self._catalog.put_slice(old, new))

    def _classes_changed(self) -> None:
        self._catalog.put_classes(list(self._stores.device_classes.records.values()))
        self._for_nodes = self._for_pods = None
        self._follow(())

    def _rule_changed(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> None:
        rules = [rule for store in self._stores.taint_rules.values() for rule in store.records.values()]
        self._catalog.put_rules(rules, [each for each in (old, new) if each])
        self._follow(())

    def _follow(self, nodes: Iterable[str]) -> None:
        catalog, stores = self._catalog, self._stores
        self._everywhere = frozenset(+catalog.counts[SHARED] if SHARED in catalog.counts else ())
        stores.device_resources = frozenset(name for name, each in catalog.class_of.items() if catalog.totals[each])
        uncountable = frozenset(+catalog.uncountable)
        for_nodes = self._everywhere, uncountable
        for_pods = stores.device_resources, uncountable, catalog.objections_version, catalog.sizes()
        self._on_nodes(
            stores.nodes.records if for_nodes != self._for_nodes else [Key("", each) for each in nodes if each]
        )
        is_new, self._for_nodes, self._for_pods = for_pods != self._for_pods, for_nodes, for_pods
        if is_new:
            self._on_pods()
