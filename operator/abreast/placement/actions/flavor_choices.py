"""Leaves out the choices of flavors that can't start a gang unless an earlier one does.

A launcher may go to any of several flavors, whichever its workers get. Once it has room in one, trying the workers'
flavor again with the launcher elsewhere would only repeat the answer.
"""

from dataclasses import replace

from abreast.gang.minimum import Minimum
from abreast.placement.actions.allocate import behind_earmark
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
        main, others = with_devices(choice), tuple(each for each in choice if not each[0].has_devices)
        if main in settled:
            continue
        found.append(choice)
        if {flavor for _, flavor in main}.isdisjoint(flavor for _, flavor in others):
            if others not in has_room:
                has_room[others] = _others_have_room(session, session.flavors.tried(gang, choice))
            settled.update([main] * has_room[others])
    return found


def with_devices(choice: Choice) -> Choice:
    return tuple(each for each in choice if each[0].has_devices)


def _are_independent(session: Session, gang: Demand) -> bool:
    """Whether the nodes of some members have no bearing on where the others may go."""
    topology = gang.spec.topology
    is_tied = gang.is_social or (topology and (topology.required or topology.segment))
    return session.rules.is_built_in and not (is_tied or gang.firm or gang.placed)


def _others_have_room(session: Session, way: Demand) -> bool:
    if way.spec.queue not in session.tree.paths or (way.spec.profile or DEFAULT) not in session.rules.profiles:
        return False
    pods = [pod for pod in (*way.members, *way.stand_ins) if not group_of(pod).has_devices]
    others = replace(way, members=pods, stand_ins=(), arrived=(), minimum=Minimum(len(pods)), kept={})
    return not behind_earmark(session, others) and minimum_fits(session, others) is not None
