"""Types and helpers for what all Kubernetes objects share: names, metadata, owners, conditions and timestamps."""

import re
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypedDict

Raw = dict[str, Any]
"""An object, or a part of one, as decoded from the API server's JSON."""


_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_NAME = 63
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)


class Key(NamedTuple):
    """An object's namespace and name. Cluster-scoped objects have an empty namespace."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @staticmethod
    def parse(text: str) -> "Key":
        """Reads NAMESPACE/NAME."""
        namespace, _, name = text.partition("/")
        return Key(namespace, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """The base class of records: immutable copies of an object that keep only the fields that Abreast reads.

    The resourceVersion is not compared, so two records are equal unless one of those fields has changed.
    """

    namespace: str
    name: str
    uid: str
    version: int = field(compare=False)

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class OwnerRef(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str

    def to_raw(self) -> Raw:
        return {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid}


class Identity(TypedDict):
    namespace: str
    name: str
    uid: str
    version: int


def identity(raw: Raw) -> Identity:
    """Return the fields of `Record`, to be passed to a record's constructor as keyword arguments."""
    meta = raw["metadata"]
    return {
        "namespace": meta.get("namespace", ""),
        "name": meta["name"],
        "uid": meta["uid"],
        "version": int(meta["resourceVersion"]),
    }


def conditions_of(raw: Raw) -> dict[str, Raw]:
    return {each["type"]: each for each in raw.get("status", {}).get("conditions") or ()}


def is_true(conditions: dict[str, Raw], kind: str) -> bool:
    return kind in conditions and conditions[kind]["status"] == "True"


def containers_of(spec: Raw) -> list[Raw]:
    return [*(spec.get("initContainers") or ()), *spec["containers"]]


def controller_of(raw: Raw) -> OwnerRef | None:
    for ref in raw["metadata"].get("ownerReferences") or ():
        if ref.get("controller"):
            return OwnerRef(ref["apiVersion"], ref["kind"], ref["name"], ref["uid"])
    return None


def owner_uids(raw: Raw) -> frozenset[str]:
    return frozenset(ref["uid"] for ref in raw["metadata"].get("ownerReferences") or ())


def is_name(text: str) -> bool:
    """Whether the text is valid both as an object name and as a label value."""
    return len(text) <= _MAX_NAME and bool(_NAME.fullmatch(text))


def as_name(text: str, reserve: int = 0) -> str:
    """Return the text if it passes `is_name`, or else a valid name made of a slug of the text and its checksum.

    `reserve` characters can still be added to the result.
    """
    if is_name(text) and len(text) + reserve <= _MAX_NAME:
        return text
    slug = re.sub("[^a-z0-9]+", "-", text.lower())[: _MAX_NAME - 9 - reserve].strip("-")
    return f"{slug}-{zlib.crc32(text.encode()):08x}".lstrip("-")


def timestamp(moment: datetime) -> str:
    """Format a time as Kubernetes does. `moment` must be in UTC."""
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def later(moment: datetime, seconds: float) -> datetime:
    """Add seconds to a time, clamping the time first: users can supply one so late that adding would overflow."""
    return min(moment, _LATEST) + timedelta(seconds=seconds)
