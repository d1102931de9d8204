"""A pod's shape: all in its spec that decides where it may run. Pods of one shape are placed in one pass."""

from dataclasses import dataclass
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

    def tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)

    @property
    def pinnable(self) -> bool:
        """A pin leaves one domain in view, so under minDomains a node would take only maxSkew members."""
        too_few = any(each.required and each.honors_affinity and each.min_domains > 1 for each in self.spreads)
        return not (self.unmodelled or too_few)


def parse_shape(pod: Raw, requests: Amounts, footprint: Footprint) -> Shape:
    meta, spec = pod["metadata"], pod["spec"]
    node_affinity = rules(spec, "nodeAffinity")
    terms = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()
    preferred = node_affinity.get(PREFERRED) or ()
    spreads = spec.get("topologySpreadConstraints") or ()
    labelled = (meta.get("labels") or {}).get(names.QOS_LABEL) == names.QOS_RECLAIMED
    guaranteed = pod.get("status", {}).get("qosClass") == "Guaranteed"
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
            reclaimed=labelled or has_reclaimed(requests),
            guaranteed=guaranteed,
            single_numa=guaranteed
            and (meta.get("annotations") or {}).get(names.NUMA_ANNOTATION) == names.SINGLE_NUMA_NODE,
            unmodelled="resource claims" if spec.get("resourceClaims") else None,
        )
    )


@lru_cache(maxsize=4096)
def _shared(shape: Shape) -> Shape:
    """Equal pods keep one copy between them, and the planner can then tell them apart by identity."""
    return shape
