"""Records how long each gang that has ended ran, so that the guesses of run times survive a change of leader."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import PodGroup
from abreast.api.run_times import Run, spell_run_times, with_runs
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.resources import CONFIG_MAPS


class RunTimesController(Controller[Key]):
    pause = 2

    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__()
        self._client, self._cache = client, cache
        self._unrecorded: set[tuple[str, Run]] = set()  # kept here, since a PodGroup may go as soon as it has ended

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._cache.groups, self._note

    def _note(self, old: PodGroup | None, new: PodGroup | None) -> list[Key]:
        attempt = new.status.attempt if new else None
        if not (new and attempt and attempt.ended_at and attempt.ran_seconds):
            return []
        # A deleted workload mostly takes its PodGroup with it, so only chance would decide which such runs count.
        if attempt.cause and attempt.cause.reason == "MembersDeleted":
            return []
        self._unrecorded.add(
            (new.status.user or new.namespace, Run(int(attempt.ended_at.timestamp()), attempt.ran_seconds))
        )
        return [self._cache.run_times_key]

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        times = with_runs(self._cache.run_times, self._unrecorded)
        self._unrecorded = {(user, run) for user, run in self._unrecorded if run in times.get(user, ())}
        if times != self._cache.run_times:
            return partial(self._write, key, spell_run_times(times))
        self._unrecorded.clear()
        return None

    async def _write(self, key: Key, data: Raw) -> None:
        store = self._cache.config_maps
        if stored := store.records.get(key):
            store.update(await self._client.patch(CONFIG_MAPS, stored, {"data": data}))
        else:
            meta = {**key._asdict(), "labels": {names.HELPER_LABEL: "run-times"}}
            store.put(await self._client.create(CONFIG_MAPS, {"metadata": meta, "data": data}))
