"""Plugins for the rules that depend on the node alone: selectors, node affinity, taints, readiness and cordons."""

from collections.abc import Iterator

import numpy as np

from abreast.api.node import CORDON, NOT_READY, UNREACHABLE
from abreast.api.pod import Member
from abreast.api.selectors import Taint
from abreast.api.shape import Shape
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Floats, Ints, Mask, NodeTable
from abreast.placement.plugin import MAX_SCORE, Limit, SpecFilter
from abreast.placement.snapshot import Snapshot

OUT_OF_SERVICE = {
    CORDON.key: "are cordoned",
    NOT_READY.key: "are not ready",
    UNREACHABLE.key: "are not ready",
}


class NodeAffinity(SpecFilter):
    """Filters by the node selector and required node affinity, and scores by preferred node affinity."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.NODE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> list[Limit] | None:
        nodes, shape = snapshot.nodes, pod.shape
        limits = [
            Limit(nodes.accepting(each), f"lack the label {each.key}={each.values[0]}") for each in shape.node_selector
        ]
        if shape.node_terms:
            limits.append(Limit(nodes.matching(shape.node_terms), "don't match the node affinity"))
        return limits or None

    def filter(self, snapshot: Snapshot, pod: Member, state: list[Limit]) -> list[Limit]:
        return state

    def pre_score(self, snapshot: Snapshot, pod: Member) -> Ints | None:
        weights = [weight * snapshot.nodes.matching([term]) for weight, term in pod.shape.node_preferences]
        return np.sum(weights, axis=0) if weights else None

    def score(self, snapshot: Snapshot, pod: Member, state: Ints, feasible: Mask) -> Floats:
        return _of_highest(state, feasible)


class TaintToleration(SpecFilter):
    """Filters by taints, cordons and readiness, and scores nodes with untolerated PreferNoSchedule taints lower."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.NODE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> list[Limit] | None:
        barring = untolerated(snapshot.nodes, pod.shape)
        return [Limit(~mask, OUT_OF_SERVICE.get(t.key, f"have the taint {t.key}")) for t, mask in barring] or None

    def filter(self, snapshot: Snapshot, pod: Member, state: list[Limit]) -> list[Limit]:
        return state

    def pre_score(self, snapshot: Snapshot, pod: Member) -> Ints | None:
        masks = [mask for _, mask in untolerated(snapshot.nodes, pod.shape, soft=True)]
        return np.sum(masks, axis=0) if masks else None

    def score(self, snapshot: Snapshot, pod: Member, state: Ints, feasible: Mask) -> Floats:
        return MAX_SCORE - _of_highest(state, feasible)


def in_service(nodes: NodeTable) -> Mask:
    mask = nodes.everywhere()
    for taint, carriers in nodes.tainted.items():
        if taint.key in OUT_OF_SERVICE:
            mask &= ~carriers
    return mask


def untolerated(nodes: NodeTable, shape: Shape, *, soft: bool = False) -> Iterator[tuple[Taint, Mask]]:
    """Each hard taint (with `soft`, each PreferNoSchedule taint) that the shape doesn't tolerate, with its nodes."""
    for taint, carriers in (nodes.tainted_for_reclaimed if shape.reclaimed else nodes.tainted).items():
        if (taint.effect == "PreferNoSchedule") == soft and not shape.tolerates(taint):
            yield taint, carriers


def _of_highest(values: Ints, feasible: Mask) -> Floats:
    return np.floor(values * MAX_SCORE / max(int(values[feasible].max()), 1))
