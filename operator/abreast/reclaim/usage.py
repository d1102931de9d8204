"""Parses samples from metrics.k8s.io, and tracks each node's recent peak usage, excluding reclaimed pods."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.pod import Pod
from abreast.api.quantity import has_reclaimed, parse_amount


class Sample(NamedTuple):
    at: datetime
    used: Counter[str]  # cpu and memory


def parse_samples(items: Iterable[Raw]) -> dict[Key, Sample]:
    """Parse NodeMetrics or PodMetrics. An item that can't be parsed counts as missing."""
    samples = {}
    for item in items:
        try:
            used: Counter[str] = Counter()
            for part in item.get("containers") or [item]:
                used.update({name: parse_amount(name, part["usage"][name]) for name in names.RECLAIMED_OF})
            key = Key(item["metadata"].get("namespace", ""), item["metadata"]["name"])
            if (at := datetime.fromisoformat(item["timestamp"])).tzinfo:
                samples[key] = Sample(at, used)
        except (KeyError, TypeError, ValueError):
            continue
    return samples


class NativeUse(NamedTuple):
    """A node's latest and peak usage by everything except reclaimed pods."""

    at: datetime
    latest: Counter[str]
    peak: Counter[str]


class Usage:
    def __init__(self, window_seconds: float) -> None:
        self._window = timedelta(seconds=window_seconds)
        self._history: dict[str, deque[Sample]] = {}
        self._sampled: dict[str, set[str]] = {}  # by node: the UIDs of the pods that the node's last sample covers
        self.error: str | None = None  # why the last poll failed

    def record(self, node: str, sample: Sample, pods: Sequence[Pod], pod_samples: Mapping[Key, Sample]) -> None:
        """Record a node's sample, minus the usage of its reclaimed pods.

        The node's sample includes system daemons. A reclaimed pod without its own sample can't be subtracted.
        """
        native = sample.used.copy()
        for pod in pods:
            if has_reclaimed(pod.requests) and pod.key in pod_samples:
                native -= pod_samples[pod.key].used
        history = self._history.setdefault(node, deque())
        if history and history[-1].at >= sample.at:
            return
        history.append(Sample(sample.at, native))
        while history[0].at < sample.at - self._window:
            history.popleft()
        self._sampled[node] = {pod.uid for pod in pods if pod.key in pod_samples and pod.phase == "Running"}

    def keep_only(self, nodes: set[str]) -> None:
        for node in self._history.keys() - nodes:
            del self._history[node], self._sampled[node]

    def of(self, node: str, pods: Sequence[Pod]) -> NativeUse | None:
        """Return the node's usage, counting a pod that has no sample yet at its full request."""
        history = self._history.get(node)
        if not history:
            return None
        unsampled: Counter[str] = Counter()
        for pod in pods:
            if pod.uid not in self._sampled[node]:
                unsampled.update({name: amount for name, amount in pod.requests if name in names.RECLAIMED_OF})
        peak = Counter({name: max(each.used[name] for each in history) for name in names.RECLAIMED_OF})
        return NativeUse(history[-1].at, history[-1].used + unsampled, peak + unsampled)
