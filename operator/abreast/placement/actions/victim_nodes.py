"""Proposes victims node by node, for when their queues and disruption budgets can give up only some of them.

Taken in eviction order, those would be scattered over the nodes, and a gang of whole nodes would find none free.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np

from abreast.api.quantity import amounts
from abreast.placement.actions.victims import Candidate
from abreast.placement.backlog import scarcest
from abreast.placement.demand import Demand
from abreast.placement.nodes import Floats, Ints
from abreast.placement.session import Session
from abreast.placement.slot_table import slot_table

_MOST_ROUNDS = 200  # in a larger cluster, each takes several nodes


def node_by_node(
    session: Session,
    gang: Demand,
    units: Sequence[Candidate],
    allowed: Collection[Candidate],
    take: Callable[[list[Candidate]], bool],
) -> list[Candidate]:
    """The candidates of one node after another, each time the node that uses least of what the queues have left.

    `allowed` is one choice of as many as may go. `take` says whether all of some may go too, and then counts them.
    """
    largest = gang.largest_requests
    wanted, slots = session.nodes.vector(largest), slot_table(session.nodes, [unit.slots for unit in units])
    scarce = session.nodes.vector(amounts(dict.fromkeys(scarcest(largest), 1))) * wanted
    worth = (slots.amounts[:, scarce > 0] / scarce[scarce > 0]).max(axis=1, initial=0)  # in members
    numbers, rows = slots.groups[worth > 0], slots.rows[worth > 0]
    sizes = np.bincount(slots.groups, worth, len(units))
    gains = _gains(session, gang, wanted, rows, slots.amounts[worth > 0])
    queues = np.unique([unit.admitted.spec.queue if unit.admitted else "" for unit in units], return_inverse=True)[1]
    left = np.bincount(queues, sizes * [unit in allowed for unit in units])
    on_node = _by_node(units, numbers, rows)

    taken: dict[int, None] = {}
    untried, at_once = gains > 0, int(np.count_nonzero(gains)) // _MOST_ROUNDS + 1
    while untried.any():
        shares = np.divide(sizes, left[queues], out=np.where(sizes > 0, np.inf, 0), where=left[queues] > 0)
        costs = np.where(untried, np.bincount(rows, shares[numbers], len(gains)) / np.maximum(gains, 1), np.inf)
        if not (best := [row for row in np.argsort(costs, kind="stable")[:at_once].tolist() if costs[row] < np.inf]):
            break
        untried[best] = False
        for row in best:
            new = sorted(on_node[row].difference(taken))
            if take([units[number] for number in new]):
                taken |= dict.fromkeys(new)
                np.subtract.at(left, queues[new], sizes[new])
                sizes[new] = 0
    return [units[number] for number in taken]


def _gains(session: Session, gang: Demand, wanted: Ints, rows: Ints, freed: Ints) -> Floats:
    """How many more members each node could take with all its candidates gone."""

    def fitting(free: Ints) -> Ints:
        members: Ints = np.maximum(free[:, wanted > 0] // wanted[wanted > 0], 0).min(axis=1, initial=gang.minimum.size)
        return members

    free = session.nodes.allocatable - session.snapshot.used
    before = fitting(free)
    np.add.at(free, rows, freed)
    return np.where(session.if_empty.eligible(gang), fitting(free) - before, 0)


def _by_node(units: Sequence[Candidate], numbers: Ints, rows: Ints) -> dict[int, set[int]]:
    """By row, the numbers of the candidates that must go. A gang's core takes its surplus members with it."""
    of_gang, found = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
    for number, unit in enumerate(units):
        of_gang[id(unit.admitted)].append(number)
    for number, row in zip(numbers.tolist(), rows.tolist(), strict=True):
        found[row].update(of_gang[id(units[number].admitted)] if units[number].is_core else [number])
    return found
