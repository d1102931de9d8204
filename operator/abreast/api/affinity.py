"""Parses the rules that relate a pod to other pods: pod affinity terms and topology spread constraints."""

from collections.abc import Mapping
from typing import NamedTuple

from abreast.api.objects import Raw
from abreast.api.selectors import Selector, equalities, parse_selector, selects

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Namespaces = Mapping[str, Mapping[str, str]]
"""The labels of each namespace, by namespace name."""


class PodTerm(NamedTuple):
    """A pod affinity or anti-affinity term."""

    key: str  # the topologyKey: the node label whose values are the topology domains
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def covers(self, namespace: str, known: Namespaces) -> bool:
        return namespace in self.namespaces or selects(self.namespace_selector, known.get(namespace, {}))

    def matches(self, namespace: str, labels: Mapping[str, str], known: Namespaces) -> bool:
        return self.covers(namespace, known) and selects(self.selector, labels)


class Preference(NamedTuple):
    """A preferred pod affinity or anti-affinity term."""

    weight: int  # below zero for anti-affinity
    term: PodTerm


class Spread(NamedTuple):
    """A topology spread constraint."""

    key: str
    selector: Selector | None
    max_skew: int
    required: bool
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


def required_terms(spec: Raw, kind: str, namespace: str) -> tuple[PodTerm, ...]:
    """Return the pod's required terms of one `kind`, which is podAffinity or podAntiAffinity."""
    return tuple(_term(raw, namespace) for raw in rules(spec, kind).get(REQUIRED) or ())


def preferences(spec: Raw, namespace: str) -> tuple[Preference, ...]:
    return tuple(
        Preference(sign * raw["weight"], _term(raw["podAffinityTerm"], namespace))
        for kind, sign in (("podAffinity", 1), ("podAntiAffinity", -1))
        for raw in rules(spec, kind).get(PREFERRED) or ()
    )


def parse_spread(raw: Raw, labels: Mapping[str, str]) -> Spread:
    selector = parse_selector(raw.get("labelSelector"))
    if selector is not None:  # before 1.34 the API server leaves merging matchLabelKeys to the scheduler
        selector += equalities({key: labels[key] for key in raw.get("matchLabelKeys") or () if key in labels})
    return Spread(
        key=raw["topologyKey"],
        selector=selector,
        max_skew=raw["maxSkew"],
        required=raw["whenUnsatisfiable"] == "DoNotSchedule",
        min_domains=raw.get("minDomains") or 1,
        honors_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )


def rules(spec: Raw, kind: str) -> Raw:
    return (spec.get("affinity") or {}).get(kind) or {}


def _term(raw: Raw, namespace: str) -> PodTerm:
    """The API server has already merged matchLabelKeys and mismatchLabelKeys into the selector."""
    namespace_selector = parse_selector(raw.get("namespaceSelector"))
    named = raw.get("namespaces") or ([namespace] if namespace_selector is None else [])
    return PodTerm(raw["topologyKey"], parse_selector(raw.get("labelSelector")), frozenset(named), namespace_selector)
