"""The working state that the actions of one plan share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from abreast.api.objects import Key
from abreast.api.pod import unsized_slots
from abreast.api.podgroup import Cause, Preemption
from abreast.api.policy import BudgetIndex
from abreast.api.quantity import no_counts
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.slot import Slot
from abreast.placement.calendar import Calendar
from abreast.placement.demand import Demand, Placement
from abreast.placement.drain import Drain
from abreast.placement.earmarks import Earmarks
from abreast.placement.empty_cluster import EmptyCluster
from abreast.placement.endings import Endings
from abreast.placement.fit.placer import Bounds, Placer
from abreast.placement.fit.solve import Outcome
from abreast.placement.flavors import Flavors
from abreast.placement.gang_hints import GangHints
from abreast.placement.health import NodeHealth
from abreast.placement.inputs import PlanInput, PlanMemo, Rules
from abreast.placement.node_limits import guarantee_caps, queue_limits, zone_limits
from abreast.placement.nodes import Floats
from abreast.placement.policy import BEHIND, GUARANTEED, Context, Headroom
from abreast.placement.queues import windows
from abreast.placement.queues.capacity import capacity_of, out_of_service
from abreast.placement.queues.line import Order
from abreast.placement.queues.moves import Move, Moves
from abreast.placement.queues.preemptors import Preemptors
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.tree import ROOT
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.queues.users import UserShares
from abreast.placement.residents import Resident, Standing
from abreast.placement.signatures import Signatures
from abreast.placement.snapshot import Snapshot
from abreast.placement.stuck_pods import StuckPods

T = TypeVar("T")


class Session:
    """The working state of one plan, and what it allows each gang."""

    def __init__(self, inputs: PlanInput, rules: Rules, memory: PlanMemo) -> None:
        self.inputs, self.rules, self.settings = inputs, rules, rules.settings
        self.snapshot, self.usage, self.now = inputs.snapshot, inputs.usage, inputs.now
        self.nodes, self._memory = self.snapshot.nodes, memory
        self.remembered = memory.about(
            self.nodes.edition if rules.is_built_in else self.nodes, inputs.tree, self.snapshot.devices.catalog_version
        )
        self.scopes, self.tree = memory.scopes(self.nodes, inputs.tree, by_selector=self.settings.shares_follow_nodes)
        self.usage.count_in(self.scopes)
        is_autoscaled = bool(inputs.most_requests)
        self.flavors = Flavors(self.nodes, self.tree, self.scopes, self.remembered, autoscaled=is_autoscaled)
        self.health = NodeHealth(self.nodes, rules.health.bad_conditions, self.usage, self.remembered)
        self.calendar = Calendar(
            inputs.reservations, self.usage.admitted_gangs, self.nodes, self.tree, self.now, self.remembered
        )
        self.open_zones = tuple(zone.name for zone in self.settings.revocable_zones if windows.is_open(zone, self.now))
        self.errors: list[Exception] = []  # for the log
        self.hints = GangHints(rules, self.errors)
        self.signatures = Signatures(inputs, self.hints, self.calendar, self.health, self.open_zones)
        remember_by = self.signatures.when_empty_or_own
        self.if_empty = EmptyCluster(self.snapshot, self.flavors, self.remembered, self.placer, remember_by)
        self.lent_spares: set[Key] = set()  # the gangs whose spares this plan has lent
        self.drains: list[Drain] = []
        self.promised: list[Counter[Slot]] = []  # the capacity that this plan has assigned
        self.stalled: dict[str, Key] = {}  # by StrictFIFO queue: its head, behind which all others wait
        self.victim_uids: set[str] = set()  # the UIDs of gangs and pods that this plan has made victims
        self.victim_gangs: list[Key] = []
        self.standing_choices: list[Preemption] = []  # of earlier plans, for gangs that have no turn in this one
        self.moving: set[Key] = set()  # the victims that will start again elsewhere, and have no room there yet
        self.orders: dict[Key, Order] = {}
        self.unsortable: dict[Key, Exception] = {}  # the gangs for which a `gangOrder` policy raised
        self.barred = set(inputs.barred)
        self.starting: list[tuple[Demand, Mapping[str, str]]] = []  # with a limit, and assigned in this plan
        # The gangs that have lent room, and whose turn in this plan is yet to come.
        lenders = {gang.key for gang in inputs.active if gang.key in self.usage.borrowers and not gang.started}
        self.later_lenders = lenders - self.barred
        self._moves = Moves(self.usage, self.scopes, inputs.active, self.snapshot.residents)
        # During a gang's turn: what it may keep, whatever its queue's headroom is.
        self._assured: dict[Key, Counter[str]] = {}
        self._answers: dict[Hashable, tuple[object, Any]] = {}
        # By queue and resource: capacity reserved for preemptors that victims still occupy.
        self.awaited: Counter[tuple[str, str]] = Counter()
        # By namespace: resources reserved for pods that don't exist yet.
        self.kept: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for admitted in self.usage.keeping.values():
            self.kept[admitted.key.namespace].update(admitted.kept)
        # Describes the PodDisruptionBudget that kept the current gang from evicting.
        self.blocking_budget: str | None = None
        self.spent = 0.0  # search steps used, out of `inputs.effort`
        self.outcome = Outcome.NO_FIT  # of the current gang's attempt to fit in free capacity
        self.deadlines = [windows.next_look(zone, self.now) for zone in self.settings.revocable_zones]
        self.deadlines += self.calendar.changes()

        # Capacity that a gang drains is not reserved, so it counts as free until that gang's turn.
        for gang in inputs.active:
            if gang.own and not gang.firm:
                self._lift(gang)
        self.idle = self.idle_now()
        if "capacity" not in self.remembered:
            self.remembered["capacity"] = capacity_of(self.snapshot, self.scopes)
        capacity, in_use = self.remembered["capacity"], self.scopes.totals(self.snapshot.all_used)
        unusable = out_of_service(self.snapshot, self.scopes) if self.settings.shares_follow_nodes else {}
        self.shares = Shares(self.tree, self.usage, capacity, in_use, self._waiting, unusable, inputs.history)
        self.users = self.shares.users = UserShares(self.tree, self.usage, capacity, inputs.history, inputs.run_times)
        self.preemptors = Preemptors(self.shares, self.usage, self.scopes, self.snapshot.residents)
        self.earmarks = Earmarks(self.shares, inputs.earmarks)
        self.context = Context(self.shares, self.usage, self.snapshot.namespaces, self.now)
        self.deadlines += filter(None, [inputs.history.renews_at])

    @contextmanager
    def turn_of(self, gang: Demand) -> Iterator[None]:
        """Treats the gang's own capacity as free inside the block, and undoes all changes to the snapshot on exit."""
        start = self.snapshot.checkpoint()
        own = self._charged_for(gang)
        if gang.firm:
            self._lift(gang)
            known = self.snapshot.residents.by_uid
            on_their_way = [known[pod.uid] for pod in gang.placed if not pod.node and pod.uid in known]
            self.snapshot.move(on_their_way, -1)
            self.snapshot.move(each._replace(standing=Standing.PLANNED) for each in on_their_way)
        if chosen := self._moves.take_victims_ahead_of(gang):
            self.standing_choices.append(Preemption.model_construct(victims=chosen))
        uncounted = [Move(gang, own), *self._moves.begin_turn(gang.key)]
        for each, total in uncounted:
            self._charge(each, total, -1)
        try:
            with self.despite_moves(gang):
                yield
        finally:
            for each, total in uncounted:
                self._charge(each, total)
            self.snapshot.undo(start)

    def _charged_for(self, gang: Demand) -> Counter[str]:
        return self.scopes.charged(gang.own + self._unsized_own(gang)) if gang.firm else no_counts()

    def despite_moves(self, gang: Demand) -> AbstractContextManager[None]:
        """Lets the gang keep its reservation inside the block, if only others' double charges stand against that."""
        own = self._charged_for(gang) if self._moves and not self._assured.get(gang.key) else None
        if own and self._exceeds_headroom(gang, own):
            return self.assuring(gang, self._assured_despite_moves(gang, own))
        return nullcontext()

    @contextmanager
    def assuring(self, gang: Demand, total: Counter[str]) -> Iterator[None]:
        """Lets the gang have this much inside the block, whatever its queue's headroom is."""
        before = self._assured
        self._assured = {gang.key: total}
        try:
            yield
        finally:
            self._assured = before

    def _assured_despite_moves(self, gang: Demand, own: Counter[str]) -> Counter[str]:
        """What the gang has reserved, if its queue allows that once no other gang's room is charged twice."""
        others, reserved = list(self._moves.of_others(gang.key)), own - self._moves.charged_twice(gang.key)
        for each in others:
            self._charge(each.gang, each.charged_twice, -1)
        try:
            is_allowed = not self._exceeds_headroom(gang, reserved)
        finally:
            for each in others:
                self._charge(each.gang, each.charged_twice)
        return reserved if is_allowed else no_counts()

    def _exceeds_headroom(self, gang: Demand, total: Mapping[str, int]) -> bool:
        return any(total.get(each.resource, 0) > max(each.amount, 0) for each in self.headroom(gang))

    def close(self) -> None:
        """Leaves the shares fit to be shown. Breaks the reference cycles, so that the memory is freed at once."""
        for each, total in self._moves.not_to_show():
            self.shares.count_once(each.spec.queue, total)
        self.shares.detach(keep_pending=self.inputs.explaining)
        self._answers.clear()
        del self.if_empty

    def promise(self, gang: Demand, assigned: Mapping[str, str]) -> Counter[Slot]:
        """Charges the gang's assignment to the snapshot and to its queue, so that later gangs see it.

        Returns its slots. Reserved capacity that the gang has moved away from stays charged: its holds and its status
        still claim it.
        """
        whole = gang.slots(assigned)
        slots = whole - gang.own if gang.firm else whole
        self.snapshot.charge(slots)
        self.promised.append(slots)
        self.health.start(gang, assigned)
        if gang.limit and not gang.firm:
            self.starting.append((gang, assigned))
        if gang.uncreated and not gang.firm:
            self.kept[gang.key.namespace].update(gang.uncreated)
        unsized, unsized_before = no_counts(), no_counts()
        if gang.has_claims:
            unsized = unsized_slots([*gang.members, *gang.stand_ins], assigned, gang.placed)
            unsized_before = self._unsized_own(gang)
            slots = slots + (unsized - unsized_before)
        self._charge(gang, self.scopes.charged(slots))
        if gang.firm and gang.own and (slots or self._moves):
            self._moves.note(gang, gang.own + unsized_before, whole + unsized)
        if not gang.firm:
            self.users.start(gang, self.now)
        standing = {each.pod.uid: each.node for each in self._promised(gang)} if gang.firm else {}
        if gang.has_claims and standing:  # a member may keep its node and get other devices
            self.snapshot.move(self._promised(gang), -1)
            standing = {}
        self.snapshot.move_lazily(_newly_promised(gang, assigned, standing), 1, are_new=True)
        return whole

    def _charge(self, gang: Demand | AdmittedGang, total: Mapping[str, int], sign: int = 1) -> None:
        if total:
            self.shares.add(gang.spec.queue, total, sign, preemptible=gang.spec.preemptible)
            self.users.add(gang, total, sign)

    def idle_now(self) -> dict[str, int]:
        """In total and in each scope. `idle` is this as the plan began."""
        return self.scopes.totals(np.maximum(self.nodes.allocatable - self.snapshot.used, 0))

    def has_earmarked(self, gang: Demand) -> bool:
        return gang.key in self.earmarks.gangs

    def queue_problem(self, gang: Demand) -> Cause | None:
        if gang.spec.queue in self.tree.paths:
            return None
        return self.tree.problem(gang.spec.queue, self.snapshot.namespaces.keys() - {gang.key.namespace, DEFAULT_QUEUE})

    def spent_budget(self, gang: Demand) -> str | None:
        """Describes a spent budget that leaves the gang idle room at most, if there is one."""
        if gang.firm or not self.inputs.history.spent_at:
            return None
        spent = self.inputs.history.spent(self.tree, gang.spec.queue, gang.total)
        return next((budget.describe(resource) for budget, resource in spent), None)

    def endings(self, gang: Demand) -> Endings:
        """When room comes free for the gang. That counts the gangs that this plan has started so far."""
        if self._memory.endings is None or not self._memory.endings.is_about(self.nodes, self.usage):
            self._memory.endings = Endings(self.nodes, self.usage)
        starting = (AdmittedGang.starting(each, Placement(assigned), self.now) for each, assigned in self.starting)
        self._memory.endings.update(starting, self.borrowers_for(gang))
        return self._memory.endings

    def loans_of(self, gang: Demand) -> set[Key]:
        """The lenders whose room the gang may take back: itself, and those that it is ahead of.

        Had that room not been lent, it would be free for this gang.
        """
        return {gang.key, *self.later_lenders} if gang.preempts else {gang.key}

    def borrowers_for(self, gang: Demand) -> list[AdmittedGang]:
        borrowers = (each for lender in sorted(self.loans_of(gang)) for each in self.usage.borrowers_of(lender))
        return list({each.key: each for each in borrowers}.values())

    def headroom(self, gang: Demand) -> list[Headroom]:
        # Whether the built-in policies limit an ordinary gang at all depends on its queue alone.
        is_ordinary = self.rules.is_built_in and gang.spec.preemptible and not gang.started
        key = "has no limits", gang.spec.queue
        if gang.spec.queue not in self.tree.paths or (is_ordinary and self.remembered.get(key)):
            return []
        found = [each for policy in self.rules.policies.admission for each in policy.headroom(gang, self.context)]
        if is_ordinary:
            self.remembered[key] = not found
        for mark, left in self.earmarks.earlier_limits_on(gang) if gang.firm else self.earmarks.limits_on(gang):
            found.append(Headroom(mark.what, left, BEHIND, f"{mark.queue} keeps for a gang ahead what it has left of"))
        return found

    def is_choosing_victims(self, gang: Demand) -> bool:
        """Its turn then comes before those of the gangs ahead of it. It must not take what they keep instead."""
        admitted = self.usage.unsettled.get(gang.key)
        return bool(admitted and admitted.awaited is not None and not gang.preemption)

    def shortage(self, gang: Demand, *, of_its_queue: bool = False) -> Headroom | None:
        """An admission limit that keeps the gang from starting. A started gang may always fill its own capacity.

        `of_its_queue` leaves out a mere lack of idle room in the cluster beside that of other queues' guarantees.
        """
        if gang.started:
            return None
        limits, assured = self.headroom(gang), self._assured.get(gang.key) or no_counts()
        for each in limits:
            amount = each.amount
            if of_its_queue and each.reason == GUARANTEED:
                amount = min(self.shares.left_under_capabilities(gang.spec.queue, each.resource, gang.total).values())
            if gang.total[each.resource] > max(amount, assured[each.resource]):
                return each
        return None

    def placer(self, gang: Demand, snapshot: Snapshot | None = None, cost: Floats | None = None) -> Placer:
        """A `Placer` for the gang. If `snapshot` is given, the queue's current usage does not limit the gang."""
        at_most = allowance = self._allowance(gang) if snapshot is None else {}
        if snapshot is not None and self.tree.guarantee[ROOT]:  # as if all queues were empty
            at_most = {each.resource: int(min(each.ever, 2**62)) for each in self.headroom(gang)}
        caps = guarantee_caps(gang, self.tree, self.scopes, at_most)
        snapshot = snapshot or self.snapshot
        zones = tuple(zone.name for zone in self.settings.revocable_zones)
        limits = queue_limits(gang, self.tree, self.nodes)
        limits += zone_limits(gang, self.nodes, zones, zones if snapshot.hypothetical else self.open_zones)
        limits += map(self.calendar.limit, () if snapshot.hypothetical else self.calendar.barring(gang))
        limits += self.health.limits(gang, if_empty=snapshot.hypothetical)
        masks = [each for each in (self.calendar.last_choice(gang), self.health.last_choice(gang)) if each is not None]
        bounds = Bounds(
            limits, allowance, cost, self.scopes.flavors, caps, reduce(np.logical_or, masks) if masks else None
        )
        self.spend(1 + len(gang.members) / 50)
        return Placer(snapshot, self.rules.profile(gang.spec.profile), gang, bounds, self.spend)

    def _allowance(self, gang: Demand) -> dict[str, int]:
        """The most that its waiting members may take together. What its spares have is only for its minimum."""
        allowance: dict[str, int] = {}
        own, spare = self._assured.get(gang.key) or no_counts(), no_counts()
        if gang.started:
            held_twice = self.inputs.stale_holds.get(gang.key) or no_counts()
            own = self.scopes.charged(gang.own - held_twice + self._unsized_own(gang))
        if gang.started and gang.spec.spares and (admitted := self.usage.admitted_gangs.get(gang.key)):
            planned = Counter(Slot(node, pod.requests) for pod in admitted.spares[:1] for node in admitted.spare_nodes)
            spare = self.scopes.charged((planned | admitted.spare_slots) & gang.own)
        for each in self.headroom(gang):
            most = int(min(max(each.amount, own[each.resource]), 2**62))
            amount = max(most - spare[each.resource], min(most, gang.total[each.resource]))
            allowance[each.resource] = min(amount, allowance.get(each.resource, amount))
        return allowance

    def demand_of(self, gang: Demand) -> Counter[str]:
        """What the gang adds to its queue's demand. Surplus members that would fit no empty node add nothing."""
        return self.once(
            "demand", gang, lambda: Counter() if self.spent_budget(gang) else self.if_empty.usable_demand(gang)
        )

    def once(self, question: Hashable, gang: object, work_out: Callable[[], T]) -> T:
        """Caches an answer about this very object for the rest of the plan."""
        if (key := (question, id(gang))) not in self._answers:
            self._answers[key] = gang, work_out()  # while the gang is held, no other object gets its ID
        answer: T = self._answers[key][1]
        return answer

    def spend(self, steps: float) -> None:
        self.spent += steps

    @cached_property
    def budgets(self) -> BudgetIndex:
        return BudgetIndex(self.inputs.budgets)

    @cached_property
    def stuck(self) -> StuckPods:
        return StuckPods(self.snapshot.residents, self.now, self.settings.termination_slack_seconds)

    def _lift(self, gang: Demand) -> None:
        """Removes the gang's own capacity and its waiting members from the snapshot."""
        self.snapshot.charge(gang.own, -1)
        self.snapshot.move(self._promised(gang), -1)

    def _promised(self, gang: Demand) -> list[Resident]:
        known = self.snapshot.residents.by_uid
        return [known[pod.uid] for pod in gang.members if pod.uid in known]

    def _unsized_own(self, gang: Demand) -> Counter[Slot]:
        """The devices outside `gang.own` that the queue is charged for on behalf of the waiting members."""
        admitted = self.usage.admitted_gangs.get(gang.key)
        return admitted.unsized - unsized_slots(gang.placed) if admitted and admitted.unsized else Counter()

    def _waiting(self) -> dict[str, Counter[str]]:
        wanted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for gang in (*self.inputs.active, *self.inputs.surplus):
            if gang.key not in self.barred:
                wanted[gang.spec.queue].update(self.demand_of(gang))
        for queue, total in wanted.items():
            total.update(self.inputs.other_demand.get(queue, ()))
        return {**self.inputs.other_demand, **wanted}


def _newly_promised(gang: Demand, assigned: Mapping[str, str], before: Mapping[str, str]) -> Iterator[Resident]:
    pods = {pod.uid: pod for pod in (*gang.members, *gang.stand_ins)}
    for uid, node in assigned.items():
        if uid in pods and before.get(uid) != node:
            yield Resident(pods[uid], node, Standing.PROMISED)
