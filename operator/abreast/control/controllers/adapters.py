"""Mirrors other schedulers' objects into Abreast's, and copies status and events back onto the originals."""

import asyncio
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

from abreast.adapters.adapter import Kind, Report, Translation
from abreast.api import names
from abreast.api.events import Event
from abreast.api.flavor import FlavorSpec
from abreast.api.foreign import Foreign
from abreast.api.model import Model, describe_error
from abreast.api.objects import Key, OwnerRef, Raw, Record, as_name, identity
from abreast.api.podgroup import PodGroup, PodGroupSpec
from abreast.api.qos import QoSNodeResourceSpec
from abreast.api.queue import QueueSpec
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store, either
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.gang.status import phase_event
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError
from abreast.kube.events import Recorder
from abreast.kube.resources import FLAVORS, OFFERS, POD_GROUPS, QUEUES, Resource, resource_of

_PAUSE_AFTER_STATUS = 0.2  # limits status writes, since the counts change with every pod


class AdapterController(Controller[Key]):
    """Mirrors one kind of another scheduler's objects, and is keyed by those objects.

    Here `theirs` is the other scheduler's object, and `ours` is the Abreast object that mirrors it.
    """

    pause = 0.05

    def __init__(self, kind: Kind, client: Client, cache: Cache, recorder: Recorder) -> None:
        super().__init__()
        self._kind, self._client, self._cache, self._recorder = kind, client, cache, recorder
        self._theirs, self._their_resource = cache.foreign[kind], resource_of(kind)
        targets: dict[str, tuple[Resource, Store[Any], type[Model]]] = {
            "PodGroup": (POD_GROUPS, cache.groups, PodGroupSpec),
            "Queue": (QUEUES, cache.queues, QueueSpec),
            "Flavor": (FLAVORS, cache.flavors, FlavorSpec),
            "QoSNodeResource": (OFFERS, cache.offers, QoSNodeResourceSpec),
        }
        self._our_resource, self._ours, self._model = targets[kind.ours]
        self._keys: dict[Key, Key] = {}  # the key of each mirror to the key of its original
        self._told: dict[Key, object] = {}  # the state for which each original last got an event

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._theirs, lambda old, new: [either(old, new).key]
        yield self._ours, lambda old, new: [key] if (key := self._keys.get(either(old, new).key)) else []
        if self._kind.ours == "Queue":
            yield self._cache.flavors, lambda old, new: () if old and new else self._theirs.records
        # A mirrored PodGroup status says whether the queue admits the gang, so it depends on the Queues.
        if self._kind.ours == "PodGroup":
            yield (
                self._cache.queues,
                lambda old, new: () if old and new and old.spec == new.spec else self._theirs.records,
            )

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        theirs = self._theirs.records.get(key)
        our_key = Key(key.namespace, as_name(key.name)) if self._kind.ours == "PodGroup" else key
        if theirs is None or theirs.terminating:  # the garbage collector deletes the mirror
            self._keys.pop(our_key, None)
            self._told.pop(key, None)
            self.queue.forget(key)
            return None
        self._keys[our_key] = key
        ours = self._ours.records.get(our_key)
        try:
            translation = self._kind.translate_for(theirs, self._cache.queue_tree.flavors)
            wanted = self._checked(theirs, translation) if translation else {}
            if (deadline := self._kind.deadline(theirs)) and deadline > now:
                self.queue.add_after(key, (deadline - now).total_seconds())
        except Exception as error:  # the other scheduler's CRD may not validate its objects
            self._warn(theirs, "InvalidSpec", f"Abreast can't read it: {describe_error(error)}")
            return None
        if ours is None:
            return partial(self._create, theirs, our_key, wanted) if translation else None
        if theirs.uid in ours.owner_uids:
            if patch := difference(ours.spec.to_raw(), wanted):
                return partial(self._write, theirs, lambda: self._client.patch(self._our_resource, ours, patch))
        # The mirror has another owner, such as a deleted object of the same name, and may soon be gone.
        elif ours.owner_uids:
            self.queue.add_after(key, 1)
            if (now - theirs.created).total_seconds() > 10:
                self._warn(theirs, "NameTaken", f"the {self._kind.ours} {our_key} of Abreast stands for another object")
            return None
        return self._report(theirs, ours, now)

    def _checked(self, theirs: Foreign, translation: Translation) -> Raw:
        """Validates the translated spec, and returns its fields as Abreast's model serializes them."""
        if translation.ignored:
            self._warn(theirs, "FieldIgnored", f"Abreast can't honour {', '.join(translation.ignored)}")
        stated = {field: value for field, value in translation.spec.items() if value is not None}
        spelled = self._model.model_validate(stated).to_raw()
        return {field: spelled.get(field) for field in translation.spec}

    def _report(self, theirs: Foreign, ours: Any, now: datetime) -> Step | None:
        """Posts events on the original, and returns a write of its status if that is out of date."""
        admitted = True
        if isinstance(ours, PodGroup):
            tree, spec = self._cache.queue_tree, ours.spec
            refusal = tree.problem(spec.queue) or tree.closure(spec.queue)
            admitted = refusal is None
            if refusal:
                self._warn(theirs, refusal.reason, refusal.message)
            elif (
                spec.priority_class_name and spec.priority_class_name not in tree.specs[spec.queue].priority_class_names
            ):
                why = f"the Queue {spec.queue} does not list {spec.priority_class_name}, so the pods' priority counts"
                self._warn(theirs, "PriorityClassIgnored", f"Abreast can't honour spec.priorityClassName: {why}")
            self._tell(theirs, ours)
        status = self._kind.status(theirs, Report(ours.status, admitted, now))
        if all((theirs.status.get(field) or None) == (value or None) for field, value in status.items()):
            return None
        return partial(self._write_status, theirs, status)

    def _tell(self, theirs: Foreign, ours: PodGroup) -> None:
        status = ours.status
        reported = theirs.uid, status.phase, [each.reason for each in status.conditions if each.type == "Scheduled"]
        if status.phase and self._told.get(theirs.key) != reported:
            self._told[theirs.key] = reported
            self._recorder.post(self._their_resource, theirs, phase_event(status), once=True)

    async def _create(self, theirs: Foreign, key: Key, spec: Raw) -> None:
        owner = OwnerRef(self._kind.api_version, self._kind.kind, theirs.name, theirs.uid)
        meta = {**key._asdict(), "labels": {names.ADAPTED_LABEL: "true"}, "ownerReferences": [owner.to_raw()]}
        body = {"metadata": meta, "spec": {field: value for field, value in spec.items() if value is not None}}
        await self._write(theirs, lambda: self._client.create(self._our_resource, body))

    async def _write(self, theirs: Foreign, request: Any) -> None:
        try:
            self._ours.put(await request())
        except RefusedError as error:
            self._warn(theirs, "InvalidSpec", f"Abreast can't take it over as it is: {error}")
            raise

    async def _write_status(self, theirs: Foreign, status: Raw) -> None:
        sub = "status" if self._kind.status_subresource else ""
        answer = await self._client.patch(self._their_resource, theirs, {"status": status}, sub)
        # The patch changed nothing, so the installed CRD has a status subresource after all.
        if not sub and Record(**identity(answer)).version == theirs.version:
            answer = await self._client.patch(self._their_resource, theirs, {"status": status}, "status")
        self._theirs.update(answer)
        await asyncio.sleep(_PAUSE_AFTER_STATUS)

    def _warn(self, theirs: Foreign, reason: str, message: str) -> None:
        self._recorder.post(self._their_resource, theirs, Event(reason, message, warning=True), once=True)


def difference(spec: Raw, wanted: Raw) -> list[Raw]:
    """Returns a JSON patch from `spec` to `wanted`. Fields that the adapter does not set are left for users to edit."""
    return [
        {"op": "remove", "path": f"/spec/{field}"}
        if value is None
        else {"op": "add", "path": f"/spec/{field}", "value": value}
        for field, value in wanted.items()
        if spec.get(field) != value
    ]
