"""Finds the gangs whose time slice is over, and that have had more time than a waiting gang of their queue."""

from collections.abc import Hashable
from datetime import datetime, timedelta

from abreast.placement.calendar import can_make_way
from abreast.placement.demand import Demand
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session

_BRIEFLY = 1 / 4  # of a slice


def yielding_to(session: Session, gang: Demand) -> list[AdmittedGang]:
    queue = session.tree.specs.get(gang.spec.queue)
    if queue is None or not (seconds := queue.time_slice_seconds):
        return []
    starts = session.usage.last_starts.get(gang.spec.queue, {}).values()
    busy_until = max(starts, default=session.now) + timedelta(seconds=seconds * _BRIEFLY)
    # A gang that starts from now on yields no sooner than that.
    found, next_due = [], session.now + timedelta(seconds=seconds)
    for each in session.usage.by_queue.get(gang.spec.queue, {}).values():
        if each.running_since and each.members and each.priority == gang.priority and can_make_way(each):
            due = each.running_since + timedelta(seconds=max(seconds, gang.ran_seconds - each.ran_seconds + 1))
            due = max(due, min(busy_until, _worth_a_stop_at(gang, each, seconds)))
            if due <= session.now:
                found.append(each)
            else:
                next_due = min(next_due, due)
    session.deadlines.append(next_due)
    return found


def standing(session: Session, gang: Demand) -> Hashable:
    """Equal for gangs to which the same gangs yield now."""
    seconds, waited = session.tree.specs[gang.spec.queue].time_slice_seconds, (session.now - gang.since).total_seconds()
    return gang.ran_seconds, gang.since if gang.ran_seconds else waited >= seconds * _BRIEFLY


def _worth_a_stop_at(gang: Demand, running: AdmittedGang, seconds: int) -> datetime:
    """Each stop loses work, and in a queue whose gangs come and go, room soon frees up without one.

    So there a gang first waits briefly. One that has had a slice must have waited much longer than its victim has, or
    long gangs would keep stopping each other.
    """
    wait = seconds * _BRIEFLY if gang.ran_seconds < seconds else 2 * (running.waited_seconds + seconds)
    return gang.since + timedelta(seconds=gang.ran_seconds + wait)
