"""An upper bound on what a set of nodes can take of a gang. It proves that a gang does not fit, and it
ranks domains without trying each."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.placement.fit.placer import Placer, room_under
from abreast.placement.nodes import Floats, Ints, Mask


class Supply:
    """One column for each thing that can run out, in fractions of what the members need of it."""

    def __init__(self, placer: Placer, members: Sequence[Member]) -> None:
        size = len(placer.nodes)
        self.batches = placer.batches(members)
        self.slots: list[Ints] = []  # for each batch
        self._crowded: list[tuple[Ints, Ints, int]] = []
        alike: dict[bytes, tuple[Ints, int]] = {}  # batches that have the same room and compete for it
        for batch in self.batches:
            limits = [limit for limit in placer.fit(batch[0]).limits if not limit.liftable]
            slot = np.minimum(room_under(limits, size), len(members))
            self.slots.append(slot)
            self._crowded += [(slot, each.one_in_each, len(batch)) for each in limits if each.one_in_each is not None]
            key = slot.tobytes() + id(placer.kind_of[batch[0].uid]).to_bytes(8)
            alike[key] = slot, len(batch) + alike.get(key, (slot, 0))[1]

        columns = [slot / count for slot, count in alike.values()]
        if len(alike) > 1:
            columns += self._resource_columns(placer)
        if len(alike) == 1 and (whole := self._segment_column(placer)) is not None:
            columns.append(whole)
        self.shares: Floats = np.array(columns).T.reshape(size, len(columns))

    def of(self, mask: Mask) -> Floats:
        total: Floats = self.shares[mask].sum(axis=0)
        return total

    def by_domain(self, domains: Ints, mask: Mask) -> Floats:
        """One row for each domain's code."""
        count = int(domains.max(initial=0)) + 1
        return np.array([np.bincount(domains, column * mask, count) for column in self.shares.T], dtype=float).T

    def may_fit(self, mask: Mask) -> bool:
        for slot, domains, needed in self._crowded:
            usable = mask & (slot > 0)
            if len(np.unique(domains[usable & (domains > 0)])) + slot[usable & (domains == 0)].sum() < needed:
                return False
        return bool(is_enough(self.of(mask)))

    def _resource_columns(self, placer: Placer) -> list[Floats]:
        needed: Counter[str] = Counter()
        usable: dict[str, Floats] = {}
        for batch, room in zip(self.batches, self.slots, strict=True):
            for name, amount in batch[0].requests:
                needed[name] += amount * len(batch)
                usable[name] = usable.get(name, 0) + np.minimum(room, len(batch)) * float(amount)
        priority = max(batch[0].priority for batch in self.batches)
        return [np.minimum(placer.snapshot.free(name, priority), usable[name]) / needed[name] for name in needed]

    def _segment_column(self, placer: Placer) -> Floats | None:
        """Counts only the room that makes whole segments."""
        segment = placer.ties.topology.segment
        full = sum(len(batch) for batch in self.batches if segment and len(batch) == segment.size)
        if segment is None or not full:
            return None
        in_domain = placer.nodes.per_domain(segment.key, self.slots[0])
        column: Floats = self.slots[0] * (in_domain - in_domain % segment.size) / np.maximum(in_domain, 1) / full
        return column


def is_enough(shares: Floats) -> Mask:
    """For one set of nodes, or for each row of them."""
    enough: Mask = shares.min(axis=-1) >= 1 - 1e-9
    return enough
