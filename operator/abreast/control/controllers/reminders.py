"""Reminds kube-scheduler that a device is in use, after two claims have had it for a moment.

kube-scheduler keeps the allocated devices in a set. When Abreast finds that it has allocated a device at the same
moment as kube-scheduler, and gives it back, the device leaves that set although the other claim still has it. So a
*reminder*, a claim in Abreast's namespace that no pod uses, is then allocated the device, which puts it back. Deleting
the reminder takes it out again, so that waits until the device has been free for a while.
"""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from abreast.api import names
from abreast.api.devices import DeviceId
from abreast.api.objects import Key, Raw
from abreast.api.resource_claim import ResourceClaim
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.resources import RESOURCE_CLAIMS

_QUIET = timedelta(seconds=30)
_REQUEST = "device"


class ReminderController(Controller[DeviceId]):
    pause = 0

    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__()
        self._client, self._cache, self._inventory = client, cache, cache.occupancy.devices
        self._doubled: set[DeviceId] = set()  # allocated to two claims at once, and with no reminder yet
        self._free_since: dict[DeviceId, datetime] = {}

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[DeviceId]]]:
        yield self._cache.resource_claims, self._devices_of

    def _devices_of(self, old: ResourceClaim | None, new: ResourceClaim | None) -> list[DeviceId]:
        claims = [each for each in (old, new) if each]
        devices = {use.device for each in claims if each.allocation for use in each.allocation.uses}
        self._doubled |= devices & self._inventory.doubled
        devices.update(each.reminder_of for each in claims if each.reminder_of)
        for device in devices:
            self._free_since.pop(device, None)
        return [each for each in devices if each in self._doubled or self._cache.pod_claims.reminders.of(each)]

    def reconcile(self, key: DeviceId, now: datetime) -> Step | None:
        reminders = [self._cache.resource_claims.records[each] for each in self._cache.pod_claims.reminders.of(key)]
        ready = next((each for each in reminders if each.allocation is None), None)
        if key in self._doubled and not ready:  # made ahead, so that only one write is left when the time comes
            return partial(self._create, key, len(reminders))
        self._doubled.discard(key)
        if key in self._inventory.holders:
            return partial(self._allocate, ready, key) if ready and key not in self._inventory.doubled else None
        due = self._free_since.setdefault(key, now) + _QUIET if reminders else None
        if due and now < due:
            self.queue.add_after(key, (due - now).total_seconds())
        return partial(self._delete, reminders) if due and now >= due else None

    async def _create(self, device: DeviceId, number: int) -> None:
        named = " ".join(device)
        name = f"abreast-reminder-{hashlib.sha256(named.encode()).hexdigest()[:12]}-{number}"
        meta: Raw = Key(self._client.credentials.namespace, name)._asdict()
        meta |= {"labels": {names.HELPER_LABEL: "reminder"}, "annotations": {names.REMINDER_ANNOTATION: named}}
        spec = {"devices": {"requests": [{"name": _REQUEST, "exactly": {"deviceClassName": "none"}}]}}
        self._cache.resource_claims.put(await self._client.create(RESOURCE_CLAIMS, {"metadata": meta, "spec": spec}))

    async def _allocate(self, reminder: ResourceClaim, device: DeviceId) -> None:
        result = {"request": _REQUEST, "driver": device.driver, "pool": device.pool, "device": device.name}
        patch = {"status": {"allocation": {"devices": {"results": [result]}}}}
        self._cache.resource_claims.update(await self._client.patch(RESOURCE_CLAIMS, reminder, patch, "status"))

    async def _delete(self, reminders: list[ResourceClaim]) -> None:
        for each in sorted(reminders, key=lambda each: (len(each.name), each.name), reverse=True):
            await self._client.delete(RESOURCE_CLAIMS, each)
            self._cache.resource_claims.remove(each)
