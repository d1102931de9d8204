"""A plugin for pod affinity and anti-affinity. It checks a pod's terms against other pods, and theirs against
the pod.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from abreast.api.affinity import PodTerm, Preference
from abreast.api.pod import Member, Pod
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Floats, Ints, Mask
from abreast.placement.plugin import UNLIMITED, Limit, Plugin, scaled
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot


class _Wishes(NamedTuple):
    theirs: list[Preference]  # other pods' preferences that match this pod
    repels_itself: bool


class _Repelling:
    """Counts the pods with required anti-affinity that the present plan has placed."""

    added = 0

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        self.added += sign * bool(resident.pod.footprint.repels)


class PodAffinity(Plugin):
    """Filters by required pod affinity and anti-affinity, and scores by the preferred terms."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        has_terms = any(shape.attracts or shape.footprint.repels for shape in gang.shapes)
        pods = ClusterEvent.POD if has_terms else ClusterEvent.ANTI_AFFINITY
        return pods | ClusterEvent.NODE | ClusterEvent.NAMESPACE

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable | None:
        """While any pod has required anti-affinity the members' labels matter, so gangs can't share an answer."""
        is_any = any(snapshot.residents.values("repels")) or snapshot.view("repelling", _Repelling, ()).added
        return None if is_any else ()

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> list[PodTerm] | None:
        """Returns the other pods' anti-affinity terms that match this pod."""
        others = (term for each in (*snapshot.newcomers(), *snapshot.peers) for term in each.footprint.repels)
        terms = dict.fromkeys((*snapshot.residents.values("repels"), *others))
        against = [term for term in terms if matches(snapshot, (term,), pod)]
        return against if against or pod.shape.attracts or pod.footprint.repels else None

    def filter(self, snapshot: Snapshot, pod: Member, state: list[PodTerm]) -> Iterator[Limit]:
        # An emptied cluster lacks the pods that the affinity needs.
        if pod.shape.attracts and not snapshot.hypothetical:
            yield _attraction(snapshot, pod)
        avoided = {
            term: _clear(snapshot, term.key, census(snapshot, (term,), pod.priority)) for term in pod.footprint.repels
        }
        for term, clear in avoided.items():
            yield _repulsion(snapshot, pod, term, clear)
        for term in state:
            clear = _clear(snapshot, term.key, _holders(snapshot, "repels", term, pod.priority))
            # Mutual anti-affinity has already been reported above.
            yield Limit(
                clear | ~avoided[term] if term in avoided else clear,
                "have a pod whose anti-affinity repels it",
            )

    def pre_score(self, snapshot: Snapshot, pod: Member) -> _Wishes | None:
        others = (wish for each in (*snapshot.newcomers(), *snapshot.peers) for wish in each.footprint.preferences)
        wishes = dict.fromkeys((*snapshot.residents.values("prefers"), *others))
        theirs = [wish for wish in wishes if matches(snapshot, (wish.term,), pod)]
        repels_itself = any(wish.weight < 0 and wish in theirs for wish in pod.footprint.preferences)
        return _Wishes(theirs, repels_itself) if theirs or pod.footprint.preferences else None

    def score(self, snapshot: Snapshot, pod: Member, state: _Wishes, feasible: Mask) -> Floats:
        counted = [(wish, census(snapshot, (wish.term,), pod.priority)) for wish in pod.footprint.preferences]
        counted += [(wish, _holders(snapshot, "prefers", wish, pod.priority)) for wish in state.theirs]
        weighed = [
            wish.weight * snapshot.nodes.per_domain(wish.term.key, counts[: Standing.NOMINATED].sum(axis=0))
            for wish, counts in counted
        ]
        return scaled(np.sum(weighed, axis=0), feasible)

    def spreads(self, state: _Wishes) -> bool:
        return state.repels_itself


def matches(snapshot: Snapshot, terms: tuple[PodTerm, ...], pod: Pod) -> bool:
    return all(term.matches(pod.namespace, pod.labels, snapshot.namespaces) for term in terms)


def census(snapshot: Snapshot, terms: tuple[PodTerm, ...], priority: int) -> Ints:
    """Counts the pods that match all of the terms, by `Standing` and node."""
    namespaces = snapshot.residents.values("namespace")
    tags = (("namespace", name) for name in namespaces if terms[0].covers(name, snapshot.namespaces))
    return snapshot.census(("matches", terms), lambda pod: matches(snapshot, terms, pod), tags, priority)


def beside(snapshot: Snapshot, terms: tuple[PodTerm, ...], counts: Ints) -> Mask:
    """The nodes that share each term's domain with one of the counted pods."""
    near: Mask = np.all([snapshot.nodes.per_domain(term.key, counts) > 0 for term in terms], axis=0)
    return near


def _attraction(snapshot: Snapshot, pod: Member) -> Limit:
    terms, nodes = pod.shape.attracts, snapshot.nodes
    counts = census(snapshot, terms, pod.priority)
    labelled = np.array([nodes.domains(term.key) > 0 for term in terms])
    settled = counts[Standing.BOUND] + counts[Standing.PLANNED]
    reason = "have no pod that its affinity asks for"
    if settled[labelled.any(axis=0)].any() or not matches(snapshot, terms, pod):
        liftable = any(matches(snapshot, terms, peer) and peer.shape.attracts != terms for peer in snapshot.peers)
        return Limit(beside(snapshot, terms, settled), reason, liftable=liftable)
    # The first of a group of pods with affinity for each other may go anywhere, unless another of them already has a
    # node reserved and may be bound first.
    promised = counts[Standing.PROMISED]
    allowed = beside(snapshot, terms, promised) if promised[labelled.any(axis=0)].any() else labelled.min(axis=0)
    return Limit(allowed, reason, stepwise=True, liftable=True)


def _repulsion(snapshot: Snapshot, pod: Member, term: PodTerm, clear: Mask) -> Limit:
    reason = "have a pod that its anti-affinity avoids"
    if not matches(snapshot, (term,), pod):
        return Limit(clear, reason)
    codes, domains = snapshot.nodes.label(term.key)
    if len(codes) - 1 == np.count_nonzero(domains):  # each domain is one node, so all members can be placed in one pass
        return Limit(np.where(domains > 0, clear, UNLIMITED), reason)
    return Limit(clear, reason, stepwise=True, one_in_each=domains)


def _clear(snapshot: Snapshot, key: str, counts: Ints) -> Mask:
    """The nodes with none of the counted pods in their domain."""
    nearby = snapshot.nodes.per_domain(key, counts[: Standing.NOMINATED].sum(axis=0))
    clear: Mask = nearby + counts[Standing.NOMINATED] * (snapshot.nodes.domains(key) > 0) == 0
    return clear


def _holders(snapshot: Snapshot, tag: str, rule: PodTerm | Preference, priority: int) -> Ints:
    """Counts the pods that have this anti-affinity term or preference, by `Standing` and node."""

    def has_rule(pod: Pod) -> bool:
        return rule in pod.footprint.repels or rule in pod.footprint.preferences

    return snapshot.census((tag, rule), has_rule, [(tag, rule)], priority)
