"""Decides when unschedulable gangs are planned again, apart from those that the backlog finds worth a turn.

There are four reasons. An event has come that a gang's hint names. A plugin or a policy has asked for a retry at a
given time, or time moves it up in line. Its message has numbers that any pod can change. And after five quiet
minutes a round gives each gang a turn, as in kube-scheduler, in case a hint was wrong. Only a few gangs are retried
at a time, so that a long backlog never delays a new gang.
"""

import heapq
from collections import deque
from collections.abc import Hashable, Iterable
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import cycle, islice

from abreast.api.objects import Key
from abreast.placement.backlog import SHORT_BACKLOG
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending.unschedulable import UnschedulableGangs

_FLUSH_EVERY = timedelta(minutes=5)
_PAUSE = timedelta(seconds=0.5)
_BATCH = 25
_MEMBERS_A_BATCH = 4000
# In a long backlog:
_ANSWERS_A_BATCH, _FIRST_ANSWERS_A_BATCH, _GANGS_A_BATCH = 4, 12, 100
_PAUSE_OF_A_ROUND = timedelta(seconds=2)


class Woken(Enum):
    """What has woken a gang. Each has a line of its own, so that a few need not wait behind the whole backlog."""

    BY_EVENT = auto()
    BY_OWN_TERMS = auto()  # a change of its own queue or namespace
    WITH_ALL = auto()


class Retries:
    def __init__(self, gangs: UnschedulableGangs) -> None:
        self._gangs = gangs
        # Groups of equivalent gangs, first come first served.
        self._due: dict[Woken, dict[Hashable, set[Key]]] = {each: {} for each in Woken}
        self._in_turn = cycle(self._due.values())
        self._times: dict[Key, datetime] = {}
        self._round: deque[Key] = deque()  # what is left of a round over all the gangs
        self._round_at: datetime | None = None  # when the round's next batch, or the next round, is due
        self._outdated = False  # whether status messages have gone stale since this round began
        self._paused_until: datetime | None = None  # set after a batch of gangs whose time had come

    @property
    def is_long(self) -> bool:
        return len(self._gangs.by_key) > SHORT_BACKLOG

    @property
    def has_due(self) -> bool:
        return any(self._due.values()) or bool(self._gangs.unplanned)

    def add(self, groups: Iterable[tuple[Hashable, Iterable[Key]]], woken: Woken = Woken.BY_EVENT) -> None:
        for identity, keys in groups:
            self._due[woken].setdefault(identity, set()).update(keys)

    def add_at(self, key: Key, at: datetime) -> None:
        self._times[key] = min(self._times.get(key, at), at)

    def forget(self, key: Key) -> None:
        """Call before the gang leaves the unschedulable ones."""
        self._times.pop(key, None)
        queued = self._gangs.by_key.get(key)
        for due in self._due.values():
            if queued and (like := due.get(queued.hint.identity)):
                like.discard(key)
                if not like:
                    del due[queued.hint.identity]

    def outdate_messages(self, now: datetime) -> None:
        """Notes that the gangs' status messages may be stale, and schedules a round of retries to refresh them."""
        if self._gangs.by_key:
            self._outdated = True
            if not self._round:
                self._round_at = min(self._round_at or now + _PAUSE, now + _PAUSE)

    def next_at(self, now: datetime) -> datetime | None:
        if self._gangs.by_key:
            self._round_at = self._round_at or now + _FLUSH_EVERY
        named = min(self._times.values(), default=None)
        return min(filter(None, (self._round_at, named and max(named, self._paused_until or named))), default=None)

    def take_due(self, now: datetime) -> list[Key]:
        for key in (*self._of_round(now), *self._at_their_time(now)):
            if queued := self._gangs.by_key.get(key):
                self.add([(queued.hint.identity, [key])])
        batch = self._unplanned()
        for _ in range(_ANSWERS_A_BATCH if self.is_long else sum(map(len, self._due.values()))):
            if not any(self._due.values()) or len(batch) >= _GANGS_A_BATCH:
                break
            due = next(filter(None, islice(self._in_turn, len(self._due))))
            like = due.pop(identity := next(iter(due)))
            batch += (taken := heapq.nsmallest(_GANGS_A_BATCH, like))
            if rest := like.difference(taken):
                due[identity] = rest
        return batch

    def all_due(self) -> list[Key]:
        return sorted({key for due in self._due.values() for keys in due.values() for key in keys})

    def _unplanned(self) -> list[Key]:
        batch: set[Key] = set()
        for key in islice(self._gangs.unplanned, _FIRST_ANSWERS_A_BATCH if self.is_long else None):
            if key not in batch and len(batch) < _GANGS_A_BATCH:
                batch.update([key, *heapq.nsmallest(_GANGS_A_BATCH, self._gangs.like(key))])
        return sorted(batch)

    def _of_round(self, now: datetime) -> list[Key]:
        if self._round_at is None or now < self._round_at:
            return []
        if not self._round:
            everyone = (key for _, keys in self._gangs.woken_by(ClusterEvent.ALL) for key in sorted(keys))
            self._round, self._outdated = deque(everyone), False
        batch: list[Key] = []
        members, (most, pause) = 0, (_ANSWERS_A_BATCH, _PAUSE_OF_A_ROUND) if self.is_long else (_BATCH, _PAUSE)
        while self._round and len(batch) < most and members < _MEMBERS_A_BATCH:
            batch.append(self._round.popleft())
            if queued := self._gangs.by_key.get(batch[-1]):
                members += len(queued.gang.members) + len(queued.gang.stand_ins)
        pause *= max(members / _MEMBERS_A_BATCH, 1)
        self._round_at = now + pause if self._round or self._outdated else None
        return batch

    def _at_their_time(self, now: datetime) -> list[Key]:
        if self._paused_until and now < self._paused_until:
            return []
        due = heapq.nsmallest(_BATCH, ((at, key) for key, at in self._times.items() if at <= now))
        self._paused_until = now + _PAUSE if due else None
        for _, key in due:
            del self._times[key]
        return [key for _, key in due]
