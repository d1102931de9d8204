"""Rate-limits status updates, so that neither messages nor one restless gang crowd out a release."""

from abreast import clock
from abreast.api.config import ClientLimits
from abreast.control.release.state import GangState
from abreast.placement.backlog import Backlog

_MESSAGE_EVERY = 0.5  # seconds between updates of a gang's message, which can change with every pod in the cluster
_MOST_A_SECOND = 100
_BURST_SECONDS = 0.2
_MORE_MAY_COME = 0.1  # seconds to wait for more members to appear, whose release this write would delay
_BURST_OF_A_GANG, _WRITES_A_SECOND_OF_A_GANG = 50, 5
# In a long backlog:
_WAITING_MESSAGE_EVERY = 5
_BETWEEN_PLACES = 0.5
_NEAR_THE_FRONT = 3


class StatusPace:
    def __init__(self, limits: ClientLimits, backlog: Backlog) -> None:
        self._backlog = backlog
        self._gap = 1 / min(limits.requests_per_second / 4 or _MOST_A_SECOND, _MOST_A_SECOND)
        self._last_turn = 0.0
        self._last_place_turn = {True: 0.0, False: 0.0}  # by whether the gang is near the front

    def message_due(self, state: GangState) -> float:
        """Returns the seconds until the gang's message may change again.

        Gangs far back in a queue wait longer, since all their positions change at once.
        """
        pause = _MESSAGE_EVERY * (1 + (state.place_in_line or 0) // 10)
        if self._backlog.is_long and state.place_in_line and _shown_place(state) == state.place_in_line:
            pause = max(pause, _WAITING_MESSAGE_EVERY)
        return state.status_written_at + pause - clock.monotonic()

    def place_due(self, state: GangState) -> float:
        """Returns the seconds until the gang may write a new place in line, since one start moves all behind it.

        The first in line need not wait. Those near the front take turns, and so do the others.
        """
        place, now = min(filter(None, (_shown_place(state), state.place_in_line)), default=1), clock.monotonic()
        if place == 1 or not self._backlog.is_long:
            return self.message_due(state)
        last = self._last_place_turn[is_near := place <= _NEAR_THE_FRONT]
        if not now <= state.place_turn <= last:
            latest = now + _BETWEEN_PLACES * self._backlog.size  # gangs that have left since may have had turns
            state.place_turn = self._last_place_turn[is_near] = min(max(last + _BETWEEN_PLACES, now), latest)
        return state.place_turn - now

    def wait(self, state: GangState, *, only_message: bool, same_phase: bool) -> float:
        """Returns the seconds until the gang may write its status. Zero or less means now, and uses up its turn."""
        now = clock.monotonic()
        if only_message and (due := self.message_due(state)) > 0:
            return due
        if state.status_turn is None:
            self._last_turn = max(self._last_turn + self._gap, now - _BURST_SECONDS)
            state.status_turn = max(self._last_turn, now + _MORE_MAY_COME) if same_phase else self._last_turn
        left = state.status_turn - now
        if left <= 0:
            state.status_turn = None
        return left


def pause_after_write(state: GangState) -> float:
    """For a write that no change of its members caused: the seconds to rest, should its plan never settle."""
    now = clock.monotonic()
    state.writes_paid_at = max(state.writes_paid_at, now) + 1 / _WRITES_A_SECOND_OF_A_GANG
    return state.writes_paid_at - now - _BURST_OF_A_GANG / _WRITES_A_SECOND_OF_A_GANG


def _shown_place(state: GangState) -> int | None:
    return state.assessment.gang.group.status.place_in_line
