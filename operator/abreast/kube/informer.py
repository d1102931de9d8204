"""Keeps a store up to date by listing and watching. kopf is too slow and uses too much memory for pods and nodes."""

import asyncio
import logging
from collections.abc import Collection
from typing import Protocol

from abreast import clock
from abreast.api.objects import Raw
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import Resource

logger = logging.getLogger(__name__)

BROKEN_AFTER = 10  # seconds of failure after which a watch counts as unhealthy
_LOOK_FOR_CRD_EVERY = 5


class Sink(Protocol):
    """The store that an informer fills. After each list, `retain` drops the objects that the list lacked.

    Those were deleted at some time in the last `unwatched_seconds`.
    """

    def put(self, raw: Raw) -> None: ...

    def delete(self, raw: Raw) -> None: ...

    def retain(self, uids: Collection[str], version: int | None, unwatched_seconds: float = 0) -> None: ...


class Informer:
    """Lists and watches one kind. An `optional` kind may appear and disappear with its CRD."""

    def __init__(
        self, client: Client, resource: Resource, sink: Sink, *, namespace: str = "", optional: bool = False
    ) -> None:
        self._client, self._resource, self._sink = client, resource, sink
        self._namespace, self._optional = namespace, optional
        self._version: str | None = None
        self._failing_since: float | None = None
        self._watched_until: float | None = None  # when the sink was last known to be up to date
        self.synced = asyncio.Event()
        self.is_served = False

    @property
    def is_healthy(self) -> bool:
        broken = self._failing_since is not None and clock.monotonic() > self._failing_since + BROKEN_AFTER
        return self.synced.is_set() and not broken

    async def list(self) -> None:
        uids, version = set(), ""
        try:
            async for page in self._client.pages(self._resource, self._namespace):
                version = page["metadata"]["resourceVersion"]
                for raw in page["items"] or ():
                    uids.add(raw["metadata"]["uid"])
                    self._sink.put(raw)
        except ApiError as error:
            # A starting API server may briefly answer 403, which must not empty the store of a kind that was served.
            if not (self._optional and (error.code == 404 or (error.code == 403 and not self.is_served))):
                raise
            version = ""
        now = clock.monotonic()
        self._sink.retain(uids, int(version) if version else None, now - (self._watched_until or now))
        self._watched_until = now
        self._version, self.is_served, self._failing_since = version or None, bool(version), None
        self.synced.set()

    async def catch_up(self) -> None:
        """Return once the sink has everything written before this call, even if the running watch has stalled."""
        try:
            if self._version:
                return await self._watch(self._version, 1)
        except ApiError:
            pass
        return await self.list()

    async def run(self, watch_seconds: int = 30) -> None:
        pause = 0.0
        while True:
            await asyncio.sleep(pause)
            try:
                if not self._version:
                    await self.list()
                if self._version:
                    await self._watch(self._version, watch_seconds)
                pause = 0.01 if self._version else min(watch_seconds, _LOOK_FOR_CRD_EVERY)
            except ApiError as error:
                pause = min(pause * 2 + 0.1, 2)
                self._failing_since = self._failing_since or clock.monotonic()
                # The resourceVersion is too old or too new for the server, so list again.
                if error.code in (404, 410, 504):
                    self._version = None
                else:
                    logger.warning("The watch of %s failed and will resume: %r", self._resource.plural, str(error))

    async def _watch(self, since: str, seconds: int) -> None:
        async for event in self._client.watch(self._resource, since, seconds, self._namespace):
            if event["type"] == "DELETED":
                self._sink.delete(event["object"])
            elif event["type"] != "BOOKMARK":
                self._sink.put(event["object"])
            self._version, self._failing_since = event["object"]["metadata"]["resourceVersion"], None
            self._watched_until = clock.monotonic()
        self._failing_since, self._watched_until = None, clock.monotonic()
