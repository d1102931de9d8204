"""The operator's own client, with the in-memory API server in place of HTTP."""

import asyncio
import contextlib
from types import SimpleNamespace
from urllib.parse import parse_qsl

from abreast.api.names import TOUCHED_ANNOTATION
from abreast.kube.client import Client, _error
from tests.e2e.api import ApiError
from tests.virtual.api_server import Request, copy_of

HOME = "abreast-system"
_LATENCY = 0.001


class VirtualClient(Client):
    def __init__(self, server):
        self.credentials, self._api = SimpleNamespace(namespace=HOME), server
        self.writes = []
        self.before = []  # functions that are given each request, and may raise an ApiError or wait
        self.after = []  # the same, once the request has taken effect

    @contextlib.contextmanager
    def failing(self, code, is_it):
        """Meanwhile, the requests for which `is_it` is true get this answer and have no effect."""

        def refuse(request):
            if is_it(request):
                raise ApiError(code, "not today")

        self.before.append(refuse)
        yield
        self.before.remove(refuse)

    async def _call_once(self, method, path, body, content_type):
        path, _, query = path.partition("?")
        request = Request.parse(method, path, body)
        try:
            await asyncio.sleep(_LATENCY)
            await self._call_all(self.before, request)
            answer = self._api.handle(request, parse_qsl(query), content_type)
            if method != "GET":
                self.writes.append(request)
            elif "items" in answer:
                answer["items"] = [each for each in answer["items"] if _is_served(each, path)]
            await self._call_all(self.after, request)
            await asyncio.sleep(_LATENCY)
        except ApiError as error:
            raise _error(error.code, {"message": error.message}, {}) from None
        return answer

    async def watch(self, resource, since, seconds, namespace=""):
        name, events = Request.parse("GET", resource.path()).resource, asyncio.Queue()
        for event in self._api.history[name]:
            if int(event["object"]["metadata"]["resourceVersion"]) > int(since):
                events.put_nowait(event)
        self._api.watchers[name].append(events.put_nowait)
        if seconds <= 1:  # longer watches stay open, since renewing them would only cost time
            asyncio.get_running_loop().call_later(seconds, events.put_nowait, None)
        try:
            while event := await events.get():
                await asyncio.sleep(_LATENCY)
                if _is_served(event["object"], resource.path()):
                    yield copy_of(event)
        finally:
            with contextlib.suppress(ValueError):
                self._api.watchers[name].remove(events.put_nowait)

    @staticmethod
    async def _call_all(hooks, request):
        for hook in list(hooks):
            if pending := hook(request):
                await pending


def _is_served(body, path):
    """An object is served only in its own version, as by the CRDs of the two kinds of MPIJob."""
    return f"/{body['apiVersion']}/" in path if "apiVersion" in body else True


def is_release(request):
    """Through the gate, or by a direct binding."""
    return request.subresource == "binding" or (request.resource == "pods" and "/schedulingGates/" in str(request.body))


def is_hold(request):
    return request.subresource == "status" and "nominatedNodeName" in str(request.body)


def is_touch(request):
    return request.method == "PATCH" and TOUCHED_ANNOTATION in str(request.body)


def is_canary(request):
    return request.method == "POST" and request.name.startswith("abreast-canary")
