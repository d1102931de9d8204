"""Declares a store for each kind of object that the planner and the gangs depend on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from abreast import clock
from abreast.adapters.enabled import Adapters
from abreast.api import storage
from abreast.api.config_map import parse_config_map
from abreast.api.daemons import parse_daemon_set
from abreast.api.devices import parse_device_class, parse_resource_slice, parse_taint_rule
from abreast.api.flavor import parse_flavor
from abreast.api.foreign import parse_foreign
from abreast.api.node import DRAIN_TAINTS, parse_node
from abreast.api.node_reservation import parse_node_reservation
from abreast.api.objects import Key, Raw, Record, controller_of
from abreast.api.pod import Pod
from abreast.api.pod_defaults import parse_limit_range, parse_runtime_class
from abreast.api.podgroup import parse_podgroup
from abreast.api.policy import parse_budget, parse_namespace, parse_quota
from abreast.api.qos import parse_offer
from abreast.api.question import parse_question
from abreast.api.queue import parse_priority_class, parse_queue
from abreast.api.resource_claim import parse_claim_template, parse_resource_claim
from abreast.cluster.listener import Listener
from abreast.cluster.store import Store
from abreast.gang.spelling import key_mistakes
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.registry import is_watched
from abreast.workloads.workload import Workload


class Stores:
    def __init__(self, parse_pod: Callable[[Raw], Pod], adapters: Adapters) -> None:
        self.listener, self.kinds, self.adapters = Listener(), adapters.workloads, adapters
        self.pods = Store("pod", parse_pod)
        self.namespaces = Store("namespace", parse_namespace)
        self.nodes = Store("node", parse_node)
        self.groups = Store("PodGroup", parse_podgroup)
        self.offers = Store("QoSNodeResource", parse_offer)
        self.queues = Store("Queue", parse_queue)
        self.flavors = Store("Flavor", parse_flavor)
        self.node_reservations = Store("NodeReservation", parse_node_reservation)
        self.config_maps = Store("ConfigMap", parse_config_map)  # of the operator's namespace
        self.questions = Store("Question", parse_question)
        self.priority_classes = Store("PriorityClass", parse_priority_class)
        self.workloads = {kind: Store(kind.name, partial(self._parse_workload, kind)) for kind in self.kinds.watched}
        self.limit_ranges = Store("LimitRange", parse_limit_range)
        self.runtime_classes = Store("RuntimeClass", parse_runtime_class)
        self.daemon_sets = Store("DaemonSet", parse_daemon_set)
        self.quotas = Store("ResourceQuota", parse_quota)
        self.budgets = Store("PodDisruptionBudget", parse_budget)
        self.claims = Store("claim", storage.parse_claim)
        self.volumes = Store("volume", storage.parse_volume)
        self.storage_classes = Store("StorageClass", storage.parse_storage_class)
        self.drivers = Store("CSIDriver", storage.parse_driver)
        self.pools = Store("CSIStorageCapacity", storage.parse_pool)
        self.attach_limits = Store("CSINode", storage.parse_attach_limits)
        self.attachments = Store("VolumeAttachment", storage.parse_attachment)
        self.device_classes = Store("DeviceClass", parse_device_class)
        self.resource_slices = Store("ResourceSlice", parse_resource_slice)
        self.resource_claims = Store("ResourceClaim", parse_resource_claim)
        self.claim_templates = Store("ResourceClaimTemplate", parse_claim_template)
        # By API version, since each has been served by only a few versions of Kubernetes.
        self.taint_rules = {each: Store("DeviceTaintRule", parse_taint_rule) for each in ("v1", "v1beta2", "v1alpha3")}
        self.device_resources: frozenset[str] = frozenset()  # the extended resources that pods may get through DRA
        # Kueue's LocalQueues, which are a namespace's names for queues, and its priorities, which any gang may use.
        self.queue_aliases = Store("LocalQueue", parse_foreign)
        self.workload_priorities = Store("WorkloadPriorityClass", parse_priority_class)
        read: dict[str, Store[Any]] = {"alias": self.queue_aliases, "priority": self.workload_priorities}
        self.lookups = {kind: read[kind.ours] for kind in adapters.kinds if kind.ours in read}
        self.foreign = {kind: Store(kind.kind, parse_foreign) for kind in adapters.kinds if kind.ours not in read}
        self.provisioning_requests = Store("ProvisioningRequest", parse_foreign)
        self.pod_templates = Store("PodTemplate", parse_foreign)

        self.pod_warnings: dict[Key, tuple[str, str]] = {}  # by gang: a member's UID, and its last warning event
        self.owners: dict[str, Workload] = {}  # the workloads of all kinds, by UID
        for store in self.workloads.values():
            store.mirror = self.owners
        self.of_storage: dict[str, Store[Any]] = {
            "claims": self.claims,
            "volumes": self.volumes,
            "classes": self.storage_classes,
            "drivers": self.drivers,
            "pools": self.pools,
            "limits": self.attach_limits,
            "attachments": self.attachments,
        }
        self.checked: dict[str, Store[Any]] = {
            "Pod": self.pods,
            "Node": self.nodes,
            "Namespace": self.namespaces,
            "PodGroup": self.groups,
            "Queue": self.queues,
            "QoSNodeResource": self.offers,
        }
        for kind, store in self.checked.items():
            store.check = partial(self._check_keys, kind)
        for workload_kind, store in self.workloads.items():
            store.check = partial(self._check_workload, workload_kind)

    @property
    def has_device_api(self) -> bool:
        """Whether the cluster serves resource.k8s.io/v1."""
        return self.resource_claims.is_listed or bool(self.device_classes.records)

    def is_draining(self, name: str) -> bool:
        node = self.nodes.records.get(Key("", name)) if self.adapters.requeues_on_drain else None
        return node is not None and any(taint.key in DRAIN_TAINTS for taint in node.taints)

    def _parse_workload(self, kind: WorkloadKind, raw: Raw) -> Workload:
        known = self.workloads[kind].by_uid.get(raw["metadata"]["uid"])
        workload = kind.parse(self.adapters.read_workload(kind, raw), stored=raw)
        return replace(workload, seen_at=known.seen_at if known else clock.now())

    def _check_workload(self, kind: WorkloadKind, raw: Raw, record: Workload) -> Sequence[str]:
        adapted = self.adapters.read_workload(kind, raw)
        mistakes = [*filter(None, [record.mistake]), *key_mistakes(kind.name, adapted, kind.pod_templates(raw))]
        if mistakes:
            self.listener.mistakes_found(kind.name, record, mistakes)
        return mistakes

    def _check_keys(self, kind: str, raw: Raw, record: Record) -> Sequence[str]:
        """Finds and reports ignored Abreast labels and annotations on the object.

        Pods of a watched workload are skipped, so that a template's mistakes are reported once, on the workload.
        """
        if kind == "Pod" and (owner := controller_of(raw)) and is_watched(owner):
            return ()
        if mistakes := key_mistakes(kind, raw):
            self.listener.mistakes_found(kind, record, mistakes)
        return mistakes
