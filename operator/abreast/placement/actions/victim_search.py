"""Finds the victims whose eviction lets one gang fit. Nothing is evicted unless the gang then fits.

Victims are removed from the snapshot and put back, and the gang is placed with every filter. Each attempt moves only
the victims in which it differs from the last, so the work grows no faster than n log n.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter

import numpy as np

from abreast.api.podgroup import MAX_VICTIMS, Cause, Preemption, Victim
from abreast.gang.messages import name_victims
from abreast.placement.actions import victims
from abreast.placement.actions.failed_searches import SearchInputs
from abreast.placement.actions.fit_checks import exceeds_idle, lacks_resources, minimum_fits
from abreast.placement.actions.victim_charges import (
    add_charges,
    charge_nodes,
    charge_queues,
    taken_out,
    uncharged_to_user,
)
from abreast.placement.actions.victim_nodes import node_by_node
from abreast.placement.actions.victim_room import VictimRoom
from abreast.placement.actions.victims import Allowance, Candidate, Charges
from abreast.placement.demand import Demand, Placement
from abreast.placement.plugins.device_usage import ended_claims_freed
from abreast.placement.session import Session

# Budgets in search steps. Once one is spent, a quicker method takes over that may miss the best choice.
_STEPS_FOR_ROUNDS = 150
_STEPS_FOR_SPARING = 200
_VICTIMS_A_STEP = 50
_NODE = attrgetter("node")

Choice = tuple[list[Candidate], dict[str, str]]
"""The victims, and the node of each member."""


class VictimSearch:
    def __init__(
        self, session: Session, gang: Demand, gone: list[Candidate], may_take: Callable[[Candidate], bool] | None = None
    ) -> None:
        """`gone` lists what is leaving anyway.

        `may_take` says whether a victim in another queue may be evicted. It is called with the earlier victims removed.
        """
        self._session, self._gang, self._gone, self._may_take = session, gang, gone, may_take
        self._out: set[Candidate] = set()
        self._accounted: list[tuple[Charges, int]] = []  # to take back after a search
        self._rank: dict[Candidate, int] = {}
        self._cost = np.zeros(len(session.nodes), dtype=np.int64)
        self._room: VictimRoom | None = None

    def plan(self, units: list[Candidate], *, must_evict: bool = False) -> Placement | None:
        """A placement with its victims, or `None`. `units` are the candidates, in eviction order.

        With `must_evict`, a placement that needs no new victims is not returned.
        """
        session, gang = self._session, self._gang
        if not could_be_enough(session, gang, (unit.charged(session) for unit in units)):
            return None
        self._rank = {unit: position for position, unit in enumerate(units)}
        with ended_claims_freed(session.snapshot), taken_out(session, self._gone):
            # A victim that is moved is charged to its user twice, which must not cost the gang its reservation.
            may_be_twice = self._gone if gang.firm and session.tree.user_capability else ()
            with uncharged_to_user(session, gang.user, may_be_twice), session.despite_moves(gang):
                nodes = self._place(gang.kept)
            if nodes:
                found = None if must_evict else (list[Candidate](), nodes)
            else:
                stops = (unit.admitted.stop_seconds for unit in (*units, *self._gone) if unit.admitted)
                with session.calendar.starting_after(stops):
                    found = self._search_once(units)
        return self._placement(*found) if found else None

    def _placement(self, chosen: list[Candidate], nodes: dict[str, str]) -> Placement:
        session = self._session
        evicted = victims.as_evicted(chosen)
        new = [self._victim(unit) for unit in evicted]
        session.victim_gangs += [unit.admitted.key for unit in evicted if unit.is_core and unit.admitted]
        session.victim_uids.update(victim.uid for victim in new)
        session.deadlines += filter(None, (session.stuck.due_at(pod) for unit in self._gone for pod in unit.pods))
        earlier = self._gang.preemption or Preemption(victims=[])
        going = victims.still_going(session, earlier)
        if len(everyone := [*going, *new]) > MAX_VICTIMS:  # the others follow once these have gone
            everyone = going if victims.is_any_charged(session, earlier) else new[:MAX_VICTIMS]
        across = earlier.across_queues or bool(self._may_take and new)
        # Once its own victims have gone, it may still wait for another preemptor's.
        awaited = everyone if new or victims.is_any_charged(session, earlier) else []
        whom = name_victims(self._gang.key.namespace, awaited) or "terminating pods"
        message = f"its room is reserved; waiting for {whom} to go"
        preemption = Preemption(victims=everyone, across_queues=across)
        return Placement(nodes, Cause(reason="Preempting", message=message), preemption=preemption)

    def _victim(self, unit: Candidate) -> Victim:
        return unit.victim_of(self._session, self._gang)

    def _search_once(self, units: list[Candidate]) -> Choice | None:
        """Searches, unless the same search has already failed with the same inputs."""
        session = self._session
        inputs = SearchInputs(session, self._gang, type(self).__name__, [*units, *self._gone], bool(self._may_take))
        if inputs.has_failed_before():
            return None
        start = session.snapshot.checkpoint()
        try:
            found = self._search(units)
        finally:
            for charges, sign in self._accounted:
                add_charges(session, charges, -sign)
            session.snapshot.undo(start)
            self._out, self._accounted, self._cost = set(), [], np.zeros_like(self._cost)
        if found is None:
            inputs.note_failure()
        return found

    def _search(self, units: list[Candidate]) -> Choice | None:
        until, is_last, left = self._session.spent + _STEPS_FOR_ROUNDS, False, units
        while found := self._choose(left):
            if not (refused := self._refused_of(found)):
                return found
            if is_last:
                break
            if is_last := self._session.spent > until:
                barred = self._refused(left)
            else:
                barred = [next(unit for unit in reversed(found[0]) if _is_part_of(unit, refused[0]))]
            left = _without(left, set(barred))
        found = None if left is units else self._choose(self._node_by_node(units))
        return None if found is None or self._refused_of(found) else found

    def _choose(self, units: list[Candidate]) -> Choice | None:
        first = self._shortest_prefix(units)
        return first and self._spare(*first)

    def _refused_of(self, choice: Choice) -> list[Candidate]:
        if not (self._session.budgets or self._may_take):
            return []
        self._take_out(())
        return self._refused(victims.as_evicted(choice[0]))

    def _refused(self, units: Sequence[Candidate]) -> list[Candidate]:
        """The candidates that a disruption budget or their queue's share protects once the earlier ones are evicted."""
        with self._taking() as take:
            return [unit for unit in units if not take([unit])]

    def _node_by_node(self, units: list[Candidate]) -> list[Candidate]:
        self._take_out(())
        allowed = set(units).difference(self._refused(units))
        with self._taking() as take:
            return node_by_node(self._session, self._gang, units, allowed, take)

    @contextmanager
    def _taking(self) -> Iterator[Callable[[list[Candidate]], bool]]:
        """Gives a function that counts some candidates as evicted inside the block, if all of them may be."""
        session, allowance, taken = self._session, Allowance(self._session, self._gone), list[Candidate]()

        def take(units: list[Candidate]) -> bool:
            session.spend(len(units) / _VICTIMS_A_STEP)
            for number, unit in enumerate(units):
                objection = allowance.objection(unit, self._gang.key.namespace)
                session.blocking_budget = session.blocking_budget or objection
                if objection or (self._may_take and not self._may_take(unit)):
                    for each in (taken.pop() for _ in range(number)):
                        allowance.take(each, -1)
                        charge_queues(session, [each], 1)
                    return False
                allowance.take(unit)
                charge_queues(session, [unit], -1)
                taken.append(unit)
            return True

        try:
            yield take
        finally:
            charge_queues(session, taken, 1)

    def _shortest_prefix(self, units: list[Candidate]) -> Choice | None:
        """The shortest prefix of `units` whose eviction lets the gang fit, or `None`.

        Taking a prefix means that no candidate is skipped in favour of one later in the eviction order.
        """
        if (fewest := self._fewest(units)) is None:
            return None
        too_few, enough = max(fewest - 1, 0), min(fewest or len(self._gang.members), len(units))
        found: dict[int, dict[str, str] | None] = {}

        def is_enough(length: int) -> bool:
            found[length] = self._fits(units[:length])
            return found[length] is not None

        while not (enough and is_enough(enough)):
            if enough == len(units):
                return None
            too_few, enough = enough, min(enough * 4, len(units))
        length = bisect_left(range(enough), True, lo=too_few + 1, key=is_enough)
        return units[:length], found[length] or {}

    def _fewest(self, units: list[Candidate]) -> int | None:
        """No shorter prefix frees enough resources. Returns `None` if none does, and 0 if that tells nothing."""
        most = len(self._gang.members)
        while self._gang.alike:
            self._room = VictimRoom(self._session, self._gang, units[:most])
            fewest = self._room.fewest()
            if fewest is not None or most >= len(units):
                return fewest
            most *= 8
        return 0

    def _spare(self, units: list[Candidate], nodes: dict[str, str]) -> Choice:
        """Drops every victim that the gang can do without, starting with the one that we least want to evict."""
        used = set(nodes.values())
        if far := {unit for unit in units if used.isdisjoint(map(_NODE, unit.slots))}:
            cores = {unit.admitted.key for unit in units if unit.is_core and unit.admitted and unit not in far}
            nearby = [unit for unit in units if unit not in far or (unit.admitted and unit.admitted.key in cores)]
            if len(nearby) < len(units) and (found := self._fits(nearby, nodes)):
                units, nodes = nearby, found
        self._take_out(units)

        until, untried = self._session.spent + _STEPS_FOR_SPARING, units.copy()
        cores = {unit.admitted.key for unit in units if unit.is_core and unit.admitted}

        def try_last(fits: Callable[[Candidate], dict[str, str] | None]) -> dict[str, str] | None:
            unit = untried.pop()
            key = unit.admitted.key if unit.admitted else None
            if not unit.is_core and key in cores:  # a surplus member can't be spared while its gang's core is evicted
                return None
            self._move([unit], 1)
            if (found := fits(unit)) is None:
                self._move([unit], -1)
            elif key:
                cores.discard(key)
            return found

        if (room := self._room) and not room.has_all(units):
            room = VictimRoom(self._session, self._gang, units)
        needed = room.surely_needed() if room else set()
        while untried and self._session.spent < until:
            if untried[-1] in needed:
                untried.pop()
            elif found := try_last(lambda _: self._place(nodes)):  # noqa: B023
                nodes, needed = found, room.surely_needed() if room else needed
        certain = [unit for unit in units if unit in self._out]
        if not untried:
            return certain, nodes
        # The budget is spent. Spare the rest by resources alone, and run the filters once on the result.
        leaves_room = self._room_check(nodes)
        while untried:
            try_last(lambda unit: nodes if leaves_room(unit) else None)
        found = self._place(nodes)
        return ([unit for unit in units if unit in self._out], found) if found else (certain, nodes)

    def _room_check(self, nodes: dict[str, str]) -> Callable[[Candidate], bool]:
        session, table = self._session, self._session.nodes
        wanted = np.zeros_like(table.allocatable)
        for slot, count in self._gang.slots(nodes).items():
            wanted[table.rows[slot.node]] += table.vector(slot.requests) * count

        def leaves_room(unit: Candidate) -> bool:
            rows = [table.rows[slot.node] for slot in unit.slots if slot.node in table.rows]
            over = (wanted[rows] > 0) & (session.snapshot.used[rows] + wanted[rows] > table.allocatable[rows])
            return not (over.any() or session.shortage(self._gang))

        return leaves_room

    def _fits(self, units: Collection[Candidate], tried: dict[str, str] | None = None) -> dict[str, str] | None:
        self._take_out(units)
        return self._place(tried or {})

    def _place(self, tried: Mapping[str, str]) -> dict[str, str] | None:
        """Places the gang's minimum, preferring free capacity and then the nodes with the fewest victims."""
        session, gang = self._session, self._gang
        if session.shortage(gang) or lacks_resources(session, gang):
            return None
        return minimum_fits(session, gang.afresh(tried), cost=self._cost.astype(np.float64))

    def _take_out(self, units: Collection[Candidate]) -> None:
        """Makes exactly these candidates absent from the snapshot, putting back any others."""
        wanted = set(units)
        back, new = self._out - wanted, wanted - self._out
        self._move(back, 1)
        self._move(new, -1)

    def _move(self, units: Collection[Candidate], sign: int) -> None:
        if not units:
            return
        slots = charge_nodes(self._session, units, sign)
        self._accounted.append((charge_queues(self._session, units, sign), sign))
        self._session.spend(len(units) / _VICTIMS_A_STEP)
        (self._out.difference_update if sign > 0 else self._out.update)(units)
        ranks = np.array([self._rank[unit] for unit in units])
        np.subtract.at(self._cost, slots.rows, sign * (slots.counts * 1000 * len(self._rank) + ranks[slots.groups]))


def could_be_enough(session: Session, gang: Demand, charges: Iterator[Counter[str]]) -> bool:
    """Whether victims that are charged this much are worth a search. A gang that has lent room asks in every plan."""
    if (first := next(charges, None)) is None:
        return gang.firm
    leaving = (unit.charged(session) for unit in victims.leaving(session))
    return not exceeds_idle(session, gang, chain([first], charges, leaving))


def _is_part_of(unit: Candidate, eviction: Candidate) -> bool:
    return unit.pods[0] in eviction.pods if unit.pods else unit.admitted is eviction.admitted


def _without(units: list[Candidate], barred: set[Candidate]) -> list[Candidate]:
    """Drops the `barred` candidates, and every later candidate of the same gangs.

    A gang's later surplus members would be refused for the same reason, and its core can't go without all of them.
    """
    left, gangs = [], set[int]()
    for unit in units:
        if unit in barred and unit.admitted:
            gangs.add(id(unit.admitted))
        if unit not in barred and id(unit.admitted) not in gangs:
            left.append(unit)
    return left
