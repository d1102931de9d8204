"""Simulates a cluster from a dump, to try changes with the operator's own cache, lifecycle and planner."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from abreast.api.objects import Key, Raw, Record, identity, timestamp
from abreast.app.plugins import load_rules
from abreast.app.sources import new_cache, sources
from abreast.cluster.listener import Listener
from abreast.control.release.state import GangState
from abreast.control.scheduler.gangs import GangCache
from abreast.inquiry.dump import Dump
from abreast.placement.pending.plan import Plan
from abreast.placement.planner import Planner

Change = tuple[str, Raw]
"""A kind, and an object of that kind that is added or replaces the object with the same name."""


class WhatIf(Listener):
    def __init__(self, dump: Dump) -> None:
        self.dump, self.now, self.rules = dump, dump.taken_at, load_rules(dump.config)
        self.cache = new_cache(dump.config, dump.home)
        self._stores: dict[str, Any] = {
            self.cache.kinds.unique_name(resource): store for resource, store in sources(self.cache).items()
        }
        self._raws: dict[tuple[str, Key], Raw] = {}
        self._versions, self._changed = itertools.count(2**62), set[Key]()
        self.gang_cache = GangCache(self.cache, Planner(self.rules), dump.config.timing)
        self.cache.listener = self
        for kind, store in self._stores.items():
            store.is_listed = kind in dump.objects
            for raw in dump.objects.get(kind, ()):
                self._raws[kind, _key(raw)] = raw
                store.put(raw)
        for kind in (each.kind for each in self.cache.kinds.references):
            self._raws |= {(kind, _key(raw)): raw for raw in dump.objects.get(kind, ())}

    def gang_changed(self, key: Key) -> None:
        self._changed.add(key)

    def raw(self, kind: str, key: Key) -> Raw | None:
        return self._raws.get((kind, key))

    def put(self, kind: str, raw: Raw) -> Raw:
        """Add or replace an object, and return it with the metadata that the API server would add."""
        version = next(self._versions)
        given = {"uid": f"{version % 2**32:08x}-new", "creationTimestamp": timestamp(self.now), "generation": 1}
        raw = raw | {"metadata": given | raw["metadata"] | {"resourceVersion": str(version)}}
        self._raws[kind, _key(raw)] = raw
        if kind in self._stores:
            self._stores[kind].put(raw)
        return raw

    def problem_with(self, kind: str, raw: Raw) -> str | None:
        malformed: tuple[Record, str] | None = self._stores[kind].malformed.get(_key(raw))
        return malformed and malformed[1]

    @contextmanager
    def trying(self, changes: Sequence[Change]) -> Iterator[None]:
        """Apply the changes while the context is open, and undo them afterwards."""
        before = [(kind, _key(raw), self.raw(kind, _key(raw))) for kind, raw in changes]
        for kind, raw in changes:
            self.put(kind, raw)
        try:
            yield
        finally:
            for kind, key, old in reversed(before):
                if old:
                    self.put(kind, old)
                else:
                    self._stores[kind].remove(Record(**identity(self._raws.pop((kind, key)))))

    def plan(self) -> Plan:
        self.gang_cache.forget_plans(self.now)
        changed, self._changed = self._changed, set()
        for key in changed:
            self.gang_cache.assess(key, self.now)
        return self.gang_cache.plan(self.now)[0]

    def state(self, key: Key) -> GangState:
        return self.gang_cache.states[key]


def _key(raw: Raw) -> Key:
    return Key(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
