"""Evicts reclaimed work from nodes whose offer has stayed below what runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.gang.reservation import Room
from abreast.placement.actions import victims
from abreast.placement.actions.victims import Unit
from abreast.placement.session import Session

Excess = Counter[tuple[str, str]]  # by node and resource


class Shedding(NamedTuple):
    gangs: dict[Key, Cause]
    pods: list[tuple[Pod, Cause]]


def shed(session: Session) -> Shedding:
    """The capacity is gone, so only a disruption budget protects a victim."""
    limits = session.situation.overdrawn
    if not limits:
        return Shedding({}, [])
    gone = victims.leaving(session)
    going = {pod.uid for unit in gone for pod in unit.pods}
    residents = session.snapshot.residents.by_uid.values()
    staying = [pod for pod, node, _ in residents if pod.node and node in limits and pod.uid not in going]
    excess = _use(staying, session) - Excess({(node, name): n for node in limits for name, n in limits[node].items()})

    using = [pod for pod in staying if _use([pod], session) & excess]
    keys = {pod.group_key for pod in using if isinstance(pod, Member)} & session.tenancy.holders.keys()
    units = victims.of_gangs(session, (session.tenancy.holders[key] for key in keys), going)
    loose = (pod for pod in using if not (isinstance(pod, Member) and pod.group_key in keys))
    units += [Unit([pod], Counter([Room(pod.node or "", pod.requests)]), None, is_core=True) for pod in loose]
    chosen = _choose(session, units, excess, gone)

    result = Shedding({}, [])
    for unit in victims.as_evicted(chosen):
        node, _ = min(_use(unit.pods, session) & excess)
        cause = Cause(reason="OfferShrank", message=f"the reclaimed capacity on {node} has shrunk below what runs")
        if unit.holder and unit.is_core:
            result.gangs[unit.holder.key] = cause
        else:
            result.pods.append((unit.pods[0], cause))
    return result


def _choose(session: Session, units: list[Unit], excess: Excess, gone: Sequence[Unit]) -> list[Unit]:
    """Surplus members; then, of the lowest priority, whoever frees the most of what is still short."""

    def with_surplus(unit: Unit) -> list[Unit]:
        return [each for each in units if each.holder is unit.holder] if unit.is_core and unit.holder else [unit]

    def left(taken: Iterable[Unit]) -> Excess:
        return excess - _use((pod for unit in set(taken) for pod in unit.pods), session)

    def merit(unit: Unit) -> tuple[object, ...]:
        freed = _use((pod for each in with_surplus(unit) if each not in chosen for pod in each.pods), session) & short
        share = sum(amount / short[place] for place, amount in freed.items())
        priority = unit.holder.priority if unit.holder else unit.pods[0].priority
        return not freed, unit.is_core, priority, -share if unit.is_core else 0

    chosen: list[Unit] = []
    open_units = list(units)
    while (short := left(chosen)) and open_units:
        best = min(open_units, key=merit)
        if merit(best)[0]:
            break
        more = [each for each in with_surplus(best) if each not in chosen]
        allowed = not victims.over_budget(session, more, [*gone, *chosen])
        chosen += more if allowed else []
        open_units = [each for each in open_units if each is not best and each not in chosen]
    for unit in reversed(chosen.copy()):
        rest = [each for each in chosen if each is not unit]
        tied = unit.holder and not unit.is_core and any(each.is_core and each.holder is unit.holder for each in chosen)
        if not tied and left(rest) == left(chosen):
            chosen = rest
    return chosen


def _use(pods: Iterable[Pod], session: Session) -> Excess:
    """Of the resources that are overdrawn."""
    limits, use = session.situation.overdrawn, Excess()
    for pod in pods:
        for name, amount in pod.requests:
            if pod.node and name in limits.get(pod.node, ()):
                use[pod.node, name] += amount
    return use
