"""Provides an event loop in its own thread, for work that must continue while the main loop is busy planning."""

import asyncio
import contextlib
import threading
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

T = TypeVar("T")


class SideLoop:
    def __init__(self) -> None:
        self._loop, self._entered = asyncio.new_event_loop(), contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        threading.Thread(target=self._loop.run_forever, name="side", daemon=True).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.run(self._entered.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the side loop and await its result. Cancelling the caller cancels the coroutine."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def enter(self, context: contextlib.AbstractAsyncContextManager[T]) -> T:
        """Enter a context manager on the side loop. It is exited when the side loop stops."""
        return await self.run(self._entered.enter_async_context(context))
