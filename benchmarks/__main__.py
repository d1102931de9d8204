"""Abreast against the bare kube-scheduler, on the same nodes and pods in one run. Run nothing else meanwhile."""

import asyncio
from pathlib import Path

import click

from abreast.app.memory import tune_collector
from abreast.sandbox.binaries import find_binaries
from benchmarks import kueue, offline, report
from benchmarks.parts import Run

PARTS = (
    "rates",
    "start",
    "crowd",
    "memory",
    "why",
    "jobs",
    "floors",
    "fairness",
    "busy",
    "kueue",
    "planner",
    "devices",
    "growth",
)


@click.command(help=__doc__)
@click.option("--nodes", default=5000, show_default=True, help="The waiting gangs and the bound pods scale with it.")
@click.option("--pods", default=5000, show_default=True, help="In each backlog; two fifths as many through gates.")
@click.option("--rounds", default=5, show_default=True)
@click.option("--only", "parts", type=click.Choice(PARTS), multiple=True, help="Repeat for several.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the rates into this file.")
@click.option("--kueue", "program", type=click.Path(exists=True, path_type=Path), help="Kueue's manager, to compare.")
@click.option("--kueue-crds", "crds", type=click.Path(exists=True, path_type=Path), help="The folder of its CRDs.")
def main(
    nodes: int,
    pods: int,
    rounds: int,
    parts: tuple[str, ...],
    plot: Path | None,
    program: Path | None,
    crds: Path | None,
) -> None:
    if bool(program) != bool(crds):
        raise click.UsageError("--kueue and --kueue-crds go together")
    tune_collector()
    run, chosen = Run(nodes, pods, rounds), [each for each in PARTS if each in (parts or PARTS)]
    if "planner" in chosen:
        run.planner()
    if "devices" in chosen:
        run.devices()
    # The memory is measured on a cluster of its own, which has no waiting gangs. Only the Jobs need controllers.
    for together in (("rates", "start", "crowd"), ("memory",), ("why",), ("jobs",), ("floors",), ("fairness",)):
        if wanted := [each for each in together if each in chosen]:
            asyncio.run(run.on_a_cluster(find_binaries(), wanted))
    if "busy" in chosen:
        run.note("many victims", *(1000 * each for each in offline.preemption_seconds(nodes, 3, nodes * 2 // 5)))
        asyncio.run(run.busy(find_binaries()))
    peer = kueue.Kueue(program.resolve(), crds) if program and crds else None
    contenders = ("no queue", "floor", "documented floor", *["Kueue"] * bool(peer), "Abreast", "unlimited")
    for who in contenders if "kueue" in chosen else ():
        asyncio.run(run.side_by_side(find_binaries(), who, peer))
    click.echo(report.table(run.samples))
    if "growth" in chosen:
        click.echo(f"\n{run.growth()}")
    if plot and "rates" in chosen:
        report.plot(run.samples, nodes, plot)


if __name__ == "__main__":
    main()
