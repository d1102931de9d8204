"""What has changed in the cluster since the last plan, and which changes could help a waiting gang."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Mask


@dataclass
class ClusterEvents:
    """Changes are gathered and handled in one batch. `ROOM` is not among the `kinds`: it comes with its nodes."""

    kinds: ClusterEvent = ClusterEvent.NONE
    freed: set[str] = field(default_factory=set)  # the nodes on which room was freed
    # The nodes on which gangs have started that could be evicted, by those gangs' queue and priority.
    victims: dict[tuple[str, int], set[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class QueueingHint:
    """What could help a gang that could not be placed."""

    identity: Hashable  # gangs with the same identity are woken together
    queue: str
    priority: int
    wakes_on: ClusterEvent
    nodes: Mask | None = None  # if it is known: the only nodes on which room is of use to the gang

    def is_met(self, kinds: ClusterEvent, freed: Mask | None, victims: list[tuple[str, int, Mask]]) -> bool:
        if kinds & self.wakes_on:
            return True
        if ClusterEvent.ROOM not in self.wakes_on:
            return False
        evictable = [mask for queue, priority, mask in victims if queue != self.queue or priority < self.priority]
        masks = evictable if freed is None else [freed, *evictable]
        return any(self.nodes is None or (self.nodes & mask).any() for mask in masks)
