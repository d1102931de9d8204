"""Gives a waiting gang first claim on what a limit leaves, which a stream of small gangs could keep in use for ever."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abreast.api.podgroup import Cause
from abreast.api.tenants import shown_to
from abreast.placement.actions import beside_services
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


def earmark(session: Session, gang: Demand, short: Headroom) -> QueueLimit | None:
    """Returns `None` if no queue has the limit, or if the gang would keep others waiting in vain."""
    own, name = gang.spec.queue, short.resource
    kind, queue, amount = LimitKind.CAPABILITY, short.queue, short.amount
    if short.reason == GUARANTEED:
        amount, queue = session.shares.tightest_capability(own, name, gang.appetite)
    elif short.reason == OVER_DESERVED:
        kind, queue = LimitKind.UNPREEMPTIBLE, own
    if not (queue and _could_start(session, gang)):
        return None
    session.earmarks.add(mark := Earmark(gang.key, own, kind, queue, name), gang)
    return QueueLimit(mark, gang.total[name] - amount)


def keep_earmark(session: Session, ways: Sequence[Demand]) -> None:
    """For a gang whose limit has room by now, but that still lacks nodes. `ways` are the flavors that it waits in."""
    for gang, mark in ((way, each) for way in ways for each in session.earmarks.before.get(way.key, ())):
        is_valid = mark.gang_queue == gang.spec.queue and mark.queue in session.tree.paths[gang.spec.queue]
        is_wanted = mark.kind is LimitKind.USER or (mark.kind is LimitKind.CAPABILITY and gang.total[mark.what])
        if is_valid and is_wanted and _could_start(session, gang):
            session.earmarks.add(mark, gang)
            return


def _could_start(session: Session, gang: Demand) -> bool:
    if not beside_services.is_within_limits(session, gang):
        return False
    return bool(session.inputs.most_requests) or beside_services.has_nodes(session, gang)


def behind_earmark(session: Session, gang: Demand) -> Cause | None:
    """Whether a gang ahead has first claim on a capability that this one would use in its flavor."""
    over = (mark for mark, left in _left_of_capabilities(session, gang) if gang.total[mark.what] > left)
    return next((_behind(gang, mark) for mark in over), None)


def limits_for_surplus(session: Session, gang: Demand) -> Iterator[tuple[str, int]]:
    """Members beyond the minimum take nothing that is earmarked either."""
    left = [(mark.what, int(amount)) for mark, amount in _left_of_capabilities(session, gang)]
    for other in _overdue_of_user(session, gang) if session.tree.user_capability else ():
        for queue in set(session.tree.paths[gang.spec.queue]).intersection(session.tree.paths[other.spec.queue]):
            used, limits = session.users.used(queue, gang.user), session.tree.user_capability.get(queue, {})
            left += ((name, most - used[name] - other.total[name]) for name, most in limits.items())
    return ((name, max(amount, gang.total[name])) for name, amount in left)


def _left_of_capabilities(session: Session, gang: Demand) -> Iterator[tuple[Earmark, float]]:
    own = gang.spec.queue
    for mark in session.earmarks.of(LimitKind.CAPABILITY, session.tree.paths[own]):
        shared = session.tree.common_ancestor(own, mark.gang_queue)
        # What is guaranteed to its own branch, the other gang could never have.
        yield (
            mark,
            session.shares.unused_guarantee(own, mark.what, gang.total, below=shared) + left_beside(session, mark),
        )


def left_beside(session: Session, mark: Earmark) -> float:
    """How much of a capability others may take, and still leave enough for the gang that has earmarked it."""
    gang = session.earmarks.gangs[mark.gang]
    left, _ = session.shares.tightest_capability(mark.gang_queue, mark.what, gang.appetite)
    return max(left - gang.total[mark.what], 0)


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
    for queue in _over_user_limit(session, gang) if _is_overdue(session, gang) else ():
        is_taken = any(each.what == gang.user for each in session.earmarks.of(LimitKind.USER, [queue]))
        if not is_taken and _could_start(session, gang):
            session.earmarks.add(Earmark(gang.key, gang.spec.queue, LimitKind.USER, queue, gang.user), gang)


def behind_own_user(session: Session, gang: Demand) -> Cause | None:
    """Whether an overdue gang of its user needs what their limit has left."""
    firsts = (each for each in _overdue_of_user(session, gang) if any(_over_user_limit(session, gang, each)))
    if not session.tree.user_capability or (first := next(firsts, None)) is None:
        return None
    older = shown_to(gang.key.namespace, first.key)
    message = f"its user is near the queue's perUser limit, and what is left is kept for their older gang {older}"
    return Cause(reason=OVER_USER_LIMIT, message=message)


def _overdue_of_user(session: Session, gang: Demand) -> Iterator[Demand]:
    """Its user's other gangs that drain or earmark. They would lose that if they were over the user's limit again."""
    for other in (*(each.gang for each in session.drains), *session.earmarks.gangs.values()):
        if other.user == gang.user and other.key != gang.key and _is_overdue(session, other):
            yield other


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
