"""Runs the operator: checks the set-up, fills the cache, and schedules gangs while this replica holds the Lease."""

import asyncio
import contextlib
import logging
import signal
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path

from abreast import metrics
from abreast.adapters.enabled import Adapters
from abreast.api import names
from abreast.api.config import Config, Webhook
from abreast.api.objects import Key, Raw
from abreast.app.endpoints import cannot_listen, serving_endpoints
from abreast.app.setup import load_setup
from abreast.app.side_loop import SideLoop
from abreast.app.sources import informers, new_cache, sources
from abreast.control.controllers.questions import Answerer
from abreast.control.manager import Manager, Setup
from abreast.gang.admission import admit
from abreast.handlers.custom_resources import watching
from abreast.handlers.evictions import before_eviction
from abreast.handlers.runner import run_kopf
from abreast.handlers.watch_health import WatchHealth
from abreast.handlers.webhook import Tls, serve_webhook
from abreast.kube.client import Client
from abreast.kube.credentials import load_credentials
from abreast.kube.errors import ApiError, NotLeaderError, SetupError
from abreast.kube.informer import Informer
from abreast.kube.lease import Lease
from abreast.kube.preflight import preflight
from abreast.kube.resources import PODS, PROVISIONING_REQUESTS

logger = logging.getLogger(__name__)

_HUNG_AFTER = 300
_RESYNC_SECONDS = 600


async def run_operator(
    config: Config, kubeconfig: Path | None, http: tuple[str, int] | None, answerer: Answerer | None = None
) -> None:
    """Run the operator until SIGTERM or SIGINT."""
    setup = load_setup(config)._replace(answerer=answerer)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with Client(await load_credentials(kubeconfig)) as client:
        await _until_one_ends(_Operator(client, setup, kubeconfig).run(http), stop.wait())


