"""A cluster on virtual time, in which gangs start and stop at once, as the planner decides."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from abreast.api.node import Node
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.slot import Slot
from abreast.placement.actions.short_runs import RUNS_KEPT
from abreast.placement.demand import Demand, Placement
from abreast.placement.inputs import PlanInput, Rules
from abreast.placement.nodes import NodeTable
from abreast.placement.planner import EFFORT_A_PLAN, Planner
from abreast.placement.queues.history import by_day
from abreast.placement.queues.time_order import is_by_time, overdue_at
from abreast.placement.queues.usage import GANGS, AdmittedGang
from abreast.placement.timeline.waiting import WaitingGangs

_EFFORT_FOR_BACKLOG = 10 * EFFORT_A_PLAN  # no start waits for such a plan, but `why` must be able to give up


@dataclass
class Changes:
    """What one plan has done. The gangs in `stopped` went before those in `started` came."""

    started: list[AdmittedGang] = field(default_factory=list)
    stopped: list[AdmittedGang] = field(default_factory=list)
    refused: dict[Key, Cause] = field(default_factory=dict)


class Timeline:
    """Its owner says when gangs come and end."""

    def __init__(self, rules: Rules, world: PlanInput) -> None:
        """The timeline takes over the usage in `world`, both its snapshot's and its queues'."""
        self.world, self._planner = replace(world, explaining=False, history=world.history.copy()), Planner(rules)
        self._counted_until = world.now
        self.world.history.review(world.tree, world.now)
        self.waiting = WaitingGangs(world.tree, by_limit=bool(world.reservations))
        self.running = world.usage.admitted_gangs
        self.look_again_at: datetime | None = None  # when time alone may start a waiting gang
        self._demands: dict[Key, Demand] = {}  # of the running gangs, in case they are requeued
        self._backfills_until = 0.0
        self._draining: list[Key] = []
        self._moved_at: dict[Key, datetime] = {}

    def pass_time(self, now: datetime) -> None:
        """Counts what has run until now. Call it before anything starts or ends."""
        history, tree = self.world.history, self.world.tree
        if not history.matters_to(tree):
            return
        rates = {
            (queue, user): total for user, each in self.world.usage.by_user.items() for queue, total in each.items()
        }
        for start, end in by_day(self._counted_until, now):
            seconds = (end - start).total_seconds()
            used = {
                whose: {name: n * seconds for name, n in total.items() if n and name not in (GANGS, "pods")}
                for whose, total in rates.items()
            }
            history.add(used, start, end)
        self._counted_until = now
        history.review(tree, now)

    def submit(self, gang: Demand, now: datetime) -> bool:
        """Returns whether a plan is needed. A gang behind an identical one can't start unless it can backfill."""
        self.waiting.add(gang)
        return self.waiting.is_first(gang) or 0 < gang.limit <= self._backfills_until - now.timestamp()

    def end(self, key: Key) -> AdmittedGang:
        admitted = self.running[key]
        self.world.usage.put(key, None)
        self.charge(admitted.slots, -1)
        self.waiting.backlog.note(admitted.slots_by_node, gangs=True)
        self._demands.pop(key, None)
        return admitted

    def fail(self, key: Key, now: datetime, node: str) -> AdmittedGang:
        """Requeues a gang whose member has failed on that node."""
        self._demands[key] = replace(gang := self._demands[key], avoid={*gang.avoid, node})
        self._requeue(key, now, changes := Changes())
        return changes.stopped[0]

    def change_nodes(self, changed: Mapping[str, Node]) -> None:
        """Their resources must stay as they are."""
        table = NodeTable([changed.get(node.name, node) for node in self.world.snapshot.nodes.nodes])
        self.waiting.backlog.note(anything=True)
        self.world = replace(self.world, snapshot=replace(self.world.snapshot, nodes=table))

    def charge(self, slots: Counter[Slot], sign: int) -> None:
        self.world.snapshot.charge(slots, sign)
        self.world.snapshot.keep_charges()

    def settle(self, now: datetime) -> Iterator[Changes]:
        """Plans until nothing more happens at this time."""
        is_due = self.look_again_at is not None and self.look_again_at <= now
        self.waiting.backlog.note(anything=is_due)
        self.look_again_at, again = None, True
        while again and self.waiting.by_key:
            changes = Changes()
            again = self._plan(now, changes)
            yield changes

    def _plan(self, now: datetime, changes: Changes) -> bool:
        """Plans once and applies the result. Returns whether another plan is needed at once."""
        gangs, snapshot = self._line(now), self.world.snapshot
        snapshot = replace(snapshot, used=np.copy(snapshot.used))
        inputs = replace(self.world, snapshot=snapshot, active=list(gangs.values()), now=now)
        if has_backlog := bool((backlog := self.waiting.backlog).size):
            backlog.note_drained(node for key in self._draining if key in gangs for node in gangs[key].kept.values())
            backlog.note(gangs=True)
            inputs.backlog, inputs.other_demand = backlog, dict(self.waiting.left_out.demand)
            # The effort is the backlog's alone, or gangs that are in every plan could use it up each time.
            inputs.effort, inputs.retried = _EFFORT_FOR_BACKLOG, set(gangs)
        plan = self._planner.plan(inputs)
        self.world.earmarks = plan.earmarks
        if has_backlog:
            gangs |= self.waiting.follow(plan)
        backfills_until, self._backfills_until = self._backfills_until, plan.backfills_until
        again = self._backfills_until > max(backfills_until, now.timestamp()) and len(gangs) < len(self.waiting.by_key)
        again |= not plan.is_complete
        self._draining = [key for key, each in plan.placements.items() if each.draining]
        has_evicted = False
        for key, placement in plan.placements.items():
            gang = gangs[key]
            if placement.assigned:
                self._start(gang, placement, now, changes)
                # Its victims change the line for those after it, but a backlog can't afford a plan for each.
                has_evicted |= bool(placement.preemption)
                if has_evicted and not has_backlog:
                    return True
                continue
            if placement.no_fit:
                changes.refused[key] = placement.no_fit
            if placement.no_fit and placement.no_fit.reason == "NeverFits":
                self.waiting.remove(key)
                again = True
            elif placement.draining != gang.kept and not has_evicted:
                self.waiting.add(gang.waiting_for(placement.draining))
        for key in plan.revoked.keys() & self.running.keys():
            self._requeue(key, now, changes)
            again = True
        times = [plan.look_again_at, *self._overdue_times(gangs, now)]
        if has_backlog:  # the gang that set an earlier time may have had no turn in this plan
            times.append(self.look_again_at)
        self.look_again_at = min(filter(None, times), default=None)
        return again or has_evicted

    def _line(self, now: datetime) -> dict[Key, Demand]:
        snapshot, waiting = self.world.snapshot, self.waiting
        totals = np.maximum(snapshot.nodes.allocatable - snapshot.used, 0).sum(axis=0).tolist()
        free = dict(zip(snapshot.nodes.resources, totals, strict=True))
        gangs = {gang.key: gang for gang in waiting.candidates(free, self._backfills_until - now.timestamp())}
        earmarking = (each.gang for each in self.world.earmarks)
        others = (key for key in (*self._draining, *earmarking, *self.world.usage.borrowers) if key in waiting.by_key)
        return gangs | {key: waiting.by_key[key] for key in others}

    def _overdue_times(self, gangs: dict[Key, Demand], now: datetime) -> Iterator[datetime]:
        for gang in gangs.values():
            queue = self.world.tree.specs.get(gang.spec.queue)
            if queue and is_by_time(queue) and (due := overdue_at(gang, queue)) > now:
                yield due

    def _start(self, gang: Demand, placement: Placement, now: datetime, changes: Changes) -> None:
        usage = self.world.usage
        for victim in placement.victims:
            if (stopped := self._demands.get(key := Key(victim.namespace, victim.name))) and victim.why != "Moved":
                run = now, round((now - (self.running[key].running_since or now)).total_seconds())
                self._demands[key] = replace(stopped, preempted_runs=(*stopped.preempted_runs, run)[-RUNS_KEPT:])
            self._requeue(key, now, changes)
            if victim.why == "Moved" and key in self.waiting.by_key:  # being first in line stands for its kept room
                self._moved_at[key] = now
                moved = self.waiting.by_key[key]
                self.waiting.remove(key)
                self.waiting.add(replace(moved, promoted_at=now))
        for borrower in list(usage.borrowers_of(gang.key)):
            usage.put(borrower.key, replace(borrower, lenders=tuple(set(borrower.lenders) - {gang.key})))
        admitted = AdmittedGang.starting(gang, placement, now)
        if gang.key in self._moved_at:
            admitted = replace(admitted, moved_at=self._moved_at[gang.key], promoted_at=None)
        self.waiting.remove(gang.key)
        self._demands[gang.key] = gang
        usage.put(gang.key, admitted)
        self.charge(admitted.slots, 1)
        changes.started.append(admitted)

    def _requeue(self, key: Key, now: datetime, changes: Changes) -> None:
        """A gang that was running when the timeline began does not come back, since its demand is not known."""
        gang, admitted = self._demands.get(key), self.end(key)
        changes.stopped.append(admitted)
        if gang and admitted.running_since:
            seconds, queue = round((now - admitted.running_since).total_seconds()), self.waiting.queue_of(gang)
            sliced_at = now if 0 < queue.time_slice_seconds <= seconds else gang.sliced_at
            ran = gang.ran_seconds + seconds
            self.waiting.add(replace(gang.afresh(), ran_seconds=ran, sliced_at=sliced_at, promoted_at=None))
