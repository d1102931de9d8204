"""Chooses the devices for one pod's claims on one node, by a complete search.

It works on a `Layout`, which names no node and no device. So the thousands of nodes that are alike share one answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from abreast.api.resource_claim import MAX_DEVICES, WHOLE, Consumed

_MAX_STEPS = 20_000
_MAX_ANSWERS = 10_000

Usage = tuple[tuple[int, Consumed], ...]
"""What is in use, sorted: a device's position, and what one claim takes of it."""


class Option(NamedTuple):
    """A device that a request may have."""

    position: int
    consumed: Consumed | None  # `None` under admin access
    values: tuple[int, ...]  # a code for its value of each attribute in `Alternative.constraints`


class Alternative(NamedTuple):
    claim: int
    name: str
    number: int | None  # `None` means all that match and have the capacity left
    options: tuple[Option, ...]  # best first
    constraints: tuple[tuple[int, bool], ...]  # each one's number, and whether the values must differ
    barred: tuple[Option, ...] = ()  # the devices that match, but have a taint or lack a constraint's attribute


class Pick(NamedTuple):
    claim: int
    request: str
    position: int
    consumed: Consumed | None


@dataclass(frozen=True)
class Layout:
    """All about a node's devices that bears on one pod's claims."""

    requests: tuple[tuple[Alternative, ...], ...]
    counters: tuple[int, ...]
    takes: tuple[tuple[tuple[int, int], ...], ...]  # by position: a counter's number, and how much it takes of it
    capacity: tuple[Consumed, ...]  # by position; WHOLE unless the device is shareable
    answers: dict[Usage, tuple[Pick, ...] | Literal[False] | None] = field(default_factory=dict, compare=False)


class GaveUpError(Exception):
    """The search ran out of steps, so whether the claims fit is unknown."""


def allocate(layout: Layout, usage: Usage) -> tuple[Pick, ...] | None:
    """Returns `None` if the claims can't all be met."""
    if usage not in layout.answers:
        if len(layout.answers) > _MAX_ANSWERS:
            layout.answers.clear()
        search = _Search(layout, usage)
        try:
            layout.answers[usage] = tuple(search.picks) if search.meet(0) else None
        except GaveUpError:
            layout.answers[usage] = False
    if (answer := layout.answers[usage]) is False:
        raise GaveUpError
    return answer


def is_free(layout: Layout, usage: Usage, more: Usage) -> bool:
    search = _Search(layout, usage)
    for position, consumed in more:
        if not search.has_room(position, consumed):
            return False
        search.use(position, consumed, 1)
    return True


def taken_by(picks: tuple[Pick, ...]) -> Usage:
    return tuple(sorted((each.position, each.consumed) for each in picks if each.consumed is not None))


class _Search:
    def __init__(self, layout: Layout, usage: Usage) -> None:
        self._layout, self._steps = layout, 0
        self._counters = list(layout.counters)
        self._uses: list[list[Consumed]] = [[] for _ in layout.takes]
        self._values: dict[int, list[int]] = {}  # by constraint
        self.picks: list[Pick] = []
        for position, consumed in usage:
            self.use(position, consumed, 1)
        self._requests = [[self._counted(each) for each in choices] for choices in layout.requests]
        roles: list[list[object]] = [[each, layout.capacity[at]] for at, each in enumerate(layout.takes)]
        for number, each in enumerate(each for choices in self._requests for each in choices):
            for option in each.options:
                roles[option.position].append((number, *option[1:]))
        self._roles = list(map(tuple, roles))  # equal for devices that nothing tells apart

    def meet(self, request: int) -> bool:
        """Meets this request and all later ones, or changes nothing."""
        if request == len(self._requests):
            return True
        for each in self._requests[request]:
            so_far = sum(pick.claim == each.claim for pick in self.picks)
            if (
                each.number
                and so_far + each.number <= MAX_DEVICES
                and self._fill(request, each, each.options, each.number)
            ):
                return True
        return False

    def has_room(self, position: int, consumed: Consumed) -> bool:
        uses = self._uses[position]
        if not uses:
            return all(self._counters[counter] >= amount for counter, amount in self._layout.takes[position])
        return consumed != WHOLE and WHOLE not in uses and self._has_capacity(position, consumed)

    def use(self, position: int, consumed: Consumed, sign: int) -> None:
        uses = self._uses[position]
        if sign < 0:
            uses.remove(consumed)
        for counter, amount in () if uses else self._layout.takes[position]:
            self._counters[counter] -= sign * amount
        if sign > 0:
            uses.append(consumed)

    def _has_capacity(self, position: int, consumed: Consumed) -> bool:
        wanted = [pair for each in (*self._uses[position], consumed) for pair in each]
        capacity = self._layout.capacity[position]
        return all(sum(n for name, n in wanted if name == which) <= there for which, there in capacity)

    def _counted(self, wanted: Alternative) -> Alternative:
        """Settles what `All` means. As for kube-scheduler, it leaves out a shareable device that is too full."""
        if wanted.number is not None:
            return wanted
        options, barred = (
            tuple(each for each in some if self._has_capacity(each.position, each.consumed or ()))
            for some in (wanted.options, wanted.barred)
        )
        return wanted._replace(options=options, number=0 if barred else len(options))

    def _fill(self, request: int, wanted: Alternative, options: tuple[Option, ...], number: int) -> bool:
        if not number:
            return self.meet(request + 1)
        self._steps += len(options)
        if self._steps > _MAX_STEPS:
            raise GaveUpError
        options, failed = tuple(self._possible(wanted, options)), set()
        for at, option in enumerate(options[: max(len(options) - number + 1, 0)]):
            if (twin := (self._roles[option.position], tuple(self._uses[option.position]))) in failed:
                continue
            self._take(wanted, option, 1)
            if self._fill(request, wanted, options[at + 1 :], number - 1):
                return True
            self._take(wanted, option, -1)
            failed.add(twin)
        return False

    def _possible(self, wanted: Alternative, options: tuple[Option, ...]) -> Iterator[Option]:
        own = {each.position for each in self.picks if each.claim == wanted.claim}
        for option in options:
            if option.position in own and self._layout.capacity[option.position] == WHOLE:
                continue
            if option.consumed is not None and not self.has_room(option.position, option.consumed):
                continue
            earlier = (self._values.get(number) for number, _ in wanted.constraints)
            if all(
                not seen or (value in seen) != distinct
                for seen, (_, distinct), value in zip(earlier, wanted.constraints, option.values, strict=True)
            ):
                yield option

    def _take(self, wanted: Alternative, option: Option, sign: int) -> None:
        if option.consumed is not None:
            self.use(option.position, option.consumed, sign)
        for (number, _), value in zip(wanted.constraints, option.values, strict=True):
            seen = self._values.setdefault(number, [])
            seen[:] = [*seen, value] if sign > 0 else seen[:-1]
        pick = Pick(wanted.claim, wanted.name, option.position, option.consumed)
        self.picks[:] = [*self.picks, pick] if sign > 0 else self.picks[:-1]
