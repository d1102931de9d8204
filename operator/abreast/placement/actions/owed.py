"""Quick answers about what a queue could reclaim, so that victims are sought only where some may be found."""

from collections.abc import Collection, Iterable
from functools import cached_property

from abreast.api.podgroup import MAX_MEMBERS
from abreast.api.quantity import Amounts, is_bytes
from abreast.api.scope import flavor_scope, is_by_selector, resource_of, scope_of
from abreast.placement.actions import victims
from abreast.placement.actions.victim_charges import uncharged
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.session import Session


def _unprotected(session: Session) -> list[str]:
    """The queues whose gangs no share may protect: they were deleted or have children, or a budget is spent."""
    tree, spent = session.tree, session.inputs.history.spent_at

    def is_unprotected(queue: str) -> bool:
        path = tree.paths.get(queue)
        return not path or bool(tree.children[queue] or (spent and not spent.keys().isdisjoint(path)))

    return session.once("unprotected", session, lambda: list(filter(is_unprotected, session.usage.by_queue)))


def unprotected_gangs(session: Session) -> list[AdmittedGang]:
    """The gangs that even a queue which is owed nothing may evict, those in lent room included."""
    gangs = [each for queue in _unprotected(session) for each in session.usage.by_queue[queue].values()]
    return gangs + _in_lent_room(session)


def _in_lent_room(session: Session) -> list[AdmittedGang]:
    return [each for lender in session.later_lenders for each in session.usage.borrowers_of(lender)]


def borrowers_of(session: Session, names: Collection[str]) -> list[str]:
    """The queues that may have to give back some of these resources."""
    allocated, deserved, unprotected = session.shares.allocated, session.shares.deserved, _unprotected(session)
    return [
        queue
        for queue in (session.usage.by_queue if names else unprotected)
        if queue in unprotected or any(allocated[queue][name] > deserved[queue].get(name, 0) for name in names)
    ]


class Owed:
    """What queues are owed, apart from the room of `unprotected_gangs`.

    Its answers hold until a gang starts. A yes may be wrong, and a no never is.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._may_reclaim = "reclaim" in session.settings.actions and len(session.tree.paths) > 1
        self._margins: dict[str, dict[str, float]] = {}

    def anything(self, queue: str) -> bool:
        return self._may_reclaim and bool(self._margins_of(queue))

    def covers(self, queue: str, total: Amounts, flavors: Iterable[str]) -> bool:
        """Whether this much more in these flavors leaves the queue within its share of a borrowed resource."""
        if not self._may_reclaim:
            return False
        scopes, owed = {"", *map(flavor_scope, flavors)}, dict[str, float]()
        for name, margin in self._margins_of(queue).items():
            if scope_of(name) in scopes:
                owed[resource_of(name)] = owed.get(resource_of(name), 0) + margin
        return any(amount <= owed.get(name, 0) for name, amount in total)

    def _margins_of(self, queue: str) -> dict[str, float]:
        """How far the queue is under its share of each borrowed resource, once loans and what is leaving have gone."""
        if queue not in self._margins:
            shares, leaving = self._session.shares, self._leaving.get(queue, {})
            margins = (
                (name, shares.deserved[queue].get(name, 0) - shares.allocated[queue][name] + leaving.get(name, 0))
                for name in shares.measures(queue, self._borrowed)
            )
            # The slack is for requests that are rounded up to whole bytes.
            slack = shares.allocated[queue]["pods"] + MAX_MEMBERS
            self._margins[queue] = {
                name: margin + slack * is_bytes(resource_of(name)) for name, margin in margins if margin >= 1
            }
        return self._margins[queue]

    @cached_property
    def _borrowed(self) -> list[str]:
        """Each resource of which some queue has more than its share, in total and in every flavor."""
        shares, unprotected = self._session.shares, _unprotected(self._session)
        borrowed = (
            shares.borrowed_by(self._session.usage.by_queue.keys() - unprotected) if unprotected else shares.borrowed
        )
        resources = set(map(resource_of, borrowed))
        return [name for name in shares.capacity if resource_of(name) in resources and not is_by_selector(name)]

    @cached_property
    def _leaving(self) -> dict[str, dict[str, int]]:
        session = self._session
        gone = [each for each in victims.leaving(session) if each.admitted]
        gone += (victims.Candidate([], each.slots, each, is_core=True) for each in _in_lent_room(session))
        queues, allocated = {each.admitted.spec.queue for each in gone if each.admitted}, session.shares.allocated
        with uncharged(session, gone):
            after = {queue: allocated[queue].copy() for queue in queues}
        return {queue: allocated[queue] - after[queue] for queue in queues}
