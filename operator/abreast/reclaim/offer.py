"""Computes a node's current offer: the idle CPU and memory that reclaimed pods may use.

The offer comes from the node's QoSNodeResource, either as stated in its spec or derived from metrics.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from abreast.api import names
from abreast.api.config import Reclaim
from abreast.api.node import Node
from abreast.api.objects import later
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.api.qos import Offer, mirrored
from abreast.api.quantity import sum_requests
from abreast.reclaim.usage import Usage


class Offering(NamedTuple):
    """A node's offer at one moment."""

    amounts: dict[str, int]  # the capacity against which new pods are placed
    # The capacity that running pods may keep before they are evicted; `None` if unknown.
    eviction_threshold: dict[str, int] | None
    stale: Cause | None = None  # why nothing is offered, if the heartbeat or the metrics are missing or old
    expires: datetime | None = None  # when the offer becomes stale without new data


def evaluate(offer: Offer, node: Node, pods: Sequence[Pod], usage: Usage, settings: Reclaim, now: datetime) -> Offering:
    expiries = []
    if offer.ttl_seconds:
        if offer.reported_at is None:
            return _stale("ReportMissing", "its agent has not reported yet")
        expiries.append(later(offer.reported_at, offer.ttl_seconds))
        if now >= expiries[0]:
            last = f"{offer.reported_at:%Y-%m-%d %H:%M:%S %Z}"
            return _stale("ReportStale", f"its agent's last report, at {last}, is older than {offer.ttl_seconds}s")
    amounts = eviction_threshold = offer.amounts
    if offer.from_metrics:
        use = usage.of(node.name, pods)
        if use is None:
            return _stale("MetricsMissing", usage.error or "metrics.k8s.io has no sample of this node")
        expiries.append(later(use.at, settings.stale_after_seconds))
        if now >= expiries[-1]:
            cause = f"the last sample, at {use.at:%Y-%m-%d %H:%M:%S %Z}, is stale"
            return _stale("MetricsStale", f"{cause}; {usage.error}" if usage.error else cause)
        # A spike in usage lowers the offer for the whole peak window, but causes evictions only while it lasts.
        amounts, eviction_threshold = (_idle(offer, node, used, settings) for used in (use.peak, use.latest))
    if expiries:
        amounts = _steadied(amounts, offer, node, settings)
    return Offering(
        amounts,
        {name: max(amounts[name], eviction_threshold[name]) for name in amounts},
        None,
        min(expiries, default=None),
    )


def _stale(reason: str, message: str) -> Offering:
    cause = Cause(reason=reason, message=f"nothing is on offer: {message}")
    return Offering(dict.fromkeys(names.RECLAIMED_OF.values(), 0), None, cause)


def _idle(offer: Offer, node: Node, used: Counter[str], settings: Reclaim) -> dict[str, int]:
    idle = {}
    for native, name in names.RECLAIMED_OF.items():
        unit = 2**20 if native == "memory" else 1  # whole Mi are easier to read
        safe = int(node.allocatable.get(native, 0) * settings.safe_share)
        idle[name] = min(max(safe - used[native], 0) // unit * unit, offer.amounts[name])
    return idle


def _steadied(amounts: Mapping[str, int], offer: Offer, node: Node, settings: Reclaim) -> dict[str, int]:
    """Return the published offer instead of `amounts` if every change is small.

    For a measured offer, small is relative to the node's allocatable, because noise in usage grows with node size.
    """
    earlier = mirrored(node, offer)
    for native, name in names.RECLAIMED_OF.items():
        shown, wanted = earlier.get(name), amounts[name]
        scale = node.allocatable.get(native, 0) if offer.from_metrics else wanted
        if shown is None or abs(wanted - shown) > settings.min_change * scale or (shown and not wanted):
            return dict(amounts)
    return earlier


def to_show(amounts: Mapping[str, int], pods: Sequence[Pod]) -> dict[str, int]:
    """Return the amounts for the Node's status, which are never less than what the running pods request.

    A restarting kubelet admits its pods again, and kills those that no longer fit.
    """
    running = sum_requests(pod.requests for pod in pods)
    return {name: max(amount, running[name]) for name, amount in amounts.items()}
