"""Tries changes with the operator's own cache, lifecycle and planner: on a dump, or in a fork of the operator."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from abreast import clock
from abreast.api.objects import Key, Raw, Record, timestamp
from abreast.api.pod import Member, Pod
from abreast.api.shape import Shape, interned
from abreast.app.plugins import load_rules
from abreast.app.sources import new_cache, sources
from abreast.cluster.cache import Cache
from abreast.cluster.listener import Listener
from abreast.cluster.store import Store
from abreast.control.release.state import GangState
from abreast.control.scheduler.gangs import GangCache
from abreast.inquiry.dump import Dump
from abreast.placement.demand import Placement
from abreast.placement.pending.plan import Plan
from abreast.placement.planner import Planner
from abreast.placement.timeline.forecast import Estimate

R = TypeVar("R", bound=Record)

Change = tuple[Store[Any], Record]
"""A record that is added to a store, or replaces the one with its name."""

_FORECAST_SECONDS = 3


class WhatIf(Listener):
    def __init__(
        self, cache: Cache, gang_cache: GangCache, now: datetime, others: Mapping[str, Sequence[Raw]], reader: str = ""
    ) -> None:
        """It takes over both caches. `others` has, by kind, the objects that workloads refer to.

        Answers name only what is in the namespace `reader`, if one is given.
        """
        self.cache, self.gang_cache, self.now, self.rules, self.reader = (
            cache,
            gang_cache,
            now,
            gang_cache.rules,
            reader,
        )
        self._stores: dict[str, Any] = {cache.kinds.unique_name(each): store for each, store in sources(cache).items()}
        kinds = (each.kind for each in cache.kinds.references)
        self._references = {(kind, _key(raw)): raw for kind in kinds for raw in others.get(kind, ())}
        self._versions = itertools.count(2**62)
        self._changed = cache.gangs.keys() - gang_cache.states.keys()
        cache.listener, gang_cache.effort = self, math.inf

    @staticmethod
    def of(dump: Dump) -> "WhatIf":
        cache = new_cache(dump.config, dump.home)
        for resource, store in sources(cache).items():
            store.is_listed = (kind := cache.kinds.unique_name(resource)) in dump.objects
            for raw in dump.objects.get(kind, ()):
                store.put(raw)
        cache.usage.load(dump.taken_at)
        cache.usage.history.review(cache.queue_tree, dump.taken_at)
        gang_cache = GangCache(cache, Planner(load_rules(dump.config)), dump.config.timing)
        return WhatIf(cache, gang_cache, dump.taken_at, dump.objects)

    def gang_changed(self, key: Key) -> None:
        self._changed.add(key)

    def reference(self, kind: str, key: Key) -> Raw | None:
        return self._references.get((kind, key))

    def put(self, kind: str, raw: Raw) -> Raw:
        """Add or replace an object, and return it with the metadata that the API server would add."""
        version = next(self._versions)
        given = {"uid": _uid(version), "creationTimestamp": timestamp(self.now), "generation": 1}
        raw = raw | {"metadata": given | raw["metadata"] | {"resourceVersion": str(version)}}
        if kind in self._stores:
            self._stores[kind].put(raw)
        else:
            self._references[kind, _key(raw)] = raw
        return raw

    def copy_of(self, record: R, name: str, **fields: Any) -> R:
        """Another object like this one."""
        return replace(record, name=name, uid=_uid(next(self._versions)), **fields)

    def problem_with(self, kind: str, raw: Raw) -> str | None:
        malformed: tuple[Record, str] | None = self._stores[kind].malformed.get(_key(raw))
        return malformed and malformed[1]

    @contextmanager
    def trying(self, changes: Sequence[Change]) -> Iterator[None]:
        """Apply the changes while the context is open, and undo them afterwards."""
        before = [(store, record.key, store.records.get(record.key)) for store, record in changes]
        for store, record in changes:
            store.suppose(record.key, replace(record, version=next(self._versions)))
        try:
            yield
        finally:
            for store, key, old in reversed(before):
                store.suppose(key, old)

    @contextmanager
    def reshaping(self, gang: Key, edit: Callable[[Shape], Shape]) -> Iterator[None]:
        """Like `trying`, for a change to the gang's waiting pods and to those that its workload has yet to create."""
        pods, complete = self.cache.pods, self.cache.pods.complete

        def reshaped(pod: Pod) -> Pod:
            if not (isinstance(pod, Member) and pod.group_key == gang and not (pod.node or pod.pin)):
                return complete(pod)
            shape = interned(edit(pod.stated_shape or pod.shape))
            return complete(replace(pod, shape=shape, stated_shape=None, footprint=shape.footprint))

        def use(completion: Callable[[Pod], Pod]) -> None:
            pods.complete = completion
            self.cache.gangs.workloads.forget_templates(gang)
            self.gang_changed(gang)

        use(reshaped)
        try:
            with self.trying([(pods, reshaped(pod)) for pod in self.cache.gangs.pods_of(gang)]):
                yield
        finally:
            use(complete)

    @contextmanager
    def consolidating(self) -> Iterator[None]:
        planner, settings = self.gang_cache.planner, self.rules.settings
        settings = settings.model_copy(update={"actions": [*settings.actions, "consolidate"]})
        self.gang_cache.planner = Planner(replace(self.rules, settings=settings))
        try:
            yield
        finally:
            self.gang_cache.planner = planner

    def estimates(self, gangs: set[Key]) -> dict[Key, Estimate]:
        """Gives up in a long line, where the operator's own estimates will come."""
        found, until = dict[Key, Estimate](), clock.monotonic() + _FORECAST_SECONDS
        for step in self.gang_cache.forecast(self.now).steps() if gangs else ():
            found |= step
            if gangs <= found.keys() or clock.monotonic() > until:
                break
        return found

    def plan(self, about: Collection[Key] = ()) -> Plan:
        """With `about`, a long backlog gets no more turns than the operator would give it, besides those gangs'."""
        self._start_afresh(about)
        return self.gang_cache.plan(self.now)[0]

    def placements(self, about: Key | None = None, until: float = math.inf) -> dict[Key, Placement]:
        """In the order of the gangs' turns. Quicker than `plan`, since none is adopted and later taken back.

        With `about`, refusals have no messages. The rest are left out once that gang is refused, or at `until`.
        """

        def ends_after(key: Key, has_nodes: bool) -> bool:
            return (key == about and not has_nodes) or clock.monotonic() > until

        self._start_afresh([about] if about else [])
        self.cache.daemons.keep_room(self.now)
        inputs = replace(self.gang_cache.inputs(self.now), ends_after=ends_after, explaining=about is None)
        return self.gang_cache.planner.plan(inputs).placements

    def _start_afresh(self, about: Collection[Key]) -> None:
        keep_backlog = bool(about) and self.gang_cache.has_long_backlog
        self.gang_cache.forget_plans(self.now, keep_backlog=keep_backlog)
        changed, self._changed = self._changed, set()
        for key in changed:
            self.gang_cache.assess(key, self.now)
        if keep_backlog:
            self.gang_cache.catch_up(about, self.now)

    def state(self, key: Key) -> GangState:
        return self.gang_cache.states[key]


def _uid(version: int) -> str:
    return f"{version % 2**32:08x}-new"


def _key(raw: Raw) -> Key:
    return Key(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
