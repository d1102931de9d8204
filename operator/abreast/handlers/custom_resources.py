"""Passes the custom resources from kopf's thread to the cache.

Only `on.event` is used: kopf's other handlers add annotations or finalizers to users' objects.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

import kopf

from abreast.kube.informer import Sink
from abreast.kube.resources import Resource


def watching(sinks: Mapping[Resource, Sink]) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    for resource, sink in sinks.items():
        _forward(registry, resource, sink, asyncio.get_running_loop())
    return registry


def _forward(registry: kopf.OperatorRegistry, resource: Resource, sink: Sink, loop: asyncio.AbstractEventLoop) -> None:
    @kopf.on.event(resource.api_version, resource.plural, id=resource.plural, registry=registry)
    async def forward(event: kopf.RawEvent, **_: Any) -> None:
        loop.call_soon_threadsafe(sink.delete if event["type"] == "DELETED" else sink.put, dict(event["object"]))
