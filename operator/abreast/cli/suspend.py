"""Implements `abreast suspend` and `abreast resume`, which hold a gang back and let it go."""

from typing import TYPE_CHECKING

import click

from abreast.cli.completion import gang_names
from abreast.cli.options import Target, namespace_option, target_options
from abreast.cli.output import echo

if TYPE_CHECKING:
    from abreast.kube.client import Client

_subjects = click.argument(
    "subjects", nargs=-1, required=True, metavar="GANG | KIND/NAME ...", shell_complete=gang_names
)


@click.command()
@_subjects
@namespace_option
@target_options
def suspend(subjects: tuple[str, ...], namespace: str | None, target: Target) -> None:
    """Keep gangs from starting, and stop those that run.

    This sets spec.suspend in their PodGroups. The stop does not count as a failure of the workload.
    """
    _set(subjects, namespace, target, value=True)


@click.command(short_help="Put suspended or failed gangs back in line.")
@_subjects
@namespace_option
@target_options
def resume(subjects: tuple[str, ...], namespace: str | None, target: Target) -> None:
    """Put gangs back in line that are suspended, or that failed at their time limit or their maxRequeues."""
    _set(subjects, namespace, target, value=False)


def _set(subjects: tuple[str, ...], namespace: str | None, target: Target, *, value: bool) -> None:
    from abreast.inquiry.suspension import set_suspended

    async def work(client: "Client") -> None:
        where = namespace or client.credentials.namespace
        async for line in set_suspended(client, target.operator_namespace, where, subjects, value=value):
            echo([line])

    target.run(work)
