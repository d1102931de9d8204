"""Implements `abreast uninstall`, which stops Abreast and undoes its changes to the cluster."""

import click

from abreast.cli.options import Target, target_options
from abreast.cli.output import echo


@click.command(short_help="Stop Abreast and undo what it has done.")
@target_options
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
def uninstall(target: Target, yes: bool, dry_run: bool) -> None:
    """Stop Abreast and undo what it has done to pods, workloads and nodes.

    Waiting members then start without their gangs. The CRDs and their objects stay.
    """
    from abreast.api.config import Config
    from abreast.app.removal import Removal
    from abreast.inquiry.dump import installed_config
    from abreast.workloads.registry import Registry

    home = target.operator_namespace
    kinds = Registry((target.run(lambda client: installed_config(client, home)) or Config()).workloads)
    echo(target.run(lambda client: Removal(client, home, kinds).announce()))
    if not dry_run and (yes or click.confirm("Go on?", abort=True)):
        target.run(lambda client: Removal(client, home, kinds).run(lambda line: echo([line])))
