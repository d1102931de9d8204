"""Lists the kinds of workload that Abreast supports. About any other owner, it knows only what the pods say."""

from collections.abc import Mapping

from abreast.api.grouping import Grouping, PodRules
from abreast.api.objects import OwnerRef
from abreast.api.podgroup import AttemptOwner
from abreast.workloads.apps import DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from abreast.workloads.job import CRON_JOB, JOB
from abreast.workloads.jobset import JOB_SET
from abreast.workloads.kind import WorkloadKind

# List a kind before the kinds that it creates, since the first kind to name a pod's gang wins.
KINDS: tuple[WorkloadKind, ...] = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, JOB_SET, CRON_JOB, JOB)
WATCHED = [kind for kind in KINDS if kind.watched]

_BY_TYPE = {(kind.resource.api_version, kind.name): kind for kind in KINDS}
_POD_OWNERS = {which for which, kind in _BY_TYPE.items() if kind.watched and kind.owns_pods}


def find_kind(api_version: str, kind: str) -> WorkloadKind | None:
    return _BY_TYPE.get((api_version, kind))


def is_watched(owner: OwnerRef | AttemptOwner) -> bool:
    """Whether this pod owner is of a watched kind, so that the cache has its record for as long as it exists."""
    return (owner.api_version, owner.kind) in _POD_OWNERS


def _gang_of(owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
    return next(filter(None, (kind.gang_of(owner, labels) for kind in KINDS)), None)


POD_RULES = PodRules(
    gang_of=_gang_of,
    rank_keys=[kind.rank_key for kind in reversed(KINDS) if kind.rank_key],
    failure_keys=[kind.failures_key for kind in KINDS if kind.failures_key],
    tracking_finalizers={kind.tracking_finalizer for kind in KINDS if kind.tracking_finalizer},
)
