"""Uses a canary, a pod that can never be scheduled, to find out when kube-scheduler has caught up.

kube-scheduler may have chosen a node for some pod and not yet written the binding. Its verdict on the canary goes
through the same rate-limited client. So once the watch shows the canary as unschedulable, kube-scheduler knows of every
earlier nomination, and Abreast knows of every choice that was made without them. No fixed delay could guarantee that.

This is true only within one kube-scheduler process: a new one ignores earlier nominations until their pods change. So
after each verdict the holder of kube-scheduler's Lease is checked.
"""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Callable, Container

from abreast import clock, metrics
from abreast.api import names
from abreast.api.config import Config
from abreast.api.objects import Key, Record, identity
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.control.release.view import CanaryProgress
from abreast.gang import helpers
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, StaleError
from abreast.kube.resources import LEASES, PODS

logger = logging.getLogger(__name__)

_REPORT_AFTER = 5
_LONGEST_PATIENCE = 60
_PAUSE_AFTER_ERROR = 1
_LOOK_EVERY = 2
_DELETE_AFTER = 0.1  # seconds, in which the releases have the API server to themselves


class Canary:
    """Creates canary pods on request, one round at a time. A round serves every gang that asked before it began."""

    def __init__(
        self,
        client: Client,
        config: Config,
        classes: Container[Key],
        wake: Callable[[Key], None],
        wake_all: Callable[[], None],
    ) -> None:
        """`classes` has the keys of the cluster's PriorityClasses."""
        self._client, self._config, self._classes, self._wake, self._wake_all = client, config, classes, wake, wake_all
        self._scheduler: str | None = None
        self._epoch = 0  # counts kube-scheduler's restarts
        self._namespace = client.credentials.namespace
        self._asked = asyncio.Event()
        self._answered = asyncio.Event()
        self._round_pods: set[Key] = set()  # the canary pods of the current round
        self._has_seen_canary = False  # since the last sweep
        self._last_ticket = self._passed = 0  # the last ticket issued, and the highest one answered
        self._waiting: dict[Key, int] = {}  # each waiting gang's ticket
        self._doing = ""  # the current operation, for the message if it fails
        self._trouble: Cause | None = None

    def ask(self, gang: Key) -> int:
        """Returns a ticket, which is answered once `progress.passed` reaches it. Call after writing the nominations."""
        self._last_ticket += 1
        self._waiting[gang] = self._last_ticket
        self._asked.set()
        return self._last_ticket

    @property
    def progress(self) -> CanaryProgress:
        return CanaryProgress(self._epoch, self._passed, self._trouble)

    def observe(self, pod: Pod) -> None:
        self._has_seen_canary |= pod.labels[names.HELPER_LABEL] == helpers.CANARY
        if pod.key in self._round_pods and pod.unschedulable is not None:
            self._answered.set()

    async def run(self) -> None:
        try:
            await self._serve()
        finally:
            metrics.SCHEDULER_SILENT.set(0)

    async def _serve(self) -> None:
        while True:
            try:
                await self._sweep()
                if self._scheduler is None:
                    self._scheduler = await self._scheduler_identity()
                while True:
                    await self._wait_for_work()
                    await self._run_round()
            except StaleError:  # a canary was created, but the response was lost
                await asyncio.sleep(0.1)
            except ApiError as error:
                # Only a completed round clears a report, and no round follows unless a gang is waiting.
                if self._waiting:
                    self._report("CanaryRefused", f"can't {self._doing}: {error}")
                await asyncio.sleep(_PAUSE_AFTER_ERROR)

    async def _wait_for_work(self) -> None:
        while not await _is_set_within(self._asked, _LOOK_EVERY):
            # A restart also starts a round. Otherwise pods might be touched before the new scheduler has listed them.
            if await self._scheduler_identity() != self._scheduler:
                return
            if self._has_seen_canary:  # a request that was given up on may create one at any later time
                await self._sweep()

    async def _run_round(self) -> None:
        """Runs one round: creates a canary, waits for kube-scheduler's verdict, and wakes the waiting gangs."""
        ticket, started = self._last_ticket, clock.monotonic()
        self._round_pods.clear()
        self._answered.clear()
        pods = [await self._create_pod()]
        if not await _is_set_within(self._answered, _REPORT_AFTER):
            self._report("SchedulerSilent", "kube-scheduler has not looked at the canary pod; check that it runs")
            # The canary may have been deleted, or its verdict lost, and kube-scheduler won't write that again for
            # minutes. So create a spare. Keep the first canary too, since behind a long backlog it is answered sooner.
            patience = _REPORT_AFTER
            while not await _is_set_within(self._answered, patience):
                for spare in pods[1:]:
                    await self._delete(spare)
                pods[1:] = [await self._create_pod()]
                patience = min(patience * 2, _LONGEST_PATIENCE)
        metrics.CANARY_SECONDS.observe(clock.monotonic() - started)
        metrics.SCHEDULER_SILENT.set(0)
        if (scheduler := await self._scheduler_identity()) != self._scheduler:
            logger.info("kube-scheduler has restarted, so the holds are written again")
            self._scheduler, self._epoch = scheduler, self._epoch + 1
            self._wake_all()
        self._passed, self._trouble = ticket, None
        for gang in self._waiting:
            self._wake(gang)
        self._waiting = {gang: theirs for gang, theirs in self._waiting.items() if theirs > ticket}
        if not self._waiting:
            self._asked.clear()
        await _is_set_within(self._asked, _DELETE_AFTER)
        for pod in pods:
            await self._delete(pod)

    async def _create_pod(self) -> Record:
        key = Key(self._namespace, f"abreast-canary-{uuid.uuid4().hex[:10]}")
        self._round_pods.add(key)
        self._doing = f"create a canary pod in {self._namespace}"
        # kube-scheduler works in priority order, so without this class a stream of other pods could starve the canary.
        priority_class = names.CANARY_CLASS if Key("", names.CANARY_CLASS) in self._classes else None
        body = helpers.canary(key, self._config.helper_image, priority_class)
        return Record(**identity(await self._client.create(PODS, body)))

    async def _scheduler_identity(self) -> str:
        self._doing = "read kube-scheduler's Lease"
        try:
            lease = await self._client.get(LEASES, self._config.scheduling.scheduler_lease.key)
        except StaleError:  # kube-scheduler runs without a Lease, or has not created it yet
            return self._scheduler or ""
        return str(lease["spec"].get("holderIdentity") or self._scheduler or "")

    def _report(self, reason: str, message: str) -> None:
        trouble = Cause(reason=reason, message=f"room is reserved, but nothing is released: {message}")
        metrics.SCHEDULER_SILENT.set(1)
        if self._trouble is None or self._trouble.reason != reason:
            logger.warning("%r", message)
            self._trouble = trouble
            for gang in self._waiting:
                self._wake(gang)

    async def _list(self) -> list[Record]:
        pods = self._client.items(PODS, self._namespace, labelSelector=f"{names.HELPER_LABEL}={helpers.CANARY}")
        return [Record(**identity(raw)) async for raw in pods]

    async def _sweep(self) -> None:
        """Deletes the canary pods that a crash or an error left behind."""
        self._doing = f"remove the old canary pods in {self._namespace}"
        self._has_seen_canary = False
        for pod in await self._list():
            await self._delete(pod)

    async def _delete(self, pod: Record) -> None:
        try:
            await self._client.delete(PODS, pod, any_version=True)
        except ApiError as error:
            if error.code != 404:
                raise


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
