"""Defines one day's usage, and how it is stored: in a ConfigMap of that day in the operator's namespace."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from itertools import accumulate
from typing import NamedTuple

import orjson
from pydantic import AwareDatetime, FiniteFloat, TypeAdapter

from abreast.api.objects import Key, Raw
from abreast.api.quantity import is_bytes, parse_milli

DAYS_KEPT = 90
OTHERS = "(others)"
DATA_KEY, THROUGH_KEY = "usage.json", "through"
_PREFIX = "abreast-usage-"
# A ConfigMap holds 1 MiB.
_BYTES_WITH_USERS, _BYTES_WITH_QUEUES, _BYTES_WITH_RESOURCES, _BYTES_OF_RECENT = 600_000, 700_000, 750_000, 200_000
_BYTES_OF_NUMBERS = 100


class Account(NamedTuple):
    queue: str
    user: str
    namespace: str
    flavor: str
    resource: str


@dataclass(slots=True)
class Use:
    """In the planner's units, such as millicores."""

    ran: float = 0  # the requests of bound members, times seconds
    held: float = 0  # the same for reserved room in which no member was bound
    running: float = 0  # what those two grow by each second, as of the day's `through`
    holding: float = 0


Recent = dict[tuple[str, str], dict[str, float]]
"""By queue and user: the average use of each resource, in which the past counts for less."""


@dataclass
class DayUsage:
    day: date
    through: datetime  # all use until then is counted, and none after
    uses: dict[Account, Use] = field(default_factory=dict)
    recent: Recent = field(default_factory=dict)
    spent_at: dict[str, datetime] = field(default_factory=dict)  # by queue: when its budget ran out
    _bytes: int = 0

    def of(self, account: Account) -> Use:
        """Once the day is full, further users share one account, and in the end further queues do."""
        if known := self.uses.get(account):
            return known
        if self._bytes > _BYTES_WITH_USERS:
            account = account._replace(user=OTHERS, namespace=OTHERS)
        if account not in self.uses and self._bytes > _BYTES_WITH_QUEUES:
            account = account._replace(queue=OTHERS, flavor=OTHERS)
        if account not in self.uses and self._bytes > _BYTES_WITH_RESOURCES:
            account = account._replace(resource=OTHERS)
        if account not in self.uses:
            self.uses[account] = Use()
            self._bytes += len(orjson.dumps(list(account))) + _BYTES_OF_NUMBERS
        return self.uses[account]

    def to_data(self) -> Raw:
        recent = [(*whose, *each) for whose, amounts in self.recent.items() for each in amounts.items()]
        recent.sort(key=lambda row: -in_hours(row[2], row[3]))
        sizes = accumulate(len(orjson.dumps(row)) + 1 for row in recent)
        stored = {
            "uses": [[list(key), [use.ran, use.held, use.running, use.holding]] for key, use in self.uses.items()],
            "recent": [row for row, size in zip(recent, sizes, strict=True) if size < _BYTES_OF_RECENT],
            "spentAt": self.spent_at,
        }
        return {THROUGH_KEY: self.through.isoformat(), DATA_KEY: orjson.dumps(stored).decode()}


class StoredDay(NamedTuple):
    """Kept as text, since most days are seldom read."""

    day: date
    through: datetime
    text: str

    def read(self) -> DayUsage:
        """Raises ValueError if it is damaged."""
        stored, usage = _STORED.validate_json(self.text), DayUsage(self.day, self.through)
        for account, numbers in stored.uses:
            usage.uses[account] = Use(*numbers)
            usage._bytes += len(orjson.dumps(list(account))) + _BYTES_OF_NUMBERS
        for queue, user, resource, amount in stored.recent:
            usage.recent.setdefault((queue, user), {})[resource] = amount
        usage.spent_at = stored.spentAt
        return usage


class _Stored(NamedTuple):
    uses: list[tuple[Account, tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]]
    recent: list[tuple[str, str, str, FiniteFloat]]
    spentAt: dict[str, AwareDatetime]


_STORED = TypeAdapter(_Stored, config={"defer_build": True})


def stored_day(raw: Raw) -> StoredDay | None:
    """Returns `None` for any other ConfigMap."""
    name, data = raw["metadata"]["name"], raw.get("data") or {}
    try:
        day, through = date.fromisoformat(name.removeprefix(_PREFIX)), datetime.fromisoformat(data[THROUGH_KEY])
        return StoredDay(day, min(through.astimezone(UTC), midnight(day + timedelta(days=1))), data[DATA_KEY])
    except (KeyError, ValueError, OverflowError):
        return None


def key_of(day: date, home: str) -> Key:
    return Key(home, f"{_PREFIX}{day}")


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def in_hours(resource: str, seconds: float) -> float:
    """Turns an amount times seconds into hours of one device, one core or one GiB."""
    return seconds / 3600 / (1000 if resource == "cpu" else 2**30 if is_bytes(resource) else 1)


def budget_hours(resource: str, quantity: str | int) -> float:
    """A budget's quantity in those hours."""
    return parse_milli(quantity) / 1000 / (2**30 if is_bytes(resource) else 1)
