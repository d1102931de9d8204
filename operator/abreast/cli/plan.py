"""Implements `abreast plan`, which predicts whether manifests would start now, and on which nodes."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from abreast.cli.options import FILE, Source, output_option, source_options
from abreast.cli.output import columns, echo, line, show, some, styled
from abreast.inquiry.time_words import pop_now, start_lines


@click.command(short_help="Say whether manifests would start now, and where.")
@click.option(
    "--filename",
    "-f",
    "files",
    type=FILE,
    multiple=True,
    required=True,
    metavar="FILE",
    help="A file, a folder, or - for standard input.",
)
@output_option
@source_options
def plan(files: tuple[Path, ...], output: str | None, source: Source) -> None:
    """Say whether these manifests would start now, where, and whom they would evict.

    It submits nothing. The exit status is 0 if every gang would start, 1 if one would wait, and 2 on an error.
    """
    from abreast.inquiry.manifests import read_manifests
    from abreast.kube.errors import SetupError

    try:
        manifests = read_manifests(files, sys.stdin.buffer)
        named = {each.body["metadata"].get("namespace") for each in manifests} - {None}
        arguments = {"manifests": [(each.without_data, each.source) for each in manifests]}
        answer = source.answer("Plan", arguments, asked_in=named.pop() if len(named) == 1 else None)
    except SetupError as error:
        echo([f"Error: {error}"], err=True)
        sys.exit(2)
    echo((f"Warning: {each}" for each in answer["warnings"]), err=True)
    now = pop_now(answer)
    show(answer, output, lambda wide: (text for gang in answer["gangs"] for text in _as_text(gang, wide, now)))
    sys.exit(0 if all(gang["starts"] for gang in answer["gangs"]) else 1)


def _as_text(gang: dict[str, Any], wide: bool, now: datetime) -> Iterator[str]:
    from abreast.api.text import count

    name = styled(f"{gang['namespace']}/{gang['name']}", bold=True)
    if not gang["starts"]:
        yield line(name, " ", styled("would wait", "yellow"), f" ({gang['reason']}): {gang['message']}")
        yield from start_lines(gang, now)
        return
    members = f"{len(gang['pods'])} of {count(gang['members'], 'member')} on {count(len(gang['nodes']), 'node')}"
    members += f" of the flavor {gang['flavor']}" * bool(gang["flavor"])
    members += f", with room for {gang['later']} that come later" * bool(gang["later"])
    yield line(
        name, " ", styled("would start" + (" after evictions" if gang["evicts"] else " now"), "green"), f": {members}"
    )
    if wide:
        yield from columns([["POD", "NODE"], *gang["pods"].items()], "  ")
    else:
        yield "  nodes:  " + some([node + f" ({n})" * (n > 1) for node, n in gang["nodes"].items()], wide=False)
    if gang["borrowsFrom"]:
        yield f"  It would borrow room from {some(gang['borrowsFrom'], wide=wide)}, and be requeued if that is needed."
    if gang["unchecked"]:
        yield f"  The planner can't check {gang['unchecked']}, so it may start elsewhere or not at all."
    own = [f"{_noun(each)} {each['namespace']}/{each['name']}" for each in gang["evicts"] if each["name"]]
    others = Counter(_noun(each) for each in gang["evicts"] if not each["name"])
    if victims := [*(f"{count(number, noun)} of other tenants" for noun, number in others.items()), *own]:
        yield f"  evicts: {some(victims, wide=wide)}"


def _noun(victim: dict[str, str]) -> str:
    return "pod" if victim["kind"] == "Pod" else "gang"
