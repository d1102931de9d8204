"""The contract between the planner and a plugin. Each step answers for all nodes at once.

For each shape of a gang, `pre_filter` and `pre_score` run once. What they return is handed to `filter` and
`score`, which run again after members have been placed. Returning `None` skips that step for the shape.
A plugin has no I/O and no clock, and sees one member in place of all that share its shape.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import ConfigDict

from abreast.api.model import Model
from abreast.api.pod import Member
from abreast.placement.demand import Demand
from abreast.placement.hints import Hints
from abreast.placement.nodes import Floats, Ints, Mask
from abreast.placement.snapshot import Snapshot

MAX_SCORE = 100
UNLIMITED = 2**31


class Limit(NamedTuple):
    """What one rule allows."""

    room: Mask | Ints
    """Which nodes may take such pods, or how many more each may take."""
    reason: str | Callable[[Mask], str]
    """Completes "3 nodes ...", such as "lack a fast disk". A function is given the nodes in question."""
    stepwise: bool = False
    """Placing one pod changes the answer for other nodes, so they are placed one at a time."""
    liftable: bool = False
    """Placing other members may open nodes that it now closes."""
    one_in_each: Ints | None = None
    """The nodes' domains, if only one such pod fits in each. Domain 0 takes any number."""

    def reason_for(self, nodes: Mask) -> str:
        return self.reason if isinstance(self.reason, str) else self.reason(nodes)

    @property
    def counts(self) -> Ints:
        return np.where(self.room, UNLIMITED, 0) if self.room.dtype == np.bool_ else self.room.astype(np.int64)


class Plugin(Model, Hints):
    """Its fields are its `args` in the configuration."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    label_keys: ClassVar[tuple[str, ...]] = ()
    """The pod labels that it reads. Members that differ in one of them are not placed as one shape."""

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> Any:
        return None if type(self).filter is Plugin.filter else ()

    def filter(self, snapshot: Snapshot, pod: Member, state: Any) -> Iterable[Limit]:
        return ()

    def pre_score(self, snapshot: Snapshot, pod: Member) -> Any:
        return None if type(self).score is Plugin.score else ()

    def score(self, snapshot: Snapshot, pod: Member, state: Any, feasible: Mask) -> Ints | Floats:
        """From 0 to 100 for each feasible node."""
        raise NotImplementedError

    def spreads(self, state: Any) -> bool:
        """Whether a pod makes its node less attractive to the next. If none does, the best node is filled first."""
        return False


class SpecFilter(Plugin):
    """A plugin that reads of a gang only what `gang.signature` covers, so gangs that are alike share its answer."""

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable | None:
        return ()


class PluginError(Exception):
    pass


def scaled(values: Ints | Floats, feasible: Mask) -> Floats:
    """The lowest feasible value becomes 0 and the highest 100."""
    low, high = values[feasible].min(), values[feasible].max()
    result: Floats = np.floor((values - low) * (MAX_SCORE / (high - low) if high > low else 0.0))
    return result
