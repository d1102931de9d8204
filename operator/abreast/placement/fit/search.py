"""Searches for a placement that the greedy pass has missed. The budget is in steps and not in time, so the result is
the same on any machine.
"""

import contextlib
from collections.abc import Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.placement.fit import greedy
from abreast.placement.fit.packing import OutOfStepsError, pack
from abreast.placement.fit.placer import Placer
from abreast.placement.fit.supply import Supply
from abreast.placement.nodes import Mask

_MAX_DEPTH = 200


def search(placer: Placer, members: Sequence[Member], within: Mask) -> bool:
    """Places all the members and returns `True`, proves that they don't fit, or raises `OutOfStepsError`."""
    supply, mark = Supply(placer, members), placer.mark()
    if not supply.may_fit(within):
        return False
    # Packing considers only resources and each shape's own limits. So its failure is final, but its solution must be
    # checked with the filters.
    with contextlib.suppress(OutOfStepsError):
        nodes = _packed(placer, supply, within)
        if nodes is None:
            return False
        if not greedy.keep(placer, members, nodes):
            return True
        placer.undo(mark)
    if len(members) > _MAX_DEPTH:
        raise OutOfStepsError
    try:
        return _Backtracking(placer, within).place(supply.batches, frozenset())
    except OutOfStepsError:
        placer.undo(mark)
        raise


def _packed(placer: Placer, supply: Supply, within: Mask) -> dict[str, str] | None:
    nodes, batches = placer.nodes, supply.batches
    slots = np.array(supply.slots).T
    usable = within & slots.any(axis=1)
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((-placer.scores(batches[0][0], usable)[0][rows], placer.avoided[rows]))]
    names = sorted({name for batch in batches for name, _ in batch[0].requests})
    priority = max(batch[0].priority for batch in batches)
    counts = pack(
        np.array([placer.snapshot.free(name, priority)[rows] for name in names]).T,
        slots[rows],
        np.array([[dict(batch[0].requests).get(name, 0) for name in names] for batch in batches]),
        list(map(len, batches)),
        lambda steps: placer.spend(steps / max(len(nodes) / 1000, 1)),
    )
    if counts is None:
        return None
    return {
        pod.uid: nodes.names[row]
        for batch, column in zip(batches, counts.T, strict=True)
        for pod, row in zip(batch, np.repeat(rows, column).tolist(), strict=True)
    }


class _Backtracking:
    """Places one member at a time with every filter, for members tied by pod affinity, anti-affinity or spread."""

    def __init__(self, placer: Placer, within: Mask) -> None:
        self._placer, self._within = placer, within
        self._dead_ends: set[frozenset[tuple[int, int, int]]] = set()

    def place(self, batches: list[list[Member]], path: frozenset[tuple[int, int, int]]) -> bool:
        """Places the members in `batches`, or returns `False`.

        `path` has a (batch, row, repeat) for each member so far. It is a set, so that the same placements in another
        order count as the same state.
        """
        placer = self._placer
        left = [pod for batch in batches for pod in batch]
        if not left:
            return True
        if path in self._dead_ends:
            return False
        if not placer.spend(2 * sum(map(bool, batches))):
            raise OutOfStepsError
        if Supply(placer, left).may_fit(self._within):
            fits = {index: placer.fit(batch[0], self._within) for index, batch in enumerate(batches) if batch}
            order = sorted(fits, key=lambda index: int(fits[index].room.sum()) / len(batches[index]))
            # The order matters only if placing one member can make a node feasible for another.
            order_matters = any(limit.liftable for fit in fits.values() for limit in fit.limits)
            mark = placer.mark()
            for index in order if order_matters else order[:1]:
                pod, room = batches[index][0], fits[index].room
                rest = [batch[1:] if at == index else batch for at, batch in enumerate(batches)]
                for row in greedy.ranked(placer, pod, room)[0].tolist() if room.any() else ():
                    placer.put([pod], [row])
                    if self.place(rest, path | {(index, row, sum(step[:2] == (index, row) for step in path))}):
                        return True
                    placer.undo(mark)
        self._dead_ends.add(path)
        return False
