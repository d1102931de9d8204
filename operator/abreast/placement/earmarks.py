"""Records which waiting gangs have first claim on what a limit leaves, for the rest of one plan."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import EarmarkedCapability, PodGroup
from abreast.placement.demand import Demand
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import AdmittedGang


class LimitKind(Enum):
    CAPABILITY = auto()
    UNPREEMPTIBLE = auto()  # a queue's share, which limits only the gangs that are not preemptible
    USER = auto()


class Earmark(NamedTuple):
    gang: Key
    gang_queue: str
    kind: LimitKind
    queue: str  # the one that has the limit: the gang's own, or an ancestor
    what: str  # a resource, or the user


def recorded_earmarks(group: PodGroup) -> Iterator[Earmark]:
    for each in group.status.earmarks or ():
        yield Earmark(group.key, group.spec.queue, LimitKind.CAPABILITY, each.queue, each.resource)


class Shortfall(NamedTuple):
    """How much a gang lacks of the limit that it has earmarked."""

    mark: Earmark
    amount: float


class Earmarks:
    """An earmark keeps as much of a capability as was left at its gang's turn, as a drain keeps idle room on nodes.

    So a later gang may still start on what its own victims give up.
    """

    def __init__(self, shares: Shares, before: Mapping[Earmark, float]) -> None:
        self._shares, self._kept_before = shares, before
        self.before: dict[Key, list[Earmark]] = {}  # those of the last plan
        for mark in before:
            self.before.setdefault(mark.gang, []).append(mark)
        self._by_queue: dict[str, list[Earmark]] = {}
        self.gangs: dict[Key, Demand] = {}
        self.shortfalls: dict[Key, Shortfall] = {}
        self._kept: dict[Earmark, float] = {}
        self._kept_from: dict[Key, dict[Earmark, float]] = {}  # see `recall_for`
        self._lifted: Collection[Earmark] = ()

    def __iter__(self) -> Iterator[Earmark]:
        return (each for marks in self._by_queue.values() for each in marks)

    def add(self, mark: Earmark, gang: Demand) -> None:
        self._by_queue.setdefault(mark.queue, []).append(mark)
        self.gangs[mark.gang] = gang
        if mark.kind is LimitKind.CAPABILITY:
            self._kept[mark] = min(self.left(mark), gang.total[mark.what])

    def withdraw(self, gangs: Collection[Key]) -> None:
        for marks in self._by_queue.values():
            marks[:] = [each for each in marks if each.gang not in gangs]
        self.gangs = {key: gang for key, gang in self.gangs.items() if key not in gangs}
        self.shortfalls = {key: each for key, each in self.shortfalls.items() if key not in gangs}

    @contextmanager
    def lifted(self, marks: Iterable[Earmark]) -> Iterator[None]:
        """These keep none of a capability inside the block."""
        before, self._lifted = self._lifted, {*self._lifted, *marks}
        try:
            yield
        finally:
            self._lifted = before

    def of(self, kind: LimitKind, queues: Iterable[str]) -> list[Earmark]:
        return [each for queue in queues for each in self._by_queue.get(queue, ()) if each.kind is kind]

    def capabilities_of(self, gang: Demand) -> tuple[EarmarkedCapability, ...]:
        marks = self.of(LimitKind.CAPABILITY, self._shares.tree.paths[gang.spec.queue])
        return tuple(
            EarmarkedCapability(queue=each.queue, resource=each.what) for each in marks if each.gang == gang.key
        )

    def lendable(self, gang: Demand) -> list[Earmark]:
        """Those of a draining gang that others may borrow.

        A parent's capability is not among them. The siblings would reclaim it from those gangs, and keep it.
        """
        return [each for each in self.of(LimitKind.CAPABILITY, [gang.spec.queue]) if each.gang == gang.key]

    def is_backfilled_by(self, admitted: AdmittedGang, gang: Demand) -> bool:
        """Whether it backfills an earmark that the gang is behind. By evicting it the gang would keep that room."""
        paths, since = self._shares.tree.paths, admitted.running_since
        shared = [each for each in paths.get(gang.spec.queue, ()) if each in paths.get(admitted.spec.queue, ())]
        # Its turn then comes before any earmark, so it keeps to the backfillers that it has been allowed.
        if gang.firm and not gang.started:
            marks = (each for each in self._kept_before if each.queue in shared and each.kind is LimitKind.CAPABILITY)
            is_chosen = admitted.key in gang.chosen_victims or any(
                pod.uid in gang.chosen_pods for pod in admitted.members
            )
            return not is_chosen and any(gang.total[each.what] for each in marks)
        marks = (each for each in self.of(LimitKind.CAPABILITY, shared) if gang.total[each.what])
        return any(since is None or self.gangs[each.gang].since <= since for each in marks)

    def limits_on(self, gang: Demand) -> Iterator[tuple[Earmark, float]]:
        """Each earmark of a capability that the gang is under, with how much it leaves the gang."""
        for mark in self.of(LimitKind.CAPABILITY, self._shares.tree.paths.get(gang.spec.queue, ())):
            if mark not in self._lifted:
                yield mark, self._assured(gang, mark) + self.left_beside(mark)

    def recall_for(self, gang: Demand, only_of: Collection[Key] | None = None) -> None:
        """Applies the last plan's earmarks to a gang whose turn comes before those of the earmarking ones.

        They keep no more than is left now: that plan also counted on victims that later gangs have yet to choose.
        """
        paths, kept_from = self._shares.tree.paths, {}
        for mark, kept in self._kept_before.items():
            is_under_it = all(mark.queue in paths.get(each, ()) for each in (gang.spec.queue, mark.gang_queue))
            if kept and is_under_it and mark.gang != gang.key and (only_of is None or mark.gang in only_of):
                kept_from[mark] = min(kept, self._left_without_flavor(mark))
        self._kept_from[gang.key] = kept_from

    def earlier_limits_on(self, gang: Demand) -> Iterator[tuple[Earmark, float]]:
        """Like `limits_on`, for the earmarks that were recalled for the gang."""
        for mark, kept in self._kept_from.get(gang.key, {}).items():
            yield mark, self._assured(gang, mark) + max(self._left_without_flavor(mark) - kept, 0)

    def amounts_kept_from(self, gang: Demand) -> tuple[float, ...]:
        """A limit of 0 does not tell how much victims must free before the gang gets any."""
        marks = self.of(LimitKind.CAPABILITY, self._shares.tree.paths.get(gang.spec.queue, ()))
        return *(self._kept[each] for each in marks), *self._kept_from.get(gang.key, {}).values()

    def _left_without_flavor(self, mark: Earmark) -> float:
        return self._shares.left_under_capabilities(mark.gang_queue, mark.what, {})[mark.queue]

    def still_kept(self) -> dict[Earmark, float]:
        """Each earmark, with how much it keeps of a capability after the gangs that it has had to let pass."""
        return {mark: min(self._kept[mark], self.left(mark)) if mark in self._kept else 0 for mark in self}

    def left_beside(self, mark: Earmark) -> float:
        return max(self.left(mark) - self._kept[mark], 0)

    def _assured(self, gang: Demand, mark: Earmark) -> int:
        """What is guaranteed to the gang's own branch, the other gang could never have."""
        shared = self._shares.tree.common_ancestor(gang.spec.queue, mark.gang_queue)
        return self._shares.unused_guarantee(gang.spec.queue, mark.what, gang.total, below=shared)

    def left(self, mark: Earmark) -> float:
        return self._shares.left_under_capabilities(mark.gang_queue, mark.what, self.gangs[mark.gang].total)[mark.queue]
