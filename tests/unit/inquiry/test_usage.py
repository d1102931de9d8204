"""`usage`, from a dump, and the size of a stored day."""

import csv
import io
import json
from datetime import date

import pytest
from click.testing import CliRunner

from abreast.api.config import Config
from abreast.api.usage import OTHERS, Account, DayUsage, key_of, midnight
from abreast.cli import main
from abreast.inquiry.dump import Dump
from abreast.inquiry.typed_times import read_days
from abreast.kube.errors import SetupError
from tests.builders import GPU

FORMULA = '=HYPERLINK("x"),1'


def config_map(day, *uses):
    usage = DayUsage(day, midnight(day))
    for user, resource, ran, held in uses:
        use = usage.of(Account("lab", user, "team", "", resource))
        use.ran, use.held = ran * 3600, held * 3600
    meta = key_of(day, "home")._asdict() | {"uid": str(day), "resourceVersion": "1"}
    return {"metadata": meta, "data": usage.to_data()}


@pytest.fixture
def usage(tmp_path):
    days = [
        config_map(date(2026, 1, 1), ("ann", GPU, 10, 1), ("ann", "cpu", 4000, 0), ("ann", "memory", 2**31, 0)),
        config_map(date(2026, 1, 2), ("ann", GPU, 5, 0), (FORMULA, GPU, 2, 0)),
    ]
    (tmp_path / "dump").write_bytes(Dump(midnight(date(2026, 1, 3)), "home", Config(), {"ConfigMap": days}).to_bytes())
    return lambda *words: CliRunner().invoke(main, ["usage", "--from", str(tmp_path / "dump"), *words]).output


def test_the_table_sums_gpu_hours_and_tells_held_from_run(usage):
    assert [line.split() for line in usage("--by", "Queues").splitlines()] == [
        ["QUEUE", "RESOURCE", "HOURS", "HELD"],
        ["lab", GPU, "17", "1"],
    ]


def test_both_days_of_a_range_are_included_and_json_has_every_resource(usage):
    rows = json.loads(usage("--since", "1 Jan 2026", "--until", "2026-01-01", "--by", "day,user", "-o", "json"))[
        "usage"
    ]
    assert {each["resource"]: each["hours"] for each in rows} == {"cpu": 4, "memory": 2, GPU: 10}


def test_a_name_that_looks_like_a_formula_stays_text(usage):
    assert list(csv.reader(io.StringIO(usage("--by", "user", "-o", "csv"))))[1] == [f"'{FORMULA}", GPU, "2.0", "0.0"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--by", "usr"], "did you mean user?"),
        (["--since", "2026-01-02", "--until", "2026-01-01"], "which is after"),
        (["--since", "2026-01-03", "-n", "other"], "Nothing has been used in the namespace other"),
    ],
)
def test_a_mistake_is_named(usage, words, cause):
    assert cause in usage(*words)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        *(("yesterday", "2027-01-07"), ("7d", "2027-01-02"), ("2 weeks ago", "2026-12-25"), ("Monday", "2027-01-04")),
        *(
            ("24 Dec", "2026-12-24"),
            ("8 Jan", "2027-01-08"),
            ("2026/12/01", "2026-12-01"),
            ("24.12.2026", "2026-12-24"),
        ),
    ],
)
def test_days_are_read_as_people_type_them(text, day):
    assert str(read_days(text, None, date(2027, 1, 8))["since"]) == day


@pytest.mark.parametrize(
    ("since", "until", "days"),
    [
        ("monday", "sunday", "2027-01-04 2027-01-10"),
        ("25 Dec", "15 Jan", "2026-12-25 2027-01-15"),
        ("1 Dec", "24 Dec", "2026-12-01 2026-12-24"),
        ("December", "2026-12", "2026-12-01 2026-12-31"),
        ("last week", "Last Week", "2026-12-28 2027-01-03"),
        ("this month", "0d", "2027-01-01 2027-01-08"),
        ("last friday", "1d", "2027-01-01 2027-01-07"),
    ],
)
def test_a_range_is_read_as_it_is_meant(since, until, days):
    assert " ".join(map(str, read_days(since, until, date(2027, 1, 8)).values())) == days


@pytest.mark.parametrize("text", ["01/02/2027", "7", "", "1h", "2027-01-08 09:00"])
def test_a_day_that_could_be_another_is_refused(text):
    with pytest.raises(SetupError):
        read_days(text, None, date(2027, 1, 8))


def test_a_day_of_very_many_users_fits_a_config_map_and_keeps_its_total():
    usage = DayUsage(date(2026, 1, 1), midnight(date(2026, 1, 1)))
    for number in range(20_000):
        account = Account(f"queue-{number}", f"{number}" + "\U0001f600" * 240, "team", "", GPU)
        usage.of(account).ran += 1
        usage.recent[account[:2]] = {GPU: 1 / 3}
    assert len(usage.to_data()["usage.json"].encode()) < 1_000_000
    assert sum(each.ran for each in usage.uses.values()) == 20_000
    assert usage.uses[Account(OTHERS, OTHERS, OTHERS, OTHERS, GPU)].ran
