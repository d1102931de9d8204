"""Defines the adapter interface.

An adapter says how pods written for another scheduler join a gang, and how that scheduler's objects are mirrored into
Abreast's. In this package `theirs` is the other scheduler's object and `ours` is its Abreast mirror.
"""

import re
from collections.abc import Collection, Container, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal, NamedTuple

from abreast.api import names
from abreast.api.config import AdapterSettings
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw, as_name
from abreast.api.podgroup import PodGroupStatus


class Joining(NamedTuple):
    """The labels and gang size that a pod would carry if it had been written for Abreast."""

    labels: dict[str, str]
    size: int | None = None
    spec: Raw | None = None  # further PodGroup spec fields, on which all members must agree
    warnings: tuple[str, ...] = ()


class Translation(NamedTuple):
    """The spec of the Abreast object that mirrors another scheduler's object."""

    spec: Raw  # every field that the adapter manages; `None` leaves a field at its default
    ignored: list[str]  # the fields of the original that Abreast can't honour


class Report(NamedTuple):
    """The inputs from which the status of another scheduler's object is computed."""

    status: Any  # the status of the Abreast mirror
    admitted: bool  # for a gang: its queue exists and is open
    now: datetime


class Kind:
    """Another scheduler's kind, which may be mirrored into an Abreast kind. The original's spec is never written."""

    api_version: str
    kind: ClassVar[str] = "PodGroup"
    # The kind of its mirrors, or else what its objects are: other names for queues, priorities, or parents of queues.
    ours: ClassVar[Literal["PodGroup", "Queue", "Flavor", "QoSNodeResource", "alias", "priority", "parent"]] = (
        "PodGroup"
    )
    other_versions: ClassVar[Sequence[str]] = ()  # that its minimal CRD serves too
    status_subresource: ClassVar[bool] = True
    gets_status: ClassVar[bool] = True  # whether Abreast writes the original's status

    @property
    def plural(self) -> str:
        return re.sub("ys$", "ies", self.kind.lower() + ("es" if self.kind.endswith("s") else "s"))

    @property
    def is_mirrored(self) -> bool:
        return self.ours in ("PodGroup", "Queue", "Flavor", "QoSNodeResource")

    def translate(self, theirs: Foreign) -> Translation | None:
        """Return the mirror's spec, or `None` to leave the mirror as it is."""
        raise NotImplementedError

    def translate_for(self, theirs: Foreign, flavors: Container[str]) -> Translation | None:
        """Like `translate`, for a kind whose mirror depends on which Flavors exist."""
        return self.translate(theirs)

    def status(self, theirs: Foreign, report: Report) -> Raw:
        """Return the status fields to set on the other scheduler's object."""
        return {}

    def deadline(self, theirs: Foreign) -> datetime | None:
        """Return the time at which the object's status may change without any event, if there is one."""
        return None


class Adapter:
    """Support for the pods and objects of one other scheduler."""

    scheduler_names: ClassVar[tuple[str, ...]] = ()
    kinds: tuple[Kind, ...] = ()
    unread_kinds: ClassVar[tuple[Kind, ...]] = ()  # these get a minimal CRD, so that manifests that have them apply

    def __init__(self, settings: AdapterSettings) -> None:
        self.settings = settings

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        """Translate a pod's labels and annotations, or return `None` if the adapter does not apply to the pod."""
        raise NotImplementedError

    def join_workload(self, meta: Raw, templates: Sequence[Raw]) -> Joining | None:
        """Translate a workload's metadata and its templates', or return `None` if the adapter does not apply to it."""
        return None

    def rewrite(self, spec: Raw) -> None:
        """Modify in place the spec of a new pod for which `join` returned a result."""


def in_group(name: str | None) -> Joining | None:
    return Joining({names.GROUP_LABEL: as_name(name)}) if name else None


def others(fields: Mapping[str, object], known: Collection[str], prefix: str = "spec") -> list[str]:
    """Return the paths of the fields that are set but not among `known`."""
    return sorted(f"{prefix}.{name}" for name, value in fields.items() if value and name not in known)


def plain_resources(quantities: Mapping[str, object] | None) -> Raw | None:
    """Drop the duplicates that Volcano's controllers add under ResourceQuota names, such as requests.cpu."""
    repeats = ("requests.", "limits.", "count/")
    return {name: str(amount) for name, amount in (quantities or {}).items() if not name.startswith(repeats)} or None


def counts(status: PodGroupStatus) -> Raw:
    return {"running": status.members.bound, "succeeded": status.members.succeeded, "failed": status.members.failed}
