"""What a plan is made from: the rules, the state of the cluster, and what earlier plans have worked out."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from abreast.api.config import Health, Scheduling
from abreast.api.node_reservation import NodeReservation
from abreast.api.objects import Key
from abreast.api.policy import Budget, Quota
from abreast.api.run_times import RunTimes
from abreast.api.slot import Slot
from abreast.placement.backlog import Backlog
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark
from abreast.placement.endings import Endings
from abreast.placement.framework.policies import Policies
from abreast.placement.framework.profile import DEFAULT, Profile
from abreast.placement.nodes import NodeTable
from abreast.placement.plugin import PluginError
from abreast.placement.queues.history import History
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.tree import QueueTree
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.snapshot import Snapshot

_MAX_MEMORIES = 20_000


@dataclass(frozen=True)
class Rules:
    """The scheduling settings, with the plugin profiles and policies that were built from the configuration."""

    settings: Scheduling
    profiles: Mapping[str, Profile]
    policies: Policies
    health: Health = field(default_factory=Health)

    @cached_property
    def is_built_in(self) -> bool:
        """Whether no third party's filter or policy takes part, so that all that a plan reads is known."""
        return self.policies.are_built_in and all(each.filters_are_built_in for each in self.profiles.values())

    def profile(self, name: str | None) -> Profile:
        if (found := self.profiles.get(name or DEFAULT)) is None:
            raise PluginError(f"the operator has no profile {name}; it has {', '.join(sorted(self.profiles))}")
        return found


@dataclass
class PlanInput:
    """Everything that one plan depends on, apart from the configuration."""

    snapshot: Snapshot
    active: Sequence[Demand]  # the gangs to plan
    usage: QueueUsage
    tree: QueueTree
    now: datetime
    budgets: Sequence[Budget] = ()
    # By node whose reclaimed capacity has shrunk: the most of each resource that may stay in use.
    overdrawn: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    explaining: bool = True  # whether to give refusals their messages and queueing hints; a timeline needs neither
    # By queue: what the waiting gangs outside `active` request.
    other_demand: Mapping[str, Counter[str]] = field(default_factory=dict)
    # The budget in search steps; once it is spent, gangs that hold nothing wait for the next plan.
    effort: float = math.inf
    most_requests: int = 0  # how many gangs may ask an autoscaler for nodes
    drain_after: timedelta = timedelta()  # how long such a gang waits for new nodes before it drains existing ones
    barred: Collection[Key] = ()  # gangs in `active` whose last placement was `barred`
    earmarks: Mapping[Earmark, float] = field(default_factory=dict)  # as in the last plan
    # By gang: holds that it has yet to lift, on nodes that it no longer drains or for room that a member now has.
    stale_holds: Mapping[Key, Counter[Slot]] = field(default_factory=dict)
    quotas: Collection[Quota] = ()
    surplus: Sequence[Demand] = ()  # the members without a node of gangs that are being released, and so not planned
    reservations: Collection[NodeReservation] = ()
    run_times: RunTimes = field(default_factory=dict)
    history: History = field(default_factory=History)
    backlog: Backlog = field(default_factory=Backlog)  # further gangs, which get a turn only if it could do something
    retried: Collection[Key] = ()  # the gangs in `active` whose turn `effort` neither counts nor limits
    only_free_room: bool = False  # no gang evicts or drains, and nothing is said about one that does not fit
    checks_sizes: bool = False  # whether to look for gangs of the backlog that the nodes can no longer hold
    # For a plan that is not adopted: given a gang and whether its turn got it nodes, whether to leave out the rest.
    ends_after: Callable[[Key, bool], bool] | None = None


@dataclass
class PlanMemo:
    """Caches answers from plan to plan, for as long as the nodes, the devices and the queues stay the same."""

    basis: tuple[object, ...] = ()
    answers: dict[Hashable, Any] = field(default_factory=dict)
    endings: Endings | None = None  # it lasts until a node comes or goes
    tree: QueueTree | None = None  # within reach of the nodes; it lasts until the queues or their nodes change

    def about(self, *basis: object) -> dict[Hashable, Any]:
        if self.basis != basis or len(self.answers) > _MAX_MEMORIES:
            self.basis, self.answers = basis, {}
        return self.answers

    def scopes(self, nodes: NodeTable, declared: QueueTree, *, by_selector: bool) -> tuple[Scopes, QueueTree]:
        """The scopes, and the queues with their amounts cut to what their nodes have. Call it after `about`."""
        if "scopes" not in self.answers:
            scopes, tree = Scopes(nodes, declared, by_selector=by_selector), self.tree
            reach = scopes.reach()
            if not (scopes and tree and tree.declared is declared and tree is not declared and tree.reach == reach):
                tree = self.tree = declared.within_reach(reach) if scopes else declared
            self.answers["scopes"] = scopes, tree
        found: tuple[Scopes, QueueTree] = self.answers["scopes"]
        return found
