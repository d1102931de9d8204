from datetime import UTC, datetime

import pytest

from abreast.inquiry.typed_times import read_duration, read_moment, read_zone
from abreast.kube.errors import SetupError

NOW = datetime(2026, 12, 29, 11, tzinfo=UTC)  # a Tuesday, and noon in Berlin


def read(text, after=None):
    return f"{read_moment(text, read_zone('europe/berlin'), NOW, after).astimezone(UTC):%Y-%m-%d %H:%M}"


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-08 09:00",
        " 2027-1-8T9:00 ",
        "2027/01/08 9am",
        "2027-01-08T08:00:00Z",
        "2027-01-08 08:00 UTC",
        "2027-01-08 10:00+02:00",
        "2027-01-08 10:00 UTC+2",
        "2027-01-08 09:00 CET",
        "2027-01-08 03:00 America/New_York",
        "8 Jan 2027 09:00",
        "Friday, January 8th, 2027 at 9 AM",
        "8 jan 9:00",
    ],
)
def test_one_moment_in_many_spellings(text):
    assert read(text) == "2027-01-08 08:00"


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now", "2026-12-29 11:00"),
        ("in 90 minutes", "2026-12-29 12:30"),
        ("now+2h", "2026-12-29 13:00"),
        ("17:00", "2026-12-29 16:00"),
        ("9am", "2026-12-30 08:00"),
        ("Tomorrow noon", "2026-12-30 11:00"),
        ("9am tomorrow", "2026-12-30 08:00"),
        ("fri 9am", "2027-01-01 08:00"),
        ("tuesday 9am", "2027-01-05 08:00"),
        ("25.01.2027 09:00", "2027-01-25 08:00"),
        ("1/25/2027 09:00", "2027-01-25 08:00"),
        ("2027-07-01 09:00", "2027-07-01 07:00"),
    ],
)
def test_what_is_left_out_is_the_next_such_time(text, moment):
    assert read(text) == moment


def test_an_end_with_no_date_follows_the_start():
    assert read("06:00", after=datetime(2027, 1, 8, 21, tzinfo=UTC)) == "2027-01-09 05:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/08/2027 09:00", "may be 8 January or 1 August"),
        ("2027-03-28 02:30", "the clocks change"),
        ("2027-10-31 02:30", "the clocks change"),
        ("2027-01-08 09:00 PST", "PST is not your time zone"),
        ("2027-01-08 09:00 Europe/Berlim", "did you mean Europe/Berlin"),
        ("Monday 2027-01-08", "is a Friday"),
        ("2027-02-30", "not a date"),
        ("9", "not a date"),
        ("january", "not a date"),
        ("", "not a date"),
        ("9999-01-01", "the year 9999"),
    ],
)
def test_what_is_unclear_is_an_error_that_says_why(text, cause):
    with pytest.raises(SetupError, match=cause):
        read(text)


@pytest.mark.parametrize("text", ["36h", "1d12h", "1.5 days", "1 Day, 12 Hours", "2160min", "1-12:00:00", "36:00:00"])
def test_one_length_in_many_spellings(text):
    assert read_duration(text) == 36 * 3600


@pytest.mark.parametrize("text", ["90", "1:30", "-1h", "0s", "3 months", "999999w", ""])
def test_a_length_needs_a_known_unit_and_a_sane_size(text):
    with pytest.raises(SetupError):
        read_duration(text)
