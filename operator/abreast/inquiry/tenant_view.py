"""A tenant's view: what they can read without the operator, and which queues the operator hides from them."""

from collections.abc import Sequence

from abreast.adapters.enabled import ADAPTERS
from abreast.api import names
from abreast.api.config import Config
from abreast.api.objects import Raw
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.workload_kind import KindDescription
from abreast.app.sources import new_cache
from abreast.cluster.cache import Cache
from abreast.inquiry.subject import Subject, summary
from abreast.inquiry.times import recorded_times
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.informer import Informer


async def own_objects(
    client: Client, namespace: str, *, with_pods: bool, workloads: Sequence[KindDescription] = ()
) -> Cache:
    cache = new_cache(Config(adapters=list(ADAPTERS), workloads=list(workloads)), "")
    await Informer(client, kinds.POD_GROUPS, cache.groups, namespace=namespace).list()
    if with_pods:
        await Informer(client, kinds.PODS, cache.pods, namespace=namespace).list()
        for kind, store in cache.workloads.items():
            await Informer(client, kind.resource, store, namespace=namespace, optional=True).list()
    return cache


def from_status(cache: Cache, subject: Subject) -> Raw:
    key = subject.gang(cache)
    group = cache.groups.records[key]
    counts, needed = group.status.members, group.spec.min_member - group.status.members.succeeded
    members = {
        "role": "",
        "needed": needed,
        "present": counts.present,
        "bound": counts.bound,
        "missing": max(needed - counts.present, 0),
    }
    return (
        summary(key, group.status)
        | recorded_times(group.status)
        | {
            "members": [members],
            "queue": {"name": group.spec.queue, "place": group.status.place_in_line, "limits": [], "ahead": []},
            "note": "this is only what the gang's status holds",
        }
    )


def hidden_queues(cache: Cache, namespace: str) -> set[str]:
    """The queues that may reveal another tenant: named after another namespace, below one that is, or off limits."""
    if not namespace:
        return set()
    tree, labels = cache.queue_tree, cache.occupancy.namespaces
    used = {group.spec.queue for key, group in cache.groups.records.items() if key.namespace == namespace}
    own = {DEFAULT_QUEUE, namespace, labels.get(namespace, {}).get(names.QUEUE_LABEL, ""), *used}
    shown = {name for queue in own for name in tree.paths.get(queue, [queue])}
    named = (tree.specs.keys() & labels.keys()) - shown
    return {
        name
        for name in tree.specs.keys() - shown
        if not named.isdisjoint(tree.paths.get(name, [name])) or tree.refusing(name, labels.get(namespace, {}))
    }
