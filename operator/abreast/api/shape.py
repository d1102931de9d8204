"""A pod's shape: all in its spec that decides where it may run. Pods of one shape are placed in one pass."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

from abreast.api import names
from abreast.api.affinity import PREFERRED, REQUIRED, PodTerm, Spread, parse_spread, required_terms, rules
from abreast.api.footprint import Footprint
from abreast.api.objects import Raw, containers_of
from abreast.api.quantity import Amounts, has_reclaimed
from abreast.api.selectors import (
    NodeTerm,
    Selector,
    Taint,
    Toleration,
    equalities,
    parse_node_term,
    parse_toleration,
)

CLAIMS = "resource claims"


@dataclass(frozen=True, slots=True)
class Shape:
    requests: Amounts
    footprint: Footprint
    node_selector: Selector = ()
    node_terms: tuple[NodeTerm, ...] = ()  # a node must match one of them, if there are any
    node_preferences: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    attracts: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    images: tuple[str, ...] = ()
    reclaimed: bool = False
    guaranteed: bool = False
    single_numa: bool = False
    unmodelled: str | None = None  # a constraint that only kube-scheduler can check
    movable: bool = False  # a service's pod, which an autoscaler must be able to move to another node

    def tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)

    @property
    def pinnable(self) -> bool:
        return not (self.unmodelled or self.movable or self.counts_domains)

    @property
    def counts_domains(self) -> bool:
        """A pin leaves one domain in view, so under minDomains a node would take only maxSkew members."""
        return any(each.required and each.honors_affinity and each.min_domains > 1 for each in self.spreads)

    def with_devices(self, resources: Collection[str]) -> "Shape":
        """As it is in a cluster whose DeviceClasses serve these resources."""
        what = None if self.unmodelled else devices_in(self.requests, resources)
        return _unmodelled(self, what) if what else self


def unmodelled_in(spec: Raw) -> str | None:
    if spec.get("resourceClaims"):
        return CLAIMS
    return "a scheduling group" if spec.get("schedulingGroup") or spec.get("workloadRef") else None


def devices_in(requests: Amounts, resources: Collection[str]) -> str | None:
    return next((f"{name} from a DeviceClass" for name, _ in requests if name in resources), None)


def parse_shape(pod: Raw, requests: Amounts, footprint: Footprint, *, lone_service: bool = False) -> Shape:
    meta, spec = pod["metadata"], pod["spec"]
    node_affinity = rules(spec, "nodeAffinity")
    terms = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()
    preferred = node_affinity.get(PREFERRED) or ()
    spreads = spec.get("topologySpreadConstraints") or ()
    labelled = (meta.get("labels") or {}).get(names.QOS_LABEL) == names.QOS_RECLAIMED
    guaranteed = pod.get("status", {}).get("qosClass") == "Guaranteed"
    reclaimed = labelled or has_reclaimed(requests)
    single_numa = guaranteed and (meta.get("annotations") or {}).get(names.NUMA_ANNOTATION) == names.SINGLE_NUMA_NODE
    return _shared(
        Shape(
            requests=requests,
            footprint=footprint,
            node_selector=equalities(spec.get("nodeSelector")),
            node_terms=tuple(map(parse_node_term, terms)),
            node_preferences=tuple((each["weight"], parse_node_term(each["preference"])) for each in preferred),
            tolerations=tuple(map(parse_toleration, spec.get("tolerations") or ())),
            attracts=required_terms(spec, "podAffinity", meta["namespace"]),
            spreads=tuple(parse_spread(each, meta.get("labels") or {}) for each in spreads),
            images=tuple(each["image"] for each in containers_of(spec)),
            reclaimed=reclaimed,
            guaranteed=guaranteed,
            single_numa=single_numa,
            unmodelled=unmodelled_in(spec),
            # kube-scheduler knows nothing of an offer's taints and zones, so only a pin keeps those.
            movable=lone_service and not (reclaimed or single_numa),
        )
    )


@lru_cache(maxsize=4096)
def _unmodelled(shape: Shape, what: str) -> Shape:
    return replace(shape, unmodelled=what)


@lru_cache(maxsize=4096)
def _shared(shape: Shape) -> Shape:
    """Equal pods keep one copy between them, and the planner can then tell them apart by identity."""
    return shape
