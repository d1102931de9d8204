"""Decides how a gang waits that no action could start: whether it asks for nodes, drains or earmarks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from abreast.api.podgroup import Cause
from abreast.api.scope import scope_of
from abreast.placement.actions import drain, earmarking, short_runs
from abreast.placement.actions.request_nodes import NodeRequests
from abreast.placement.demand import Demand, Placement
from abreast.placement.drain import Drain
from abreast.placement.earmarks import LimitKind
from abreast.placement.session import Session


class Decision(NamedTuple):
    placement: Placement
    drained: Drain | None = None
    could_fit: bool = False  # the gang waits for capacity that may free up


class Ways(NamedTuple):
    """The gang as it is in each flavor."""

    allowed: Sequence[Demand]  # where its queue would let it start, if there were room
    hopeful: Sequence[Demand]  # those of them where it would fit the nodes that exist
    to_drain: Iterable[Demand]


def wait(session: Session, gang: Demand, refusal: Placement, ways: Ways, node_requests: NodeRequests) -> Decision:
    placement, could_fit = refusal, bool(ways.hopeful) and not gang.started
    askers = ways.allowed if session.inputs.most_requests else ()
    if placement.no_fit and (wanted := next(filter(None, map(node_requests.wanted, askers)), ())):
        placement = saying(replace(placement, wanted=wanted), "an autoscaler is asked for nodes")
    if gang.started or gang.is_under_way or not (session.settings.drain and (could_fit or askers)):
        return Decision(placement, could_fit=could_fit)
    if could_fit and short_runs.would_be_reclaimed(session, gang, ways.hopeful):
        return Decision(saying(placement, short_runs.MESSAGE), could_fit=True)
    if placement.wanted and not node_requests.is_overdue(gang):
        _keep_earmarks(session, _staying_in_flavor(session, gang, askers))
        return Decision(placement, could_fit=could_fit)
    if not could_fit:
        return Decision(_await_limit_to_ask(session, gang, placement, askers, node_requests))
    drained = _drain(session, gang, ways.to_drain)
    return Decision(replace(placement, draining=drained.nodes) if drained else placement, drained, could_fit)


def saying(placement: Placement, more: str) -> Placement:
    cause = placement.no_fit
    return replace(placement, no_fit=cause and Cause(reason=cause.reason, message=f"{cause.message}; {more}"))


def _await_limit_to_ask(
    session: Session, gang: Demand, placement: Placement, ways: Sequence[Demand], node_requests: NodeRequests
) -> Placement:
    """For a gang that fits only on new nodes. They may never come, so it earmarks late and only once."""
    may_earmark = not (gang.has_earmarked_in_vain or node_requests.is_full)
    for way in () if placement.wanted else _staying_in_flavor(session, gang, ways):
        if (short := session.shortage(way, of_its_queue=True)) and short.queue:
            is_due = gang.key in session.earmarks.before or earmarking.is_overdue(session, gang)
            if may_earmark and is_due and session.if_empty.has_a_node_for_each(way):
                earmarking.earmark(session, way, short)
            return saying(placement, f"no autoscaler is asked while {short.describe(way)}")
    return placement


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
