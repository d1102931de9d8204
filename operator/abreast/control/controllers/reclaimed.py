"""Manages each node's offer: the requested but unused CPU and memory that reclaimed pods may use.

The offer is copied into the Node's status as extended resources, without which kube-scheduler won't bind those pods. It
is also reported in the QoSNodeResource's status and in metrics.
"""

from collections import Counter
from datetime import datetime, timedelta
from functools import partial

from abreast import metrics
from abreast.api import names
from abreast.api.config import Reclaim
from abreast.api.events import Event
from abreast.api.model import condition
from abreast.api.node import Node
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import Cause
from abreast.api.qos import CpuAndMemory, Offer, QoSNodeResourceStatus
from abreast.api.quantity import format_amount, sum_requests
from abreast.api.selectors import equalities, selects
from abreast.cluster.cache import Cache
from abreast.control.controllers.metrics_poller import MetricsPoller
from abreast.control.runtime.controller import Controller
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import NODES, OFFERS
from abreast.reclaim.offer import Offering, evaluate, to_show

_NO_NODE = Offering(dict.fromkeys(names.RECLAIMED_OF.values(), 0), None)


class ReclaimedController(Controller[str]):
    """Reconciles each node's offer. It is keyed by node name."""

    pause = 0.1

    def __init__(self, client: Client, cache: Cache, recorder: Recorder, settings: Reclaim) -> None:
        super().__init__()
        self._client, self._cache, self._recorder, self._settings = client, cache, recorder, settings
        self.poller = MetricsPoller(client, cache, settings, self.queue.add)
        self._short_since: dict[tuple[str, str], datetime] = {}  # by node and resource
        # By node: its pool, and what it adds to that pool's metrics.
        self._figures: dict[str, tuple[str, Counter[tuple[str, str]]]] = {}

    def close(self) -> None:
        for name in list(self._figures):
            self._publish(name, "", Counter())
        self._cache.overdrawn.clear()

    def reconcile(self, node_name: str, now: datetime) -> Step | None:
        cache, key = self._cache, Key("", node_name)
        node, offer = cache.nodes.records.get(key), cache.offers.records.get(key)
        if malformed := cache.offers.malformed.get(key):
            self._recorder.post(OFFERS, malformed[0], Event("InvalidOffer", malformed[1], warning=True), once=True)
        elif step := self._follow_pool(node, offer):
            return step
        if offer and offer.from_metrics and not self.poller.has_tried(key.name):
            return None

        offering = _NO_NODE
        if offer and node:
            offering = evaluate(offer, node, cache.pods_on(key.name), self.poller.usage, self._settings, now)
        if offer is None:
            self.queue.forget(key.name)
        if offering.expires:
            self.queue.add_after(key.name, (offering.expires - now).total_seconds())
        overdraft = self._follow_overdraft(key.name, offering, now)
        wanted = offering.amounts if offer else {}
        used = cache.ledger.used_on(key.name)
        figures = Counter({("offered", name): amount for name, amount in wanted.items()})
        figures.update({("requested", name): used[name] for name in wanted} | {("stale", ""): bool(offering.stale)})
        self._publish(key.name, node.labels.get(self._settings.pool_label, "") if node else "", +figures)

        shown = to_show(wanted, cache.pods_on(key.name))
        if node and any(node.allocatable.get(name) != shown.get(name) for name in names.RECLAIMED_OF.values()):
            return partial(self._mirror, node, shown)
        if offer and (status := _status(offer, bool(node), offering, used, overdraft, now)) != offer.status:
            return partial(self._record, offer, status)
        return None

    def _follow_pool(self, node: Node | None, offer: Offer | None) -> Step | None:
        """Creates a QoSNodeResource for a node that the configured selector matches, or deletes one made that way."""
        selector = self._settings.node_selector
        in_pool = node and selector is not None and selects(equalities(selector), node.labels)
        if node and in_pool and offer is None:
            owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
            meta = {"name": node.name, "labels": {names.IMPLICIT_LABEL: "true"}, "ownerReferences": [owner]}
            return partial(self._create, {"metadata": meta, "spec": {"source": "Metrics"}})
        return partial(self._delete, offer) if offer and offer.implicit and not in_pool else None

    def _follow_overdraft(self, node: str, offering: Offering, now: datetime) -> Cause | None:
        """Tells the planner of each resource whose requests have exceeded the offer for the whole grace period.

        Returns the cause for the Overdrawn condition, which is set during the grace period too.
        """
        running = sum_requests(pod.requests for pod in self._cache.pods_on(node) if not pod.terminating)
        graces = {"cpu": self._settings.cpu_grace_seconds, "memory": self._settings.memory_grace_seconds}
        due, words = {}, []
        for native, name in names.RECLAIMED_OF.items():
            if offering.eviction_threshold is None or running[name] <= offering.eviction_threshold[name]:
                self._short_since.pop((node, name), None)
                continue
            deadline = self._short_since.setdefault((node, name), now) + timedelta(seconds=graces[native])
            words.append(
                f"pods have more {native} than is on offer, and are evicted if that lasts for {graces[native]:g}s"
            )
            if now >= deadline:
                due[name] = offering.eviction_threshold[name]
            else:
                self.queue.add_after(node, (deadline - now).total_seconds())
        self._cache.note_overdraft(node, due)
        return Cause(reason="OfferShrank", message="; ".join(words)) if words else None

    def _publish(self, node: str, pool: str, figures: Counter[tuple[str, str]]) -> None:
        gauges = {"offered": metrics.RECLAIMED_OFFERED, "requested": metrics.RECLAIMED_REQUESTED}
        for sign, (where, counts) in ((-1, self._figures.pop(node, ("", Counter()))), (1, (pool, figures))):
            for (kind, name), amount in counts.items():
                gauge = gauges[kind].labels(where, name) if name else metrics.RECLAIMED_STALE.labels(where)
                gauge.inc(sign * amount)
        if figures:
            self._figures[node] = pool, figures

    async def _create(self, body: Raw) -> None:
        self._cache.offers.put(await self._client.create(OFFERS, body))

    async def _delete(self, offer: Offer) -> None:
        await self._client.delete(OFFERS, offer)
        self._cache.offers.remove(offer)

    async def _mirror(self, node: Node, wanted: dict[str, int]) -> None:
        self._cache.nodes.update(await show_offer(self._client, node, wanted))

    async def _record(self, offer: Offer, status: QoSNodeResourceStatus) -> None:
        self._cache.offers.update(await self._client.replace_status(OFFERS, offer, status.to_raw()))
        before = {each.type: each.reason for each in offer.status.conditions}
        for each in status.conditions:
            is_bad = (each.type, each.status) in (("Fresh", "False"), ("Overdrawn", "True"))
            if each.type != "Ready" and each.reason != before.get(each.type, "" if is_bad else each.reason):
                self._recorder.post(OFFERS, offer, Event(each.reason, each.message, warning=is_bad))


