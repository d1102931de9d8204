"""Connects each watched kind to its store in the cache."""

from functools import partial
from typing import Any

from abreast.adapters.enabled import Adapters
from abreast.api.config import Config
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.informer import Informer
from abreast.kube.resources import Resource

# Not every cluster serves these.
_DRA = (kinds.DEVICE_CLASSES, kinds.RESOURCE_SLICES, kinds.RESOURCE_CLAIMS, kinds.RESOURCE_CLAIM_TEMPLATES)
IN_OUR_NAMESPACE = (kinds.PROVISIONING_REQUESTS, kinds.POD_TEMPLATES, kinds.CONFIG_MAPS)


def new_cache(config: Config, home: str) -> Cache:
    """Create an empty cache. `home` is the operator's namespace."""
    adapters = Adapters(config)
    parse = partial(adapters.parse_pod, home=home, rank_labels=config.placement.rank_labels)
    return Cache(parse, config.scheduling.default_ordering, adapters, home, config.scheduling.usage_half_life_seconds)


def optional_kinds(cache: Cache) -> list[Resource]:
    return [
        *_DRA,
        *map(kinds.device_taint_rules, cache.taint_rules),
        kinds.FLAVORS,  # an upgrade may have left their CRDs out
        kinds.NODE_RESERVATIONS,
        *(kind.resource for kind in cache.workloads if kind.optional),
        *map(kinds.resource_of, cache.lookups),
    ]


def informers(client: Client, cache: Cache) -> dict[Resource, Informer]:
    foreign = {kinds.resource_of(kind): store for kind, store in cache.foreign.items()}
    extra: dict[Resource, Store[Any]] = {
        kinds.PROVISIONING_REQUESTS: cache.provisioning_requests,
        kinds.POD_TEMPLATES: cache.pod_templates,
    }
    extra[kinds.QUESTIONS] = cache.questions
    return {
        kind: Informer(
            client,
            kind,
            sink,
            namespace=client.credentials.namespace if kind in IN_OUR_NAMESPACE else "",
            optional=kind in (*optional_kinds(cache), *IN_OUR_NAMESPACE, *foreign, kinds.QUESTIONS),
        )
        for kind, sink in (sources(cache) | foreign | extra).items()
    }


def sources(cache: Cache) -> dict[Resource, Store[Any]]:
    return {
        kinds.POD_GROUPS: cache.groups,
        kinds.OFFERS: cache.offers,
        kinds.QUEUES: cache.queues,
        kinds.FLAVORS: cache.flavors,
        kinds.NODE_RESERVATIONS: cache.node_reservations,
        kinds.CONFIG_MAPS: cache.config_maps,
        kinds.PRIORITY_CLASSES: cache.priority_classes,
        kinds.PODS: cache.pods,
        kinds.NODES: cache.nodes,
        **{kind.resource: store for kind, store in cache.workloads.items()},
        **{kinds.resource_of(kind): store for kind, store in cache.lookups.items()},
        kinds.DAEMON_SETS: cache.daemon_sets,
        kinds.QUOTAS: cache.quotas,
        kinds.LIMIT_RANGES: cache.limit_ranges,
        kinds.RUNTIME_CLASSES: cache.runtime_classes,
        kinds.BUDGETS: cache.budgets,
        kinds.NAMESPACES: cache.namespaces,
        kinds.CLAIMS: cache.claims,
        kinds.VOLUMES: cache.volumes,
        kinds.STORAGE_CLASSES: cache.storage_classes,
        kinds.DRIVERS: cache.drivers,
        kinds.POOLS: cache.pools,
        kinds.ATTACH_LIMITS: cache.attach_limits,
        kinds.ATTACHMENTS: cache.attachments,
        kinds.DEVICE_CLASSES: cache.device_classes,
        kinds.RESOURCE_SLICES: cache.resource_slices,
        **{kinds.device_taint_rules(version): store for version, store in cache.taint_rules.items()},
        kinds.RESOURCE_CLAIMS: cache.resource_claims,
        kinds.RESOURCE_CLAIM_TEMPLATES: cache.claim_templates,
    }
