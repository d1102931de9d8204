"""Gives a waiting gang first claim on what a limit leaves, which a stream of small gangs could keep in use for ever."""

from collections.abc import Iterator
from operator import itemgetter

from abreast.api.podgroup import Cause
from abreast.api.tenants import shown_to
from abreast.placement.actions import beside_services, victims
from abreast.placement.actions.victim_charges import uncharged
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark, LimitKind, Shortfall
from abreast.placement.framework.queue_limits import OVER_USER_LIMIT
from abreast.placement.policy import BEHIND, GUARANTEED, OVER_DESERVED, Headroom
from abreast.placement.queues.time_order import overdue_at
from abreast.placement.queues.usage import GANGS
from abreast.placement.session import Session


def earmark(session: Session, gang: Demand, short: Headroom) -> bool:
    """Returns false if no queue has the limit, or if the gang would keep others waiting in vain."""
    own, name = gang.spec.queue, short.resource
    kind, queue, amount = LimitKind.CAPABILITY, short.queue, short.amount
    if short.reason == GUARANTEED:
        queue, amount = min(session.shares.left_under_capabilities(own, name, gang.total).items(), key=itemgetter(1))
    elif short.reason == OVER_DESERVED:
        kind, queue = LimitKind.UNPREEMPTIBLE, own
    elif queue in session.tree.paths[own]:  # it lacks what is guaranteed to others under that capability too
        left = session.shares.left_under_capabilities(own, name, gang.total)[queue]
        amount = min(amount, left + session.shares.rounding(queue, name, gang.total))
    if not (queue and _could_start(session, gang)):
        return False
    _add(session, mark := Earmark(gang.key, own, kind, queue, name), gang)
    session.earmarks.shortfalls[gang.key] = Shortfall(mark, gang.total[name] - amount)
    return True


def keep_earmarks(session: Session, gang: Demand) -> None:
    """For a gang whose limits have room by now, but that still lacks nodes."""
    tree, own = session.tree, gang.spec.queue
    for mark in session.earmarks.before.get(gang.key, ()):
        if mark.gang_queue != own or mark.queue not in tree.paths[own]:
            continue
        is_capability = mark.kind is LimitKind.CAPABILITY and mark.what in tree.capability[mark.queue]
        is_users = mark.kind is LimitKind.USER and mark.queue in tree.user_capability
        if (is_users or (is_capability and gang.total[mark.what])) and _could_start(session, gang):
            _add(session, mark, gang)


def _add(session: Session, mark: Earmark, gang: Demand) -> None:
    """It keeps what is about to be given up too, or later gangs would reserve that as each gang ends."""
    paths, leaving = session.tree.paths, _leaving_their_queues(session)
    under = [each for each in leaving if each.admitted and mark.queue in paths.get(each.admitted.spec.queue, ())]
    with uncharged(session, under):
        session.earmarks.add(mark, gang)


def recall_for(session: Session, gang: Demand) -> None:
    with uncharged(session, _leaving_their_queues(session) if session.earmarks.before else ()):
        session.earmarks.recall_for(gang)


def recall_higher_for(session: Session, gang: Demand) -> None:
    """For a preemptor whose victims are on their way. It leaves other room to a higher priority of its queue."""
    if not (session.earmarks.before and gang.preemption and victims.is_any_charged(session, gang.preemption)):
        return
    own = (each for each in session.inputs.active if each.spec.queue == gang.spec.queue)
    with uncharged(session, _leaving_their_queues(session)):
        session.earmarks.recall_for(gang, {each.key for each in own if each.priority > gang.priority})


def still_kept(session: Session) -> dict[Earmark, float]:
    with uncharged(session, _leaving_their_queues(session) if session.earmarks.gangs else ()):
        return session.earmarks.still_kept()


def _leaving_their_queues(session: Session) -> list[victims.Candidate]:
    return [each for each in victims.leaving(session) if not (each.admitted and each.admitted.key in session.moving)]


def _could_start(session: Session, gang: Demand) -> bool:
    if not beside_services.is_within_limits(session, gang):
        return False
    return bool(session.inputs.most_requests) or beside_services.has_nodes(session, gang)


