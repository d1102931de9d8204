"""Parses and evaluates label selectors, node selector terms, taints and tolerations."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from abreast.api.objects import Raw

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # in a taint's value, 07 does not count as a number


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value passes. `None` stands for a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                return _compares(value, self.operator, self.values[0], _INTEGER)
        return False


def _compares(value: str, operator: str, bound: str, syntax: re.Pattern[str]) -> bool:
    if not (syntax.fullmatch(value) and syntax.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


Selector = tuple[Requirement, ...]
"""Requirements that must all hold. The empty selector matches everything."""


def parse_requirements(raws: Iterable[Raw] | None) -> Selector:
    return tuple(Requirement(r["key"], r["operator"], tuple(r.get("values") or ())) for r in raws or ())


def requirements_to_raw(selector: Selector) -> list[Raw]:
    return [{"key": each.key, "operator": each.operator, "values": list(each.values)} for each in selector]


def equalities(labels: Mapping[str, str] | None) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted((labels or {}).items()))


def parse_selector(raw: Raw | None) -> Selector | None:
    """An absent label selector matches nothing, unlike an empty one."""
    if raw is None:
        return None
    return equalities(raw.get("matchLabels")) + parse_requirements(raw.get("matchExpressions"))


def selects(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(each.accepts(labels.get(each.key)) for each in selector)


class NodeTerm(NamedTuple):
    """One of a node affinity's nodeSelectorTerms, which are alternatives. An empty term matches no node."""

    labels: Selector = ()
    fields: Selector = ()


def parse_node_term(raw: Raw) -> NodeTerm:
    return NodeTerm(parse_requirements(raw.get("matchExpressions")), parse_requirements(raw.get("matchFields")))


def node_terms_to_raw(terms: Iterable[NodeTerm]) -> list[Raw]:
    return [
        {"matchExpressions": requirements_to_raw(each.labels), "matchFields": requirements_to_raw(each.fields)}
        for each in terms
    ]


class Taint(NamedTuple):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(taint.value, self.operator, self.value, _PLAIN_INTEGER)
        return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)


def parse_toleration(raw: Raw) -> Toleration:
    return Toleration(raw.get("key", ""), raw.get("operator") or "Equal", raw.get("value", ""), raw.get("effect", ""))
