"""Every gang as the leader last assessed and planned it. It writes nothing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from abreast.api.config import Timing
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.cluster.cache import Cache
from abreast.control.state import GangState
from abreast.gang.lifecycle import assess
from abreast.placement.demand import Demand, Placement
from abreast.placement.planner import Plan, Planner
from abreast.placement.queues.tenancy import Tenancy
from abreast.placement.session import Situation


class Board:
    def __init__(self, cache: Cache, planner: Planner, timing: Timing) -> None:
        self._cache, self._planner, self._timing = cache, planner, timing
        self.states: dict[Key, GangState] = {}
        self._line: dict[Key, Demand | None] = {}  # the gangs that want room; `None` until it is worked out
        self._tenancy = Tenancy()
        self._revoked: dict[Key, Cause] = {}

    def assess(self, key: Key, now: datetime) -> GangState | None:
        gang, state = self._cache.gang(key), self.states.pop(key, None)
        self._line.pop(key, None)
        if gang is None or (state and state.assessment.gang.group.uid != gang.group.uid):
            self._cache.occupancy.promise(key, (), {}, Counter())
            self._tenancy.put(key, None)
            state = None
        if gang is None:
            return None
        if key in self._revoked and not gang.eviction:
            gang = replace(gang, eviction=self._revoked[key])
        assessment = assess(gang, now, self._timing, state.refusal if state else None)
        state = self.states[key] = state or GangState(assessment)
        state.assessment = assessment
        if assessment.wants_room:
            self._line[key] = None
        else:
            state.place_in_line = None
        self._adopt(key, state.placement if assessment.wants_room else Placement(), now)
        return state

    def plan(self, now: datetime, is_releasing: Callable[[Key], bool]) -> tuple[Plan, list[Key]]:
        """Also returns the gangs for which the plan has changed."""
        cache, line = self._cache, []
        for key, demand in self._line.items():
            if not is_releasing(key):
                # What a gang holds changes while its writes are under way, with no new assessment.
                fresh = demand is None or demand.own or demand.kept
                demand = self._line[key] = self.states[key].demand(cache) if fresh or not demand else demand
                line.append(demand)
        budgets = list(cache.budgets.records.values())
        plan = self._planner.plan(
            Situation(cache.snapshot(), line, self._tenancy, cache.tree, now, budgets, cache.overdrawn)
        )

        changed = [key for key in plan.revoked if key not in self._revoked]
        self._revoked = plan.revoked
        for key, placement in plan.placements.items():
            state, place = self.states[key], plan.places_in_line.get(key)
            if (placement, place) != (state.placement, state.place_in_line):
                changed.append(key)
                state.place_in_line = place
            if placement != state.placement:
                self._line[key] = None
                self._adopt(key, placement, now)
        return plan, changed

    def _adopt(self, key: Key, placement: Placement, now: datetime) -> None:
        state = self.states[key]
        moved = not placement.assigned.items() <= state.placement.assigned.items()
        if moved or placement.obstructed or not placement.assigned:
            state.ticket = None
        state.placement = placement
        self._cache.occupancy.promise(key, state.assessment.gang.waiting, placement.assigned, state.rooms())
        self._tenancy.put(key, state.holder(self._cache, now))
