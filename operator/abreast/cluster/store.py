"""A store keeps the newest known record of each object of one kind, like an informer's cache."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Generic, TypeVar

from abreast.api.model import describe_error
from abreast.api.objects import Key, Raw, Record, identity

logger = logging.getLogger(__name__)

T = TypeVar("T", bound=Record)

_REMEMBERED_DELETIONS = 2048


class Store(Generic[T]):
    """Takes objects from watches, lists and write responses, in any order, and keeps the newest version of each.

    `on_change` is not called for a new version in which no parsed field has changed. So an index must hold keys and not
    records. Otherwise a conditional write would use an outdated resourceVersion forever.
    """

    def __init__(self, kind: str, parse: Callable[[Raw], T]) -> None:
        self._kind, self._parse = kind, parse
        self.on_change: list[Callable[[T | None, T | None], None]] = []
        self.on_version: list[Callable[[T | None, T | None], None]] = []  # as `on_change`, but for every version
        self.on_malformed: list[Callable[[Record], None]] = []
        self.on_listed: list[Callable[[], None]] = []  # called when `is_listed` changes
        self.complete: Callable[[T], T] = lambda record: record  # adds what a record takes from other objects
        self.records: dict[Key, T] = {}
        self.by_uid: dict[str, T] = {}
        self.mirror: dict[str, T] | None = None  # an index by UID that it shares with other stores
        self.malformed: dict[Key, tuple[Record, str]] = {}  # objects that could not be parsed, each with the error
        self.check: Callable[[Raw, T], Sequence[str]] | None = None  # finds mistakes that leave an object usable
        self.mistakes: dict[Key, Sequence[str]] = {}
        self.is_listed = False  # until this is true, an object that is missing here may still exist
        self.unwatched_seconds = 0.0  # how long ago the deletion that `on_change` is told of may have happened
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def put(self, raw: Raw) -> None:
        seen = identity(raw)
        known = self._known(key := Key(seen["namespace"], seen["name"]))
        if seen["uid"] in self._deleted or (known and known.version >= seen["version"]):
            return
        if known and known.uid != seen["uid"]:
            self.remove(known)
        try:
            record = self.complete(self._parse(raw))
            mistakes = self.check(raw, record) if self.check else ()
        except Exception as error:  # one malformed object must not block the others
            unparsed = Record(**seen)
            self.malformed[key] = unparsed, describe_error(error)
            self._drop(key)
            logger.warning("Ignoring the %s %s: %r", self._kind, key, describe_error(error))
            for tell in self.on_malformed:
                tell(unparsed)
            return
        self.malformed.pop(key, None)
        self.mistakes.pop(key, None)
        if mistakes:
            self.mistakes[key] = mistakes
        self._keep(record)

    def assume(self, before: T, after: Callable[[], T]) -> None:
        """Applies a successful conditional write whose response has no object, unless the watch already shows it."""
        if (known := self.by_uid.get(before.uid)) and known.version == before.version:
            self._keep(after())

    def refresh(self, uids: Iterable[str]) -> None:
        """Completes these records again, after a change of what they take from other objects."""
        for uid in list(uids):
            if uid in self.by_uid:
                self._keep(self.complete(self.by_uid[uid]))

    def suppose(self, key: Key, record: T | None) -> None:
        """Adds, replaces or removes a record in the cache alone, to see what would follow."""
        if record:
            self._keep(record)
        else:
            self._drop(key)

    def update(self, raw: Raw) -> None:
        """Stores the response to a write, unless the watch has shown the object's deletion meanwhile."""
        if self._known(Record(**identity(raw)).key):
            self.put(raw)

    def delete(self, raw: Raw) -> None:
        self.remove(Record(**identity(raw)))

    def remove(self, gone: Record) -> None:
        self._deleted[gone.uid] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        known = self._known(gone.key)
        if known and known.uid == gone.uid:
            self.malformed.pop(gone.key, None)
            self._drop(gone.key)

    def retain(self, uids: Collection[str], version: int | None, unwatched_seconds: float = 0) -> None:
        """After a list at `version`, removes the objects that it lacks, whose deletion the watch missed.

        `version` is `None` if the API server does not serve this kind.
        """
        was_listed, self.is_listed = self.is_listed, version is not None
        for tell in self.on_listed if was_listed != self.is_listed else ():
            tell()
        everything: list[Record] = [*self.records.values(), *(each for each, _ in self.malformed.values())]
        self.unwatched_seconds = unwatched_seconds
        for known in everything:
            if known.uid not in uids and (version is None or known.version <= version):
                self.remove(known)
        self.unwatched_seconds = 0

    def _keep(self, record: T) -> None:
        key = record.key
        old = self.records.get(key)
        self.records[key] = self.by_uid[record.uid] = record
        if self.mirror is not None:
            self.mirror[record.uid] = record
        self._tell(old, record)

    def _tell(self, old: T | None, new: T | None) -> None:
        for tell in self.on_version if old == new else self.on_change + self.on_version:
            try:
                tell(old, new)
            # Raising would end the watch and the process, and the next process would fail on the same object.
            except Exception:
                logger.exception("The %s %s could not be taken in", self._kind, either(old, new).key)

    def _known(self, key: Key) -> Record | None:
        return self.malformed[key][0] if key in self.malformed else self.records.get(key)

    def _drop(self, key: Key) -> None:
        self.mistakes.pop(key, None)
        if old := self.records.pop(key, None):
            del self.by_uid[old.uid]
            (self.mirror or {}).pop(old.uid, None)
            self._tell(old, None)


def either(old: T | None, new: T | None) -> T:
    """Returns the new record of a change, or the old one if the change is a deletion."""
    record = new or old
    assert record is not None
    return record
