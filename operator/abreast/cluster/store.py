"""The newest known record of each object of one kind."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from typing import Generic, TypeVar

from abreast.api.model import describe_error
from abreast.api.objects import Key, Raw, Record, identity

logger = logging.getLogger(__name__)

T = TypeVar("T", bound=Record)

_REMEMBERED_DELETIONS = 2048


class Store(Generic[T]):
    """Fed by watches, lists and the answers to our own writes, in any order: older versions lose.

    `on_change` is not told of a new version in which nothing that we read has changed. So an index must
    keep keys and not records, or a guarded write would carry an old version for ever.
    """

    def __init__(self, kind: str, parse: Callable[[Raw], T]) -> None:
        self._kind, self._parse = kind, parse
        self.on_change: list[Callable[[T | None, T | None], None]] = []
        self.on_malformed: list[Callable[[Record], None]] = []
        self.records: dict[Key, T] = {}
        self.by_uid: dict[str, T] = {}
        self.malformed: dict[Key, tuple[Record, str]] = {}
        self.check: Callable[[Raw, T], Sequence[str]] | None = None  # for mistakes that leave an object usable
        self.mistakes: dict[Key, Sequence[str]] = {}
        self.is_listed = False  # if not, an object that is missing here may exist all the same
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def put(self, raw: Raw) -> None:
        seen = Record(**identity(raw))
        known = self._known(seen.key)
        if seen.uid in self._deleted or (known and known.version >= seen.version):
            return
        if known and known.uid != seen.uid:
            self.remove(known)
        try:
            record = self._parse(raw)
            mistakes = self.check(raw, record) if self.check else ()
        except Exception as error:  # whatever is wrong with this object, the others go on
            self.malformed[seen.key] = seen, describe_error(error)
            self._drop(seen.key)
            logger.warning("Ignoring the %s %s: %r", self._kind, seen.key, describe_error(error))
            for tell in self.on_malformed:
                tell(seen)
            return
        self.malformed.pop(seen.key, None)
        self.mistakes.pop(seen.key, None)
        if mistakes:
            self.mistakes[seen.key] = mistakes
        self._keep(record)

    def assume(self, before: T, after: Callable[[], T]) -> None:
        """Shows a guarded write whose answer holds no object, unless the watch has been quicker."""
        if (known := self.by_uid.get(before.uid)) and known.version == before.version:
            self._keep(after())

    def update(self, raw: Raw) -> None:
        """Takes the answer to a write, unless the watch has shown the object's deletion meanwhile."""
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

    def retain(self, uids: Collection[str], version: int | None) -> None:
        """After a list at `version`: removes what was deleted unseen. `None` if the kind is not served."""
        self.is_listed = version is not None
        everything: list[Record] = [*self.records.values(), *(each for each, _ in self.malformed.values())]
        for known in everything:
            if known.uid not in uids and (version is None or known.version <= version):
                self.remove(known)

    def _keep(self, record: T) -> None:
        key = record.key
        old = self.records.get(key)
        self.records[key] = self.by_uid[record.uid] = record
        if old != record:
            self._tell(old, record)

    def _tell(self, old: T | None, new: T | None) -> None:
        for tell in self.on_change:
            try:
                tell(old, new)
            except Exception:  # ending the watch would end the process, and its successor would meet the same object
                logger.exception("The %s %s could not be taken in", self._kind, either(old, new).key)

    def _known(self, key: Key) -> Record | None:
        return self.malformed[key][0] if key in self.malformed else self.records.get(key)

    def _drop(self, key: Key) -> None:
        self.mistakes.pop(key, None)
        if old := self.records.pop(key, None):
            del self.by_uid[old.uid]
            self._tell(old, None)


def either(old: T | None, new: T | None) -> T:
    record = new or old
    assert record is not None
    return record
