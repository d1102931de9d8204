"""The live cache: every watched object, indexed by gang, and snapshots of it for the planner."""

import logging
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from abreast.api import names, storage
from abreast.api.node import Node, parse_node
from abreast.api.objects import Key, Raw, Record
from abreast.api.owner import Job, Owner, parse_job, parse_replicated
from abreast.api.pod import Member, Placeholder, Pod, parse_pod
from abreast.api.podgroup import Cause, PodGroup, parse_podgroup
from abreast.api.policy import Budget, Namespace, Quota, parse_budget, parse_namespace, parse_quota
from abreast.api.qos import Offer, parse_offer
from abreast.api.queue import Ordering, Queue, parse_priority_class, parse_queue
from abreast.cluster.index import Index
from abreast.cluster.listener import Listener
from abreast.cluster.occupancy import Occupancy
from abreast.cluster.store import Store
from abreast.gang.attempt import is_counted
from abreast.gang.membership import Gang
from abreast.gang.reservation import rooms
from abreast.placement.queues.tree import QueueTree
from abreast.placement.snapshot import Snapshot

logger = logging.getLogger(__name__)
T = TypeVar("T", bound=Record)


class Cache:
    def __init__(self, home: str = "", rank_labels: Sequence[str] = (), default_ordering: Ordering = "Fair") -> None:
        """`home` is the operator's namespace."""
        self.listener = Listener()
        self.pods = self._store("pod", lambda raw: parse_pod(raw, home, rank_labels), self._pod_changed)
        self.namespaces = self._store("namespace", parse_namespace, self._namespace_changed)
        self.nodes = self._store("node", parse_node, self._node_changed)
        self.groups = self._store("PodGroup", parse_podgroup, self._group_changed, self._group_malformed)
        self.offers = self._store("QoSNodeResource", parse_offer, self._node_changed, self._offer_malformed)
        self.queues = self._store("Queue", parse_queue, self._queue_changed, self._room_changed)
        self.priority_classes = self._store("PriorityClass", parse_priority_class, self._priorities_changed)
        self._default_ordering: Ordering = default_ordering
        self.tree = QueueTree({}, default_ordering)
        self.jobs = self._store("Job", parse_job, self._owner_changed)
        self.replica_sets = self._store("ReplicaSet", parse_replicated, self._owner_changed)
        self.stateful_sets = self._store("StatefulSet", parse_replicated, self._owner_changed)
        self.quotas = self._store("ResourceQuota", parse_quota, self._rule_changed)
        self.budgets = self._store("PodDisruptionBudget", parse_budget, self._rule_changed)
        self.claims = self._store("claim", storage.parse_claim, self._claim_changed)
        self.volumes = self._store("volume", storage.parse_volume, self._room_changed)
        self.storage_classes = self._store("StorageClass", storage.parse_storage_class, self._room_changed)
        self.drivers = self._store("CSIDriver", storage.parse_driver, self._room_changed)
        self.pools = self._store("CSIStorageCapacity", storage.parse_pool, self._room_changed)
        self.attach_limits = self._store("CSINode", storage.parse_attach_limits, self._room_changed)
        self.attachments = self._store("VolumeAttachment", storage.parse_attachment, self._room_changed)

        self.occupancy = Occupancy(
            self.pods.by_uid,
            lambda: map(self._with_offer, self.nodes.records.values()),
            storage.Storage(
                claims=self.claims.records,
                volumes=self.volumes.records,
                classes=self.storage_classes.records,
                drivers=self.drivers.records,
                pools=self.pools.records,
                limits=self.attach_limits.records,
                attachments=self.attachments.records,
            ),
        )
        self.ledger = self.occupancy.ledger
        stores: list[Store[Any]] = [self.jobs, self.replica_sets, self.stateful_sets]
        self.owners: Mapping[str, Owner] = ChainMap(*(store.by_uid for store in stores))
        self.overdrawn: dict[str, dict[str, int]] = {}  # by node: the most reclaimed work that may stay
        self._pods_on: Index[str, str] = Index()  # node to UIDs
        self._members: Index[Key, str] = Index()  # gang to pod names
        self._finished: dict[Key, dict[str, Member]] = {}
        self._gangs_of_owner: Index[str, Key] = Index()
        self._gangs_in: Index[str, Key] = Index()  # by namespace
        self._rules_in: Index[str, str] = Index()
        self._suspended: Index[Key, str] = Index()  # gang to Job names
        self._placeholders: Index[Key, str] = Index()  # gang to UIDs
        self._preemptors: Index[tuple[str, datetime | None], Key] = Index()  # by a victim's UID and run
        self._gangs_of_claim: Index[Key, Key] = Index()

    def gang_keys(self) -> set[Key]:
        return {
            *self.groups.records,
            *self.groups.malformed,
            *self._members,
            *self._suspended,
            *self._placeholders,
        }

    def pods_of(self, gang: Key) -> list[Member]:
        pods = (self.pods.records[Key(gang.namespace, name)] for name in self._members.of(gang))
        return [pod for pod in pods if isinstance(pod, Member)]

    def pods_on(self, node: str) -> list[Pod]:
        return [self.pods.by_uid[uid] for uid in self._pods_on.of(node)]

    def note_overdraft(self, node: str, limits: dict[str, int]) -> None:
        if limits != self.overdrawn.pop(node, {}):
            self._room_changed()
        if limits:
            self.overdrawn[node] = limits

    def placeholders_of(self, gang: Key) -> list[Pod]:
        return [self.pods.by_uid[uid] for uid in self._placeholders.of(gang)]

    def jobs_suspended_for(self, gang: Key) -> list[Job]:
        return [self.jobs.records[Key(gang.namespace, name)] for name in self._suspended.of(gang)]

    def gang(self, key: Key) -> Gang | None:
        group = self.groups.records.get(key)
        if group is None:
            return None
        rules = [Key(key.namespace, name) for name in self._rules_in.of(key.namespace)]
        run = group.status.attempt.running_since if group.status.attempt else None
        preemptor = min(self._preemptors.of((group.uid, run)), default=None) if run else None
        return Gang(
            eviction=Cause(reason="Preempted", message=f"preempted for the gang {preemptor}") if preemptor else None,
            group=group,
            pods=self.pods_of(key),
            finished=list(self._finished.get(key, {}).values()),
            owners=self.owners,
            claims=self.claims.records,
            budgets=[self.budgets.records[rule] for rule in rules if rule in self.budgets.records],
            quotas=[self.quotas.records[rule] for rule in rules if rule in self.quotas.records],
        )

    def snapshot(self) -> Snapshot:
        for node in self.ledger.changed_nodes:
            if Key("", node) in self.offers.records:
                self.listener.offer_changed(node)
        return self.occupancy.snapshot()

    def _with_offer(self, node: Node) -> Node:
        """Reclaimed room must be on offer, and in the Node's status too, or kube-scheduler won't bind."""
        offer = self.offers.records.get(node.key)
        usable = {
            name: min(node.allocatable[name], offer.amounts[name] if offer else 0)
            for name in names.RECLAIMED_OF.values()
            if name in node.allocatable
        }
        if offer:
            node = replace(node, reclaimed_taints=offer.taints, zones=offer.zones, zones_at=offer.reported_at)
        return replace(node, allocatable={**node.allocatable, **usable}) if usable else node

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self.occupancy.move_pod(old, new)
        if self.occupancy.has_changed:
            self.listener.room_changed()
        if new and names.HELPER_LABEL in new.labels:
            self.listener.helper_changed(new)
        for pod, step in ((old, -1), (new, 1)):
            if isinstance(pod, Member):
                self._members.count(pod.group_key, pod.name, step)
                if pod.owner:
                    self._gangs_of_owner.count(pod.owner.uid, pod.group_key, step)
                for use in pod.footprint.claims:
                    self._gangs_of_claim.count(Key(pod.namespace, use.name), pod.group_key, step)
            if pod and pod.node and not pod.finished:
                self._pods_on.count(pod.node, pod.uid, step)
                if Key("", pod.node) in self.offers.records:
                    self.listener.offer_changed(pod.node)
            if isinstance(pod, Placeholder):
                self._placeholders.count(pod.group_key, pod.uid, step)
            if isinstance(pod, Member | Placeholder):
                self.listener.gang_changed(pod.group_key)
        # A pod that is told to stop may exit with 0, and that is no success.
        if isinstance(new, Member) and new.finished and not new.terminating:
            self._finished.setdefault(new.group_key, {})[new.uid] = new
        if isinstance(old, Member) and new is None and old.uid in self._finished.get(old.group_key, ()):
            self._forget_finished(old.group_key, [self._finished[old.group_key][old.uid]])

    def _forget_finished(self, gang: Key, pods: list[Member]) -> None:
        """A finished pod is remembered past its deletion until the gang's status has counted it."""
        group = self.groups.records.get(gang)
        attempt = group.status.attempt if group else None
        for pod in pods:
            deleted = pod.uid not in self.pods.by_uid
            if deleted and (attempt is None or attempt.ended_at or is_counted(pod, attempt)):
                del self._finished[gang][pod.uid]
        if not self._finished.get(gang):
            self._finished.pop(gang, None)

    def _node_changed(self, old: Node | Offer | None, new: Node | Offer | None) -> None:
        if not (isinstance(old, Offer) and isinstance(new, Offer) and old.for_planner == new.for_planner):
            self.occupancy.note_change(of_nodes=True)
            self.listener.room_changed()
        self.listener.offer_changed(_either(old, new).name)

    def _room_changed(self, *_: object) -> None:
        self.occupancy.note_change()
        self.listener.room_changed()

    def _claim_changed(self, old: storage.Claim | None, new: storage.Claim | None) -> None:
        self._room_changed()
        for gang in self._gangs_of_claim.of(_either(old, new).key):
            self.listener.gang_changed(gang)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new:
            self.occupancy.namespaces[new.name] = new.labels
        else:
            del self.occupancy.namespaces[_either(old, new).name]
        self._room_changed()

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if not (old and new and old.spec == new.spec):
            self.tree = QueueTree({key.name: q.spec for key, q in self.queues.records.items()}, self._default_ordering)
            self._priorities_changed()
        self._room_changed()

    def _priorities_changed(self, *_: object) -> None:
        for key, group in self.groups.records.items():
            if group.spec.priority_class_name:
                self.listener.gang_changed(key)

    def _offer_malformed(self, record: Record) -> None:
        self.listener.offer_changed(record.name)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        key = _either(old, new).key
        for group, step in ((old, -1), (new, 1)):
            if group:
                self._gangs_in.count(key.namespace, key, step)
                for victim in group.status.preemption.victims if group.status.preemption else ():
                    if victim.kind == "PodGroup":
                        self._preemptors.count((victim.uid, victim.running_since), key, step)
                        self.listener.gang_changed(Key(victim.namespace, victim.name))
                for owner in group.status.attempt.owners if group.status.attempt else ():
                    self._gangs_of_owner.count(owner.uid, key, step)
        if (old and old.status.reservation) != (new and new.status.reservation):
            self.ledger.record(key, rooms(new.status.reservation if new else None))
            self.listener.room_changed()
        self._forget_finished(key, list(self._finished.get(key, {}).values()))
        self.listener.gang_changed(key)

    def _group_malformed(self, record: Record) -> None:
        self.listener.gang_changed(record.key)

    def _owner_changed(self, old: Owner | None, new: Owner | None) -> None:
        uid = _either(old, new).uid
        for job, step in ((old, -1), (new, 1)):
            if isinstance(job, Job) and job.suspended_by:
                self._suspended.count(Key(job.namespace, job.suspended_by), job.name, step)
                self.listener.gang_changed(Key(job.namespace, job.suspended_by))
        for gang in self._gangs_of_owner.of(uid):
            self.listener.gang_changed(gang)

    def _rule_changed(self, old: Quota | Budget | None, new: Quota | Budget | None) -> None:
        rule = _either(old, new)
        self._rules_in.count(rule.namespace, rule.name, bool(new) - bool(old))
        if isinstance(rule, Budget):
            self._room_changed()
        for gang in self._gangs_in.of(rule.namespace):
            self.listener.gang_changed(gang)

    @staticmethod
    def _store(
        kind: str,
        parse: Callable[[Raw], T],
        on_change: Callable[[T | None, T | None], None],
        on_malformed: Callable[[Record], None] = lambda _: None,
    ) -> Store[T]:
        def report(record: Record, error: str) -> None:
            logger.warning("Ignoring the %s %s: %r", kind, record.key, error)
            on_malformed(record)

        return Store(parse, on_change, report)


def _either(old: T | None, new: T | None) -> T:
    record = new or old
    assert record is not None
    return record
