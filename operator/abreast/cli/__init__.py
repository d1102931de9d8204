"""Defines the command line, one file per command. To start quickly, a command imports what it needs when it runs."""

import click

from abreast.app.memory import tune_collector
from abreast.cli import (
    completion,
    demo,
    doctor,
    dump,
    init,
    interventions,
    listing,
    nodes,
    plan,
    queues,
    reserve,
    run,
    sandbox,
    simulate,
    suspend,
    top,
    ui,
    uninstall,
    usage,
    why,
)
from abreast.cli.output import plain
from abreast.kube.errors import SetupError
from abreast.kube.quick_start import skip_the_blocking_client


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(" ".join(plain(error).split())) from error
        except ModuleNotFoundError as error:  # the operator's image has only what the operator needs
            raise click.ClickException(
                f"this command needs the package {error.name}, which is not installed; "
                "`pip install .` in a checkout installs all that the commands need"
            ) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        *(listing.list_gangs, why.why, plan.plan, suspend.suspend, suspend.resume, queues.queues, top.top, usage.usage),
        *(ui.ui, interventions.promote, interventions.extend, reserve.reserve, nodes.nodes, dump.dump, doctor.doctor),
        *(
            init.init,
            run.run,
            uninstall.uninstall,
            sandbox.sandbox,
            demo.demo,
            simulate.simulate,
            completion.completion,
        ),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="abreast")
@click.pass_context
def main(context: click.Context) -> None:
    """Abreast starts a job's pods together or not at all."""
    tune_collector()
    if context.invoked_subcommand != "run":  # the operator needs the blocking client, because kopf looks for it
        skip_the_blocking_client()


def as_kubectl_plugin() -> None:
    main(prog_name="kubectl abreast")
