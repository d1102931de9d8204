"""Tells when a limit will have room for the gang that has earmarked it, so that short gangs can backfill until then."""

from collections import Counter
from collections.abc import Iterator

from abreast.api.objects import Key
from abreast.api.podgroup import PodGroupSpec
from abreast.placement.actions import victims
from abreast.placement.demand import Demand
from abreast.placement.earmarks import Earmark, LimitKind
from abreast.placement.session import Session


def backfillable_earmarks(session: Session, gang: Demand) -> list[Earmark]:
    """Those of a capability whose gang can't start before this one has reached its time limit and stopped."""
    if gang.firm or not (session.earmarks.gangs and gang.limit):
        return []
    marks = session.earmarks.of(LimitKind.CAPABILITY, session.tree.paths.get(gang.spec.queue, ()))
    ends = session.now.timestamp() + gang.seconds_to_leave
    return [each for each in marks if ends <= needed_at(session, each.gang)]


def needed_at(session: Session, key: Key) -> float:
    """A timestamp: the soonest that a gang that earmarks is expected to start."""
    drains = (each.needed_at for each in session.drains if each.gang.key == key)
    return max(drains, default=0) or has_room_at(session, key)


def has_room_at(session: Session, key: Key) -> float:
    """A timestamp: when enough has ended by the time limits, or else all that is known to end. 0 if it lacks none."""
    if (short := session.earmarks.shortfalls.get(key)) is None:
        return 0

    def work_out() -> float:
        lacking, at = short.amount, 0.0
        for end, freed in sorted(_endings(session, short.mark)):
            if lacking > 0 and freed:
                lacking, at = lacking - freed, end
        return at

    return session.once("has room at", short, work_out)


def _endings(session: Session, mark: Earmark) -> Iterator[tuple[float, int]]:
    """When each gang under the limit gives up how much of it."""
    tree, usage, now = session.tree, session.usage, session.now.timestamp()

    def counts(spec: PodGroupSpec) -> bool:
        is_under = mark.queue in tree.paths.get(spec.queue, ())
        return is_under and not (mark.kind is LimitKind.UNPREEMPTIBLE and spec.preemptible)

    going = Counter[Key]()
    for unit in victims.leaving(session):
        if unit.admitted and counts(unit.admitted.spec):
            going[unit.admitted.key] += unit.charged(session)[mark.what]
    yield now, going.total()
    for queue in usage.by_queue if tree.children[mark.queue] else [mark.queue]:
        for key, each in usage.by_queue.get(queue, {}).items():
            if each.ends_at and counts(each.spec):
                yield each.ends_at.timestamp() + each.stop_seconds, max(usage.charges[key][mark.what] - going[key], 0)
    for gang, nodes in session.starting:
        if counts(gang.spec):
            yield now + gang.seconds_to_leave, session.scopes.charged(gang.slots(nodes))[mark.what]
