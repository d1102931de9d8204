"""The plan: each gang in turn gets its whole minimum, or nothing."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from abreast.api.config import Action
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.placement.actions import allocate, drain, evict
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.actions.revoke import to_revoke
from abreast.placement.actions.shed import shed
from abreast.placement.demand import Demand, Placement
from abreast.placement.pending.order import in_turn, is_under_way, order_of
from abreast.placement.pending.unschedulable import Hope, Spot
from abreast.placement.plugin import PluginError
from abreast.placement.queues.shares import Shares
from abreast.placement.session import BackfillReservation, PlanInput, PlanMemo, Rules, Session

_ACTIONS: dict[Action, Callable[[Session, Demand], Placement | None]] = {
    "enqueue": allocate.enqueue,
    "allocate": allocate.allocate,
    "backfill": allocate.backfill,
    "preempt": evict.preempt,
    "reclaim": evict.reclaim,
}


@dataclass(frozen=True)
class Plan:
    placements: dict[Key, Placement]  # without the gangs for which the effort did not last
    in_line: dict[Key, tuple[object, ...]]  # the gangs that wait to start, in turn, with their keys in their queues
    parkable: list[Spot]
    keeping_back: set[Hashable]  # what parked gangs may be waiting behind
    revoked: dict[Key, Cause]  # gangs that must give up room which is no longer on offer
    shed: list[tuple[Pod, Cause]]  # single pods that must
    shares: Shares
    drained_until: float  # a timestamp: a gang that ends later can backfill nothing
    look_again_at: datetime | None  # when time alone may change the plan
    errors: Sequence[Exception] = ()  # of plugins, policies and the planner itself, for the log
    accepted_growth: Mapping[Key, Counter[str]] = field(default_factory=dict)  # of resized gangs that may stay


class Planner:
    """Its memory only saves work: the plan depends on the situation alone."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._memory = rules, PlanMemo()

    def plan(self, inputs: PlanInput) -> Plan:
        """Planning a gang again with its last plan as `kept` verifies that plan: the answer is the same unless
        a member has been displaced."""
        start = inputs.snapshot.checkpoint()
        plan, barred = self._try(inputs)
        if barred is None:
            return plan
        inputs.snapshot.undo(start)
        return self._try(replace(inputs, barred=barred))[0]

    def _try(self, inputs: PlanInput) -> tuple[Plan, set[Key] | None]:
        """Also the gangs that are barred, if the shares were divided before that was known."""
        session = Session(inputs, self.rules, self._memory)
        turns, misjudged = _Turns(session), False
        placements, in_line, parkable = {}, {}, []
        for gang in in_turn(session):
            # A known refusal costs nothing, so a long line of like gangs needs only a few plans.
            must_wait = turns.spent > inputs.effort and gang.holds_nothing
            turn = turns.known(gang) or (None if must_wait else turns.take(gang))
            if turn and turn.placement.barred != (gang.key in session.barred):
                session.barred ^= {gang.key}
                misjudged |= session.shares.has_divided
            if not gang.started and (_is_in_line(turn.placement, inputs) if turn else gang.key not in session.barred):
                in_line[gang.key] = order_of(session, gang)
            if turn:
                placements[gang.key] = turn.placement
                if turn.hope and gang.holds_nothing:
                    parkable.append(Spot(gang, turn.hope, in_line.get(gang.key), turn.placement.barred))
        for each in session.drains:
            session.snapshot.charge(each.slots, -1)
        drain.make_way(session, placements)
        shedding = shed(session)
        revoked = to_revoke(session)
        plan = Plan(
            placements,
            in_line,
            parkable,
            turns.keeping_back(),
            revoked.gangs | shedding.gangs,
            revoked.pods + shedding.pods,
            session.shares,
            max((each.needed_at for each in session.drains), default=0),
            min(session.deadlines, default=None),
            session.errors,
            revoked.accepted_growth,
        )
        return plan, session.barred if misjudged else None


def _is_in_line(placement: Placement, inputs: PlanInput) -> bool:
    """A gang that lacks only nodes keeps its place where an autoscaler may bring them."""
    lacks_nodes = placement.no_fit and placement.no_fit.reason == "NeverFits" and inputs.most_requests
    return not placement.assigned and (bool(lacks_nodes) or not placement.barred)


class _Turn(NamedTuple):
    placement: Placement
    hope: Hope | None = None  # if it can be left out of the next plans


