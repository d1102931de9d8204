"""Implements `abreast completion`, and shell completion for `kubectl abreast`."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import ShellComplete, get_completion_class

from abreast.cli.options import Target

if TYPE_CHECKING:
    from abreast.kube.client import Client

_VARIABLE = "_ABREAST_COMPLETE"
_FILES_TOO, _NO_FILES = ":0", ":4"  # kubectl's completion directives


@click.command(short_help="Print a shell's completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script for `abreast`. kubectl's own script covers `kubectl abreast`."""
    complete = get_completion_class(shell)
    assert complete
    click.echo(complete(context.find_root().command, {}, "abreast", _VARIABLE).source())


def for_kubectl() -> None:
    """The entry point of kubectl_complete-abreast. kubectl passes the words typed so far; the last may be empty."""
    from abreast.cli import main

    *words, last = sys.argv[1:] or [""]
    items = ShellComplete(main, {}, "abreast", _VARIABLE).get_completions(words, last)
    for item in items:
        if item.type == "plain":
            click.echo(item.value)
    click.echo(_FILES_TOO if any(item.type != "plain" for item in items) else _NO_FILES)


def gang_names(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    from abreast.kube.resources import POD_GROUPS

    async def listed(client: "Client") -> list[str]:
        namespace = context.params.get("namespace") or client.credentials.namespace
        return [each["metadata"]["name"] async for each in client.items(POD_GROUPS, namespace)]

    return _from_cluster(context, listed, begun)


def node_labels(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    from abreast.kube.resources import NODES

    async def listed(client: "Client") -> list[str]:
        return sorted({key async for each in client.items(NODES) for key in each["metadata"].get("labels") or ()})

    return _from_cluster(context, listed, begun)


def _from_cluster(
    context: click.Context, listed: Callable[["Client"], Awaitable[Iterable[str]]], begun: str
) -> list[str]:
    import asyncio

    from abreast.kube.errors import SetupError

    target = Target(context.params.get("kubeconfig"), context.params.get("context"), "")
    try:
        words = target.run(lambda client: asyncio.wait_for(listed(client), 3))
    except (SetupError, TimeoutError):
        return []
    return [word for word in words if word.startswith(begun)]
