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
        body: Any = event["object"]
        body["metadata"].pop("managedFields", None)
        loop.call_soon_threadsafe(sink.delete if event["type"] == "DELETED" else sink.put, dict(body))
        # kopf keeps each event in a reference cycle, which may be freed much later, and has no use for these.
        for part in ("spec", "status"):
            body.pop(part, None)
