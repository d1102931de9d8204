"""Divides one resource among the queues, level by level, by their weights and within their bounds."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

from abreast.placement.queues.tree import ROOT, Contenders, QueueTree


def divide(
    tree: QueueTree, resource: str, total: float, wanted: Callable[[str, str], float], overuse: Mapping[str, float]
) -> Iterator[tuple[str, float]]:
    """Yields each queue with its part. A queue's weight is halved for each unit of its `overuse`."""
    pending = [(ROOT, total, total)]
    while pending:
        parent, amount, ceiling = pending.pop()
        children = tree.contenders(parent, resource)
        asked = tuple(wanted(each.name, resource) if each.stated is None else each.stated for each in children.terms)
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
    spare = max(ceiling - sum(each.floor for each in terms), 0)
    ceilings = [min(each.limit, spare + each.floor) for each in terms]
    highs = [min(max(wish, each.floor), most) for each, wish, most in zip(terms, asked, ceilings, strict=True)]
    if sum(highs) <= amount:
        return [round(float(each), 6) for each in highs], ceilings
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
