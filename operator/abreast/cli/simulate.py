"""Implements `abreast simulate`, which replays a job trace through the planner."""

import json
from pathlib import Path

import click

from abreast.cli.options import FILE


@click.command()
@click.argument("trace", type=FILE)
@click.option("--nodes", type=click.IntRange(1), required=True, help="Nodes in the cluster.")
@click.option("--gpus-per-node", type=click.IntRange(1), default=8, show_default=True, help="GPUs on each.")
@click.option("--known-runtimes", is_flag=True, help="Give each job its duration as maxRuntimeSeconds.")
@click.option(
    "--config", "configs", type=FILE, multiple=True, metavar="FILE", help="A configuration; repeat to compare."
)
@click.option("--versus-fifo", is_flag=True, help="Compare with strict FIFO too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option("--plot", "plot_file", type=FILE, metavar="FILE", help="Draw the waits, as .png, .svg or .pdf.")
def simulate(
    trace: Path,
    nodes: int,
    gpus_per_node: int,
    known_runtimes: bool,
    configs: tuple[Path, ...],
    versus_fifo: bool,
    as_json: bool,
    plot_file: Path | None,
) -> None:
    """Replay a job trace through the planner, on virtual time.

    TRACE is a CSV file with the columns submission_time and duration, in seconds, and num_gpu. It may also have
    priority and queue.
    """
    from rich.console import Console
    from rich.progress import Progress

    from abreast.api.config import Config, Scheduling
    from abreast.app.config_file import load_config
    from abreast.app.plugins import load_rules
    from abreast.replay import report
    from abreast.replay.engine import Replay
    from abreast.replay.trace import read_trace

    jobs = read_trace(trace)
    chosen = {str(path): load_config(path) for path in configs} or {"default": Config()}
    if versus_fifo:
        chosen["strict FIFO"] = Config(scheduling=Scheduling(default_ordering="StrictFIFO", drain=False))
    rules = {name: load_rules(config) for name, config in chosen.items()}
    if plot_file:
        report.require_plotting()

    results, errors = {}, Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        for name, each in rules.items():
            task = progress.add_task("Replaying", total=len(jobs))
            replay = Replay(jobs, nodes, gpus_per_node, each, known_runtimes=known_runtimes)
            outcome = replay.run(lambda done: progress.advance(task, done))  # noqa: B023
            results[name] = report.summarise(jobs, outcome, nodes, gpus_per_node)
    if too_big := [job for job in jobs if job.gpus > nodes * gpus_per_node]:
        first = min(job.line for job in too_big)
        click.echo(f"Jobs larger than the cluster never start: {len(too_big)}, the first at line {first}", err=True)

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
