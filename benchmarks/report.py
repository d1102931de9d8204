"""The table and the plot of a benchmark run."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

Samples = Mapping[str, Sequence[float]]


class Measure(NamedTuple):
    title: str
    ours: str
    theirs: str
    unit: str
    required: float
    aim: float
    typical: Callable[[Sequence[float]], float] = median

    def ratio(self, samples: Samples) -> float:
        return self.typical(samples[self.ours]) / self.typical(samples[self.theirs])

    def margin(self, samples: Samples) -> float:
        """Above 1 it is better than required."""
        return self.ratio(samples) / self.required if self.aim > self.required else self.required / self.ratio(samples)


def _p99(values: Sequence[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1]


MEASURES = (
    Measure("Direct binding, gangs of 100 ÷ kube-scheduler", "direct 100", "scheduler", "pods/s", 2, 3),
    Measure("Direct binding, gangs of 8 ÷ kube-scheduler", "direct 8", "scheduler", "pods/s", 1, 1.5),
    Measure("Direct binding, gangs of 100 ÷ a bare loop", "direct 100", "binding loop", "pods/s", 0.85, 0.95),
    Measure("Direct binding, gangs of 8 ÷ a bare loop", "direct 8", "binding loop", "pods/s", 0.6, 0.8),
    Measure("Through gates, gangs of 100 ÷ a bare loop", "gates 100", "loop", "pods/s", 0.8, 0.95),
    Measure("Start of one gang of 8 ÷ kube-scheduler", "gang start", "plain start", "ms", 3, 2),
    Measure("Planning 1,000 on racks ÷ kube-scheduler's 1,000 pods", "racks", "yardstick", "ms", 1 / 100, 1 / 300),
    Measure("Planning a preemption for 64 ÷ the same", "preemption", "yardstick", "ms", 1 / 10, 1 / 30),
    Measure("Planning 1,000 that claim 8 devices each ÷ an extended resource", "claims", "extended", "ms", 5, 3),
    Measure("Memory with 50,000 bound pods ÷ kube-scheduler", "our memory", "its memory", "MiB", 0.7, 0.4),
    Measure("Start while 5,000 gangs wait ÷ while none do", "crowded start", "gang start", "ms", 2, 1.2),
    Measure("`why` with 50,000 pods ÷ with 500", "why among many", "why among few", "ms", 2, 1.2),
    Measure("Start in the busy cluster ÷ in a quiet one", "busy start", "quiet start", "ms", 1.5, 1.1),
    Measure("The same, 99th percentile", "busy start", "quiet start", "ms", 4, 2, _p99),
    Measure(
        "CPU for a node change, 5,000 waiting ÷ 500", "node change among many", "node change among few", "ms", 1.5, 1
    ),
    Measure("Longest block of the event loop ÷ a quiet start", "longest block", "quiet start", "ms", 1, 0.3),
    Measure("Choosing 1,600 victims ÷ a quiet start", "many victims", "quiet start", "ms", 1, 0.3),
    Measure("Jobs of 8 ÷ Kueue", "Abreast: rate", "Kueue: rate", "pods/s", 1.25, 1.5),
    Measure("Taking in 1,000 waiting Jobs ÷ Kueue", "Abreast: intake", "Kueue: intake", "CPU s", 0.8, 0.5),
    Measure("Memory with those waiting ÷ Kueue", "Abreast: memory", "Kueue: memory", "MiB", 1, 0.7),
)
# These have no target. Each is a title, the names of two samples, and their unit.
_COMPARISONS = (
    ("The first plan with devices in a fresh cache ÷ an extended resource", "cold claims", "cold extended", "ms"),
    ("The floor: a bare loop of bindings ÷ kube-scheduler", "binding loop", "scheduler", "pods/s"),
    ("Direct binding's floor, gangs of 100 ÷ a bare loop", "floor 100", "loop beside floors", "pods/s"),
    ("Direct binding's floor, gangs of 8 ÷ a bare loop", "floor 8", "loop beside floors", "pods/s"),
    ("The floor of a start through gates ÷ kube-scheduler", "floor start", "plain beside floor", "ms"),
    ("A bare loop's start in the busy cluster ÷ in a quiet one", "busy floor", "quiet floor", "ms"),
    ("The most CPU time in one block ÷ a quiet start", "costliest block", "quiet start", "ms"),
    ("The floor for Jobs of 8 ÷ Kueue", "floor: rate", "Kueue: rate", "pods/s"),
    ("The same with the documented writes", "documented floor: rate", "Kueue: rate", "pods/s"),
    ("The floor for taking in, the control plane alone ÷ Kueue", "floor: intake", "Kueue: intake", "CPU s"),
    ("The same with the documented writes", "documented floor: intake", "Kueue: intake", "CPU s"),
    ("Direct binding with no client limit ÷ with the default", "no limit: rate", "default limit: rate", "pods/s"),
    ("The same in a priority level of its own", "priority level: rate", "default limit: rate", "pods/s"),
    ("Another client's read, with no limit ÷ with the default", "no limit: delay", "default limit: delay", "ms"),
    ("The same with the priority level", "priority level: delay", "default limit: delay", "ms"),
    ("Start of a suspended Job of 8 ÷ a Job outside any queue", "queued Job", "plain Job", "ms"),
    ("Start of a Job of 8 ÷ Kueue", "Abreast: start", "Kueue: start", "ms"),
    ("Jobs of 8 ÷ no queue", "Abreast: rate", "no queue: rate", "pods/s"),
    ("The same with no client limit", "unlimited: rate", "no queue: rate", "pods/s"),
    ("The controller's own part of taking in ÷ Kueue", "Abreast: own intake", "Kueue: own intake", "CPU s"),
)


def _ratio(value: float) -> str:
    return f"1/{1 / value:.0f}" if value <= 0.1 else f"{value:.2f}".rstrip("0").rstrip(".")


def _spread(values: Sequence[float], typical: Callable[[Sequence[float]], float] = median) -> str:
    return f"{typical(values):,.0f}" + f" ({min(values):,.0f} to {max(values):,.0f})" * (len(values) > 1)


def table(samples: Samples) -> str:
    rows = ["| Measure | Abreast | Against | Unit | Ratio | Required | Aim |", "|---|---|---|---|---|---|---|"]
    for each in (each for each in MEASURES if samples.get(each.ours) and samples.get(each.theirs)):
        ratio = _ratio(each.ratio(samples)) + (" (missed)" if each.margin(samples) < 1 else "")
        both = (_spread(samples[name], each.typical) for name in (each.ours, each.theirs))
        cells = (each.title, *both, each.unit, ratio)
        rows.append(f"| {' | '.join(cells)} | {_ratio(each.required)} | {_ratio(each.aim)} |")
    for title, ours, theirs, unit in _COMPARISONS:
        if not {ours, theirs} <= samples.keys():
            continue
        ratio = _ratio(median(samples[ours]) / median(samples[theirs]))
        rows.append(f"| {title} | {_spread(samples[ours])} | {_spread(samples[theirs])} | {unit} | {ratio} | | |")
    if "writes for an end" in samples:
        writes = samples["writes for an end"][0]
        verdict = "missed" * (writes > 50)
        rows.append(f"| Status writes for each gang that ends, busy | {writes:.0f} | | writes | {verdict} | 50 | 10 |")
        rows.append(f"| Memory in the busy cluster | {samples['busy memory'][0]:.0f} | | MiB | | | |")
    if "queued Job" in samples:
        taken = f"taken in within {samples['intake'][0]:.0f} s, in {samples['memory with Jobs'][0]:.0f} MiB"
        rows.append(
            f"| Pods of 5,000 waiting Jobs of 64, {taken} | {samples['waiting pods'][0]:.0f} | | pods | | 0 | 0 |"
        )
    if "writes" in samples:
        rows.append(
            f"| Writes while nothing changes, the Lease aside | {samples['writes'][0]:.0f} | | in 40 s | | 0 | 0 |"
        )
    return "\n".join(rows)


def plot(samples: Samples, nodes: int, file: Path) -> None:
    from matplotlib.figure import Figure

    bars = {
        "A bare loop of bindings": "binding loop",
        "Abreast, direct, gangs of 100": "direct 100",
        "Abreast, direct, gangs of 8": "direct 8",
        "kube-scheduler alone": "scheduler",
        "Abreast, through gates, gangs of 100": "gates 100",
        "A bare loop of holds and releases": "loop",
    }
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.subplots()
    for label, key in bars.items():
        middle, values = median(samples[key]), samples[key]
        errors = [[middle - min(values)], [max(values) - middle]]
        axes.barh(label, middle, xerr=errors, color="#1f6feb" if "Abreast" in label else "#9aa4b2", capsize=3)
        axes.annotate(f"{middle:,.0f}", (max(values), label), (6, -3), textcoords="offset points")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Pods bound a second on {nodes:,} nodes: median and range")
    figure.savefig(file, dpi=130)
