"""Defines `Drain`, which `actions/drain.py` chooses."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.nodes import Mask


class Drain(NamedTuple):
    """The capacity that a draining gang waits for. Later gangs may use it if they end by `needed_at`, or borrow it."""

    gang: Demand
    nodes: Mapping[str, str]  # pod UID to node
    slots: Counter[Slot]
    eligible: Mask  # every node that the gang could use
    needed_at: float  # a timestamp: the earliest that the gang can start, going by the known run times
