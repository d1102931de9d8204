"""Takes room back from running gangs that may no longer have it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.gang.reservation import total_of
from abreast.placement.actions.victims import Allowance, Unit
from abreast.placement.bounds import broken_bound
from abreast.placement.queues.tenancy import Holder
from abreast.placement.session import Session

REVOKED = "Revoked"
_CHECKED_FOR = timedelta(minutes=1)  # later, a mismatch is more likely an edit, which must stop nothing


def to_revoke(session: Session) -> tuple[dict[Key, Cause], list[tuple[Pod, Cause]]]:
    """The gangs to stop, and the pods to evict because they have no gang any more."""
    gangs, pods = {}, list[tuple[Pod, Cause]]()
    for holder, cause in (*_window_closed(session), *_resized(session), *_misplaced(session)):
        if holder.is_orphaned:
            pods += [(pod, cause) for pod in holder.members]
        else:
            gangs[holder.key] = cause
    return gangs, pods


def _window_closed(session: Session) -> Iterator[tuple[Holder, Cause]]:
    """One gang at a time."""
    holders, table = session.tenancy.revocable.values(), session.nodes
    for holder in () if any(each.stop == REVOKED for each in holders) else _stoppable(session, holders):
        nodes = (table.nodes[table.rows[pod.site]] for pod in holder.members if pod.site in table.rows)
        if closed := {node.labels.get(names.REVOCABLE_LABEL) for node in nodes} - {None, *session.open_zones}:
            message = f"the window of the revocable zone {min(map(str, closed))} has closed"
            yield holder, Cause(reason=REVOKED, message=message)
            return


def _resized(session: Session) -> Iterator[tuple[Holder, Cause]]:
    """A pod can grow in place, past its queue's capability. As few such gangs go as bring the queue back within it."""
    tree, holders = session.tree, session.tenancy.deviating.values()
    freed: Counter[tuple[str, str]] = Counter()

    lapsing: Counter[tuple[str, str]] = Counter()  # a record still has the size from before

    def by_queue(holder: Holder, total: Counter[str]) -> dict[tuple[str, str], int]:
        return {(queue, name): n for queue in tree.paths.get(holder.spec.queue, ()) for name, n in total.items()}

    def let_go(holder: Holder) -> None:
        freed.update(by_queue(holder, total_of(holder.rooms - holder.lapsing)))

    for holder in holders:
        lapsing.update(by_queue(holder, total_of(holder.lapsing)))
        if not holder.running_since:
            let_go(holder)
    for holder in _stoppable(session, holders):
        limits = ((queue, name) for queue in tree.paths.get(holder.spec.queue, ()) for name in sorted(holder.grown))
        for queue, name in limits:
            most, used = tree.capability[queue].get(name), session.shares.shown(queue)[name] - lapsing[queue, name]
            if most is not None and used - freed[queue, name] > most + session.shares.rounding(queue, name, {}):
                figures = f"{format_amount(name, used)} {name}, over its capability of {format_amount(name, most)}"
                yield holder, Cause(reason="Resized", message=f"it was resized, and the queue {queue} uses {figures}")
                let_go(holder)
                break


def _misplaced(session: Session) -> Iterator[tuple[Holder, Cause]]:
    for holder in _stoppable(session, (each for each in session.tenancy.deviating.values() if each.unchecked)):
        is_new = holder.running_since and session.now < holder.running_since + _CHECKED_FOR
        if is_new and (why := broken_bound(holder.members, holder.spec, session.tree, session.nodes)):
            yield holder, Cause(reason="Misplaced", message=why)


def _stoppable(session: Session, holders: Iterable[Holder]) -> Iterator[Holder]:
    """The lowest priority first, and then the latest start."""
    running = [(each.priority, -each.running_since.timestamp(), each.key) for each in holders if each.running_since]
    for *_, key in sorted(running):
        holder = session.tenancy.holders[key]
        whole = Unit(holder.members, holder.rooms, holder, is_core=True)
        if holder.members and holder.stoppable and not Allowance(session).objection(whole):
            yield holder
