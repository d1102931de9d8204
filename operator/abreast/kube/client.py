"""The API client. It sends plain JSON, retries where that is safe, and puts preconditions on writes."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from typing import Self
from urllib.parse import urlencode

import aiohttp
import orjson
import tenacity
from aiolimiter import AsyncLimiter
from yarl import URL

from abreast import metrics
from abreast.api.config import ClientLimits
from abreast.api.objects import Key, Raw, Record
from abreast.kube.credentials import Credentials
from abreast.kube.errors import ApiError, NotLeaderError, RefusedError, StaleError, UnavailableError
from abreast.kube.resources import PODS, Resource, resource_in

_JSON = "application/json"
_PAGE_SIZE = 500
STALLED_AFTER = 5  # seconds past a watch's timeout after which it counts as stalled
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
_CONCURRENT_REQUESTS = 40  # each takes a connection, and so a third of a MiB
_requests, _writes = cache(metrics.API_REQUESTS.labels), cache(metrics.API_WRITES.labels)
_backoff = tenacity.wait_random_exponential(multiplier=0.1, max=2)


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._session, self._server = credentials.session(), str(URL(credentials.server)).rstrip("/")
        self._slots = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        self._limiter: AsyncLimiter | None = None
        self._may_write: Callable[[], bool] = lambda: True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def fenced(self, may_write: Callable[[], bool], limits: ClientLimits) -> "Client":
        """Return a rate-limited copy that checks `may_write` just before each write, and raises NotLeaderError if not.

        The copy has its own request queue, so it can't delay this client's requests, such as for the Lease.
        """
        client = self.limited(limits)
        client._may_write = may_write
        return client

    def limited(self, limits: ClientLimits) -> "Client":
        """Return a copy with a request queue and a rate limit of its own."""
        client = copy.copy(self)
        client._slots = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        if limits.requests_per_second:
            client._limiter = AsyncLimiter(limits.burst, limits.burst / limits.requests_per_second)
        return client

    async def get(self, resource: Resource, key: Key) -> Raw:
        return await self._call("GET", resource.path(*key))

    async def pages(self, resource: Resource, namespace: str = "", **query: str) -> AsyncIterator[Raw]:
        query = {"limit": str(_PAGE_SIZE), **query}
        while True:
            page = await self._call("GET", f"{resource.path(namespace)}?{urlencode(query)}")
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def version(self) -> Raw:
        return await self._call("GET", "/version")

    async def find(self, resource: Resource, key: Key) -> Raw | None:
        try:
            return await self.get(resource, key)
        except StaleError:
            return None

    async def items(self, resource: Resource, namespace: str = "", **query: str) -> AsyncIterator[Raw]:
        async for page in self.pages(resource, namespace, **query):
            for raw in page["items"] or ():
                yield raw

    async def watch(self, resource: Resource, since: str, seconds: int, namespace: str = "") -> AsyncIterator[Raw]:
        """Yield watch events until the server ends the stream. A stream that outlasts its timeout fails as stalled."""
        query = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": since, "timeoutSeconds": seconds}
        url = f"{resource.path(namespace)}?{urlencode(query)}"
        timeout = aiohttp.ClientTimeout(total=seconds + STALLED_AFTER, sock_connect=5)
        try:
            async with await self._send("GET", url, None, _JSON, timeout) as response:
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        event = orjson.loads(line)
                        if event["type"] == "ERROR":
                            raise _error(event["object"].get("code", 500), event["object"], {})
                        yield event
                    await asyncio.sleep(0)  # a full buffer would otherwise starve the event loop's other tasks
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            raise _no_answer(error) from error

    async def create(self, resource: Resource, body: Raw, *, dry_run: bool = False) -> Raw:
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        path = resource.path(body.get("metadata", {}).get("namespace", ""))
        return await self._call("POST", f"{path}?dryRun=All" if dry_run else path, body)

    async def patch(
        self,
        resource: Resource,
        target: Record,
        patch: Raw | list[Raw],
        sub: str = "",
        *,
        strategic: bool = False,
    ) -> Raw:
        """Patch `target`, provided that its UID and resourceVersion are unchanged.

        A list is sent as a JSON patch, and a dict as a merge patch.
        """
        guards = {"uid": target.uid, "resourceVersion": str(target.version)}
        path = resource.path(*target.key, sub)
        if isinstance(patch, list):
            # Use `replace` rather than `test`: a stale version then gives 409, which can't be mistaken for a refusal.
            first = [{"op": "replace", "path": f"/metadata/{name}", "value": v} for name, v in guards.items()]
            return await self._call("PATCH", path, first + patch, "application/json-patch+json")
        patch = patch | {"metadata": patch.get("metadata", {}) | guards}
        kind = "strategic-merge" if strategic else "merge"
        return await self._call("PATCH", path, patch, f"application/{kind}-patch+json")

    async def replace_status(self, resource: Resource, target: Record, status: Raw) -> Raw:
        return await self.patch(resource, target, [{"op": "add", "path": "/status", "value": status}], "status")

    async def bind(self, pod: Record, node: str, annotations: Mapping[str, str]) -> None:
        """Bind the pod to a node. The API server copies the annotations to the pod."""
        meta = {"name": pod.name, "uid": pod.uid, "resourceVersion": str(pod.version), "annotations": annotations}
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"name": node}}
        await self._call("POST", PODS.path(*pod.key, "binding"), body)

    async def patch_latest(self, resource: Resource, key: Key, patch: Raw, sub: str = "") -> Raw:
        """Send a merge patch without preconditions, for fields that only Abreast writes."""
        return await self._call("PATCH", resource.path(*key, sub), patch, "application/merge-patch+json")

    async def delete(
        self,
        resource: Resource,
        target: Record,
        *,
        any_version: bool = False,
        now: bool = False,
        cascade: bool = False,
        grace: int | None = None,
    ) -> Raw:
        """Delete the object. Without `cascade` its kind decides about dependents, and a Job leaves its pods."""
        options = _delete_options(target, any_version)
        options |= {"gracePeriodSeconds": 0 if now else grace} if now or grace else {}
        options |= {"propagationPolicy": "Background"} if cascade else {}
        return await self._call("DELETE", resource.path(*target.key), options)

    async def evict(self, pod: Record, *, dry_run: bool = False) -> None:
        """Evict the pod, without retrying: 429 is how the API server says that a PodDisruptionBudget forbids it."""
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": _delete_options(pod, any_version=False) | ({"dryRun": ["All"]} if dry_run else {}),
        }
        await self._call_once("POST", PODS.path(*pod.key, "eviction"), body, _JSON)

    async def _call(self, method: str, path: str, body: object = None, content_type: str = _JSON) -> Raw:
        """Send a request, retrying while the API server is unavailable.

        Retrying is safe because every write has preconditions, creates an object with a fixed name, or is idempotent.
        """
        try:
            return await self._call_once(method, path, body, content_type)
        except UnavailableError as error:  # tenacity costs as much as a request, so the first try bypasses it
            await asyncio.sleep(max(error.retry_after, 0.05))
        return await self._call_again(method, path, body, content_type)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(UnavailableError),
        wait=lambda state: max(_backoff(state), _retry_after(state)),
        stop=tenacity.stop_after_attempt(3) | tenacity.stop_after_delay(15),
        reraise=True,
    )
    async def _call_again(self, method: str, path: str, body: object, content_type: str) -> Raw:
        return await self._call_once(method, path, body, content_type)

    async def _call_once(self, method: str, path: str, body: object, content_type: str) -> Raw:
        try:
            async with self._slots:
                if self._limiter:
                    await self._limiter.acquire()
                async with await self._send(method, path, body, content_type, _REQUEST_TIMEOUT) as response:
                    answer: Raw = orjson.loads(await response.read())
                    return answer
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            _requests(method, 0).inc()
            raise _no_answer(error) from error

    async def _send(
        self, method: str, path: str, body: object, content_type: str, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        headers = [*await self.credentials.headers(), ("Content-Type", content_type), ("Accept", _JSON)]
        if method != "GET":
            if not self._may_write():
                raise NotLeaderError
            _writes(resource_in(path)).inc()
        response = await self._session.request(
            method,
            URL(self._server + path, encoded=True),
            data=None if body is None else orjson.dumps(body),
            headers=headers,
            timeout=timeout,
            server_hostname=self.credentials.configuration.tls_server_name,
        )
        _requests(method, response.status).inc()
        if response.ok:
            return response
        if response.status == 401:
            self.credentials.expire()
        text = await response.read()
        try:
            status = orjson.loads(text)
        except orjson.JSONDecodeError:
            status = {"message": text[:200].decode(errors="replace").strip()}
        raise _error(response.status, status if isinstance(status, dict) else {}, response.headers)


def _error(code: int, status: Raw, headers: Mapping[str, str]) -> ApiError:
    message = status.get("message") or f"HTTP {code}"
    if code in (404, 409, 410):
        return StaleError(code, message)
    if code in (401, 429) or code >= 500:
        delay = headers.get("Retry-After", "")
        return UnavailableError(code, message, min(int(delay), 10) if delay.isdecimal() else 0)
    return RefusedError(code, message)


def _no_answer(error: Exception) -> UnavailableError:
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no answer"
        return UnavailableError(0, f"can't connect to {error.host}:{error.port}: {cause.lower()}")
    return UnavailableError(0, str(error) or "no answer in time")


def _retry_after(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after if isinstance(error, UnavailableError) else 0


def _delete_options(target: Record, any_version: bool) -> Raw:
    version = {} if any_version else {"resourceVersion": str(target.version)}
    return {"preconditions": {"uid": target.uid, **version}}
