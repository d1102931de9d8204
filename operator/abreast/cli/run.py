"""Implements `abreast run`, which runs the operator."""

from pathlib import Path

import click

from abreast.cli.options import FILE


@click.command()
@click.option("--kubeconfig", type=FILE, metavar="FILE", help="The cluster. Without it, the pod's ServiceAccount.")
@click.option("--config", "config_file", type=FILE, metavar="FILE", help="The configuration, in YAML.")
@click.option("--http-port", type=click.IntRange(0, 65535), help="Serve health and metrics here; 0 picks a port.")
@click.option("--http-address", help="The address for --http-port.  [default: all in a pod, else 127.0.0.1]")
@click.option("--verbose", "-v", is_flag=True, help="Also log conflicts and lost events.")
def run(
    kubeconfig: Path | None,
    config_file: Path | None,
    http_port: int | None,
    http_address: str | None,
    verbose: bool,
) -> None:
    """Run the operator."""
    import uvloop

    from abreast.app.config_file import load_config
    from abreast.app.logs import start_logging
    from abreast.app.process import run_operator
    from abreast.inquiry.answers import answer_in_operator

    start_logging(verbose=verbose)
    if http_address is None:
        http_address = "127.0.0.1" if kubeconfig else ""
    http = None if http_port is None else (http_address, http_port)
    uvloop.run(run_operator(load_config(config_file), kubeconfig, http, answer_in_operator))
