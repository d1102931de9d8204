"""Many writes of one kind, for one gang."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from abreast.kube.errors import RefusedError, StaleError

T = TypeVar("T")

_AT_ONCE = 32  # so a huge gang has no more requests in the client's line than any other


async def for_each(items: Collection[T], write: Callable[[T], Awaitable[object]]) -> None:
    """Goes on past a conflict or a refusal, which concern one object. Then raises the failure that matters most."""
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
