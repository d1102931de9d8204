"""Holds the flags and the start-up code that `abreast sandbox` and `abreast demo` share."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from abreast.sandbox.binaries import BINARIES_VARIABLE, DEFAULT_VERSION, find_binaries

if TYPE_CHECKING:
    from rich.console import Console

    from abreast.api.objects import Raw
    from abreast.sandbox.sandbox import Sandbox

F = TypeVar("F", bound=Callable[..., None])


def sandbox_options(command: F) -> F:
    version = click.option(
        "--kubernetes-version", default=DEFAULT_VERSION, show_default=True, help="The version to download."
    )
    binaries = click.option(
        "--binaries",
        type=click.Path(path_type=Path),
        metavar="FOLDER",
        help=f"Take etcd, kubectl and the kube-* programs from here.  [env: {BINARIES_VARIABLE}]",
    )
    return version(binaries(command))


@contextlib.contextmanager
def started_sandbox(
    version: str, binaries: Path | None, config: "Raw | None" = None, *, stand_ins: bool = False
) -> Iterator[tuple["Sandbox", "Console"]]:
    from rich.console import Console

    from abreast.sandbox.sandbox import Sandbox

    # SIGINT is set too, because a shell starts a background job with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    console = Console(markup=False, highlight=False, emoji=False)
    folder = find_binaries(version, binaries)
    with contextlib.ExitStack() as stack:
        with console.status("Starting etcd, the API server, the scheduler, the controllers and Abreast"):
            sandbox = stack.enter_context(Sandbox(folder, config, stand_ins=stand_ins))
        yield sandbox, console
