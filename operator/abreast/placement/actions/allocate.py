"""The actions that use only idle room."""

from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.placement.demand import Demand, Placement
from abreast.placement.gang_plan import place_gang, why_not
from abreast.placement.policy import Headroom
from abreast.placement.profile import DEFAULT
from abreast.placement.session import Drain, Session
from abreast.placement.solve import Outcome


def enqueue(session: Session, gang: Demand) -> Placement | None:
    """Turns away a gang that may not start. A mistake in a queue never harms one that has started."""
    profiles, profile = session.rules.profiles, gang.spec.profile or DEFAULT
    if profile not in profiles:
        return _refused(
            "UnknownProfile", f"the operator has no profile {profile}; it has {', '.join(sorted(profiles))}"
        )
    if gang.started:
        return None
    if problem := session.tree.problem(gang.spec.queue):
        return Placement(no_fit=problem)
    for policy in session.rules.policies.admission:
        if cause := policy.refusal(gang, session.context):
            return Placement(no_fit=cause)
    for each in session.headroom(gang):
        if gang.total[each.resource] > each.ever:
            return _refused("NeverFits", f"{_over(gang, each)}; an empty queue would not do either")
    for queue in () if gang.firm else session.tree.paths[gang.spec.queue]:
        for resource, first in session.earmarked[queue].items():
            if gang.total[resource]:
                message = f"the queue {queue} keeps its {resource} for {first}, which is ahead of it"
                return _refused("BehindInQueue", message)
    return None


def allocate(session: Session, gang: Demand) -> Placement | None:
    session.outcome = Outcome.NO_FIT
    if session.shortage(gang) or session.lacks_resources(gang):
        return None
    placer = session.placer(gang)
    mark, result = placer.mark(), place_gang(placer)
    placer.undo(mark)
    if isinstance(result, Outcome):
        session.outcome = result
        return None
    return result


def backfill(session: Session, gang: Demand) -> Placement | None:
    """Lends drained room to a gang that will be gone before it is needed."""
    drains = outlasting(session, gang)
    if not drains:
        return None
    start = session.snapshot.checkpoint()
    for drain in drains:
        session.snapshot.charge(drain.rooms, -1)
    placement = allocate(session, gang)
    session.snapshot.undo(start)
    return placement


def outlasting(session: Session, gang: Demand) -> list[Drain]:
    seconds = gang.spec.max_runtime_seconds
    if not seconds or gang.running or not session.drains:
        return []
    ends = session.now.timestamp() + seconds
    return [drain for drain in session.drains if ends <= drain.needed_at]


def refusal(session: Session, gang: Demand) -> Cause:
    """Why no action could start it."""
    never = session.outcome == Outcome.NO_FIT and session.never_fits(gang)
    if not session.situation.explaining:
        return _NEVER if never else _NOT_NOW
    if not never and (short := session.shortage(gang)):
        return Cause(reason=short.reason, message=_over(gang, short))
    message = why_not(session.placer(gang))
    if session.outcome == Outcome.UNDECIDED:
        message = f"the search budget ran out, so it may fit in a way that was not tried; so far {message}"
        return Cause(reason="SearchBudgetExhausted", message=message)
    if never:
        return Cause(reason="NeverFits", message=f"{message}; an empty cluster would not do either")
    for drain in session.drains if gang.minimum.size else ():
        if (drain.eligible & session.eligible(gang)).any():
            message += f"; room is kept for {drain.gang.key}, which is ahead of it"
    return Cause(reason="NoRoom", message=message)


_NEVER, _NOT_NOW = Cause(reason="NeverFits", message=""), Cause(reason="NoRoom", message="")


def _over(gang: Demand, short: Headroom) -> str:
    wanted = format_amount(short.resource, gang.total[short.resource])
    return f"the queue {short.limit} {short.resource}, and the gang wants {wanted}"


def _refused(reason: str, message: str) -> Placement:
    return Placement(no_fit=Cause(reason=reason, message=message))
