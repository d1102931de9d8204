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
    flavored = any(queue["flavors"] for queue in found)
    titles = ["QUEUE", "STATE", "RUNNING", "WAITING", "SHARE", *["WEIGHT"] * wide, *["FLAVOR"] * flavored, "RESOURCE"]
    rows: list[list[object]] = [[*titles, *map(str.upper, amounts)]]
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
        lines = [
            (flavor, key, each)
            for flavor, resources in {"(all)": queue["resources"], **queue["flavors"]}.items()
            for key, each in resources.items()
            if wide or _is_of_note(key, each, is_total=flavor == "(all)")
        ]
        for flavor, resource, figures in lines or [(None, None, {})]:
            cells = (figures.get(each, "0" if each == "used" and resource else None) for each in amounts)
            rows.append([*head, *[flavor] * flavored, resource, *cells])
            head = [""] * len(head)
    return columns(rows)


def _is_of_note(resource: str, figures: dict[str, str], *, is_total: bool) -> bool:
    """In a flavor, CPU and memory are shown only if they have a limit or a guarantee."""
    if is_total:
        return resource != "pods" or len(figures) > 1
    return "/" in resource or bool(figures.keys() & {"capability", "guarantee"})
