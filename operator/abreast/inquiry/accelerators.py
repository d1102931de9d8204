"""Counts each node's GPUs and other accelerators, whether a device plugin or DRA serves them."""

import re
from collections.abc import Mapping, Sequence

from abreast.api.config import Config
from abreast.api.devices import CLASS_PREFIX
from abreast.api.node import Node
from abreast.api.objects import Raw
from abreast.app.sources import new_cache, sources
from abreast.cluster.cache import Cache
from abreast.kube import resources as kinds
from abreast.placement.plugins.accelerators import is_accelerator

KINDS = (kinds.NODES, kinds.FLAVORS, kinds.QUEUES, kinds.DEVICE_CLASSES, kinds.RESOURCE_SLICES)
# DRA serves network cards and more, and only a class's name tells them from accelerators.
_ACCELERATOR_CLASS = re.compile(r"gpu|\b(mig|tpu|npu)\b|neuron|gaudi|accelerator")


def cache_of(objects: Mapping[str, Sequence[Raw]]) -> Cache:
    """Returns a cache with the `KINDS` among these objects, which are by kind."""
    cache = new_cache(Config(), "")
    for resource in KINDS:
        for raw in objects.get(resource.kind, ()):
            sources(cache)[resource].put(raw)
    return cache


def nodes_of(cache: Cache) -> list[Node]:
    """Returns the nodes by name, with their DRA devices as resources."""
    return sorted(map(cache.devices.on, cache.nodes.records.values()), key=lambda node: node.name)


def accelerators_on(node: Node) -> dict[str, int]:
    """The amount is `UNCOUNTED` for devices that are shared."""
    return {
        name: amount
        for name, amount in node.allocatable.items()
        if amount and (_ACCELERATOR_CLASS.search(name) if name.startswith(CLASS_PREFIX) else is_accelerator(name))
    }
