"""Keeps each gang's latest assessment and placement, and runs the planner on them. It makes no API calls."""

import asyncio
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timedelta

from abreast.api.config import Timing
from abreast.api.objects import Key
from abreast.api.podgroup import Cause, Phase
from abreast.cluster.cache import Cache
from abreast.control.release.start_timers import with_new_timers
from abreast.control.release.state import GangState, admitted_orphans
from abreast.control.scheduler.starts import Starts
from abreast.gang.grants import growth
from abreast.gang.lifecycle import assess
from abreast.gang.minimum import Minimum
from abreast.placement.backlog import Backlog, scarcest
from abreast.placement.demand import Demand, Placement
from abreast.placement.earmarks import recorded_earmarks
from abreast.placement.hints import ClusterEvent
from abreast.placement.inputs import PlanInput
from abreast.placement.pending.events import ClusterEvents
from abreast.placement.pending.plan import Plan
from abreast.placement.pending.scheduling_queue import SchedulingQueue
from abreast.placement.planner import Planner
from abreast.placement.queues.usage import AdmittedGang, QueueUsage
from abreast.placement.timeline.forecast import Forecast

_LOOK_EVERY = 0.05
_LONGEST_YIELD = 2  # seconds; on a cluster that always starts something, other work must still be done


class GangCache:
    def __init__(self, cache: Cache, planner: Planner, timing: Timing, effort: float = math.inf) -> None:
        self._cache, self.planner, self._timing, self.effort = cache, planner, timing, effort
        self.rules = planner.rules
        self.states: dict[Key, GangState] = {}
        self.counts: Counter[tuple[str, Phase | None]] = Counter()  # of the gangs, by queue and phase
        self._counted_as: dict[Key, tuple[str, Phase | None]] = {}
        self.most_requests = 0  # how many gangs may ask an autoscaler for nodes
        # How long such a gang waits for new nodes before it starts to hold capacity that frees up on existing ones.
        self.drain_after = timedelta()
        self.has_planned = False
        self.asking: dict[Key, GangState] = {}  # the gangs that want nodes from an autoscaler
        self.unfinished = False  # the last plan did not get to every gang, so another is needed
        self.is_outdated = False  # something has changed that no whole plan has seen
        self._queue = SchedulingQueue()
        self.backlog, self.starts = self._queue.backlog, Starts(self.states, self._queue.active)
        self._usage = QueueUsage()
        self._revoked: dict[Key, Cause] = {}
        self._assignments = itertools.count(1)
        cache.occupancy.are_details_read = not self.rules.is_built_in

    def assess(self, key: Key, now: datetime) -> GangState | None:
        """Assesses the gang from the cache, and returns its state, or `None` if it has no usable PodGroup."""
        try:
            return self._assess(key, now)
        except Exception:  # drop the gang, so that no plan sees its half-updated state
            self.states.pop(key, None)
            self._queue.remove(key)
            raise
        finally:
            self._count(key)
            found = self.states[key].assessment if key in self.states else None
            self._cache.gangs.quotas.concern(key, does=bool(found and found.depends_on_quotas))
            self._cache.gangs.budgets.concern(key, does=bool(found and found.depends_on_budgets))

    def clear(self) -> None:
        for key in self.states:
            self._queue.remove(key)
        self.states.clear()
        self.counts.clear()
        self._counted_as.clear()

    def _count(self, key: Key) -> None:
        if before := self._counted_as.pop(key, None):
            self.counts[before] -= 1
            if not self.counts[before]:
                del self.counts[before]
        if state := self.states.get(key):
            after = self._counted_as[key] = state.assessment.gang.spec.queue, state.assessment.status.phase
            self.counts[after] += 1

    def _assess(self, key: Key, now: datetime) -> GangState | None:
        gang, state = self._cache.gangs.get(key), self.states.get(key)
        if gang is None or (state and state.assessment.gang.group.uid != gang.group.uid):
            self._forget(key, now)
            state = None
        if gang is None:
            self._usage.put(key, admitted_orphans(key, self._cache))
            return None
        if key in self._revoked and not gang.eviction:
            gang = replace(gang, eviction=self._revoked[key])
        refusal, began, earlier = (
            (state.refusal, state.began, state.assessment.expectation) if state else (None, None, None)
        )
        timers = state.timers if state and state.timers and state.timers.recorded == gang.group.status else None
        assessment = assess(gang, now, self._timing, refusal, began, earlier, timers.values if timers else {})
        timers = with_new_timers(timers, assessment, now) if state and state.status_written_at else None
        if timers and now < timers.due:
            assessment.deadlines.append(timers.due)
        same_phase = state is not None and assessment.status.phase == state.assessment.status.phase
        before = (state.assessment if state else assessment).gang
        if state is None:
            state, status = GangState(assessment), gang.group.status
            if status.estimated_start and status.estimate:  # it stands until this leader has made its own
                state.estimate = status.estimated_start, status.estimate
            self.states[key] = state
            if not self.has_planned:
                self._queue.inherit(recorded_earmarks(gang.group))
        state.assessment, state.planned = assessment, True
        state.timers = timers
        state.forget_outdated_spares(before.group.status)
        if state.accepted_growth and state.accepted_growth != growth(gang.placed):
            state.accepted_growth = Counter()
        if not assessment.wants_room:
            self._queue.remove(key)
            self._set_place(state, None, now)
        elif not (same_phase and self._is_still_unschedulable(key, state)):
            if state.place_in_line and (self.is_unschedulable(key) or before.spec != gang.spec):  # it may pass others
                for queue in {before.spec.queue, gang.spec.queue}:
                    self._queue.reorder(queue, now)
            self._queue.activate(key)
            state.planned = False
        # A stop that finds no pod to remove is over as soon as it is recorded.
        was_stopped = gang.group.status.stop and not before.group.status.stop
        self._adopt(key, state.placement if assessment.wants_room and not was_stopped else Placement(), now)
        return state

    def _is_still_unschedulable(self, key: Key, state: GangState) -> bool:
        """Whether the gang was unschedulable and its demand is unchanged, as after a write of its own status."""
        queued = self._queue.unschedulable(key)
        return queued is not None and queued.is_planned and queued.gang == state.demand(self._cache)

    def _renew_demands(self) -> None:
        """After a change of a Queue, which gets its gangs no new assessment."""
        for key, state in self.states.items():
            is_affected = state.assessment.wants_room and state.does_demand_follow_queue
            if is_affected and not self._is_still_unschedulable(key, state):
                self._queue.activate(key)

    def _forget(self, key: Key, now: datetime) -> None:
        if state := self.states.pop(key, None):
            self._set_place(state, None, now)
        self._queue.remove(key)
        self._cache.occupancy.promise(key, (), {}, Counter())
        self._cache.occupancy.promise_devices(key, {})
        self.asking.pop(key, None)

    def plan(
        self, now: datetime, is_releasing: Callable[[Key], bool] = lambda _: False, *, is_urgent: bool = False
    ) -> tuple[Plan, list[Key]]:
        """Runs the planner and adopts the result. Returns the plan, and the gangs whose outcome is new or changed.

        An urgent plan leaves the retries of a long backlog to a later one.
        """
        queue, daemons_due = self._queue, self._cache.daemons.keep_room(now)
        has_newcomers = any(not (self.states[key].planned or self.states[key].is_firm) for key in queue.active)
        queue.wake(events := self._take_events(now), now)
        if ClusterEvent.QUEUE in events.kinds:
            self._renew_demands()
        retried, self.is_outdated = set[Key](), False

        def plan_once(again: Collection[Key] = ()) -> Plan:
            if not (queue.is_long and (is_urgent or retried)):
                retried.update(queue.take_retries(now))
            if has_newcomers or retried:
                queue.search_now()
            # The few retries that a long backlog gets must not use up a new gang's effort.
            effortless = {*again, *(retried if queue.is_long else ())}
            inputs = self.inputs(now, is_releasing)
            return self.planner.plan(replace(inputs, retried=effortless, checks_sizes=queue.must_check_sizes(now)))

        plan = plan_once()
        if queue.wake_if_turn_has_come(plan, now, may_put_off=not (has_newcomers or retried)):
            # Were one of these gangs skipped now, the next plan could be made twice too, and so on for ever.
            plan = plan_once(plan.placements.keys() & queue.active.keys())
        queue.move_to_active(plan.placements)
        changed = self._adopt_plan(plan, now)
        queue.adopt(plan, now)
        self.has_planned, self.unfinished = True, not plan.is_complete
        for key, place in queue.moved_up_or_down(plan, now):
            if (shown := self.states[key].place_in_line) and shown != place:
                self.states[key].place_in_line = place
                changed.append(key)
        deadlines = filter(None, (queue.look_again_at(now), daemons_due))
        return replace(plan, look_again_at=min(deadlines, default=None)), changed

    def plan_alone(self, keys: Collection[Key], now: datetime) -> set[Key]:
        """Plans only those of these gangs that no other waiting gang can affect, and returns the ones that fit.

        That is quick. It verifies the gangs that are under way, and starts new ones past a long backlog.
        """
        cache, drained = self._cache, {node for _, node in self._cache.ledger.drained}
        gangs = [gang for key in keys if self._stands_alone(gang := self.states[key].demand(cache), keys)]
        gangs = [gang for gang in gangs if drained.isdisjoint(slot.node for slot in gang.own)]
        if not gangs:
            return set()
        cache.daemons.keep_room(now)
        sizes = {gang.key: len(gang.members) + len(gang.stand_ins) for gang in gangs}
        gangs = [gang if gang.firm else replace(gang, avoid={*gang.avoid, *drained}) for gang in gangs]
        inputs, self.is_outdated, done = replace(self._inputs(now, gangs), backlog=Backlog()), True, set()
        for key, placement in self.planner.plan(replace(inputs, only_free_room=True)).placements.items():
            # Other gangs' holds count as taken here, so a whole plan may place more.
            is_whole = len(placement.assigned) == sizes[key] and not placement.no_fit
            if not (is_whole and drained.isdisjoint(placement.assigned.values())):
                break  # the later placements assume this one
            done.add(key)
            self.states[key].planned = True
            self._set_place(self.states[key], None, now)
            if placement != self.states[key].placement:
                self._adopt(key, placement, now)
        return done

    def _stands_alone(self, gang: Demand, batch: Collection[Key]) -> bool:
        if gang.is_under_way:  # it goes first in any plan
            return not (gang.preemption or gang.chosen_victims or gang.lenders or gang.backfills or gang.spare_nodes)
        tree, queue, backlog = self._cache.queue_tree, gang.spec.queue, self.backlog
        if not (self._queue.is_long and self.rules.is_built_in and gang.holds_nothing) or tree.is_in_order(queue):
            return False
        has_events = backlog.has_events or self.has_freed_room or self._cache.occupancy.has_events
        has_events = has_events or bool(self._usage.new_victims or self._queue.search_at)
        # A claim that it shares may be one that a preemptor waits to be rid of.
        if (
            gang.started
            or gang.has_claims
            or (has_events and (backlog.competes_with(gang) or self._queue.has_started_gangs))
        ):
            return False
        others = (self.states[key] for key in self._queue.active if key not in batch)
        rivals = (each for each in others if not each.placement.assigned and (has_events or not each.planned))
        wanted = (scarcest(pod.requests) for each in rivals for pod in each.assessment.gang.waiting[:1])
        return not any(name in gang.total for names in wanted for name in names)

    def is_pressing(self, key: Key) -> bool:
        """Whether the gang is new, or about to be started or stopped, so that its plan can't wait."""
        placement = self.states[key].placement if key in self.states else Placement()
        return key in self._revoked or not placement.no_fit or bool(placement.assigned and not placement.preemption)

    def needs_plan(self, key: Key) -> bool:
        """Whether the gang's next write depends on a plan."""
        return key in self._queue.active or key in self._revoked

    @property
    def held_nodes(self) -> set[tuple[Key, str]]:
        """A pair for each node that is assigned to a gang's waiting members, or that the gang drains."""
        placements = ((key, self.states[key].placement) for key in self._queue.active)
        return {(key, node) for key, each in placements for node in (each.assigned or each.draining).values()}

    @property
    def has_long_backlog(self) -> bool:
        return self._queue.is_long

    @property
    def has_freed_room(self) -> bool:
        return bool(self._cache.ledger.freed_nodes or self._usage.have_shrunk)

    def _take_events(self, now: datetime) -> ClusterEvents:
        events, usage = self._cache.occupancy.take_events(), self._usage
        events.have_gangs_shrunk, events.has_new_victims = bool(usage.have_shrunk), bool(usage.new_victims)
        for queue in usage.have_shrunk:  # its users' turns have changed
            self._queue.reorder(queue, now)
        usage.new_victims, usage.have_shrunk = {}, set()
        return events

    def _adopt_plan(self, plan: Plan, now: datetime) -> list[Key]:
        self._cache.ledger.drained = {
            (key, node) for key, each in plan.placements.items() for node in each.draining.values()
        }
        changed = [key for key in plan.revoked if key not in self._revoked]
        self._revoked = plan.revoked
        for key, amounts in plan.accepted_growth.items():
            if key in self.states and self.states[key].accepted_growth != amounts:
                self.states[key].accepted_growth = amounts
                changed.append(key)
        for key, nodes in plan.spares.items():
            self.states[key].spare_nodes = nodes
            self._adopt(key, self.states[key].placement, now)
            changed.append(key)
        places = self._queue.places(plan)
        for key, placement in plan.placements.items():
            state, moved = self.states[key], placement != self.states[key].placement
            if moved or not state.planned or places.get(key) != state.place_in_line:
                changed.append(key)
            self._set_place(state, places.get(key), now)
            state.planned = True
            if moved:
                self._queue.activate(key)  # plan it again, since its last placement is an input to the next
                self._adopt(key, placement, now)
        return changed

    def is_unschedulable(self, key: Key) -> bool:
        return self._queue.unschedulable(key) is not None

    @property
    def has_retries(self) -> bool:
        """Whether some unschedulable gangs are due for another turn, which is not urgent."""
        return self._queue.has_retries

    @property
    def has_unplanned(self) -> bool:
        return self._queue.has_unplanned

    def catch_up(self, keys: Collection[Key], now: datetime) -> None:
        """Gives these gangs a turn in the next plan, and all others that the changes so far may have helped."""
        self._queue.wake(self._take_events(now), now)
        self._queue.catch_up()
        self._queue.move_to_active(keys)

    def forget_plans(self, now: datetime, *, keep_backlog: bool = False) -> None:
        """Discards the placements but for the drains, so that the next plan starts as a new leader's would."""
        if not keep_backlog:
            self._queue.activate_all()
        for key in list(self._queue.active):
            state = self.states[key]
            if state.placement.assigned or state.placement.wanted:
                state.placement = Placement(draining=state.placement.draining)
                self.assess(key, now)

    def inputs(self, now: datetime, is_releasing: Callable[[Key], bool] = lambda _: False) -> PlanInput:
        """Builds the planner's input. Gangs for which `is_releasing` is true are not planned again."""
        cache, active, surplus = self._cache, [], []
        for key, demand in self._queue.active.items():
            state = self.states[key]
            if not is_releasing(key):
                # Recompute the demand, since a gang's capacity changes during its writes without a new assessment.
                if demand is None or demand.own or demand.kept:
                    demand = self._queue.active[key] = state.demand(cache)
                active.append(demand)
            elif len((gang := state.assessment.gang).waiting) > len(state.placement.assigned):
                left = [pod for pod in gang.waiting if pod.uid not in state.placement.assigned]
                surplus.append(Demand(key, gang.spec, demand.priority if demand else 0, now, left, Minimum(0)))
        return replace(self._inputs(now, active), surplus=surplus)

    def _inputs(self, now: datetime, active: list[Demand]) -> PlanInput:
        cache = self._cache
        stale_holds = cache.ledger.unreserved_holds(but_for={gang.key for gang in active if not gang.firm})
        # A gang is not assessed during its writes. Room that it holds twice meanwhile must not pass for plain pods'.
        for key in (key for key, slots in stale_holds.items() if slots and key in self.states):
            if (admitted := self._usage.admitted_gangs.get(key)) and cache.ledger.charged(key) - admitted.slots:
                self._usage.put(key, self.states[key].admitted(cache, now))
        return PlanInput(
            cache.snapshot(),
            active,
            self._usage,
            cache.queue_tree,
            now,
            list(cache.budgets.records.values()),
            cache.overdrawn,
            other_demand=self._queue.unschedulable_demand(),
            barred=[gang.key for gang in active if self.states[gang.key].placement.barred],
            stale_holds=stale_holds,
            quotas=cache.quotas.records.values(),
            effort=self.effort,
            most_requests=self.most_requests,
            drain_after=self.drain_after,
            reservations=list(cache.node_reservations.records.values()),
            run_times=cache.run_times,
            history=cache.usage.history,
            backlog=self.backlog,
            earmarks=self._queue.earmarks,
        )

    @property
    def admitted(self) -> Collection[AdmittedGang]:
        return self._usage.admitted_gangs.values()

    async def give_way(self) -> None:
        """For work that can wait: returns once no gang is starting, and there has been a first plan."""
        for _ in range(round(_LONGEST_YIELD / _LOOK_EVERY)):
            if self.has_planned and not self.starts.is_any_under_way:
                return
            await asyncio.sleep(_LOOK_EVERY)

    def forecast(self, now: datetime) -> Forecast:
        """Returns a forecast that starts from the present state, which later changes leave alone."""
        cache, waiting = self._cache, list[Demand]()
        snapshot = cache.occupancy.bare_snapshot()
        for key, demand in self._queue.active.items():
            state = self.states[key]
            if not state.is_firm and state.may_start_in_time:
                waiting.append(demand if demand and not (demand.own or demand.kept) else state.demand(cache))
        left_out = [
            each for each in self._queue.left_out() if each.order or self.states[each.gang.key].is_barred_for_now
        ]
        reservations = list(cache.node_reservations.records.values())
        world = PlanInput(
            snapshot, (), QueueUsage(), cache.queue_tree, now, reservations=reservations, run_times=cache.run_times
        )
        world.history = cache.usage.history
        return Forecast(self.rules, world, list(self.admitted), waiting, left_out)

    def _set_place(self, state: GangState, place: int | None, now: datetime) -> None:
        if (place is None) != (state.place_in_line is None):  # the gangs behind this one change position
            self._queue.reorder(state.assessment.gang.spec.queue, now)
        state.place_in_line = place

    def _adopt(self, key: Key, placement: Placement, now: datetime) -> None:
        """Makes `placement` the gang's current one, and charges it to the nodes and to the gang's queue."""
        state = self.states[key]
        moved = not placement.assigned.items() <= state.placement.assigned.items()
        if moved or placement.obstructed or not placement.assigned:
            state.ticket = None
        if placement.keeps_its_turn != state.placement.keeps_its_turn:
            self._queue.reorder(state.assessment.gang.spec.queue, now)
        if placement.assigned and not state.placement.assigned:
            state.assigned_as = next(self._assignments)
        if placement.assigned:
            self.starts.note_assignment()
            state.earmarked_in_vain_under = None
        elif placement.barred and state.placement.earmarks and not placement.earmarks:
            state.earmarked_in_vain_under = self._cache.queue_tree.lineage(state.assessment.gang.spec.queue)
        state.placement = placement
        state.asking_since = (state.asking_since or now) if placement.wanted else None
        if placement.wanted:
            self.asking[key] = state
        else:
            self.asking.pop(key, None)
        self._cache.occupancy.promise(key, state.assessment.gang.waiting, placement.assigned, state.slots())
        self._cache.occupancy.promise_devices(key, placement.devices)
        self._usage.put(key, state.admitted(self._cache, now))
