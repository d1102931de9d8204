"""How a plugin or a policy tells the scheduler which work it may skip.

A gang that could not be placed is left out of later plans until something happens that could help it, and gangs
that are alike share one refusal. Both are right only if every plugin and policy agrees. The defaults agree to
neither, as kube-scheduler's do, so they are always safe and sometimes slow.
"""

from collections.abc import Hashable
from datetime import datetime
from enum import Flag, auto

from abreast.placement.demand import Demand
from abreast.placement.snapshot import Snapshot


class ClusterEvent(Flag):
    """A kind of change after which a gang may get another answer. Combine them with `|`."""

    NONE = 0
    NODE = auto()
    """A node came, went or changed."""
    ROOM = auto()
    """Room was freed on a node, or a gang started there that could be evicted."""
    POD = auto()
    """A pod came to a node, left it, or changed its labels."""
    ANTI_AFFINITY = auto()
    """The same, for a pod that was on a node with required anti-affinity."""
    STORAGE = auto()
    """A claim, a volume, a storage class or a CSI object changed."""
    NAMESPACE = auto()
    QUEUE = auto()
    DISRUPTION_BUDGET = auto()
    RESOURCE_QUOTA = auto()
    DEMAND = auto()
    """Another gang began or ceased to wait."""
    TURN = auto()
    """A gang that kept others back has gone or moved, or the queues' shares have changed."""

    ALL = 2**11 - 1  # every one of the above


class Hints:
    """Both `Plugin` and `Policy` have these. Like their other hooks, they do no I/O and read no clock."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        """The changes after which its answer for this gang may be better."""
        return ClusterEvent.ALL

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable | None:
        """What it reads of the gang beyond `gang.signature`, which covers the pods' specs and the PodGroup's rules.

        Gangs share a refusal only if they are equal in this. `()` says that it reads nothing more, and `None` that
        this gang must get an answer of its own.
        """
        return None

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        """When its answer may change with no event, if it goes by the time."""
        return None
