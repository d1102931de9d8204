"""Implements `abreast promote` and `abreast extend`, with which an administrator helps one gang."""

from typing import TYPE_CHECKING

import click

from abreast.cli.completion import gang_names
from abreast.cli.options import Target, namespace_option, target_options
from abreast.cli.output import echo

if TYPE_CHECKING:
    from abreast.kube.client import Client

_subject = click.argument("subject", metavar="GANG | KIND/NAME", shell_complete=gang_names)


@click.command()
@_subject
@namespace_option
@target_options
def promote(subject: str, namespace: str | None, target: Target) -> None:
    """Move a waiting gang to the front of all queues.

    It stops only gangs that have borrowed the nodes that it waits for, and stays within its queue's limits.
    The promotion lasts for one run.
    """
    from abreast.inquiry import interventions
    from abreast.inquiry.subject import parse_subject

    async def work(client: "Client") -> str:
        gang = parse_subject(subject, namespace or client.credentials.namespace)
        return await interventions.promote(client, target.operator_namespace, gang)

    echo([target.run(work)])


@click.command()
@_subject
@click.option("--by", required=True, metavar="LENGTH", help="Such as 90m, 8h or 1-00:00:00.")
@namespace_option
@target_options
def extend(subject: str, by: str, namespace: str | None, target: Target) -> None:
    """Give a running gang more time.

    This adds to the time limit of its present run, even beyond its queue's maximum.
    """
    from abreast.inquiry import interventions
    from abreast.inquiry.subject import parse_subject
    from abreast.inquiry.typed_times import read_duration

    async def work(client: "Client") -> tuple[str, list[str]]:
        gang = parse_subject(subject, namespace or client.credentials.namespace)
        return await interventions.extend(client, target.operator_namespace, gang, read_duration(by))

    done, warnings = target.run(work)
    echo((f"Warning: {each}" for each in warnings), err=True)
    echo([done])
