"""Implements `abreast sandbox`, which runs a local cluster with Abreast installed."""

import contextlib
import math
import shlex
import sysconfig
from pathlib import Path

import click

from abreast.cli.sandbox_options import sandbox_options, started_sandbox


@click.command()
@click.option("--nodes", type=click.IntRange(0), default=4, show_default=True, help="Simulated nodes.")
@click.option("--gpus-per-node", type=click.IntRange(0), default=8, show_default=True, help="GPUs on each.")
@sandbox_options
def sandbox(nodes: int, gpus_per_node: int, kubernetes_version: str, binaries: Path | None) -> None:
    """Run a local cluster with Abreast in it, until Ctrl-C.

    The control plane is real and the kubelets are simulated. Your own kubeconfig is not touched.
    """
    from abreast.sandbox.manifests import gpu_nodes, shipped

    with contextlib.suppress(KeyboardInterrupt), started_sandbox(kubernetes_version, binaries) as (box, _):
        if nodes:
            box.kubectl.apply(gpu_nodes(nodes, gpus_per_node))
        kubectl_folder = shlex.quote(str(box.kubectl.program.parent))
        plugin_folder = shlex.quote(sysconfig.get_path("scripts"))
        click.echo(
            "The sandbox is ready. In another terminal:\n\n"
            f"  export KUBECONFIG={shlex.quote(str(box.kubectl.kubeconfig))}\n"
            f'  export PATH={kubectl_folder}:"$PATH":{plugin_folder}\n'
            f"  kubectl apply -f {shlex.quote(str(shipped('examples') / 'training.yaml'))}\n"
            "  kubectl get gangs\n\n"
            f"Logs:    {box.processes.folder}\n"
            f"Metrics: http://127.0.0.1:{box.http_port}/metrics\n"
            "Ctrl-C stops it and removes everything in it."
        )
        box.processes.wait_for("Ctrl-C", lambda: False, math.inf)
