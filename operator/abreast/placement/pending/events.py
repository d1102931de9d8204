"""Describes what has changed in the cluster since the last plan, and which changes could help a waiting gang."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from abreast.placement.hints import ClusterEvent


@dataclass
class ClusterEvents:
    """The changes since the last plan, handled as one batch."""

    kinds: ClusterEvent = ClusterEvent.NONE
    freed: set[str] = field(default_factory=set)  # the nodes on which capacity was freed
    have_gangs_shrunk: bool = False
    has_new_victims: bool = False  # a gang has started or changed, so that others may now be able to evict it
    namespaces: set[str] = field(default_factory=set)  # those that are new or have other labels


class QueueingHint(NamedTuple):
    """The events after which a gang that could not be placed is planned again, whatever its prospects."""

    identity: Hashable  # gangs with the same identity share one answer
    wakes_on: ClusterEvent
