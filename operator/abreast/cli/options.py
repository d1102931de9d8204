"""Defines the flags that several commands share, most of which mirror kubectl's."""

import functools
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from abreast.api import names
from abreast.cli.output import echo

if TYPE_CHECKING:
    from abreast.api.objects import Raw
    from abreast.api.question import Command
    from abreast.inquiry.dump import Dump
    from abreast.kube.client import Client

T = TypeVar("T")

FILE = click.Path(path_type=Path)


@dataclass(frozen=True)
class Target:
    """The cluster that a command talks to, and the identity that it uses."""

    kubeconfig: Path | None
    context: str | None
    operator_namespace: str
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()

    def run(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        import asyncio

        from abreast.kube.client import Client
        from abreast.kube.credentials import impersonating, load_credentials
        from abreast.kube.errors import ApiError, SetupError

        async def connected() -> T:
            credentials = await load_credentials(*self._files(), context=self.context)
            if self.as_user:
                credentials.impersonation = impersonating({"as": self.as_user, "as-groups": self.as_groups})
            async with Client(credentials) as client:
                try:
                    return await work(client)
                except ApiError as error:
                    raise SetupError(f"the API server at {client.credentials.server} says: {error}") from error

        return asyncio.run(connected())

    def _files(self) -> list[Path]:
        """Return the kubeconfig files to use. The list is empty in a pod, where the ServiceAccount is used instead."""
        if self.kubeconfig:
            return [self.kubeconfig]
        listed = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
        found = [path for path in listed or [Path.home() / ".kube" / "config"] if path.exists()]
        return found or listed


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that choose a cluster. The command receives them as one argument, `target`."""

    @click.option("--kubeconfig", type=FILE, metavar="FILE", help="By default $KUBECONFIG, or ~/.kube/config.")
    @click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
    @click.option("--as", "as_user", metavar="USER", help="Act as this user.")
    @click.option("--as-group", "as_groups", multiple=True, metavar="GROUP", help="With --as: act in this group.")
    @click.option(
        "--operator-namespace",
        default=names.HOME,
        show_default=True,
        metavar="NAME",
        help="Where Abreast is installed.",
    )
    @functools.wraps(command)
    def with_target(
        kubeconfig: Path | None,
        context: str | None,
        operator_namespace: str,
        as_user: str | None,
        as_groups: tuple[str, ...],
        **others: Any,
    ) -> None:
        if as_groups and not as_user:
            raise click.UsageError("--as-group needs --as")
        command(target=Target(kubeconfig, context, operator_namespace, as_user, as_groups), **others)

    return with_target


@dataclass(frozen=True)
class Source:
    """Where an answer comes from: the operator, the cluster, or a dump of it."""

    target: Target
    dump_file: Path | None
    config_file: Path | None
    namespace: str | None

    def load(self) -> tuple["Dump", str]:
        """Return the dump, and the namespace that the command applies to."""
        return (self._dump, self.namespace or "default") if self._dump else self.target.run(self.take)

    @property
    def now(self) -> datetime:
        """A dump is read as of the time at which it was taken."""
        return self._dump.taken_at if self._dump else datetime.now(UTC)

    @functools.cached_property
    def _dump(self) -> "Dump | None":
        if self.dump_file is None:
            return None
        from abreast.app.config_file import load_config
        from abreast.inquiry.dump import read_dump

        dump = read_dump(self.dump_file)
        dump.config = load_config(self.config_file) if self.config_file else dump.config
        return dump

    def answer(self, command: "Command", arguments: "Raw", asked_in: str | None = None) -> "Raw":
        if self.dump_file is None:
            return self.target.run(lambda client: self.ask(client, command, arguments, asked_in))
        return _from_dump(*self.load(), command, arguments)

    async def ask(
        self,
        client: "Client",
        command: "Command",
        arguments: "Raw",
        asked_in: str | None = None,
        warn: Callable[[str], None] = lambda text: echo([text], err=True),
    ) -> "Raw":
        """Asks the operator. With --config, or if no operator answers, reads the whole cluster and answers here."""
        from asyncio import to_thread  # so that `ui` goes on serving

        from abreast.inquiry.asking import NoAnswerError, ask, who_am_i
        from abreast.kube.errors import RefusedError

        namespace = self.namespace or client.credentials.namespace
        arguments = (
            {"namespace": namespace} | arguments | ({"user": await who_am_i(client)} if command == "Plan" else {})
        )
        if self.config_file:
            return await to_thread(_from_dump, *await self.take(client), command, arguments)
        try:
            return await ask(client, self.target.operator_namespace, asked_in or namespace, command, arguments)
        except NoAnswerError as error:
            try:
                taken = await self.take(client)
            except RefusedError:
                raise NoAnswerError(f"{error}, and you lack the rights to work it out from the cluster") from None
            warn(f"Warning: {error}, so the whole cluster was read.")
            return await to_thread(_from_dump, *taken, command, arguments)

    async def take(self, client: "Client") -> tuple["Dump", str]:
        from abreast.app.config_file import load_config
        from abreast.inquiry.dump import take_dump

        config = load_config(self.config_file) if self.config_file else None
        dump = await take_dump(client, self.target.operator_namespace, config)
        return dump, self.namespace or client.credentials.namespace


def _from_dump(dump: "Dump", namespace: str, command: "Command", arguments: "Raw") -> "Raw":
    from abreast.inquiry.answers import Arguments, answer
    from abreast.inquiry.what_if import WhatIf

    return answer(WhatIf.of(dump), command, Arguments.model_validate({"namespace": namespace} | arguments))


namespace_option = click.option(
    "--namespace", "-n", metavar="NAME", help="The namespace. Where one is needed, your kubeconfig's is the default."
)
output_option = click.option("--output", "-o", type=click.Choice(["json", "yaml", "wide"]), help="The format.")
dump_option = click.option("--from", "dump_file", type=FILE, metavar="FILE", help="Read a file that `dump` wrote.")
rack_option = click.option(
    "--by", "label", metavar="LABEL", help="The node label to group by. By default one that names a rack or a zone."
)
config_option = click.option(
    "--config",
    "config_file",
    type=FILE,
    metavar="FILE",
    help="The operator's configuration. By default the installed one.",
)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that choose a cluster or a dump. The command receives them as one argument, `source`."""

    @namespace_option
    @dump_option
    @config_option
    @target_options
    @functools.wraps(command)
    def with_source(
        target: Target, dump_file: Path | None, config_file: Path | None, namespace: str | None, **others: Any
    ) -> None:
        command(source=Source(target, dump_file, config_file, namespace), **others)

    return with_source
