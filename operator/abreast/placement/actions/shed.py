"""Evicts pods that run on reclaimed capacity (requested by other pods but unused) from nodes where that capacity has
stayed below what those pods request.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.api.slot import Slot
from abreast.placement.actions import victims
from abreast.placement.actions.victims import Allowance, Candidate
from abreast.placement.session import Session

Excess = Counter[tuple[str, str]]  # by node and resource


class Shedding(NamedTuple):
    gangs: dict[Key, Cause]
    pods: list[tuple[Pod, Cause]]


def shed(session: Session) -> Shedding:
    """Chooses the gangs and pods to evict. The capacity is gone, so only a PodDisruptionBudget protects a victim."""
    limits = session.inputs.overdrawn
    if not limits:
        return Shedding({}, [])
    gone = victims.leaving(session)
    going = {pod.uid for unit in gone for pod in unit.pods}.union(session.stuck.uids)
    residents = session.snapshot.residents.by_uid.values()
    staying = [pod for pod, node, _ in residents if pod.node and node in limits and pod.uid not in going]
    excess = _use(staying, session) - Excess({(node, name): n for node in limits for name, n in limits[node].items()})

    using = [pod for pod in staying if any(place in excess for place in _use([pod], session))]
    keys = {pod.group_key for pod in using if isinstance(pod, Member)} & session.usage.admitted_gangs.keys()
    units = victims.of_gangs(session, (session.usage.admitted_gangs[key] for key in keys), going)
    loose = (pod for pod in using if not (isinstance(pod, Member) and pod.group_key in keys))
    units += [Candidate([pod], Counter([Slot(pod.node or "", pod.requests)]), None, is_core=True) for pod in loose]
    chosen = _choose(session, units, excess, gone)

    result = Shedding({}, [])
    for unit in victims.as_evicted(chosen):
        node, _ = min(place for place in _use(unit.pods, session) if place in excess)
        cause = Cause(reason="OfferShrank", message=f"the reclaimed capacity on {node} has shrunk below what runs")
        if unit.admitted and unit.is_core:
            result.gangs[unit.admitted.key] = cause
        else:
            result.pods.append((unit.pods[0], cause))
    return result


def _choose(session: Session, units: list[Candidate], excess: Excess, gone: Sequence[Candidate]) -> list[Candidate]:
    """Picks victims node by node, and then spares those that turn out not to be needed.

    Members beyond a gang's minimum go first, then the lowest priority, then whichever frees most of the shortfall.
    """
    uses = {unit: _use(unit.pods, session) for unit in units}
    of_gang: defaultdict[int, list[Candidate]] = defaultdict(list)
    on_node: defaultdict[str, dict[Candidate, None]] = defaultdict(dict)
    for unit in units:
        of_gang[id(unit.admitted or unit)].append(unit)
    for unit in units:
        for node, _ in (
            place for each in (of_gang[id(unit.admitted or unit)] if unit.is_core else [unit]) for place in uses[each]
        ):
            on_node[node][unit] = None
    short, allowance, chosen = excess.copy(), Allowance(session, gone), dict[Candidate, None]()

    def with_surplus(unit: Candidate) -> list[Candidate]:
        return [each for each in (of_gang[id(unit.admitted or unit)] if unit.is_core else [unit]) if each not in chosen]

    def merit(unit: Candidate) -> tuple[object, ...]:
        freed = sum((uses[each] for each in with_surplus(unit)), Excess())
        share = sum(min(amount / short[place], 1) for place, amount in freed.items() if short[place] > 0)
        priority = unit.admitted.priority if unit.admitted else unit.pods[0].priority
        return not share, unit.is_core, priority, -share if unit.is_core else 0

    for node, name in sorted(excess):
        while short[node, name] > 0 and on_node[node]:
            best = min(on_node[node], key=merit)
            del on_node[node][best]
            more = with_surplus(best)
            if merit(best)[0] or allowance.objection(whole := victims.as_evicted(more)[0]):
                continue
            allowance.take(whole)
            for each in more:
                chosen[each] = None
                short.subtract(uses[each])
    for unit in reversed(list(chosen)):
        tied = (
            unit.admitted and not unit.is_core and (last := of_gang[id(unit.admitted)][-1]).is_core and last in chosen
        )
        if not tied and all(short[place] + amount <= 0 for place, amount in uses[unit].items() if place in excess):
            del chosen[unit]
            short.update(uses[unit])
    return list(chosen)


def _use(pods: Iterable[Pod], session: Session) -> Excess:
    """What the pods request of the resources in `overdrawn`, by node and resource."""
    limits, use = session.inputs.overdrawn, Excess()
    for pod in pods:
        for name, amount in pod.requests:
            if pod.node and name in limits.get(pod.node, ()):
                use[pod.node, name] += amount
    return use
