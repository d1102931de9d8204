"""Keeps each Queue's status and metrics up to date, and warns of mistakes in its spec."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import partial
from typing import Any

from abreast import metrics
from abreast.api import names
from abreast.api.events import Event
from abreast.api.model import condition
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount, parse_amount
from abreast.api.queue import GangCounts, Queue, QueueStatus
from abreast.api.text import did_you_mean
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store, either
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.gang.lifecycle import Assessment
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import QUEUES
from abreast.placement.nodes import NodeTable
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.tree import ROOT


class QueueController(Controller[Key]):
    """Reconciles every Queue in each batch, since a queue's share depends on all the others."""

    pause = 0.5

    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, recorder: Recorder) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._recorder = client, cache, gang_cache, recorder
        self._shares: Shares | None = None
        self._counts: dict[str, GangCounts] = {}

    def on_plan(self, shares: Shares) -> None:
        self._shares = shares
        self.queue.wake()

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._cache.queues, lambda old, new: [either(old, new).key]
        yield self._cache.priority_classes, lambda *_: self._cache.queues.records

    def keys_to_reconcile(self, due: list[Key]) -> Iterable[Key]:
        queues, shares = self._cache.queues, self._shares
        for record, error in queues.malformed.values():
            self._recorder.post(QUEUES, record, Event("InvalidQueue", error, warning=True), once=True)
        # The shares are missing or outdated, and the next plan brings new ones.
        if shares is None or shares.tree is not self._cache.queue_tree:
            return ()
        states = self._gang_cache.states.values() if queues.records else ()
        self._counts = _count_gangs(shares, (state.assessment for state in states))
        _publish(shares)
        return queues.records

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        assert self._shares is not None
        queue, shares = self._cache.queues.records[key], self._shares
        mistake = _mistake(queue, shares, self._cache.priority_classes.records)
        mistake = mistake or _unknown_label(queue, self._cache.occupancy.table)
        if mistake:
            self._recorder.post(QUEUES, queue, Event(mistake.reason, mistake.message, warning=True), once=True)
        status = _status(queue, shares, self._counts[key.name], mistake, now)
        return partial(self._record, queue, status) if status != queue.status else None

    async def _record(self, queue: Queue, status: QueueStatus) -> None:
        self._cache.queues.update(await self._client.replace_status(QUEUES, queue, status.to_raw()))


def _publish(shares: Shares) -> None:
    allocated = {queue: shares.shown(queue) for queue in shares.tree.paths}
    for gauge, amounts in ((metrics.QUEUE_ALLOCATED, allocated), (metrics.QUEUE_DESERVED, shares.deserved)):
        current = {(queue, name) for queue in shares.tree.paths for name in shares.contested(amounts[queue])}
        for queue, name in current:
            gauge.labels(queue, name).set(amounts[queue][name] / (1000 if name == "cpu" else 1))
        # Remove only the stale series. If the gauge were cleared first, a scrape on another thread could see nothing.
        published = {tuple(sample.labels.values()) for family in gauge.collect() for sample in family.samples}
        for labels in published - current:
            gauge.remove(*labels)


def _status(queue: Queue, shares: Shares, counts: GangCounts, mistake: Cause | None, now: datetime) -> QueueStatus:
    trouble, attached = _trouble(queue.name, shares), queue.name in shares.tree.paths
    reason, message = (trouble.reason, trouble.message) if trouble else ("Open", mistake.message if mistake else "")
    allocated, valid = shares.shown(queue.name), mistake or Cause(reason="NoMistake", message="")
    deserved = shares.deserved[queue.name] if attached else {}
    share = shares.fullness(queue.name, allocated) if attached else 0
    return QueueStatus(
        allocated={name: format_amount(name, amount) for name, amount in allocated.items() if amount},
        deserved={name: format_amount(name, int(deserved[name])) for name in shares.contested(deserved)},
        share="inf" if math.isinf(share) else f"{round(share, 2):g}",
        counts=counts,
        conditions=[
            condition(queue.status.conditions, *each, queue.generation, now)
            for each in (("Ready", not trouble, reason, message), ("Valid", not mistake, valid.reason, valid.message))
        ],
    )


def _count_gangs(shares: Shares, gangs: Iterable[Assessment]) -> dict[str, GangCounts]:
    counts: dict[str, Counter[str]] = {name: Counter() for name in shares.tree.specs}
    for (queue, phase), number in Counter((each.gang.spec.queue, str(each.status.phase)) for each in gangs).items():
        for name in shares.tree.paths.get(queue, [queue]):
            counts.get(name, Counter())[phase] += number
    return {name: GangCounts.of(each) for name, each in counts.items()}


def _trouble(name: str, shares: Shares) -> Cause | None:
    """Returns why the Queue's Ready condition is false, or `None`."""
    tree = shares.tree
    if problem := tree.problem(name):
        return problem
    for resource in shares.overpromised():
        if tree.guarantee[name][resource]:
            promised, there = (
                format_amount(resource, each.get(resource, 0)) for each in (tree.guarantee[ROOT], shares.capacity)
            )
            message = f"the queues are guaranteed {promised} {resource} in all, and the cluster has {there}"
            return Cause(reason="GuaranteesExceedCluster", message=message)
    return tree.closure(name)


def _mistake(queue: Queue, shares: Shares, classes: Collection[Key]) -> Cause | None:
    """Returns a setting in the Queue's spec that does not do what it seems to. The queue still works."""
    tree, spec = shares.tree, queue.spec
    known = {*shares.capacity, *names.RECLAIMED_OF.values()}
    for name in sorted({*spec.capability, *spec.deserved, *spec.guarantee} - known) if shares.capacity else ():
        message = f"no node has the resource {name}, so its amount has no effect{did_you_mean(name, known)}"
        return Cause(reason="UnknownResource", message=message)
    promised = sum((tree.guarantee[child] for child in tree.children.get(queue.name, ())), Counter[str]())
    for field, stated in (("guarantee", spec.guarantee), ("capability", spec.capability)):
        for name, amount in sorted(stated.items()):
            if promised[name] > parse_amount(name, amount):
                message = f"its children are guaranteed {format_amount(name, promised[name])} {name} in all"
                return Cause(reason="GuaranteesExceedQueue", message=f"{message}, and its own {field} is {amount}")
    for name, amount in sorted(spec.guarantee.items()) if queue.name in tree.paths else ():
        if tree.guarantee[queue.name][name] < parse_amount(name, amount):
            kept = format_amount(name, tree.guarantee[queue.name][name])
            message = f"it is guaranteed {amount} {name}, but a capability lets it use {kept}, so only that is kept"
            return Cause(reason="GuaranteesExceedQueue", message=message)
    for name in (name for name in spec.priority_class_names if Key("", name) not in classes):
        message = f"there is no PriorityClass {name}{did_you_mean(name, (each.name for each in classes))}"
        return Cause(reason="UnknownPriorityClass", message=message)
    return None


def _unknown_label(queue: Queue, nodes: NodeTable | None) -> Cause | None:
    for key in sorted(queue.spec.node_selector):
        if nodes and not nodes.domains(key).any():
            message = f"no node has the label {key}, so its gangs can't start{did_you_mean(key, nodes.nodes[0].labels)}"
            return Cause(reason="UnknownNodeLabel", message=message)
    return None
