"""Which kind of object feeds which store of the cache."""

from abreast.cluster.cache import Cache
from abreast.kube import resources as kinds
from abreast.kube.informer import Sink
from abreast.kube.resources import Resource


def sources(cache: Cache) -> dict[Resource, Sink]:
    return {
        kinds.POD_GROUPS: cache.groups,
        kinds.OFFERS: cache.offers,
        kinds.QUEUES: cache.queues,
        kinds.PRIORITY_CLASSES: cache.priority_classes,
        kinds.PODS: cache.pods,
        kinds.NODES: cache.nodes,
        kinds.JOBS: cache.jobs,
        kinds.REPLICA_SETS: cache.replica_sets,
        kinds.STATEFUL_SETS: cache.stateful_sets,
        kinds.QUOTAS: cache.quotas,
        kinds.BUDGETS: cache.budgets,
        kinds.NAMESPACES: cache.namespaces,
        kinds.CLAIMS: cache.claims,
        kinds.VOLUMES: cache.volumes,
        kinds.STORAGE_CLASSES: cache.storage_classes,
        kinds.DRIVERS: cache.drivers,
        kinds.POOLS: cache.pools,
        kinds.ATTACH_LIMITS: cache.attach_limits,
        kinds.ATTACHMENTS: cache.attachments,
    }
