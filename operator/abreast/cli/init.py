"""Implements `abreast init`, which prints Flavors and Queues for the cluster that it sees."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abreast.cli.completion import node_labels
from abreast.cli.options import Source, Target, dump_option, target_options
from abreast.cli.output import echo

if TYPE_CHECKING:
    from abreast.api.objects import Raw

_MOST_WEIGHT = 1_000_000  # as in a Queue's spec


def _teams(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, int]:
    from abreast.api.objects import is_name

    teams: dict[str, int] = {}
    for value in values or ():
        name, has_weight, weight = value.partition("=")
        if not is_name(name):
            raise click.BadParameter(
                f"{name!r} can't name a Queue: use at most 63 lower-case letters, digits, '-' and '.', "
                "with a letter or a digit at each end"
            )
        if name in teams:
            raise click.BadParameter(f"the team {name} is given twice")
        if has_weight and not (re.fullmatch(r"[0-9]{1,7}", weight) and 1 <= int(weight) <= _MOST_WEIGHT):
            raise click.BadParameter(f"the weight of {name} is {weight!r}, not a whole number from 1 to {_MOST_WEIGHT}")
        teams[name] = int(weight or 1)
    return teams


@click.command(short_help="Print Flavors and Queues for this cluster.")
@click.argument("teams", nargs=-1, required=True, metavar="TEAM[=WEIGHT]...", callback=_teams)
@click.option(
    "--label",
    metavar="LABEL",
    shell_complete=node_labels,
    help="The node label that names the GPU model. By default a well-known one, or else the instance type.",
)
@dump_option
@target_options
def init(teams: dict[str, int], label: str | None, dump_file: Path | None, target: Target) -> None:
    """Print a Flavor for each model of GPU, and a Queue for each team with its share of them. It changes nothing.

    \b
    kubectl abreast init research=2 product | kubectl apply -f -
    """
    from abreast.inquiry.proposal import propose

    dump, _ = Source(target, dump_file, None, None).load()
    proposal = propose(dump, teams, label)
    echo((f"Warning: {each}." for each in proposal.warnings), err=True)
    if proposal.flavors:
        echo(f"# {each}" for each in (*proposal.flavors, "A Queue tries its flavors in order: put the best first."))
    click.echo(_as_yaml(proposal.objects), nl=False)


def _as_yaml(objects: list["Raw"]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Also quotes what only kubectl takes for a boolean or a number, such as y and 1e3."""

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        style = "'" if re.fullmatch(r"[yYnN]|[0-9].*", value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump_all(objects, Dumper=Dumper, sort_keys=False)
