"""Implements `abreast queues`, which shows the tree of queues and their usage."""

from collections.abc import Iterator
from typing import Any

import click

from abreast.cli.options import Target, output_option, target_options
from abreast.cli.output import columns, show, styled


@click.command(short_help="Show the tree of queues and their use.")
@output_option
@target_options
def queues(output: str | None, target: Target) -> None:
    """Show the tree of queues, with what each uses, deserves and may have at most."""
    from abreast.inquiry.queues import list_queues

    found = target.run(list_queues)
    show({"queues": found}, output, lambda wide: _as_text(found, wide))


def _as_text(found: list[dict[str, Any]], wide: bool) -> Iterator[str]:
    amounts = ["used", "deserved", "capability", *["guarantee"] * wide]
    rows: list[list[object]] = [
        ["QUEUE", "STATE", "RUNNING", "WAITING", "SHARE", *["WEIGHT"] * wide, "RESOURCE", *map(str.upper, amounts)]
    ]
    for queue in found:
        name = "   " * (queue["depth"] - 1) + "└─ " * bool(queue["depth"]) + queue["name"]
        head = [
            name,
            styled(queue["state"]),
            queue["gangs"]["running"],
            queue["gangs"]["waiting"],
            queue["share"],
            *[queue["weight"]] * wide,
        ]
        resources = [(key, each) for key, each in queue["resources"].items() if wide or key != "pods" or len(each) > 1]
        for resource, figures in resources or [(None, {})]:
            rows.append(
                [
                    *head,
                    resource,
                    *(figures.get(each, "0" if each == "used" and resource else None) for each in amounts),
                ]
            )
            head = [""] * len(head)
    return columns(rows)
