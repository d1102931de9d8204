"""The types and functions that Kubernetes adds to CEL for device selectors: quantities, versions and some for text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celpy.celtypes import (
    BoolType,
    DoubleType,
    IntType,
    ListType,
    StringType,
    logical_and,
    logical_condition,
    logical_or,
)

from abreast.api.quantity import parse_milli

_VERSION = re.compile(r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


@dataclass(frozen=True, order=True)
class Quantity:
    milli: int


@dataclass(frozen=True, order=True)
class Version:
    release: tuple[int, ...]
    is_final: bool  # a pre-release comes before its release
    pre_release: tuple[tuple[bool, int, str], ...]  # numbers come before words


def version(text: str) -> Version:
    if not (found := _VERSION.fullmatch(text)):
        raise ValueError(f"{text!r} is no semantic version")
    parts = found[4].split(".") if found[4] else []
    pre_release = tuple((False, int(each), "") if each.isdecimal() else (True, 0, each) for each in parts)
    return Version(tuple(map(int, found.groups()[:3])), not parts, pre_release)


def _milli(amount: Quantity | int) -> int:
    return amount.milli if isinstance(amount, Quantity) else int(amount) * 1000


def _whole(amount: Quantity) -> IntType:
    if amount.milli % 1000:
        raise ValueError("the quantity is no whole number")
    return IntType(amount.milli // 1000)


def _keeping_errors(operator: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """The library would replace two errors with one that no longer tells what went wrong."""
    return lambda one, other: (
        one if isinstance(one, Exception) and isinstance(other, Exception) else operator(one, other)
    )


def _substring(text: str, start: int, end: int | None = None) -> StringType:
    if not 0 <= start <= (len(text) if end is None else end) <= len(text):
        raise ValueError("the substring is out of range")
    return StringType(text[start:end])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_&&_": _keeping_errors(logical_and),
    "_?_:_": lambda test, *branches: test if isinstance(test, Exception) else logical_condition(test, *branches),
    "_||_": _keeping_errors(logical_or),
    "quantity": lambda text: Quantity(parse_milli(str(text))),
    "semver": version,
    "isSemver": lambda text: BoolType(bool(_VERSION.fullmatch(text))),
    "compareTo": lambda one, other: IntType((one > other) - (one < other)),
    "isGreaterThan": lambda one, other: BoolType(one > other),
    "isLessThan": lambda one, other: BoolType(one < other),
    "add": lambda one, other: Quantity(one.milli + _milli(other)),
    "sub": lambda one, other: Quantity(one.milli - _milli(other)),
    "sign": lambda amount: IntType((amount.milli > 0) - (amount.milli < 0)),
    "isInteger": lambda amount: BoolType(not amount.milli % 1000),
    "asInteger": _whole,
    "asApproximateFloat": lambda amount: DoubleType(amount.milli / 1000),
    "major": lambda each: IntType(each.release[0]),
    "minor": lambda each: IntType(each.release[1]),
    "patch": lambda each: IntType(each.release[2]),
    "lowerAscii": lambda text: StringType(text.encode().lower().decode()),
    "upperAscii": lambda text: StringType(text.encode().upper().decode()),
    "trim": lambda text: StringType(text.strip()),
    "substring": _substring,
    "indexOf": lambda text, part: IntType(text.find(part)),
    "split": lambda text, separator: ListType(map(StringType, text.split(separator))),
}
