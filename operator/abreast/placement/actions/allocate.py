"""The actions that evict nothing: `enqueue` checks admission, and `allocate` and `backfill` use free capacity."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount, is_extended, sum_requests
from abreast.api.scope import resource_of
from abreast.api.tenants import shown_to
from abreast.placement.actions import drained_room, earmarking, evict
from abreast.placement.actions.fit_checks import exceeds_idle, lacks_resources
from abreast.placement.actions.limit_times import backfillable_earmarks
from abreast.placement.actions.make_way import can_pass_preemptors
from abreast.placement.demand import Demand, Placement, quota_usage
from abreast.placement.drain import Drain
from abreast.placement.fit.gang_plan import place_gang, why_not
from abreast.placement.fit.solve import Outcome
from abreast.placement.framework.queue_limits import OVER_USER_LIMIT
from abreast.placement.plugin import PluginError
from abreast.placement.plugins.volumes import lacks_claims
from abreast.placement.policy import GUARANTEED
from abreast.placement.session import Session


def enqueue(session: Session, gang: Demand) -> Placement | None:
    """Refuses a gang that may not start. A misconfigured queue never harms a gang that has already started."""
    if barred := refuse_if_barred(session, gang):
        if barred.no_fit and barred.no_fit.reason == OVER_USER_LIMIT:
            if not session.inputs.most_requests and (too_large := refuse_if_never_fits(session, gang)):
                return too_large
            earmarking.earmark_for_user(session, gang)
        return barred
    if gang.firm:
        return None
    if cause := earmarking.behind_own_user(session, gang):
        return Placement(no_fit=cause, barred=True)
    if cause := earmarking.behind_unpreemptible(session, gang):
        return refuse_if_never_fits(session, gang) or Placement(no_fit=cause)
    return None


def refuse_if_earmarked(session: Session, gang: Demand) -> Placement | None:
    """For a gang that no action could start. Behind an earmark it neither drains nor asks for nodes."""
    if gang.firm or not (cause := earmarking.behind_earmark(session, gang)):
        return None
    return refuse_if_never_fits(session, gang) or Placement(no_fit=cause)


def refuse_if_barred(session: Session, gang: Demand) -> Placement | None:
    """A refusal if the gang may not start however much capacity is free, and otherwise `None`."""
    try:
        session.rules.profile(gang.spec.profile)
    except PluginError as error:
        return _refused("UnknownProfile", str(error))
    if gang.started:
        return None
    refusals = (policy.refusal(gang, session.context) for policy in session.rules.policies.admission)
    cause = session.queue_problem(gang) or next(filter(None, refusals), None)
    if cause and not (cause.reason == OVER_USER_LIMIT and _exceeds_for_ever(session, gang)):
        return Placement(no_fit=cause, barred=True)
    for each in session.headroom(gang):
        if gang.total[each.resource] > each.ever:
            if each.reason == GUARANTEED and (too_large := refuse_if_never_fits(session, gang)):
                return too_large
            return _refused(
                "NeverFits",
                f"{each.describe(gang)}; that is more than it may ever have, so ask for less or use another queue",
            )
        if gang.total[each.resource] > each.when_empty and not session.inputs.most_requests:
            return refuse_if_never_fits(session, gang) or _refused(each.reason, each.describe(gang))
    if not gang.firm and lacks_claims(session.snapshot.storage, gang):
        return refuse_if_never_fits(session, gang) or _refused("NoRoom", why_not(session.placer(gang)))
    return None if gang.firm else _over_quota(session, gang, gang.uncreated, gang.total)


def _exceeds_for_ever(session: Session, gang: Demand) -> bool:
    return any(gang.total[each.resource] > each.ever for each in session.headroom(gang))


def within_quota(session: Session, gang: Demand) -> Demand:
    """Drops a running gang's stand-ins if `spec.expected` has grown past the namespace's ResourceQuota."""
    if not (gang.running and gang.stand_ins):
        return gang
    admitted = session.usage.admitted_gangs.get(gang.key)
    more = sum_requests(pod.requests for pod in gang.stand_ins) - (admitted.kept if admitted else Counter())
    return replace(gang, stand_ins=()) if _over_quota(session, gang, more, more) else gang


def refuse_if_never_fits(session: Session, gang: Demand) -> Placement | None:
    """A refusal if the gang would not fit even an empty cluster, and otherwise `None`.

    Used for gangs that are turned away before placement is tried, since waiting for their turn would not help them.
    """
    if not session.if_empty.never_fits(gang):
        return None
    session.outcome = Outcome.NO_FIT
    return Placement(no_fit=refusal(session, gang), barred=True)


def _over_quota(session: Session, gang: Demand, more_kept: Counter[str], wanted: Counter[str]) -> Placement | None:
    """A ResourceQuota counts only pods that exist, so check that capacity reserved for future pods fits it too."""
    namespace = gang.key.namespace
    if not (more_kept or session.kept.get(namespace)):
        return None
    kept = session.kept[namespace] + more_kept
    for quota in sorted(session.inputs.quotas, key=lambda each: each.name):
        if quota.namespace != namespace:
            continue
        counted = kept
        if quota.scoped:
            stand_ins = [*(pod for pod in gang.members if pod.is_stand_in), *gang.stand_ins]
            counted = quota_usage([pod for pod in stand_ins if quota.covers_class(pod.priority_class)])
        for key, resource, left in quota.room():
            amount = max(counted[resource], counted[key])
            if (wanted[resource] or more_kept[key]) and amount > max(left, 0):
                return _refused(
                    "OverQuota",
                    f"the ResourceQuota {quota.name} has {format_amount(resource, max(left, 0))} of {key} left, and "
                    f"pods that are yet to be created need {format_amount(resource, amount)}",
                )
    return None


def allocate(session: Session, gang: Demand) -> Placement | None:
    """Places the gang in capacity that is free now."""
    session.outcome = Outcome.NO_FIT
    if exceeds_idle(session, gang):
        return None
    start = session.snapshot.checkpoint()
    if gang.firm and session.preemptors and can_pass_preemptors(session, gang):
        session.snapshot.charge(session.preemptors.twice_on({slot.node for slot in gang.own}), -1)
    with _beside_preemptors(session, gang):
        result = _place(session, gang)
    session.snapshot.undo(start)
    if isinstance(result, Outcome):
        session.outcome = result
        return None
    # Victims terminate one by one. The first nodes to free up must not pull the gang out of the topology domain that it
    # has reserved.
    if gang.preemption and gang.kept and not gang.started:
        reserved = _domains(session, gang, gang.kept)
        if _domains(session, gang, result.assigned) > reserved:
            awaited = evict.await_victims(session, gang)
            return awaited if awaited and _domains(session, gang, awaited.assigned) <= reserved else result
    return result


def _place(session: Session, gang: Demand) -> Placement | Outcome:
    if session.shortage(gang) or lacks_resources(session, gang):
        return Outcome.NO_FIT
    placer = session.placer(gang)
    if len(gang.members) > gang.minimum.size and not gang.is_under_way and gang.spec.queue in session.tree.paths:
        placer.allow_at_most(earmarking.limits_for_surplus(session, gang))
    mark, result = placer.mark(), place_gang(placer)
    placer.undo(mark)
    return result


def _beside_preemptors(session: Session, gang: Demand) -> AbstractContextManager[None]:
    """Counts their room once in the queues if the gang needs that, which is seldom."""
    is_needed = session.preemptors and session.shortage(gang)
    return session.preemptors.counted_once_in_queues() if is_needed else nullcontext()


def _domains(session: Session, gang: Demand, nodes: Mapping[str, str]) -> list[int]:
    """How many domains these nodes span at each preferred topology level."""
    table, keys = session.nodes, gang.spec.topology.preferred if gang.spec.topology else ()
    return [len(set(table.domains(key)[table.named(nodes.values())].tolist())) for key in keys]


def backfill(session: Session, gang: Demand) -> Placement | None:
    """Lets the gang use what another one drains or has earmarked, if it will end before that is needed."""
    drains, marks = backfillable_drains(session, gang), backfillable_earmarks(session, gang)
    if not (drains or marks) or exceeds_idle(session, gang):
        return None
    with session.earmarks.lifted(marks):
        placement = in_drained_room(session, gang, drains)
    return placement and replace(placement, backfills=True)


def use_guarantee(session: Session, gang: Demand) -> Placement | None:
    """Lets a gang that its queue's guarantee covers take room that gangs of other queues drain."""
    queue, total, shares = gang.spec.queue, gang.total, session.shares
    if queue not in session.tree.paths:
        return None
    guaranteed = {name for name in session.tree.guaranteed_resources(queue) if total[name]}
    devices = {resource_of(name) for name, amount in total.items() if amount and is_extended(resource_of(name))}
    if not guaranteed or not devices <= guaranteed:
        return None

    def is_covered(drain: Drain) -> bool:
        shared = session.tree.common_ancestor(queue, drain.gang.spec.queue)
        return all(total[name] <= shares.unused_guarantee(queue, name, total, below=shared) for name in guaranteed)

    drains = list(filter(is_covered, session.drains))
    return in_drained_room(session, gang, drains) if drains else None


