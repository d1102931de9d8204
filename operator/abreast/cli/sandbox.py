"""Implements `abreast sandbox`, which runs a local cluster with Abreast installed."""

import contextlib
import re
import shlex
import sysconfig
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from abreast.cli.options import FILE
from abreast.cli.sandbox_options import sandbox_options, started_sandbox
from abreast.kube.errors import SetupError

if TYPE_CHECKING:
    from abreast.api.objects import Raw
    from abreast.sandbox.lab import Lab
    from abreast.sandbox.sandbox import Sandbox

_POOL = re.compile(r"([A-Za-z0-9](?:[-A-Za-z0-9.]{0,48}[A-Za-z0-9])?)=([0-9]{1,5})[xX]([0-9]{1,4})")
_MOST_DEVICES = 128  # in one ResourceSlice


def _pools(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, int, int]]:
    from abreast.api.objects import is_name

    pools: dict[str, tuple[str, int, int]] = {}
    for value in values:
        if not (found := _POOL.fullmatch(value)):
            raise click.BadParameter(f"{value!r} is not MODEL=NODESxGPUS, such as H100=4x8 or cpu=2x0")
        if not is_name(found[1].lower()):
            raise click.BadParameter(f"{found[1]!r} can't begin the name of a Node")
        if found[1].lower() in pools:
            raise click.BadParameter(f"two pools are named {found[1]}")
        pools[found[1].lower()] = found[1], int(found[2]), int(found[3])
    return list(pools.values())


@click.command()
@click.option("--nodes", type=click.IntRange(0), default=4, show_default=True, help="Simulated nodes.")
@click.option("--gpus-per-node", type=click.IntRange(0), default=8, show_default=True, help="GPUs on each.")
@click.option(
    "--pool",
    "pools",
    multiple=True,
    metavar="MODEL=NODESxGPUS",
    callback=_pools,
    help="Nodes with one model of GPU, such as H100=4x8, in place of --nodes. Repeat it for each model.",
)
@click.option("--dra", is_flag=True, help="Publish the GPUs through DRA instead of a device plugin.")
@click.option(
    "--lab", is_flag=True, help="Fill it with a sample lab: 24 nodes, three teams, and Jobs that keep coming."
)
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
    pools: list[tuple[str, int, int]],
    dra: bool,
    lab: bool,
    config_file: Path | None,
    stand_ins: bool,
    kubernetes_version: str,
    binaries: Path | None,
) -> None:
    """Run a local cluster with Abreast in it, until Ctrl-C.

    The control plane is real. The kubelets are simulated, and so are the controllers of JobSet, Kubeflow, Ray, Spark
    and LeaderWorkerSet. Your own kubeconfig is not touched.
    """
    from abreast.sandbox.lab import Lab
    from abreast.sandbox.manifests import NodePool, node_pools, shipped

    stated = (
        click.get_current_context().get_parameter_source(name) for name in ("nodes", "gpus_per_node", "pools", "dra")
    )
    if lab and ParameterSource.COMMANDLINE in stated:
        raise click.UsageError("--lab has nodes of its own, so leave out --nodes, --gpus-per-node, --pool and --dra")
    wanted = [NodePool(*each) for each in pools] or [NodePool("", nodes, gpus_per_node)]
    if dra and any(each.gpus > _MOST_DEVICES for each in wanted):
        raise click.UsageError(f"with --dra a node has at most {_MOST_DEVICES} GPUs")
    config = _read_config(config_file) if config_file else None
    with (
        contextlib.suppress(KeyboardInterrupt),
        started_sandbox(kubernetes_version, binaries, config, stand_ins=stand_ins) as (box, _),
    ):
        if dra and box.control_plane.minor_version < 34:
            raise SetupError("--dra needs Kubernetes 1.34 or newer")
        if sample := Lab(box.kubectl) if lab else None:
            sample.set_up()
        elif objects := list(node_pools(wanted, as_devices=dra)):
            box.kubectl.apply(objects)
        kubectl_folder = shlex.quote(str(box.kubectl.program.parent))
        plugin_folder = shlex.quote(sysconfig.get_path("scripts"))
        click.echo(
            "The sandbox is ready. In another terminal:\n\n"
            f"  export KUBECONFIG={shlex.quote(str(box.kubectl.kubeconfig))}\n"
            f'  export PATH={kubectl_folder}:"$PATH":{plugin_folder}\n'
            f"  kubectl apply -f {shlex.quote(str(shipped('examples') / 'training.yaml'))}\n"
            "  kubectl get gangs\n"
            "  kubectl abreast ui\n\n"
            f"Logs:    {box.processes.folder}\n"
            f"Metrics: http://127.0.0.1:{box.http_port}/metrics\n"
            f"The operator is process {box.processes.running['operator'].pid}, and the sandbox outlives it.\n"
            "Ctrl-C stops the sandbox and removes everything in it."
        )
        _keep_running(box, sample)


def _read_config(path: Path) -> "Raw":
    """Check the file as the operator will. Its `webhook` is left out, because the sandbox has its own address."""
    from abreast.app.config_file import load_config
    from abreast.app.setup import load_setup

    config = load_config(path)
    load_setup(config.model_copy(update={"tracing": False}))
    return config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"webhook"})


def _keep_running(box: "Sandbox", lab: "Lab | None") -> None:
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
        if lab:
            with contextlib.suppress(SetupError):  # Jobs are refused while the operator is away
                lab.step()
        time.sleep(0.1)
