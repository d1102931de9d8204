"""Lays out many slots as arrays, with no Python step for each. A preemption may go over tens of thousands."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from abreast.api.slot import Slot
from abreast.placement.nodes import Ints, NodeTable


class SlotTable(NamedTuple):
    """Has an entry for each distinct slot of each group, unless its node is gone."""

    groups: Ints  # the number of its group
    rows: Ints  # that of its node
    counts: Ints
    amounts: Ints  # by resource: its requests times its count


def slot_table(nodes: NodeTable, groups: Sequence[Counter[Slot]]) -> SlotTable:
    slots = list(chain.from_iterable(groups))
    rows = np.fromiter(map(nodes.rows.get, map(itemgetter(0), slots), repeat(-1)), np.int64, len(slots))
    counts = np.fromiter(chain.from_iterable(map(dict.values, groups)), np.int64, len(slots))
    numbers = np.arange(len(groups)).repeat(list(map(len, groups)))
    amounts = nodes.vectors(list(map(itemgetter(1), slots))) * counts[:, None]
    known = rows >= 0
    return SlotTable(numbers[known], rows[known], counts[known], amounts[known])
