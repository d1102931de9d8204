"""Serves the pages on loopback, to nobody but a browser that has the printed address."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from abreast.app.endpoints import cannot_listen
from abreast.ui.pages import Pages

_ADDRESS = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "style-src-attr 'unsafe-inline'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextlib.asynccontextmanager
async def serving(pages: Pages, port: int) -> AsyncIterator[str]:
    """Yields the address. Its path has the token, since a cookie would be sent to every other port of this host."""
    token = secrets.token_urlsafe(24)
    app = web.Application(
        middlewares=[_guard(token), web.normalize_path_middleware(append_slash=False, remove_slash=True)]
    )
    app.add_routes([*pages.routes("/{token}"), web.static(f"/{token}/static", Path(__file__).with_name("static"))])
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _ADDRESS, port).start()
        except OSError as error:
            raise cannot_listen(_ADDRESS, port, error) from error
        yield f"http://{_ADDRESS}:{runner.addresses[0][1]}/{token}/"
    finally:
        await runner.cleanup()


def _guard(token: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        """Another Host means that a site has pointed its name at loopback, and another Origin that one is asking."""
        port, host = request.get_extra_info("sockname", ("", 0))[1], request.headers.get("Host")
        if host not in (f"{_ADDRESS}:{port}", f"localhost:{port}"):
            raise web.HTTPForbidden(text=f"This page is served only as {_ADDRESS}:{port} or localhost:{port}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Other sites may not read this page.")
        given = request.rel_url.raw_path[1:].partition("/")[0]
        if not (given.isascii() and secrets.compare_digest(given, token)):
            raise web.HTTPForbidden(
                text="Open the whole address that `kubectl abreast ui` printed. Each run has its own."
            )
        if request.path == f"/{token}":
            raise web.HTTPFound(f"/{token}/")
        return await handler(request)

    return guard


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
