"""Implements `abreast doctor`, which checks an installation."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from abreast.cli.options import Target, config_option, output_option, target_options
from abreast.cli.output import columns, show, styled
from abreast.kube.errors import SetupError

if TYPE_CHECKING:
    from abreast.kube.client import Client


@click.command(short_help="Check the installation.")
@output_option
@config_option
@target_options
def doctor(output: str | None, config_file: Path | None, target: Target) -> None:
    """Check the installation, and say how to mend what is wrong. The exit status is 1 if a check fails."""
    from abreast.app.config_file import load_config
    from abreast.inquiry.doctor import Doctor
    from abreast.inquiry.dump import installed_config

    async def examine(client: "Client") -> list[dict[str, Any]]:
        home = target.operator_namespace
        try:
            installed = None if config_file else await installed_config(client, home)
        except SetupError as error:
            remedy = "correct it, or run `helm rollback`; no new pod of the operator starts until then"
            wrong = {"check": "configuration", "result": "failed", "detail": str(error), "remedy": remedy}
            return [wrong, *await Doctor(client, home, load_config(None)).examine()]
        return await Doctor(client, home, installed or load_config(config_file)).examine()

    def as_text(_: bool) -> Iterator[str]:
        rows: list[list[object]] = [["CHECK", "RESULT", "DETAIL"]]
        for each in findings:
            rows.append([each["check"], styled(each["result"]), each["detail"]])
            rows += [["", "", f"To mend it: {each['remedy']}"]] * bool(each["remedy"])
        return columns(rows)

    findings = target.run(examine)
    show({"checks": findings}, output, as_text)
    sys.exit(any(each["result"] == "failed" for each in findings))
