"""Decides when unschedulable gangs are planned again although no event could have helped them.

There are three reasons. A gang's status message has numbers that any pod can change. A plugin or a policy may have
asked for a retry at a given time. And every five minutes each gang gets a turn, as in kube-scheduler, in case a hint
was wrong. Only a few gangs are retried at a time, so that a long backlog never delays a new gang.
"""

import heapq
from collections import deque
from datetime import datetime, timedelta

from abreast.api.objects import Key
from abreast.placement.pending.unschedulable import UnschedulableGangs

_FLUSH_EVERY = timedelta(minutes=5)
_PAUSE = timedelta(seconds=0.5)
_BATCH = 25
_MEMBERS_A_BATCH = 4000


class Retries:
    def __init__(self, gangs: UnschedulableGangs) -> None:
        self._gangs = gangs
        self._round: deque[Key] = deque()  # what is left of a round over all the gangs
        self._round_at: datetime | None = None  # when the round's next batch, or the next round, is due
        self._outdated = False  # whether status messages have gone stale since this round began
        self._paused_until: datetime | None = None  # set after a batch of gangs whose `retry_at` was due

    def outdate_messages(self, now: datetime) -> None:
        """Notes that the gangs' status messages may be stale, and schedules a round of retries to refresh them."""
        if self._gangs.by_key:
            self._outdated = True
            if not self._round:
                self._round_at = min(self._round_at or now + _PAUSE, now + _PAUSE)

    def next_at(self, now: datetime) -> datetime | None:
        if self._gangs.by_key:
            self._round_at = self._round_at or now + _FLUSH_EVERY
        named = min(self._gangs.retry_times.values(), default=None)
        return min(filter(None, (self._round_at, named and max(named, self._paused_until or named))), default=None)

    def take_due(self, now: datetime) -> list[Key]:
        return [*self._of_round(now), *self._at_their_time(now)]

    def _of_round(self, now: datetime) -> list[Key]:
        if self._round_at is None or now < self._round_at:
            return []
        if not self._round:
            self._round, self._outdated = deque(self._gangs.grouped_by_hint()), False
        batch: list[Key] = []
        members = 0
        while self._round and len(batch) < _BATCH and members < _MEMBERS_A_BATCH:
            batch.append(self._round.popleft())
            if queued := self._gangs.by_key.get(batch[-1]):
                members += len(queued.gang.members) + len(queued.gang.stand_ins)
        pause = _PAUSE * max(members / _MEMBERS_A_BATCH, 1)
        self._round_at = now + pause if self._round or self._outdated else None
        return batch

    def _at_their_time(self, now: datetime) -> list[Key]:
        if self._paused_until and now < self._paused_until:
            return []
        due = heapq.nsmallest(_BATCH, ((at, key) for key, at in self._gangs.retry_times.items() if at <= now))
        self._paused_until = now + _PAUSE if due else None
        return [key for _, key in due]