class _Turns:
    def __init__(self, session: Session) -> None:
        self._session, self._node_requests = session, NodeRequests(session)
        self._stalled: dict[str, _Turn] = {}  # by StrictFIFO queue: the answer for all behind its head
        self._refusals: dict[Hashable, _Turn] = {}  # room only shrinks, so a like gang gets the same
        self._unlike = session.tells_gangs_apart
        self.spent = 0.0  # on gangs that will have no need of another turn, so that the next plan gets further

    def keeping_back(self) -> set[Hashable]:
        session = self._session
        return {
            *((each.gang.key, frozenset(each.slots.items()), each.needed_at) for each in session.drains),
            *((queue, *mark) for queue, marks in session.earmarked.items() for mark in marks.items()),
            *(turn.hope and turn.hope.identity for turn in self._stalled.values()),
            *self._node_requests.gangs,
        }

    def known(self, gang: Demand) -> _Turn | None:
        return self._refusals.get(self._likeness(gang)) if self._refusals else None

    def _likeness(self, gang: Demand) -> Hashable:
        if not gang.signature or self._unlike or gang.key in self._session.unsortable:
            return None
        stalled = gang.spec.queue in self._stalled
        return gang.signature, gang.key.namespace, len(allocate.outlasting(self._session, gang)), stalled

    def take(self, gang: Demand) -> _Turn:
        session, queue = self._session, gang.spec.queue
        before = session.spent
        placement, drained, could_fit = self._decide(gang)
        turn = _Turn(placement)
        is_head = could_fit and session.tree.specs[queue].ordering == "StrictFIFO"
        if placement.assigned:
            session.promise(gang, placement.assigned)
            self._unlike |= any(pod.footprint.repels for pod in gang.members)
            if placement.preemption:
                evict.count_once(session, gang, placement)
        elif drained:
            session.drains.append(drained)
            session.snapshot.charge(drained.slots)
        elif not (is_head or placement.wanted or any(gang.key in each.values() for each in session.earmarked.values())):
            stall = self._stalled.get(queue)
            turn = stall if stall and placement is stall.placement else _Turn(placement, self._hope(gang, placement))
            if like := self._likeness(gang):
                self._refusals[like] = turn
        if is_head:
            message = f"the queue {queue} is StrictFIFO, and {gang.key} is ahead of it"
            behind = Placement(no_fit=Cause(reason="BehindInQueue", message=message))
            self._stalled[queue] = _Turn(
                behind, Hope(("behind", gang.key), queue, gang.priority, nodes=~session.nodes.everywhere())
            )
        if gang.holds_nothing and (turn.hope or placement.assigned):
            self.spent += session.spent - before
        return turn

    def _hope(self, gang: Demand, placement: Placement) -> Hope:
        reason = placement.no_fit.reason if placement.no_fit else ""
        plain = gang.signature is not None and not self._session.reads_labels
        lacks_nodes = plain and reason == "NoRoom" and not gang.spec.min_resources
        short = lacks_nodes and bool(self._session.shortage(gang))
        return Hope(
            (gang.signature or gang.key, reason, short),
            gang.spec.queue,
            gang.priority,
            # One that could ask for nodes must hear of its queue's room, and of the gangs that ask before it.
            never=reason == "NeverFits" and not self._session.inputs.most_requests,
            quota=reason == "OverQuota",
            social=gang.is_social or self._session.reads_labels,
            nodes=self._session.eligible(gang) if lacks_nodes and not short else None,
        )

    def _decide(self, gang: Demand) -> tuple[Placement, BackfillReservation | None, bool]:
        """Also what it drains, and whether it waits for room that could come."""
        session = self._session
        try:
            if gang.key in session.unsortable and not gang.firm:
                raise session.unsortable[gang.key]
            if policies := session.rules.policies.member_order:
                members = sorted(gang.members, key=lambda pod: [each.member_key(pod) for each in policies])
                gang = replace(gang, members=members)
            with session.turn_of(gang):
                return self._act(allocate.within_quota(session, gang))
        except Exception as error:  # one odd gang must not stop the others
            session.errors.append(error)
            reason = "PluginFailed" if isinstance(error, PluginError) else "PlannerFailed"
            message = str(error) if isinstance(error, PluginError) else f"the planner failed: {error!r}"
            return Placement(no_fit=Cause(reason=reason, message=message), barred=True), None, False

    def _act(self, gang: Demand) -> tuple[Placement, BackfillReservation | None, bool]:
        session = self._session
        session.blocking_budget = None
        if gang.spec.queue in self._stalled and not gang.firm:
            behind = self._stalled[gang.spec.queue].placement
            return allocate.bar(session, gang) or allocate.never(session, gang) or behind, None, False
        for name in session.settings.actions:
            if placement := _ACTIONS[name](session, gang):
                return placement, None, False
        no_fit = allocate.refusal(session, gang)
        never = no_fit.reason == "NeverFits"
        could_fit = not never and not gang.started
        may_drain = could_fit and session.settings.drain and not is_under_way(gang)
        if wanted := self._node_requests.wanted(gang):
            no_fit = Cause(reason=no_fit.reason, message=f"{no_fit.message}; an autoscaler is asked for nodes")
            may_drain = may_drain and self._node_requests.is_overdue(gang)
        drained = drain.drain(session, gang) if may_drain else None
        placement = Placement(no_fit=no_fit, draining=drained.nodes if drained else {}, wanted=wanted, barred=never)
        return placement, drained, could_fit
