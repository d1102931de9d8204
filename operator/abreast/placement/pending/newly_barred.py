"""Finds the gangs of the backlog that a turn would bar. Until they have one, they count in their queue's demand."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from abreast.api.objects import Key
from abreast.placement.framework.queue_limits import PerUser
from abreast.placement.pending.vacancies import Vacancies, nodes_of_queue
from abreast.placement.session import Session


def newly_barred(session: Session, starters: Collection[tuple[str, str]]) -> list[Key]:
    """`starters` has the queue and the user of each gang that got nodes in this plan."""
    found = list(_over_a_user_limit(session, starters)) if session.inputs.explaining else []
    return [*found, *_too_large(session)] if session.inputs.checks_sizes else found


def _over_a_user_limit(session: Session, starters: Collection[tuple[str, str]]) -> Iterator[Key]:
    paths, limits = session.tree.paths, session.tree.user_capability
    started = {(each, user) for queue, user in starters for each in paths.get(queue, ()) if each in limits}
    for queue, needs in session.inputs.backlog.by_queue.items() if started else ():
        users = {user for limited, user in started if limited in paths.get(queue, ())}
        for user, alike in product(users, needs.values()):
            own = [each.gang for each in alike.values() if each.gang.user == user and not each.is_barred]
            if own and PerUser().refusal(own[0], session.context):
                yield from (gang.key for gang in own)


def _too_large(session: Session) -> Iterator[Key]:
    """Those for which the nodes that they may use would lack resources even if they were idle."""
    idle = Vacancies(session, np.zeros_like(session.nodes.allocatable))
    for queue, needs in session.inputs.backlog.by_queue.items():
        for need, alike in needs.items() if queue in session.tree.paths else ():
            if idle.freed_at(need, nodes_of_queue(session, queue)) is None:
                yield from alike
