"""Implements `abreast reserve`, which makes a NodeReservation from dates as people type them."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from abreast.api.text import count as counted
from abreast.api.text import duration, first_few
from abreast.cli.options import Target, target_options
from abreast.cli.output import echo, show
from abreast.kube.errors import SetupError

if TYPE_CHECKING:
    from abreast.kube.client import Client

_LONG_AGO = timedelta(hours=1)


@click.command(short_help="Keep nodes free for maintenance, or book them for some queues.")
@click.argument("name")
@click.option(
    "--start", default="now", show_default=True, metavar="TIME", help="Such as '2027-01-08 09:00' or 'fri 9am'."
)
@click.option("--end", metavar="TIME", help="Like --start. A time with no date is the next after the start.")
@click.option("--duration", "--for", "length", metavar="LENGTH", help="In place of --end, such as 90m, 8h or 2d.")
@click.option("--time-zone", "--timezone", "zone", metavar="ZONE", help="Such as Europe/Berlin. By default your own.")
@click.option("--selector", "-l", multiple=True, metavar="KEY=VALUE", help="The nodes' labels. By default all nodes.")
@click.option("--count", type=click.IntRange(1, 1_000_000), help="How many of those nodes. By default all.")
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="A queue that may use them. By default none.")
@click.option("--dry-run", is_flag=True, help="Only check the NodeReservation and print its manifest.")
@target_options
def reserve(
    name: str,
    start: str,
    end: str | None,
    length: str | None,
    zone: str | None,
    selector: tuple[str, ...],
    count: int | None,
    queues: tuple[str, ...],
    dry_run: bool,
    target: Target,
) -> None:
    """Keep nodes free between two times: for maintenance or, with --queue, for the gangs of those queues.

    It is refused if it overlaps with another, or if too few nodes match. Delete the NodeReservation to cancel it.
    """
    from abreast.inquiry import booking
    from abreast.inquiry.dump import take_dump
    from abreast.inquiry.what_if import WhatIf
    from abreast.kube.resources import NODE_RESERVATIONS

    begins, ends = _times(start, end, length, zone)
    listed = [each.strip() for text in queues for each in text.split(",") if each.strip()]
    body = booking.manifest(name, begins, ends, ",".join(selector), count, listed)

    async def work(client: "Client") -> tuple[list[str], list[str]]:
        found = booking.check(WhatIf.of(await take_dump(client, target.operator_namespace, None)), body)
        await client.create(NODE_RESERVATIONS, body, dry_run=dry_run)
        return found

    nodes, warnings = target.run(work)
    echo((f"Warning: {each}" for each in warnings), err=True)
    lines = [
        f"nodereservation.abreast.dev/{name} {'would be created' if dry_run else 'created'}",
        f"  {counted(len(nodes), 'node')} for {first_few(listed) or 'maintenance'}: {first_few(nodes)}",
        f"  from {_spelt(begins)} to {_spelt(ends)}, which is {duration(ends.timestamp() - begins.timestamp())}",
    ]
    echo(lines, err=dry_run)
    if dry_run:
        show(body, "yaml", lambda _: ())


def _times(start: str, end: str | None, length: str | None, zone_name: str | None) -> tuple[datetime, datetime]:
    from dateutil.tz import tzlocal

    from abreast.inquiry.typed_times import read_duration, read_moment, read_zone

    if (end is None) == (length is None):
        raise click.UsageError("give either --end or --duration")
    now = datetime.now(UTC).replace(microsecond=0)
    begins = read_moment(start, read_zone(zone_name) if zone_name else tzlocal(), now)
    if end is None:
        ends = (begins.astimezone(UTC) + timedelta(seconds=read_duration(length or ""))).astimezone(begins.tzinfo)
    else:
        ends = read_moment(end, read_zone(zone_name) if zone_name else begins.tzinfo or UTC, now, after=begins)
    if ends <= now:
        raise SetupError(f"the end, {_spelt(ends)}, is in the past")
    if begins < now - _LONG_AGO:
        raise SetupError(f"the start, {_spelt(begins)}, is in the past; to start at once, give --start now")
    if ends.timestamp() <= begins.timestamp():
        raise SetupError(f"the end, {_spelt(ends)}, is not after the start, {_spelt(begins)}")
    return begins, ends


def _spelt(moment: datetime) -> str:
    return f"{moment:%a %Y-%m-%d %H:%M}{f'{moment::%S}' * bool(moment.second)} {moment.tzname() or f'{moment:%z}'}"
