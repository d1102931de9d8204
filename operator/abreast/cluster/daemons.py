"""Reserves capacity on a new node for the DaemonSet pods that are about to be scheduled there.

Those pods can run on no other node, and often have a priority high enough to preempt a gang's member.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from abreast.api.daemons import DaemonSet
from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.slot import Slot
from abreast.cluster.occupancy import Occupancy
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.placement.nodes import NodeTable
from abreast.placement.plugins.node_rules import untolerated

_NEW_FOR = timedelta(minutes=5)
_TOLERATED_BY_ALL = "node.kubernetes.io/"  # the DaemonSet controller adds tolerations for such taints


class Daemons:
    def __init__(self, stores: Stores, occupancy: Occupancy, pods_on: Callable[[str], list[Pod]]) -> None:
        self._stores, self._occupancy, self._pods_on = stores, occupancy, pods_on
        self._changed: set[str] = set()
        self._kept_until: dict[str, datetime] = {}
        stores.nodes.on_change.append(lambda old, new: self._changed.add(either(old, new).name))
        stores.pods.on_change.append(self._pod_changed)
        stores.daemon_sets.on_change.append(self._daemon_set_changed)

    def keep_room(self, now: datetime) -> datetime | None:
        """Updates the capacity reserved for DaemonSet pods, and returns when the first such reservation expires."""
        due = self._changed | {name for name, until in self._kept_until.items() if until <= now}
        self._changed = set()
        for name in due:
            node = self._stores.nodes.records.get(Key("", name))
            until = node.created + _NEW_FOR if node and node.created else now
            slots = self._awaited(node) if node and now < until else Counter()
            if self._kept_until.pop(name, None) or slots:
                self._occupancy.await_daemons(name, slots)
            if slots:
                self._kept_until[name] = until
        return min(self._kept_until.values(), default=None)

    def _awaited(self, node: Node) -> Counter[Slot]:
        """Returns a slot for each DaemonSet that should have a pod on this node and has none yet."""
        daemon_sets = self._stores.daemon_sets.by_uid
        missing = daemon_sets.keys() - {pod.tied_by for pod in self._pods_on(node.name)} if daemon_sets else ()
        if not missing:
            return Counter()
        table = NodeTable([node])
        return Counter(
            Slot(node.name, shape.requests)
            for shape in (daemon_sets[uid].shape for uid in missing)
            if table.selected(shape.node_selector)[0] and table.matching(shape.node_terms)[0]
            if all(taint.key.startswith(_TOLERATED_BY_ALL) for taint, _ in untolerated(table, shape))
        )

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = either(old, new)
        if pod.tied_by and pod.node:
            self._changed.add(pod.node)

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        self._changed.update(key.name for key in self._stores.nodes.records)
        self._stores.listener.plan_again()
