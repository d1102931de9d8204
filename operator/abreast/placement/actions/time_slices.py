"""Finds the gangs whose time slice is over, and that have had more time than a waiting gang of their queue."""

from datetime import timedelta

from abreast.placement.calendar import can_make_way
from abreast.placement.demand import Demand
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session


def yielding_to(session: Session, gang: Demand) -> list[AdmittedGang]:
    queue = session.tree.specs.get(gang.spec.queue)
    if queue is None or not (seconds := queue.time_slice_seconds):
        return []
    # A gang that starts from now on yields no sooner than that.
    found, next_due = [], session.now + timedelta(seconds=seconds)
    for each in session.usage.by_queue.get(gang.spec.queue, {}).values():
        if each.running_since and each.members and each.priority == gang.priority and can_make_way(each):
            due = each.running_since + timedelta(seconds=max(seconds, gang.ran_seconds - each.ran_seconds + 1))
            if due <= session.now:
                found.append(each)
            else:
                next_due = min(next_due, due)
    session.deadlines.append(next_due)
    return found
