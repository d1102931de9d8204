"""The slim records of a namespace and its rules: ResourceQuotas and PodDisruptionBudgets."""

from collections.abc import Mapping
from dataclasses import dataclass

from abreast.api.objects import Raw, Record, identity
from abreast.api.selectors import Selector, parse_selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace(Record):
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota(Record):
    hard: Mapping[str, str]
    used: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget(Record):
    selector: Selector | None
    allowed: int


def parse_namespace(raw: Raw) -> Namespace:
    return Namespace(**identity(raw), labels=raw["metadata"].get("labels") or {})


def parse_quota(raw: Raw) -> Quota:
    status = raw.get("status", {})
    return Quota(**identity(raw), hard=status.get("hard") or {}, used=status.get("used") or {})


def parse_budget(raw: Raw) -> Budget:
    status = raw.get("status", {})
    # Like the eviction API, trust no count that predates the spec.
    current = status.get("observedGeneration", 0) >= raw["metadata"].get("generation", 0)
    return Budget(
        **identity(raw),
        selector=parse_selector(raw.get("spec", {}).get("selector")),
        allowed=status.get("disruptionsAllowed", 0) if current else 0,
    )
