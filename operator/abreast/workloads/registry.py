"""Every kind of workload that Abreast knows. Of any other owner it knows only what the pods say."""

from collections.abc import Mapping

from abreast.api.grouping import Grouping, PodRules
from abreast.api.objects import OwnerRef
from abreast.api.podgroup import AttemptOwner
from abreast.workloads.apps import DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from abreast.workloads.job import CRON_JOB, JOB
from abreast.workloads.jobset import JOB_SET
from abreast.workloads.kind import WorkloadKind

# A kind comes before those that it creates, since the first that names a pod's gang wins.
KINDS: tuple[WorkloadKind, ...] = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, JOB_SET, CRON_JOB, JOB)
WATCHED = [kind for kind in KINDS if kind.watched]

_BY_TYPE = {(kind.resource.api_version, kind.name): kind for kind in KINDS}
_POD_OWNERS = {which for which, kind in _BY_TYPE.items() if kind.watched and kind.owns_pods}


def find_kind(api_version: str, kind: str) -> WorkloadKind | None:
    return _BY_TYPE.get((api_version, kind))


def is_watched(owner: OwnerRef | AttemptOwner) -> bool:
    """Whether the cache has a record of this owner of pods, for as long as the owner exists."""
    return (owner.api_version, owner.kind) in _POD_OWNERS


def _gang_of(owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
    return next(filter(None, (kind.gang_of(owner, labels) for kind in KINDS)), None)


POD_RULES = PodRules(
    gang_of=_gang_of,
    rank_keys=[kind.rank_key for kind in reversed(KINDS) if kind.rank_key],
    failure_keys=[kind.failures_key for kind in KINDS if kind.failures_key],
    tracking_finalizers={kind.tracking_finalizer for kind in KINDS if kind.tracking_finalizer},
)
