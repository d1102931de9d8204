"""What the actions share during one plan."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from abreast.api import names
from abreast.api.config import Scheduling
from abreast.api.objects import Key, later
from abreast.api.pod import Pod
from abreast.api.policy import Budget, Quota
from abreast.api.quantity import sum_requests
from abreast.api.selectors import Requirement, equalities
from abreast.api.slot import Slot, total_of
from abreast.placement.demand import Demand
from abreast.placement.fit.gang_plan import assignment, place_minimum
from abreast.placement.fit.placer import Bounds, Placer
from abreast.placement.fit.solve import Outcome
from abreast.placement.framework.combined_hints import CombinedHints
from abreast.placement.framework.policies import Policies
from abreast.placement.framework.profile import DEFAULT, Profile
from abreast.placement.hints import ClusterEvent, Hints
from abreast.placement.nodes import Floats, Mask, NodeTable
from abreast.placement.plugin import Limit
from abreast.placement.policy import Context, Headroom
from abreast.placement.queues import windows
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.tree import QueueTree
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot

T = TypeVar("T")

_MAX_MEMORIES = 20_000


@dataclass(frozen=True)
class Rules:
    """From the configuration."""

    settings: Scheduling
    profiles: Mapping[str, Profile]
    policies: Policies


@dataclass
class PlanInput:
    snapshot: Snapshot
    active: Sequence[Demand]  # the gangs to plan
    usage: QueueUsage
    tree: QueueTree
    now: datetime
    budgets: Sequence[Budget] = ()
    overdrawn: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by node: the most that may stay
    explaining: bool = True  # a replay has no use for the words
    other_demand: Mapping[str, Counter[str]] = field(default_factory=dict)  # by queue: of the gangs outside `active`
    effort: float = math.inf  # in search steps. Past it, gangs that hold nothing are left for the next plan
    most_requests: int = 0  # how many gangs may ask an autoscaler for nodes
    drain_after: timedelta = timedelta()  # how long such a gang waits for them before it drains
    barred: Collection[Key] = ()  # gangs in `active` that could not start at their last turn, whatever was free
    quotas: Collection[Quota] = ()


@dataclass
class PlanMemo:
    """Answers that hold from plan to plan while the nodes and the queues stay as they are."""

    basis: tuple[NodeTable, QueueTree] | None = None
    answers: dict[Hashable, Any] = field(default_factory=dict)

    def about(self, nodes: NodeTable, tree: QueueTree) -> dict[Hashable, Any]:
        if self.basis != (nodes, tree) or len(self.answers) > _MAX_MEMORIES:
            self.basis, self.answers = (nodes, tree), {}
        return self.answers


class BackfillReservation(NamedTuple):
    gang: Demand
    nodes: Mapping[str, str]
    slots: Counter[Slot]
    eligible: Mask
    needed_at: float  # a timestamp: as far as run times are known, it can't start before


class Session:
    def __init__(self, inputs: PlanInput, rules: Rules, memory: PlanMemo) -> None:
        self.inputs, self.rules, self.settings = inputs, rules, rules.settings
        self.snapshot, self.usage, self.tree = inputs.snapshot, inputs.usage, inputs.tree
        self.nodes, self.now = self.snapshot.nodes, inputs.now
        self.remembered = memory.about(self.nodes, self.tree)
        self.drains: list[BackfillReservation] = []
        self.promised: list[Counter[Slot]] = []  # the room that this plan has given out
        self.earmarked: defaultdict[str, dict[str, Key]] = defaultdict(dict)  # by queue: resource to gang
        self.doomed: set[str] = set()  # the UIDs of gangs and pods that this plan has made victims
        self.orders: dict[Key, tuple[object, ...]] = {}
        self.unsortable: dict[Key, Exception] = {}  # the gangs for which a policy of order has failed
        self.errors: list[Exception] = []  # for the log
        self.policy_hints = CombinedHints(rules.policies.deciding, self.errors)
        self._filter_hints = {name: CombinedHints(each.filters, self.errors) for name, each in rules.profiles.items()}
        self.barred = set(inputs.barred)
        self.awaited: Counter[tuple[str, str]] = Counter()  # by queue and resource: reserved where victims still are
        self.kept: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by namespace: for pods that don't exist
        for admitted in self.usage.keeping.values():
            self.kept[admitted.key.namespace].update(admitted.kept)
        self.blocking_budget: str | None = None  # the one that kept the present gang from evicting
        self.spent = 0.0  # of the situation's effort
        self.outcome = Outcome.NO_FIT  # of the present gang's try for idle room
        self.deadlines = [windows.next_look(zone, self.now) for zone in self.settings.revocable_zones]
        self.open_zones = tuple(zone.name for zone in self.settings.revocable_zones if windows.is_open(zone, self.now))

        # What a gang only drains is free until its turn comes.
        for gang in inputs.active:
            if gang.own and not gang.firm:
                self._lift(gang)
        if "capacity" not in self.remembered:
            self.remembered["capacity"] = self._totals(self.nodes.allocatable)
        in_use = self._totals(self.snapshot.used)
        self.shares = Shares(self.tree, self.usage, self.remembered["capacity"], in_use, self._waiting)
        self.context = Context(self.shares, self.usage, self.snapshot.namespaces, self.now)

    @contextmanager
    def turn_of(self, gang: Demand) -> Iterator[None]:
        """Its own room is free to it meanwhile, and whatever is tried is undone afterwards."""
        start = self.snapshot.checkpoint()
        own = total_of(gang.own) if gang.firm else {}
        if gang.firm:
            self._lift(gang)
            known = self.snapshot.residents.by_uid
            on_their_way = [known[pod.uid] for pod in gang.placed if not pod.node and pod.uid in known]
            self.snapshot.move(on_their_way, -1)
            self.snapshot.move(each._replace(standing=Standing.PLANNED) for each in on_their_way)
        self.shares.add(gang.spec.queue, own, -1, preemptible=gang.spec.preemptible)
        try:
            yield
        finally:
            self.shares.add(gang.spec.queue, own, preemptible=gang.spec.preemptible)
            self.snapshot.undo(start)

    def promise(self, gang: Demand, assigned: Mapping[str, str]) -> None:
        """Room that the gang has left is not free yet: its holds and its record still stand."""
        slots = gang.slots(assigned) - gang.own if gang.firm else gang.slots(assigned)
        self.snapshot.charge(slots)
        self.promised.append(slots)
        if gang.stand_ins and not gang.firm:
            self.kept[gang.key.namespace].update(sum_requests(pod.requests for pod in gang.stand_ins))
        self.shares.add(gang.spec.queue, total_of(slots), preemptible=gang.spec.preemptible)
        standing = {each.pod.uid: each.node for each in self._promised(gang)} if gang.firm else {}
        self.snapshot.move(
            Resident(pod, assigned[pod.uid], Standing.PROMISED)
            for pod in (*gang.members, *gang.stand_ins)
            if pod.uid in assigned and standing.get(pod.uid) != assigned[pod.uid]
        )

    def headroom(self, gang: Demand) -> list[Headroom]:
        if gang.spec.queue not in self.tree.paths:
            return []
        return [each for policy in self.rules.policies.admission for each in policy.headroom(gang, self.context)]

    def shortage(self, gang: Demand) -> Headroom | None:
        """A limit that keeps it from starting. One that has started may always fill its own room."""
        if gang.started:
            return None
        return next((each for each in self.headroom(gang) if gang.total[each.resource] > max(each.amount, 0)), None)

    def placer(self, gang: Demand, snapshot: Snapshot | None = None, cost: Floats | None = None) -> Placer:
        """Given another snapshot than the session's, the queue's present use plays no part."""
        allowance: dict[str, int] = {}
        own = total_of(gang.own) if gang.started else Counter()
        for each in self.headroom(gang) if snapshot is None else ():
            amount = int(min(max(each.amount, own[each.resource]), 2**62))
            allowance[each.resource] = min(amount, allowance.get(each.resource, amount))
        snapshot = snapshot or self.snapshot
        bounds = Bounds(self._limits(gang, any_window=snapshot.hypothetical), allowance, cost)
        self.spend(1 + len(gang.members) / 50)
        return Placer(snapshot, self.rules.profiles[gang.spec.profile or DEFAULT], gang, bounds, self.spend)

    def minimum_fits(
        self, gang: Demand, snapshot: Snapshot | None = None, cost: Floats | None = None
    ) -> dict[str, str] | None:
        """Where, if it does. Nothing stays charged."""
        if snapshot is None and (self.shortage(gang) or self.lacks_resources(gang)):
            return None
        placer = self.placer(gang, snapshot, cost)
        mark = placer.mark()
        found = assignment(placer) if place_minimum(placer, with_surplus=False) == Outcome.PLACED else None
        placer.undo(mark)
        return found

    def lacks_resources(self, gang: Demand) -> bool:
        """A quick "no" for the commonest gang, whose members all ask for the same."""
        if gang.alike is None:
            return False
        requests, priority = gang.alike
        fitting = np.min([self.snapshot.free(name, priority) // amount for name, amount in requests], axis=0)
        # A gang that drains is in every plan, and its nodes are known by now.
        if gang.drains and self.signature_when_empty(gang):
            fitting = fitting[self.eligible(gang)]
        return int(fitting.sum()) < gang.minimum.size

    def eligible(self, gang: Demand) -> Mask:
        """The nodes on which some member could run if they were empty."""

        def work_out() -> Mask:
            placer = self.placer(gang, self.snapshot.emptied())
            mask: Mask = np.max([placer.fit(batch[0]).room for batch in placer.batches(gang.needed())], axis=0) > 0
            return mask

        return self._recall("eligible", gang, work_out)

    def never_fits(self, gang: Demand) -> bool:
        def work_out() -> bool:
            return (
                place_minimum(self.placer(gang.afresh(), self.snapshot.emptied()), with_surplus=False) == Outcome.NO_FIT
            )

        return not gang.placed and self._recall("never", gang, work_out)

    def filter_hints(self, gang: Demand) -> Hints:
        return self._filter_hints.get(gang.spec.profile or DEFAULT, self._filter_hints[DEFAULT])

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return self.filter_hints(gang).wakes_on(gang) | self.policy_hints.wakes_on(gang)

    def retry_at(self, gang: Demand) -> datetime | None:
        times = (hints.retry_at(gang, self.now) for hints in (self.filter_hints(gang), self.policy_hints))
        return min(filter(None, times), default=None)

    def signature(self, gang: Demand) -> Hashable | None:
        """Equal for gangs that every filter and policy would answer alike. `None` if it needs an answer of its own."""
        of_filters = self.filter_hints(gang).signature(gang, self.snapshot)
        of_policies = of_filters and self.policy_hints.signature(gang, self.snapshot)
        return of_policies and (of_filters, of_policies)

    def signature_when_empty(self, gang: Demand) -> Hashable | None:
        """The same for questions about nodes with no pods on them, in which policies have no say."""
        return self.filter_hints(gang).signature(gang, self._empty)

    def spend(self, steps: float) -> None:
        self.spent += steps

    def _recall(self, question: str, gang: Demand, work_out: Callable[[], T]) -> T:
        if (signature := self.signature_when_empty(gang)) is None:
            return work_out()
        if (question, signature) not in self.remembered:
            self.remembered[question, signature] = work_out()
        answer: T = self.remembered[question, signature]
        return answer

    @cached_property
    def _empty(self) -> Snapshot:
        return self.snapshot.emptied()

    @cached_property
    def budgets(self) -> dict[str, list[Budget]]:
        """By namespace."""
        found: dict[str, list[Budget]] = {}
        for budget in sorted(self.inputs.budgets, key=lambda each: each.name):
            found.setdefault(budget.namespace, []).append(budget)
        return found

    @cached_property
    def stuck(self) -> dict[str, Pod]:
        """By UID: the pods that should have finished terminating by now. No plan counts on their going."""
        pods = (each.pod for each in self.snapshot.residents.tagged("terminating"))
        return {pod.uid: pod for pod in pods if (due := self.overdue_at(pod)) and due <= self.now}

    def overdue_at(self, pod: Pod) -> datetime | None:
        return pod.gone_by and later(pod.gone_by, self.settings.termination_slack_seconds)

    def _limits(self, gang: Demand, *, any_window: bool) -> list[Limit]:
        nodes, limits = self.nodes, []
        for name, spec in self.tree.lineage(gang.spec.queue):
            if spec.node_selector:
                limits.append(Limit(nodes.selected(equalities(spec.node_selector)), f"are not for the queue {name}"))
        if len(nodes.label(names.REVOCABLE_LABEL)[0]) > 1:
            allowed = nodes.domains(names.REVOCABLE_LABEL) == 0
            if not gang.spec.revocable:
                return [*limits, Limit(allowed, "are revocable, which the gang does not accept")]
            zones = tuple(zone.name for zone in self.settings.revocable_zones) if any_window else self.open_zones
            allowed |= nodes.accepting(Requirement(names.REVOCABLE_LABEL, "In", zones))
            listed = tuple(zone.name for zone in self.settings.revocable_zones)
            known = allowed | nodes.accepting(Requirement(names.REVOCABLE_LABEL, "In", listed))
            limits.append(Limit(known, "are in a revocable zone that scheduling.revocableZones does not list"))
            limits.append(Limit(allowed | ~known, "are revocable and not lent at this hour"))
        return limits

    def _lift(self, gang: Demand) -> None:
        self.snapshot.charge(gang.own, -1)
        self.snapshot.move(self._promised(gang), -1)

    def _promised(self, gang: Demand) -> list[Resident]:
        known = self.snapshot.residents.by_uid
        return [known[pod.uid] for pod in gang.members if pod.uid in known]

    def _totals(self, amounts: np.ndarray) -> dict[str, int]:
        return dict(zip(self.nodes.resources, map(int, np.ones(len(amounts)) @ amounts), strict=True))

    def _waiting(self) -> dict[str, Counter[str]]:
        wanted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for queue, total in self.inputs.other_demand.items():
            wanted[queue].update(total)
        for gang in self.inputs.active:
            if gang.key not in self.barred:
                wanted[gang.spec.queue].update(gang.unmet)
        return wanted
