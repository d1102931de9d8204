"""The plan: each gang in turn gets its whole minimum, or nothing."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import datetime

from abreast.api.config import Action
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.placement.actions import allocate, drain, evict
from abreast.placement.actions.revoke import next_to_revoke
from abreast.placement.actions.shed import shed
from abreast.placement.demand import Demand, Placement
from abreast.placement.line import in_turn, is_under_way
from abreast.placement.plugin import PluginError
from abreast.placement.queues.shares import Shares
from abreast.placement.session import Drain, Memory, Rules, Session, Situation

_ACTIONS: dict[Action, Callable[[Session, Demand], Placement | None]] = {
    "enqueue": allocate.enqueue,
    "allocate": allocate.allocate,
    "backfill": allocate.backfill,
    "preempt": evict.preempt,
    "reclaim": evict.reclaim,
}


@dataclass(frozen=True)
class Plan:
    placements: dict[Key, Placement]
    places_in_line: dict[Key, int]
    revoked: dict[Key, Cause]  # gangs that must give up room which is no longer on offer
    shed: list[tuple[Pod, Cause]]  # single pods that must
    shares: Shares
    drained_until: float  # a timestamp: a gang that ends later can backfill nothing
    look_again_at: datetime | None  # when time alone may change the plan


class Planner:
    """Its memory only saves work: the plan depends on the situation alone."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._memory = rules, Memory()

    def plan(self, situation: Situation) -> Plan:
        """Planning a gang again with its last plan as `kept` verifies that plan: the answer is the same unless
        a member has been displaced."""
        session = Session(situation, self.rules, self._memory)
        turns = _Turns(session)
        placements, places, lengths = {}, {}, Counter[str]()
        for gang in in_turn(session):
            placement = placements[gang.key] = turns.take(gang)
            if not placement.assigned and not gang.started:
                lengths[gang.spec.queue] += 1
                places[gang.key] = lengths[gang.spec.queue]
        for each in session.drains:
            session.snapshot.charge(each.rooms, -1)
        drain.make_way(session, placements)
        shedding = shed(session)
        revoked = next_to_revoke(session) | shedding.gangs
        drained_until = max((each.needed_at for each in session.drains), default=0)
        return Plan(
            placements,
            places,
            revoked,
            shedding.pods,
            session.shares,
            drained_until,
            min(session.deadlines, default=None),
        )


class _Turns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._stalled: dict[str, Placement] = {}  # by StrictFIFO queue: the answer for all behind its head
        self._refusals: dict[Hashable, Placement] = {}  # room only shrinks, so a like gang gets the same
        self._unlike = session.reads_labels or any(session.snapshot.residents.values("repels"))

    def take(self, gang: Demand) -> Placement:
        session, queue = self._session, gang.spec.queue
        if queue in self._stalled and not gang.firm:
            return self._stalled[queue]
        like = None
        if gang.signature and not self._unlike:
            like = gang.signature, gang.key.namespace, len(allocate.outlasting(session, gang))
        if like in self._refusals:
            return self._refusals[like]

        placement, drained, could_fit = self._decide(gang)
        if placement.assigned:
            session.promise(gang, placement.assigned)
            self._unlike |= any(pod.footprint.repels for pod in gang.members)
        elif drained:
            session.drains.append(drained)
            session.snapshot.charge(drained.rooms)
        elif like and not any(gang.key in each.values() for each in session.earmarked.values()):
            self._refusals[like] = placement
        if could_fit and session.tree.specs[queue].ordering == "StrictFIFO":
            message = f"the queue {queue} is StrictFIFO, and {gang.key} is ahead of it"
            self._stalled[queue] = Placement(no_fit=Cause(reason="BehindInQueue", message=message))
        return placement

    def _decide(self, gang: Demand) -> tuple[Placement, Drain | None, bool]:
        """Also what it drains, and whether it waits for room that could come."""
        session = self._session
        if policies := session.rules.policies.member_order:
            gang = replace(gang, members=sorted(gang.members, key=lambda pod: [p.member_key(pod) for p in policies]))
        try:
            with session.turn_of(gang):
                for name in session.settings.actions:
                    if placement := _ACTIONS[name](session, gang):
                        return placement, None, False
                no_fit = allocate.refusal(session, gang)
                could_fit = no_fit.reason != "NeverFits" and not gang.started
                may_drain = could_fit and session.settings.drain and not is_under_way(gang)
                drained = drain.drain(session, gang) if may_drain else None
        except Exception as error:  # one odd gang must not stop the others
            reason = "PluginFailed" if isinstance(error, PluginError) else "PlannerFailed"
            message = str(error) if isinstance(error, PluginError) else f"the planner failed: {error!r}"
            return Placement(no_fit=Cause(reason=reason, message=message)), None, False
        return Placement(no_fit=no_fit, draining=drained.nodes if drained else {}), drained, could_fit