def in_drained_room(session: Session, gang: Demand, drains: Sequence[Drain]) -> Placement | None:
    with drained_room.as_if_free(session, drains, on_nodes_only=True):
        placement = allocate(session, gang)
    if placement or not any(each.gang.key in session.shares.drained for each in drains):
        return placement
    with drained_room.as_all_that_is_free(session, drains):
        return allocate(session, gang)


def backfillable_drains(session: Session, gang: Demand) -> list[Drain]:
    """The drains that won't need their capacity until this gang has reached its time limit and stopped."""
    if not session.drains or gang.running:
        return []
    ends = session.now.timestamp() + gang.seconds_to_leave
    return [drain for drain in session.drains if ends <= drain.needed_at]


def refusal(session: Session, gang: Demand) -> Cause:
    """Why no action could start the gang."""
    is_never = session.outcome == Outcome.NO_FIT and session.if_empty.never_fits(gang)
    if not session.inputs.explaining:
        return _NEVER if is_never else _NOT_NOW
    budget = f"; evicting more pods for it is forbidden by {session.blocking_budget}" if session.blocking_budget else ""
    with _beside_preemptors(session, gang):
        short = None if is_never else session.shortage(gang)
        if short and short.reason == GUARANTEED and lacks_resources(session, gang):  # that says more than a guarantee
            short = session.shortage(gang, of_its_queue=True)
        if short:
            return Cause(reason=short.reason, message=short.describe(gang) + budget)
        message = why_not(session.placer(gang))
    if session.outcome == Outcome.UNDECIDED:
        message = (
            f"the search for nodes gave up after placement.searchSteps steps, so it may still fit; at best {message}"
        )
        return Cause(reason="SearchBudgetExhausted", message=message)
    if is_never:
        return Cause(reason="NeverFits", message=f"{message}; it would not fit even if the cluster were idle")
    drains = session.drains if gang.minimum.size else ()
    ahead = [each.gang.key for each in drains if (each.eligible & session.if_empty.eligible(gang)).any()]
    if ahead and session.inputs.backlog.is_long:  # a name would soon be out of date
        message += "; room is kept for a gang that is ahead of it"
    else:
        message += "".join(
            f"; room is kept for {shown_to(gang.key.namespace, each)}, which is ahead of it" for each in ahead
        )
    return Cause(reason="NoRoom", message=message + budget)


_NEVER, _NOT_NOW = Cause(reason="NeverFits", message=""), Cause(reason="NoRoom", message="")


def _refused(reason: str, message: str) -> Placement:
    return Placement(no_fit=Cause(reason=reason, message=message), barred=True)
