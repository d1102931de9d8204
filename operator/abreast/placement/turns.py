"""Gives gangs their turns in one plan, and says which of them the next plans may leave out."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.tenants import shown_to
from abreast.placement.actions import allocate, consolidate, drained_room, earmarking, evict, lend, time_slices
from abreast.placement.actions.decide import decide, refuse_in_any_case
from abreast.placement.actions.limit_times import backfillable_earmarks
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.actions.short_runs import had_short_runs, is_in_a_ring
from abreast.placement.actions.waiting import Decision
from abreast.placement.backlog import BacklogGang, need_of
from abreast.placement.demand import Demand, Placement
from abreast.placement.earmarks import LimitKind
from abreast.placement.framework.queue_limits import OVER_USER_LIMIT
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending.events import QueueingHint
from abreast.placement.pending.order import draining_ahead, order_of, reorders_at
from abreast.placement.pending.prospects import Prospects
from abreast.placement.pending.unschedulable import QueuedGang
from abreast.placement.plugin import PluginError
from abreast.placement.policy import BEHIND
from abreast.placement.queues.line import Order
from abreast.placement.queues.time_order import overdue_at
from abreast.placement.session import Session

# Events that can help any gang, whatever its plugins and policies say.
_ALWAYS = ClusterEvent.NODE | ClusterEvent.QUEUE | ClusterEvent.DISRUPTION_BUDGET
# Events that can't help a gang that would not fit an empty cluster.
_OF_OTHER_PODS = ClusterEvent.ROOM | ClusterEvent.POD | ClusterEvent.ANTI_AFFINITY | ClusterEvent.DEMAND
_OF_OTHER_PODS |= ClusterEvent.DEVICE
# Events for a gang behind the head of a StrictFIFO queue: it may get its turn, or prove unable to start.
_BEHIND = _ALWAYS | ClusterEvent.NAMESPACE | ClusterEvent.STORAGE
_LEAST_EFFORT = 0.5  # of a turn, even one that searches nothing


class Turn(NamedTuple):
    placement: Placement
    hint: QueueingHint | None = None  # set if the gang can be left out of the next plans


class Turns:
    """Runs each gang's turn in one plan, and records what the result means for the gangs after it."""

    def __init__(self, session: Session) -> None:
        self._session, self._node_requests = session, NodeRequests(session)
        self.prospects, self._stalled = Prospects(session, self._node_requests), session.stalled
        # Free capacity only shrinks during a plan, so equivalent gangs can share a refusal.
        self._refusals: dict[Hashable, Turn] = {}
        self._last_asked: tuple[Demand, Hashable] | None = None  # a refusal leaves a gang's likeness as it was
        self._keeping: dict[Key, Demand] = {}  # those that drain or earmark, before they were confined to a flavor
        # Counts only the effort spent on gangs that need no further turn, so that the next plan gets further.
        self._spent = 0.0
        self.has_skipped = False  # an active gang was left to the next plan, and so are all after it
        self._had_turn: set[Key] = set()
        self.undrained: set[str] = set()
        self.starters: set[tuple[str, str]] = set()  # the queue and the user of each gang that got nodes

    def blockers(self) -> dict[Hashable, Collection[str]]:
        """What makes other gangs wait: drains, earmarks, StrictFIFO heads and autoscaler requests."""
        session = self._session
        others = (
            *session.earmarks,
            *(("behind", head) for head in self._stalled.values()),
            *self._node_requests.gangs,
        )
        found: dict[Hashable, Collection[str]] = dict.fromkeys(others, ())
        for each in session.drains:
            found[each.gang.key, frozenset(each.slots.items()), each.needed_at] = each.nodes.values()
        return found

    def known(self, gang: Demand) -> Turn | None:
        """The refusal that an equivalent gang got earlier in this plan, if any."""
        self._had_turn.add(gang.key)
        self._last_asked = (gang, self._likeness(gang)) if self._refusals else None
        return self._refusals.get(self._last_asked[1]) if self._last_asked else None

    def _likeness(self, gang: Demand) -> Hashable:
        session, queue = self._session, gang.spec.queue
        is_special = gang.key in session.unsortable or gang.key in session.usage.borrowers
        if is_special or not (signature := session.signatures.of(gang)):
            return None
        drains = len(allocate.backfillable_drains(session, gang)), len(lend.lendable_drains(session, gang))
        is_sliced = queue in session.tree.specs and session.tree.specs[queue].time_slice_seconds
        return (
            signature,
            gang.key.namespace,
            drains,
            len(backfillable_earmarks(session, gang)),
            bool(session.usage.with_spares) and lend.may_borrow(session, gang),
            queue in self._stalled,
            had_short_runs(session, gang),
            is_in_a_ring(session, gang),
            is_sliced and time_slices.standing(session, gang),
        )

    def take(self, gang: Demand) -> Turn:
        session, queue = self._session, gang.spec.queue
        before = session.spent
        if head := self._head_left_out(gang):
            self._stalled[queue], self._last_asked = head, None
        session.preemptors.begin_turn(gang)
        placement, drained, could_fit = self._decide(gang)
        if drained or session.has_earmarked(gang):
            self._keeping[gang.key] = gang
        if session.has_earmarked(gang) and session.inputs.explaining:
            placement = replace(placement, earmarks=session.earmarks.capabilities_of(gang))
        turn = Turn(placement)
        is_head = could_fit and session.tree.specs[queue].ordering == "StrictFIFO"
        if placement.assigned:
            slots = session.promise(gang, placement.assigned)
            if not gang.firm:
                self.starters.add((queue, gang.user))
            if placement.preemption:
                session.preemptors.end_turn(gang, slots, placement.victims)
                evict.record_double_charge(session, gang, slots)
                consolidate.keep_destinations(session, placement.victims)
        elif drained:
            drained_room.keep(session, drained)
        elif not (is_head or placement.wanted or self._has_lent_or_earmarked(gang)):
            turn = Turn(placement, self._hint(gang, placement))
            if like := asked[1] if (asked := self._last_asked) and asked[0] is gang else self._likeness(gang):
                self._refusals[like] = turn
        if is_head:
            self._stalled[queue] = gang.key
        if gang.holds_nothing and (turn.hint or placement.assigned) and gang.key not in session.inputs.retried:
            self._spent += max(session.spent - before, _LEAST_EFFORT)
        return turn

    def _head_left_out(self, gang: Demand) -> Key | None:
        """A gang of the backlog that is ahead of this one under StrictFIFO, and got no turn since it can't start."""
        session, queue, backlog = self._session, gang.spec.queue, self._session.inputs.backlog
        is_early = gang.is_under_way or gang.drains or gang.promoted_at
        if is_early or queue not in backlog.orders or queue in self._stalled:
            return None
        if queue not in session.tree.paths or session.tree.specs[queue].ordering != "StrictFIFO":
            return None
        for order in takewhile(order_of(session, gang).__gt__, backlog.orders[queue]):
            each = backlog.by_key[order.key]
            if order.key in self._had_turn or each.is_barred or self._is_behind_earmark(each):
                continue
            if session.spent_budget(gang) or not session.spent_budget(each.gang):  # or its turn comes after all others
                return order.key
        return None

    def _is_behind_earmark(self, each: BacklogGang) -> bool:
        """Whether that is so in every flavor in which the gang could ever start."""
        session, gang = self._session, each.gang
        if not (marks := len(session.earmarks.of(LimitKind.CAPABILITY, session.tree.paths[gang.spec.queue]))):
            return False

        def in_every_flavor() -> bool:
            ways = session.flavors.every_way(gang)
            return all(earmarking.behind_earmark(session, way) or not session.if_empty.may_fit(way) for way in ways)

        return session.once(("behind an earmark", gang.spec.queue, marks), each.need, in_every_flavor)

    def take_before(self, gang: Demand, passed: Collection[Key]) -> tuple[Turn, dict[Key, Placement]]:
        """Takes the gang's turn as if those of these that drain or earmark had not had theirs, and then theirs again.

        If that moves a drain, the next plan looks again at the gangs that it kept waiting.
        """
        session, again = self._session, dict[Key, Placement]()
        others = {key: self._keeping.pop(key) for key in list(self._keeping) if key in passed}
        withdrawn = [each for each in session.drains if each.gang.key in others]
        session.drains = [each for each in session.drains if each.gang.key not in others]
        drained_room.let_go(session, withdrawn)
        session.earmarks.withdraw(others)
        self._node_requests.withdraw(others)
        for each in others.values():
            self._stalled.pop(each.spec.queue, None)
        session.later_lenders |= others.keys() & session.usage.borrowers.keys()
        turn = self.take(gang)
        for key, each in others.items():
            session.later_lenders.discard(key)
            again[key] = self.take(each).placement
        for drain in withdrawn:
            # If it has ended up where it was after the last plan, the next one would only repeat this.
            if again[drain.gang.key].draining not in (drain.nodes, drain.gang.kept):
                self.undrained.update(drain.nodes.values())
        return turn, again

    def must_wait(self, gang: Demand) -> bool:
        """Whether the gang is left to the next plan. A new gang gets more effort if the backlog used it up."""
        prospects, effort = self.prospects, self._session.inputs.effort
        if gang.key in prospects.in_line:
            return self.has_skipped or self._spent > effort
        if gang.holds_nothing:
            is_spent = self._spent > effort * (2 if prospects.is_cut_short else 1)
            self.has_skipped |= prospects.must_wait(gang) or (is_spent and gang.key not in self._session.inputs.retried)
        return gang.holds_nothing and self.has_skipped

    def to_leave_out(self, gang: Demand, turn: Turn | None, order: Order | None) -> QueuedGang | None:
        """Returns the gang's record among the unschedulable ones, unless it needs a turn in the next plan."""
        session = self._session
        if not gang.holds_nothing or gang.promoted_at or (turn and not turn.hint):
            return None
        if not (session.inputs.explaining or session.inputs.backlog.size):  # a short timeline keeps its own line
            return None
        is_barred = gang.key in session.barred
        demand = Counter[str]() if is_barred else session.demand_of(gang)
        need = None if gang.started else need_of(gang)
        if not (turn and turn.hint):
            hint = QueueingHint(session.signatures.when_empty(gang) or gang.key, ClusterEvent.ALL)
            is_needed = need is None or self._has_lent_or_earmarked(gang) or gang.spec.queue not in session.tree.paths
            return (
                None
                if is_needed
                else QueuedGang(gang, hint, order, demand, need, is_planned=False, is_barred=is_barred)
            )
        times = [session.hints.retry_at(gang, session.now)]
        times += (session.hints.of_order.retry_at(gang, session.now), reorders_at(session, gang)) if order else ()
        reason = turn.placement.no_fit.reason if turn.placement.no_fit else ""
        needs_new_nodes = order and reason == "NeverFits" and gang.spec.queue in session.tree.specs
        if reason == OVER_USER_LIMIT or needs_new_nodes:  # once overdue, it earmarks
            due = overdue_at(gang, session.tree.specs[gang.spec.queue])
            times += [due] * (due > session.now)
        retry_at = min(filter(None, times), default=None)
        return QueuedGang(gang, turn.hint, order, demand, need, retry_at, reason != "NoRoom", is_barred=is_barred)

    def _has_lent_or_earmarked(self, gang: Demand) -> bool:
        """Whether it has lent room or earmarked what a limit leaves. It must then have a turn in every plan."""
        return gang.key in self._session.usage.borrowers or self._session.has_earmarked(gang)

    def _hint(self, gang: Demand, placement: Placement) -> QueueingHint:
        session, reason = self._session, placement.no_fit.reason if placement.no_fit else ""
        if not session.inputs.explaining or session.inputs.only_free_room:
            return QueueingHint(gang.key, ClusterEvent.ALL)
        if reason == BEHIND and (head := self._stalled.get(gang.spec.queue)):
            return QueueingHint(("behind", head), _BEHIND)
        identity = session.signatures.when_empty(gang) or gang.key
        if session.rules.is_built_in and not (gang.started or placement.barred) and self._lacks_only_room(gang, reason):
            return QueueingHint(identity, ClusterEvent.QUEUE)
        events = _ALWAYS | session.hints.of_policies.wakes_on(gang)
        # A gang that may ask an autoscaler for nodes also depends on its queue's headroom and on the gangs that ask
        # before it.
        if reason == "NeverFits" and not session.inputs.most_requests:
            events |= session.hints.of_filters(gang).wakes_on(gang) & ~(_OF_OTHER_PODS | ClusterEvent.TURN)
        else:
            events |= session.hints.of_filters(gang).wakes_on(gang) | ClusterEvent.ROOM | ClusterEvent.TURN
            events |= session.hints.of_order.wakes_on(gang)
        if reason == "OverQuota":
            events |= ClusterEvent.RESOURCE_QUOTA
        return QueueingHint(identity, events)

    def _lacks_only_room(self, gang: Demand, reason: str) -> bool:
        """Whether only free room, on the nodes or in its queue, can help the gang. The backlog looks out for that."""
        if reason in ("OverCapability", BEHIND):
            return True
        return reason == "NoRoom" and not self.prospects.depends_on_other_pods(gang, need_of(gang))

    def _decide(self, gang: Demand) -> Decision:
        session = self._session
        try:
            if gang.key in session.unsortable and not gang.firm:
                raise session.unsortable[gang.key]
            if policies := session.rules.policies.member_order:
                members = sorted(gang.members, key=lambda pod: [each.member_key(pod) for each in policies])
                gang = replace(gang, members=members)
            stale_holds = drained_room.stale_holds_on(session, gang)
            with session.turn_of(gang):
                session.snapshot.charge(stale_holds, -1)
                is_choosing = session.is_choosing_victims(gang)
                if is_choosing and (gang.chosen_victims or gang.chosen_pods):  # or it has none to trade for other room
                    earmarking.recall_for(session, gang)
                elif not gang.started:
                    earmarking.recall_higher_for(session, gang)
                if is_choosing or (gang.preemption and not gang.started):
                    drained_room.keep_from(session, gang, draining_ahead(session, gang))
                decision = self._act(allocate.within_quota(session, gang))
            if stale_holds and decision.placement.assigned:
                return Decision(replace(decision.placement, obstructed=True))
            return decision
        except Exception as error:  # a failure for one gang must not stop the others
            session.errors.append(error)
            reason = "PluginFailed" if isinstance(error, PluginError) else "PlannerFailed"
            message = str(error) if isinstance(error, PluginError) else f"the planner failed: {error!r}"
            return Decision(Placement(no_fit=Cause(reason=reason, message=message), barred=True))

    def _act(self, gang: Demand) -> Decision:
        if (head := self._stalled.get(gang.spec.queue)) and not gang.firm:
            whom = shown_to(gang.key.namespace, head)
            message = f"the queue {gang.spec.queue} is StrictFIFO, and {whom} is ahead of it"
            behind = Placement(no_fit=Cause(reason=BEHIND, message=message))
            return Decision(refuse_in_any_case(self._session, gang) or behind)
        return decide(self._session, gang, self._node_requests)
