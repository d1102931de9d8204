"""Translates Kueue's ClusterQueues and Cohorts into Queues, and its ResourceFlavors into Flavors.

A ResourceFlavor with no node labels, such as Kueue's usual default, is no Flavor. Its quotas become the Queue's totals.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping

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

    def translate_for(self, theirs: Foreign, flavors: Container[str]) -> Translation:
        stated, cohort = theirs.spec, cohort_of(theirs)
        spec = _shares(stated, [stated], flavors, can_borrow=bool(cohort)) | {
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
        if obstacle := _against_flavors([stated], flavors):
            ignored.append(f"{obstacle}; the quotas are summed, and the node labels are not applied")
        elif len({flavor for flavor, _ in _quotas(stated) if flavor not in flavors}) > len(
            stated.get("resourceGroups", ())
        ):
            ignored.append("quotas in several flavors that have no node labels, which are summed")
        return Translation(spec, ignored)


class Cohorts(_KueueKind):
    kind, ours = "Cohort", "parent"


class LocalQueues(_KueueKind):
    kind, ours = "LocalQueue", "alias"


class Priorities(_KueueKind):
    kind, ours = "WorkloadPriorityClass", "priority"


class ResourceFlavors(_KueueKind):
    kind, ours = "ResourceFlavor", "Flavor"

    def translate(self, theirs: Foreign) -> Translation | None:
        if not theirs.spec.get("nodeLabels"):
            return None
        spec = {"nodeSelector": theirs.spec["nodeLabels"], "tolerations": theirs.spec.get("tolerations")}
        # Abreast goes by the nodes' real taints, and takes a gang's topology from its own annotations.
        return Translation(spec, others(theirs.spec, ("nodeLabels", "tolerations", "nodeTaints", "topologyName")))


class _Topologies(_KueueKind):
    kind, ours = "Topology", "parent"


KINDS = (ClusterQueues, Cohorts, LocalQueues, Priorities, ResourceFlavors)
UNREAD_KINDS = (_Topologies(),)


def cohort_of(queue: Foreign) -> str | None:
    """Returns the cohort of a ClusterQueue, or the parent of a Cohort, in either version of the API."""
    return next(filter(None, map(queue.spec.get, ("cohortName", "cohort", "parentName", "parent"))), None)


def queue_name(cohort: str) -> str:
    return f"cohort-{cohort}"


def cohort_spec(name: str, cohorts: Mapping[str, Foreign], queues: Iterable[Foreign], flavors: Container[str]) -> Raw:
    """Returns the spec of the Queue for a cohort, which need have no object. It has the quotas of all that is in it."""
    inside, size = {name}, 0
    while size < (size := len(inside)):
        inside |= {each.name for each in cohorts.values() if cohort_of(each) in inside}
    parts = [
        *(cohorts[each] for each in inside if each in cohorts),
        *(each for each in queues if cohort_of(each) in inside),
    ]
    stated, parent = (cohorts[name].spec, cohort_of(cohorts[name])) if name in cohorts else ({}, None)
    shares = _shares(stated, [each.spec for each in parts], flavors, can_borrow=bool(parent))
    return shares | {"parent": parent and queue_name(parent)}


def _quotas(spec: Raw) -> Iterator[tuple[str, Raw]]:
    flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group.get("flavors", ()))
    return ((flavor["name"], quota) for flavor in flavors for quota in flavor.get("resources", ()))


def _against_flavors(specs: list[Raw], flavors: Container[str]) -> str | None:
    """What a Queue's list of flavors can't express: it forbids other nodes, and a node has only one flavor."""
    quotas = [pair for each in specs for pair in _quotas(each)]
    anywhere = {quota["name"] for flavor, quota in quotas if flavor not in flavors}
    if any(quota["name"] in anywhere for flavor, quota in quotas if flavor in flavors):
        return "quotas for one resource in flavors with and without node labels"
    for spec in specs:
        groups = spec.get("resourceGroups", ())
        if sum(any(each["name"] in flavors for each in group.get("flavors", ())) for group in groups) > 1:
            return "flavors with node labels in several resource groups"
    return None


def _shares(spec: Raw, parts: list[Raw], flavors: Container[str], *, can_borrow: bool) -> Raw:
    """`parts` are the specs whose nominal quotas it has: its own, and those of all that is in it."""
    nominal = [pair for each in parts for pair in _quotas(each)]
    listed = [] if _against_flavors(parts, flavors) else [name for name in dict(nominal) if name in flavors]

    def of(flavor: str | None) -> Raw:
        own, everyone = (
            [quota for name, quota in each if (name if name in listed else None) == flavor]
            for each in (_quotas(spec), nominal)
        )
        return _amounts(own, everyone, can_borrow=can_borrow)

    by_flavor = [{"name": name} | {field: each for field, each in of(name).items() if each} for name in listed]
    weight = parse_milli(spec.get("fairSharing", {}).get("weight", 1))
    # Without a limit on the total, the nodes of no flavor would have none.
    most = _amounts([quota for _, quota in _quotas(spec)], [quota for _, quota in nominal], can_borrow=can_borrow)
    return of(None) | {
        "capability": most["capability"],
        "flavors": by_flavor or None,
        "weight": max(round(weight / 1000), 1),
    }


def _amounts(own: list[Raw], everyone: list[Raw], *, can_borrow: bool) -> Raw:
    nominal: Counter[str] = Counter()
    for quota in everyone:
        nominal[quota["name"]] += parse_amount(quota["name"], quota["nominalQuota"])
    most, kept = dict(nominal), Counter[str]()
    unlimited = set(nominal) - {quota["name"] for quota in own} if can_borrow else set()
    for quota in own if can_borrow else ():
        name = quota["name"]
        if quota.get("borrowingLimit") is None:
            unlimited.add(name)
        else:
            most[name] += parse_amount(name, quota["borrowingLimit"])
        if quota.get("lendingLimit") is not None:
            kept[name] += parse_amount(name, quota["nominalQuota"]) - parse_amount(name, quota["lendingLimit"])
    return {
        "deserved": _quantities(nominal),
        "capability": _quantities({name: amount for name, amount in most.items() if name not in unlimited}),
        "guarantee": _quantities(+kept),
    }


def _quantities(amounts: Mapping[str, int]) -> Raw | None:
    return {name: format_amount(name, amount) for name, amount in sorted(amounts.items())} or None
