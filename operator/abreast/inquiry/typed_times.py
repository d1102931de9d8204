"""Reads dates and lengths of time as people type them. What could mean two things is an error."""

import contextlib
import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser, tz
from dateutil.relativedelta import relativedelta

from abreast.api.podgroup import MAX_SECONDS
from abreast.api.text import did_you_mean
from abreast.api.usage import midnight
from abreast.kube.errors import SetupError

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_SLURM = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_ZONE_NAME = re.compile(r"\b[A-Za-z]{3,}(/[A-Za-z][-+\w]*)+")
_DAYS = re.compile(r"\b(today|tomorrow)\b", re.IGNORECASE)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_EXAMPLE = "write it as in 2027-01-08 09:00, 8 Jan 9am, or tomorrow 17:00"


def read_duration(text: str) -> int:
    """Returns the seconds of 90m, 1h30m, 2 days or Slurm's 1-12:00:00."""
    plain = text.strip().lower().removeprefix("+")
    if found := _SLURM.fullmatch(plain):
        seconds = float(sum(int(each or 0) * _UNITS[unit] for each, unit in zip(found.groups(), "dhms", strict=True)))
    elif re.fullmatch(rf"({_PART}[\s,]*)+", plain):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, plain))
    else:
        raise SetupError(f"{text[:60]!r} is not a length of time; give its unit, as in 90m, 8h, 2d or 1-12:00:00")
    if not 1 <= seconds <= MAX_SECONDS:
        raise SetupError(f"{text[:60]!r} must be from 1 second to 68 years")
    return round(seconds)


def read_zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"(?:UTC|GMT)?\s*([+-])([01]?[0-9])(?::?([0-5][0-9]))?", name.strip(), re.IGNORECASE):
        return tz.tzoffset(None, int(f"{offset[1]}1") * (int(offset[2]) * 3600 + int(offset[3] or 0) * 60))
    known = {each.lower(): each for each in available_timezones() if "/" in each or each in ("UTC", "GMT")}
    if (spelt := known.get(name.strip().lower().replace(" ", "_"))) is None:
        hint = did_you_mean(name, known.values()) or "; write one such as Europe/Berlin, UTC or +02:00"
        raise SetupError(f"there is no time zone {name[:60]}{hint}")
    return ZoneInfo(spelt)


def read_moment(text: str, zone: tzinfo, now: datetime, after: datetime | None = None) -> datetime:
    """Reads a time in `zone`, unless it names its own. A date that is left out is the next one from `after` or now."""
    plain = text.strip()
    if plain.lower() == "now":
        return now.astimezone(zone)
    if later := re.fullmatch(r"(?:in\s+|(?:now\s*)?\+)(.+)", plain, re.IGNORECASE):
        return (now + timedelta(seconds=read_duration(later[1]))).astimezone(zone)
    if named := _ZONE_NAME.search(plain) or re.search(r"\b(UTC|GMT)\s*[+-][0-9:]+", plain, re.IGNORECASE):
        zone, plain = read_zone(named[0]), plain.replace(named[0], "")
    today = now.astimezone(zone).date()
    plain = _DAYS.sub(lambda word: f"{today + timedelta(days=word[0].lower() == 'tomorrow')} ", plain)
    plain = re.sub(r"\bnoon\b", "12:00", plain, flags=re.IGNORECASE)
    try:
        moment = _parse(plain, zone, (after or now).astimezone(zone))
    except (ValueError, OverflowError) as error:
        raise SetupError(f"{text[:60]!r} is not a date and time; {_EXAMPLE}") from error
    if not 1970 < moment.year < 9000:
        raise SetupError(f"{text[:60]!r} is in the year {moment.year}; {_EXAMPLE}")
    if not tz.datetime_exists(moment) or tz.datetime_ambiguous(moment):
        raise SetupError(f"the clocks change at {text[:60]!r}; add its offset, as in +02:00")
    return moment


def read_days(since: str | None, until: str | None, today: date) -> dict[str, date]:
    """Reads the first and the last day of a report. A last day with parts left out is not before the first."""
    days = {} if since is None else {"since": _read_span(since, today)[0]}
    if until is not None:
        days["until"] = _read_span(until, today, days.get("since", date.min))[1]
    return days


