"""Keeps a Queue for each of Kueue's cohorts. A cohort exists once a ClusterQueue names it, even with no object."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

from abreast.adapters.kueue_queues import ClusterQueues, Cohorts, cohort_of, cohort_spec, queue_name
from abreast.api import names
from abreast.api.foreign import Foreign
from abreast.api.objects import Key, OwnerRef, Raw
from abreast.api.queue import Queue, QueueSpec
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.controllers.adapters import difference
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.resources import QUEUES


class CohortController(Controller[str]):
    pause = 0.05

    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__()
        self._client, self._cache = client, cache
        self._stores = {
            kind: store for kind, store in cache.foreign.items() if isinstance(kind, ClusterQueues | Cohorts)
        }

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[str]]]:
        for store in self._stores.values():
            yield store, lambda *_: self._names()
        if self._stores:
            yield self._cache.flavors, lambda old, new: () if old and new else self._names()
            yield self._cache.queues, lambda old, new: () if old and new and old.spec == new.spec else self._names()

    def _names(self) -> set[str]:
        return {
            name
            for kind, store in self._stores.items()
            for each in store.records.values()
            for name in self._named(kind, each)
        }

    @staticmethod
    def _named(kind: object, each: Foreign) -> list[str]:
        """Returns the cohorts that the object is, or is directly in."""
        return list(filter(None, (cohort_of(each), each.name if isinstance(kind, Cohorts) else None)))

    def reconcile(self, key: str, now: datetime) -> Step | None:
        objects = [(kind, each) for kind, store in self._stores.items() for each in store.records.values()]
        # The garbage collector deletes the Queue with the last of these.
        owners = [
            OwnerRef(kind.api_version, kind.kind, each.name, each.uid)
            for kind, each in objects
            if key in self._named(kind, each) and not each.terminating
        ]
        if not owners:
            return None
        cohorts = {each.name: each for kind, each in objects if isinstance(kind, Cohorts)}
        stated = cohort_spec(
            key,
            cohorts,
            [each for kind, each in objects if isinstance(kind, ClusterQueues)],
            self._cache.queue_tree.flavors,
        )
        spec = QueueSpec.model_validate({field: value for field, value in stated.items() if value is not None}).to_raw()
        references = [each.to_raw() for each in owners]
        if (ours := self._cache.queues.records.get(Key("", queue_name(key)))) is None:
            meta = {"name": queue_name(key), "labels": {names.ADAPTED_LABEL: "true"}, "ownerReferences": references}
            return partial(self._create, {"metadata": meta, "spec": spec})
        if not ours.owner_uids:  # an administrator's own
            return None
        patch = difference(ours.spec.to_raw(), {field: spec.get(field) for field in stated})
        if ours.owner_uids != {each.uid for each in owners}:
            patch.append({"op": "add", "path": "/metadata/ownerReferences", "value": references})
        return partial(self._patch, ours, patch) if patch else None

    async def _create(self, body: Raw) -> None:
        self._cache.queues.put(await self._client.create(QUEUES, body))

    async def _patch(self, queue: Queue, patch: list[Raw]) -> None:
        self._cache.queues.update(await self._client.patch(QUEUES, queue, patch))
