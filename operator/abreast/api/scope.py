"""Names a resource within a *scope*: a set of nodes that is shared out by itself.

A scope is a flavor, or the nodes that a Queue selects by labels or by a list of flavors. A pod on such a node is
charged twice: under `nvidia.com/gpu`, and under `nvidia.com/gpu (flavor h100)`. So limits and shares need no other code
for a scope than for a total.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

N = TypeVar("N", int, float)

_BY_LABELS = "nodes with "


def flavor_scope(flavor: str) -> str:
    return f"flavor {flavor}" if flavor else "no flavor"


def selector_scope(labels: Iterable[tuple[str, str]]) -> str:
    return _BY_LABELS + ",".join(f"{key}={value}" for key, value in sorted(labels))


def flavors_scope(flavors: Iterable[str]) -> str:
    return f"{_BY_LABELS}the flavor {' or '.join(flavors)}"


def is_by_selector(name: str) -> bool:
    return scope_of(name).startswith(_BY_LABELS)


def scoped(resource: str, scope: str) -> str:
    return f"{resource} ({scope})" if scope else resource


@lru_cache(maxsize=4096)
def resource_of(name: str) -> str:
    return name.partition(" ")[0]


@lru_cache(maxsize=4096)
def scope_of(name: str) -> str:
    """Returns "" for a total."""
    return name.partition(" (")[2][:-1]


def into(scope: str, amounts: Mapping[str, N]) -> dict[str, N]:
    return {scoped(name, scope): amount for name, amount in amounts.items()}


def within(scope: str, amounts: Mapping[str, N]) -> dict[str, N]:
    """Returns the amounts that are of this scope, under their resources' own names. The scope "" gives the totals."""
    return {resource_of(name): amount for name, amount in amounts.items() if scope_of(name) == scope}
