"""Implements `abreast simulate`, which replays a job trace through the planner."""

import contextlib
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
    from abreast.replay.job import TraceJob


class _Share(click.ParamType[float]):
    name = "share"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().replace(",", ".")
        with contextlib.suppress(ValueError):
            if 0 <= (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
                return share
        raise click.BadParameter(f"{value!r} is not a share from 0 to 1, such as 0.1 or 10%", ctx, param)


@click.command()
@click.argument("trace", type=FILE)
@click.option("--nodes", type=click.IntRange(1), help="Nodes in the cluster.")
@click.option("--gpus-per-node", type=click.IntRange(1), default=8, show_default=True, help="GPUs on each.")
@click.option(
    "--node-file",
    type=FILE,
    metavar="FILE",
    help="Nodes, and any Flavors and Queues, in YAML or JSON. In place of --nodes.",
)
@click.option("--queues", "queue_file", type=FILE, metavar="FILE", help="Queues and Flavors, in YAML or JSON.")
@click.option(
    "--limits",
    type=click.Choice(["requested", "exact", "none"], case_sensitive=False),
    help="Each job's maxRuntimeSeconds: the limit that it asked for, if any (the default), its duration, or none.",
)
@click.option("--known-runtimes", is_flag=True, help="The same as --limits exact.")
@click.option(
    "--checkpoint-seconds", type=click.IntRange(0), default=0, help="How often jobs save their work. 0 means never."
)
@click.option("--restart-seconds", type=click.IntRange(0), default=0, help="How long a stopped job takes to restart.")
@click.option("--bad-nodes", metavar="COUNT|SHARE", help="How many nodes kill runs, as 3, 5% or 0.05.")
@click.option(
    "--failure-rate", type=_Share(), default=0.5, show_default=True, help="The chance that a bad node kills a run."
)
@click.option(
    "--failures-per-node-day",
    type=click.FloatRange(0, 1000),
    default=0,
    help="How many runs each node kills a day, bad or not.",
)
@click.option("--job-failure-rate", type=_Share(), default=0, help="The share of jobs that fail by themselves.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides which nodes and runs fail.")
@click.option(
    "--estimates", type=click.IntRange(0), default=500, show_default=True, help="How many jobs get an estimated start."
)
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
    queue_file: Path | None,
    limits: str | None,
    known_runtimes: bool,
    checkpoint_seconds: int,
    restart_seconds: int,
    bad_nodes: str | None,
    failure_rate: float,
    failures_per_node_day: float,
    job_failure_rate: float,
    seed: int,
    estimates: int,
    configs: tuple[Path, ...],
    versus_fifo: bool,
    as_json: bool,
    plot_file: Path | None,
) -> None:
    """Replay a job trace through the planner, on virtual time.

    TRACE is the output of sacct --parsable2, a log in the Standard Workload Format, or a CSV file with the columns
    submission_time and duration, in seconds, and num_gpu. A CSV may also have user, time_limit, priority, queue and
    flavors. Give the cluster with --nodes or with --node-file.
    """
    from rich.console import Console
    from rich.progress import Progress

    from abreast.api.config import Config, Scheduling
    from abreast.app.config_file import load_config
    from abreast.app.plugins import load_rules
    from abreast.replay import report
    from abreast.replay.cluster import Cluster
    from abreast.replay.engine import Replay, Restarts
    from abreast.replay.failures import FailureRates
    from abreast.replay.job import with_limits
    from abreast.replay.trace import read_trace

    has_size = click.get_current_context().get_parameter_source("gpus_per_node") != ParameterSource.DEFAULT
    if node_file and (nodes or has_size):
        raise click.UsageError("--node-file takes the place of --nodes and --gpus-per-node")
    if not (node_file or nodes):
        raise click.UsageError("give the cluster with --nodes or with --node-file")
    if not bad_nodes and click.get_current_context().get_parameter_source("failure_rate") != ParameterSource.DEFAULT:
        raise click.UsageError("--failure-rate is that of the bad nodes, so it needs --bad-nodes")
    if known_runtimes and limits not in (None, "exact"):
        raise click.UsageError(f"--known-runtimes means --limits exact, and can't go with --limits {limits}")
    limits = "exact" if known_runtimes else limits or "requested"
    recorded = read_trace(trace, lambda text: echo([text], err=True))
    jobs = [with_limits(job, limits) for job in recorded]
    if nodes:
        jobs = [job._replace(flavors=()) for job in jobs]  # these nodes are all of one kind
    equal_nodes = Cluster.of_equal_nodes(nodes or 0, gpus_per_node)
    files = [each for each in (node_file, queue_file) if each]
    cluster = _read_cluster(files, equal_nodes, trace, jobs) if files else equal_nodes
    jobs = list(map(cluster.within_limit, jobs))
    if cut := [job.line for job, whole in zip(jobs, recorded, strict=True) if job.duration < whole.duration]:
        echo([f"Warning: jobs that a time limit cuts short: {len(cut)}, the first at line {min(cut)}"], err=True)
    bad = _count_of(bad_nodes or "0", len(cluster.nodes))
    rates = FailureRates(bad, failure_rate, failures_per_node_day, job_failure_rate, seed)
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
            replay = Replay(jobs, cluster, each, Restarts(checkpoint_seconds, restart_seconds), estimates, rates)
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


def _count_of(bad_nodes: str, total: int) -> int:
    if not bad_nodes.isdecimal():
        try:
            share = _Share().convert(bad_nodes, None, None)
        except click.BadParameter:
            raise click.UsageError(f"--bad-nodes is {bad_nodes!r}; give a count or a share, as in 3 or 5%") from None
        return max(round(share * total), share > 0)
    if int(bad_nodes) > total:
        raise click.UsageError(f"--bad-nodes is {bad_nodes}, and the cluster has only {total}")
    return int(bad_nodes)


def _read_cluster(files: list[Path], equal_nodes: "Cluster", trace: Path, jobs: list["TraceJob"]) -> "Cluster":
    """The files have the nodes too, unless `equal_nodes` has any. Also checks the names that the trace uses."""
    from abreast.api.queue import DEFAULT_QUEUE
    from abreast.api.text import did_you_mean, first_few
    from abreast.inquiry.node_file import read_node_file
    from abreast.replay.cluster import Cluster

    found, path = read_node_file(files, sys.stdin.buffer, with_nodes=not equal_nodes.nodes), files[-1]
    if missing := [(job.line, name) for job in jobs for name in job.flavors if name not in found.flavors]:
        line, name = min(missing)
        raise SetupError(f"{trace}: line {line}: {path} has no Flavor {name}{did_you_mean(name, found.flavors)}")
    echo((f"Warning: {each}" for each in found.warnings), err=True)
    if found.queues and (unknown := sorted({job.queue for job in jobs} - {*found.queues, DEFAULT_QUEUE})):
        echo([f"Warning: queues that {path} lacks get the weight 1 and no limits: {first_few(unknown)}"], err=True)
    if found.queues and found.queues.keys().isdisjoint(job.queue for job in jobs):
        echo([f"Warning: no job is in a queue of {path}; a job that names none is in {DEFAULT_QUEUE}"], err=True)
    return Cluster(
        equal_nodes.nodes or found.nodes, found.resource or equal_nodes.resource, found.queues, found.flavors
    )
