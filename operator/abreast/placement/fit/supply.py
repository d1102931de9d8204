"""Computes an upper bound on how much of a gang a set of nodes can take. The bound can prove that a gang does not fit,
and ranks topology domains without trying each.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.placement.fit.placer import Placer, room_under
from abreast.placement.nodes import Floats, Ints, Mask


class Supply:
    """What each node can contribute to placing these members.

    `shares` has a row for each node and a column for each thing that can run out, as a fraction of what the members
    need. A set of nodes can be enough only if every column sums to at least 1.
    """

    def __init__(self, placer: Placer, members: Sequence[Member]) -> None:
        size = len(placer.nodes)
        self.batches = placer.batches(members)
        self.slots: list[Ints] = []  # for each batch: how many of its members each node can take
        self._crowded: list[tuple[Ints, Ints, int]] = []
        self._capped: list[tuple[Ints, Mask, int, int]] = []
        alike: dict[bytes, tuple[Ints, int]] = {}  # batches that fit the same nodes equally, and so compete for them
        for batch in self.batches:
            limits = [limit for limit in placer.fit(batch[0]).limits if not limit.liftable]
            slot = np.minimum(room_under(limits, size), len(members))
            self.slots.append(slot)
            self._crowded += [(slot, each.one_in_each, len(batch)) for each in limits if each.one_in_each is not None]
            self._capped += [(slot, *each.at_most, len(batch)) for each in limits if each.at_most]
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
        """The sums of `shares` over the nodes in `mask`, with a row for each domain's code."""
        count = int(domains.max(initial=0)) + 1
        return np.array([np.bincount(domains, column * mask, count) for column in self.shares.T], dtype=float).T

    def may_fit(self, mask: Mask) -> bool:
        """`False` proves that the members don't fit on these nodes. `True` proves nothing."""
        for slot, domains, needed in self._crowded:
            usable = mask & (slot > 0)
            if len(np.unique(domains[usable & (domains > 0)])) + slot[usable & (domains == 0)].sum() < needed:
                return False
        for slot, capped, most, needed in self._capped:
            if slot[mask & ~capped].sum() + min(slot[mask & capped].sum(), most) < needed:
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
        """A column that counts only the capacity in each domain that adds up to whole segments."""
        segment = placer.ties.topology.segment
        full = sum(len(batch) for batch in self.batches if segment and len(batch) == segment.size)
        if segment is None or not full:
            return None
        in_domain = placer.nodes.per_domain(segment.key, self.slots[0])
        column: Floats = self.slots[0] * (in_domain - in_domain % segment.size) / np.maximum(in_domain, 1) / full
        return column


def is_enough(shares: Floats) -> Mask:
    """Whether summed shares cover the members' needs. Takes one set of nodes' sums, or a row for each set."""
    enough: Mask = shares.min(axis=-1) >= 1 - 1e-9
    return enough
