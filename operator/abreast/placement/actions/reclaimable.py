"""Tells which gangs of other queues a gang may reclaim its queue's share from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abreast.api.scope import flavor_scope, is_by_selector, resource_of, scoped
from abreast.placement.actions.victims import Candidate
from abreast.placement.demand import Demand
from abreast.placement.session import Session

_Debt = list[list[str]]
"""For each queue on the victim's branch, the amounts in which it is over its share. A victim must free one of each."""


class _Terms(NamedTuple):
    """What holds for all the gangs of one other queue."""

    account: str  # the queue that they are charged to
    ours: Sequence[str]  # the two branches of the tree, below the queue that they have in common
    theirs: Sequence[str]
    debts: list[tuple[str, _Debt]]  # each with its resource


class Reclaimable:
    """The victims that one gang may reclaim.

    A queue that was deleted, or that has children, deserves nothing for gangs of its own.
    """

    def __init__(self, session: Session, gang: Demand) -> None:
        self._session, self._gang, self._shares, self._tree = session, gang, session.shares, session.tree
        self._names: dict[str, list[str]] = {}  # by resource: its name in each of the gang's scopes
        for name in gang.total:
            self._names.setdefault(resource_of(name), []).append(name)
        self._resources = self._shares.contested({each: gang.total[each] for each in self._names})
        self._full = list(self._full_capabilities()) if self._tree.flavors else []
        self._backfills: dict[str, Counter[str]] = {}
        # These hold until a queue's usage changes.
        self._edition = self._shares.edition
        self._terms: dict[str, _Terms | None] = {}
        self._within: dict[tuple[str, str], bool] = {}

    def includes(self, unit: Candidate) -> bool:
        """Call with the earlier victims removed."""
        session, gang, shares, admitted = self._session, self._gang, self._shares, unit.admitted
        assert admitted
        if admitted.lenders and unit.why(session, gang) == "Borrowed":
            return True
        if (terms := self._terms_with(admitted.spec.queue)) is None:
            return False
        freed, (account, ours, theirs, debts) = unit.charged(session), terms
        spent = session.inputs.history.spent(self._tree, account, freed)
        is_beyond_budget = any(
            each.queue in theirs and each.has_lent_since(admitted.running_since) for each, _ in spent
        )
        frees_a_debt = any(
            freed[resource] and all(any(freed[name] for name in names) for names in debt) for resource, debt in debts
        )
        if not (is_beyond_budget or frees_a_debt):
            return False
        if not self._leaves_guarantees(freed, theirs):
            return False
        # Two queues can each be owed a different resource. So that they don't evict each other for ever, a gang that
        # itself reclaimed its capacity is evicted only if the result is fairer.
        if is_beyond_budget or not (theirs and admitted.reclaimed):
            return True
        return shares.share(ours[-1], gang.total) < shares.share_in(theirs[-1], gang.total)

    def still_includes(self, unit: Candidate) -> bool:
        """For a victim that was chosen a moment ago. The gang's own reservation may have moved the shares since."""
        assert unit.admitted
        if self.includes(unit):
            return True
        ours, theirs = self._tree.branches(self._gang.spec.queue, unit.admitted.spec.queue)
        freed = unit.charged(self._session)
        is_open = all(self._tree.specs[name].reclaimable and self._still_borrows(name, freed) for name in theirs)
        return bool(ours and theirs) and is_open and self._leaves_guarantees(freed, theirs)

    def _still_borrows(self, queue: str, freed: Counter[str]) -> bool:
        """As far as the stated shares tell that it was over then. No reservation moves those."""
        names = [name for each, name in self._gang.exceeded_shares if each == queue and freed[name]]
        stated, used = self._tree.stated[queue], self._shares.allocated[queue]
        return not names or any(used[name] > stated.get(name, 0) for name in names)

    def _leaves_guarantees(self, freed: Counter[str], theirs: Sequence[str]) -> bool:
        return not any(
            freed[resource] and self._shares.allocated[name][resource] - freed[resource] < floor
            for name in theirs
            for resource, floor in self._tree.guarantee[name].items()
        )

    def _full_capabilities(self) -> Iterator[tuple[str, str]]:
        """The ancestors whose capability over all flavors has too little left for the gang, each with the resource."""
        shares, own, total = self._shares, self._gang.spec.queue, self._gang.total
        for queue in self._tree.paths.get(own, ())[1:]:
            for name in self._tree.capability[queue].keys() & self._resources:
                left = self._tree.capability[queue][name] - shares.allocated[queue][name]
                if total[name] > min(left, shares.left_under_capabilities(own, name, total)[queue]):
                    yield queue, name

    def _terms_with(self, queue: str) -> _Terms | None:
        """Returns `None` if the queue owes nothing."""
        if self._edition != self._shares.edition:
            self._edition, self._terms, self._within = self._shares.edition, {}, {}
        if queue not in self._terms:
            self._terms[queue] = self._find_terms(queue)
        return self._terms[queue]

    def _find_terms(self, queue: str) -> _Terms | None:
        gang, tree, account = self._gang, self._tree, self._shares.charged_to(queue)
        is_former_parent = account == gang.spec.queue
        ours, theirs = tree.branches(gang.spec.queue, queue if is_former_parent else account)
        if not (ours and all(tree.specs[name].reclaimable for name in theirs)):
            return None
        bounded = () if is_former_parent else ours  # these must stay within their shares
        debts = [
            (resource, debt)
            for resource in self._resources
            if all(self._is_within(name, resource) for name in bounded)
            for debt in self._debts(resource, ours, theirs, bounded)
            if all(debt)
        ]
        return _Terms(account, ours, theirs, debts) if debts or self._session.inputs.history.spent_at else None

    def _debts(
        self, resource: str, ours: Sequence[str], theirs: Sequence[str], bounded: Sequence[str]
    ) -> Iterator[_Debt]:
        tree, shares, names = self._tree, self._shares, self._names[resource]

        def over(queue: str, names: list[str]) -> list[str]:
            return [name for name in names if shares.excess(queue, name) > self._backfilled(queue)[name]]

        # What the claimant states for some nodes counts even against a queue that is within its share of the total.
        stated = [name for name in names if name != resource and any(name in tree.stated[queue] for queue in ours)]
        in_flavors = [name for name in stated if not is_by_selector(name)]
        yield [over(queue, shares.measures(queue, names) + in_flavors) for queue in theirs]
        # Shares in flavors may add up to more than such a capability, so the queues under it share it as a total.
        if any(name == resource and each not in ours for each, name in self._full):
            total = self._gang.total
            is_covered = total[resource] <= shares.unused_guarantee(self._gang.spec.queue, resource, total)
            if is_covered:
                yield [over(queue, [resource]) for queue in theirs]
            elif all(shares.excess(queue, resource, total) <= 0 for queue in bounded):
                yield [self._not_stated(queue, resource) if over(queue, [resource]) else [] for queue in theirs]
        if not any(map(is_by_selector, names)):
            return
        is_by_weight = not any(resource_of(name) == resource for queue in theirs for name in tree.stated[queue])
        for name in filter(is_by_selector, names if is_by_weight else stated):
            if all(shares.excess(queue, name, self._gang.total) <= 0 for queue in bounded):
                yield [over(queue, [name]) for queue in theirs]

    def _backfilled(self, queue: str) -> Counter[str]:
        """What the queue uses of earmarks that the gang is behind. No other gang is evicted in those ones' place."""
        earmarks, usage, paths = self._session.earmarks, self._session.usage, self._tree.paths
        if queue not in self._backfills:
            total = self._backfills[queue] = Counter()
            for each in usage.backfillers.values():
                if queue in paths.get(each.spec.queue, ()) and earmarks.is_backfilled_by(each, self._gang):
                    total.update(usage.charges[each.key])
        return self._backfills[queue]

    def _not_stated(self, queue: str, resource: str) -> list[str]:
        """The resource in each flavor in which the queue is not within a stated share."""
        names = (scoped(resource, flavor_scope(flavor)) for flavor in self._session.scopes.flavors)
        return [name for name in names if self._shares.allocated[queue][name] > self._tree.stated[queue].get(name, 0)]

    def _is_within(self, queue: str, resource: str) -> bool:
        if (queue, resource) not in self._within:
            names = self._shares.measures(queue, self._names[resource])
            self._within[queue, resource] = all(
                self._shares.excess(queue, each, self._gang.total) <= 0 for each in names
            )
        return self._within[queue, resource]
