"""Serves the admission webhook, which gates the pods that opt in to Abreast and hands their workloads over."""

import asyncio
import copy
import ssl
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import kopf
from aiohttp import web

from abreast.adapters.enabled import Adapters
from abreast.api.config import Webhook
from abreast.api.objects import Key, Raw
from abreast.api.text import one_line
from abreast.gang.admission import PodRefusedError
from abreast.handlers import evictions, workloads
from abreast.handlers.runner import run_kopf

# kopf picks the handler by the URL's path, and admits a pod unchanged if no handler has that name.
_PATHS = {"gate": False, "queue": True}  # by path: whether the pod's namespace sends every pod to a queue
_CONNECTION_SECONDS = 2  # well within the chart's preStop pause


class Tls:
    """Holds the certificate for new connections, so that it can be replaced live.

    kopf would close its port to do so.
    """

    def __init__(self, folder: Path) -> None:
        self.first = folder / "first.pem"
        self._newest: ssl.SSLContext | None = None

    def use(self, certificate_and_key: bytes) -> None:
        file = self.first.with_name("later.pem") if self._newest else self.first
        file.write_bytes(certificate_and_key)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(file)
        self._newest = context

    def listening(self) -> ssl.SSLContext:
        def switch(connection: Any, *_: object) -> None:
            connection.context = self._newest

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.sni_callback = switch
        return context


class _Server(kopf.WebhookServer):
    """Closes each connection after a few seconds of use.

    Otherwise the API server would keep a connection to a pod that has left the Service, and an admission request would
    fail when that pod exits.
    """

    _first_used: WeakKeyDictionary[asyncio.Task[None], float] = WeakKeyDictionary()  # by the connection's task

    @classmethod
    async def _serve(cls, fn: kopf.WebhookFn, request: web.Request) -> web.Response:
        since = cls._first_used.setdefault(request.task, time.monotonic())
        response = await super()._serve(fn, request)
        if time.monotonic() > since + _CONNECTION_SECONDS:
            response.force_close()
        return response


async def serve_webhook(
    config: Webhook,
    tls: Tls,
    admit: Callable[[Raw, bool], list[str]],
    adapters: Adapters,
    before_eviction: Callable[[Key], Awaitable[None]],
    kubeconfig: Path | None,
    serving: threading.Event,
) -> None:
    """Serve the webhook until cancelled.

    `admit` mutates a new pod and returns warnings. Its second argument says whether the pod's namespace sends every pod
    to a queue.
    """
    registry = kopf.OperatorRegistry()

    async def review_pod(body: kopf.Body, patch: kopf.Patch, warnings: list[str], **review: Any) -> None:
        if review["operation"] != "CREATE":  # a scheduling gate can only be added at creation
            return
        pod = copy.deepcopy(dict(body))
        try:
            warnings.extend(map(one_line, admit(pod, review["param"])))
            warnings.extend(map(one_line, adapters.record_user(pod, None, review["userinfo"])))
        except PodRefusedError as error:
            raise kopf.AdmissionError(str(error), code=400) from error
        for part in ("metadata", "spec"):
            if changes := {key: value for key, value in pod[part].items() if value != body[part].get(key)}:
                patch[part] = changes
        for key in body["metadata"].get("annotations", {}).keys() - pod["metadata"].get("annotations", {}).keys():
            patch["metadata"]["annotations"][key] = None

    for path, queued in _PATHS.items():
        kopf.on.mutate("v1", "pods", id=path, param=queued, registry=registry)(review_pod)

    async def server(review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def route(request: Any, *, webhook: Any = None, **rest: Any) -> Any:
            if webhook in workloads.PATHS:
                return workloads.answer(adapters, webhook, request)
            if webhook == evictions.PATH:
                asked = request["request"]
                await before_eviction(Key(asked["namespace"], asked["name"]))
                return request | {"request": None, "response": {"uid": asked["uid"], "allowed": True}}
            return await review(request, webhook=webhook, **rest)

        listener = _Server(
            addr=config.address or None,
            port=config.port,
            context=tls.listening(),
            certfile=tls.first,
            pkeyfile=tls.first,
        )
        try:
            async for client_config in listener(route):
                serving.set()
                yield client_config
        finally:
            serving.clear()

    await run_kopf(registry, kubeconfig, server)
