"""A parked gang's message has numbers that any pod can change. They are brought up to date a few gangs at a time."""

from collections import deque
from datetime import datetime, timedelta

from abreast.api.objects import Key
from abreast.placement.parking import Parking

_PAUSE = timedelta(seconds=0.5)
_BATCH = 25


class Refresh:
    def __init__(self, parking: Parking) -> None:
        self._parking = parking
        self.due_at: datetime | None = None
        self._round: deque[Key] = deque()
        self._outdated = False  # since this round began

    def outdate(self, now: datetime) -> None:
        if self._parking.spots:
            self._outdated, self.due_at = True, self.due_at or now + _PAUSE

    def take(self, now: datetime) -> list[Key]:
        if self.due_at is None or now < self.due_at:
            return []
        if not self._round:
            self._round, self._outdated = deque(self._parking.like_by_like()), False
        batch = [self._round.popleft() for _ in range(min(_BATCH, len(self._round)))]
        self.due_at = now + _PAUSE if self._round or self._outdated else None
        return batch
