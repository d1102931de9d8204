"""Evaluates the daily time windows during which the nodes of a revocable zone are lent to gangs."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from abreast.api.config import RevocableZone


def is_open(zone: RevocableZone, now: datetime) -> bool:
    opens, closes = _times(zone)
    clock = now.astimezone(ZoneInfo(zone.time_zone)).time()
    return opens <= clock < closes if opens < closes else not closes <= clock < opens


def next_look(zone: RevocableZone, now: datetime) -> datetime:
    """When to check the window again: no later than its next opening or closing.

    That is at most the next half hour, since daylight saving changes happen on the hour or half hour.
    """
    local = ZoneInfo(zone.time_zone)
    days = (now.astimezone(local).date() + timedelta(days=ahead) for ahead in (0, 1))
    edges = [
        datetime.combine(day, clock.replace(fold=fold), local).astimezone(UTC)
        for day in days
        for clock in _times(zone)
        for fold in (0, 1)
    ]
    half_hour = datetime.fromtimestamp((now.timestamp() // 1800 + 1) * 1800, UTC)
    return min(edge for edge in (*edges, half_hour) if edge > now)


def _times(zone: RevocableZone) -> tuple[time, time]:
    opens, closes = (time.fromisoformat(each.zfill(5)) for each in zone.window.split("-"))
    return opens, closes
