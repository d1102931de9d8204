"""Defines a slot: the capacity that one pod requests on one node."""

from collections import Counter
from typing import NamedTuple

from abreast.api.quantity import Amounts, sum_requests


class Slot(NamedTuple):
    node: str
    requests: Amounts


def total_of(counts: Counter[Slot]) -> Counter[str]:
    return sum_requests(slot.requests for slot in counts.elements())
