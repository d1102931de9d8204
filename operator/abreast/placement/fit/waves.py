"""Decides which members can be released to kube-scheduler together, as one wave.

kube-scheduler checks each pod against the bound pods, in an order that we don't choose, and a member that it rejects
loses its nominated node. So a wave is the longest prefix of the plan that is safe to bind in any order.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.placement.fit.placer import Kind, Placer
from abreast.placement.plugins import pod_affinity
from abreast.placement.plugins.provisioning import awaits_consumer
from abreast.placement.plugins.spread import Constraint, constraints
from abreast.placement.residents import Standing


def first_wave(placer: Placer, sequence: Sequence[tuple[Member, int]]) -> tuple[frozenset[str], frozenset[str]]:
    """The UIDs to release now, and the UIDs of later members whose nomination would block this wave."""
    everyone = frozenset(pod.uid for pod, _ in sequence)
    if all(pod.direct for pod, _ in sequence):  # Abreast binds these itself, so kube-scheduler checks nothing
        return everyone, frozenset()
    on_their_way = [pod for pod in placer.demand.placed if not pod.node]
    kinds = {placer.kind_of[pod.uid] for pod, _ in sequence}
    pods = [*(kind.pod for kind in kinds), *on_their_way]
    spreading = any(
        _is_checked(pod, rule.honors_affinity) for pod in pods for rule in pod.shape.spreads if rule.required
    )
    claims = Counter(
        claim.key
        for pod in (*on_their_way, *(pod for pod, _ in sequence))
        if pod.footprint.claims
        for claim in awaits_consumer(placer.snapshot.storage, pod)
    )
    if not spreading and not any(pod.shape.attracts for pod in pods) and max(claims.values(), default=0) < 2:
        return everyone, frozenset()

    wave = _Wave(placer, kinds)
    for pod, row in () if on_their_way else sequence:
        if not wave.take(pod, row):
            break
    # kube-scheduler counts a nominated member toward the spread on its node. A placeholder pod can hold the capacity
    # instead, since it lacks the member's labels.
    return frozenset(wave.uids), everyone - set(wave.uids) if spreading else frozenset()


def _is_checked(pod: Member, honors_affinity: bool) -> bool:
    """Whether kube-scheduler's check of a spread constraint can fail for this pod.

    Pinning a pod to one node hides all others from a constraint that honours node affinity, so that always passes.
    """
    return not (honors_affinity and pod.shape.pinnable)


class _Wave:
    def __init__(self, placer: Placer, kinds: set[Kind]) -> None:
        self._placer, self._snapshot = placer, placer.snapshot
        self.uids: list[str] = []
        self._closed = False
        self._claims: set[Key] = set()
        self._spreads = {
            kind: [
                _Skew(placer, each)
                for each in constraints(self._snapshot, kind.pod)
                if _is_checked(kind.pod, each.rule.honors_affinity)
            ]
            for kind in kinds
        }

    def take(self, pod: Member, row: int) -> bool:
        """Adds the member to the wave if that is safe.

        The first member is always added: the plan has checked it against the bound pods alone.
        """
        claims = {claim.key for claim in awaits_consumer(self._snapshot.storage, pod)}
        own = self._spreads[self._placer.kind_of[pod.uid]]
        skews = [skew for each in self._spreads.values() for skew in each]
        balanced = [skew.add(pod, row, is_own=skew in own) for skew in skews]
        has_target = self._has_target(pod, row)
        if self.uids and (self._closed or not has_target or not all(balanced) or claims & self._claims):
            return False
        self._closed = not has_target  # no bound pod satisfies its affinity, so it must be bound before any other
        self._claims |= claims
        self.uids.append(pod.uid)
        return True

    def _has_target(self, pod: Member, row: int) -> bool:
        """Whether pods that are already bound satisfy the member's required pod affinity on this node."""
        terms = pod.shape.attracts
        if not terms:
            return True
        bound = pod_affinity.census(self._snapshot, terms, pod.priority)[Standing.BOUND]
        return bool(pod_affinity.beside(self._snapshot, terms, bound)[row])


class _Skew:
    """Checks one spread constraint in the worst order, where each pod with it is bound last in its domain."""

    def __init__(self, placer: Placer, constraint: Constraint) -> None:
        counts = constraint.census(placer.snapshot)
        self._constraint, self._domains = constraint, placer.nodes.domains(constraint.rule.key)
        if constraint.counts_only_holds:
            self._domains = np.arange(len(placer.nodes))
        self._ceiling = constraint.ceiling(placer.snapshot, counts[Standing.BOUND])
        self._before = placer.nodes.per_domain(constraint.rule.key, counts[Standing.BOUND] + counts[Standing.PROMISED])
        self._nominees = counts[Standing.NOMINATED]
        self._added: Counter[int] = Counter()
        self._allowed: dict[int, int] = {}  # how many may be added to each domain that has a pod with the rule

    def add(self, pod: Member, row: int, *, is_own: bool) -> bool:
        domain, counted = (
            int(self._domains[row]),
            self._constraint.counts(pod) and self._constraint.eligible[row],
        )
        self._added[domain] += bool(counted)
        if is_own:
            allowed = (
                self._ceiling
                - int(self._before[row] + self._nominees[row])
                - (self._constraint.self_match and not counted)
            )
            self._allowed[domain] = min(allowed, self._allowed.get(domain, allowed))
        return domain not in self._allowed or self._added[domain] <= self._allowed[domain]
