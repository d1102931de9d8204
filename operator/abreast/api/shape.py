"""A pod's shape: all that decides where it may run. Pods of one shape are placed in one pass."""

from dataclasses import dataclass

from abreast.api.objects import Raw
from abreast.api.quantity import Amounts
from abreast.api.selectors import (
    NodeTerm,
    Selector,
    Taint,
    Toleration,
    equalities,
    parse_node_term,
    parse_toleration,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True, slots=True)
class Shape:
    requests: Amounts
    node_selector: Selector = ()
    node_terms: tuple[NodeTerm, ...] = ()  # a node must match one of them, if there are any
    tolerations: tuple[Toleration, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)


def parse_shape(spec: Raw, requests: Amounts) -> Shape:
    node_affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (node_affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()
    return Shape(
        requests=requests,
        node_selector=equalities(spec.get("nodeSelector")),
        node_terms=tuple(map(parse_node_term, terms)),
        tolerations=tuple(map(parse_toleration, spec.get("tolerations") or ())),
    )
