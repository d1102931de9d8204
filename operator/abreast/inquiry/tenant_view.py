"""Explains a gang to a user who may read only the gang's namespace."""

import re
from collections.abc import Sequence

from abreast.adapters.enabled import ADAPTERS
from abreast.api.config import Config
from abreast.api.objects import Raw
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
    return for_tenant(summary(key, group.status) | recorded_times(group.status), key.namespace) | {
        "members": [members],
        "queue": {"name": group.spec.queue, "place": group.status.place_in_line, "limits": [], "ahead": []},
        "note": "you may not read the whole cluster, so this is what the gang's status holds",
    }


def for_tenant(answer: Raw, namespace: str) -> Raw:
    """The answer without the names of other namespaces' work."""

    def cleaned(part: Raw) -> Raw:
        texts = part.keys() & {"message", "waitsFor", "forGang"}
        return part | {name: without_others(part[name], namespace) for name in texts}

    estimate = answer["estimate"] and cleaned(answer["estimate"])
    return cleaned(answer) | {"estimate": estimate, "stops": list(map(cleaned, answer["stops"]))}


def without_others(message: str, namespace: str) -> str:
    """Replace the names of other namespaces' gangs and pods in a message.

    A namespace's name has no dot, which distinguishes NAMESPACE/NAME from a resource name or a label key.
    """
    others = rf"(the (gang|pod) )?(?<![\w./-])(?!{re.escape(namespace)}/)[a-z0-9-]+/[a-z0-9]([a-z0-9.-]*[a-z0-9])?"
    return re.sub(others, "another tenant's work", message)
