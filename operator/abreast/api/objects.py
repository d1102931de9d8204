"""What all Kubernetes objects share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

Raw = dict[str, Any]
"""An object, or a part of one, as the API server sends it."""


class Key(NamedTuple):
    """Where an object lives. Cluster-scoped objects have an empty namespace."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """The base of the slim records. Two records are equal if nothing that we read has changed."""

    namespace: str
    name: str
    uid: str
    version: int = field(compare=False)

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class Identity(TypedDict):
    namespace: str
    name: str
    uid: str
    version: int


def identity(raw: Raw) -> Identity:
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
