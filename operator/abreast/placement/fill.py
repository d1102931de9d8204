"""Puts members on nodes, a shape at a time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.api.shape import Shape
from abreast.gang.reservation import Room
from abreast.placement.demand import Demand
from abreast.placement.nodes import Ints
from abreast.placement.plugins import resources
from abreast.placement.plugins.node_rules import exclusions
from abreast.placement.snapshot import Snapshot


def capacity(snapshot: Snapshot, shape: Shape) -> Ints:
    """How many more pods of this shape each node takes."""
    fitting = resources.capacity(snapshot, shape.requests)
    for exclusion in exclusions(snapshot.nodes, shape):
        fitting[exclusion.nodes] = 0
    return fitting


def by_shape(members: Sequence[Member]) -> dict[Shape, list[Member]]:
    groups: dict[Shape, list[Member]] = {}
    for pod in members:
        groups.setdefault(pod.shape, []).append(pod)
    return groups


def keep(snapshot: Snapshot, demand: Demand, members: Sequence[Member]) -> dict[str, str]:
    """Charges those members whose node from an earlier plan still takes them."""
    assigned: dict[str, str] = {}
    for shape, pods in by_shape([pod for pod in members if pod.uid in demand.kept]).items():
        left = capacity(snapshot, shape)
        taken: Counter[Room] = Counter()
        for pod in pods:
            node = demand.kept[pod.uid]
            row = snapshot.nodes.rows.get(node)
            if row is not None and left[row] > 0:
                left[row] -= 1
                assigned[pod.uid] = node
                taken[Room(node, shape.requests)] += 1
        snapshot.charge(taken)
    return assigned


def fill(snapshot: Snapshot, demand: Demand, members: Sequence[Member]) -> dict[str, str]:
    """Charges as many of the members as fit. The shape with the least room to spare goes first."""
    shapes = by_shape(members)
    spare = {shape: int(capacity(snapshot, shape).sum()) / len(pods) for shape, pods in shapes.items()}
    assigned: dict[str, str] = {}
    for shape in sorted(shapes, key=spare.__getitem__):
        pods = shapes[shape]
        nodes = _best_nodes(snapshot, demand, shape, len(pods))
        assigned.update(zip((pod.uid for pod in pods), nodes, strict=False))
        snapshot.charge(Counter(Room(node, shape.requests) for node in nodes))
    return assigned


def _best_nodes(snapshot: Snapshot, demand: Demand, shape: Shape, wanted: int) -> list[str]:
    """One name for each pod that fits: the gang's own room first, then the fullest nodes."""
    table = snapshot.nodes
    fitting = np.minimum(capacity(snapshot, shape), wanted)
    own = table.named(room.node for room in demand.own if room.requests == shape.requests)
    order = np.lexsort((-resources.fullness(snapshot, shape.requests), ~own, table.named(demand.avoid)))
    taken = np.diff(np.minimum(np.cumsum(fitting[order]), wanted), prepend=0)
    return [table.names[row] for row in np.repeat(order, taken).tolist()]
