"""Tracks which pods are bound to, nominated for or planned onto each node, ready for the planner's next snapshot."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from abreast.api.affinity import Namespaces
from abreast.api.names import HELPER_LABEL
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.api.pod import AutoscalerPlaceholder, Member, Placeholder, Pod
from abreast.api.resource_claim import Allocation
from abreast.api.slot import Slot
from abreast.api.storage import Storage
from abreast.cluster.ledger import Ledger
from abreast.placement.devices.inventory import Inventory
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Ints, NodeTable
from abreast.placement.pending.events import ClusterEvents
from abreast.placement.residents import Resident, Residents, Standing
from abreast.placement.snapshot import Snapshot

_RECENT_BINDINGS = 1000


class Occupancy:
    def __init__(self, pods: Mapping[str, Pod], storage: Storage) -> None:
        """`pods` is the pod store's own index by UID, not a copy."""
        self._pods, self._storage = pods, storage
        self._nodes: dict[str, Node] = {}
        self._changed_nodes: set[str] = set()
        self.ledger = Ledger()
        self._lasting = Ledger()  # counts only the pods outside any gang that are not expected to finish
        self._in_claims = Ledger()  # counts the devices of ResourceClaims that are no pod's own
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.devices = Inventory()
        self._assumed_claims: dict[Key, Mapping[Key, Allocation]] = {}  # by gang
        self._residents = Residents()
        self._promises: dict[Key, dict[str, str]] = {}  # by gang: each planned member's UID to its node
        self._awaiting_volumes: dict[str, Pod] = {}
        self._unschedulable: set[str] = set()  # the UIDs of pods outside any gang that wait for a node
        self._recent: deque[str] = deque(maxlen=_RECENT_BINDINGS)
        self._table: NodeTable | None = None
        self._used: Ints = np.zeros((0, 0), dtype=np.int64)
        self._lasting_used = self._used_in_claims = self._used
        self._changed = False
        self._events = ClusterEvents()
        self.are_details_read = True  # whether a node's images, or any of its labels, may decide if a gang fits

    @property
    def has_changed(self) -> bool:
        """Whether anything has changed since the last snapshot."""
        return self._changed or self._table is None or bool(self.ledger.changed_nodes)

    @property
    def has_events(self) -> bool:
        """Whether something has happened that may help a gang which lacks only room."""
        return bool(self._events.freed or self.ledger.freed_nodes or self._events.kinds & ~ClusterEvent.POD)

    @property
    def table(self) -> NodeTable | None:
        """The table of nodes as of the last snapshot, with any later changes that call for no plan."""
        if self._table and self._changed_nodes and ClusterEvent.NODE not in self._events.kinds:
            changed = {name: self._nodes.get(name) for name in self._changed_nodes}
            if table := self._table.with_changes(changed):
                self._table, self._changed_nodes = table, set()
        return self._table

    def note(self, event: ClusterEvent) -> None:
        self._changed = True
        if event is not self._events.kinds:  # a Flag is slow to combine, and this runs for every pod
            self._events.kinds |= event

    def node(self, name: str) -> Node | None:
        """As the planner sees it, with its devices."""
        return self._nodes.get(name)

    def put_node(self, name: str, node: Node | None) -> None:
        if node:
            self._nodes[name] = node
        else:
            self._nodes.pop(name, None)
        self._changed_nodes.add(name)
        if node and not self.are_details_read and self._table and self._table.differs_in_details(node):
            return
        self.note(ClusterEvent.NODE)

    def claims_changed(self) -> None:
        for uid in [uid for uid, pod in self._awaiting_volumes.items() if pod.nominated]:
            self._update_resident(uid)

    def put_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        if labels is None:
            del self.namespaces[name]
            self._events.namespaces.discard(name)  # a standby never takes its events
        else:
            self.namespaces[name] = labels
            self._events.namespaces.add(name)

    def take_events(self) -> ClusterEvents:
        """Returns the cluster events since the last call, and clears them."""
        events, self._events = self._events, ClusterEvents()
        events.freed, self.ledger.freed_nodes = events.freed | self.ledger.freed_nodes, set()
        return events

    def move_pod(self, old: Pod | None, new: Pod | None) -> None:
        self.ledger.move_pod(old, new)
        self._lasting.move_pod(
            *(pod if type(pod) is Pod and pod.lasting and not pod.terminating else None for pod in (old, new))
        )
        if old and new and new.node and not old.node:
            self._recent.append(new.node)
        for uid in {pod.uid for pod in (old, new) if pod}:
            self._update_resident(uid)
        had_any = bool(self._unschedulable)
        self._unschedulable.discard(old.uid if old else "")
        self._unschedulable.update([new.uid] if new and _waits_for_a_node(new) else ())
        self._changed |= had_any != bool(self._unschedulable)

    def promise(self, gang: Key, members: Sequence[Member], nodes: Mapping[str, str], slots: Counter[Slot]) -> None:
        """Charges a gang's planned placement at once, so that other gangs' plans respect it before it is written."""
        self.ledger.assume(gang, slots)
        before = self._promises.pop(gang, {})
        after = {pod.uid: nodes[pod.uid] for pod in members if pod.uid in nodes}
        if after or slots:  # a spare has room and no member
            self._promises[gang] = after
        for uid, _ in before.items() ^ after.items() if before else after.items():
            self._update_resident(uid)

    def promise_devices(self, gang: Key, devices: Mapping[Key, Allocation]) -> None:
        """Keeps a gang's planned devices for its members, until its claims show them."""
        for key, allocation in self._assumed_claims.pop(gang, {}).items():
            if self.devices.assumed.get(key) is allocation:
                del self.devices.assumed[key]
        if devices:
            self._assumed_claims[gang] = devices
            self.devices.assumed |= devices

    def put_claim(self, claim: Key, slots: Counter[Slot], *, lasting: bool) -> None:
        key = Key("", str(claim))  # can't clash with a node, whose name has no slash
        if slots or self._in_claims.charged(key):
            self._in_claims.assume(key, slots)
            self._lasting.assume(key, slots if lasting else Counter())

    def slots_in_claim(self, claim: Key) -> Counter[Slot]:
        return self._in_claims.charged(Key("", str(claim)))

    def await_daemons(self, node: str, slots: Counter[Slot]) -> None:
        """Reserves capacity on the node for DaemonSet pods that have yet to arrive.

        It counts as permanently used, so that no waiting gang is nominated for it and keeps those pods out.
        """
        for ledger in (self.ledger, self._lasting):
            ledger.assume(Key("", node), slots)  # can't clash with a gang, whose key always has a namespace

    def forget_promises(self) -> None:
        for gang in list(self._promises):
            self.promise(gang, (), {}, Counter())
            self.promise_devices(gang, {})

    def snapshot(self) -> Snapshot:
        """Returns a snapshot for the planner. Only the nodes whose usage has changed are recomputed."""
        self._changed = False
        ledgers = self.ledger, self._lasting, self._in_claims
        changed, self._changed_nodes = self._changed_nodes, set()
        if self._table is not None and changed:
            self._table = self._table.with_changes({name: self._nodes.get(name) for name in changed})
        if self._table is None:
            self._table = NodeTable(self._nodes.values())
            self._used, self._lasting_used, self._used_in_claims = (
                np.zeros_like(self._table.allocatable) for _ in range(3)
            )
            for ledger in ledgers:
                ledger.changed_nodes = set(ledger.used)
        for ledger, used in zip(ledgers, (self._used, self._lasting_used, self._used_in_claims), strict=True):
            for node in filter(self._table.rows.__contains__, ledger.changed_nodes):
                used[self._table.rows[node]] = self._table.vector(ledger.used.get(node, {}).items())
            ledger.changed_nodes = set()
        namespaces: Namespaces = self.namespaces
        snapshot = Snapshot(
            self._table, np.copy(self._used), self._residents, self._storage, namespaces, Counter(self._recent)
        )
        snapshot.lasting, snapshot.devices = self._lasting_used, self.devices
        snapshot.has_unschedulable_pods = bool(self._unschedulable)
        snapshot.in_claims = self._used_in_claims if self._in_claims.used else None
        arriving = list(self._arriving())
        snapshot.move(arriving)
        snapshot.charge(Counter(Slot(each.node, each.pod.requests) for each in arriving))
        return snapshot

    def bare_snapshot(self) -> Snapshot:
        """Returns the nodes and their present usage, with no pods. Unlike `snapshot`, it takes no change as seen."""
        table = self._table or NodeTable(())
        used = np.copy(self._used)
        for node in filter(table.rows.__contains__, self.ledger.changed_nodes):
            used[table.rows[node]] = table.vector(self.ledger.used.get(node, {}).items())
        snapshot = Snapshot(table, used, storage=self._storage, namespaces=self.namespaces, devices=self.devices)
        snapshot.lasting, snapshot.devices_in_use = np.copy(self._lasting_used), False
        return snapshot

    def _arriving(self) -> Iterable[Resident]:
        """Yields the pods whose volume is being provisioned, on the node that kube-scheduler has chosen for them.

        kube-scheduler keeps capacity for such a pod, but only the claim's selected-node annotation shows that.
        """
        for pod in self._awaiting_volumes.values():
            if node := self._selected_node(pod):
                yield Resident(pod, node, Standing.PROMISED)

    def _selected_node(self, pod: Pod) -> str | None:
        claims = (self._storage.claims.get(Key(pod.namespace, use.name)) for use in pod.footprint.claims)
        return next((each.selected_node for each in claims if each and each.selected_node and not each.bound), None)

    def _update_resident(self, uid: str) -> None:
        """Updates which node the pod counts against, and records any change that matters to waiting gangs."""
        pod = self._pods.get(uid)
        before, after = self._residents.by_uid.get(uid), self._resident(pod) if pod else None
        if after:
            self._residents.put(after)
        else:
            self._residents.remove(uid)
        was_awaiting = self._awaiting_volumes.pop(uid, None) is not None
        has_node = after and after.standing != Standing.NOMINATED
        if (
            pod
            and pod.footprint.claims
            and not (has_node or pod.finished or (isinstance(pod, Member) and (pod.gates or pod.gated)))
        ):
            self._awaiting_volumes[uid] = pod
        is_same = _scheduling_fields(before) == _scheduling_fields(after) if before and after else before is after
        if not is_same or was_awaiting != (uid in self._awaiting_volumes):
            self.note(ClusterEvent.POD)
            if before and before.pod.footprint.repels:
                self.note(ClusterEvent.ANTI_AFFINITY)
            if before and before.standing == Standing.NOMINATED:
                self._events.freed.add(before.node)

    def _resident(self, pod: Pod) -> Resident | None:
        if pod.finished or isinstance(pod, (Placeholder, AutoscalerPlaceholder)):
            return None
        if pod.node:
            return Resident(pod, pod.node, Standing.BOUND)
        if isinstance(pod, Member):
            node = (pod.gated and self._promises.get(pod.group_key, {}).get(pod.uid)) or pod.site
            return Resident(pod, node, Standing.PROMISED) if node else None
        # From Kubernetes 1.35 a pod that waits for its volume is nominated too. Unlike a nomination after preemption,
        # that capacity can't be taken by a pod of higher priority, so `_arriving` counts it.
        if pod.nominated and not self._selected_node(pod):
            return Resident(pod, pod.nominated, Standing.NOMINATED)
        return None


def _waits_for_a_node(pod: Pod) -> bool:
    is_refused = pod.unschedulable is not None and not (pod.node or pod.terminating or pod.finished)
    return is_refused and type(pod) is Pod and HELPER_LABEL not in pod.labels


def _scheduling_fields(resident: Resident) -> object:
    """Returns the fields whose change can affect where other pods fit."""
    return resident.node, resident.standing, resident.pod.labels, resident.pod.terminating