def behind_earmark(session: Session, gang: Demand) -> Cause | None:
    """Whether a gang ahead has first claim on a capability that this one would use in its flavor."""
    limits = session.earmarks.limits_on(gang)
    return next((_behind(gang, mark) for mark, left in limits if gang.total[mark.what] > left), None)


def limits_for_surplus(session: Session, gang: Demand) -> Iterator[tuple[str, int]]:
    """Members beyond the minimum take nothing that is earmarked either."""
    left = [(mark.what, int(amount)) for mark, amount in session.earmarks.limits_on(gang)]
    for queue, name, amount in _left_to_user(session, gang):
        rivals = (each for each in _keeping_of_user(session, gang, queue) if is_overdue(session, each))
        left += ((name, amount - each.total[name]) for each in rivals if name != GANGS)
    return ((name, max(amount, gang.total[name])) for name, amount in left)


def behind_unpreemptible(session: Session, gang: Demand) -> Cause | None:
    marks = () if gang.spec.preemptible else session.earmarks.of(LimitKind.UNPREEMPTIBLE, [gang.spec.queue])
    return next((_behind(gang, mark) for mark in marks if gang.total[mark.what]), None)


def _behind(gang: Demand, mark: Earmark) -> Cause:
    whom = shown_to(gang.key.namespace, mark.gang)
    message = f"{whom} is ahead of it, and gets the next {mark.what} that the queue {mark.queue} may use"
    message += " for gangs that are not preemptible" * (mark.kind is LimitKind.UNPREEMPTIBLE)
    return Cause(reason=BEHIND, message=message)


def earmark_for_user(session: Session, gang: Demand) -> None:
    """For a gang whose user is at a limit. Until it is overdue, that user's other gangs go on."""
    for queue, name, left in _left_to_user(session, gang) if is_overdue(session, gang) else ():
        is_taken = any(each.what == gang.user for each in session.earmarks.of(LimitKind.USER, [queue]))
        if _asked(gang, name) > max(left, 0) and not is_taken and _could_start(session, gang):
            session.earmarks.add(Earmark(gang.key, gang.spec.queue, LimitKind.USER, queue, gang.user), gang)


def behind_own_user(session: Session, gang: Demand) -> Cause | None:
    """Whether an overdue gang of its user, which drains or earmarks, needs what their limit has left."""
    for queue, name, left in _left_to_user(session, gang):
        for other in _keeping_of_user(session, gang, queue) if (asked := _asked(gang, name)) else ():
            if asked + _asked(other, name) > left and is_overdue(session, other):
                older = shown_to(gang.key.namespace, other.key)
                kept = f"what is left is kept for their older gang {older}"
                return Cause(reason=OVER_USER_LIMIT, message=f"its user is near the queue's perUser limit, and {kept}")
    return None


def _keeping_of_user(session: Session, gang: Demand, queue: str) -> list[Demand]:
    paths, keeping = session.tree.paths, (*(each.gang for each in session.drains), *session.earmarks.gangs.values())
    own = [each for each in keeping if each.user == gang.user and each.key != gang.key]
    return [each for each in own if queue in paths[each.spec.queue]]


def _left_to_user(session: Session, gang: Demand) -> Iterator[tuple[str, str, int]]:
    """For each `perUser` limit: its queue, its resource or `GANGS`, and what the gang's user has left of it."""
    tree = session.tree
    for queue, spec in tree.lineage(gang.spec.queue) if tree.user_capability else ():
        if spec.per_user:
            used, running = session.users.used(queue, gang.user), spec.per_user.max_running
            limits = tree.user_capability[queue] | ({GANGS: running} if running else {})
            yield from ((queue, name, most - used[name]) for name, most in limits.items())


def _asked(gang: Demand, name: str) -> int:
    return 1 if name == GANGS else gang.total[name]


def is_overdue(session: Session, gang: Demand) -> bool:
    return overdue_at(gang, session.tree.specs[gang.spec.queue]) <= session.now
