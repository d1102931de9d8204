"""Prints as kubectl does: plain columns, with colour only on a terminal and unless NO_COLOR is set."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

_COLOURS = {
    **dict.fromkeys(("Running", "Succeeded", "Open", "ok"), "green"),
    **dict.fromkeys(("Pending", "Waiting", "warning", "unknown"), "yellow"),
    **dict.fromkeys(("TimedOut", "Failed", "failed"), "red"),
}


class Styled(str):
    """Text that is already sanitized, so its ANSI escapes are intended and are printed as they are."""


def plain(text: object) -> str:
    """Blank out unprintable characters, so that user-supplied text can't break a line or control the terminal."""
    return text if isinstance(text, Styled) else "".join(char if char.isprintable() else " " for char in str(text))


def styled(text: object, colour: str | None = None, *, bold: bool = False) -> Styled:
    """Colour the text. If `colour` is not given, a phase or a check's result gets its usual colour."""
    return Styled(click.style(plain(text), fg=colour or _COLOURS.get(str(text)), bold=bold or None))


def line(*parts: object) -> Styled:
    return Styled("".join(map(plain, parts)))


def columns(rows: Sequence[Sequence[object]], indent: str = "") -> Iterator[Styled]:
    cells = [["-" if cell is None else plain(cell) for cell in row] for row in rows]
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(row, widths, strict=True))
        yield Styled((indent + "   ".join(padded)).rstrip())


def some(items: Sequence[str], *, wide: bool) -> str:
    shown = items if wide else items[:5]
    return ", ".join(shown) + (f" and {len(items) - len(shown)} more" if len(shown) < len(items) else "")


def echo(lines: Iterable[str], *, err: bool = False) -> None:
    for each in lines:
        click.echo(plain(each), err=err, color=False if os.environ.get("NO_COLOR") else None)


def show(answer: object, output: str | None, as_text: Callable[[bool], Iterable[str]]) -> None:
    """Print the answer in the format that -o selects. The argument of `as_text` is true for -o wide."""
    if output == "json":
        click.echo(json.dumps(answer, indent=2))
    elif output == "yaml":
        import yaml

        click.echo(yaml.safe_dump(answer, sort_keys=False), nl=False)
    else:
        echo(as_text(output == "wide"))
