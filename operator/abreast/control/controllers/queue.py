"""Keeps each Queue's status and metrics up to date, and warns of mistakes in its spec."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from abreast import clock, metrics
from abreast.api import names
from abreast.api.devices import CLASS_PREFIX
from abreast.api.events import Event
from abreast.api.model import condition
from abreast.api.objects import Key
from abreast.api.podgroup import Cause, Phase
from abreast.api.quantity import format_amount
from abreast.api.queue import BudgetStatus, FlavorUsage, GangCounts, Queue, QueueStatus
from abreast.api.scope import flavor_scope, resource_of, within
from abreast.api.text import did_you_mean, first_few
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store, either
from abreast.control.controllers.gauges import Gauges
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import QUEUES
from abreast.placement.framework.queue_limits import BUDGET_SPENT
from abreast.placement.nodes import NodeTable
from abreast.placement.queues.history import BudgetUse
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.tree import ROOT, stated_amounts

_NEARLY = 0.9
_PAUSE = 0.5
_QUEUES_A_BATCH = 40


class QueueController(Controller[Key]):
    """Looks at every Queue in each batch, since a queue's share depends on all the others."""

    pause = _PAUSE

    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, recorder: Recorder) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._recorder = client, cache, gang_cache, recorder
        self._shares: Shares | None = None
        self._counts: dict[str, GangCounts] = {}
        self._seen: dict[Key, object] = {}  # the inputs from which each status was last made
        self._looked_at: dict[Key, float] = {}
        self._warnings: dict[Key, Event | None] = {}  # each is posted once the status that it tells of is written
        self._gauges = Gauges()

    def close(self) -> None:
        self._gauges.clear()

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
        if shares is None or shares.tree.declared is not self._cache.queue_tree:
            return ()
        self._counts = _count_gangs(shares, self._gang_cache.counts)
        self.pause = _PAUSE * max(len(queues.records) / _QUEUES_A_BATCH, 1)
        # Making a status is slow, so only the queues whose inputs have changed get one, a batch at a time.
        table, seen = self._cache.occupancy.table, self._seen
        general = shares.tree, shares.capacity, table and table.edition, len(self._cache.priority_classes.records)
        self._seen = {key: basis for key, basis in seen.items() if key in queues.records and key not in due}
        current = ((key, (general, *self._basis(key.name, shares))) for key in queues.records)
        changed = [(key, basis) for key, basis in current if self._seen.get(key) != basis]
        changed.sort(key=lambda each: self._looked_at.get(each[0], 0))
        self._seen.update(batch := dict(changed[:_QUEUES_A_BATCH]))
        self._looked_at = {
            key: clock.monotonic() if key in batch else self._looked_at.get(key, 0) for key in queues.records
        }
        if changed or len(seen) != len(self._seen) or len(queues.records) < _QUEUES_A_BATCH:
            _publish(self._gauges, shares)
        if len(changed) > len(batch):
            self.pause = _PAUSE
            self.queue.wake()
        return batch

    def _basis(self, name: str, shares: Shares) -> tuple[object, ...]:
        budget = self._cache.usage.history.budgets.get(name)
        return self._counts[name], dict(shares.shown(name)), shares.deserved.get(name), budget

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        assert self._shares is not None
        queue, shares = self._cache.queues.records[key], self._shares
        mistake = _mistake(queue, shares, self._cache.priority_classes.records)
        mistake = mistake or _unknown_label(queue, self._cache.occupancy.table)
        if mistake:
            self._recorder.post(QUEUES, queue, Event(mistake.reason, mistake.message, warning=True), once=True)
        status = _status(queue, shares, self._counts[key.name], mistake, now)
        if budget := self._cache.usage.history.budgets.get(key.name):
            self._note_budget(queue, status, budget, now)
        return partial(self._record, queue, status) if status != queue.status else None

    def _note_budget(self, queue: Queue, status: QueueStatus, budget: BudgetUse, now: datetime) -> None:
        spent, nearly = budget.beyond(1), budget.beyond(_NEARLY)
        reason = BUDGET_SPENT if spent else "BudgetNearlySpent" if nearly else "WithinBudget"
        message, before = budget.describe(min(spent or nearly or budget.hours)), queue.status.conditions
        used = {name: float(f"{hours:.6g}") for name, hours in budget.used.items()}
        status.budget = BudgetStatus(used=used, renews_at=budget.renews_at)
        status.conditions.append(condition(before, "WithinBudget", not spent, reason, message, queue.generation, now))
        self._warnings[queue.key] = (
            Event(reason, message, warning=True) if nearly and all(each.reason != reason for each in before) else None
        )

    async def _record(self, queue: Queue, status: QueueStatus) -> None:
        self._cache.queues.update(await self._client.replace_status(QUEUES, queue, status.to_raw()))
        if event := self._warnings.pop(queue.key, None):
            self._recorder.post(QUEUES, queue, event)


def _publish(gauges: Gauges, shares: Shares) -> None:
    queues, flavors = shares.tree.paths, shares.tree.flavors
    allocated = {queue: shares.shown(queue) for queue in queues}
    gauges.publish(metrics.QUEUE_ALLOCATED, {(queue,): within("", allocated[queue]) for queue in queues}, shares)
    gauges.publish(metrics.QUEUE_DESERVED, {(queue,): shares.shown_deserved(queue) for queue in queues}, shares)
    for gauge, amounts in (
        (metrics.QUEUE_FLAVOR_ALLOCATED, allocated),
        (metrics.QUEUE_FLAVOR_DESERVED, shares.deserved),
    ):
        parts = {(queue, name): within(flavor_scope(name), amounts[queue]) for queue in queues for name in flavors}
        gauges.publish(gauge, parts, shares)