def _read_span(text: str, today: date, earliest: date = date.min) -> tuple[date, date]:
    """Returns what the text means as a first day and as a last day."""
    plain = " ".join(text.lower().split())
    if plain in ("now", "today", "yesterday"):
        return (day := today - timedelta(days=plain == "yesterday")), day
    if ago := re.fullmatch(rf"-?(({_PART}[\s,]*)+)(?P<ago>ago)?", plain):
        seconds = 0 if re.fullmatch(r"0+ ?d(ays?)?", ago[1].strip()) else read_duration(ago[1])
        if seconds % _UNITS["d"]:
            raise SetupError(f"usage is kept by whole days in UTC, and {text[:60]!r} is no number of days")
        day = today - timedelta(seconds=seconds)
        return min(day + timedelta(days=not ago["ago"]), today), day  # the last seven days include today
    if which := re.fullmatch(r"(this|last) (week|month)", plain):
        step = relativedelta(weeks=1) if which[2] == "week" else relativedelta(months=1)
        first = today - timedelta(days=today.weekday() if which[2] == "week" else today.day - 1)
        first -= step * (which[1] == "last")
        return first, first + step - timedelta(days=1)
    for spelling in ("%Y-%m", "%B %Y", "%b %Y", "%B", "%b"):
        with contextlib.suppress(ValueError):
            first = datetime.strptime(plain, spelling).date()  # noqa: DTZ007
            if "%Y" not in spelling:
                first = first.replace(year=today.year - (first.month > today.month))
            return first, first + relativedelta(day=31)
    return (day := _read_day(text, today, earliest)), day


def _read_day(text: str, today: date, earliest: date) -> date:
    """A date with parts left out is the latest such one, unless that is before `earliest`."""
    plain = text.strip().lower()
    if re.search(r"[0-9]:[0-9]|[0-9]\s*[ap]m\b", plain):
        raise SetupError(f"usage is kept by whole days in UTC, so leave the time out of {text[:60]!r}")
    try:
        if plain.isdecimal() and len(plain) != 8:
            raise ValueError("it may be a day, a year or a number of days")
        day = _parse(re.sub(r"(?i)^\s*last ", "", text), UTC, midnight(today)).date()
    except (ValueError, OverflowError) as error:
        raise SetupError(f"{text[:60]!r} is not a day; write it as in 2027-01-08, 8 Jan, yesterday or 7d") from error
    before = day - (relativedelta(years=1) if re.search("[0-9]", plain) else relativedelta(days=7))
    is_past = plain.startswith("last ") or (day > today and before >= earliest)
    return before if is_past and str(day.year) not in plain else day


def _parse(text: str, zone: tzinfo, after: datetime) -> datetime:
    named: list[str] = []

    def zone_of(name: str | None, offset: int | None) -> tzinfo:
        if offset is not None:
            return UTC if offset == 0 else tz.tzoffset(None, offset)
        named.extend(filter(None, [name]))
        return zone

    def parse(default: datetime, *, dayfirst: bool = False) -> datetime:
        return parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=zone_of)

    day = datetime(after.year, after.month, after.day)  # noqa: DTZ001
    moment = parse(day)
    if not re.search(r"\b[0-9]{4}[-/.]?[0-9]{1,2}[-/.]?[0-9]", text) and (other := parse(day, dayfirst=True)) != moment:
        raise SetupError(
            f"{text.strip()!r} may be {moment:%-d %B} or {other:%-d %B}; write the month's name, or 2027-01-08"
        )
    # What the text leaves out comes from the default, so another default shows what that is.
    one, two = (parse(datetime(year, month, month)) for year, month in ((2004, 1), (2008, 3)))  # noqa: DTZ001
    weekday = next((at for at, name in enumerate(_WEEKDAYS) if re.search(rf"\b{name}", text, re.IGNORECASE)), None)
    has_month, has_day = one.month == two.month, one.day == two.day
    if has_month != has_day and (has_month or weekday is None):
        raise ValueError("it has only a part of a date")
    if moment < after and one.year != two.year:
        moment += relativedelta(years=1) if has_month else timedelta(days=1 if weekday is None else 7)
    if weekday not in (None, moment.weekday()):
        raise SetupError(f"{moment:%Y-%m-%d} is a {moment:%A}, and {text.strip()!r} names another day")
    if named and named[0] != moment.tzname():
        raise SetupError(f"{named[0]} is not your time zone then; name it as in Europe/Berlin, or give its offset")
    return moment
