"""How many pods of a shape each node has the resources for."""

from collections.abc import Iterator
from functools import partial

from abreast.api.pod import Member
from abreast.api.quantity import format_amount
from abreast.placement.nodes import Ints, Mask
from abreast.placement.plugin import Limit, Plugin
from abreast.placement.snapshot import Snapshot


class NodeResources(Plugin):
    """Requests against allocatable, pod slots included."""

    def filter(self, snapshot: Snapshot, pod: Member, state: object) -> Iterator[Limit]:
        # Like kube-scheduler it ignores a resource that the pod does not ask for, even an overdrawn one.
        for name, wanted in pod.requests:
            free = snapshot.free(name, pod.priority)
            yield Limit(free // wanted, partial(_lack, name, wanted, free))


def _lack(name: str, wanted: int, free: Ints, nodes: Mask) -> str:
    if name == "pods":
        return "lack a pod slot"
    return f"lack {name} (want {format_amount(name, wanted)}, best free {format_amount(name, int(free[nodes].max()))})"