def _by_flavor(queue: str, shares: Shares) -> list[FlavorUsage] | None:
    tree, allocated, found = shares.tree, shares.shown(queue), []
    listed = tree.listed_flavors(queue)
    for name in dict.fromkeys([*(listed or ()), *tree.flavors]):
        used, deserved = (within(flavor_scope(name), each) for each in (allocated, shares.deserved.get(queue, {})))
        if name in tree.flavors and (listed is None or name in listed or any(used.values())):
            found.append(
                FlavorUsage(
                    name=name, allocated=_spelled(used, used), deserved=_spelled(deserved, shares.contested(deserved))
                )
            )
    return found or None


def _spelled(amounts: Mapping[str, float], resources: Iterable[str]) -> dict[str, str | int]:
    return {name: format_amount(name, int(amounts[name])) for name in resources if amounts[name]}


def _status(queue: Queue, shares: Shares, counts: GangCounts, mistake: Cause | None, now: datetime) -> QueueStatus:
    trouble, attached = _trouble(queue.name, shares), queue.name in shares.tree.paths
    reason, message = (trouble.reason, trouble.message) if trouble else ("Open", mistake.message if mistake else "")
    allocated, valid = shares.shown(queue.name), mistake or Cause(reason="NoMistake", message="")
    deserved = shares.shown_deserved(queue.name) if attached else {}
    share = shares.fullness(queue.name, allocated) if attached else 0
    return QueueStatus(
        allocated=_spelled(allocated, within("", allocated)),
        deserved=_spelled(deserved, shares.contested(deserved)),
        flavors=_by_flavor(queue.name, shares),
        share="inf" if math.isinf(share) else f"{round(share, 2):g}",
        counts=counts,
        conditions=[
            condition(queue.status.conditions, *each, queue.generation, now)
            for each in (("Ready", not trouble, reason, message), ("Valid", not mistake, valid.reason, valid.message))
        ],
    )


def _count_gangs(shares: Shares, gangs: Mapping[tuple[str, Phase | None], int]) -> dict[str, GangCounts]:
    counts: dict[str, Counter[str]] = {name: Counter() for name in shares.tree.specs}
    for (queue, phase), number in gangs.items():
        for name in shares.tree.paths.get(queue, [queue]):
            counts.get(name, Counter())[str(phase)] += number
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
    known = {*within("", shares.capacity), *names.RECLAIMED_OF.values()}
    for flavor in (each.name for each in spec.flavors if each.name not in tree.flavors):
        return Cause(reason="UnknownFlavor", message=tree.no_flavor(flavor))
    allowed = tree.listed_flavors(queue.name) or ()
    for flavor in (each.name for each in spec.flavors if each.name not in allowed and queue.name in tree.paths):
        return Cause(reason="UnknownFlavor", message=f"a queue above it lists flavors, and not {flavor}")
    named = {
        resource_of(name) for field in ("guarantee", "deserved", "capability") for name in stated_amounts(spec, field)
    }
    named |= {*(spec.per_user.capability if spec.per_user else ()), *(spec.budget.hours if spec.budget else ())}
    if spec.budget and "pods" in spec.budget.hours:
        return Cause(reason="UnknownResource", message="no hours of pods are counted, so that budget has no effect")
    if shares.capacity and (unknown := sorted(named - known)):
        name, is_class = unknown[0], unknown[0].startswith(CLASS_PREFIX)
        hint = "; a class that has an extendedResourceName counts under that" if is_class else did_you_mean(name, known)
        message = f"no node has the resource {first_few(unknown)}, so its amount has no effect{hint}"
        return Cause(reason="UnknownResource", message=message)
    promised = sum((tree.guarantee[child] for child in tree.children.get(queue.name, ())), Counter[str]())
    guarantee, capability = (stated_amounts(spec, field) for field in ("guarantee", "capability"))
    for field, stated in (("guarantee", guarantee), ("capability", capability)):
        for name, amount in sorted(stated.items()):
            if promised[name] > amount:
                message = f"its children are guaranteed {format_amount(name, promised[name])} {name} in all"
                own = f"its own {field} is {format_amount(name, amount)}"
                return Cause(reason="GuaranteesExceedQueue", message=f"{message}, and {own}")
    for name, amount in sorted(guarantee.items()) if queue.name in tree.paths else ():
        if (kept := tree.guarantee[queue.name][name]) < amount:
            limit = "its nodes have" if kept == tree.reach.get(queue.name, {}).get(name) else "a capability lets it use"
            message = f"it is guaranteed {format_amount(name, amount)} {name}, but {limit} {format_amount(name, kept)}"
            return Cause(reason="GuaranteesExceedQueue", message=f"{message}, so only that much is guaranteed")
    for name, amount in sorted(stated_amounts(spec, "deserved").items()):
        if amount > capability.get(name, amount):
            limit = f"its capability is {format_amount(name, capability[name])}"
            return Cause(
                reason="DeservedExceedsCapability",
                message=f"it deserves {format_amount(name, amount)} {name}, but {limit}",
            )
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
