"""Translates Kueue's ClusterQueues and Cohorts into Queues. A queue's quotas are summed over its flavors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from abreast.adapters.adapter import Kind, Translation, others
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw
from abreast.api.quantity import format_amount, parse_amount, parse_milli

_NO_NAMESPACE = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "DoesNotExist", "values": []}]}
_READ = (
    *("cohort", "cohortName", "resourceGroups", "queueingStrategy", "namespaceSelector", "stopPolicy", "fairSharing"),
    *("preemption", "flavorFungibility"),
)


class _KueueKind(Kind):
    gets_status, other_versions = False, ("v1beta1",)

    def __init__(self, version: str = "v1beta2") -> None:
        self.api_version = f"kueue.x-k8s.io/{version}"


class ClusterQueues(_KueueKind):
    kind, ours = "ClusterQueue", "Queue"

    def translate(self, theirs: Foreign) -> Translation:
        stated, cohort = theirs.spec, cohort_of(theirs)
        spec = _shares(stated, _nominal(stated), can_borrow=bool(cohort)) | {
            "parent": cohort and queue_name(cohort),
            "ordering": "StrictFIFO" if stated.get("queueingStrategy") == "StrictFIFO" else "Fair",
            "state": "Open" if stated.get("stopPolicy") in (None, "None") else "Closed",
            # In Kueue an absent selector selects no namespace.
            "namespaceSelector": _NO_NAMESPACE
            if stated.get("namespaceSelector") is None
            else stated["namespaceSelector"],
        }
        ignored = others(stated, _READ)
        ignored += [
            f"spec.preemption.{name}: Never" for name, value in stated.get("preemption", {}).items() if value == "Never"
        ]
        ignored += ["spec.stopPolicy's eviction of running workloads"] * (stated.get("stopPolicy") == "HoldAndDrain")
        ignored += ["quotas by flavor, which are summed"] * any(
            len(group.get("flavors", ())) > 1 for group in stated.get("resourceGroups", ())
        )
        return Translation(spec, ignored)


class Cohorts(_KueueKind):
    kind, ours = "Cohort", "parent"


class LocalQueues(_KueueKind):
    kind, ours = "LocalQueue", "alias"


class Priorities(_KueueKind):
    kind, ours = "WorkloadPriorityClass", "priority"


class _Flavors(_KueueKind):
    kind, ours = "ResourceFlavor", "parent"


class _Topologies(_KueueKind):
    kind, ours = "Topology", "parent"


KINDS = (ClusterQueues, Cohorts, LocalQueues, Priorities)
UNREAD_KINDS = (_Flavors(), _Topologies())


def cohort_of(queue: Foreign) -> str | None:
    """Returns the cohort of a ClusterQueue, or the parent of a Cohort, in either version of the API."""
    return next(filter(None, map(queue.spec.get, ("cohortName", "cohort", "parentName", "parent"))), None)


def queue_name(cohort: str) -> str:
    return f"cohort-{cohort}"


def cohort_spec(name: str, cohorts: Mapping[str, Foreign], queues: Iterable[Foreign]) -> Raw:
    """Returns the spec of the Queue for a cohort, which need have no object. It has the quotas of all that is in it."""
    inside, size = {name}, 0
    while size < (size := len(inside)):
        inside |= {each.name for each in cohorts.values() if cohort_of(each) in inside}
    parts = [
        *(cohorts[each] for each in inside if each in cohorts),
        *(each for each in queues if cohort_of(each) in inside),
    ]
    nominal: Counter[str] = Counter()
    for each in parts:
        nominal.update(_nominal(each.spec))
    stated, parent = (cohorts[name].spec, cohort_of(cohorts[name])) if name in cohorts else ({}, None)
    return _shares(stated, nominal, can_borrow=bool(parent)) | {"parent": parent and queue_name(parent)}


def _quotas(spec: Raw) -> Iterator[Raw]:
    flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group.get("flavors", ()))
    return (quota for flavor in flavors for quota in flavor.get("resources", ()))


def _nominal(spec: Raw) -> Counter[str]:
    total: Counter[str] = Counter()
    for quota in _quotas(spec):
        total[quota["name"]] += parse_amount(quota["name"], quota["nominalQuota"])
    return total


def _shares(spec: Raw, nominal: Counter[str], *, can_borrow: bool) -> Raw:
    most, kept = dict(nominal), Counter[str]()
    unlimited = set(nominal) - {quota["name"] for quota in _quotas(spec)} if can_borrow else set()
    for quota in _quotas(spec) if can_borrow else ():
        name = quota["name"]
        if quota.get("borrowingLimit") is None:
            unlimited.add(name)
        else:
            most[name] += parse_amount(name, quota["borrowingLimit"])
        if quota.get("lendingLimit") is not None:
            kept[name] += parse_amount(name, quota["nominalQuota"]) - parse_amount(name, quota["lendingLimit"])
    weight = parse_milli(spec.get("fairSharing", {}).get("weight", 1))
    return {
        "deserved": _quantities(nominal),
        "capability": _quantities({name: amount for name, amount in most.items() if name not in unlimited}),
        "guarantee": _quantities(+kept),
        "weight": max(round(weight / 1000), 1),
    }


def _quantities(amounts: Mapping[str, int]) -> Raw | None:
    return {name: format_amount(name, amount) for name, amount in sorted(amounts.items())} or None
