"""abreast uninstall"""

import click

from abreast.cli.options import Target, target_options


@click.command()
@target_options
@click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
def uninstall(target: Target, yes: bool, dry_run: bool) -> None:
    """Stop Abreast and undo what it has done to pods, Jobs and nodes.

    Waiting members then start without their gangs. The CRDs and their objects stay.
    """
    from abreast.app.removal import Removal
    from abreast.gang.words import one_line

    def say(line: str) -> None:
        click.echo(line[: len(line) - len(line.lstrip())] + one_line(line))

    for line in target.run(lambda client: Removal(client, target.operator_namespace).announce()):
        say(line)
    if not dry_run and (yes or click.confirm("Go on?", abort=True)):
        target.run(lambda client: Removal(client, target.operator_namespace).run(say))
