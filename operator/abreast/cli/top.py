"""Implements `abreast top`, which shows a live map of the nodes by rack."""

import contextlib
import itertools
import shutil
import string
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from abreast.cli.options import Target, output_option, rack_option, target_options
from abreast.cli.output import Styled, columns, echo, line, show, styled

if TYPE_CHECKING:
    from abreast.kube.client import Client

_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MOST_CELLS = 16
_REFRESH_SECONDS = 3


@click.command(short_help="Show a live map of the nodes by rack.")
@rack_option
@click.option("--resource", metavar="NAME", help="What to map. By default the commonest accelerator, or cpu.")
@click.option("--namespace", "-n", default="", metavar="NAME", help="Name only this namespace's gangs.")
@click.option("--all-namespaces", "-A", is_flag=True, help="Name all gangs that you may see, which is the default.")
@click.option("--once", is_flag=True, help="Print one map and exit. In a pipe, that is the default.")
@output_option
@target_options
def top(
    label: str | None,
    resource: str | None,
    namespace: str,
    all_namespaces: bool,
    once: bool,
    output: str | None,
    target: Target,
) -> None:
    """Show a live map of the nodes by rack: each gang, the held room and the free GPUs."""
    import asyncio

    from abreast.inquiry.asking import NoAnswerError, ask
    from abreast.kube.errors import ApiError, RefusedError, SetupError

    home = target.operator_namespace
    arguments = {"label": label, "resource": resource, "namespace": "" if all_namespaces else namespace}

    async def look(client: "Client") -> tuple[dict[str, Any], str]:
        """Returns the map, and a warning if it is not the operator's."""
        try:
            return await ask(client, home, namespace or client.credentials.namespace, "Top", arguments), ""
        except NoAnswerError as error:
            from abreast.inquiry.node_map import read_node_map

            try:
                return await read_node_map(
                    client, home, label, resource, arguments["namespace"] or ""
                ), f"Warning: {error}, so the whole cluster was read."
            except RefusedError:
                raise NoAnswerError(f"{error}, and you lack the rights to work it out from the cluster") from None

    async def follow(client: "Client") -> None:
        found, warning = await look(client)
        if once or output in ("json", "yaml") or not sys.stdout.isatty():
            echo(filter(None, [warning]), err=True)
            return show(found, output, lambda wide: _as_text(found, wide))
        from rich.live import Live
        from rich.text import Text

        with Live(screen=True, auto_refresh=False) as screen:
            while True:
                lines = [*[styled(warning, "red")] * bool(warning), *_as_text(found, output == "wide")]
                screen.update(Text.from_ansi("\n".join(lines)), refresh=True)
                await asyncio.sleep(_REFRESH_SECONDS)
                try:
                    found, warning = await look(client)
                except ApiError:
                    warning = "The API server does not answer."
                except SetupError as error:
                    warning = f"This map is out of date: {error}."

    with contextlib.suppress(KeyboardInterrupt):
        target.run(follow)


def _as_text(found: dict[str, Any], wide: bool) -> Iterator[Styled]:
    from abreast.api.quantity import format_amount

    nodes = [node for rack in found["racks"].values() for node in rack]
    running, held = (sum((Counter(node[key]) for node in nodes), Counter[str]()) for key in ("gangs", "held"))
    marks = dict(
        zip(
            sorted(running | held),
            zip(itertools.cycle(string.ascii_uppercase), itertools.cycle(_COLOURS)),
            strict=False,
        )
    )

    def amount(number: int) -> str:
        return format_amount(found["resource"], number)

    def free(some: list[dict[str, Any]]) -> str:
        return f"{amount(sum(node['free'] for node in some))} of {amount(sum(node['total'] for node in some))} free"

    yield line(
        styled(found["resource"], bold=True),
        f": {free(nodes)}.   A running   a held   # other pods   x unavailable   . free",
    )
    for flavor in sorted({node["flavor"] for node in nodes if "flavor" in node}):
        yield line(
            "  flavor ",
            styled(flavor, bold=True),
            f": {free([each for each in nodes if each.get('flavor') == flavor])}",
        )
    for taint in sorted({key for node in nodes for key in node.get("taints", ())}):
        tainted = [each for each in nodes if taint in each.get("taints", ())]
        yield line("  taint ", styled(taint, bold=True), f": {free(tainted)}, for pods that tolerate it")
    name_width = max((len(node["name"]) for node in nodes), default=0)
    cells = min(max((node["total"] for node in nodes), default=1), _MOST_CELLS)
    across = 1 if wide else max(shutil.get_terminal_size().columns // (name_width + cells + 4), 1)
    for rack, members in found["racks"].items():
        yield line()
        flavors = ", ".join(sorted({node["flavor"] for node in members if "flavor" in node}))
        yield line(styled(rack or "(no rack)", bold=True), f"   {free(members)}", f"   {flavors}" * bool(flavors))
        for start in range(0, len(members), across):
            parts = [
                (f"  {node['name']:{name_width}} ", _bar(node, marks, cells), " ")
                for node in members[start : start + across]
            ]
            yield Styled(line(*itertools.chain(*parts), f"  {free(members[start : start + 1])}" * wide).rstrip())
    if marks:
        yield line()
        rows = [
            [styled(letter, colour), gang, amount(running[gang]), amount(held[gang])]
            for gang, (letter, colour) in marks.items()
        ]
        yield from columns([["", "GANG", "RUNNING", "HELD"], *rows])


def _bar(node: dict[str, Any], marks: dict[str, tuple[str, str]], width: int) -> Styled:
    """Draw one node's bar. Capacity that is reserved for a gang but still in use is shown as in use."""
    parts = [(styled(*marks[gang]), amount) for gang, amount in node["gangs"].items()] + [(Styled("#"), node["others"])]
    parts += [(styled(marks[gang][0].lower(), marks[gang][1]), amount) for gang, amount in node["held"].items()]
    parts.append((Styled("x"), node["unavailable"]))
    size, cells, reached = min(node["total"], width), list[str](), 0
    for mark, amount in parts:
        reached += amount
        cells += [mark] * (min(-(-reached * size // node["total"]), size) - len(cells))
    return line(*cells, "." * (size - len(cells)), " " * (width - size))
