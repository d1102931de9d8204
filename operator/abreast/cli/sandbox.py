"""Implements `abreast sandbox`, which runs a local cluster with Abreast installed."""

import contextlib
import shlex
import sysconfig
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abreast.cli.options import FILE
from abreast.cli.sandbox_options import sandbox_options, started_sandbox

if TYPE_CHECKING:
    from abreast.api.objects import Raw
    from abreast.sandbox.sandbox import Sandbox


@click.command()
@click.option("--nodes", type=click.IntRange(0), default=4, show_default=True, help="Simulated nodes.")
@click.option("--gpus-per-node", type=click.IntRange(0), default=8, show_default=True, help="GPUs on each.")
@click.option("--config", "config_file", type=FILE, metavar="FILE", help="The operator's configuration, in YAML.")
@click.option(
    "--stand-ins/--no-stand-ins",
    default=True,
    help="Simulate other projects' controllers. Turn that off to install their real CRDs.",
)
@sandbox_options
def sandbox(
    nodes: int,
    gpus_per_node: int,
    config_file: Path | None,
    stand_ins: bool,
    kubernetes_version: str,
    binaries: Path | None,
) -> None:
    """Run a local cluster with Abreast in it, until Ctrl-C.

    The control plane is real. The kubelets are simulated, and so are the controllers of JobSet, Kubeflow, Ray, Spark
    and LeaderWorkerSet. Your own kubeconfig is not touched.
    """
    from abreast.sandbox.manifests import gpu_nodes, shipped

    config = _read_config(config_file) if config_file else None
    with (
        contextlib.suppress(KeyboardInterrupt),
        started_sandbox(kubernetes_version, binaries, config, stand_ins=stand_ins) as (box, _),
    ):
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
            f"The operator is process {box.processes.running['operator'].pid}, and the sandbox outlives it.\n"
            "Ctrl-C stops the sandbox and removes everything in it."
        )
        _keep_running(box)


def _read_config(path: Path) -> "Raw":
    """Check the file as the operator will. Its `webhook` is left out, because the sandbox has its own address."""
    from abreast.app.config_file import load_config
    from abreast.app.setup import load_setup

    config = load_config(path)
    load_setup(config.model_copy(update={"tracing": False}))
    return config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"webhook"})


def _keep_running(box: "Sandbox") -> None:
    """Return only by an exception: Ctrl-C, or the end of any process but the operator."""
    processes = box.processes
    while True:
        processes.check(but="operator")
        if "operator" in processes.running and (status := processes.running["operator"].poll()) is not None:
            processes.stop("operator")
            how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
            click.echo(
                f"\nThe operator {how}. Its log is {processes.log('operator')}.\n"
                "The sandbox goes on. To start an operator again, in another terminal:\n\n"
                f"  {shlex.join(box.operator_command())}"
            )
        time.sleep(0.1)
