"""The control plane of the benchmarks: no controllers, no kubelets, and no client limits."""

import asyncio
import contextlib
import os
import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import orjson
import yaml

from abreast.api.objects import Raw
from abreast.kube.batch import for_each
from abreast.sandbox.control_plane import ControlPlane
from abreast.sandbox.manifests import shipped
from abreast.sandbox.processes import Processes, free_ports
from benchmarks.manifests import NAMESPACE

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
QUEUES = "/apis/abreast.dev/v1alpha1/queues"
UNLIMITED: Raw = {"client": {"requestsPerSecond": 0}}
MERGE = "application/merge-patch+json"
ADDED = b'{"type":"ADDED"'
_APIS = {"v1": "/api/v1"}


def collection_of(body: Raw) -> str:
    api, namespace = body["apiVersion"], body["metadata"].get("namespace")
    plural = re.sub("y$", "ie", body["kind"].lower()) + "s"
    return _APIS.get(api, f"/apis/{api}") + (f"/namespaces/{namespace}" if namespace else "") + f"/{plural}"


def path_of(body: Raw) -> str:
    return f"{collection_of(body)}/{body['metadata']['name']}"


class Rig:
    def __init__(self, plane: ControlPlane, session: aiohttp.ClientSession) -> None:
        self.plane, self.processes, self._session = plane, plane.processes, session
        (self._port,) = free_ports(1)

    async def call(
        self, method: str, path: str, body: object = None, content: str = "application/json", token: str = ""
    ) -> bytes:
        data = None if body is None else orjson.dumps(body)
        headers = {"Content-Type": content} | ({"Authorization": f"Bearer {token}"} if token else {})
        async with self._session.request(method, path, data=data, headers=headers) as response:
            answer = await response.read()
            if not response.ok:
                raise RuntimeError(f"{method} {path}: {answer[:300]!r}")
            return answer

    async def get(self, path: str) -> Any:
        return orjson.loads(await self.call("GET", path))

    async def create(self, bodies: Iterable[Raw]) -> None:
        await for_each(list(bodies), lambda body: self.call("POST", collection_of(body), body))

    async def delete(self, bodies: Iterable[Raw]) -> None:
        await for_each(
            list(bodies),
            lambda body: self.call("DELETE", f"{path_of(body)}?gracePeriodSeconds=0"),
        )

    @contextlib.asynccontextmanager
    async def watch(self, collection: str, fields: str = "") -> AsyncIterator[AsyncIterator[bytes]]:
        """The events from now on, unparsed."""
        version = (await self.get(f"{collection}?limit=1"))["metadata"]["resourceVersion"]
        path = f"{collection}?watch=1&fieldSelector={quote(fields)}&resourceVersion="

        async def follow() -> AsyncIterator[bytes]:
            line = b""
            while True:
                async for line in responses[-1].content:
                    yield line
                # A starved API server ends a watch.
                last = orjson.loads(line)["object"]["metadata"]["resourceVersion"] if line else version
                responses.append(await self._session.get(path + last))

        responses = [await self._session.get(path + version)]
        try:
            yield follow()
        finally:
            responses[-1].close()

    @contextlib.asynccontextmanager
    async def bindings(self, count: int) -> AsyncIterator["asyncio.Task[list[float]]"]:
        """When the API server showed each of the next `count` pods bound."""

        async def note(events: AsyncIterator[bytes]) -> list[float]:
            times: list[float] = []
            async with asyncio.timeout(600):
                while len(times) < count:
                    if (await anext(events)).startswith(ADDED):
                        times.append(time.perf_counter())
            return times

        async with self.watch(PODS, "spec.nodeName!=") as events:
            yield asyncio.create_task(note(events))

    async def metric(self, name: str | tuple[str, ...], *, without: str = "\0") -> float:
        """The sum of the operator's series that begin with `name`."""
        try:
            async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as response:
                lines = (await response.text()).splitlines()
        except aiohttp.ClientError:
            return 0
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name) and without not in line)

    async def start_operator(self, settings: Raw = UNLIMITED, module: str = "abreast", token: str = "") -> None:
        """Without a token it acts as the administrator."""
        config = self.processes.folder / "bench.yaml"
        config.write_text(yaml.safe_dump(settings))
        kubeconfig = (
            self.plane.write_kubeconfig("operator", token, NAMESPACE) if token else self.plane.kubectl.kubeconfig
        )
        flags = [f"--kubeconfig={kubeconfig}", f"--config={config}", f"--http-port={self._port}"]
        self.processes.start("operator", [sys.executable, "-m", module, "run", *flags])
        await self.until(lambda: self.metric("abreast_cycle_seconds_count"))

    async def until(self, check: Callable[[], Awaitable[object]]) -> None:
        async with asyncio.timeout(600):
            started = time.perf_counter()
            while not await check():
                self.processes.check()
                # Reading the metrics of many queues takes the operator a while.
                await asyncio.sleep(min(max(0.2, 10 * (time.perf_counter() - started)), 2))
                started = time.perf_counter()

    async def settle(self, seconds: float = 0.3) -> None:
        """Until all its processes together use under a tenth of a core."""
        async with asyncio.timeout(600):
            while True:
                before = self.cpu_seconds()
                await asyncio.sleep(seconds)
                if self.cpu_seconds() - before < seconds / 10 + 0.005:
                    return

    def cpu_seconds(self, *names: str) -> float:
        """Of these processes, or of all."""
        pids = (self.processes.running[name].pid for name in names or self.processes.running)
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self, name: str) -> float:
        return resident_mib(self.processes.running[name].pid)


def resident_mib(pid: int | str = "self", field: str = "VmRSS") -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


@contextlib.asynccontextmanager
async def started_rig(binaries: Path) -> AsyncIterator[Rig]:
    processes = Processes()
    try:
        plane = ControlPlane(processes, binaries)
        plane.start_api_server()
        plane.kubectl("apply", "-f", shipped("crds"))
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plane.kubectl("create", "serviceaccount", "default")
        config = yaml.safe_load(plane.kubectl.kubeconfig.read_text())
        async with aiohttp.ClientSession(
            config["clusters"][0]["cluster"]["server"],
            headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
            connector=aiohttp.TCPConnector(ssl=False),
            timeout=aiohttp.ClientTimeout(total=None),
        ) as session:
            yield Rig(plane, session)
    finally:
        processes.close()
