"""Simulates metrics-server: serves the simulated pods' usage as metrics.k8s.io, behind the real API aggregator."""

import ssl
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from abreast.api import names
from abreast.api.objects import Key, Raw, timestamp
from abreast.api.quantity import Amounts, parse_amount

USAGE_ANNOTATION = "sandbox.abreast.dev/usage"
UNMETERED_LABEL = "sandbox.abreast.dev/unmetered"
HOST = "metrics-server.kube-system.svc"
_VERSION = "metrics.k8s.io/v1beta1"

Readings = tuple[Iterable[str], Iterable[tuple[Key, str, Mapping[str, int]]]]
"""The names of the nodes that report metrics, and each running pod with its node and its usage."""


def usage_of(annotation: str | None, requests: Amounts) -> dict[str, int]:
    """Return a pod's usage from an annotation such as `cpu=500m,memory=1Gi`, defaulting to the pod's requests."""
    asked = dict(requests)
    stated = dict(part.strip().split("=") for part in annotation.split(",")) if annotation else {}
    return {
        native: parse_amount(native, stated[native])
        if native in stated
        else asked.get(native, 0) + asked.get(reclaimed, 0)
        for native, reclaimed in names.RECLAIMED_OF.items()
    }


def registration(port: int, authority: str) -> list[Raw]:
    service = {"namespace": "kube-system", "name": "metrics-server"}
    group, version = _VERSION.split("/")
    api = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100}
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
        },
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": f"{version}.{group}"},
            "spec": api | {"service": service | {"port": port}, "caBundle": authority},
        },
    ]


async def serve_metrics(port: int, certificate: Path, read: Callable[[], Readings]) -> None:
    async def discovery(_: web.Request) -> web.Response:
        resources = [
            {
                "name": f"{kind.lower()}s",
                "singularName": "",
                "namespaced": kind == "Pod",
                "kind": f"{kind}Metrics",
                "verbs": ["list"],
            }
            for kind in ("Node", "Pod")
        ]
        return web.json_response(
            {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": _VERSION, "resources": resources}
        )

    async def nodes(_: web.Request) -> web.Response:
        reporting, pods = read()
        used: dict[str, Counter[str]] = {name: Counter() for name in reporting}
        for _key, node, usage in pods:
            used.get(node, Counter()).update(usage)
        return _listed("Node", [{"metadata": {"name": name}, "usage": _wire(each)} for name, each in used.items()])

    async def pods(request: web.Request) -> web.Response:
        reporting, running = read()
        known, namespace = set(reporting), request.match_info.get("namespace")
        items: list[Raw] = [
            {"metadata": key._asdict(), "containers": [{"name": "main", "usage": _wire(usage)}]}
            for key, node, usage in running
            if node in known and namespace in (None, key.namespace)
        ]
        return _listed("Pod", items)

    app, root = web.Application(), f"/apis/{_VERSION}"
    app.add_routes([web.get(root, discovery), web.get(f"{root}/nodes", nodes), web.get(f"{root}/pods", pods)])
    app.add_routes([web.get(f"{root}/namespaces/{{namespace}}/pods", pods)])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=context).start()


def _wire(usage: Mapping[str, int]) -> dict[str, str]:
    return {"cpu": f"{usage['cpu'] * 10**6}n", "memory": f"{usage['memory'] // 1024}Ki"}


def _listed(kind: str, items: list[Raw]) -> web.Response:
    when = {"timestamp": timestamp(datetime.now(UTC)), "window": "15s"}
    body = {
        "kind": f"{kind}MetricsList",
        "apiVersion": _VERSION,
        "metadata": {},
        "items": [each | when for each in items],
    }
    return web.json_response(body)
