"""Leaves out the choices of flavors that can't start a gang unless an earlier one does.

A launcher may go to any of several flavors, whichever its workers get. Once it has room in one, trying the workers'
flavor again with the launcher elsewhere would only repeat the answer.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from abreast.api.scope import scope_of
from abreast.gang.minimum import Minimum
from abreast.placement.actions.allocate import enqueue, refuse_if_earmarked
from abreast.placement.actions.drain import MAX_DRAINS
from abreast.placement.actions.earmarking import behind_earmark
from abreast.placement.actions.fit_checks import minimum_fits
from abreast.placement.demand import Demand
from abreast.placement.flavors import Choice, group_of
from abreast.placement.framework.profile import DEFAULT
from abreast.placement.session import Session


def worth_trying(session: Session, gang: Demand, choices: list[Choice]) -> list[Choice]:
    if len({group.has_devices for group, _ in choices[0]}) < 2 or not _are_independent(session, gang):
        return choices
    has_room: dict[Choice, bool] = {}  # by the flavors of the members without devices
    settled, found = set[Choice](), []
    for choice in choices:
        main, others = _with_devices(choice), tuple(each for each in choice if not each[0].has_devices)
        if main in settled:
            continue
        found.append(choice)
        if {flavor for _, flavor in main}.isdisjoint(flavor for _, flavor in others):
            if others not in has_room:
                has_room[others] = _others_have_room(session, session.flavors.tried(gang, choice))
            if has_room[others]:
                settled.add(main)
    return found


def ways_to_drain(
    session: Session, gang: Demand, choices: list[Choice], tried: Collection[Choice], hopeful: Collection[Choice]
) -> Iterator[Demand]:
    """The `hopeful` ones of the `tried` choices and, since another gang may drain the launcher's nodes, the untried."""
    is_open: dict[Choice, bool] = {}  # by the flavors of the members with devices
    for choice in choices:
        if choice in hopeful:
            yield (way := session.flavors.tried(gang, choice))
            if len(tried) < len(choices):
                is_open[_with_devices(choice)] = _is_undrained(session, way, _with_devices(choice))
        elif choice not in tried and is_open.get(_with_devices(choice)):
            way = session.flavors.tried(gang, choice)
            if not (enqueue(session, way) or refuse_if_earmarked(session, way) or session.if_empty.never_fits(way)):
                yield way


def _with_devices(choice: Choice) -> Choice:
    return tuple(each for each in choice if each[0].has_devices)


def _is_undrained(session: Session, way: Demand, main: Choice) -> bool:
    if len(session.drains) == MAX_DRAINS:
        return False
    nodes = [session.if_empty.eligible(way) & session.scopes.flavors[flavor] for _, flavor in main]
    return not any((ours & other.eligible).any() for ours in nodes for other in session.drains)


def _are_independent(session: Session, gang: Demand) -> bool:
    """Whether the nodes of some members have no bearing on where the others may go, or on which of them must fit."""
    topology = gang.spec.topology
    is_tied = gang.is_social or (topology and (topology.required or topology.segment))
    has_surplus = len(gang.members) > gang.minimum.size
    return session.rules.is_built_in and not (is_tied or has_surplus or gang.firm or gang.placed)


def _others_have_room(session: Session, way: Demand) -> bool:
    if way.spec.queue not in session.tree.paths or (way.spec.profile or DEFAULT) not in session.rules.profiles:
        return False
    pods = [pod for pod in (*way.members, *way.stand_ins) if not group_of(pod).has_devices]
    others = replace(way, members=pods, stand_ins=(), arrived=(), minimum=Minimum(len(pods)), kept={})
    is_hindered = behind_earmark(session, others) or _hinders_reclaim(session, others)
    return not is_hindered and minimum_fits(session, others) is not None


def _hinders_reclaim(session: Session, others: Demand) -> bool:
    """Whether these members would borrow in their flavor, or take what is overpromised there."""
    shares, paths = session.shares, session.tree.paths
    may_reclaim = "reclaim" in session.settings.actions and not session.inputs.only_free_room
    if not may_reclaim or all(name == others.spec.queue for name in session.usage.by_queue):
        return False
    names = [name for name in shares.contested(others.total) if scope_of(name)]
    measured = ((queue, name) for queue in paths[others.spec.queue] for name in shares.measures(queue, names))
    is_borrowing = any(shares.excess(queue, name, others.total) > 0 for queue, name in measured)
    return is_borrowing or not set(names).isdisjoint(shares.overpromised())
