"""A filter plugin that counts how many pods of a shape each node has the resources for."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from abreast.api.pod import Member
from abreast.api.quantity import format_amount
from abreast.api.text import did_you_mean
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Ints, Mask, NodeTable
from abreast.placement.plugin import Limit, SpecFilter
from abreast.placement.snapshot import Snapshot


class NodeResources(SpecFilter):
    """Checks requests against each node's allocatable resources, including its limit on pods."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        # STORAGE, because a pod that waits for its volume takes capacity on the node that its claim has selected.
        return ClusterEvent.NODE | ClusterEvent.ROOM | ClusterEvent.STORAGE

    def filter(self, snapshot: Snapshot, pod: Member, state: object) -> Iterator[Limit]:
        # As in kube-scheduler, a resource that the pod does not request is ignored, even if it is overcommitted.
        for name, wanted in pod.requests:
            free = snapshot.free(name, pod.priority)
            if name not in snapshot.nodes.columns and not pod.shape.reclaimed:
                yield Limit(free, partial(_unknown, name, wanted, snapshot.nodes))
                continue
            yield Limit(
                free // wanted, partial(_lack, name, wanted, free, snapshot.nodes if pod.shape.reclaimed else None)
            )


def _unknown(name: str, wanted: int, table: NodeTable, _: Mask) -> str:
    hint = did_you_mean(name, table.resources)
    return f"lack {name} (want {format_amount(name, wanted)}, at most 0 free{hint})"


def _lack(name: str, wanted: int, free: Ints, table: NodeTable | None, nodes: Mask) -> str:
    """The reason for nodes that lack a resource.

    With `table`, adds how much of the best node's reclaimed capacity is in use, which `kubectl describe node` obscures.
    """
    if name == "pods":
        return "lack a pod slot"
    best = int(np.where(nodes, free, -1).argmax())
    words = f"lack {name} (want {format_amount(name, wanted)}, at most {format_amount(name, int(free[best]))} free)"
    if table is None:
        return words
    capacity = table.nodes[best].allocatable.get(name, 0)
    return f"{words} with {format_amount(name, capacity - int(free[best]))} of {format_amount(name, capacity)} used"
