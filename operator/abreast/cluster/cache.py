"""Ties the stores of watched objects to the indexes derived from them, and takes snapshots for the planner."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from abreast.adapters.enabled import Adapters
from abreast.api import names, run_times
from abreast.api.config import Config
from abreast.api.config_map import ConfigMap
from abreast.api.flavor import NO_FLAVOR, Flavor, flavor_of
from abreast.api.node import Node
from abreast.api.node_reservation import NodeReservation
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Pod, parse_pod
from abreast.api.podgroup import PodGroup
from abreast.api.policy import Namespace
from abreast.api.qos import Offer, mirrored
from abreast.api.queue import Ordering, Queue
from abreast.api.queue_rules import QueueRules
from abreast.api.selectors import parse_toleration
from abreast.api.storage import Storage
from abreast.cluster.daemons import Daemons
from abreast.cluster.devices import Devices
from abreast.cluster.gangs import Gangs
from abreast.cluster.index import Index
from abreast.cluster.meter import Meter
from abreast.cluster.occupancy import Occupancy
from abreast.cluster.resource_claims import ResourceClaims
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.cluster.usage import UsageLog
from abreast.cluster.workloads import Workloads
from abreast.gang.declaration import QueueNames
from abreast.gang.reservation import slots
from abreast.placement.demand import VolumeChoice
from abreast.placement.hints import ClusterEvent
from abreast.placement.queues.tree import QueueTree
from abreast.placement.snapshot import Snapshot


class Cache(Stores):
    """The watched objects, plus the gangs, queue tree and node usage that are kept up to date from them."""

    def __init__(
        self,
        parse: Callable[[Raw], Pod] | None = None,
        default_ordering: Ordering = "Fair",
        adapters: Adapters | None = None,
        home: str = "",
        usage_half_life: float = 0,
    ) -> None:
        adapters = adapters or Adapters(Config())
        parse = parse or partial(parse_pod, rules=adapters.workloads.pod_rules)
        super().__init__(parse, adapters)
        self._default_ordering: Ordering = default_ordering
        self.home, self.run_times_key = home, Key(home, run_times.CONFIG_MAP)
        self.queue_tree = QueueTree({}, default_ordering)
        self.gangs = Gangs(self, Workloads(self, parse), self._rules_of)
        storage = Storage(**{name: store.records for name, store in self.of_storage.items()})
        self.occupancy = Occupancy(self.pods.by_uid, storage)
        self.ledger = self.occupancy.ledger
        self.usage = UsageLog(self, Meter(self, self.gangs, self.occupancy, lambda: self.queue_tree), usage_half_life)
        self.daemons = Daemons(self, self.occupancy, self.pods_on)
        self.devices = Devices(self, self.occupancy.devices.catalog, self._devices_changed, self._complete_pods)
        self.pod_claims = ResourceClaims(self, self.occupancy, partial(self.note, ClusterEvent.DEVICE), home)
        self.resource_claims.on_listed.append(self._complete_pods)
        # By node whose offer is exceeded: the most of each reclaimed resource that its pods may keep.
        self.overdrawn: dict[str, dict[str, int]] = {}
        self._pods_on: Index[str, str] = Index()  # node to UIDs

        self.pods.on_change.append(self._pod_changed)
        self.nodes.on_change.append(self._node_changed)
        self.offers.on_change.append(self._node_changed)
        self.offers.on_malformed.append(lambda record: self.listener.offer_changed(record.name))
        self.namespaces.on_change.append(self._namespace_changed)
        self.groups.on_change.append(self._group_changed)
        self.queues.on_change.append(self._queue_changed)
        self.flavors.on_change.append(self._flavor_changed)
        self.node_reservations.on_change.append(self._reservation_changed)
        self.config_maps.on_change.append(self._config_map_changed)
        for store in (self.queues, self.node_reservations):
            store.on_malformed.append(lambda _: self.note(ClusterEvent.QUEUE))
        self.quotas.on_change.append(lambda *_: self.note(ClusterEvent.RESOURCE_QUOTA))
        self.budgets.on_change.append(lambda *_: self.note(ClusterEvent.DISRUPTION_BUDGET))
        self.claims.on_change.append(lambda *_: self.occupancy.claims_changed())
        for store in self.of_storage.values():
            store.on_change.append(lambda *_: self.note(ClusterEvent.STORAGE))

    def note(self, event: ClusterEvent) -> None:
        """Records a change in the cluster, so that the next plan retries the waiting gangs that it could help."""
        self.occupancy.note(event)
        self.listener.room_changed()

    @property
    def run_times(self) -> run_times.RunTimes:
        stored = self.config_maps.records.get(self.run_times_key)
        return stored.times if stored else {}

    def queue_names(self, namespace: str) -> QueueNames:
        default = self.occupancy.namespaces.get(namespace, {}).get(names.QUEUE_LABEL)
        aliases = {
            key.name: each.spec.get("clusterQueue") or key.name
            for key, each in self.queue_aliases.records.items()
            if key.namespace == namespace
        }
        return QueueNames(self.queue_tree.specs, default, aliases)

    def flavor_on(self, name: str) -> str:
        node, flavors = self.nodes.records.get(Key("", name)), self.queue_tree.flavors
        return flavor_of(node.labels, flavors) if node and flavors else NO_FLAVOR

    def tolerations_for(self, pod: Member, node: str, queue: str) -> list[Raw]:
        """Returns the tolerations that the member lacks, for the node's flavor and its queue's NodeReservations."""
        flavor, path = self.queue_tree.flavors.get(self.flavor_on(node)), self.queue_tree.paths.get(queue, [])
        stated = [each.to_raw() for each in flavor.tolerations] if flavor else []
        stated += [
            {"key": names.RESERVED_TAINT, "operator": "Equal", "value": each.name, "effect": "NoSchedule"}
            for each in self.node_reservations.records.values()
            if each.status.phase != "Ended" and each.is_for(path) and node in each.status.nodes
        ]
        return [each for each in stated if parse_toleration(each) not in pod.shape.tolerations]

    def pods_on(self, node: str) -> list[Pod]:
        return [self.pods.by_uid[uid] for uid in self._pods_on.of(node)]

    def is_being_bound(self, choice: VolumeChoice) -> bool:
        """Whether the volume controller, or a provisioner, has been asked for this claim's volume."""
        if choice.volume:
            return self.volumes.records[Key("", choice.volume)].claim is not None
        return self.claims.records[choice.claim].selected_node is not None

    def note_overdraft(self, node: str, limits: dict[str, int]) -> None:
        """Records how much of each reclaimed resource the node's pods must be cut down to. Empty means no cut."""
        if limits != self.overdrawn.pop(node, {}):
            self.note(ClusterEvent.NODE)
        if limits:
            self.overdrawn[node] = limits

    def snapshot(self) -> Snapshot:
        for node in self.ledger.changed_nodes if self.offers.records else ():
            if Key("", node) in self.offers.records:
                self.listener.offer_changed(node)
        return self.occupancy.snapshot()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.occupancy.move_pod(old, new)
        if self.occupancy.has_changed:
            self.listener.room_changed()
        if names.HELPER_LABEL in (pod := either(old, new)).labels:
            self.listener.helper_changed(pod)
        for each, step in ((old, -1), (new, 1)):
            if each and each.node and not each.finished:
                self._pods_on.count(each.node, each.uid, step)
                if self.offers.records and Key("", each.node) in self.offers.records:
                    self.listener.offer_changed(each.node)

    def _node_changed(self, old: Node | Offer | None, new: Node | Offer | None) -> None:
        key = either(old, new).key
        if not (isinstance(old, Offer) and isinstance(new, Offer) and old.for_planner == new.for_planner):
            self._put_nodes([key])
        self.listener.offer_changed(key.name)

    def _devices_changed(self, nodes: Iterable[Key]) -> None:
        self._put_nodes(nodes)
        self.note(ClusterEvent.NODE)

    def _put_nodes(self, keys: Iterable[Key]) -> None:
        for key in keys:
            node = self.nodes.records.get(key)
            self.occupancy.put_node(key.name, node and self.devices.on(_with_offer(node, self.offers.records.get(key))))
        if self.occupancy.has_changed:
            self.listener.room_changed()

    def _complete_pods(self) -> None:
        self.pod_claims.catalog_changed()
        self.pods.refresh(self.pods.by_uid)
        self.gangs.wake_all()

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not (old and new and old.labels == new.labels):
            self.occupancy.put_namespace(either(old, new).name, new.labels if new else None)
            self.note(ClusterEvent.NAMESPACE)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if not (old and new and old.spec == new.spec):
            rules = self.queue_tree.rules
            self._build_tree()
            self.gangs.priorities_changed()
            # Each member's grant annotation lists its queue's ancestors, and each gang's spec has its queue's defaults.
            if old and new and old.spec.parent != new.spec.parent:
                self.gangs.wake_all()
            elif rules != (now := self.queue_tree.rules):
                self.gangs.wake_in({name for name in {*rules, *now} if rules.get(name) != now.get(name)})

    def _rules_of(self, queue: str) -> QueueRules:
        return self.queue_tree.rules.get(queue) or QueueRules()

    def _reservation_changed(self, old: NodeReservation | None, new: NodeReservation | None) -> None:
        if not (old and new and (old.spec, old.status.nodes) == (new.spec, new.status.nodes)):
            self.note(ClusterEvent.NODE)

    def _config_map_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        is_by_guess = any(each.ordering == "ShortestFirst" for each in self.queue_tree.specs.values())
        if is_by_guess and either(old, new).key == self.run_times_key:
            self.note(ClusterEvent.TURN)

    def _flavor_changed(self, old: Flavor | None, new: Flavor | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._build_tree()
            self.gangs.wake_all()  # their statuses name the flavors

    def _build_tree(self) -> None:
        queues = {key.name: each.spec for key, each in self.queues.records.items()}
        flavors = {key.name: each.spec for key, each in self.flavors.records.items()}
        self.queue_tree = QueueTree(queues, self._default_ordering, flavors)
        if self.usage.through:
            self.usage.history.review(self.queue_tree, self.usage.through)
        self.note(ClusterEvent.QUEUE)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (old and old.status.reservation) != (new and new.status.reservation):
            self.ledger.record(either(old, new).key, slots(new.status.reservation if new else None))
            self.listener.room_changed()


def _with_offer(node: Node, offer: Offer | None) -> Node:
    """Returns the node as the planner should see it, given its offer of reclaimed resources.

    Only the amount that is both on offer and in the Node's status is usable, since kube-scheduler goes by the status.
    """
    usable = {name: min(amount, offer.amounts[name]) if offer else 0 for name, amount in mirrored(node, offer).items()}
    if offer:
        node = replace(node, reclaimed_taints=offer.taints, zones=offer.zones, zones_at=offer.reported_at)
    return replace(node, allocatable={**node.allocatable, **usable}) if usable else node
