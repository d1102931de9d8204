"""The table and the plot of a benchmark run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

Samples = Mapping[str, Sequence[float]]


class Measure(NamedTuple):
    title: str
    ours: str
    theirs: str
    unit: str
    required: float
    aim: float

    def ratio(self, samples: Samples) -> float:
        return median(samples[self.ours]) / median(samples[self.theirs])

    def margin(self, samples: Samples) -> float:
        """Above 1 it is better than required."""
        return self.ratio(samples) / self.required if self.aim > self.required else self.required / self.ratio(samples)


MEASURES = (
    Measure("Direct binding, gangs of 100 ÷ kube-scheduler", "direct 100", "scheduler", "pods/s", 2, 3),
    Measure("Direct binding, gangs of 8 ÷ kube-scheduler", "direct 8", "scheduler", "pods/s", 1, 1.5),
    Measure("Through gates, gangs of 100 ÷ a bare loop", "gates 100", "loop", "pods/s", 0.8, 0.95),
    Measure("Start of one gang of 8 ÷ kube-scheduler", "gang start", "plain start", "ms", 5, 3),
    Measure("Planning 1,000 on racks ÷ kube-scheduler's 1,000 pods", "racks", "yardstick", "ms", 1 / 100, 1 / 300),
    Measure("Planning a preemption for 64 ÷ the same", "preemption", "yardstick", "ms", 1 / 10, 1 / 30),
    Measure("Planning 1,000 that claim 8 devices each ÷ an extended resource", "claims", "extended", "ms", 5, 3),
    Measure("Memory with 50,000 bound pods ÷ kube-scheduler", "our memory", "its memory", "MiB", 0.7, 0.4),
    Measure("Start while 5,000 gangs wait ÷ while none do", "crowded start", "gang start", "ms", 2, 1.2),
    Measure("`why` with 50,000 pods ÷ with 500", "why among many", "why among few", "ms", 2, 1.2),
)


def _ratio(value: float) -> str:
    return f"1/{1 / value:.0f}" if value <= 0.1 else f"{value:.2f}".rstrip("0").rstrip(".")


def _spread(values: Sequence[float]) -> str:
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def measured(samples: Samples) -> list[Measure]:
    return [each for each in MEASURES if samples.get(each.ours) and samples.get(each.theirs)]


def table(samples: Samples) -> str:
    rows = ["| Measure | Abreast | Against | Unit | Ratio | Required | Aim |", "|---|---|---|---|---|---|---|"]
    for each in measured(samples):
        ratio = _ratio(each.ratio(samples)) + (" (missed)" if each.margin(samples) < 1 else "")
        cells = (each.title, _spread(samples[each.ours]), _spread(samples[each.theirs]), each.unit, ratio)
        rows.append(f"| {' | '.join(cells)} | {_ratio(each.required)} | {_ratio(each.aim)} |")
    if "cold claims" in samples:
        ours, plain = samples["cold claims"][0], samples["cold extended"][0]
        cells = (f"{ours:,.0f}", f"{plain:,.0f}", "ms", _ratio(ours / plain), "", "")
        rows.append(f"| The first plan with devices in a fresh cache ÷ an extended resource | {' | '.join(cells)} |")
    if "binding loop" in samples:
        loop, stock = samples["binding loop"], samples["scheduler"]
        cells = (_spread(loop), _spread(stock), "pods/s", _ratio(median(loop) / median(stock)), "", "")
        rows.append(f"| The floor: a bare loop of bindings ÷ kube-scheduler | {' | '.join(cells)} |")
    if "queued Job" in samples:
        ours, plain = samples["queued Job"], samples["plain Job"]
        cells = (_spread(ours), _spread(plain), "ms", _ratio(median(ours) / median(plain)), "", "")
        rows.append(f"| Start of a suspended Job of 8 ÷ a Job outside any queue | {' | '.join(cells)} |")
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
