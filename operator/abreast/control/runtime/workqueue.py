"""A queue of keys to reconcile, which runs at most one task at a time for each key."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from abreast.kube.errors import ApiError, NotLeaderError, StaleError

logger = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)

Step = Callable[[], Coroutine[None, None, None]]  # a write, or a batch of writes, to run as a task

_MAX_PAUSE = 5


class _Timer(NamedTuple):
    due: float  # uvloop's handle for a timer that is due at once can't tell this
    handle: asyncio.Handle


class WorkQueue(Generic[K]):
    """Requeues a key when its task ends: at once after a success, and with exponential back-off after a failure."""

    def __init__(self) -> None:
        self._due: dict[K, None] = {}
        self._wake = asyncio.Event()
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._timers: dict[K, _Timer] = {}
        self._failures: dict[K, int] = {}

    def wake(self) -> None:
        """Makes `take` return, even if no key is queued."""
        self._wake.set()

    def add(self, key: K) -> None:
        self._due[key] = None
        self._wake.set()

    def add_after(self, key: K, seconds: float) -> None:
        """Queues the key after a delay. Only a key's earliest timer is kept, so each reconcile sets the next one."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.due <= loop.time() + seconds:
                return
            timer.handle.cancel()
        self._timers[key] = _Timer(loop.time() + seconds, loop.call_later(seconds, self._ring, key))

    async def take(self, most: int | None = None, is_urgent: Callable[[K], bool] | None = None) -> list[K]:
        """Waits until woken, then removes and returns up to `most` keys, favouring those that `is_urgent` accepts."""
        await self._wake.wait()
        if most is None or len(self._due) <= most:
            self._wake.clear()
            due, self._due = list(self._due), {}
            return due
        # At least half of each batch is taken oldest first, so that urgent keys can't starve the others.
        urgent = islice(filter(is_urgent, self._due), most // 2)
        due = list(islice(dict.fromkeys(chain(urgent, islice(self._due, most))), most))
        for key in due:
            del self._due[key]
        return due

    def is_busy(self, key: K) -> bool:
        return key in self._tasks

    def is_due(self, key: K) -> bool:
        return key in self._due

    def start(self, key: K, step: Step) -> None:
        self._tasks[key] = asyncio.create_task(self._run(key, step))

    def serve(self, key: K, choose: Callable[[], Step | None]) -> None:
        """Starts the step that `choose` returns, unless the key has a task. An error in `choose` is a failed step."""
        if self.is_busy(key):
            return
        try:
            step = choose()
        except Exception as error:
            self.fail(key, error)
            return
        if step:
            self.start(key, step)
        else:
            self._failures.pop(key, None)

    def fail(self, key: K, error: Exception) -> None:
        """Logs the error and requeues the key with back-off, as if its task had failed."""

        async def failing() -> None:
            raise error

        if not self.is_busy(key):
            self.start(key, failing)

    def forget(self, key: K) -> None:
        """Cancels the timer of a deleted object, which might otherwise stay in memory for years."""
        if timer := self._timers.pop(key, None):
            timer.handle.cancel()

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        for timer in self._timers.values():
            timer.handle.cancel()
        self._tasks, self._timers = {}, {}

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self.add(key)

    async def _run(self, key: K, step: Step) -> None:
        try:
            await step()
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if isinstance(error, StaleError | NotLeaderError):
                logger.debug("%s: %r", key, error)
            elif isinstance(error, ApiError):
                logger.warning("%s: %r", key, str(error))
            elif failures.bit_count() == 1:  # log only the 1st, 2nd, 4th... failure, since the traceback stays the same
                logger.exception("%s: unexpected error", key)
            await asyncio.sleep(min(0.01 * 2 ** min(failures, 10), _MAX_PAUSE))
        else:
            self._failures.pop(key, None)
        if self._tasks.pop(key, None):  # gone if the queue was closed, and the step failed as it was cancelled
            self.add(key)
