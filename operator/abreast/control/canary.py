"""Finds out when kube-scheduler has caught up.

It may have chosen a node for some pod and not yet written that down. A pod that can never be scheduled
goes through the same queue and the same rate limit. Once our watch shows it refused, the scheduler knows
of every earlier hold, and we know of every choice that it made without them. No delay can promise that.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Callable

from abreast import metrics
from abreast.api import names
from abreast.api.objects import Key, Record, identity
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.gang import helpers
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import PODS

logger = logging.getLogger(__name__)

_REPORT_AFTER = 5
_REPLACE_AFTER = 30  # somebody may have deleted it
_PAUSE_AFTER_ERROR = 2


class Canary:
    """One pod at a time serves all the gangs that asked before it was created."""

    def __init__(self, client: Client, image: str, wake: Callable[[Key], None]) -> None:
        self._client, self._image, self._wake = client, image, wake
        self._namespace = client.credentials.namespace
        self._asked = asyncio.Event()
        self._answered = asyncio.Event()
        self._name = ""
        self._last_ticket = self._passed = 0
        self._waiting: dict[Key, int] = {}
        self.trouble: Cause | None = None

    def ask(self, gang: Key) -> int:
        """Call it after the gang's holds are written."""
        self._last_ticket += 1
        self._waiting[gang] = self._last_ticket
        self._asked.set()
        return self._last_ticket

    def has_passed(self, ticket: int) -> bool:
        return ticket <= self._passed

    def observe(self, pod: Pod) -> None:
        if pod.key == Key(self._namespace, self._name) and pod.unschedulable is not None:
            self._answered.set()

    async def run(self) -> None:
        tidy = False
        while True:
            try:
                if not tidy:
                    await self._sweep()
                await self._asked.wait()
                tidy = False
                await self._fly()
                tidy = True
            except ApiError as error:
                self._report("CanaryRefused", f"can't create a canary pod in {self._namespace}: {error}")
                await asyncio.sleep(_PAUSE_AFTER_ERROR)

    async def _fly(self) -> None:
        ticket, started = self._last_ticket, time.monotonic()
        self._name = f"abreast-canary-{uuid.uuid4().hex[:10]}"
        self._answered.clear()
        pod = Record(
            **identity(await self._client.create(PODS, helpers.canary(Key(self._namespace, self._name), self._image)))
        )
        if not await self._answer_within(_REPORT_AFTER):
            self._report("SchedulerSilent", "kube-scheduler has not answered the canary pod; it is down or busy")
            # Behind a long backlog a new canary would be no quicker, so only a lost one is replaced.
            while not await self._answer_within(_REPLACE_AFTER):
                if pod.uid not in {each.uid for each in await self._list()}:
                    return
        metrics.CANARY_SECONDS.observe(time.monotonic() - started)
        self._passed, self.trouble = ticket, None
        for gang in self._waiting:
            self._wake(gang)
        self._waiting = {gang: theirs for gang, theirs in self._waiting.items() if theirs > ticket}
        if not self._waiting:
            self._asked.clear()
        await self._delete(pod)

    async def _answer_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._answered.wait(), seconds)
        return self._answered.is_set()

    def _report(self, reason: str, message: str) -> None:
        trouble = Cause(reason=reason, message=f"room is reserved, but nothing is released: {message}")
        if self.trouble is None or self.trouble.reason != reason:
            logger.warning("%r", message)
            self.trouble = trouble
            for gang in self._waiting:
                self._wake(gang)

    async def _list(self) -> list[Record]:
        pages = self._client.pages(PODS, self._namespace, labelSelector=f"{names.HELPER_LABEL}={helpers.CANARY}")
        return [Record(**identity(raw)) async for page in pages for raw in page["items"] or ()]

    async def _sweep(self) -> None:
        """Removes what a crash or an error left behind."""
        for pod in await self._list():
            await self._delete(pod)

    async def _delete(self, pod: Record) -> None:
        try:
            await self._client.delete(PODS, pod, any_version=True)
        except ApiError as error:
            if error.code != 404:
                raise
