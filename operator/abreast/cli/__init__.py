"""The command line, one file per command. Each imports what it needs only when it runs, to start quickly."""

import click

from abreast.cli.demo import demo
from abreast.cli.run import run
from abreast.cli.sandbox import sandbox
from abreast.cli.simulate import simulate
from abreast.cli.uninstall import uninstall
from abreast.kube.errors import SetupError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(" ".join(str(error).split())) from error


@click.group(
    cls=_Commands,
    commands=[run, sandbox, demo, simulate, uninstall],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="abreast")
def main() -> None:
    """Abreast starts a job's pods together or not at all."""
