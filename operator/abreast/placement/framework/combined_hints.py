"""Combines the hints of several plugins or policies. If a hint raises, the safe default is used instead."""

from collections.abc import Hashable, Sequence
from datetime import datetime

from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent, Hints
from abreast.placement.policy import DEFAULT_RETRY
from abreast.placement.snapshot import Snapshot


class CombinedHints(Hints):
    def __init__(self, parts: Sequence[Hints], errors: list[Exception]) -> None:
        """Failures are added to `errors`."""
        self._parts, self._errors = parts, errors

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        events = ClusterEvent.NONE
        try:
            for part in self._parts:
                events |= part.wakes_on(gang)
        except Exception as error:
            self._errors.append(error)
            return ClusterEvent.ALL
        return events

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable | None:
        if gang.signature is None:
            return None
        try:
            signatures = tuple([part.signature(gang, snapshot) for part in self._parts])
            hash(signatures)
        except Exception as error:
            self._errors.append(error)
            return None
        return None if None in signatures else (gang.signature, signatures)

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        try:
            return min((max(at, now) for part in self._parts if (at := part.retry_at(gang, now))), default=None)
        except Exception as error:
            self._errors.append(error)
            return now + DEFAULT_RETRY
