"""Divides one resource among the queues, level by level, by their weights and within their bounds."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from abreast.placement.queues.tree import ROOT, Contenders, QueueTree

Wanted = Callable[[list[str], str], list[float]]
"""How much each of these queues wants of a resource."""


def divide(
    tree: QueueTree, resource: str, total: float, wanted: Wanted, overuse: Mapping[str, float]
) -> Iterator[tuple[str, float]]:
    """Yields each queue with its part. A queue's weight is halved for each unit of its `overuse`."""
    pending = [(ROOT, total, total)]
    while pending:
        parent, amount, ceiling = pending.pop()
        children = tree.contenders(parent, resource)
        asked = tuple(wanted(children.names, resource))
        if children.does_any_state_it:
            pairs = zip(children.terms, asked, strict=True)
            asked = tuple(wish if each.stated is None else each.stated for each, wish in pairs)
        halvings = tuple(min(overuse.get(name, 0), 30) for name in children.names) if overuse else ()
        parts, ceilings = _among(children, amount, ceiling, asked, halvings)
        yield from zip(children.names, parts, strict=True)
        pending += ((children.names[at], parts[at], ceilings[at]) for at in children.parents)


@lru_cache(maxsize=1024)  # between two plans, most resources' totals stay as they were
def _among(
    children: Contenders, amount: float, ceiling: float, asked: tuple[float, ...], halvings: tuple[float, ...]
) -> tuple[list[float], list[float]]:
    """Each child's part, and the most that it could have."""
    terms = children.terms
    floors, limits = children.bounds
    most = np.minimum(limits, max(ceiling - floors.sum(), 0) + floors)
    ceilings, highs = most.tolist(), np.minimum(np.maximum(np.array(asked, dtype=np.float64), floors), most).tolist()
    if sum(highs) <= amount:
        return [each if each.is_integer() else round(each, 6) for each in highs], ceilings
    lows = [min(each.floor, high) if each.stated is None else high for each, high in zip(terms, highs, strict=True)]
    weights = [each.weight / 2**times for each, times in zip(terms, halvings or [0] * len(terms), strict=True)]
    return _by_weight(amount, list(zip(weights, lows, highs, strict=True))), ceilings


def _by_weight(amount: float, bounds: Sequence[tuple[float, float, float]]) -> list[float]:
    """Divides `amount` by water-filling, given each queue's weight, least and most.

    Each queue gets its weight times a common level, clamped to its bounds. The level rises until `amount` is used up.
    """

    def at(level: float) -> list[float]:
        return [min(max(level * weight, low), high) for weight, low, high in bounds]

    levels = sorted({0.0, *(edge / weight for weight, *edges in bounds for edge in edges)})
    first = min(bisect_left(levels, amount, key=lambda level: sum(at(level))), len(levels) - 1)
    level, below = levels[first], levels[max(first - 1, 0)]
    reached, before = sum(at(level)), sum(at(below))
    if reached >= amount and reached > before:  # between two bounds the sum is a straight line
        level = below + (level - below) * (amount - before) / (reached - before)
    return [round(part, 6) for part in at(level)]
