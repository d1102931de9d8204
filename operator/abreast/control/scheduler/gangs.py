"""Every gang as the leader last assessed and planned it. It writes nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from abreast.api.config import Timing
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.quantity import sum_requests
from abreast.cluster.cache import Cache
from abreast.control.release.state import GangState, admitted_orphans
from abreast.gang.grants import growth
from abreast.gang.lifecycle import assess
from abreast.placement.demand import Demand, Placement
from abreast.placement.pending.refresh import Refresh
from abreast.placement.pending.unschedulable import News, Parking
from abreast.placement.planner import Plan, Planner
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.session import PlanInput


class GangCache:
    def __init__(self, cache: Cache, planner: Planner, timing: Timing, effort: float = math.inf) -> None:
        self._cache, self._planner, self._timing, self._effort = cache, planner, timing, effort
        self.states: dict[Key, GangState] = {}
        self.most_requests = 0  # how many gangs may ask an autoscaler for nodes
        self.drain_after = timedelta()  # how long such a gang waits for them before it drains
        self.has_planned = False
        self.asking: dict[Key, GangState] = {}
        self.unfinished = False  # the last plan left gangs for the next
        self._line: dict[Key, Demand | None] = {}  # the gangs that want room; `None` until it is worked out
        self._parking = Parking()
        self._refresh = Refresh(self._parking, soon=not planner.rules.policies.are_built_in)
        self._keeping_back: set[Hashable] = set()
        self._division: tuple[object, object] | None = None  # the queues' demand and their shares, at the last plan
        self._usage = QueueUsage()
        self._revoked: dict[Key, Cause] = {}
        self._wake_all_at: datetime | None = None

    def assess(self, key: Key, now: datetime) -> GangState | None:
        gang, state = self._cache.gangs.get(key), self.states.pop(key, None)
        self._line.pop(key, None)
        spot = self._parking.spots.get(key)
        self._parking.leave(key)
        if gang is None or (state and state.assessment.gang.group.uid != gang.group.uid):
            if state:
                self._set_place(state, None, now)
            self._cache.occupancy.promise(key, (), {}, Counter())
            self.asking.pop(key, None)
            state = spot = None
        if gang is None:
            self._usage.put(key, admitted_orphans(key, self._cache.gangs.pods_of(key)))
            return None
        if key in self._revoked and not gang.eviction:
            gang = replace(gang, eviction=self._revoked[key])
        assessment = assess(gang, now, self._timing, *((state.refusal, state.began) if state else ()))
        state = self.states[key] = state or GangState(assessment)
        same_phase = assessment.status.phase == state.assessment.status.phase
        state.assessment, state.planned = assessment, not assessment.wants_room
        if state.accepted_growth and state.accepted_growth != growth(gang.placed):
            state.accepted_growth = Counter()
        if state.planned:
            self._set_place(state, None, now)
        elif spot and same_phase and spot.gang == state.demand(self._cache):  # as after a write of its own status
            self._parking.park(spot)
            state.planned = True
        else:
            self._line[key] = None
        self._adopt(key, state.placement if assessment.wants_room else Placement(), now)
        return state

    def plan(self, now: datetime, is_releasing: Callable[[Key], bool] = lambda _: False) -> tuple[Plan, list[Key]]:
        """Also returns the gangs for which the plan is new, or has changed."""
        daemons_due = self._cache.daemons.keep_room(now)
        self._wake(self._news(now))
        self._unpark(self._refresh.take(now))
        inputs = self.inputs(now, is_releasing)
        plan = self._planner.plan(inputs)
        if (self._shares_have_moved(plan) or not self._keeping_back <= plan.keeping_back) and self._wake(
            News(line=True)
        ):
            plan = self._planner.plan(inputs := self.inputs(now, is_releasing))
        self._keeping_back, self.unfinished = plan.keeping_back, len(plan.placements) < len(inputs.line)

        self._cache.ledger.drained = {
            (key, node) for key, each in plan.placements.items() for node in each.draining.values()
        }

        changed = [key for key in plan.revoked if key not in self._revoked]
        for key, amounts in plan.accepted_growth.items():
            if key in self.states and self.states[key].accepted_growth != amounts:
                self.states[key].accepted_growth = amounts
                changed.append(key)
        self._revoked, self.has_planned = plan.revoked, True
        places = self._places(plan)
        for key, placement in plan.placements.items():
            state, moved = self.states[key], placement != self.states[key].placement
            if moved or not state.planned or places.get(key) != state.place_in_line:
                changed.append(key)
            self._set_place(state, places.get(key), now)
            state.planned = True
            if moved:
                self._line[key] = None
                self._adopt(key, placement, now)
        for spot in plan.parkable:
            del self._line[spot.gang.key]
            self._parking.park(spot)
        self._refresh.schedule(now)
        self._wake_all_at = min(filter(None, (self._wake_all_at, plan.look_again_at)), default=None)
        deadlines = filter(None, (self._wake_all_at, self._refresh.due_at, daemons_due))
        return replace(plan, look_again_at=min(deadlines, default=None)), changed

    def is_parked(self, key: Key) -> bool:
        return key in self._parking.spots

    def forget_plans(self, now: datetime) -> None:
        """So that the next plan starts from the cache alone, as a new leader's would."""
        self._unpark(list(self._parking.spots))
        for key in list(self._line):
            self.states[key].placement = Placement()
            self.assess(key, now)

    def inputs(self, now: datetime, is_releasing: Callable[[Key], bool] = lambda _: False) -> PlanInput:
        cache, line = self._cache, []
        # A copy, since the plan's shares are read after more gangs have been parked.
        outside = defaultdict(Counter, {queue: total.copy() for queue, total in self._parking.appetite.items()})
        for key, demand in self._line.items():
            state = self.states[key]
            if not is_releasing(key):
                # What a gang holds changes while its writes are under way, with no new assessment.
                if demand is None or demand.own or demand.kept:
                    demand = self._line[key] = state.demand(cache)
                line.append(demand)
            elif len((gang := state.assessment.gang).waiting) > len(state.placement.assigned):
                surplus = (pod for pod in gang.waiting if pod.uid not in state.placement.assigned)
                outside[gang.spec.queue].update(sum_requests(pod.requests for pod in surplus))
        return PlanInput(
            cache.snapshot(),
            line,
            self._usage,
            cache.queue_tree,
            now,
            list(cache.budgets.records.values()),
            cache.overdrawn,
            parked=outside,
            barred=[gang.key for gang in line if self.states[gang.key].placement.barred],
            quotas=cache.quotas.records.values(),
            effort=self._effort,
            most_requests=self.most_requests,
            drain_after=self.drain_after,
        )

    def _shares_have_moved(self, plan: Plan) -> bool:
        """Whether a change in what the queues ask for may have given a parked gang something to reclaim."""
        shares, before = plan.shares, self._division
        if len(shares.tree.paths) == 1 or not (self._parking.spots or plan.parkable):
            self._division = None
            return False
        self._division = shares.pending, shares.deserved
        moved = before is not None and before[0] != shares.pending and before[1] != shares.deserved
        return moved and any(
            queue not in shares.tree.paths or shares.share(queue) > 1 for queue in self._usage.by_queue
        )

    def _news(self, now: datetime) -> News:
        news = self._cache.occupancy.take_news()
        news.victims, self._usage.new_victims = self._usage.new_victims, {}
        if self._wake_all_at and now >= self._wake_all_at:
            news.anything, self._wake_all_at = True, None
        if not news.anything and (news.residents or news.freed or news.victims):
            self._refresh.outdate(now)
        return news

    def _wake(self, news: News) -> bool:
        woken = self._parking.helped_by(news, self._cache.occupancy.table)
        self._unpark(woken)
        return bool(woken)

    def _unpark(self, keys: Iterable[Key]) -> None:
        self._line.update((key, gang) for key in keys if (gang := self._parking.leave(key)))

    def _set_place(self, state: GangState, place: int | None, now: datetime) -> None:
        if (place is None) != (state.place_in_line is None):  # those behind it move
            self._refresh.outdate(now)
        state.place_in_line = place

    def _places(self, plan: Plan) -> dict[Key, int]:
        places, lengths = {}, Counter[str]()
        for key, order in plan.in_line.items():
            queue = self.states[key].assessment.gang.spec.queue
            lengths[queue] += 1
            places[key] = lengths[queue] + self._parking.ahead_of(queue, order)
        return places

    def _adopt(self, key: Key, placement: Placement, now: datetime) -> None:
        state = self.states[key]
        moved = not placement.assigned.items() <= state.placement.assigned.items()
        if moved or placement.obstructed or not placement.assigned:
            state.ticket = None
        state.placement = placement
        state.asking_since = (state.asking_since or now) if placement.wanted else None
        if placement.wanted:
            self.asking[key] = state
        else:
            self.asking.pop(key, None)
        self._cache.occupancy.promise(key, state.assessment.gang.waiting, placement.assigned, state.slots())
        self._usage.put(key, state.admitted(self._cache, now))
