"""Stores the usage, keeps the planner's history and the metrics up to date, and logs each gang that ends."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from abreast import clock, metrics
from abreast.api import names
from abreast.api.objects import Key, Raw, Record, timestamp
from abreast.api.podgroup import PodGroup
from abreast.api.usage import DAYS_KEPT, Account, Use, in_hours, key_of
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.cluster.usage import STORED_WITHIN
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.gang.run_time import with_run_so_far
from abreast.kube.client import Client
from abreast.kube.resources import CONFIG_MAPS
from abreast.placement.hints import ClusterEvent
from abreast.placement.queues.history import BudgetUse

gang_log = logging.getLogger(names.GANG_LOG)

_STORED_AT_REST = timedelta(hours=1)
_COUNTED_EVERY = timedelta(seconds=5)  # or in every batch, if plans depend on past usage
_A_CHARGE = timedelta(milliseconds=5)  # of pause for each charge, so that counting takes about 1% of the time
_NOTABLE = 0.05  # the share of all recent use by which a queue's must change to call for a new plan
_KEY = Key("", "usage")


class UsageController(Controller[Key]):
    pause, polls = 1, True

    def __init__(
        self, client: Client, cache: Cache, on_budgets: Callable[[], None], catch_up_pods: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__()
        self._catch_up_pods = catch_up_pods
        self._client, self._cache, self._log, self._on_budgets = client, cache, cache.usage, on_budgets
        self._log.resume(now := clock.now())  # before the first plan, which goes by the budgets
        self._log.history.review(cache.queue_tree, now)
        self._recent = self._log.history.recent_by_queue
        self._spent_at: Mapping[str, datetime] | None = None  # as last stored by this leader

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._cache.groups, _log_end

    def keys_to_reconcile(self, due: list[Key]) -> Iterable[Key]:
        log, now = self._log, clock.now()
        every = timedelta() if log.history.matters_to(self._cache.queue_tree) else _COUNTED_EVERY
        if now >= (log.through or now) + max(every, _A_CHARGE * len(log.meter.charges)):
            self._count(now)
        return [_KEY]

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        log, stored = self._log, self._log.stored()
        first_change = log.meter.changes[0].at if log.meter.changes else now
        for day, usage in sorted(log.open_days.items()):
            through = stored[day].through if day in stored else None
            if day != max(log.open_days) and through == usage.through:
                del log.open_days[day]
            elif through != usage.through and (
                day != now.date()
                or now >= first_change + STORED_WITHIN
                or log.history.spent_at != self._spent_at
                or (through and log.meter.charges and now >= through + _STORED_AT_REST)
                or through is None
            ):
                return self.store
        for day in stored:
            if day <= now.date() - timedelta(days=DAYS_KEPT):
                return partial(self._delete, self._cache.config_maps.records[key_of(day, self._cache.home)])
        return None

    async def store(self) -> None:
        """Stores the usage until now, which no successor will count again.

        Behind a watch that has stalled or lags, pods that have ended would count as running, so it first catches up.
        """
        await self._catch_up_pods()
        self._count(clock.now())
        await asyncio.sleep(0)  # with thousands of accounts, counting and encoding each take as long as a start
        log, spent_at = self._log, self._log.history.spent_at
        for day, data in [(day, log.to_store(day).to_data()) for day in sorted(log.open_days)]:
            await self._store(day, data)
        self._spent_at = spent_at

    def _count(self, now: datetime) -> None:
        history, tree, before = self._log.history, self._cache.queue_tree, self._log.history.budgets
        for added in self._log.advance(now):
            self._publish(added)
        history.review(tree, now)
        if history.budgets != before:
            self._on_budgets()
        if _spent(history.budgets) != _spent(before):
            self._cache.note(ClusterEvent.QUEUE)
        if _has_moved(self._recent, history.recent_by_queue):
            self._recent = history.recent_by_queue
            self._cache.note(ClusterEvent.TURN)

    def _publish(self, added: Mapping[Account, Use]) -> None:
        known, series = self._cache.queue_tree.specs, defaultdict[tuple[str, str, str], Use](Use)
        for (queue, _, _, flavor, resource), use in added.items():
            total = series[queue if queue in known else "", flavor, resource]
            total.ran, total.held = total.ran + max(use.ran, 0), total.held + max(use.held, 0)
        for labels, total in series.items():
            metrics.RAN_HOURS.labels(*labels).inc(in_hours(labels[-1], total.ran))
            metrics.HELD_HOURS.labels(*labels).inc(in_hours(labels[-1], total.held))

    async def _store(self, day: date, data: Raw) -> None:
        store, key = self._cache.config_maps, key_of(day, self._cache.home)
        if stored := store.records.get(key):
            store.update(await self._client.patch(CONFIG_MAPS, stored, {"data": data}))
        else:
            meta = {**key._asdict(), "labels": {names.USAGE_LABEL: str(day)}}
            store.put(await self._client.create(CONFIG_MAPS, {"metadata": meta, "data": data}))

    async def _delete(self, stored: Record) -> None:
        await self._client.delete(CONFIG_MAPS, stored)
        self._cache.config_maps.remove(stored)


def _spent(budgets: Mapping[str, BudgetUse]) -> dict[str, tuple[list[str], datetime]]:
    """What a plan goes by. Further use of a budget that is spent changes nothing for the gangs."""
    return {name: (each.beyond(1), each.renews_at) for name, each in budgets.items() if each.spent_at}


def _has_moved(before: Mapping[str, Mapping[str, float]], after: Mapping[str, Mapping[str, float]]) -> bool:
    """Whether the queues' recent use has changed enough to change their shares."""
    for name in {name for each in (*before.values(), *after.values()) for name in each}:
        old, new = ([each.get(queue, {}).get(name, 0) for queue in {*before, *after}] for each in (before, after))
        if max(abs(one - other) for one, other in zip(old, new, strict=True)) > _NOTABLE * max(sum(old), sum(new)):
            return True
    return False


def _log_end(old: PodGroup | None, new: PodGroup | None) -> list[Key]:
    """Logs a gang whose attempt ends, or that is deleted after it has run."""
    group = new or old
    if old and group and old.status.attempt and not old.status.attempt.ended_at:
        status, now = group.status, clock.now()
        usage = status.usage if new else with_run_so_far(status, now)
        if (attempt := status.attempt) and (attempt.ended_at if new else usage):
            line = {
                "event": "GangEnded",
                "time": timestamp(now),
                **group.key._asdict(),
                "uid": group.uid,
                "attempt": attempt.number,
                "phase": status.phase if new else "Deleted",
                "queue": group.spec.queue,
                "user": status.user or group.namespace,
                "flavor": status.flavor,
                "submittedAt": timestamp(attempt.started_at),
                "startedAt": attempt.ran_at and timestamp(attempt.ran_at),
                "hours": usage.hours if usage else {},
            }
            gang_log.info("%s", json.dumps(line))
    return []
