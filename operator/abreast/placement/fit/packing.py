"""Packs a few pod shapes onto nodes exactly, by resources alone, with dynamic programming over the nodes.

The table has an axis for each shape but the last. After each node, a cell holds the most pods of the last shape that
fit alongside at least that many of each other shape. The cost grows with the product of the counts, and only linearly
with the nodes.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from abreast.placement.nodes import Ints

_CELLS_PER_STEP = 40_000
_CELLS_PER_CALL = 1500  # the fixed overhead of a NumPy call, in cells
_MAX_CELLS = 2**18
_MAX_SHAPES = 16
_IMPOSSIBLE = -(2**30)

Pattern = tuple[int, ...]


class OutOfStepsError(Exception):
    """The search budget ran out, or the problem is too large, so whether the members fit is unknown."""


def pack(free: Ints, slots: Ints, requests: Ints, counts: list[int], spend: Callable[[float], bool]) -> Ints | None:
    """How many of each shape go on each node, or `None` if no way exists.

    `free` is by node and resource, `slots` by node and shape, and `requests` by shape and resource.
    Earlier nodes are preferred.
    """
    order = np.argsort(counts)  # the largest count needs no axis
    slots, requests, counts = slots[:, order], requests[order], sorted(counts)
    shape = tuple(count + 1 for count in counts[:-1])
    if math.prod(shape) > _MAX_CELLS or len(counts) > _MAX_SHAPES:
        raise OutOfStepsError

    def charge(cells: float) -> None:
        if not spend(cells / _CELLS_PER_STEP):
            raise OutOfStepsError

    table = np.full(shape, _IMPOSSIBLE, dtype=np.int32)
    table[(0,) * len(shape)] = 0
    history: list[tuple[np.ndarray, list[Pattern]]] = []
    known: dict[bytes, list[Pattern]] = {}
    for node_free, node_room in zip(free, slots, strict=True):
        key = node_free.tobytes() + node_room.tobytes()
        if key not in known:
            known[key] = _patterns(node_free, np.minimum(node_room, counts), requests, charge)
        charge(len(known[key]) * (table.size + _CELLS_PER_CALL))
        history.append((table, known[key]))
        table = _advance(table, known[key])
        if table[tuple(counts[:-1])] >= counts[-1]:
            result = np.zeros_like(slots)
            result[: len(history), order] = list(_trace(history, counts))[::-1]
            return result
    return None


def _patterns(free: Ints, room: Ints, requests: Ints, charge: Callable[[float], None]) -> list[Pattern]:
    """The maximal ways to fill one node: counts of each shape to which no further pod can be added."""
    sides = (room[:-1] + 1).tolist()
    charge(math.prod(sides) * len(free) * 4 + _CELLS_PER_CALL * 10)
    heads = np.indices(sides).reshape(len(sides), math.prod(sides)).T
    left = free - heads @ requests[:-1]
    heads, left = (each[(left >= 0).all(axis=1)] for each in (heads, left))
    asked = requests[-1] > 0
    tails = (left[:, asked] // requests[-1][asked]).min(axis=1, initial=room[-1])
    patterns, left = np.column_stack([heads, tails]), left - tails[:, None] * requests[-1]
    improvable = ((left[:, None, :] >= requests).all(axis=2) & (patterns < room)).any(axis=1)
    return [tuple(each) for each in patterns[~improvable].tolist()]


def _advance(table: np.ndarray, patterns: list[Pattern]) -> np.ndarray:
    """The table after one more node. Edge padding at the front makes a negative count read as zero."""
    if not table.ndim:
        return np.array(table + patterns[0][0])
    pads = [max(each[axis] for each in patterns) for axis in range(table.ndim)]
    padded, result = np.pad(table, [(pad, 0) for pad in pads], mode="edge"), table.copy()
    for pattern in patterns:
        window = tuple(slice(pad - n, pad - n + side) for pad, n, side in zip(pads, pattern, table.shape, strict=False))
        np.maximum(result, padded[window] + pattern[-1], out=result)
    return result


def _trace(history: list[tuple[np.ndarray, list[Pattern]]], counts: list[int]) -> Iterator[list[int]]:
    """Yields what each node takes, last node first. A node takes nothing if the earlier nodes are enough."""
    for table, patterns in reversed(history):
        for pattern in [(0,) * len(counts), *patterns]:
            rest = [max(count - n, 0) for count, n in zip(counts, pattern, strict=True)]
            if table[tuple(rest[:-1])] >= rest[-1]:
                yield [count - after for count, after in zip(counts, rest, strict=True)]
                counts = rest
                break
