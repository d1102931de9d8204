"""Parses a pod's shape: everything in its spec that decides where it can run.

Pods with the same shape are interchangeable, so the planner places them in one pass.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from abreast.api import names
from abreast.api.affinity import PREFERRED, REQUIRED, PodTerm, Spread, parse_spread, required_terms, rules
from abreast.api.footprint import Footprint
from abreast.api.objects import Raw, containers_of
from abreast.api.quantity import Amounts, has_reclaimed
from abreast.api.resource_claim import WantedClaim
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
    """A pod's requests and scheduling constraints."""

    requests: Amounts
    footprint: Footprint
    node_selector: Selector = ()
    node_terms: tuple[NodeTerm, ...] = ()  # a node must match one of them, if there are any
    node_preferences: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    attracts: tuple[PodTerm, ...] = ()  # required pod affinity terms
    spreads: tuple[Spread, ...] = ()
    images: tuple[str, ...] = ()
    reclaimed: bool = False  # the pod runs on reclaimed (idle) capacity
    guaranteed: bool = False  # the pod's QoS class is Guaranteed
    single_numa: bool = False  # the pod must fit in one NUMA zone
    unmodelled: str | None = None  # describes a constraint that only kube-scheduler can check, if there is one
    movable: bool = False  # a long-running service's pod, which an autoscaler must be able to move to another node
    claims: tuple[WantedClaim, ...] = ()  # filled in by the cache, which has the claims and their templates
    claim_problem: str | None = None  # such as "needs the ResourceClaim a, which does not exist"
    flavor: str | None = None  # set by the planner while it tries the member in a flavor

    def tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)

    @property
    def pinnable(self) -> bool:
        """Whether the pod may be pinned, that is, given a required node affinity to its planned node on release."""
        return not (self.unmodelled or self.movable or self.counts_domains)

    @property
    def counts_domains(self) -> bool:
        """Whether a required spread constraint depends on minDomains, which rules out pinning.

        A pinned pod has only one eligible domain, so under minDomains a node would accept only maxSkew members.
        """
        return any(each.required and each.honors_affinity and each.min_domains > 1 for each in self.spreads)


def unmodelled_in(spec: Raw) -> str | None:
    """Describe a feature of the pod spec that the planner can't evaluate, or return `None`."""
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
    return interned(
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
            # kube-scheduler does not know a QoSNodeResource's taints and NUMA zones, so only pinning enforces them.
            movable=lone_service and not (reclaimed or single_numa),
        )
    )


@lru_cache(maxsize=4096)
def interned(shape: Shape) -> Shape:
    """Intern the shape, so that equal pods share one object and the planner can compare shapes by identity."""
    return shape
