"""The actions that evict: preempt within a queue, and reclaim across queues.

Victims are taken out in the undo log and the gang is placed with every filter. Nothing is evicted unless it fits.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from abreast.api.podgroup import Cause, Preemption
from abreast.gang.words import name_victims
from abreast.placement.actions import victims
from abreast.placement.actions.victims import Unit
from abreast.placement.demand import Demand, Placement
from abreast.placement.session import Session

_MAX_ROUNDS = 32

Objection = Callable[[Sequence[Unit]], Unit | None]


def preempt(session: Session, gang: Demand) -> Placement | None:
    queue, tenancy, plain = gang.spec.queue, session.tenancy, session.settings.preempt_plain_pods
    lower = min(tenancy.priorities[queue], default=gang.priority) < gang.priority
    if gang.started or not gang.preempts or not (lower or plain or gang.firm):
        return None
    gone = victims.leaving(session)
    holders = (each for each in tenancy.by_queue[queue].values() if each.priority < gang.priority)
    units = victims.candidates(session, gang, holders, _uids(gone), plain=plain)
    return _Eviction(session, gang, gone, lambda _: None).plan(units, across_queues=False)


def reclaim(session: Session, gang: Demand) -> Placement | None:
    """For a gang whose queue stays within what it deserves, of at least one resource that the gang asks for."""
    queue, tree, shares = gang.spec.queue, session.tree, session.shares
    others = [name for name, held in session.tenancy.by_queue.items() if held and name != queue and name in tree.paths]
    if gang.started or not gang.preempts or not others or any(gang.total[name] for name in shares.overpromised()):
        return None
    gone = victims.leaving(session)

    def may_take(unit: Unit) -> bool:
        """With the victims before it taken out."""
        assert unit.holder
        ours, theirs = tree.branches(queue, unit.holder.spec.queue)
        deserved, allocated = shares.deserved, shares.allocated
        owed = any(
            all(allocated[name][resource] + gang.total[resource] <= deserved[name].get(resource, 0) for name in ours)
            and all(allocated[name][resource] > deserved[name].get(resource, 0) for name in theirs)
            for resource in shares.contested(gang.total & unit.total)
        )
        guaranteed = any(
            unit.total[resource] and allocated[name][resource] - unit.total[resource] < floor
            for name in theirs
            for resource, floor in tree.guarantee[name].items()
        )
        if not (ours and theirs and owed) or guaranteed or not all(tree.specs[name].reclaimable for name in theirs):
            return False
        # Two queues can each be owed a different resource. Room changes hands again only if that is fairer.
        return not unit.holder.reclaimed or shares.share(ours[-1], gang.total) < shares.share(theirs[-1])

    def objection(units: Sequence[Unit]) -> Unit | None:
        taken = []
        try:
            for unit in victims.as_evicted(units):
                if not may_take(unit):
                    return next(each for each in reversed(units) if each.pods[0] in unit.pods)
                taken.append(unit)
                _account(session, [unit], -1)
            return None
        finally:
            _account(session, taken, 1)

    holders = (each for name in others for each in session.tenancy.by_queue[name].values())
    with _taken_out(session, gone):
        units = [
            unit for unit in victims.candidates(session, gang, holders, _uids(gone), plain=False) if may_take(unit)
        ]
    return _Eviction(session, gang, gone, objection).plan(units, across_queues=True)


class _Eviction:
    def __init__(self, session: Session, gang: Demand, gone: list[Unit], objection: Objection) -> None:
        self._session, self._gang, self._gone, self._objection = session, gang, gone, objection

    def plan(self, units: list[Unit], *, across_queues: bool) -> Placement | None:
        session, gang = self._session, self._gang
        if not units and not gang.firm:
            return None
        with _taken_out(session, self._gone):
            found = self._search(units)
        if found is None:
            return None
        chosen, nodes = found
        new = [unit.victim for unit in victims.as_evicted(chosen)]
        session.doomed.update(victim.uid for victim in new)
        earlier = gang.preemption or Preemption(victims=[])
        everyone = [*victims.still_going(session, earlier), *new]
        preemption = Preemption(victims=everyone, across_queues=earlier.across_queues or (across_queues and bool(new)))
        message = f"its room is reserved; waiting for {name_victims(everyone) or 'terminating pods'} to go"
        return Placement(nodes, Cause(reason="Preempting", message=message), preemption=preemption)

    def _search(self, units: list[Unit]) -> tuple[list[Unit], dict[str, str]] | None:
        if nodes := self._fits([]):
            return [], nodes
        for _ in range(_MAX_ROUNDS):
            if (length := self._shortest_start(units)) is None:
                return None
            chosen, nodes = self._reprieve(units[:length])
            barred = victims.over_budget(self._session, chosen, self._gone) or self._objection(chosen)
            if barred is None:
                return chosen, nodes
            # Its gang's later surplus members would meet the same objection, and its core needs them all.
            after = set(units[units.index(barred) :])
            units = [
                u for u in units if u is not barred and not (u in after and u.holder and u.holder is barred.holder)
            ]
        return None

    def _shortest_start(self, units: list[Unit]) -> int | None:
        """How many of the list will do, so that no better victim is passed over for a worse.

        A try costs as much as it has victims, so the short starts are tried first.
        """
        too_few, enough = 0, min(len(units), len(self._gang.members))
        while not enough or self._fits(units[:enough]) is None:
            if enough == len(units):
                return None
            too_few, enough = enough, min(enough * 4, len(units))
        return bisect_left(range(enough), True, lo=too_few + 1, key=lambda n: self._fits(units[:n]) is not None)

    def _reprieve(self, units: list[Unit]) -> tuple[list[Unit], dict[str, str]]:
        """Drops every victim that the gang can do without, the one that we least want to evict first."""
        nodes = self._fits(units) or {}
        used = set(nodes.values())
        near = {unit for unit in units if any(room.node in used for room in unit.rooms)}
        cores = {unit.holder.key for unit in near if unit.is_core and unit.holder}
        nearby = [unit for unit in units if unit in near or (unit.holder and unit.holder.key in cores)]
        if len(nearby) < len(units) and (found := self._fits(nearby, nodes)):
            units, nodes = nearby, found
        for unit in reversed(units.copy()):
            needs_it = not unit.is_core and any(each.is_core and each.holder is unit.holder for each in units)
            rest = [each for each in units if each is not unit]
            if not needs_it and (found := self._fits(rest, nodes)):
                units, nodes = rest, found
        return units, nodes

    def _fits(self, units: Sequence[Unit], tried: dict[str, str] | None = None) -> dict[str, str] | None:
        """Idle room first, and then the nodes on which the fewest pods pay for it."""
        session, table = self._session, self._session.nodes
        cost = np.zeros(len(table))
        for position, unit in enumerate(units):
            for room, count in unit.rooms.items():
                if room.node in table.rows:
                    cost[table.rows[room.node]] += count + position / len(units) / 1000
        with _taken_out(session, units):
            return session.minimum_fits(self._gang.afresh(tried or (None if units else self._gang.kept)), cost=cost)


@contextmanager
def _taken_out(session: Session, units: Sequence[Unit]) -> Iterator[None]:
    snapshot, known = session.snapshot, session.snapshot.residents.by_uid
    start = snapshot.checkpoint()
    snapshot.charge(Counter(room for unit in units for room in unit.rooms.elements()), -1)
    snapshot.move((known[pod.uid] for unit in units for pod in unit.pods if pod.uid in known), -1)
    _account(session, units, -1)
    try:
        yield
    finally:
        _account(session, units, 1)
        snapshot.undo(start)


def _account(session: Session, units: Sequence[Unit], sign: int) -> None:
    totals: dict[tuple[str, bool], dict[str, int]] = {}
    for unit in units:
        if unit.holder:
            total = totals.setdefault((unit.holder.spec.queue, unit.holder.spec.preemptible), {})
            for name, amount in unit.total.items():
                total[name] = total.get(name, 0) + amount
    for (queue, preemptible), total in totals.items():
        session.shares.add(queue, total, sign, preemptible=preemptible)


def _uids(units: Sequence[Unit]) -> set[str]:
    return {pod.uid for unit in units for pod in unit.pods}
