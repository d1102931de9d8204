"""Runs a kopf registry in its own thread.

On the main loop, kopf would take over the signal handlers, exit the process on a watch error, and cancel the operator's
tasks when it stops. In a thread it can do none of that, and a busy scheduling cycle does not delay the webhook.
"""

import asyncio
import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiohttp
import kopf

from abreast.kube.client import STALLED_AFTER
from abreast.kube.credentials import load_credentials

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_IDENTITY: Any = "abreast"  # without an identity kopf looks up the user's name, and the image's user has none


async def run_kopf(
    registry: kopf.OperatorRegistry,
    kubeconfig: Path | None,
    server: kopf.WebhookServerProtocol | None = None,
    watch_seconds: int = 30,
    middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
) -> None:
    """Run kopf, restarting it whenever it fails, until this task is cancelled."""

    @kopf.on.login(registry=registry)
    async def login(**_: object) -> kopf.AiohttpSession:
        credentials = await load_credentials(kubeconfig)
        session = credentials.session(*middlewares, credentials.sign)
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

    def serve() -> None:
        while not stop.is_set():
            try:
                kopf.run(
                    registry=registry,
                    settings=_settings(server, watch_seconds),
                    clusterwide=True,
                    standalone=True,
                    identity=_IDENTITY,
                    stop_flag=stop,
                )
            except Exception as error:
                logger.warning("kopf stopped and will restart: %r", error)
            stop.wait(_RESTART_SECONDS)

    stop = threading.Event()
    thread = threading.Thread(target=serve, name="kopf", daemon=True)
    thread.start()
    try:
        await asyncio.Event().wait()
    finally:
        stop.set()
        await asyncio.to_thread(thread.join, 3)


class _NoDiffs(kopf.DiffBaseStorage):
    """Stops kopf from copying every object to detect changes, which only handler types that are unused here need."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None: ...

    def store(self, **_: Any) -> None: ...


def _settings(server: kopf.WebhookServerProtocol | None, watch_seconds: int) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.scanning.disabled = True  # scanning would need permission to watch every CRD
    # Otherwise kopf would kill the process ten minutes after kopf restarts.
    settings.process.ultimate_exiting_timeout = None
    # kopf's default back-offs would last far longer than an outage.
    settings.networking.error_backoffs = (0.2, 0.5, 1, *[2] * 30)
    settings.watching.initial_streaming = False  # its lists are how we learn of a gap in its watch
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = watch_seconds
    settings.watching.client_timeout = watch_seconds + STALLED_AFTER
    settings.watching.reconnect_backoff = 0.01
    settings.queueing.exit_timeout = 0.1
    settings.admission.server = server
    return settings
