"""Implements `abreast ui`, which serves a read-only web page on loopback."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from abreast.cli.options import Source, rack_option, source_options
from abreast.kube.errors import SetupError

if TYPE_CHECKING:
    from abreast.api.objects import Raw
    from abreast.api.question import Command
    from abreast.kube.client import Client
    from abreast.ui.pages import Pages


@click.command(short_help="Show the cluster, its queues and its gangs in a browser.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="By default any free port.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page, or only print its address.")
@rack_option
@source_options
def ui(port: int, browser: bool, label: str | None, source: Source) -> None:
    """Serve a read-only page with a map of the nodes, a timeline, the queues and the gangs, until Ctrl-C.

    It listens on 127.0.0.1 only, and shows what your kubeconfig lets you see. Whoever has its address sees the same.
    """
    import asyncio

    from abreast.ui.feed import Feed
    from abreast.ui.pages import Pages

    async def of_cluster(client: "Client") -> None:
        async def ask(command: "Command", arguments: "Raw", warn: Callable[[str], None]) -> "Raw":
            return await source.ask(client, command, arguments, arguments.get("namespace"), warn)

        await _serve(Pages(Feed(ask), str(client.credentials.server), label), port, browser)

    async def of_dump() -> None:
        from concurrent.futures import ThreadPoolExecutor

        from abreast.inquiry.answers import Arguments, answer
        from abreast.inquiry.what_if import WhatIf

        world, worker = WhatIf.of(source.load()[0]), ThreadPoolExecutor(1)  # one at a time: answers edit `world`

        async def ask(command: "Command", arguments: "Raw", warn: Callable[[str], None]) -> "Raw":
            return await asyncio.wrap_future(worker.submit(answer, world, command, Arguments.model_validate(arguments)))

        await _serve(Pages(Feed(ask, is_live=False), str(source.dump_file), label, world.now), port, browser)

    with contextlib.suppress(KeyboardInterrupt):
        if source.dump_file:
            asyncio.run(of_dump())
        else:
            source.target.run(of_cluster)


async def _serve(pages: "Pages", port: int, browser: bool) -> None:
    import asyncio
    import threading

    from abreast.ui.server import serving

    async with serving(pages, port) as address:
        if trouble := (await pages.overview({})).trouble:
            raise SetupError(trouble)
        click.echo(f"The page is at {address}\nCtrl-C stops it.")
        if browser:  # in a thread, since launching a text-mode browser blocks until it exits
            threading.Thread(target=click.launch, args=(address,), daemon=True).start()
        await asyncio.Event().wait()