async def show_offer(client: Client, node: Node, wanted: dict[str, int]) -> Raw:
    """Writes the offer into the Node's status, with no resourceVersion check, as the kubelet updates it often."""
    values = {
        name: format_amount(name, wanted[name]) if name in wanted else None for name in names.RECLAIMED_OF.values()
    }
    return await client.patch_latest(NODES, node.key, {"status": {"capacity": values, "allocatable": values}}, "status")


def _status(
    offer: Offer, has_node: bool, offering: Offering, used: Counter[str], overdraft: Cause | None, now: datetime
) -> QoSNodeResourceStatus:
    offered = offering.amounts
    not_ready = offering.stale if has_node else Cause(reason="NodeMissing", message="no node has this name")
    states = {
        "Ready": (not not_ready, not_ready or Cause(reason="Mirrored", message="the Node's status shows the offer")),
        "Fresh": (not offering.stale, offering.stale or Cause(reason="UpToDate", message="its source is up to date")),
        "Overdrawn": (
            bool(overdraft),
            overdraft or Cause(reason="NotOverdrawn", message="nothing is due for eviction"),
        ),
    }
    return QoSNodeResourceStatus(
        allocatable=_spelled(offered),
        requested=_spelled({name: used[name] for name in offered}),
        available=_spelled({name: max(offered[name] - used[name], 0) for name in offered}),
        conditions=[
            condition(offer.status.conditions, kind, holds, cause.reason, cause.message, offer.generation, now)
            for kind, (holds, cause) in states.items()
        ],
    )


def _spelled(amounts: dict[str, int]) -> CpuAndMemory:
    return CpuAndMemory(**{native: format_amount(native, amounts[name]) for native, name in names.RECLAIMED_OF.items()})
