"""Tracks the waiting gangs of a timeline, so that the planner is asked only about the few that might start."""

import heapq
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime

from abreast.api.objects import Key
from abreast.api.queue import QueueSpec
from abreast.placement.demand import Demand
from abreast.placement.pending.plan import Plan
from abreast.placement.pending.unschedulable import QueuedGang, UnschedulableGangs
from abreast.placement.queues.time_order import is_by_time, slice_key
from abreast.placement.queues.tree import QueueTree


class WaitingGangs:
    """The waiting gangs, in groups that would get the same answer. Each group is sorted by age."""

    def __init__(self, tree: QueueTree, *, by_limit: bool) -> None:
        """With `by_limit` a group's gangs have the same time limit, as NodeReservations tell them apart by that."""
        self._tree, self._by_limit = tree, by_limit
        self._like: dict[Hashable, list[Demand]] = {}
        self.by_key: dict[Key, Demand] = {}
        # Many gangs that are all different are kept as in the operator, and not in groups.
        self.left_out = UnschedulableGangs()
        self.backlog = self.left_out.backlog

    def leave_out(self, queued: QueuedGang) -> None:
        self.by_key[queued.gang.key] = queued.gang
        self.left_out.add(queued)

    def follow(self, plan: Plan) -> dict[Key, Demand]:
        """Leaves out the gangs that the plan refused. Returns those of the backlog that it gave a turn."""
        self.backlog.end_plan(is_examined=plan.has_examined_backlog)
        taken = {key: self.by_key[key] for key in plan.placements if key in self.left_out.by_key}
        refused = {each.gang.key: each for each in plan.unschedulable if each.order}
        for key, gang in taken.items():
            if key not in refused:
                self.add(gang)
        for key, queued in refused.items():
            self.remove(key)
            self.leave_out(queued)
        self.backlog.note(plan.undrained)
        return taken

    def add(self, gang: Demand) -> None:
        """Adds the gang, replacing any earlier version of it."""
        if gang.key in self.by_key:
            self.remove(gang.key)
        self.by_key[gang.key] = gang
        like = self._like.setdefault(self._likeness(gang), [])
        like.insert(bisect_left(like, _age(gang), key=_age), gang)

    def remove(self, key: Key) -> None:
        gang = self.by_key.pop(key)
        if self.left_out.pop(key):
            return
        like = self._like[likeness := self._likeness(gang)]
        del like[bisect_left(like, _age(gang), key=_age)]
        if not like:
            del self._like[likeness]

    def is_first(self, gang: Demand) -> bool:
        """Whether it may start before all that are like it."""
        return self._like[self._likeness(gang)][0] is gang or self.queue_of(gang).time_slice_seconds > 0

    def candidates(self, free: Mapping[str, int], backfill_seconds: float) -> Iterator[Demand]:
        """From each group, as many as fit in `free` plus one, and as many again that are short enough to backfill."""
        for like in self._like.values():
            most = min((free[name] // amount for name, amount in like[0].total.items() if name in free), default=0)
            yield from like[: most + 1]
            if not (rest := like[most + 1 :]):
                continue
            if is_by_time(queue := self.queue_of(like[0])) and queue.time_slice_seconds:
                yield from heapq.nsmallest(most + 1, rest, key=lambda gang: slice_key(gang, queue))
            if most and backfill_seconds > 0:
                short = (gang for gang in rest if 0 < gang.limit <= backfill_seconds)
                yield from heapq.nsmallest(most, short, key=lambda gang: gang.limit)

    def queue_of(self, gang: Demand) -> QueueSpec:
        return self._tree.specs.get(gang.spec.queue) or QueueSpec()

    def _likeness(self, gang: Demand) -> Hashable:
        ordering = self.queue_of(gang).ordering
        user = gang.user if ordering != "StrictFIFO" or self._tree.user_capability else ""
        times = user, (ordering == "ShortestFirst" or self._by_limit) and gang.limit, gang.spec.min_runtime_seconds
        return gang.signature or gang.key, gang.key.namespace, gang.can_requeue, gang.promoted_at, times


def _age(gang: Demand) -> tuple[datetime, Key]:
    return gang.since, gang.key
