"""A proxy on loopback between one operator and the API server, which misbehaves on demand."""

import asyncio
import contextlib
import json
import threading
from collections import Counter
from typing import NamedTuple

import aiohttp
from aiohttp import web


class Write(NamedTuple):
    method: str
    path: str
    body: object
    code: int


def failure(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": f"injected {code}"}


class Link:
    def __init__(self, server):
        self._server = server
        self.writes = []  # those that reached the API server
        self.reads = []
        self.injected = Counter()
        self.expired_tokens = set()
        self.after_write = lambda write: None  # before the operator has the answer
        self.delays = lambda method, path: False  # such requests reach the API server only after `heal`
        self.delayed = 0
        self.page_size = None
        self._faults, self._watches = [], {}
        self._loop, self._healed = asyncio.new_event_loop(), asyncio.Event()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._do(self._start())

    def fail(self, fault, times=1, when=lambda method, path: True):
        """`fault` is a status code, or "lost" for a request that takes effect and gets no answer."""
        self._faults += [(fault, when)] * times

    @property
    def has_faults_left(self):
        return bool(self._faults)

    def cut(self):
        self.delays = lambda method, path: True
        self.break_watches("stall")

    def break_watches(self, how, plural=""):
        """With "stall" they fall silent. With "expire" they end in 410, and miss what happened meanwhile."""
        for watch, path in list(self._watches.items()):
            if path.endswith(plural):
                self._loop.call_soon_threadsafe(watch.put_nowait, how)

    def heal(self):
        self.delays, self._faults = lambda method, path: False, []
        healed, self._healed = self._healed, asyncio.Event()
        self._loop.call_soon_threadsafe(healed.set)

    def close(self):
        self.heal()
        self._do(self._runner.cleanup())
        self._do(self._end_requests())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _end_requests(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()

    async def _start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=False, limit=0), timeout=aiohttp.ClientTimeout(total=None)
        )
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        try:
            return await self._relay(request)
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=502)

    async def _relay(self, request):
        body, method, path = await request.read(), request.method, request.path_qs
        headers = {
            key: request.headers[key]
            for key in ("Authorization", "Content-Type", "User-Agent")
            if key in request.headers
        }
        healed = self._healed
        if self.delays(method, path):
            self.delayed += 1
            await healed.wait()
        due = next((each for each in self._faults if each[1](method, path)), None)
        if due:
            with contextlib.suppress(ValueError):
                self._faults.remove(due)
        fault = (
            401 if headers.get("Authorization", "").removeprefix("Bearer ") in self.expired_tokens else due and due[0]
        )
        self.injected[fault] += 1
        if isinstance(fault, int):
            return web.json_response(failure(fault), status=fault, headers={"Retry-After": "1"} if fault == 429 else {})
        if self.page_size:
            path = path.replace("limit=500", f"limit={self.page_size}")
        async with self._session.request(method, self._server + path, data=body or None, headers=headers) as answer:
            if "watch" in request.query and answer.ok:
                return await self._watch(request, answer)
            content = await answer.read()
        if method != "GET":
            self.writes.append(Write(method, request.path, json.loads(body or "null"), answer.status))
            self.after_write(self.writes[-1])
        else:
            self.reads.append(path)
        if fault == "lost":
            raise ConnectionResetError
        return web.Response(body=content, status=answer.status, content_type="application/json")

    async def _watch(self, request, answer):
        response, lines = web.StreamResponse(), asyncio.Queue()
        await response.prepare(request)

        async def read():
            with contextlib.suppress(aiohttp.ClientError):
                rest = b""
                async for chunk in answer.content.iter_any():
                    whole, newline, rest = (rest + chunk).rpartition(b"\n")
                    lines.put_nowait(whole + newline)
            lines.put_nowait("end")

        reader, stalled = asyncio.create_task(read()), False
        self._watches[lines] = request.path
        try:
            while request.transport and not request.transport.is_closing():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        line = await lines.get()
                    stalled |= line == "stall"
                    if line == "expire":
                        await response.write(json.dumps({"type": "ERROR", "object": failure(410)}).encode() + b"\n")
                    if line == "expire" or (line == "end" and not stalled):
                        break
                    if not stalled:
                        await response.write(line)
        finally:
            reader.cancel()
            del self._watches[lines]
        return response
