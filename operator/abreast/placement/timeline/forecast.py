"""Estimates when waiting gangs will start, by running the planner forward over what runs and waits now."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import EstimateBasis
from abreast.api.run_times import RunTimes, guess
from abreast.api.tenants import shown_to
from abreast.gang.minimum import Minimum
from abreast.placement.backlog import SHORT_BACKLOG
from abreast.placement.demand import Demand
from abreast.placement.inputs import PlanInput, Rules
from abreast.placement.pending.unschedulable import QueuedGang
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.timeline.timeline import Changes, Timeline

# Time slices and daily windows never stop making plans, though some gangs may never start.
_PLANS_A_GANG = 20
_GANGS_A_STEP = 100
_LONG_LINE = 500  # gangs, however alike
_HORIZON = timedelta(days=3650)
_NEVER = datetime.max.replace(tzinfo=UTC)
# A gang that is still there this long after its limit and grace period can't be stopped, so its end is not known.
_OVERDUE = timedelta(seconds=30)
_SLACK = 0.05  # in a long line, the part of its run by which a gang's end may be put off to share a plan with others


class Estimate(NamedTuple):
    at: datetime
    is_guess: bool
    waits_for: str  # empty if it fits now
    awaits: Key | None = None  # the gang that this names

    @property
    def basis(self) -> EstimateBasis:
        return EstimateBasis(rests_on="Guesses" if self.is_guess else "Limits", waits_for=self.waits_for)


class _End(NamedTuple):
    at: datetime
    key: Key
    since: datetime  # tells this run from a later one
    is_guess: bool


def _run(gang: AdmittedGang) -> datetime:
    """Never `None`, since ends are compared by it."""
    return gang.running_since or datetime.min.replace(tzinfo=UTC)


def expected_end(gang: AdmittedGang, times: RunTimes, now: datetime) -> _End | None:
    """Guesses when the gang ends from its user's earlier gangs, and doubles a guess that has been outrun.

    If it has a time limit, the end is put halfway from the guess to that, since a start waits for the last of several.
    """
    if gang.ends_at and now > gang.ends_at + timedelta(seconds=gang.stop_seconds) + _OVERDUE:
        return None
    if gang.stop:
        return _End(now + timedelta(seconds=gang.stop_seconds), gang.key, _run(gang), False)
    limit = _End(max(gang.ends_at, now), gang.key, _run(gang), False) if gang.ends_at else None
    seconds = None if any(pod.lasting for pod in gang.members) else guess(times, gang.user)
    if seconds is None:
        return limit
    began = (gang.running_since or now) - timedelta(seconds=gang.ran_seconds)
    if limit:
        at = max(began + timedelta(seconds=seconds), now)
        halfway = at + (limit.at - at) / 2
        return limit if halfway >= limit.at else _End(halfway, gang.key, _run(gang), True)
    while seconds <= (now - began).total_seconds():
        seconds *= 2
    return _End(began + timedelta(seconds=seconds), gang.key, _run(gang), True)


class Forecast:
    """It counts resources, nodes' labels and taints, and topology, but not other pods' affinity or ports."""

    def __init__(
        self,
        rules: Rules,
        world: PlanInput,
        running: Sequence[AdmittedGang],
        waiting: Sequence[Demand],
        left_out: Sequence[QueuedGang] = (),
    ) -> None:
        """The snapshot of `world` is charged for `running` and for the holds of `waiting`. Its usage is empty."""
        self._timeline, self._world = Timeline(rules, world), world
        self._running, self.waiting = running, [*waiting, *(each.gang for each in left_out)]
        answers = {each.hint.identity for each in left_out}
        self._left_out = {each.gang.key: each for each in left_out if each.order and len(answers) > SHORT_BACKLOG}
        self.is_long = bool(self._left_out) or len(self.waiting) > _LONG_LINE
        self._ends: list[_End] = []
        self.outdated_at: datetime | None = None  # when the first gang is expected to end

    @property
    def may_foresee_anything(self) -> bool:
        """A quick check of whether any end or other event may have a known time."""
        has_ends = self._world.run_times or any(each.ends_at or each.stop for each in self._running)
        return bool(has_ends or self._world.reservations or self._world.history.renews_at or self._has_slices())

    def steps(self) -> Iterator[dict[Key, Estimate]]:
        """Yields the estimates in start order. Each step is short, so the caller can do other work in between."""
        timeline, now = self._timeline, self._world.now
        if not (self.waiting and self.may_foresee_anything):
            return
        for number, admitted in enumerate(self._running, 1):
            self._expect(admitted, now)
            if number % _GANGS_A_STEP == 0:
                yield {}
        self.outdated_at = self._ends[0].at if self._ends else None
        if not (self._ends or self._world.reservations or self._has_slices() or self._world.history.renews_at):
            return
        yield from self._load()
        unknown, is_guess, cause, ended = {gang.key for gang in self.waiting}, False, "", list[AdmittedGang]()
        for _ in range(_PLANS_A_GANG * len(unknown) + len(self._running)):
            for changes in timeline.settle(now):
                for admitted in changes.started:
                    self._expect(admitted, now)
                found = {
                    each.key: Estimate(now, is_guess, *(self._last_event(each, ended, changes) or (cause, None)))
                    for each in changes.started
                    if each.key in unknown
                }
                unknown -= found.keys()
                yield found
            ends = self._take_ends(timeline.look_again_at or _NEVER)
            now = ends[-1].at if ends else timeline.look_again_at or _NEVER
            if unknown.isdisjoint(timeline.waiting.by_key) or now - self._world.now > _HORIZON:
                return
            cause, is_guess = self._calendar_event(now), is_guess or any(end.is_guess for end in ends)
            timeline.pass_time(now)
            ended = [timeline.end(end.key) for end in ends]

    def start_of(self, key: Key) -> Estimate | None:
        return next((step[key] for step in self.steps() if key in step), None)

    def _last_event(
        self, started: AdmittedGang, ended: Sequence[AdmittedGang], changes: Changes
    ) -> tuple[str, Key] | None:
        namespace, queue = started.key.namespace, self._world.tree.specs.get(started.spec.queue)
        if ended:
            last = max(reversed(ended), key=partial(self._bearing_on, started)).key
            return f"the end of {shown_to(namespace, last, 'gang')}", last
        peers = (each for each in changes.stopped if each.spec.queue == started.spec.queue and not each.lenders)
        sliced = next((each for each in peers if each.priority == started.priority), None)
        if sliced and queue and queue.time_slice_seconds:
            return f"the end of the time slice of {shown_to(namespace, sliced.key, 'gang')}", sliced.key
        return None

    def _bearing_on(self, started: AdmittedGang, ended: AdmittedGang) -> tuple[bool, bool]:
        """Whether the two are under one capability, and whether they share a node."""
        tree = self._world.tree
        shared = set(tree.paths.get(started.spec.queue, ())).intersection(tree.paths.get(ended.spec.queue, ()))
        is_near = not ended.slots_by_node.keys().isdisjoint(started.slots_by_node)
        return any(tree.capability[each] for each in shared), is_near

    def _load(self) -> Iterator[dict[Key, Estimate]]:
        for number, admitted in enumerate(self._running, 1):
            self._world.usage.put(admitted.key, _as_whole(admitted))
            if number % _GANGS_A_STEP == 0:
                yield {}
        for number, gang in enumerate(self.waiting, 1):
            self._timeline.charge(gang.own, -1)
            if gang.key in self._left_out:
                self._timeline.waiting.leave_out(self._left_out[gang.key])
            else:
                self._timeline.waiting.add(gang.afresh(gang.kept) if gang.own else gang)
            if number % _GANGS_A_STEP == 0:
                yield {}

    def _expect(self, admitted: AdmittedGang, now: datetime) -> None:
        if end := expected_end(admitted, self._world.run_times, now):
            heapq.heappush(self._ends, end)

    def _take_ends(self, until: datetime) -> list[_End]:
        """The ends that the next plan follows, in order. Drops those of the runs that are over."""
        running, began, ends = self._timeline.running, self._world.now, dict[Key, _End]()
        while self._ends and self._ends[0].at <= until:
            end = heapq.heappop(self._ends)
            if end.key in running and _run(running[end.key]) == end.since:
                ends[end.key] = end
                rest_of_run = min(end.at - max(end.since, began), _HORIZON)
                until = min(until, end.at + rest_of_run * _SLACK) if self.is_long else end.at
        return list(ends.values())

    def _has_slices(self) -> bool:
        specs = self._world.tree.specs
        return any(specs[name].time_slice_seconds for name in {gang.spec.queue for gang in self.waiting} & specs.keys())

    def _calendar_event(self, now: datetime) -> str:
        if now == self._timeline.world.history.renews_at:
            return "the renewal of a budget"
        for each in self._world.reservations:
            if now == each.spec.end:
                return f"the end of the NodeReservation {each.name}"
            if now == each.spec.start:
                return f"the start of the NodeReservation {each.name}"
        return "time to pass: the end of a time slice, of a gang's minRuntimeSeconds or of its queue's patienceSeconds"


def _as_whole(gang: AdmittedGang) -> AdmittedGang:
    """A timeline stops only whole gangs, and has no writes under way."""
    is_plain = gang.is_all_core and not (gang.stop or gang.preemption or gang.grown or gang.unchecked)
    if is_plain and not (gang.spares or gang.is_finishing or gang.arriving or gang.exposed or gang.kept):
        return gang
    return replace(
        gang,
        uid=str(gang.key),
        minimum=Minimum(len(gang.members)),
        stop=None,
        preemption=None,
        unchecked=False,
        arriving=frozenset(),
        exposed=Counter(),
        lapsing=Counter(),
        kept=Counter(),
        grown=Counter(),
        spares=(),
        is_finishing=False,
    )
