"""Lays out the timeline: a bar for each reservation, each gang that runs, and each with an estimated start."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from abreast.api.objects import Raw
from abreast.ui.gang_list import chosen

SPANS = {"15m": 0.25, "1h": 1, "6h": 6, "1d": 24, "7d": 168, "30d": 720}  # in hours
_PAST = 0.2  # the part of the width that is before now
_TICKS = 5


class Bar(NamedTuple):
    left: float  # in hundredths of the width
    width: float
    is_open: bool  # its end is unknown


class Timeline(NamedTuple):
    spans: list[str]
    span: str
    ticks: list[tuple[float, str]]
    now: float
    reservations: list[Raw]  # each with a `bar`, which is None if it is out of sight
    gangs: list[Raw]  # likewise
    unknown: int  # how many gangs wait with no estimate


def draw(cluster: Raw, query: Mapping[str, str]) -> Timeline:
    now = datetime.fromisoformat(cluster["now"])
    live = [gang for gang in chosen(cluster["gangs"], query) if not gang["endedAt"]]
    timed = [(gang, *times) for gang in live if (times := _times(gang, now))]
    starts = [datetime.fromisoformat(each["start"]) for each in cluster["reservations"]]
    # A reservation that is far away would squeeze the gangs' bars to nothing.
    last = max((end or start for _, start, end in timed), default=max(starts, default=now))
    fitting = (name for name, hours in SPANS.items() if last - now <= timedelta(hours=hours))
    span = query["span"] if query.get("span") in SPANS else next(fitting, "30d")
    width = timedelta(hours=SPANS[span]) / (1 - _PAST)
    origin = now - width * _PAST

    def bar(start: datetime, end: datetime | None) -> Bar | None:
        left, right = max((start - origin) / width, 0), min((end - origin) / width, 1) if end else 1
        return Bar(round(100 * left, 1), round(100 * (right - left), 1), end is None) if left <= right else None

    pattern = "%H:%M" if SPANS[span] < 24 else "%a %H:%M" if SPANS[span] < 168 else "%d %b"
    ticks = [(100 * n / _TICKS, f"{(origin + width * n / _TICKS).astimezone():{pattern}}") for n in range(_TICKS)]
    reservations = [
        each | {"bar": bar(datetime.fromisoformat(each["start"]), datetime.fromisoformat(each["end"]))}
        for each in cluster["reservations"]
    ]
    unknown = sum(
        gang["phase"] == "Waiting" and gang["reason"] != "Suspended" and not _times(gang, now) for gang in live
    )
    gangs = [gang | {"bar": bar(start, end)} for gang, start, end in timed]
    return Timeline(list(SPANS), span, ticks, 100 * _PAST, reservations, gangs, unknown)


def _times(gang: Raw, now: datetime) -> tuple[datetime, datetime | None] | None:
    if gang["startedAt"]:
        return datetime.fromisoformat(gang["startedAt"]), gang["endsBy"] and datetime.fromisoformat(gang["endsBy"])
    if not (gang["isStarting"] or gang["estimatedStart"]):
        return None
    start = now if gang["isStarting"] else max(datetime.fromisoformat(gang["estimatedStart"]), now)
    return start, start + timedelta(seconds=gang["limitSeconds"]) if gang["limitSeconds"] else None
