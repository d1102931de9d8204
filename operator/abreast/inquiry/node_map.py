"""Computes the data for `abreast top`: which gangs use each node's GPUs, or another resource, grouped by rack."""

from collections import Counter

from abreast.api.config import Config
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Placeholder
from abreast.api.slot import Slot
from abreast.app.sources import new_cache, sources
from abreast.cluster.cache import Cache
from abreast.gang.reservation import slots
from abreast.inquiry.accelerators import nodes_of
from abreast.inquiry.dump import installed_config
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.informer import Informer
from abreast.placement.devices.catalog import UNCOUNTED
from abreast.placement.plugins.accelerators import is_accelerator
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE

_RACK_WORDS = ("rack", "leaf", "block", "zone")


async def read_node_map(client: Client, home: str, label: str | None, resource: str | None, namespace: str) -> Raw:
    """For a user who may read all nodes and pods, and so needs no operator."""
    cache = new_cache(await installed_config(client, home) or Config(), home)
    optional = (kinds.FLAVORS, kinds.DEVICE_CLASSES, kinds.RESOURCE_SLICES, kinds.RESOURCE_CLAIMS)
    for kind in (kinds.NODES, kinds.PODS, kinds.POD_GROUPS, *optional):
        await Informer(client, kind, sources(cache)[kind], optional=kind in optional).list()
    return node_map(cache, label, resource, namespace)


def node_map(cache: Cache, label: str | None, resource: str | None, namespace: str) -> Raw:
    """Build the map. If `namespace` is given, gangs in other namespaces are counted as other pods and not named."""
    nodes = nodes_of(cache)
    keys = sorted({key for node in nodes for key in node.labels})
    label = label or next((key for word in _RACK_WORDS for key in keys if word in key.rpartition("/")[2]), None)
    installed = Counter(
        name
        for node in nodes
        for name, amount in node.allocatable.items()
        if 0 < amount < UNCOUNTED and (is_accelerator(name) or name in node.served)
    )
    resource = resource or next((name for name, _ in installed.most_common()), "cpu")

    bound: dict[Key, Counter[Slot]] = {}
    for pod in cache.pods.records.values():
        if isinstance(pod, Member | Placeholder) and namespace in ("", pod.group_key.namespace):
            counts = bound.setdefault(pod.group_key, Counter())
            if pod.node and not pod.finished:
                counts[Slot(pod.node, pod.requests)] += 1
    for key, group in cache.groups.records.items():
        if slots(group.status.reservation) and namespace in ("", key.namespace):
            bound.setdefault(key, Counter())
    running: dict[str, Counter[str]] = {node.name: Counter() for node in nodes}
    held: dict[str, Counter[str]] = {node.name: Counter() for node in nodes}
    for key, counts in sorted(bound.items()):
        for by_node, some in ((running, counts), (held, cache.ledger.charged(key) - counts)):
            for slot in some.elements():
                by_node.get(slot.node, Counter())[str(key)] += dict(slot.requests).get(resource, 0)

    in_claims: Counter[str] = Counter()  # by node. A claim that gangs share is shown under the first of them
    for key, claim in cache.occupancy.devices.committed.items():
        for slot in cache.occupancy.slots_in_claim(key):
            users = (cache.pods.by_uid.get(uid) for uid in claim.users)
            gang = min((pod.group_key for pod in users if isinstance(pod, Member)), default=None)
            in_claims[slot.node] += (amount := dict(slot.requests).get(resource, 0))
            if gang in bound and slot.node in running:
                running[slot.node][str(gang)] += amount

    racks: dict[str, list[Raw]] = {}
    for node in (node for node in nodes if node.allocatable.get(resource)):
        total, used = node.allocatable[resource], cache.ledger.used_on(node.name)[resource] + in_claims[node.name]
        ours, kept = +running[node.name], +held[node.name]
        figures = {
            "total": total,
            "gangs": dict(ours),
            "held": dict(kept),
            "others": used - ours.total() - kept.total(),
        }
        idle = max(total - used, 0)
        is_out = node.reserved_by is not None or any(taint.key in OUT_OF_SERVICE for taint in node.taints)
        is_out |= node.standing.is_quarantined_for(namespace)
        free = min(idle, _unblocked(cache, node.name, resource)) if resource in node.served else idle
        figures |= {"free": 0 if is_out else free, "unavailable": idle if is_out else idle - free}
        barring = sorted({taint.key for taint in node.taints if taint.effect != "PreferNoSchedule"} - {resource})
        figures |= {"taints": barring} if barring and not is_out else {}
        figures |= {"flavor": flavor} if (flavor := cache.flavor_on(node.name)) else {}
        racks.setdefault(node.labels.get(label or "", ""), []).append({"name": node.name, **figures})
    return {"label": label, "resource": resource, "racks": dict(sorted(racks.items()))}


def _unblocked(cache: Cache, node: str, resource: str) -> int:
    """How many of the class's devices on the node are neither in use nor blocked by another part of their GPU."""
    inventory, count = cache.occupancy.devices, 0
    selectors = inventory.catalog.classes[inventory.catalog.class_of[resource]].selectors
    if inventory.catalog.uncountable[inventory.catalog.class_of[resource]]:
        return UNCOUNTED
    for _, pool in inventory.catalog.on(node).pools:
        left = Counter(pool.counters)
        for device in (each for each in pool.devices if each.id in inventory.holders):
            left.subtract(dict(device.counters))
        devices = (pool.devices[at] for at in pool.matching(selectors).positions)
        count += sum(
            all(left[name] >= amount for name, amount in each.counters)
            for each in devices
            if each.id not in inventory.holders
        )
    return count
