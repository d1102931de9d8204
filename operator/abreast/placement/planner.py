"""The planner's main loop. Gangs take turns, and each gets nodes for its whole minimum or gets nothing."""

from dataclasses import replace

from abreast.api.objects import Key
from abreast.placement.actions import consolidate, drained_room, earmarking, limit_times, spares
from abreast.placement.actions.make_way import make_way
from abreast.placement.actions.revoke import to_revoke
from abreast.placement.actions.shed import shed
from abreast.placement.demand import Demand, Placement
from abreast.placement.inputs import PlanInput, PlanMemo, Rules
from abreast.placement.pending.newly_barred import newly_barred
from abreast.placement.pending.order import in_turn, order_of
from abreast.placement.pending.plan import Plan
from abreast.placement.queues.line import Order
from abreast.placement.session import Session
from abreast.placement.turns import Turns

EFFORT_A_PLAN = 20  # the search steps that one plan may use: enough for a dozen gangs, or one hard or huge gang


class Planner:
    """Makes plans. What it caches between them only saves work: a plan depends on its `PlanInput` alone."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._memory = rules, PlanMemo()

    def plan(self, inputs: PlanInput) -> Plan:
        """Plans the active gangs.

        To verify a gang's placement, plan the gang again with that placement as `kept`. The answer is the same unless a
        member has been displaced.
        """
        start = inputs.snapshot.checkpoint()
        plan, barred = self._try(inputs)
        # Short gangs may have gone first, to backfill, in a queue in which an earmark has now turned up.
        known = {each.gang_queue for each in inputs.earmarks}
        new = {each: 0 for each in plan.earmarks if plan.backfills_until and each.gang_queue not in known}
        if barred is None and not new:
            return plan
        inputs.snapshot.undo(start)
        inputs = replace(inputs, barred=inputs.barred if barred is None else barred)
        return self._try(replace(inputs, earmarks={**inputs.earmarks, **new}))[0]

    def _try(self, inputs: PlanInput) -> tuple[Plan, set[Key] | None]:
        """Returns the plan and, if it must be made again, the corrected set of barred gangs.

        Barred gangs don't count toward their queue's demand, so shares computed from the wrong set are wrong too.
        """
        session = Session(inputs, self.rules, self._memory)
        consolidate.keep_earlier_destinations(session)
        turns, misjudged, has_stale_shares = Turns(session), False, False
        prospects, planned = turns.prospects, list(inputs.active)
        placements, in_line, unschedulable = dict[Key, Placement](), dict[Key, Order](), []
        new_spares = dict[Key, list[str]]()
        waiting: list[Demand] | None = [gang for gang in inputs.active if not gang.firm]
        for gang, passes in in_turn(session, prospects):
            if (left_out := prospects.in_line.get(gang.key)) and not prospects.may_act(left_out):
                continue
            if waiting is not None and not gang.firm:
                spares.review(session, new_spares, [gang, *waiting])
                waiting = None
            session.later_lenders.discard(gang.key)
            # A cached refusal costs no effort, so a long queue of equivalent gangs needs only a few plans.
            turn, passed = turns.known(gang), dict[Key, Placement]()
            if not (turn or turns.must_wait(gang)):
                turn, passed = turns.take_before(gang, passes) if passes else (turns.take(gang), passed)
            if left_out and not turn:
                prospects.cut_short()
                continue
            planned += [gang] * bool(left_out)
            if turn and turn.placement.barred != (gang.key in session.barred):
                session.barred ^= {gang.key}
                misjudged |= session.shares.has_divided and not left_out
                has_stale_shares |= bool(left_out)
            if not gang.started and (_is_in_line(turn.placement, inputs) if turn else gang.key not in session.barred):
                in_line[gang.key] = order_of(session, gang)
            if turn:
                placements[gang.key] = turn.placement
            for key, placement in passed.items():  # both mappings are in the order of the turns
                del placements[key]
                placements[key] = placement
                if (order := in_line.pop(key, None)) and _is_in_line(placement, inputs):
                    in_line[key] = order
            if queued := turns.to_leave_out(gang, turn, in_line.get(gang.key)):
                unschedulable.append(queued)
            if inputs.ends_after and inputs.ends_after(gang.key, bool(turn and turn.placement.assigned)):
                break
        spares.review(session, new_spares)
        drained_room.let_go(session, session.drains)
        if inputs.explaining:  # on a timeline there are no holds
            make_way(session, planned, placements)
        shedding = shed(session)
        revoked = to_revoke(session)
        plan = Plan(
            placements,
            in_line,
            unschedulable,
            turns.blockers(),
            revoked.gangs | shedding.gangs,
            revoked.pods + shedding.pods,
            session.shares,
            _backfills_until(session),
            min(session.deadlines, default=None),
            session.errors,
            revoked.accepted_growth,
            session.users.turn,
            new_spares,
            not prospects.is_cut_short,
            not (prospects.is_cut_short or turns.has_skipped),
            earmarking.still_kept(session),
            turns.undrained,
            newly_barred(session, turns.starters),
            has_stale_shares,
            (session.open_zones, session.calendar.begun()),
        )
        session.close()
        return plan, session.barred if misjudged else None


def _backfills_until(session: Session) -> float:
    """Only a timeline reads this of the earmarks, and it takes long for hundreds of them."""
    waiting = () if session.inputs.explaining else session.earmarks.shortfalls
    times = (limit_times.has_room_at(session, key) for key in waiting)
    return max((*times, *(each.needed_at for each in session.drains)), default=0)


def _is_in_line(placement: Placement, inputs: PlanInput) -> bool:
    """Whether the gang has a position in its queue. A gang that lacks only nodes does if an autoscaler may add them."""
    lacks_nodes = placement.no_fit and placement.no_fit.reason == "NeverFits" and inputs.most_requests
    return not placement.assigned and (bool(lacks_nodes) or not placement.barred)
