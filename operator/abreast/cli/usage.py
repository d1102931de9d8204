"""Implements `abreast usage`, which reports who has used what."""

import csv
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from abreast.api.text import did_you_mean, number
from abreast.cli.options import Source, source_options
from abreast.cli.output import columns, echo, show
from abreast.inquiry.time_words import when

_COLUMNS = ("day", "queue", "user", "namespace", "flavor")
_FRESH_SECONDS, _WIDEST = 20, 63
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def _columns(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    words = [word.removesuffix("s") for each in given for word in each.lower().replace(",", " ").split()]
    for word in (word for word in words if word not in _COLUMNS):
        hint = did_you_mean(word, _COLUMNS) or f"; there are {', '.join(_COLUMNS)}"
        raise click.BadParameter(f"there is no column {word[:40]}{hint}")
    return list(dict.fromkeys(words)) or ["queue", "user"]


@click.command(short_help="Report the GPU-hours of queues and users.")
@click.option("--since", metavar="DAY", help="The first day, such as 2027-01-08, yesterday or 7d.  [default: all kept]")
@click.option("--until", metavar="DAY", help="The last day, which is included.  [default: today]")
@click.option(
    "--by",
    multiple=True,
    callback=_columns,
    metavar="COLUMNS",
    help=f"Some of {', '.join(_COLUMNS)}, with commas.  [default: queue,user]",
)
@click.option("--all-namespaces", "-A", is_flag=True, help="Count all namespaces, which is the default. Overrides -n.")
@click.option("--output", "-o", type=click.Choice(["json", "yaml", "csv", "wide"]), help="The format.")
@source_options
def usage(
    since: str | None, until: str | None, by: list[str], all_namespaces: bool, output: str | None, source: Source
) -> None:
    """Report the hours of each resource that gangs have had, over the last 90 days at most. Days are in UTC.

    HOURS is for members that were bound, and HELD for room that was reserved with no member in it. The table leaves
    out CPU and memory if there are GPUs; the other formats have all. Memory counts in hours of a GiB.

    Unlike the other commands, it counts all namespaces unless -n names one.
    """
    from abreast.inquiry.typed_times import read_days

    today = (now := source.now).date()
    days = read_days(since, until, today)
    if since and days["since"] > days.get("until", today):
        raise click.UsageError(f"--since is {days['since']}, which is after {days.get('until', 'today')}")
    only = "" if all_namespaces else source.namespace or ""
    answer = source.answer("Usage", {"by": by, "namespace": only} | days)
    through = None if source.dump_file else answer["through"]
    if through and (now - datetime.fromisoformat(through)).total_seconds() > _FRESH_SECONDS:
        echo([f"Warning: usage is counted only up to {when(through, now)}."], err=True)
    if output == "csv":
        _write_csv(answer["usage"], by)
    elif answer["usage"] or output in ("json", "yaml"):
        show(answer, output, lambda wide: _as_table(answer["usage"], by, wide))
    else:
        echo(["Nothing has been used" + f" in the namespace {only}" * bool(only) + " in that time."], err=True)


def _as_table(rows: list[dict[str, Any]], by: list[str], wide: bool) -> Iterator[str]:
    from abreast.api.quantity import is_extended

    shown = rows if wide else [row for row in rows if is_extended(row["resource"])] or rows
    cells = [
        [
            *(_cut(row[each], wide) or None for each in (*by, "resource")),
            number(row["hours"]),
            number(round(row["heldHours"], 4)),
        ]
        for row in shown
    ]
    return columns([[*map(str.upper, by), "RESOURCE", "HOURS", "HELD"], *cells])


def _cut(name: str, wide: bool) -> str:
    return name if wide or len(name) <= _WIDEST else f"{name[: _WIDEST - 3]}..."


def _write_csv(rows: list[dict[str, Any]], by: list[str]) -> None:
    """A leading apostrophe keeps a spreadsheet from taking a name for a formula."""
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*by, "resource", "hours", "heldHours"])
    for row in rows:
        texts = ("'" * row[each].lstrip().startswith(_FORMULA_SIGNS) + row[each] for each in (*by, "resource"))
        writer.writerow([*texts, row["hours"], row["heldHours"]])
