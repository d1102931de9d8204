"""Implements `abreast demo`, which shows a deadlock and how Abreast avoids it, in a sandbox."""

from pathlib import Path

import click

from abreast.cli.sandbox_options import sandbox_options, started_sandbox


@click.command(short_help="Watch two Jobs deadlock, and then take turns.")
@sandbox_options
def demo(kubernetes_version: str, binaries: Path | None) -> None:
    """Watch two Jobs deadlock without Abreast and take turns with it.

    It takes about a minute, in a sandbox that is removed afterwards.
    """
    from abreast.sandbox.demo import Demo

    with started_sandbox(kubernetes_version, binaries) as (sandbox, console):
        Demo(sandbox, console).play()
