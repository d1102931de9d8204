"""Computes the data for `abreast top`: which gangs use each node's GPUs, or another resource, grouped by rack."""

from collections import Counter

from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Placeholder
from abreast.api.slot import Slot
from abreast.cluster.cache import Cache
from abreast.gang.reservation import slots
from abreast.placement.devices.catalog import UNCOUNTED
from abreast.placement.plugins.accelerators import is_accelerator
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE

_RACK_WORDS = ("rack", "leaf", "block", "zone")


def node_map(cache: Cache, label: str | None, resource: str | None, namespace: str) -> Raw:
    """Build the map. If `namespace` is given, gangs in other namespaces are counted as other pods and not named."""
    nodes = sorted(map(cache.devices.on, cache.nodes.records.values()), key=lambda node: node.name)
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

    racks: dict[str, list[Raw]] = {}
    for node in (node for node in nodes if node.allocatable.get(resource)):
        total, used = node.allocatable[resource], cache.ledger.used_on(node.name)[resource]
        ours, kept = +running[node.name], +held[node.name]
        figures = {
            "total": total,
            "gangs": dict(ours),
            "held": dict(kept),
            "others": used - ours.total() - kept.total(),
        }
        idle, is_out = max(total - used, 0), any(taint.key in OUT_OF_SERVICE for taint in node.taints)
        figures |= {"free": 0 if is_out else idle, "unavailable": idle if is_out else 0}
        figures |= {"flavor": flavor} if (flavor := cache.flavor_on(node.name)) else {}
        racks.setdefault(node.labels.get(label or "", ""), []).append({"name": node.name, **figures})
    return {"label": label, "resource": resource, "racks": dict(sorted(racks.items()))}
