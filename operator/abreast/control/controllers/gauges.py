"""Sets the gauges that have a series for each resource of a queue or a flavor."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from prometheus_client import Gauge

from abreast.placement.queues.shares import Shares

Labels = TypeVar("Labels", bound=tuple[str, ...])

_published: defaultdict[Gauge, Mapping[tuple[str, ...], float]] = defaultdict(dict)  # it lasts as long as the gauges


def publish(gauge: Gauge, amounts: Mapping[Labels, Mapping[str, float]], shares: Shares) -> None:
    """`amounts` is by the values of the gauge's labels, apart from the last, which is the resource."""
    current = {(*labels, name): each[name] for labels, each in amounts.items() for name in shares.contested(each)}
    published, _published[gauge] = _published[gauge], current
    for labels, amount in current.items() - published.items():
        gauge.labels(*labels).set(amount / (1000 if labels[-1] == "cpu" else 1))
    # Remove only the stale series. If the gauge were cleared first, a scrape on another thread could see nothing.
    for labels in published.keys() - current.keys():
        gauge.remove(*labels)
