"""List, then watch, for ever. kopf's own machinery is too slow and too large for pods and nodes."""

import asyncio
import logging
from collections.abc import Collection
from typing import Protocol

from abreast.api.objects import Raw
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import Resource

logger = logging.getLogger(__name__)


class Sink(Protocol):
    def put(self, raw: Raw) -> None: ...

    def delete(self, raw: Raw) -> None: ...

    def retain(self, uids: Collection[str], version: int) -> None: ...


class Informer:
    def __init__(self, client: Client, resource: Resource, sink: Sink) -> None:
        self._client, self._resource, self._sink = client, resource, sink
        self.synced = asyncio.Event()

    async def list(self) -> str:
        """Brings the sink up to date, and returns the version to watch from."""
        uids, version = set(), ""
        async for page in self._client.pages(self._resource):
            version = page["metadata"]["resourceVersion"]
            for raw in page["items"] or ():
                uids.add(raw["metadata"]["uid"])
                self._sink.put(raw)
        self._sink.retain(uids, int(version))
        self.synced.set()
        return version

    async def run(self) -> None:
        version, pause = None, 0.0
        while True:
            await asyncio.sleep(pause)
            try:
                version = version or await self.list()
                async for event in self._client.watch(self._resource, version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] == "DELETED":
                        self._sink.delete(event["object"])
                    elif event["type"] != "BOOKMARK":
                        self._sink.put(event["object"])
                pause = 0.05
            except ApiError as error:
                pause = min(pause * 2 + 0.1, 5)
                if error.code in (410, 504):  # the server no longer has that version, or not yet
                    version = None
                else:
                    logger.warning("The watch of %s failed and will resume: %r", self._resource.plural, str(error))
