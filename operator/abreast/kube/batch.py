"""Runs a batch of similar writes for one gang concurrently."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from abreast.kube.errors import RefusedError, StaleError

T = TypeVar("T")

_AT_ONCE = 32  # so that a huge gang can't fill the client's request queue and delay other gangs


async def for_each(items: Collection[T], write: Callable[[T], Awaitable[object]]) -> None:
    """Call `write` for each item, continuing after a conflict or a refusal, since those concern a single object.

    If any write failed, raises the most significant error: a refusal first, a conflict last.
    """
    errors: list[Exception] = []
    left = iter(items)

    async def work() -> None:
        for item in left:
            try:
                await write(item)
            except Exception as error:
                errors.append(error)
                if not isinstance(error, StaleError | RefusedError):
                    return

    await asyncio.gather(*(work() for _ in range(min(len(items), _AT_ONCE))))
    if errors:
        raise max(errors, key=lambda error: (isinstance(error, RefusedError), not isinstance(error, StaleError)))
