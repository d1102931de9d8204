"""A plugin that filters and scores nodes by their NUMA zones, which a node agent reports in a QoSNodeResource."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.api.quantity import Amounts
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Floats, Mask, NodeTable
from abreast.placement.plugin import MAX_SCORE, UNLIMITED, Limit, SpecFilter
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot

Zone = Mapping[str, int]


class NumaZones(SpecFilter):
    """Requires a zone with enough free resources for a Guaranteed pod that asks for a single NUMA zone.

    For every Guaranteed pod, prefers the nodes on which it would span the fewest zones.
    """

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.NODE | ClusterEvent.ROOM

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> bool | None:
        return pod.shape.single_numa or None

    def filter(self, snapshot: Snapshot, pod: Member, state: bool) -> Iterator[Limit]:
        room = np.zeros(len(snapshot.nodes), dtype=np.int64)
        for row, zones in _zones_left(snapshot):
            room[row] = sum(_fitting(zone, pod.requests) for zone in zones)
        reported = snapshot.nodes.zoned
        yield Limit(reported, "report no NUMA zones")
        yield Limit(np.where(reported, room, UNLIMITED), "have no NUMA zone with room")

    def pre_score(self, snapshot: Snapshot, pod: Member) -> bool | None:
        return (pod.shape.guaranteed and bool(snapshot.nodes.zoned.any())) or None

    def score(self, snapshot: Snapshot, pod: Member, state: bool, feasible: Mask) -> Floats:
        scores = np.zeros(len(snapshot.nodes))
        for row, zones in _zones_left(snapshot):
            if needed := _zones_needed(zones, pod.requests):
                scores[row] = MAX_SCORE // needed
        return scores


class _Unreported:
    """Tracks the single-zone members that the agent's last report can't have included."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.requests: defaultdict[int, Counter[Amounts]] = defaultdict(Counter)

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        pod, reported_at = resident.pod, self._nodes.nodes[row].zones_at
        if isinstance(pod, Member) and pod.shape.single_numa:
            is_new = pod.phase == "Pending" or (reported_at is not None and pod.created >= reported_at)
            if resident.standing != Standing.BOUND or is_new:
                self.requests[row][pod.requests] += sign


def _zones_left(snapshot: Snapshot) -> Iterator[tuple[int, list[dict[str, int]]]]:
    unreported = snapshot.view("numa", lambda: _Unreported(snapshot.nodes), [("numa", None)])
    for row in np.flatnonzero(snapshot.nodes.zoned).tolist():
        node = snapshot.nodes.nodes[row]
        listed = {name for zone in node.zones for name in zone}
        zones = [dict.fromkeys(listed, 0) | zone for zone in node.zones]
        for requests in unreported.requests[row].elements():
            zone = next((each for each in zones if _fitting(each, requests)), zones[-1])
            zone.update({name: max(zone[name] - amount, 0) for name, amount in requests if name in zone})
        yield row, zones


def _fitting(zone: Zone, requests: Amounts) -> int:
    return min((zone[name] // amount for name, amount in requests if name in zone), default=UNLIMITED)


def _zones_needed(zones: Sequence[Zone], requests: Amounts) -> int | None:
    """How many zones the requests need, or `None` if all of them together are not enough.

    The zones that cover the most of their scarcest requested resource are taken first.
    """
    wanted = [(name, amount) for name, amount in requests if name in zones[0]]
    together: Counter[str] = Counter()
    best_first = sorted(zones, key=lambda zone: -min((zone[name] / amount for name, amount in wanted), default=0))
    for number, zone in enumerate(best_first, 1):
        together.update(zone)
        if all(together[name] >= amount for name, amount in wanted):
            return number
    return None
