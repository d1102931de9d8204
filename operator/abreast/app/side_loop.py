"""An event loop in a thread of its own, for what must go on while the main one is busy with a plan."""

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
        """Cancelling the caller cancels the work."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def enter(self, context: contextlib.AbstractAsyncContextManager[T]) -> T:
        """It is left when the loop ends."""
        return await self.run(self._entered.enter_async_context(context))
