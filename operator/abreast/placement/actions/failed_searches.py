"""Remembers which searches for victims have failed, so that none is repeated until one of its inputs changes."""

from collections.abc import Hashable, Iterator
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.session import Session

_MOST_FAILURES = 7  # one for each search that a gang's turn can make


class _Failure(NamedTuple):
    budget: str | None  # the PodDisruptionBudget that defeated the search
    until: datetime | None  # when a plugin or a policy may answer otherwise


class SearchInputs:
    def __init__(self, session: Session, gang: Demand, kind: str, units: list[Candidate], is_reclaim: bool) -> None:
        """`units` are the candidates, and what is leaving anyway."""
        self._session, self._gang, self._events = session, gang, session.hints.wakes_on(gang)
        self._signature = None if ClusterEvent.POD in self._events else session.signatures.of(gang)
        whose = self._signature or (gang.key, *(each.flavor for each in gang.shapes))
        self._failures: dict[int, _Failure] = session.remembered.setdefault((kind, whose), {})
        self._units, self._is_reclaim = units, is_reclaim

    def has_failed_before(self) -> bool:
        session, known = self._session, self._failures.pop(self._key, None) if self._failures else None
        if known is None or (known.until and known.until <= session.now):
            return False
        self._failures[self._key], session.blocking_budget = known, known.budget or session.blocking_budget
        return True

    def note_failure(self) -> None:
        if len(self._failures) >= _MOST_FAILURES:
            del self._failures[next(iter(self._failures))]
        session = self._session
        self._failures[self._key] = _Failure(session.blocking_budget, session.hints.retry_at(self._gang, session.now))

    @cached_property
    def _key(self) -> int:
        """A search leaves all of this as it was, and one that succeeds at once needs none of it."""
        session, gang, units, is_reclaim = self._session, self._gang, self._units, self._is_reclaim
        pods = tuple(unit.keys.fingerprint for unit in units)
        nominees = tuple((each.pod.uid, each.node) for each in session.snapshot.residents.tagged("nominated"))
        budgets = tuple((each.uid, each.selector, each.allowed, each.frees_unready) for each in session.inputs.budgets)
        division = is_reclaim and session.once("division", session, self._division)
        shares = repr(session.headroom(gang)), session.earmarks.amounts_kept_from(gang), division
        ties = None if self._signature else self._ties()
        used = session.snapshot.used.tobytes()
        reader = bool(budgets) and gang.key.namespace  # a failure may name a budget
        access = session.signatures.of_node_access(gang)
        return hash((used, reader, access, pods, nominees, budgets, shares, ties, *self._declared_inputs()))

    def _division(self) -> int:
        deserved, spent = self._session.shares.deserved, self._session.inputs.history.spent_at
        return hash((*(tuple(each.values()) for each in deserved.values()), *spent.items()))

    def _declared_inputs(self) -> Iterator[Hashable]:
        """The further inputs that the plugins' and policies' hints name."""
        session, snapshot = self._session, self._session.snapshot
        if ClusterEvent.STORAGE in self._events:
            yield snapshot.memo("storage versions", snapshot.storage.fingerprint)
        if ClusterEvent.DEVICE in self._events:
            yield snapshot.devices.version
        if ClusterEvent.NAMESPACE in self._events:
            yield snapshot.memo("namespace labels", lambda: hash(repr(snapshot.namespaces)))
        if ClusterEvent.DEMAND in self._events:
            yield repr(sorted((queue, sorted(total.items())) for queue, total in session.shares.pending.items()))

    def _ties(self) -> Hashable:
        """The inputs that must be added to the fingerprint when the gang has no signature."""
        snapshot, gang = self._session.snapshot, self._gang
        own = tuple((pod.uid, pod.version) for pod in (*gang.members, *gang.placed, *gang.stand_ins))
        return own, snapshot.residents.fingerprint, repr((gang.spec, gang.minimum, gang.avoid, gang.firm))
