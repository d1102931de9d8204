"""Simulates the kubelet of every node: it admits, starts, finishes and removes pods, but runs no containers.

Usage: python -m abreast.sandbox.kubelets KUBECONFIG METRICS_PORT METRICS_CERTIFICATE

From SIGUSR1 on, the same process also runs the stand-ins for other projects' controllers.
"""

import asyncio
import contextlib
import re
import signal
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from abreast import clock
from abreast.api.node import UNREACHABLE, Node, parse_node
from abreast.api.objects import Key, Raw, Record, identity, timestamp
from abreast.api.quantity import Amounts
from abreast.api.requests import effective_request
from abreast.cluster.store import Store
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.kube.client import Client
from abreast.kube.credentials import load_credentials
from abreast.kube.errors import StaleError
from abreast.kube.informer import Informer
from abreast.kube.resources import NODES, PODS
from abreast.sandbox.metrics_api import UNMETERED_LABEL, USAGE_ANNOTATION, Readings, serve_metrics, usage_of

PEERS_ANNOTATION = "sandbox.abreast.dev/peers"
SHUTDOWN_ANNOTATION = "sandbox.abreast.dev/shutdown-seconds"
WAITING_ANNOTATION = "sandbox.abreast.dev/waiting"  # its containers wait for this reason, until it is removed
KILLS_LABEL = "sandbox.abreast.dev/kills"  # on a node: every pod that starts there fails after this many seconds


@dataclass(frozen=True, slots=True, kw_only=True)
class _Pod(Record):
    node: str | None
    phase: str
    requests: Amounts
    containers: tuple[tuple[str, str], ...]
    usage: dict[str, int]
    owner: str
    run_seconds: float | None
    peers: float  # run_seconds starts counting once this many pods of the same owner run, as at a rendezvous
    waiting: str | None
    is_reported: bool
    shutdown_seconds: float | None  # how long termination takes; set once the pod is being deleted


def _parse(raw: Raw) -> _Pod:
    meta, spec = raw["metadata"], raw["spec"]
    notes, main = meta.get("annotations") or {}, spec["containers"][0]
    sleep = re.search(r"\bsleep ([0-9]+(\.[0-9]+)?)$", " ".join(main.get("command", []) + main.get("args", [])))
    requests = effective_request(raw)
    grace = meta.get("deletionGracePeriodSeconds")
    return _Pod(
        **identity(raw),
        node=spec.get("nodeName"),
        phase=raw["status"]["phase"],
        requests=requests,
        usage=usage_of(notes.get(USAGE_ANNOTATION), requests),
        containers=tuple((each["name"], each["image"]) for each in spec["containers"]),
        owner=(meta.get("ownerReferences") or [meta])[0]["uid"],
        run_seconds=float(sleep[1]) if sleep else None,
        peers=float(notes.get(PEERS_ANNOTATION, 0)),
        waiting=notes.get(WAITING_ANNOTATION),
        is_reported=bool(raw["status"].get("containerStatuses")),
        shutdown_seconds=None if grace is None else min(grace, float(notes.get(SHUTDOWN_ANNOTATION, 0))),
    )


def _is_alive(node: Node | None) -> bool:
    return node is not None and UNREACHABLE not in node.taints


class Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: WorkQueue[Key] = WorkQueue()
        self._pods, self._nodes = Store("pod", _parse), Store("node", parse_node)
        self._pods.on_change.append(self._pod_changed)
        self._nodes.on_change.append(self._node_changed)
        self._admitted: defaultdict[str, dict[str, Amounts]] = defaultdict(dict)  # by node, then UID
        self._running: defaultdict[str, set[Key]] = defaultdict(set)  # by owner
        self._timers: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by UID

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Informer(self._client, NODES, self._nodes).run())
            tasks.create_task(Informer(self._client, PODS, self._pods).run())
            while True:
                for key in await self._queue.take():
                    pod = self._pods.records.get(key)
                    if pod and pod.node and not self._queue.is_busy(key) and (step := self._next(pod, pod.node)):
                        self._queue.start(key, step)

    def readings(self) -> Readings:
        nodes = [node.name for node in self._nodes.records.values() if UNMETERED_LABEL not in node.labels]
        running = (pod for pod in self._pods.records.values() if pod.phase == "Running")
        return nodes, [(pod.key, pod.node or "", pod.usage) for pod in running]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for pod in self._pods.records.values() if _is_alive(new) and not _is_alive(old) else ():
            if new and pod.node == new.name:
                self._queue.add(pod.key)

    def _pod_changed(self, old: _Pod | None, new: _Pod | None) -> None:
        if old and (new is None or new.phase in ("Succeeded", "Failed")):
            self._admitted[old.node or ""].pop(old.uid, None)
            self._running[old.owner].discard(old.key)
            self._timers.pop(old.uid, None)
        if new:
            self._queue.add(new.key)
        if new and new.peers and new.phase == "Running":
            self._running[new.owner].add(new.key)
            for peer in self._running[new.owner]:
                self._queue.add(peer)

    def _next(self, pod: _Pod, node_name: str) -> Step | None:
        node = self._nodes.records.get(Key("", node_name))
        if node is None or not _is_alive(node):
            return None
        if pod.shutdown_seconds is not None:
            if pod.phase in ("Succeeded", "Failed"):
                return partial(self._remove, pod)
            ended = self._is_past(pod, "shutdown", pod.shutdown_seconds)
            return partial(self._report, pod, "Failed", exit_code=143) if ended else None
        if pod.phase == "Pending":
            if lacking := self._admit(pod, node):
                return partial(self._report, pod, "Failed", reason=f"OutOf{lacking}")
            if pod.waiting:
                return None if pod.is_reported else partial(self._report, pod, "Pending")
            if node.labels.get(KILLS_LABEL, "").isdecimal():
                self._timers[pod.uid]["doom"] = float(node.labels[KILLS_LABEL])
            return partial(self._report, pod, "Running")
        if pod.phase == "Running" and "doom" in (timers := self._timers[pod.uid]):
            return (
                partial(self._report, pod, "Failed", exit_code=1)
                if self._is_past(pod, "kill", timers["doom"])
                else None
            )
        met = "run" in self._timers[pod.uid] or len(self._running[pod.owner]) >= pod.peers
        if pod.phase == "Running" and pod.run_seconds is not None and met:
            return (
                partial(self._report, pod, "Succeeded", exit_code=0)
                if self._is_past(pod, "run", pod.run_seconds)
                else None
            )
        return None

    def _is_past(self, pod: _Pod, timer: str, seconds: float) -> bool:
        """Whether `seconds` have passed on the pod's named timer, which starts at the first call."""
        left = self._timers[pod.uid].setdefault(timer, clock.monotonic()) + seconds - clock.monotonic()
        if left > 0:
            self._queue.add_after(pod.key, left)
        return left <= 0

    def _admit(self, pod: _Pod, node: Node) -> str | None:
        """Admit the pod, or return the resource that the node lacks if the scheduler has overcommitted it."""
        admitted = self._admitted[node.name]
        used: Counter[str] = Counter()
        for requests in (admitted | {pod.uid: pod.requests}).values():
            used.update(dict(requests))
        # Like the real kubelet, ignore an extended resource that the node does not list, since DRA may serve it.
        checked = (name for name, _ in pod.requests if name in node.allocatable or "/" not in name)
        lacking = next((name for name in checked if used[name] > node.allocatable.get(name, 0)), None)
        if lacking is None:
            admitted[pod.uid] = pod.requests
        return lacking

    async def _report(self, pod: _Pod, phase: str, *, exit_code: int | None = None, reason: str | None = None) -> None:
        now, running = timestamp(clock.now()), phase == "Running"
        state = {
            "Running": {"running": {"startedAt": now}},
            "Pending": {"waiting": {"reason": pod.waiting}},
        }.get(phase, {"terminated": {"exitCode": exit_code, "finishedAt": now}})
        status = {
            "phase": phase,
            "reason": reason,
            "message": reason and "Pod was rejected: Node didn't have enough resource",
            "conditions": [
                {"type": kind, "status": str(running), "lastTransitionTime": now}
                for kind in ("ContainersReady", "Ready")
            ],
            "containerStatuses": [
                {
                    "name": name,
                    "image": image,
                    "imageID": "",
                    "ready": running,
                    "restartCount": 0,
                    "state": state,
                }
                for name, image in (() if reason else pod.containers)
            ],
        } | ({"startTime": now} if running else {})
        self._pods.update(await self._client.patch(PODS, pod, {"status": status}, "status", strategic=True))

    async def _remove(self, pod: _Pod) -> None:
        with contextlib.suppress(StaleError):
            await self._client.delete(PODS, pod, any_version=True, now=True)
        self._pods.remove(pod)  # a finalizer may keep the object, but the kubelet is done with the pod


async def _stand_in(client: Client, wanted: asyncio.Event) -> None:
    await wanted.wait()
    from abreast.sandbox.controllers import Controllers
    from abreast.sandbox.controllers.webhook import serve_webhook

    controllers = Controllers(client)
    await serve_webhook(client, controllers.view)
    await controllers.run()


async def _main(kubeconfig: Path, port: int, certificate: Path) -> None:
    async with Client(await load_credentials(kubeconfig)) as client:
        kubelets, wanted = Kubelets(client), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, wanted.set)
        await serve_metrics(port, certificate, kubelets.readings)
        await asyncio.gather(kubelets.run(), _stand_in(client, wanted))


if __name__ == "__main__":
    asyncio.run(_main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])))
