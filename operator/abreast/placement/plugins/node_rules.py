"""Filters that depend on the node alone: readiness, cordons, taints, selectors and node affinity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abreast.api.node import CORDON, NOT_READY, UNREACHABLE
from abreast.api.selectors import NodeTerm
from abreast.api.shape import Shape
from abreast.placement.nodes import Mask, NodeTable

_STATES = {CORDON.key: "cordoned", NOT_READY.key: "not ready", UNREACHABLE.key: "not ready"}


class Exclusion(NamedTuple):
    """Nodes that a rule keeps a pod from, and the words for one such node and for several."""

    nodes: Mask
    singular: str
    plural: str


def exclusions(nodes: NodeTable, shape: Shape) -> Iterator[Exclusion]:
    for requirement in shape.node_selector:
        label = f"the label {requirement.key}={requirement.values[0]}"
        yield Exclusion(~nodes.accepting(requirement), f"lacks {label}", f"lack {label}")
    if shape.node_terms:
        matched = np.any([_matching(nodes, term) for term in shape.node_terms], axis=0)
        yield Exclusion(~matched, "doesn't match the node affinity", "don't match the node affinity")
    for taint, carriers in nodes.tainted.items():
        if taint.effect == "PreferNoSchedule" or shape.tolerates(taint):
            continue
        if state := _STATES.get(taint.key):
            yield Exclusion(carriers, f"is {state}", f"are {state}")
        else:
            yield Exclusion(carriers, f"has the taint {taint.key}", f"have the taint {taint.key}")


def _matching(nodes: NodeTable, term: NodeTerm) -> Mask:
    mask = nodes.selected(term.labels) & (term != NodeTerm())
    for requirement in term.fields:  # the API allows only metadata.name here, with In or NotIn
        mask &= nodes.named(requirement.values) == (requirement.operator == "In")
    return mask
