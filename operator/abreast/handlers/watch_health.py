"""Tracks whether kopf's watches work by observing its HTTP requests, since kopf retries failures silently."""

import time
from collections.abc import Iterable

import aiohttp

from abreast.kube.client import STALLED_AFTER
from abreast.kube.informer import BROKEN_AFTER


class WatchHealth:
    def __init__(self, plurals: Iterable[str], watch_seconds: int) -> None:
        self._good_until = dict.fromkeys(plurals, 0.0)
        self._lifetime = watch_seconds + STALLED_AFTER + BROKEN_AFTER  # a healthy watch is reopened within this time
        self.lists = 0  # kopf lists when it starts, and after each gap in a watch

    def failing(self) -> list[str]:
        return [plural for plural, until in self._good_until.items() if time.monotonic() > until]

    async def observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        plural = request.url.name
        if plural not in self._good_until:
            return await send(request)
        self._good_until[plural] = min(self._good_until[plural], time.monotonic() + BROKEN_AFTER)
        response = await send(request)
        if response.ok and "watch" in request.url.query:
            self._good_until[plural] = time.monotonic() + self._lifetime
        elif response.ok:
            self.lists += 1
        return response
