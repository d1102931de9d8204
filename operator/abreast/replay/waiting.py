"""Tracks the waiting jobs of a replay, so that the planner is asked only about the few that might start."""

import heapq
from bisect import bisect_left

from abreast.placement.demand import Demand


class WaitingJobs:
    """The waiting gangs, in groups with the same signature. Each group is sorted by key, which is also oldest first."""

    def __init__(self) -> None:
        self._like: dict[str | None, list[Demand]] = {}

    def add(self, gang: Demand) -> None:
        """Add the gang, replacing any earlier version of it."""
        like, index = self._place(gang)
        like[index : index + (index < len(like) and like[index].key == gang.key)] = [gang]

    def remove(self, gang: Demand) -> None:
        like, index = self._place(gang)
        del like[index]

    def is_first(self, gang: Demand) -> bool:
        return self._place(gang)[1] == 0

    def candidates(self, resource: str, free: int, backfill_seconds: float) -> list[Demand]:
        """Choose the gangs to plan.

        From each group, take as many as fit in `free` plus one, and up to as many again that are short enough to
        backfill.
        """
        chosen = []
        for like in filter(None, self._like.values()):
            most = free // like[0].total[resource]
            chosen += like[: most + 1]
            if most and backfill_seconds > 0:
                short = (gang for gang in like[most + 1 :] if 0 < gang.spec.max_runtime_seconds <= backfill_seconds)
                chosen += heapq.nsmallest(most, short, key=lambda gang: gang.spec.max_runtime_seconds)
        return chosen

    def _place(self, gang: Demand) -> tuple[list[Demand], int]:
        like = self._like.setdefault(gang.signature, [])
        return like, bisect_left(like, gang.key, key=lambda each: each.key)
