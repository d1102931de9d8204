"""Applies the NodeReservations in a plan: which nodes a gang may not take, and which it should take last."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from abreast.api.node_reservation import NodeReservation
from abreast.api.objects import Key, timestamp
from abreast.api.selectors import equalities
from abreast.placement.demand import Demand
from abreast.placement.nodes import Mask, NodeTable
from abreast.placement.plugin import Limit
from abreast.placement.queues.tree import QueueTree
from abreast.placement.queues.usage import AdmittedGang

_LEAD_SECONDS = 5  # for the writes that stop a gang


def must_stop_at(gang: Demand | AdmittedGang, reservation: NodeReservation) -> datetime:
    return reservation.spec.start - timedelta(seconds=gang.stop_seconds + _LEAD_SECONDS)


def can_make_way(gang: Demand | AdmittedGang) -> bool:
    return gang.spec.preemptible and gang.can_requeue


def outlasts(gang: AdmittedGang, reservation: NodeReservation) -> bool:
    """Whether the gang may still be there at the start, unless it is stopped."""
    return gang.ends_at is None or gang.ends_at + timedelta(seconds=gang.stop_seconds) > reservation.spec.start


class Calendar:
    def __init__(
        self,
        reservations: Collection[NodeReservation],
        admitted: Mapping[Key, AdmittedGang],
        nodes: NodeTable,
        tree: QueueTree,
        now: datetime,
        memo: dict[Hashable, Any],
    ) -> None:
        self._admitted, self._nodes, self._tree, self._now, self._memo = admitted, nodes, tree, now, memo
        self._start = now  # of the gang that is being placed
        live = (each for each in reservations if now < each.spec.end and each.status.nodes)
        self.reservations = sorted(live, key=lambda each: each.name)

    def changes(self) -> Iterator[datetime]:
        return (each.spec.start if self._now < each.spec.start else each.spec.end for each in self.reservations)

    def begun(self) -> frozenset[str]:
        return frozenset(each.name for each in self.reservations if each.spec.start <= self._now)

    @contextmanager
    def starting_after(self, stop_seconds: Iterable[int]) -> Iterator[None]:
        """Inside the block, a gang starts only once victims that take so long to stop have gone."""
        if self.reservations:
            self._start = self._now + timedelta(seconds=max(stop_seconds, default=0) + _LEAD_SECONDS)
        try:
            yield
        finally:
            self._start = self._now

    def has_any_of(self, gang: Demand, nodes: Iterable[str]) -> bool:
        """Whether some of these nodes are reserved for others than the gang."""
        return any(self._mask(each)[self._nodes.named(nodes)].any() for each in self.against(gang.spec.queue))

    def against(self, queue: str) -> list[NodeReservation]:
        path = self._tree.paths.get(queue, [])
        return [each for each in self.reservations if not each.is_for(path)]

    def barring(self, gang: Demand) -> list[NodeReservation]:
        """The reservations whose nodes the gang may not take."""
        if not self.reservations:
            return []
        admitted = self._admitted.get(gang.key)

        def is_gone_in_time(reservation: NodeReservation) -> bool:
            if gang.limit:
                ends = (admitted and admitted.ends_at) or self._start + timedelta(seconds=gang.limit)
                return ends + timedelta(seconds=gang.stop_seconds) <= reservation.spec.start
            return can_make_way(gang) and self._start < must_stop_at(gang, reservation)

        return [each for each in self.against(gang.spec.queue) if not is_gone_in_time(each)]

    def limit(self, reservation: NodeReservation) -> Limit:
        start, end = (timestamp(each.astimezone(UTC)) for each in (reservation.spec.start, reservation.spec.end))
        when = (
            f"until {end}"
            if reservation.spec.start <= self._now
            else f"from {start}, when the gang might still be running"
        )
        return Limit(~self._mask(reservation), f"are kept by the NodeReservation {reservation.name} {when}")

    def last_choice(self, gang: Demand) -> Mask | None:
        """The nodes on which it would be stopped and, while its queue has booked some, all the others."""
        if not self.reservations:
            return None
        against, avoided = self.against(gang.spec.queue), ~self._nodes.everywhere()
        for each in against if not gang.limit else ():
            avoided |= self._mask(each)
        if own := [each for each in self.reservations if each not in against and each.spec.start <= self._now]:
            avoided |= ~self._nodes.named(node for each in own for node in each.status.nodes)
        return avoided

    def _mask(self, reservation: NodeReservation) -> Mask:
        if (key := ("reserved", reservation.uid, reservation.version)) not in self._memo:
            # Without a count it has a new node at once, before its status lists that.
            spec, nodes = reservation.spec, self._nodes
            self._memo[key] = (
                nodes.named(reservation.status.nodes) if spec.count else nodes.selected(equalities(spec.node_selector))
            )
        mask: Mask = self._memo[key]
        return mask
