"""Sets the gauges that have a series for each resource of a queue or a flavor."""

from collections.abc import Mapping
from typing import TypeVar

from prometheus_client import Gauge

from abreast.placement.queues.shares import Shares

Labels = TypeVar("Labels", bound=tuple[str, ...])


class Gauges:
    """Remembers what it has published, and sets only the series that change."""

    def __init__(self) -> None:
        self._published: dict[Gauge, Mapping[tuple[str, ...], float]] = {}

    def publish(self, gauge: Gauge, amounts: Mapping[Labels, Mapping[str, float]], shares: Shares) -> None:
        """`amounts` is by the values of the gauge's labels, apart from the last, which is the resource."""
        current = {(*labels, name): each[name] for labels, each in amounts.items() for name in shares.contested(each)}
        published, self._published[gauge] = self._published.get(gauge, {}), current
        for labels, amount in current.items() - published.items():
            gauge.labels(*labels).set(amount / (1000 if labels[-1] == "cpu" else 1))
        # Remove only the stale series. If the gauge were cleared first, a scrape on another thread could see nothing.
        for labels in published.keys() - current.keys():
            gauge.remove(*labels)

    def clear(self) -> None:
        """A replica that no longer leads must not go on reporting its last figures."""
        for gauge in self._published:
            gauge.clear()
        self._published.clear()
