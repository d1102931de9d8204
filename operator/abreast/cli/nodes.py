"""Implements `abreast nodes`, which shows the nodes' records of failures, and forgives a node."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from abreast.cli.options import Target, output_option, target_options
from abreast.cli.output import columns, echo, show, styled
from abreast.inquiry.time_words import relative, when

if TYPE_CHECKING:
    from abreast.kube.client import Client

Answer = dict[str, Any]


@click.command(short_help="Show the nodes' failures and quarantines, or forgive one.")
@click.argument("names", nargs=-1, metavar="[NODE]...")
@click.option("--forgive", is_flag=True, help="Clear these nodes' records, and end their quarantines.")
@output_option
@target_options
def nodes(names: tuple[str, ...], forgive: bool, output: str | None, target: Target) -> None:
    """Show on which nodes members have failed first, and which are quarantined. With names, show the evidence too."""
    from abreast.inquiry import node_records

    if forgive and not names:
        raise click.UsageError("name the nodes to forgive, as in: nodes --forgive n1")

    async def work(client: "Client") -> list[Answer]:
        return await node_records.read(client, target.operator_namespace, names)

    if forgive:
        return echo(target.run(lambda client: node_records.forgive(client, names)))
    found, now = target.run(work), datetime.now(UTC)
    return show({"nodes": found}, output, lambda wide: _as_text(found, now, with_evidence=wide or bool(names)))


def _as_text(found: list[Answer], now: datetime, *, with_evidence: bool) -> Iterator[str]:
    rows: list[list[object]] = [["NAME", "STATE", "FOR", "FAILED", "SUCCEEDED", "LAST FAILURE", "TRIAL"]]
    for node in found:
        failures = [each for each in node["outcomes"] if "failure" in each]
        whom = ", ".join(node["namespaces"]) or (None if node["state"] == "Healthy" else "all")
        last, trial = relative(failures[-1]["at"], now) if failures else None, node["trialAt"]
        state = styled(node["state"], "green" if node["state"] == "Healthy" else "red")
        rows.append(
            [
                node["name"],
                state,
                whom,
                len(failures),
                len(node["outcomes"]) - len(failures),
                last,
                trial and relative(trial, now),
            ]
        )
    yield from columns(rows)
    for node in (each for each in found if each["outcomes"] and with_evidence):
        yield ""
        yield styled(node["name"], bold=True)
        cells = [
            [when(each["at"], now), f"{each['namespace']}/{each['gang']}", each.get("failure", "succeeded")]
            for each in node["outcomes"]
        ]
        yield from columns(cells, "  ")
