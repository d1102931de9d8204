"""Score plugins that go by a node's state: its cached images, its requested memory and its recent bindings."""

import numpy as np

from abreast.api.pod import Member
from abreast.placement.nodes import Floats, Ints, Mask
from abreast.placement.plugin import MAX_SCORE, Plugin
from abreast.placement.snapshot import Snapshot

# kube-scheduler's thresholds: less than the first scores 0, and more than the second per container adds nothing.
_SMALL_IMAGE = 23 * 2**20
_LARGE_IMAGE = 1000 * 2**20


class _Fixed(Plugin):
    """A score that placing members does not change, so `pre_score` does all the work."""

    def score(self, snapshot: Snapshot, pod: Member, state: Floats, feasible: Mask) -> Floats:
        return state


class ImageLocality(_Fixed):
    """Prefers nodes that have the pod's images. An image that few nodes have counts for less."""

    def pre_score(self, snapshot: Snapshot, pod: Member) -> Floats | None:
        tagged = (name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in pod.shape.images)
        sizes = [each for each in map(snapshot.nodes.image_sizes, tagged) if each.any()]
        if not sizes:
            return None
        most = _LARGE_IMAGE * len(pod.shape.images)
        total = np.clip(np.sum([each * np.mean(each > 0) for each in sizes], axis=0), _SMALL_IMAGE, most)
        scores: Floats = np.floor(MAX_SCORE * (total - _SMALL_IMAGE) / (most - _SMALL_IMAGE))
        return scores


class Repeat(_Fixed):
    """Avoids the nodes that got the most of the last thousand bindings."""

    def pre_score(self, snapshot: Snapshot, pod: Member) -> Floats:
        counts = np.array([snapshot.recent.get(name, 0) for name in snapshot.nodes.names], dtype=np.int64)
        return _decay(counts, counts.max(initial=0))


class MemoryPressure(Plugin):
    """Avoids nodes whose memory is heavily requested. The score falls exponentially with the requested fraction."""

    def pre_score(self, snapshot: Snapshot, pod: Member) -> int | None:
        return snapshot.nodes.columns.get("memory")

    def score(self, snapshot: Snapshot, pod: Member, state: int, feasible: Mask) -> Floats:
        return _decay(snapshot.used[:, state], snapshot.nodes.allocatable[:, state])

    def spreads(self, state: int) -> bool:
        return True


def _decay(part: Ints, whole: Ints | np.int64) -> Floats:
    scores: Floats = np.floor(MAX_SCORE * np.exp(-5 * part / np.maximum(whole, 1)))
    return scores
