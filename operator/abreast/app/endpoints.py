"""Serves the HTTP endpoints /healthz, /readyz and /metrics."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable
from functools import partial

import prometheus_client
from aiohttp import web
from yarl import URL

from abreast.kube.errors import SetupError

logger = logging.getLogger(__name__)

Check = Callable[[], list[str]]
"""A health check, which returns the names of the components that are not up."""


@contextlib.asynccontextmanager
async def serving_endpoints(address: str, port: int, not_alive: Check, not_ready: Check) -> AsyncIterator[None]:
    """Serve the endpoints while the context is open. An empty address means all interfaces."""

    async def probe(check: Check, _: web.Request) -> web.Response:
        if missing := check():
            return web.Response(status=503, text=f"waiting for: {', '.join(missing)}\n")
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    app = web.Application()
    app.router.add_get("/healthz", partial(probe, not_alive))
    app.router.add_get("/readyz", partial(probe, not_ready))
    app.router.add_get("/metrics", metrics)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address or None, port).start()
        except OSError as error:
            raise cannot_listen(address, port, error) from error
        urls = sorted(str(URL.build(scheme="http", host=each[0], port=each[1])) for each in runner.addresses)
        logger.info("Serving /healthz, /readyz and /metrics on %s", " and ".join(urls))
        yield
    finally:
        await runner.cleanup()


def cannot_listen(address: str, port: int, error: OSError) -> SetupError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return SetupError(f"can't listen on {address or '*'}:{port}: {cause}")
