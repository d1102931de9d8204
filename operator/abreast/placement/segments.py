"""Splits a gang into segments: runs of consecutive ranks that must share a topology domain."""

from collections import Counter
from collections.abc import Hashable, Iterable

from abreast.api.pod import Member
from abreast.api.podgroup import Topology
from abreast.gang.membership import rank_order


def segments_of(topology: Topology | None, members: Iterable[Member]) -> dict[str, Hashable]:
    """Maps each member's UID to its segment. Empty if the topology has no segments."""
    segments: dict[str, Hashable] = {}
    if topology and topology.segment:
        seen: Counter[str] = Counter()
        for pod in sorted(members, key=rank_order):
            segments[pod.uid] = pod.role, (seen[pod.role] if pod.rank is None else pod.rank) // topology.segment.size
            seen[pod.role] += 1
    return segments
