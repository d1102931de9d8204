"""Reports the results of a replay as data, as a table and as a plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from rich.table import Table
from rich.text import Text

from abreast.api.objects import Raw
from abreast.kube.errors import SetupError
from abreast.replay.engine import Outcome
from abreast.replay.trace import TraceJob

_HOUR = 3600
_HEADLINES = {
    "jobs": "Jobs",
    "never_started": "Never started",
    "mean_wait_hours": "Mean wait, hours",
    "worst_wait_hours": "Worst wait, hours",
    "worst_multi_node_wait_hours": "Worst wait of a multi-node gang, hours",
    "utilisation": "Utilisation",
    "evictions": "Evictions",
}


def summarise(jobs: Sequence[TraceJob], outcome: Outcome, nodes: int, gpus_per_node: int) -> Raw:
    """Compute the statistics.

    A job's wait lasts until its final start, and utilisation excludes work lost to evictions.
    """
    started = [(job, wait / _HOUR) for job, wait in zip(jobs, outcome.waits, strict=True) if wait is not None]
    by_size: dict[int, list[float]] = {}
    for job, wait in sorted(started, key=lambda item: item[0].gpus):
        by_size.setdefault(job.gpus, []).append(wait)
    offered = nodes * gpus_per_node * (outcome.ended - jobs[0].submitted)
    return {
        "jobs": len(jobs),
        "never_started": len(jobs) - len(started),
        **_waits([wait for _, wait in started]),
        "worst_multi_node_wait_hours": round(max((w for job, w in started if job.gpus > gpus_per_node), default=0), 4),
        "utilisation": round(sum(job.gpus * job.duration for job, _ in started) / offered, 4) if offered > 0 else 0,
        "evictions": outcome.evictions,
        "by_size": [{"gpus": gpus, "jobs": len(waits), **_waits(waits)} for gpus, waits in by_size.items()],
    }


def table(results: Mapping[str, Raw]) -> Table:
    """Build a table with one column for each configuration."""
    grid = Table("", box=None)
    for name in results:
        grid.add_column(Text(name), justify="right")
    for key, title in _HEADLINES.items():
        spec = ".1%" if key == "utilisation" else ".2f" if key.endswith("hours") else ","
        grid.add_row(title, *(format(result[key], spec) for result in results.values()))
    grid.add_row()
    grid.add_row("Mean / worst hours waited, by size")
    sizes = [{row["gpus"]: row for row in result["by_size"]} for result in results.values()]
    for gpus in sorted({gpus for each in sizes for gpus in each}):
        cells = (
            f"{r['mean_wait_hours']:.2f} / {r['worst_wait_hours']:.2f}" if (r := each.get(gpus)) else "-"
            for each in sizes
        )
        grid.add_row(f"  {gpus} GPU{'s' * (gpus != 1)}", *cells)
    return grid


def require_plotting() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise SetupError("--plot needs matplotlib: pip install matplotlib") from error


def plot(results: Mapping[str, Raw], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    sizes = sorted({row["gpus"] for result in results.values() for row in result["by_size"]})
    width = 0.8 / len(results)
    for axes, which in zip(figure.subplots(1, 2), ("mean", "worst"), strict=True):
        for number, (name, result) in enumerate(results.items()):
            places = [sizes.index(row["gpus"]) - 0.4 + (number + 0.5) * width for row in result["by_size"]]
            waits = [row[f"{which}_wait_hours"] for row in result["by_size"]]
            axes.bar(places, waits, width, label=name.replace("$", r"\$"))
        axes.set(title=f"{which.title()} wait", xlabel="GPUs that the job asks for", ylabel="hours")
        axes.set_xticks(range(len(sizes)), list(map(str, sizes)))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise SetupError(f"can't write the plot {path}: {error}") from error


def _waits(hours: Sequence[float]) -> dict[str, float]:
    return {"mean_wait_hours": round(fmean(hours or [0]), 4), "worst_wait_hours": round(max(hours, default=0), 4)}
