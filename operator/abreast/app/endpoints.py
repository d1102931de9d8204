"""The HTTP endpoints: /healthz, /readyz and /metrics."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable

import prometheus_client
from aiohttp import web

from abreast.kube.errors import SetupError

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serving_endpoints(address: str, port: int, not_ready: Callable[[], list[str]]) -> AsyncIterator[None]:
    """They share the cycle's event loop, so a hung loop fails the health check."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        if missing := not_ready():
            return web.Response(status=503, text=f"waiting for: {', '.join(missing)}\n")
        return await health(request)

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address, port).start()
        except OSError as error:
            raise cannot_listen(address, port, error) from error
        logger.info("Serving /healthz, /readyz and /metrics on http://%s:%d", address, runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()


def cannot_listen(address: str, port: int, error: OSError) -> SetupError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return SetupError(f"can't listen on {address}:{port}: {cause}")
