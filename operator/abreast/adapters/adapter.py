"""What an adapter is: how another scheduler's pods join a gang, and which of its objects stand for ours."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, ClassVar, Literal, NamedTuple

from abreast.api import names
from abreast.api.config import AdapterSettings
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw, as_name
from abreast.api.podgroup import PodGroupStatus


class Joining(NamedTuple):
    """What a pod would carry if it had been written for Abreast."""

    labels: dict[str, str]
    size: int | None = None
    spec: Raw | None = None  # more of its PodGroup, on which all members must agree
    warnings: tuple[str, ...] = ()


class Translation(NamedTuple):
    spec: Raw  # every field that it sets in ours; `None` leaves one at its default
    ignored: list[str]


class Report(NamedTuple):
    """What an object's status is worked out from."""

    status: Any  # of ours
    admitted: bool  # a gang's queue exists and is open
    now: datetime


class Kind:
    """A kind of object that is mirrored into one of ours. Its spec is only read."""

    api_version: ClassVar[str]
    kind: ClassVar[str] = "PodGroup"
    ours: ClassVar[Literal["PodGroup", "Queue", "QoSNodeResource"]] = "PodGroup"
    status_subresource: ClassVar[bool] = True
    gets_status: ClassVar[bool] = True

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    def translate(self, theirs: Foreign) -> Translation | None:
        """`None` leaves ours as it is."""
        raise NotImplementedError

    def status(self, theirs: Foreign, report: Report) -> Raw:
        """The fields to set."""
        return {}

    def deadline(self, theirs: Foreign) -> datetime | None:
        """When time alone may change its status."""
        return None


class Adapter:
    scheduler_names: ClassVar[tuple[str, ...]] = ()
    kinds: ClassVar[tuple[Kind, ...]] = ()

    def __init__(self, settings: AdapterSettings) -> None:
        self.settings = settings

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        raise NotImplementedError

    def rewrite(self, spec: Raw) -> None:
        """Changes the spec of a new pod that has joined."""


def in_group(name: str | None) -> Joining | None:
    return Joining({names.GROUP_LABEL: as_name(name)}) if name else None


def others(fields: Mapping[str, object], known: Collection[str], prefix: str = "spec") -> list[str]:
    return sorted(f"{prefix}.{name}" for name, value in fields.items() if value and name not in known)


def plain_resources(quantities: Mapping[str, object] | None) -> Raw | None:
    """Volcano's controllers add each amount again under the names that a ResourceQuota uses."""
    repeats = ("requests.", "limits.", "count/")
    return {name: str(amount) for name, amount in (quantities or {}).items() if not name.startswith(repeats)} or None


def counts(status: PodGroupStatus) -> Raw:
    return {"running": status.members.bound, "succeeded": status.members.succeeded, "failed": status.members.failed}
