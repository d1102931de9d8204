"""Implements `abreast queues`, which shows the tree of queues and their usage."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from abreast.api.text import count, number
from abreast.cli.options import Source, output_option, source_options
from abreast.cli.output import columns, show, styled
from abreast.inquiry.time_words import when

if TYPE_CHECKING:
    from abreast.kube.client import Client

_READABLE = 6  # characters


@click.command(short_help="Show the tree of queues and their use.")
@output_option
@source_options
def queues(output: str | None, source: Source) -> None:
    """Show the tree of queues, with what each uses, deserves and may have at most."""
    from abreast.inquiry.queues import list_queues
    from abreast.kube.errors import RefusedError

    async def live(client: "Client") -> dict[str, Any]:
        try:
            return {"queues": await list_queues(client)}
        except RefusedError:
            return await source.ask(client, "Queues", {})

    answer = source.answer("Queues", {}) if source.dump_file else source.target.run(live)
    show(answer, output, lambda wide: chain(_as_text(answer["queues"], wide), _notes(answer["queues"], source.now)))


def _notes(found: list[dict[str, Any]], now: datetime) -> Iterator[str]:
    from abreast.api.usage import budget_hours

    lines = []
    for queue in found:
        if queue["name"] == "default" and queue["share"] is None and len(found) > 1 and queue["resources"]:
            lines.append("default: it has a share by weight too; create a Queue of that name to see it")
        if limits := queue["perUser"]:
            parts = [f"{amount} {name}" for name, amount in limits["capability"].items()]
            parts += [count(limits["maxRunning"], "running gang")] if "maxRunning" in limits else []
            lines += [f"{queue['name']}: each user may have {', '.join(parts)}"] * bool(parts)
        if (budget := queue["budget"]) and "renewsAt" in budget:
            for name, used in budget["used"].items():
                hours = number(budget_hours(name, budget["hours"].get(name, 0)))
                period = f"in this {budget['period'].lower()}, which ends {when(budget['renewsAt'], now)}"
                unit = "GiB of memory" if name == "memory" else name
                lines.append(f"{queue['name']}: {number(used)} of {hours} {unit} hours are used {period}")
    yield from ["", *lines] if lines else ()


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
            cells = (_rounded(resource, each) if resource and each else each for each in cells)
            rows.append([*head, *[flavor] * flavored, resource, *cells])
            head = [""] * len(head)
    return columns(rows)


def _rounded(resource: str, amount: str) -> str:
    """A share by weight may be some odd number of bytes or thousandths of a CPU, which nobody can read."""
    from abreast.api.quantity import format_amount, is_bytes, parse_amount

    unit = 1000 if resource == "cpu" else 2**30 if is_bytes(resource) else 1
    if len(str(amount)) <= _READABLE or unit == 1 or (exact := parse_amount(resource, amount)) < unit * 10:
        return amount
    return "~" * bool(exact % unit) + format_amount(resource, round(exact / unit) * unit)


def _is_of_note(resource: str, figures: dict[str, str], *, is_total: bool) -> bool:
    """In a flavor, CPU and memory are shown only if they have a limit or a guarantee."""
    if is_total:
        return resource != "pods" or len(figures) > 1
    return "/" in resource or bool(figures.keys() & {"capability", "guarantee"})
