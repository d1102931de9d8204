"""abreast run"""

import logging
from pathlib import Path

import click

_FILE = click.Path(path_type=Path)


@click.command()
@click.option("--kubeconfig", type=_FILE, metavar="FILE", help="The cluster. Without it, the pod's ServiceAccount.")
@click.option("--config", "config_file", type=_FILE, metavar="FILE", help="The configuration, in YAML.")
@click.option("--http-port", type=click.IntRange(0, 65535), help="Serve health and metrics here; 0 picks a port.")
@click.option("--http-address", help="The address for that.  [default: 0.0.0.0 in a pod, else 127.0.0.1]")
@click.option("--verbose", "-v", is_flag=True, help="Also log conflicts and lost events.")
def run(
    kubeconfig: Path | None,
    config_file: Path | None,
    http_port: int | None,
    http_address: str | None,
    verbose: bool,
) -> None:
    """Run the operator."""
    import asyncio

    from abreast.app.config_file import load_config
    from abreast.app.process import run_operator

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("abreast").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("kopf.objects").setLevel(logging.CRITICAL)  # it logs each refused pod as an error
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)  # it warns of its thread
    address = http_address or ("127.0.0.1" if kubeconfig else "0.0.0.0")
    http = None if http_port is None else (address, http_port)
    asyncio.run(run_operator(load_config(config_file), kubeconfig, http))
