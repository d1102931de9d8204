"""Holds what the stand-ins read: the newest known version of every object that they watch."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from abreast.api.objects import Key, Raw, Record, conditions_of, identity, is_true
from abreast.api.resource import Resource
from abreast.cluster.store import Store

JOBS = Resource("batch/v1", "jobs", "Job")
STATEFUL_SETS = Resource("apps/v1", "statefulsets", "StatefulSet")


@dataclass(frozen=True, slots=True, kw_only=True)
class Object(Record):
    resource: Resource
    raw: Raw  # shared with every reader, so never changed in place

    @property
    def spec(self) -> Raw:
        return self.raw.get("spec") or {}

    @property
    def status(self) -> Raw:
        return self.raw.get("status") or {}

    @property
    def labels(self) -> dict[str, str]:
        return self.raw["metadata"].get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.raw["metadata"].get("annotations") or {}

    @property
    def owners(self) -> list[str]:
        return [each["uid"] for each in self.raw["metadata"].get("ownerReferences") or ()]

    @property
    def is_deleted(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"]

    @property
    def phase(self) -> str:
        return str(self.status.get("phase", ""))

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def has(self, *conditions: str) -> bool:
        """Whether any of these conditions is true."""
        return any(is_true(conditions_of(self.raw), each) for each in conditions)


def _parse(resource: Resource, raw: Raw) -> Object:
    return Object(**identity(raw), resource=resource, raw=raw)


class View:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.stores = {each: Store(each.kind, partial(_parse, each)) for each in resources}
        self.by_uid: dict[str, Object] = {}
        self.remembered: defaultdict[str, set[str]] = defaultdict(set)  # by UID, until that object is gone
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._serials = itertools.count()
        for store in self.stores.values():
            store.on_change.append(self._index)

    def find(self, resource: Resource, namespace: str, name: str) -> Object | None:
        return self.stores[resource].records.get(Key(namespace, name))

    def children(self, owner_uid: str, resource: Resource) -> list[Object]:
        owned = (self.by_uid[uid] for uid in self._children.get(owner_uid, ()))
        return [each for each in owned if each.resource == resource]

    def child(self, owner: Object, resource: Resource) -> Object | None:
        return next(iter(self.children(owner.uid, resource)), None)

    def lineage(self, start: Object) -> Iterator[Object]:
        """Yield the object, its owners, their owners and so on."""
        line, seen = [start], {start.uid}
        for each in line:
            yield each
            line += [self.by_uid[uid] for uid in each.owners if uid in self.by_uid and uid not in seen]
            seen.update(each.owners)

    def suffix(self) -> str:
        """Return a new ending for a generated name. They are the same on every run."""
        return digest(str(next(self._serials)))[:5]

    def _index(self, old: Object | None, new: Object | None) -> None:
        if old:
            del self.by_uid[old.uid]
            for owner in old.owners:
                self._children[owner].pop(old.uid, None)
                if not self._children[owner]:
                    del self._children[owner]
            if not new:
                self.remembered.pop(old.uid, None)
        if new:
            self.by_uid[new.uid] = new
            for owner in new.owners:
                self._children[owner][new.uid] = None


def digest(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
