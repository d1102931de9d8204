"""A parked gang's message has numbers that any pod can change. They are brought up to date a few gangs at a time.

Each gang also gets a turn now and then when nothing has changed, in case a policy goes by the clock.
"""

from collections import deque
from datetime import datetime, timedelta

from abreast.api.objects import Key
from abreast.placement.pending.unschedulable import Parking

_PAUSE = timedelta(seconds=0.5)
_BATCH = 25


class Refresh:
    def __init__(self, parking: Parking, *, soon: bool) -> None:
        self._parking, self._period = parking, timedelta(seconds=10 if soon else 300)
        self.due_at: datetime | None = None
        self._round: deque[Key] = deque()
        self._outdated = False  # since this round began

    def outdate(self, now: datetime) -> None:
        if self._parking.spots:
            self._outdated, self.due_at = True, min(self.due_at or now + _PAUSE, now + _PAUSE)

    def schedule(self, now: datetime) -> None:
        if self._parking.spots:
            self.due_at = self.due_at or now + self._period

    def take(self, now: datetime) -> list[Key]:
        if self.due_at is None or now < self.due_at:
            return []
        if not self._round:
            self._round, self._outdated = deque(self._parking.like_by_like()), False
        batch = [self._round.popleft() for _ in range(min(_BATCH, len(self._round)))]
        self.due_at = now + _PAUSE if self._round or self._outdated else None
        return batch
