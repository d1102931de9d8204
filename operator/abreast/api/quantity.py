"""Parses and formats Kubernetes quantities, in the scheduler's units: millicores for cpu, whole units otherwise."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from abreast.api import names
from abreast.api.scope import resource_of

QUANTITY_PATTERN = r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$"

# Amounts are capped so that thousands of them can be summed in 64 bits.
MAX_AMOUNT = 2**50

Amounts = tuple[tuple[str, int], ...]
"""Amounts by resource name: sorted, hashable and without zeros."""

_QUANTITY = re.compile(QUANTITY_PATTERN)
_BINARY: dict[str, int] = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BYTE_RESOURCES = ("memory", "ephemeral-storage", "hugepages-", names.RECLAIMED_MEMORY)


@lru_cache(maxsize=4096)
def parse_milli(quantity: str | int | float) -> int:
    """The quantity in thousandths, rounded up as Kubernetes does."""
    match = _QUANTITY.fullmatch(str(quantity))
    if match is None:
        raise ValueError(f"{quantity!r} is not a quantity, such as 500m, 4 or 16Gi")
    number, suffix = Fraction(match[1]), match[2] or ""
    if suffix in _BINARY:
        return math.ceil(number * _BINARY[suffix] * 1000)
    exponent = _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])
    return math.ceil(number * Fraction(10) ** (exponent + 3))


def from_milli(resource: str, milli: int) -> int:
    return min(milli if resource == "cpu" else -(-milli // 1000), MAX_AMOUNT)


def parse_amount(resource: str, quantity: str | int | float) -> int:
    return from_milli(resource, parse_milli(quantity))


def parse_limit(resource: str, quantity: str | int) -> int:
    """Rounds what comes in whole pieces down, since a request for a further one would exceed the limit."""
    if resource == "cpu" or is_bytes(resource):
        return parse_amount(resource, quantity)
    return min(parse_milli(quantity) // 1000, MAX_AMOUNT)


def parse_amounts(quantities: Mapping[str, str | int]) -> Amounts:
    return amounts({name: parse_amount(name, quantity) for name, quantity in quantities.items()})


def amounts(by_name: Mapping[str, int]) -> Amounts:
    return _shared(tuple(sorted(item for item in by_name.items() if item[1])))


@lru_cache(maxsize=4096)
def _shared(value: Amounts) -> Amounts:
    """Intern the value, so that pods with equal requests share one tuple."""
    return value


def no_counts() -> Counter[Any]:
    """An empty `Counter`, in a tenth of its constructor's time. A plan makes dozens."""
    return Counter.__new__(Counter)


def sum_requests(requests: Iterable[Amounts]) -> Counter[str]:
    counts: dict[Amounts, int] = {}
    for each in requests:
        counts[each] = counts.get(each, 0) + 1
    total: Counter[str] = no_counts()
    for each, count in counts.items():
        for name, amount in each:
            total[name] = total.get(name, 0) + amount * count
    return total


def has_reclaimed(requests: Amounts) -> bool:
    return any(name in names.RECLAIMED_OF.values() for name, _ in requests)


def is_extended(resource: str) -> bool:
    """Whether the resource is a GPU or another device, and not one that every node has."""
    return "/" in resource and resource not in names.RECLAIMED_OF.values()


def is_bytes(resource: str) -> bool:
    return resource.startswith(_BYTE_RESOURCES)


def format_amount(resource: str, amount: int) -> str:
    """Format an amount in its shortest exact form, which `parse_amount` reads back."""
    if resource_of(resource) == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        decimal = {suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}
        units = _BINARY | decimal
        return min((f"{amount // unit}{name}" for name, unit in units.items() if not amount % unit), key=len)
    return str(amount)


def covers(have: Amounts, wanted: Amounts) -> bool:
    return Counter(dict(have)) >= Counter(dict(wanted))
