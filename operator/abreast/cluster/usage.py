"""Adds what the meter has measured to the stored usage, day by day, and keeps the planner's history of it.

A stored day has totals, and the time through which they count. A leader goes on from there, so nothing counts twice.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import lru_cache

from abreast.api.model import describe_error
from abreast.api.quantity import Amounts, no_counts
from abreast.api.usage import DAYS_KEPT, Account, DayUsage, StoredDay, Use
from abreast.cluster.meter import Charge, Meter
from abreast.cluster.stores import Stores
from abreast.placement.queues.history import LONGEST_PERIOD, History, by_day

logger = logging.getLogger(__name__)

STORED_WITHIN = timedelta(seconds=10)  # of a change
_NOISE = 1e-6


class UsageLog:
    def __init__(self, stores: Stores, meter: Meter, half_life: float) -> None:
        self._stores, self.meter = stores, meter
        self.history = History(half_life)
        self.through: datetime | None = None
        self.open_days: dict[date, DayUsage] = {}  # the last day, and any other that has more than is stored
        self.led_until: datetime | None = None  # when the previous leader was last known to work

    def stored(self) -> dict[date, StoredDay]:
        days = (each.usage for each in self._stores.config_maps.records.values() if each.usage)
        return {each.day: each for each in sorted(days)}

    def days(self, first: date = date.min, last: date = date.max) -> Iterator[DayUsage]:
        stored = self.stored()
        for day in sorted(day for day in {*stored, *self.open_days} if first <= day <= last):
            try:
                yield self.open_days.get(day) or stored[day].read()
            except ValueError as error:
                logger.warning("The usage of %s is damaged, and counts as none: %s", day, describe_error(error))

    def load(self, now: datetime) -> None:
        """Starts again from what is stored."""
        self.open_days, self.history = {}, History(self.history.half_life)
        self.through = max((each.through for each in self.stored().values()), default=self.meter.started_at)
        for usage in self.days(min(self.through or now, now).date() - LONGEST_PERIOD):
            totals = self.history.days[usage.day] = defaultdict[str, Counter[str]](Counter)
            for account, use in usage.uses.items():
                totals[account.queue].update({account.resource: use.ran + use.held})
            self.open_days = {usage.day: usage}
            self.history.recent, self.history.spent_at = usage.recent, usage.spent_at

    def resume(self, now: datetime) -> None:
        """For a new leader. Each change is stored soon, so the stored rates held until the last leader stopped."""
        self.meter.start()
        self.meter.backdate()
        self.load(now)
        if self.led_until and self.meter.started_at:
            rates = [
                (key, use.running, use.holding) for day in self.open_days.values() for key, use in day.uses.items()
            ]
            self._add(
                min(self.led_until, self.meter.started_at) - 3 * STORED_WITHIN,
                lambda start, end: {
                    account: Use(ran * (end - start).total_seconds(), held * (end - start).total_seconds())
                    for account, ran, held in rates
                    if ran or held
                },
            )
        self.advance(now)

    def advance(self, now: datetime) -> list[Mapping[Account, Use]]:
        """Counts the time until now, and returns what that has added."""
        return self._add(now, lambda start, end: _by_account(self.meter.between(start, end)))

    def to_store(self, day: date) -> DayUsage:
        usage = self.open_days[day]
        usage.recent, usage.spent_at = self.history.recent, dict(self.history.spent_at)
        for use in usage.uses.values():
            use.running = use.holding = 0
        for account, rate in _by_account(self.meter.charges).items():
            use = usage.of(account)
            use.running, use.holding = use.running + rate.ran, use.holding + rate.held
        return usage

    def _add(
        self, until: datetime, measure: Callable[[datetime, datetime], Mapping[Account, Use]]
    ) -> list[Mapping[Account, Use]]:
        added = []
        for start, end in by_day(max(self.through or until, until - timedelta(days=DAYS_KEPT)), until):
            added.append(uses := measure(start, end))
            if uses and start.date() not in self.open_days:
                self.open_days[start.date()] = DayUsage(start.date(), start)
            by_user: defaultdict[tuple[str, str], Counter[str]] = defaultdict(no_counts)
            if usage := self.open_days.get(start.date()):
                usage.through = end
                for account, new in uses.items():
                    use = usage.of(account)
                    use.ran, use.held = use.ran + new.ran, use.held + new.held
                    by_user[account.queue, account.user][account.resource] += new.ran + new.held  # type: ignore[assignment]
            self.history.add(by_user, start, end)
            self.through = end
        return added


def _by_account(charges: Mapping[Charge, float]) -> dict[Account, Use]:
    """Held room is what is reserved beyond what is bound. An end that was seen late gives a negative time."""
    uses: defaultdict[Account, Use] = defaultdict(Use)
    for charge, number in charges.items():
        for account, amount in _accounts(charge[:4], charge.requests) if abs(number) > _NOISE else ():
            if charge.is_bound:
                uses[account].ran += amount * number
            else:
                uses[account].held += amount * number
    for use in uses.values():
        use.held = max(use.held - max(use.ran, 0), 0)
    return uses


@lru_cache(maxsize=4096)
def _accounts(whose: tuple[str, str, str, str], requests: Amounts) -> list[tuple[Account, int]]:
    return [(Account(*whose, resource), amount) for resource, amount in requests if resource != "pods"]
