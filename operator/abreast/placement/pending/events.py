"""Describes what has changed in the cluster since the last plan, and which changes could help a waiting gang."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Mask


@dataclass
class ClusterEvents:
    """The changes since the last plan, handled as one batch.

    `kinds` never includes `ROOM`: that event is recorded with its nodes, in `freed` and `victims`.
    """

    kinds: ClusterEvent = ClusterEvent.NONE
    freed: set[str] = field(default_factory=set)  # the nodes on which capacity was freed
    # The nodes on which gangs have started that could be evicted, by those gangs' queue and priority.
    victims: dict[tuple[str, int], set[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class QueueingHint:
    """The events that could help a gang that could not be placed."""

    identity: Hashable  # gangs with the same identity are woken together
    queue: str
    priority: int
    wakes_on: ClusterEvent
    nodes: Mask | None = None  # if known: the only nodes on which free capacity is of use to the gang
    takes_peers: bool = False  # gangs of its own queue and priority may have to make way for it too

    def is_met(self, kinds: ClusterEvent, freed: Mask | None, victims: list[tuple[str, int, Mask]]) -> bool:
        if kinds & self.wakes_on:
            return True
        if ClusterEvent.ROOM not in self.wakes_on:
            return False
        below = self.priority + self.takes_peers
        evictable = [mask for queue, priority, mask in victims if queue != self.queue or priority < below]
        masks = evictable if freed is None else [freed, *evictable]
        return any(self.nodes is None or (self.nodes & mask).any() for mask in masks)
