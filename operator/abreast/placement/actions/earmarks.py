"""Gives a waiting gang first claim on what a limit leaves, which a stream of small gangs could keep in use for ever."""

from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.tenants import shown_to
from abreast.placement.demand import Demand
from abreast.placement.framework.queue_limits import OVER_USER_LIMIT
from abreast.placement.policy import GUARANTEED, OVER_DESERVED, Headroom
from abreast.placement.queues.time_order import overdue_at
from abreast.placement.queues.usage import GANGS
from abreast.placement.session import Session


def earmark(session: Session, gang: Demand, short: Headroom) -> bool:
    """Returns whether it has. It does not if services leave too little, since it would then block others in vain."""
    usage, tree, name = session.usage, session.tree, short.resource
    queue, most, scope, lasting = short.queue, short.ever, short.queue, list(usage.lasting.values())
    if short.reason == GUARANTEED:
        scope = queue = session.shares.limiting_queue(gang.spec.queue, name)
        most = tree.capability[queue][name] - _guaranteed_to_others(session, gang.spec.queue, queue, name)
    elif short.reason == OVER_DESERVED:
        queue, most, scope = gang.spec.queue, short.when_empty, _of_unpreemptible(gang)
        lasting = [each for each in lasting if not each.spec.preemptible]
    used = sum(usage.charges[each.key][name] for each in lasting if queue in tree.paths.get(each.spec.queue, ()))
    if has_hope := bool(queue) and used + gang.total[name] <= most:
        session.earmarked[scope][name] = gang.key
    return has_hope


def _guaranteed_to_others(session: Session, queue: str, ancestor: str, name: str) -> int:
    tree = session.tree
    children = (each for each in tree.children[ancestor] if each not in tree.paths[queue])
    return sum(tree.guarantee[each][name] for each in children)


def is_short_for_good(session: Session, gang: Demand) -> bool:
    """Whether services and other queues' guarantees leave too little of the cluster, however many gangs end."""
    usage, lasting = session.usage, session.snapshot.lasting
    for name, amount, reason, _, ever, *_ in session.headroom(gang):
        if reason == GUARANTEED and gang.total[name] > amount:
            outside = 0 if lasting is None else session.scopes.totals(lasting).get(name, 0)
            if gang.total[name] + outside + sum(usage.charges[key][name] for key in usage.lasting) > ever:
                return True
    return False


def earmark_for_user(session: Session, gang: Demand) -> None:
    """For a gang whose user is at a limit. Until it is overdue, that user's other gangs go on."""
    if _is_overdue(session, gang):
        session.earmarked[f"user {gang.user}"].setdefault(gang.spec.queue, gang.key)


def behind_own_user(session: Session, gang: Demand) -> Cause | None:
    """Whether an overdue gang of its user needs what their limit has left."""
    first = session.earmarked.get(f"user {gang.user}", {}).get(gang.spec.queue) or _users_drainer(session, gang)
    if first is None:
        return None
    older = shown_to(gang.key.namespace, first)
    message = f"its user is near the queue's perUser limit, and what is left is kept for their older gang {older}"
    return Cause(reason=OVER_USER_LIMIT, message=message)


def _users_drainer(session: Session, gang: Demand) -> Key | None:
    """One that would be over that limit, and so lose the nodes that it drains, if this gang started."""
    queue, tree = gang.spec.queue, session.tree
    for other in (each.gang for each in session.drains) if tree.user_capability else ():
        if (other.user, other.spec.queue) != (gang.user, queue) or not _is_overdue(session, other):
            continue
        limits = (each for each in session.headroom(gang) if each.reason == OVER_USER_LIMIT)
        if any(0 < gang.total[each.resource] > each.amount - other.total[each.resource] for each in limits):
            return other.key
        counts = ((name, spec.per_user and spec.per_user.max_running) for name, spec in tree.lineage(queue))
        if any(most and session.users.used(name, gang.user)[GANGS] + 2 > most for name, most in counts):
            return other.key
    return None


def behind_earmark(session: Session, gang: Demand) -> Cause | None:
    """Whether a gang ahead has first claim on a capability that this one would use in its flavor."""
    causes = (_behind(session, gang, queue, queue, "") for queue in session.tree.paths[gang.spec.queue])
    return next(filter(None, causes), None)


def behind_unpreemptible(session: Session, gang: Demand) -> Cause | None:
    """Likewise for its queue's share, which limits only the gangs that are not preemptible."""
    if gang.spec.preemptible:
        return None
    return _behind(session, gang, _of_unpreemptible(gang), gang.spec.queue, " for gangs that are not preemptible")


def _behind(session: Session, gang: Demand, scope: str, queue: str, for_whom: str) -> Cause | None:
    for resource, first in session.earmarked.get(scope, {}).items():
        if gang.total[resource]:
            whom = shown_to(gang.key.namespace, first)
            message = f"{whom} is ahead of it, and gets the next {resource} that the queue {queue} may use{for_whom}"
            return Cause(reason="BehindInQueue", message=message)
    return None


def _of_unpreemptible(gang: Demand) -> str:
    return f"unpreemptible {gang.spec.queue}"


def _is_overdue(session: Session, gang: Demand) -> bool:
    return overdue_at(gang, session.tree.specs[gang.spec.queue]) <= session.now
