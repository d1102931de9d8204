"""Gives a waiting gang first claim on what a limit leaves, which a stream of small gangs could keep in use for ever."""

from collections.abc import Iterator
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.tenants import shown_to
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark, LimitKind
from abreast.placement.framework.queue_limits import OVER_USER_LIMIT
from abreast.placement.policy import GUARANTEED, OVER_DESERVED, Headroom
from abreast.placement.queues.time_order import overdue_at
from abreast.placement.queues.usage import GANGS, AdmittedGang
from abreast.placement.session import Session


class QueueLimit(NamedTuple):
    """A limit that a gang is short of."""

    mark: Earmark
    lacking: float

    def counts(self, session: Session, admitted: AdmittedGang) -> bool:
        is_under = self.mark.queue in session.tree.paths.get(admitted.spec.queue, ())
        return is_under and not (self.mark.kind is LimitKind.UNPREEMPTIBLE and admitted.spec.preemptible)

    def has_room_at(self, session: Session) -> float:
        """A timestamp: when enough has ended by the time limits, or else all that is known to end."""
        usage, lacking, at = session.usage, self.lacking, 0.0
        gangs = (each for each in usage.admitted_gangs.values() if self.counts(session, each))
        for end, key in sorted((g.ends_at.timestamp() + g.stop_seconds, g.key) for g in gangs if g.ends_at):
            if lacking > 0 and (freed := usage.charges[key][self.mark.what]):
                lacking, at = lacking - freed, end
        return at


def worth_earmarking(session: Session, gang: Demand, short: Headroom) -> QueueLimit | None:
    """Returns `None` if no queue has the limit, or services leave too little of it. It would block others in vain."""
    tree, own, name = session.tree, gang.spec.queue, short.resource
    kind, queue, most, amount = LimitKind.CAPABILITY, short.queue, short.ever, short.amount
    if short.reason == GUARANTEED:
        queue = session.shares.limiting_queue(own, name)
        most = tree.capability[queue][name] - tree.guaranteed_to_others(own, name, below=queue)
        amount = session.shares.guarantee_headroom_in_queues(own, name)
    elif short.reason == OVER_DESERVED:
        kind, queue, most = LimitKind.UNPREEMPTIBLE, own, short.when_empty
    limit, usage = QueueLimit(Earmark(gang.key, own, kind, queue, name), gang.total[name] - amount), session.usage
    lasting = sum(usage.charges[key][name] for key, each in usage.lasting.items() if limit.counts(session, each))
    return limit if queue and lasting + gang.total[name] <= most else None


def behind_earmark(session: Session, gang: Demand) -> Cause | None:
    """Whether a gang ahead has first claim on a capability that this one would use in its flavor."""
    own = gang.spec.queue
    for mark in session.earmarks.of(LimitKind.CAPABILITY, session.tree.paths[own]):
        shared = session.tree.common_ancestor(own, mark.gang_queue)
        # What is guaranteed to its own branch, the other gang could never have.
        if gang.total[mark.what] > session.shares.unused_guarantee(own, mark.what, below=shared):
            return _behind(gang, mark)
    return None


def behind_unpreemptible(session: Session, gang: Demand) -> Cause | None:
    marks = () if gang.spec.preemptible else session.earmarks.of(LimitKind.UNPREEMPTIBLE, [gang.spec.queue])
    return next((_behind(gang, mark) for mark in marks if gang.total[mark.what]), None)


def _behind(gang: Demand, mark: Earmark) -> Cause:
    whom = shown_to(gang.key.namespace, mark.gang)
    message = f"{whom} is ahead of it, and gets the next {mark.what} that the queue {mark.queue} may use"
    message += " for gangs that are not preemptible" * (mark.kind is LimitKind.UNPREEMPTIBLE)
    return Cause(reason="BehindInQueue", message=message)


def earmark_for_user(session: Session, gang: Demand) -> None:
    """For a gang whose user is at a limit. Until it is overdue, that user's other gangs go on."""
    if not (_is_overdue(session, gang) and _do_services_leave_enough(session, gang)):
        return
    for queue in _over_user_limit(session, gang):
        if not any(each.what == gang.user for each in session.earmarks.of(LimitKind.USER, [queue])):
            session.earmarks.add(Earmark(gang.key, gang.spec.queue, LimitKind.USER, queue, gang.user))


def _do_services_leave_enough(session: Session, gang: Demand) -> bool:
    """Of its user's limits. If not, the gang would keep that user's others waiting in vain."""
    tree, usage = session.tree, session.usage
    services = [each for each in usage.lasting.values() if each.user == gang.user]
    for queue in tree.paths[gang.spec.queue] if services else ():
        charges = [usage.charges[each.key] for each in services if queue in tree.paths.get(each.spec.queue, ())]
        for name, most in tree.user_capability.get(queue, {}).items():
            if gang.total[name] > max(most - sum(each[name] for each in charges), 0):
                return False
    return True


def behind_own_user(session: Session, gang: Demand) -> Cause | None:
    """Whether an overdue gang of its user needs what their limit has left."""
    if not session.tree.user_capability or (first := next(_users_first(session, gang), None)) is None:
        return None
    older = shown_to(gang.key.namespace, first)
    message = f"its user is near the queue's perUser limit, and what is left is kept for their older gang {older}"
    return Cause(reason=OVER_USER_LIMIT, message=message)


def _users_first(session: Session, gang: Demand) -> Iterator[Key]:
    marks = session.earmarks.of(LimitKind.USER, session.tree.paths[gang.spec.queue])
    yield from (each.gang for each in marks if each.what == gang.user)
    # One that drains would be barred if this gang started, and so lose its nodes.
    for other in (each.gang for each in session.drains if each.gang.user == gang.user):
        if _is_overdue(session, other) and any(_over_user_limit(session, gang, other)):
            yield other.key


def _over_user_limit(session: Session, gang: Demand, *others: Demand) -> Iterator[str]:
    """The queues that all these gangs are under, and whose limit for their user they would exceed together."""
    tree = session.tree
    for queue, spec in tree.lineage(gang.spec.queue):
        if spec.per_user and all(queue in tree.paths[each.spec.queue] for each in others):
            used = sum((each.total for each in others), session.users.used(queue, gang.user))
            limits = tree.user_capability.get(queue, {}).items()
            is_over = any(gang.total[name] > max(most - used[name], 0) for name, most in limits)
            if is_over or 0 < (spec.per_user.max_running or 0) <= used[GANGS] + len(others):
                yield queue


def _is_overdue(session: Session, gang: Demand) -> bool:
    return overdue_at(gang, session.tree.specs[gang.spec.queue]) <= session.now
