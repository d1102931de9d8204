"""Keeps the latest answer to each question that a page asks, so that any number of tabs cost one question."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import orjson

from abreast import clock
from abreast.api.objects import Raw
from abreast.api.question import Command
from abreast.kube.errors import ApiError, SetupError

Ask = Callable[[Command, Raw, Callable[[str], None]], Awaitable[Raw]]
"""Answers a command with its arguments, and passes any warning to the function."""

_FRESH_SECONDS: dict[Command, float] = {"Overview": 6, "Gang": 8, "Usage": 60}
_REST = 9  # times as long as an answer took, so that a page on a large cluster keeps the operator little busy
_LONGEST_REST = 120
_WAIT_FOR_FIRST, _WAIT_FOR_NEWER, _SILENT_AFTER = 8, 1, 15
_MOST_KEPT = 16


class Reading(NamedTuple):
    answer: Raw | None = None
    warning: str = ""  # it came with the answer
    trouble: str = ""  # why there is no newer one
    at: datetime | None = None  # when the answer came


@dataclass
class _Entry:
    reading: Reading = field(default_factory=Reading)
    asked_at: float = 0
    due_at: float = 0
    asking: asyncio.Task[None] | None = None


class Feed:
    def __init__(self, ask: Ask, *, is_live: bool = True) -> None:
        """Unless it `is_live`, an answer never changes."""
        self._ask, self._is_live = ask, is_live
        self._entries: dict[tuple[Command, bytes], _Entry] = {}  # the least recently read comes first

    async def read(self, command: Command, arguments: Raw) -> Reading:
        """Never waits for long: while the cluster is slow or away, it returns the last answer."""
        key = command, orjson.dumps(arguments)
        entry = self._entries[key] = self._entries.pop(key, _Entry())
        if len(self._entries) > _MOST_KEPT:
            del self._entries[next(iter(self._entries))]
        if entry.asking is None and clock.monotonic() >= entry.due_at:
            entry.asked_at = clock.monotonic()
            entry.asking = asyncio.create_task(self._renew(entry, command, arguments))
        if asking := entry.asking:
            await asyncio.wait([asking], timeout=_WAIT_FOR_NEWER if any(entry.reading) else _WAIT_FOR_FIRST)
            if asking.done():
                asking.result()
            elif self._is_live and clock.monotonic() > entry.asked_at + _SILENT_AFTER and not entry.reading.trouble:
                return entry.reading._replace(trouble="the cluster is slow to answer")
        return entry.reading

    async def _renew(self, entry: _Entry, command: Command, arguments: Raw) -> None:
        warnings: list[str] = []
        least = _FRESH_SECONDS["Overview"]
        try:
            answer = await self._ask(command, arguments, warnings.append)
            entry.reading = Reading(answer, " ".join(warnings), at=clock.now())
            least = _FRESH_SECONDS[command] if self._is_live else math.inf
        except ApiError as error:
            trouble = (
                f"the API server says: {error}" if error.code else f"the connection to the cluster is lost ({error})"
            )
            entry.reading = entry.reading._replace(trouble=trouble)
        except SetupError as error:
            entry.reading = entry.reading._replace(trouble=str(error))
        finally:
            rest = max(least, min(_REST * (clock.monotonic() - entry.asked_at), _LONGEST_REST))
            entry.asking, entry.due_at = None, clock.monotonic() + rest
