"""Words the times in an answer. They are shown in the user's own time zone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from abreast.api.text import duration

_RESTS_ON = {"Limits": "by time limits", "Guesses": "a guess from earlier gangs' run times"}


def pop_now(answer: dict[str, Any]) -> datetime:
    """An answer from a dump is as old as the dump. The time is taken out, so that equal states print equal JSON."""
    return datetime.fromisoformat(answer.pop("now")) if "now" in answer else datetime.now(UTC)


def relative(moment: str, now: datetime) -> str:
    seconds = (datetime.fromisoformat(moment) - now).total_seconds()
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def when(moment: str, now: datetime) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%a %Y-%m-%d %H:%M:%S %Z} ({relative(moment, now)})"


def start_lines(gang: dict[str, Any], now: datetime) -> Iterator[str]:
    if gang["estimatedStart"] and (basis := gang["estimate"]):
        is_overdue = datetime.fromisoformat(gang["estimatedStart"]) < now and basis["restsOn"] == "Guesses"
        moment = "any time now" if is_overdue else when(gang["estimatedStart"], now)
        yield f"  Estimated start: {moment}, {_RESTS_ON[basis['restsOn']]}."
        yield f"  It waits for {basis['waitsFor']}."
    elif gang["reason"] in ("NoRoom", "BehindInQueue", "OverCapability"):
        yield "  No estimated start: it is not known when the gangs before it will end, or too many gangs wait."


def end_lines(gang: dict[str, Any], now: datetime) -> Iterator[str]:
    if gang["endsBy"]:
        yield f"  It reaches its time limit {when(gang['endsBy'], now)}."
    if ends := gang.get("timeSliceEnds"):
        yield f"  From {when(ends, now)} its time slice is over, and it may be stopped for a gang that has run less."


def start_in_short(gang: dict[str, Any], now: datetime) -> str | None:
    if gang["startedAt"]:
        return relative(gang["startedAt"], now)
    if gang["estimatedStart"] and gang["estimate"]:
        seconds = (datetime.fromisoformat(gang["estimatedStart"]) - now).total_seconds()
        mark = "~" if gang["estimate"]["restsOn"] == "Guesses" else ""
        return f"in {mark}{duration(seconds)}" if seconds > 0 else f"{mark}now"
    return ("soon" if gang["reason"] == "Preempting" else "now") if gang["isStarting"] else None
