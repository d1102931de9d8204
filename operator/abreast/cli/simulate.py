"""Implements `abreast simulate`, which replays a job trace through the planner."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from abreast.cli.options import FILE
from abreast.cli.output import echo
from abreast.kube.errors import SetupError

if TYPE_CHECKING:
    from abreast.replay.cluster import Cluster
    from abreast.replay.trace import TraceJob


@click.command()
@click.argument("trace", type=FILE)
@click.option("--nodes", type=click.IntRange(1), help="Nodes in the cluster.")
@click.option("--gpus-per-node", type=click.IntRange(1), default=8, show_default=True, help="GPUs on each.")
@click.option(
    "--node-file",
    type=FILE,
    metavar="FILE",
    help="Nodes in place of those, and any Flavors and Queues, in YAML or JSON.",
)
@click.option("--known-runtimes", is_flag=True, help="Give each job its duration as maxRuntimeSeconds.")
@click.option(
    "--config", "configs", type=FILE, multiple=True, metavar="FILE", help="A configuration; repeat to compare."
)
@click.option("--versus-fifo", is_flag=True, help="Compare with strict FIFO too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option("--plot", "plot_file", type=FILE, metavar="FILE", help="Draw the waits, as .png, .svg or .pdf.")
def simulate(
    trace: Path,
    nodes: int | None,
    gpus_per_node: int,
    node_file: Path | None,
    known_runtimes: bool,
    configs: tuple[Path, ...],
    versus_fifo: bool,
    as_json: bool,
    plot_file: Path | None,
) -> None:
    """Replay a job trace through the planner, on virtual time.

    TRACE is a CSV file with the columns submission_time and duration, in seconds, and num_gpu. It may also have
    priority, queue and flavors. Give the cluster with --nodes or with --node-file.
    """
    from rich.console import Console
    from rich.progress import Progress

    from abreast.api.config import Config, Scheduling
    from abreast.app.config_file import load_config
    from abreast.app.plugins import load_rules
    from abreast.replay import report
    from abreast.replay.cluster import Cluster
    from abreast.replay.engine import Replay
    from abreast.replay.trace import read_trace

    has_size = click.get_current_context().get_parameter_source("gpus_per_node") != ParameterSource.DEFAULT
    if node_file and (nodes or has_size):
        raise click.UsageError("--node-file takes the place of --nodes and --gpus-per-node")
    if node_file:
        jobs = read_trace(trace)
        cluster = _read_cluster(node_file, trace, jobs)
    elif nodes:
        jobs = [job._replace(flavors=()) for job in read_trace(trace)]  # these nodes are all of one kind
        cluster = Cluster.of_equal_nodes(nodes, gpus_per_node)
    else:
        raise click.UsageError("give the cluster with --nodes or with --node-file")
    chosen = {str(path): load_config(path) for path in configs} or {"default": Config()}
    if versus_fifo:
        chosen["strict FIFO"] = Config(scheduling=Scheduling(default_ordering="StrictFIFO", drain=False))
    rules = {name: load_rules(config) for name, config in chosen.items()}
    if plot_file:
        report.require_plotting()

    results, notes, errors = {}, list[str](), Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        for name, each in rules.items():
            task = progress.add_task("Replaying", total=len(jobs))
            replay = Replay(jobs, cluster, each, known_runtimes=known_runtimes)
            outcome = replay.run(lambda done: progress.advance(task, done))  # noqa: B023
            results[name] = report.summarise(jobs, outcome, cluster)
            notes += report.never_started(jobs, outcome, cluster)
    echo(dict.fromkeys(notes), err=True)

    if as_json:
        # The first configuration's results are at the top level, so a script can read them with or without a
        # comparison.
        click.echo(
            json.dumps(
                next(iter(results.values())) | ({"configurations": results} if len(results) > 1 else {}), indent=2
            )
        )
    else:
        Console().print(report.table(results))
    if plot_file:
        report.plot(results, plot_file)


def _read_cluster(path: Path, trace: Path, jobs: list["TraceJob"]) -> "Cluster":
    """Also checks the names that the trace uses against the file."""
    from abreast.api.queue import DEFAULT_QUEUE
    from abreast.api.text import did_you_mean, first_few
    from abreast.inquiry.node_file import read_node_file
    from abreast.replay.cluster import Cluster

    found = read_node_file(path, sys.stdin.buffer)
    if missing := [(job.line, name) for job in jobs for name in job.flavors if name not in found.flavors]:
        line, name = min(missing)
        raise SetupError(f"{trace}: line {line}: {path} has no Flavor {name}{did_you_mean(name, found.flavors)}")
    echo((f"Warning: {each}" for each in found.warnings), err=True)
    if found.queues and (unknown := sorted({job.queue for job in jobs} - {*found.queues, DEFAULT_QUEUE})):
        echo([f"Warning: queues that {path} lacks get the weight 1 and no limits: {first_few(unknown)}"], err=True)
    return Cluster(found.nodes, found.resource, found.queues, found.flavors)
