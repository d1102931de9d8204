"""Builds the affinities with which JobSet and LeaderWorkerSet give a group of pods a topology domain to itself."""

from abreast.api.objects import Raw

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def claim_domain(pod: Raw, topology_key: str, group_label: str, *rivals: Raw, **term: Raw) -> None:
    """Draw the pod to its own group, and keep it from other groups' pods that match `rivals` too."""
    own = {"key": group_label, "values": [pod["metadata"]["labels"][group_label]]}
    selectors = {
        "podAffinity": [own | {"operator": "In"}],
        "podAntiAffinity": [{"key": group_label, "operator": "Exists"}, own | {"operator": "NotIn"}, *rivals],
    }
    for kind, expressions in selectors.items():
        terms = pod["spec"].setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, [])
        terms.append({"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology_key, **term})
