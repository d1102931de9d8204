"""Runs a function in a fork of this process, at the lowest priority.

The child has the cache as it was at that moment, at no cost until it changes a page. So it may change the cache freely
and take its time, while the parent goes on scheduling.
"""

import asyncio
import contextlib
import gc
import logging
import mmap
import os
import resource
import signal
import sys
import time
from collections.abc import AsyncIterable, Callable
from pathlib import Path

logger = logging.getLogger(__name__)

_MORE_MEMORY = 2**30
_LOOK_EVERY = 0.005


async def in_fork(work: Callable[[], bytes], seconds: int, pauses: AsyncIterable[bool] | None = None) -> bytes | None:
    """Returns `None` if the work has failed or has run out of time.

    The child sleeps from when `pauses` yields true until it yields false. Even at the lowest priority it slows the
    processes beside it.
    """
    is_paused = mmap.mmap(-1, 1)
    reading, writing = os.pipe()
    try:
        child = os.fork()
    except OSError as error:
        logger.warning("Can't fork: %s", error)
        os.close(reading)
        os.close(writing)
        return None
    if child == 0:
        _work_and_exit(work, writing, seconds, is_paused)
    os.close(writing)

    def collect() -> bytes | None:
        with os.fdopen(reading, "rb") as pipe:
            result = pipe.read()
        return None if os.waitpid(child, 0)[1] else result

    async def follow(pauses: AsyncIterable[bool]) -> None:
        try:
            async for each in pauses:
                is_paused[0] = each
        finally:
            is_paused[0] = False

    collecting = asyncio.ensure_future(asyncio.to_thread(collect))
    pausing = asyncio.create_task(follow(pauses)) if pauses else None
    try:
        return await asyncio.shield(collecting)
    finally:
        if pausing:
            pausing.cancel()
        if not collecting.done():
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)


def _sleep_whenever(is_paused: mmap.mmap) -> None:
    """Looks at the flag after every few milliseconds of CPU time. After SIGSTOP the child would not hear its alarm."""

    def look(*_: object) -> None:
        while is_paused[0]:
            time.sleep(_LOOK_EVERY)
        signal.setitimer(signal.ITIMER_VIRTUAL, _LOOK_EVERY)

    signal.signal(signal.SIGVTALRM, look)
    look()


def _work_and_exit(work: Callable[[], bytes], pipe: int, seconds: int, is_paused: mmap.mmap) -> None:
    """Only the forking thread lives on here. Should it meet a lock that another thread held, the alarm ends it."""
    status = 1
    try:
        gc.freeze()  # a collection would copy every page
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(seconds)
        os.nice(19)
        # The parent's ports must be free for its successor, even if this process outlives it.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, 2**16)
        if sys.platform == "linux":
            limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + _MORE_MEMORY
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        _sleep_whenever(is_paused)
        with os.fdopen(pipe, "wb") as result:
            result.write(work())
        status = 0
    except MemoryError:
        pass
    except Exception:
        logger.exception("The work in a fork has failed")
    finally:
        os._exit(status)
