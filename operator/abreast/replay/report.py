"""Reports the results of a replay as data, as a table and as a plot."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from rich.table import Table
from rich.text import Text

from abreast.api.objects import Raw
from abreast.api.text import count
from abreast.kube.errors import SetupError
from abreast.replay.cluster import Cluster
from abreast.replay.engine import Outcome
from abreast.replay.job import TraceJob

_HOUR = 3600
_SHORTEST = 10  # seconds; a shorter job counts as this long, or it would outweigh all others in the mean slowdown
# In a replay the planner gives no details.
_NEVER_FITS = "it needs more GPUs than its queue may have, or than any one flavor gives it"
_SHARES = {"utilisation": ".1%", "lost_work": ".1%", "goodput": ".1%", "quarantined_node_time": ".2%"}
_OF_FAILURES = ("failed_runs", "failed_jobs", "quarantined_node_time")
_HEADLINES = {
    "jobs": "Jobs",
    "never_started": "Never started",
    "mean_wait_hours": "Mean wait, hours",
    "worst_wait_hours": "Worst wait, hours",
    "worst_multi_node_wait_hours": "Worst wait of a multi-node gang, hours",
    "mean_bounded_slowdown": "Mean bounded slowdown",
    "utilisation": "Utilisation",
    "lost_work": "Lost work",
    "goodput": "Goodput",
    "evictions": "Evictions",
    "failed_runs": "Failed runs",
    "failed_jobs": "Jobs that failed by themselves",
    "quarantined_node_time": "Node time in quarantine",
    "mean_estimate_error_hours": "Mean error of the estimated start, hours",
    "mean_estimate_error_by_limits_hours": "The same from limits alone",
}


def summarise(jobs: Sequence[TraceJob], outcome: Outcome, cluster: Cluster) -> Raw:
    """Compute the statistics.

    A job's wait is the time from its submission to its end, less its duration. Utilisation excludes lost work.
    """
    started = [(job, wait / _HOUR) for job, wait in zip(jobs, outcome.waits, strict=True) if wait is not None]
    by_size: dict[int, list[float]] = {}
    for job, wait in sorted(started, key=lambda item: item[0].gpus):
        by_size.setdefault(job.gpus, []).append(wait)
    multi_node = [wait for job, wait in started if job.gpus > cluster.pod_size(job)]
    slowdowns = [max((wait * _HOUR + job.duration) / max(job.duration, _SHORTEST), 1) for job, wait in started]
    work = sum(job.gpus * job.duration for job, _ in started)
    finished = [job for at, job in enumerate(jobs) if outcome.waits[at] is not None and at not in outcome.failed_jobs]
    node_time = len(cluster.nodes) * (outcome.ended - jobs[0].submitted)

    def utilisation(done: Iterable[TraceJob], gpus: int) -> float:
        offered = gpus * (outcome.ended - jobs[0].submitted)
        return round(sum(job.gpus * job.duration for job in done) / offered, 4) if offered > 0 else 0

    by_flavor = []
    for flavor, gpus in sorted(cluster.gpus.items()):
        there = [
            jobs[index]
            for index, each in outcome.flavors.items()
            if each == flavor and index not in outcome.failed_jobs
        ]
        by_flavor.append({"flavor": flavor, "gpus": gpus, "jobs": len(there), "utilisation": utilisation(there, gpus)})
    return {
        "jobs": len(jobs),
        "never_started": len(jobs) - len(started),
        **_waits([wait for _, wait in started]),
        "worst_multi_node_wait_hours": round(max(multi_node, default=0), 4),
        "utilisation": utilisation(finished, cluster.gpus.total()),
        "evictions": outcome.evictions,
        "mean_bounded_slowdown": round(fmean(slowdowns), 2) if slowdowns else 0,
        "lost_work": round(outcome.lost / work, 4) if work else 0,
        "goodput": round(sum(job.gpus * job.duration for job in finished) / outcome.given, 4)
        if outcome.given
        else None,
        "failed_runs": outcome.failed_runs,
        "failed_jobs": len(outcome.failed_jobs),
        "quarantined_node_time": round(outcome.quarantined / node_time, 5) if node_time > 0 else 0,
        "mean_estimate_error_hours": _mean_error(outcome.estimates, outcome),
        "mean_estimate_error_by_limits_hours": _mean_error(outcome.estimates_by_limits, outcome),
        "by_size": [{"gpus": gpus, "jobs": len(waits), **_waits(waits)} for gpus, waits in by_size.items()],
        **({"by_flavor": by_flavor} if cluster.flavors else {}),
    }


def never_started(jobs: Sequence[TraceJob], outcome: Outcome, cluster: Cluster) -> Iterator[str]:
    """Says why jobs never started."""
    total = cluster.gpus.total()
    if too_big := [job.line for job in jobs if job.gpus > total]:
        yield f"Jobs larger than the cluster never start: {len(too_big)}, the first at line {min(too_big)}"
    if others := [at for at, wait in enumerate(outcome.waits) if wait is None and jobs[at].gpus <= total]:
        cause = outcome.causes.get(others[0])
        why = f" ({cause.reason}): {_NEVER_FITS if cause.reason == 'NeverFits' else cause.message}" if cause else ""
        first = jobs[others[0]].line
        yield f"Jobs that their queue or flavors never let start: {len(others)}, the first at line {first}{why}"


def table(results: Mapping[str, Raw]) -> Table:
    """Build a table with one column for each configuration."""
    grid = Table("", box=None)
    for name in results:
        grid.add_column(Text(name), justify="right")
    for key, title in _HEADLINES.items():
        if key in _OF_FAILURES and not any(result["failed_runs"] for result in results.values()):
            continue
        spec = _SHARES.get(key, ".2f" if key.endswith(("hours", "slowdown")) else ",")
        grid.add_row(title, *("-" if result[key] is None else format(result[key], spec) for result in results.values()))
    if flavors := list(zip(*(result.get("by_flavor", ()) for result in results.values()), strict=True)):
        grid.add_row()
        grid.add_row("Utilisation, by flavor")
        for rows in flavors:
            title = f"  {rows[0]['flavor'] or 'no flavor'}, {count(rows[0]['gpus'], 'GPU')}"
            grid.add_row(Text(title), *(f"{row['utilisation']:.1%}" for row in rows))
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


def _mean_error(estimates: Mapping[int, float], outcome: Outcome) -> float | None:
    """`None` if no job that had to wait got an estimate."""
    errors = [abs(at - outcome.starts[job]) / _HOUR for job, at in estimates.items() if job in outcome.starts]
    return round(fmean(errors), 4) if any(outcome.waits[job] and at for job, at in estimates.items()) else None


def _waits(hours: Sequence[float]) -> dict[str, float]:
    return {"mean_wait_hours": round(fmean(hours or [0]), 4), "worst_wait_hours": round(max(hours, default=0), 4)}
