"""Decides for one gang: tries the configured actions in each flavor that it accepts, or says why none would do."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby

from abreast.api.config import Action
from abreast.api.podgroup import Cause
from abreast.api.text import first_few
from abreast.placement.actions import allocate, consolidate, evict, lend, short_runs, spares
from abreast.placement.actions.flavor_choices import ways_to_drain, worth_trying
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.actions.waiting import Decision, Ways, saying, wait
from abreast.placement.demand import Demand, Placement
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
            way, session.outcome = session.flavors.tried(gang, choice), outcomes.get(choice, Outcome.NO_FIT)
            placement = _first_answer(actions, session, way)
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
    if is_paused and could_fit:
        placement = saying(placement, short_runs.EVICTS_NOTHING)
    tried = {each: session.flavors.tried(gang, each) for each in tried_in_vain}
    ways = Ways(
        list(tried.values()),
        [tried[each] for each in hopeful],
        ways_to_drain(session, gang, every_choice, choices, hopeful),
    )
    return wait(session, gang, placement, ways, node_requests)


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
