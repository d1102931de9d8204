"""Who is on which node, or has been promised one, kept ready for the planner's next snapshot."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from abreast.api.affinity import Namespaces
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.api.pod import AutoscalerPlaceholder, Member, Placeholder, Pod
from abreast.api.slot import Slot
from abreast.api.storage import Storage
from abreast.cluster.ledger import Ledger
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Ints, NodeTable
from abreast.placement.pending.events import ClusterEvents
from abreast.placement.residents import Resident, Residents, Standing
from abreast.placement.snapshot import Snapshot

_RECENT_BINDINGS = 1000


class Occupancy:
    def __init__(self, pods: Mapping[str, Pod], storage: Storage) -> None:
        """`pods` is the live index by UID."""
        self._pods, self._storage = pods, storage
        self._nodes: dict[str, Node] = {}
        self._changed_nodes: set[str] = set()
        self.ledger = Ledger()
        self._lasting = Ledger()  # only the pods outside any gang that never end
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self._residents = Residents()
        self._promises: dict[Key, dict[str, str]] = {}  # by gang: UID to node
        self._awaiting_volumes: dict[str, Pod] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT_BINDINGS)
        self._table: NodeTable | None = None
        self._used: Ints = np.zeros((0, 0), dtype=np.int64)
        self._lasting_used = self._used
        self._changed = False
        self._events = ClusterEvents()

    @property
    def has_changed(self) -> bool:
        """Since the last snapshot."""
        return self._changed or self._table is None or bool(self.ledger.changed_nodes)

    @property
    def table(self) -> NodeTable | None:
        """As of the last snapshot."""
        return self._table

    def note(self, event: ClusterEvent) -> None:
        self._changed = True
        self._events.kinds |= event

    def put_node(self, name: str, node: Node | None) -> None:
        if node:
            self._nodes[name] = node
        else:
            self._nodes.pop(name, None)
        self._changed_nodes.add(name)
        self.note(ClusterEvent.NODE)

    def claims_changed(self) -> None:
        for uid in [uid for uid, pod in self._awaiting_volumes.items() if pod.nominated]:
            self._settle(uid)

    def take_events(self) -> ClusterEvents:
        """What has happened since it was last asked."""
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
            self._settle(uid)

    def promise(self, gang: Key, members: Sequence[Member], nodes: Mapping[str, str], slots: Counter[Slot]) -> None:
        """A plan counts against other gangs from the moment that it is made, before any write shows it."""
        self.ledger.assume(gang, slots)
        before = self._promises.pop(gang, {})
        after = {pod.uid: nodes[pod.uid] for pod in members if pod.uid in nodes}
        if after:
            self._promises[gang] = after
        for uid, _ in before.items() ^ after.items() if before else after.items():
            self._settle(uid)

    def await_daemons(self, node: str, slots: Counter[Slot]) -> None:
        """They will stay, so no gang may drain that room either: its hold would keep them out."""
        for ledger in (self.ledger, self._lasting):
            ledger.assume(Key("", node), slots)  # no gang's key lacks a namespace

    def forget_promises(self) -> None:
        for gang in list(self._promises):
            self.promise(gang, (), {}, Counter())

    def snapshot(self) -> Snapshot:
        """Only the rows of nodes whose use has changed are worked out again."""
        self._changed = False
        changed, self._changed_nodes = self._changed_nodes, set()
        if self._table is not None and changed:
            self._table = self._table.with_changes({name: self._nodes.get(name) for name in changed})
        if self._table is None:
            self._table = NodeTable(self._nodes.values())
            self._used, self._lasting_used = (np.zeros_like(self._table.allocatable) for _ in range(2))
            self.ledger.changed_nodes, self._lasting.changed_nodes = set(self.ledger.used), set(self._lasting.used)
        for ledger, used in ((self.ledger, self._used), (self._lasting, self._lasting_used)):
            for node in filter(self._table.rows.__contains__, ledger.changed_nodes):
                used[self._table.rows[node]] = self._table.vector(ledger.used.get(node, {}).items())
            ledger.changed_nodes = set()
        namespaces: Namespaces = self.namespaces
        snapshot = Snapshot(
            self._table, np.copy(self._used), self._residents, self._storage, namespaces, Counter(self._recent)
        )
        snapshot.lasting = self._lasting_used
        arriving = list(self._arriving())
        snapshot.move(arriving)
        snapshot.charge(Counter(Slot(each.node, each.pod.requests) for each in arriving))
        return snapshot

    def _arriving(self) -> Iterable[Resident]:
        """kube-scheduler keeps a node for a pod whose volume is being made, and only the claim says so."""
        for pod in self._awaiting_volumes.values():
            if node := self._selected_node(pod):
                yield Resident(pod, node, Standing.PROMISED)

    def _selected_node(self, pod: Pod) -> str | None:
        claims = (self._storage.claims.get(Key(pod.namespace, use.name)) for use in pod.footprint.claims)
        return next((each.selected_node for each in claims if each and each.selected_node and not each.bound), None)

    def _settle(self, uid: str) -> None:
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
        is_same = _essence(before) == _essence(after) if before and after else before is after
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
        # From 1.35 a pod that awaits its volume is nominated too, though no priority can take its room.
        if pod.nominated and not self._selected_node(pod):
            return Resident(pod, pod.nominated, Standing.NOMINATED)
        return None


def _essence(resident: Resident) -> object:
    return resident.node, resident.standing, resident.pod.labels, resident.pod.terminating
