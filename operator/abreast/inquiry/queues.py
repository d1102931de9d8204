"""Computes the data for `abreast queues`: the tree of queues, with each queue's usage."""

from collections import Counter
from collections.abc import Iterator

from abreast.api.objects import Key, Raw
from abreast.api.quantity import format_amount
from abreast.api.queue import DEFAULT_QUEUE, FlavorUsage, GangCounts, QueueFlavor, QueueSpec, QueueStatus
from abreast.api.slot import total_of
from abreast.api.usage import OTHERS
from abreast.cluster.cache import Cache
from abreast.gang.reservation import slots
from abreast.inquiry.tenant_view import hidden_queues
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.informer import Informer
from abreast.placement.queues.tree import ROOT


def describe_queues(cache: Cache, reader: str = "") -> list[Raw]:
    """List the queues, parents before children. Queues whose chain of parents is broken come last."""

    def walk(parent: str, depth: int) -> Iterator[tuple[str, int]]:
        for name in cache.queue_tree.children[parent]:
            yield name, depth
            yield from walk(name, depth + 1)

    broken = [(name, 0) for name in sorted(cache.queue_tree.specs.keys() - cache.queue_tree.paths.keys())]
    found = [_describe(cache, name, depth) for name, depth in (*walk(ROOT, 0), *broken)]
    hidden = hidden_queues(cache, reader)
    return [each | {field: OTHERS for field in ("name", "parent") if each[field] in hidden} for each in found]


async def list_queues(client: Client) -> list[Raw]:
    """For a user who may read the Queues, and so needs no operator."""
    cache = Cache()
    await Informer(client, kinds.QUEUES, cache.queues).list()
    if cache.queue_tree.implicit_default:
        await Informer(client, kinds.POD_GROUPS, cache.groups, optional=True).list()
    return describe_queues(cache)


def _describe(cache: Cache, name: str, depth: int) -> Raw:
    queue, spec = cache.queues.records.get(Key("", name)), cache.queue_tree.specs[name]
    status = queue.status if queue else _of_default(cache)
    trouble = cache.queue_tree.problem(name) or next(
        (each for each in status.conditions if each.status == "False"), None
    )
    stated, shown = {each.name: each for each in spec.flavors}, {each.name: each for each in status.flavors or ()}
    return {
        "name": name,
        "parent": spec.parent,
        "depth": depth,
        "state": trouble.reason if trouble else spec.state,
        "weight": spec.weight,
        "share": status.share if queue else None,
        "gangs": status.counts.to_raw(),
        "perUser": spec.per_user and spec.per_user.to_raw(),
        "budget": spec.budget and spec.budget.to_raw() | (status.budget.to_raw() if status.budget else {}),
        "resources": _resources(status, spec),
        "flavors": {
            name: _resources(shown.get(name) or FlavorUsage(name=name), stated.get(name) or QueueFlavor(name=name))
            for name in stated | shown
        },
    }


def _resources(status: QueueStatus | FlavorUsage, spec: QueueSpec | QueueFlavor) -> Raw:
    amounts = {
        "used": status.allocated,
        "deserved": status.deserved,
        "guarantee": spec.guarantee,
        "capability": spec.capability,
    }
    resources = sorted({resource for each in amounts.values() for resource in each})
    return {name: {key: str(each[name]) for key, each in amounts.items() if name in each} for name in resources}


def _of_default(cache: Cache) -> QueueStatus:
    """Compute a status for the default queue when it has no Queue object to hold one."""
    groups = [each for each in cache.groups.records.values() if each.spec.queue == DEFAULT_QUEUE and each.status.phase]
    used = sum((total_of(slots(each.status.reservation)) for each in groups), Counter[str]())
    by_flavor: dict[str, Counter[str]] = {}
    for each in (each for each in groups if each.status.flavor and each.status.reservation):
        by_flavor.setdefault(each.status.flavor or "", Counter()).update(total_of(slots(each.status.reservation)))
    return QueueStatus(
        flavors=[
            FlavorUsage(name=flavor, allocated={name: format_amount(name, n) for name, n in total.items()})
            for flavor, total in sorted(by_flavor.items())
            if "," not in flavor
        ],
        allocated={name: format_amount(name, amount) for name, amount in used.items()},
        counts=GangCounts.of(Counter(str(each.status.phase) for each in groups)),
    )
