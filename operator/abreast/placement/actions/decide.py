"""Decides for one gang: tries the configured actions in each flavor that it accepts, or says why none would do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from abreast.api.config import Action
from abreast.api.podgroup import Cause
from abreast.api.scope import scope_of
from abreast.api.text import first_few
from abreast.placement.actions import allocate, consolidate, drain, earmarking, evict, lend, short_runs, spares
from abreast.placement.actions.flavor_choices import ways_to_drain, worth_trying
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.demand import Demand, Placement
from abreast.placement.drain import Drain
from abreast.placement.earmarks import LimitKind
from abreast.placement.fit.solve import Outcome
from abreast.placement.flavors import Choice, name_of
from abreast.placement.framework.queue_limits import BUDGET_SPENT
from abreast.placement.plugins.device_usage import planned_allocations
from abreast.placement.session import Session

_Act = Callable[[Session, Demand], Placement | None]
_ACTIONS: dict[Action, _Act] = {
    "enqueue": allocate.enqueue,
    "allocate": allocate.allocate,
    "backfill": allocate.backfill,
    "preempt": evict.preempt,
    "reclaim": evict.reclaim,
    "consolidate": consolidate.consolidate,
}
_EVICTING = ("preempt", "reclaim", "consolidate")


class Decision(NamedTuple):
    placement: Placement
    drained: Drain | None = None
    could_fit: bool = False  # the gang waits for capacity that may free up


def decide(session: Session, gang: Demand, node_requests: NodeRequests) -> Decision:
    """The gang takes the first flavor where it fits without evicting or, failing that, the first where it may evict."""
    if gang.prefers_spares:
        decision = _decide(session, gang, node_requests)
        return (
            decision if decision.placement.assigned else _decide(session, replace(gang, spare_nodes=()), node_requests)
        )
    return _decide(session, gang, node_requests)


def _decide(session: Session, gang: Demand, node_requests: NodeRequests) -> Decision:
    session.blocking_budget = None
    if cause := session.flavors.refusal(gang):
        return Decision(_refuse(session, gang, cause))
    spent, is_paused = session.spent_budget(gang), short_runs.is_in_a_ring(session, gang)
    if spent or is_paused:
        gang = replace(gang, preempts=False)
    choices = worth_trying(session, gang, every_choice := session.flavors.choices(gang))
    refused: dict[Choice, Placement] = {}
    outcomes: dict[Choice, Outcome] = {}
    passes = _passes(tuple(session.settings.actions), bool(session.drains), bool(session.usage.with_spares))
    for keeps_outcome, actions in passes[:1] if session.inputs.only_free_room else passes:
        for choice in choices:
            if choice in refused:
                continue
            tried, session.outcome = session.flavors.tried(gang, choice), outcomes.get(choice, Outcome.NO_FIT)
            placement = _first_answer(actions, session, tried)
            if placement and placement.assigned:
                if gang.firm:  # the plan that gave it drained room set the terms
                    placement = replace(placement, lenders=gang.lenders, backfills=gang.backfills)
                if (
                    gang.deadline
                    and not gang.started
                    and session.calendar.has_any_of(gang, placement.assigned.values())
                ):
                    placement = replace(placement, backfills=True)
                return Decision(_with_devices(session, gang, placement))
            if placement:
                refused[choice] = placement
            elif keeps_outcome:
                outcomes[choice] = session.outcome
    if session.inputs.only_free_room:
        return Decision(Placement())
    for choice in (each for each in choices if each not in refused and session.earmarks.gangs):
        if behind := allocate.refuse_if_earmarked(session, session.flavors.tried(gang, choice)):
            refused[choice] = behind
    tried_in_vain = [each for each in choices if each not in refused]
    for choice in tried_in_vain:
        session.outcome = outcomes.get(choice, Outcome.NO_FIT)
        cause = allocate.refusal(session, session.flavors.tried(gang, choice))
        refused[choice] = Placement(no_fit=cause, barred=cause.reason == "NeverFits")
    placement = _combined({choice: refused[choice] for choice in choices})
    hopeful = [each for each in tried_in_vain if not refused[each].barred]
    could_fit = bool(hopeful) and not gang.started
    if spent:
        if placement.no_fit and not placement.barred:
            message = f"{spent}, so it takes only idle room; {placement.no_fit.message}"
            placement = replace(placement, no_fit=Cause(reason=BUDGET_SPENT, message=message))
        return Decision(placement, could_fit=could_fit)
    may_keep = session.settings.drain and not (gang.started or gang.is_under_way)
    askers = [session.flavors.tried(gang, each) for each in tried_in_vain if session.inputs.most_requests]
    if placement.no_fit and (wanted := next(filter(None, map(node_requests.wanted, askers)), ())):
        placement = _saying(replace(placement, wanted=wanted), "an autoscaler is asked for nodes")
    hopes = (session.flavors.tried(gang, each) for each in hopeful)
    if may_keep and could_fit and placement.no_fit and short_runs.would_be_reclaimed(session, gang, hopes):
        return Decision(_saying(placement, short_runs.MESSAGE), could_fit=True)
    if is_paused and could_fit:
        placement = _saying(placement, short_runs.EVICTS_NOTHING)
    if not (may_keep and (could_fit or askers)):
        return Decision(placement, could_fit=could_fit)
    if placement.wanted and not node_requests.is_overdue(gang):
        _keep_earmarks(session, _staying_in_flavor(session, gang, askers))
        return Decision(placement, could_fit=could_fit)
    if not could_fit:
        return Decision(_await_limit_to_ask(session, gang, placement, askers, node_requests))
    drained = _drain(session, gang, ways_to_drain(session, gang, every_choice, choices, hopeful))
    return Decision(replace(placement, draining=drained.nodes) if drained else placement, drained, could_fit)


def _saying(placement: Placement, more: str) -> Placement:
    cause = placement.no_fit
    return replace(placement, no_fit=cause and Cause(reason=cause.reason, message=f"{cause.message}; {more}"))


def _await_limit_to_ask(
    session: Session, gang: Demand, placement: Placement, ways: list[Demand], node_requests: NodeRequests
) -> Placement:
    """For a gang that fits only on new nodes. They may never come, so it earmarks late and only once."""
    may_earmark = not (gang.has_earmarked_in_vain or node_requests.is_full)
    for way in () if placement.wanted else _staying_in_flavor(session, gang, ways):
        if (short := session.shortage(way, of_its_queue=True)) and short.queue:
            is_due = gang.key in session.earmarks.before or earmarking.is_overdue(session, gang)
            if may_earmark and is_due and session.if_empty.has_a_node_for_each(way):
                earmarking.earmark(session, way, short)
            return _saying(placement, f"no autoscaler is asked while {short.describe(way)}")
    return placement


@cache
def _passes(names: tuple[Action, ...], has_drains: bool, has_spares: bool) -> list[tuple[bool, list[_Act]]]:
    """Groups the actions into passes that each try every flavor. The flag marks a pass whose failure is reported."""
    passes: list[tuple[bool, list[_Act]]] = []
    for evicts, run in groupby(names, lambda name: name in _EVICTING):
        passes.append((not evicts, actions := [_ACTIONS[name] for name in run]))
        if allocate.allocate in actions and has_drains:
            passes.append((False, [allocate.use_guarantee, lend.borrow]))
        if allocate.allocate in actions and has_spares:
            passes.append((False, [spares.borrow]))
    return passes


def _first_answer(actions: list[_Act], session: Session, gang: Demand) -> Placement | None:
    for action in actions:
        if placement := action(session, gang):
            return placement
    return None


def refuse_in_any_case(session: Session, gang: Demand) -> Placement | None:
    """A refusal if the gang could not start even if it were its turn and the cluster were empty."""
    if cause := session.flavors.refusal(gang):
        return _refuse(session, gang, cause)
    refused = {}
    for choice in worth_trying(session, gang, session.flavors.choices(gang)):
        tried = session.flavors.tried(gang, choice)
        if not (found := allocate.refuse_if_barred(session, tried) or allocate.refuse_if_never_fits(session, tried)):
            return None
        refused[choice] = found
    return _combined(refused)


def _refuse(session: Session, gang: Demand, cause: Cause) -> Placement:
    return Placement(no_fit=session.queue_problem(gang) or cause, barred=True)


def _drain(session: Session, gang: Demand, ways: Iterable[Demand]) -> Drain | None:
    """The gang waits in one flavor only, be it for nodes, for a limit or for both."""
    tried = []
    for way in _staying_in_flavor(session, gang, ways):
        drained = drain.drain(session, way)
        if session.has_earmarked(way):
            return drained
        if drained:
            earmarking.keep_earmarks(session, way)
            return drained
        tried.append(way)
    _keep_earmarks(session, tried)
    return None


def _keep_earmarks(session: Session, ways: Iterable[Demand]) -> None:
    for way in ways:
        if not session.has_earmarked(way):
            earmarking.keep_earmarks(session, way)


def _staying_in_flavor(session: Session, gang: Demand, ways: Iterable[Demand]) -> Iterable[Demand]:
    """If each waiting gang moved on to a better flavor as that is given up, one that needs it could starve."""
    if gang.drains:
        kept = session.nodes.named(gang.kept.values())
        return sorted(ways, key=lambda way: not session.if_empty.eligible(way)[kept].all())
    for mark in session.earmarks.before.get(gang.key, ()):
        if mark.kind is LimitKind.CAPABILITY and scope_of(mark.what):
            ways = list(ways)
            return [way for way in ways if way.total[mark.what]] or ways
    return ways


def _with_devices(session: Session, gang: Demand, placement: Placement) -> Placement:
    if not gang.has_claims:
        return placement
    return replace(placement, devices=planned_allocations(session.snapshot, gang.members, placement.assigned))


def _combined(refused: Mapping[Choice, Placement]) -> Placement:
    """One refusal that says what each flavor lacks. Its reason is that of the best flavor that may yet do."""
    if () in refused:  # the cluster has no flavors
        return refused[()]

    def hopelessness(each: Placement) -> tuple[bool, bool]:
        return each.barred, each.no_fit is not None and each.no_fit.reason == "NeverFits"

    best = min(refused.values(), key=hopelessness)
    causes: dict[str, Cause] = {}
    for choice, each in sorted(refused.items(), key=lambda item: hopelessness(item[1])):
        if each.no_fit and choice:
            causes.setdefault(name_of(choice), each.no_fit)
    # Roles in different flavors are a last resort, and would only repeat what the others say.
    causes = {name: cause for name, cause in causes.items() if "+" not in name or cause is best.no_fit} or causes
    is_general = all(each == best.no_fit for each in causes.values()) and (
        best.no_fit is None or best.no_fit.reason not in ("NoRoom", "NeverFits")
    )
    if not (best.no_fit and best.no_fit.message and causes) or is_general:
        return best
    by_message: dict[str, list[str]] = {}
    never = [name for name, cause in causes.items() if cause.reason == "NeverFits" != best.no_fit.reason]
    for name in (name for name in causes if name not in never):
        by_message.setdefault(causes[name].message, []).append(name)
    parts = [f"on {first_few(names)}: {message}" for message, names in by_message.items()]
    message = " | ".join([*parts, *[f"it can never start on {first_few(never)}"] * bool(never)])
    return replace(best, no_fit=Cause(reason=best.no_fit.reason, message=message))
