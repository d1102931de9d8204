"""A plugin for topology spread constraints. Pinning a member to one node normally makes kube-scheduler's own check
pass, so this plugin is what enforces them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from abreast.api.affinity import Spread
from abreast.api.pod import Member, Pod
from abreast.api.selectors import selects
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Floats, Ints, Mask
from abreast.placement.plugin import MAX_SCORE, Limit, SpecFilter, scaled
from abreast.placement.plugins.node_rules import untolerated
from abreast.placement.residents import Standing
from abreast.placement.snapshot import Snapshot


@dataclass(frozen=True)
class Constraint:
    """One topology spread constraint of one pod."""

    rule: Spread
    namespace: str
    priority: int
    eligible: Mask  # the nodes whose pods and domains count
    self_match: bool  # whether the pod matches the constraint's own selector

    @property
    def counts_only_holds(self) -> bool:
        """With an empty selector, kube-scheduler counts no bound pods, but does count the pods nominated to a node."""
        return self.rule.selector == ()

    def counts(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and not pod.terminating and selects(self.rule.selector, pod.labels)

    def census(self, snapshot: Snapshot) -> Ints:
        key = ("spread", self.namespace, self.rule.selector)
        counts = snapshot.census(key, self.counts, [("namespace", self.namespace)], self.priority) * self.eligible
        if self.counts_only_holds:
            counts[Standing.NOMINATED] += counts[Standing.PROMISED]
            counts[: Standing.NOMINATED] = 0
        return counts

    def ceiling(self, snapshot: Snapshot, settled: Ints) -> int:
        """The most pods that a domain may have. `settled` counts the pods that are sure to be on each node."""
        domains = snapshot.nodes.domains(self.rule.key)[self.eligible]
        if np.count_nonzero(np.bincount(domains)) < self.rule.min_domains:
            return self.rule.max_skew
        return int(snapshot.nodes.per_domain(self.rule.key, settled)[self.eligible].min()) + self.rule.max_skew


def constraints(snapshot: Snapshot, pod: Member, *, required: bool = True) -> list[Constraint]:
    nodes, shape = snapshot.nodes, pod.shape
    rules = [rule for rule in shape.spreads if rule.required == required]
    found = []
    for rule in rules:
        eligible = np.all([nodes.domains(each.key) > 0 for each in rules], axis=0)
        if rule.honors_affinity:
            eligible &= nodes.selected(shape.node_selector) & nodes.matching(shape.node_terms)
        for _, carriers in untolerated(nodes, shape) if rule.honors_taints else ():
            eligible &= ~carriers
        found.append(Constraint(rule, pod.namespace, pod.priority, eligible, selects(rule.selector, pod.labels)))
    return found


class TopologySpread(SpecFilter):
    """Filters by the DoNotSchedule spread constraints, and scores by the ScheduleAnyway ones."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        applies = any(shape.spreads for shape in gang.shapes)
        return ClusterEvent.NODE | ClusterEvent.POD if applies else ClusterEvent.NONE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> list[Constraint] | None:
        return constraints(snapshot, pod) or None

    def filter(self, snapshot: Snapshot, pod: Member, state: list[Constraint]) -> Iterator[Limit]:
        for each in state:
            key, counts = each.rule.key, each.census(snapshot)
            labelled = snapshot.nodes.domains(key) > 0
            yield Limit(labelled, f"lack the label {key}")
            if snapshot.hypothetical and not each.counts(pod):
                continue
            ceiling = each.ceiling(snapshot, counts[Standing.BOUND] + counts[Standing.PLANNED])
            crowd = snapshot.nodes.per_domain(key, counts[: Standing.NOMINATED].sum(axis=0))
            allowed = crowd + each.self_match <= ceiling
            # A nominated pod counts only on its own node.
            for row in np.flatnonzero(counts[Standing.NOMINATED] * allowed):
                nominees = np.zeros_like(crowd)
                nominees[row] = counts[Standing.NOMINATED, row]
                with_them = each.ceiling(snapshot, counts[Standing.BOUND] + counts[Standing.PLANNED] + nominees)
                allowed[row] = crowd[row] + nominees[row] + each.self_match <= with_them
            yield Limit(
                allowed | ~labelled,
                f"would break its spread over {key} (maxSkew {each.rule.max_skew})",
                stepwise=each.counts(pod),
                liftable=any(map(each.counts, snapshot.peers)),
            )

    def pre_score(self, snapshot: Snapshot, pod: Member) -> list[Constraint] | None:
        return constraints(snapshot, pod, required=False) or None

    def score(self, snapshot: Snapshot, pod: Member, state: list[Constraint], feasible: Mask) -> Floats:
        nodes = snapshot.nodes
        rated = feasible & np.all([nodes.domains(each.rule.key) > 0 for each in state], axis=0)
        crowding = np.zeros(len(nodes))
        for each in state:
            # With more domains each holds fewer pods, so one pod weighs more.
            weight = np.log(np.count_nonzero(np.bincount(nodes.domains(each.rule.key)[rated])) + 2)
            crowding += weight * nodes.per_domain(
                each.rule.key, each.census(snapshot)[: Standing.NOMINATED].sum(axis=0)
            )
        return np.where(rated, MAX_SCORE - scaled(crowding, rated), 0) if rated.any() else np.zeros(len(nodes))

    def spreads(self, state: list[Constraint]) -> bool:
        return any(each.self_match for each in state)
