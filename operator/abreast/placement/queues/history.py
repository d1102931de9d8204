"""Keeps what the planner needs of past usage: each queue's and user's recent use, and how far each budget is spent."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from abreast.api.queue import QueueBudget
from abreast.api.text import number
from abreast.api.usage import Recent, budget_hours, in_hours, midnight
from abreast.placement.queues.tree import QueueTree

LONGEST_PERIOD = timedelta(days=31)
_FORGOTTEN = 1e-4  # of one device, core or GiB


class BudgetUse(NamedTuple):
    queue: str
    spec: QueueBudget
    hours: dict[str, float]  # what the budget allows
    used: dict[str, float]  # in whole hundredths of that, so that it seldom changes
    renews_at: datetime
    spent_at: datetime | None = None

    def beyond(self, part: float) -> list[str]:
        """The resources of which at least this part is used."""
        return [name for name, hours in self.hours.items() if self.used[name] >= hours * part]

    def has_lent_since(self, start: datetime | None) -> bool:
        """Whether a gang that started then got idle room that the budget no longer covered."""
        return bool(self.spec.when_spent == "Borrow" and start and self.spent_at and start >= self.spent_at)

    def describe(self, resource: str) -> str:
        used, hours = number(self.used[resource]), number(self.hours[resource])
        return (
            f"the queue {self.queue} has used {used} of its {hours} {resource} hours for this "
            f"{self.spec.period.lower()}, and its budget renews on {self.renews_at:%Y-%m-%d at %H:%M} UTC"
        )


@dataclass
class History:
    """Its owner adds usage and then calls `review`. The planner only reads it."""

    half_life: float = 0
    recent: Recent = field(default_factory=dict)
    days: dict[date, dict[str, Counter[str]]] = field(default_factory=dict)  # by queue: amounts times seconds
    spent_at: Mapping[str, datetime] = field(default_factory=dict)
    # The results of `review`. A queue's include its descendants'.
    budgets: Mapping[str, BudgetUse] = field(default_factory=dict)
    recent_by_queue: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def matters_to(self, tree: QueueTree) -> bool:
        return bool(self.half_life or tree.budgeted)

    def copy(self) -> "History":
        days = {day: {queue: each.copy() for queue, each in totals.items()} for day, totals in self.days.items()}
        return replace(self, days=days)

    def add(self, used: Mapping[tuple[str, str], Mapping[str, float]], start: datetime, end: datetime) -> None:
        """`used` has amounts times seconds by queue and user. `start` and `end` are within one day."""
        if start.date() not in self.days:
            self.days = {day: each for day, each in self.days.items() if day > start.date() - LONGEST_PERIOD}
        totals = self.days.setdefault(start.date(), {})
        for (queue, _), amounts in used.items():
            totals.setdefault(queue, Counter()).update(amounts)
        seconds = (end - start).total_seconds()
        kept = 0.5 ** (seconds / self.half_life) if self.half_life else 0
        recent: Recent = {}
        for whose in {*self.recent, *used} if self.half_life else ():
            old, new = self.recent.get(whose, {}), used.get(whose, {})
            mean = {name: old.get(name, 0) * kept + new.get(name, 0) / seconds * (1 - kept) for name in {*old, *new}}
            if new or any(in_hours(name, amount * 3600) > _FORGOTTEN for name, amount in mean.items()):
                recent[whose] = mean
        self.recent = recent

    def review(self, tree: QueueTree, now: datetime) -> None:
        by_queue: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (queue, _), amounts in sorted(self.recent.items()):
            for name in tree.paths.get(queue, ()):
                by_queue[name].update(amounts)
        self.recent_by_queue = dict(by_queue)
        self.budgets = {queue: self._budget(tree, queue, now) for queue in tree.budgeted}
        self.spent_at = {queue: each.spent_at for queue, each in self.budgets.items() if each.spent_at}

    def spent(self, tree: QueueTree, queue: str, wanted: Mapping[str, int]) -> Iterator[tuple[BudgetUse, str]]:
        """The spent budgets that bear on a gang of this queue, each with its resource."""
        for name in tree.paths.get(queue, ()) if self.spent_at else ():
            if name in self.spent_at:
                yield from ((self.budgets[name], each) for each in self.budgets[name].beyond(1) if wanted.get(each))

    @property
    def renews_at(self) -> datetime | None:
        """When the next spent budget allows something again."""
        budgets = (each for each in self.budgets.values() if any(map(each.hours.get, each.beyond(1))))
        return min((each.renews_at for each in budgets), default=None)

    def _budget(self, tree: QueueTree, queue: str, now: datetime) -> BudgetUse:
        spec = tree.specs[queue].budget
        assert spec is not None
        first, last = _period(spec, now.date())
        below = tree.descendants(queue)
        totals = [each[name] for day, each in self.days.items() if day >= first for name in below if name in each]
        hours = {name: budget_hours(name, quantity) for name, quantity in spec.hours.items()}
        used = {name: _hundredths(in_hours(name, sum(each[name] for each in totals)), hours[name]) for name in hours}
        use = BudgetUse(queue, spec, hours, used, midnight(last))
        return use._replace(spent_at=max(self.spent_at.get(queue, now), midnight(first))) if use.beyond(1) else use


def by_day(start: datetime, end: datetime) -> Iterator[tuple[datetime, datetime]]:
    """Cuts a stretch of time at each midnight in UTC."""
    while start < end:
        until = min(midnight(start.date() + timedelta(days=1)), end)
        yield start, until
        start = until


def _period(budget: QueueBudget, today: date) -> tuple[date, date]:
    """The period's first day, and the next period's."""
    if budget.period == "Month":
        return today.replace(day=1), (today.replace(day=28) + timedelta(days=4)).replace(day=1)
    if budget.period == "Week":
        return (monday := today - timedelta(days=today.weekday())), monday + timedelta(days=7)
    return today, today + timedelta(days=1)


def _hundredths(used: float, hours: float) -> float:
    return hours * (math.floor(used / hours * 100 + 1e-9) / 100) if hours else 0
