"""Tells whether gangs are starting, so that work which can wait gives way to them."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping

from abreast.api.objects import Key
from abreast.control.release.state import GangState


class Starts:
    def __init__(self, states: Mapping[Key, GangState], active: Iterable[Key]) -> None:
        """Both are views that their owner keeps up to date."""
        self._states, self._active = states, active
        self._has_assigned = asyncio.Event()

    @property
    def is_any_under_way(self) -> bool:
        return any(not each.placement.obstructed for each in self._assigned())

    @property
    def is_any_obstructed(self) -> bool:
        """Whether a gang waits for others' holds to be lifted, which takes whole plans."""
        return any(each.placement.obstructed for each in self._assigned())

    @property
    def is_any_unhindered(self) -> bool:
        """Whether a gang is starting and needs no plan for its next step."""
        return any(each.planned and not each.placement.obstructed for each in self._assigned())

    def note_assignment(self) -> None:
        self._has_assigned.set()

    async def wait_for_one(self) -> None:
        while not self.is_any_under_way:
            self._has_assigned.clear()
            await self._has_assigned.wait()

    def _assigned(self) -> Iterator[GangState]:
        states = (self._states[key] for key in self._active)
        return (each for each in states if each.placement.assigned and not each.placement.preemption)