class _Operator:
    def __init__(self, client: Client, setup: Setup, kubeconfig: Path | None) -> None:
        self._client, self._setup, self._config, self._kubeconfig = client, setup, setup.config, kubeconfig
        self._cache = new_cache(setup.config, client.credentials.namespace)
        self._watch_seconds = setup.config.timing.watch_seconds
        sinks = sources(self._cache)
        self._custom = {kind: sink for kind, sink in sinks.items() if kind.group == names.API_GROUP}
        self._informers = {
            kind: each for kind, each in informers(client, self._cache).items() if kind not in self._custom
        }
        self._kopf_health = WatchHealth((kind.plural for kind in self._custom), self._watch_seconds)
        self._side, self._last_beat = SideLoop(), time.monotonic()
        self._adapters, self._webhook_serving = Adapters(setup.config), threading.Event()
        self._has_started = False

    async def run(self, http: tuple[str, int] | None) -> None:
        await preflight(self._client, self._config)
        async with self._side as side:
            if http:
                await side.enter(serving_endpoints(*http, self._not_alive, self._not_ready))
            self._lease = await side.enter(_own_lease(self._kubeconfig))
            await _until_one_ends(
                self._beat(),
                *(informer.run(self._watch_seconds) for informer in self._informers.values()),
                run_kopf(
                    watching(self._custom),
                    self._kubeconfig,
                    watch_seconds=self._watch_seconds,
                    middlewares=[self._kopf_health.observe],
                ),
                self._campaign(),
                *([self._serve_webhook(self._config.webhook)] if self._config.webhook else []),
            )

    async def _beat(self) -> None:
        while True:
            self._last_beat = time.monotonic()
            await asyncio.sleep(1)

    def _is_responsive(self) -> bool:
        """Whether the main loop has run recently.

        The Lease is renewed during a long plan, but not if the process has hung.
        """
        return time.monotonic() < self._last_beat + _HUNG_AFTER

    def _not_alive(self) -> list[str]:
        return self._not_started() if self._is_responsive() else ["the main loop"]

    def _not_ready(self) -> list[str]:
        missing = [kind.plural for kind, informer in self._informers.items() if not informer.is_healthy]
        missing += self._kopf_health.failing()
        return missing + ["webhook"] * bool(self._config.webhook and not self._webhook_serving.is_set())

    def _not_started(self) -> list[str]:
        """Return the components that have yet to start.

        Once all have been up, this stays empty: a later outage is the API server's, and a restart would not fix it.
        """
        missing = [] if self._has_started else self._not_ready()
        self._has_started = not missing
        return missing

    async def _campaign(self) -> None:
        """Run leader election, but only after start-up: a replica that can't start must leave the Lease to another."""
        while self._not_started():
            await asyncio.sleep(0.05)
        while not await self._refresh(self._list_custom_resources()):
            await asyncio.sleep(1)
        self._cache.usage.meter.start()
        try:
            while True:
                logger.info("Waiting for the Lease in %s", self._client.credentials.namespace)
                await self._side.run(self._lease.acquire())
                logger.info("Leading")
                metrics.LEADER.set(1)
                self._cache.usage.led_until = self._lease.held_until
                try:
                    await _until_one_ends(self._side.run(self._lease.keep(self._is_responsive)), self._lead())
                except* NotLeaderError:
                    pass
                metrics.LEADER.set(0)
                logger.warning("The Lease is lost")
        finally:
            await self._side.run(self._lease.release())

    async def _lead(self) -> None:
        # Refresh the cache first, since planning must see all of the previous leader's writes. The custom resources are
        # listed directly because kopf does not report when its initial list is complete.
        kopf_lists = self._kopf_health.lists
        while not await self._refresh(
            self._list_custom_resources(), *(each.catch_up() for each in self._informers.values())
        ):
            await asyncio.sleep(1)
        client, webhook = self._client.fenced(self._lease.is_held, self._config.client), self._config.webhook
        check_seconds = self._config.timing.certificate_check_seconds
        meter = self._cache.usage.meter
        pods, requests = self._informers[PODS], self._informers[PROVISIONING_REQUESTS]
        manager = Manager(client, self._cache, self._setup, lambda: requests.is_served, pods.catch_up)
        issuing = _issuing(client, webhook, check_seconds) if webhook else []
        try:
            await _until_one_ends(manager.run(), self._list_after_gaps(kopf_lists), *issuing)
        finally:
            with contextlib.suppress(ApiError, NotLeaderError, TimeoutError):
                async with asyncio.timeout(3):
                    # A successor may be too young to have seen the pods that have gone since the last store.
                    if self._lease.is_held() and (meter.charges or meter.changes):
                        await manager.usage.store()

    async def _list_after_gaps(self, kopf_lists: int) -> None:
        """List the custom resources whenever kopf has: it never delivers a deletion from a gap in its watch.

        They are also listed now and then, in case a slow list has brought back an object that was deleted meanwhile.
        """
        listed_at = time.monotonic()
        while True:
            await asyncio.sleep(1)
            lists, now = self._kopf_health.lists, time.monotonic()
            is_due = lists != kopf_lists or now > listed_at + _RESYNC_SECONDS
            if is_due and await self._refresh(self._list_custom_resources()):
                kopf_lists, listed_at = lists, now

    async def _list_custom_resources(self) -> None:
        for kind, sink in self._custom.items():
            await Informer(self._client, kind, sink).list()

    @staticmethod
    async def _refresh(*reads: Coroutine[object, object, None]) -> bool:
        errors = [each for each in await asyncio.gather(*reads, return_exceptions=True) if each is not None]
        for error in errors[:1]:
            if not isinstance(error, ApiError):
                raise error
            logger.warning("Can't bring the cache up to date: %r", str(error))
        return not errors

    def _admit(self, pod: Raw, queued: bool) -> list[str]:
        """Mutate a new pod and return the warnings. Runs in the webhook's thread."""
        devices, plans_claims = self._cache.device_resources, self._cache.pod_claims.can_allocate(pod)
        return self._adapters.adapt(pod) + admit(pod, queued=queued, devices=devices, plans_claims=plans_claims)

    async def _serve_webhook(self, config: Webhook) -> None:
        from abreast.app.webhook_tls import follow_certificate

        try:
            trial = await asyncio.get_running_loop().create_server(
                asyncio.Protocol, config.address or None, config.port
            )
        except OSError as error:
            raise cannot_listen(config.address, config.port, error) from error
        trial.close()
        try:
            folder = tempfile.TemporaryDirectory(prefix="abreast-")
        except OSError as error:
            raise SetupError("the webhook needs a folder for its certificate; make /tmp writable") from error

        loop = asyncio.get_running_loop()

        def on_main_loop(pod: Key) -> asyncio.Future[None]:
            work = before_eviction(self._client, self._cache, pod)
            return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

        async def serve() -> None:
            # No replica becomes leader before its webhook is up, so any replica may issue the first certificate.
            await _until_one_ends(loaded.wait(), *_issuing(self._client, config, 1))
            await serve_webhook(
                config, tls, self._admit, self._adapters, on_main_loop, self._kubeconfig, self._webhook_serving
            )

        with folder as path:
            tls, loaded, seconds = Tls(Path(path)), asyncio.Event(), self._config.timing.certificate_check_seconds
            await _until_one_ends(follow_certificate(self._client, config, seconds, tls, loaded), serve())


def _issuing(client: Client, config: Webhook, seconds: float) -> list[Coroutine[object, object, object]]:
    from abreast.app.webhook_tls import maintain_certificate  # only a webhook needs the 8 MiB of `cryptography`

    return [maintain_certificate(client, config, seconds)] if config.issuer == "Self" else []


@contextlib.asynccontextmanager
async def _own_lease(kubeconfig: Path | None) -> AsyncIterator[Lease]:
    """Create the Lease with a separate client, because it runs on the side loop and a client belongs to one loop."""
    async with Client(await load_credentials(kubeconfig)) as client:
        yield Lease(client, client.credentials.namespace)


async def _until_one_ends(*parts: Coroutine[object, object, object]) -> None:
    """Run the coroutines until the first one ends, then cancel the rest and raise its exception, if any."""
    tasks = [asyncio.create_task(part) for part in parts]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
