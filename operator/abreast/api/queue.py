"""Defines the Queue custom resource, and the record of a PriorityClass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, create_model

from abreast.api.model import Condition, Model, Quantity
from abreast.api.objects import Raw, Record, identity, owner_uids
from abreast.api.podgroup import MAX_FLAVORS, MAX_SECONDS, FlavorName, PodGroupSpec

DEFAULT_QUEUE = "default"
Ordering = Literal["Fair", "StrictFIFO", "ShortestFirst"]


def _optional_fields() -> dict[str, Any]:
    """The fields of a PodGroup's spec that a queue may fill in. A default for `suspend` could never be lifted."""
    return {
        name: (Annotated[each.annotation, Field(), *each.metadata] | None, Field(None, description=each.description))
        for name, each in PodGroupSpec.model_fields.items()
        if name not in ("min_member", "queue", "suspend")
    }


if TYPE_CHECKING:
    GangDefaults = Model
else:
    GangDefaults = create_model("GangDefaults", __base__=Model, **_optional_fields())


class LabelRequirement(Model):
    key: str
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is compared."""
    values: list[str] = []
    """The values for In and NotIn."""


class LabelSelector(Model):
    match_labels: dict[str, str] = {}
    """Labels that must have these values."""
    match_expressions: list[LabelRequirement] = []
    """Further requirements."""


class QueueFlavor(Model):
    name: FlavorName
    """The Flavor."""
    guarantee: dict[str, Quantity] = {}
    """Never lent to other queues, even while idle."""
    deserved: dict[str, Quantity] = {}
    """Lent while idle, and taken back on demand. Absent: the share by weight."""
    capability: dict[str, Quantity] = {}
    """The hard limit, with what it borrows."""


class PerUser(Model):
    capability: dict[str, Quantity] = {}
    """The most that one user's gangs may have at once."""
    max_running: int | None = Field(None, ge=1, le=1_000_000)
    """How many gangs one user may run at once."""


class QueueBudget(Model):
    period: Literal["Day", "Week", "Month"]
    """It renews at midnight in UTC: each day, each Monday, or on the first of each month."""
    hours: dict[str, Quantity] = Field(min_length=1, max_length=32)
    """The hours of each resource that may be run or held in one period."""
    when_spent: Literal["Wait", "Borrow"] = "Wait"
    """Wait starts no more gangs that ask for a spent resource. Borrow starts them in idle room, which other queues may
    take back. Gangs that run go on."""


class QueueSpec(Model):
    parent: str | None = None
    """The queue whose share this one divides with its siblings. Only a queue without children takes gangs."""
    weight: int = Field(1, ge=1, le=1_000_000)
    """Its share among its siblings, of each resource for which it states no deserved amount."""
    guarantee: dict[str, Quantity] = {}
    """Never lent to other queues, even while idle."""
    deserved: dict[str, Quantity] = {}
    """Lent while idle, and taken back on demand. Absent: the share by weight."""
    capability: dict[str, Quantity] = {}
    """The hard limit, with what it borrows."""
    flavors: list[QueueFlavor] = Field(
        [],
        max_length=MAX_FLAVORS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """The only Flavors that its gangs may use, best first, with its share of each. Absent: any. The amounts above
    hold over all of them together."""
    reclaimable: bool = True
    """Whether other queues may take back what it has borrowed."""
    priority: int = Field(0, ge=-(2**31), le=2**31 - 1)
    """A queue of higher priority is served before its siblings, whatever their shares."""
    ordering: Ordering = "Fair"
    """Under Fair users take turns, and a gang may pass one that does not fit.
    Under StrictFIFO none passes a gang that could fit.
    ShortestFirst goes by the run time that each user's earlier gangs suggest, at most the gang's limit."""
    patience_seconds: int = Field(86_400, ge=0, le=MAX_SECONDS)
    """A gang that has waited this long goes first: under ShortestFirst, under time slices, where users take turns, and
    among its user's gangs at a perUser limit."""
    time_slice_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """A preemptible gang that has run this long yields to one of this queue that has had less. 0 is never."""
    gang_defaults: GangDefaults | None = None
    """Fields of a PodGroup's spec, for gangs that leave them out. Each that is absent here comes from the parent."""
    max_runtime_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """The longest time limit that a gang here or below may ask for. One that asks for none gets this. 0 is no limit."""
    max_grace_seconds: int | None = Field(None, ge=1, le=MAX_SECONDS)
    """The longest that a member here or below may take to stop, when it is preempted or stopped."""
    per_user: PerUser | None = None
    """Limits for each user, over this queue and those below it."""
    budget: QueueBudget | None = None
    """What this queue and those below it may use in a day, a week or a month."""
    state: Literal["Open", "Closed"] = "Open"
    """A closed queue starts no more gangs. Those that run go on."""
    namespace_selector: LabelSelector | None = None
    """The namespaces that may use it. Absent: all."""
    priority_class_names: list[str] = []
    """The classes that a PodGroup's priorityClassName may name."""
    max_protection_seconds: int = Field(3600, ge=0, le=MAX_SECONDS)
    """The upper limit on a gang's minRuntimeSeconds."""
    node_selector: dict[str, str] = {}
    """Its gangs run only on nodes with these labels, and its guarantee and what it deserves are of those nodes."""


class GangCounts(Model):
    pending: int = 0
    """Gangs with too few members."""
    waiting: int = 0
    """Gangs that wait for room."""
    running: int = 0
    """Gangs that run."""
    timed_out: int = 0
    """Gangs that have timed out."""
    succeeded: int = 0
    """Gangs whose last attempt succeeded."""
    failed: int = 0
    """Gangs whose last attempt failed."""

    @classmethod
    def of(cls, phases: Mapping[str, int]) -> Self:
        return cls.model_validate({phase[0].lower() + phase[1:]: number for phase, number in phases.items()})


class FlavorUsage(Model):
    name: str
    """The Flavor."""
    allocated: dict[str, Quantity] = {}
    """What its gangs use or have reserved there."""
    deserved: dict[str, Quantity] = {}
    """What it is entitled to there now."""


class BudgetStatus(Model):
    used: dict[str, float] = {}
    """The hours of this period, in whole hundredths of the budget. Those of memory are of a GiB."""
    renews_at: AwareDatetime
    """When the next period begins."""


class QueueStatus(Model):
    allocated: dict[str, Quantity] = {}
    """What its gangs, and its children's, use or have reserved."""
    deserved: dict[str, Quantity] = {}
    """What it is entitled to now, given what all queues ask for."""
    flavors: list[FlavorUsage] | None = None
    """The same for each flavor that it may use or does use."""
    share: str = "0"
    """Allocated divided by deserved, on its fullest resource. Above 1 it is borrowing."""
    counts: GangCounts = GangCounts()
    """Its gangs, and its children's, by phase."""
    budget: BudgetStatus | None = None
    """How much of its budget is spent."""
    conditions: list[Condition] = []
    """Ready: it starts gangs, and its guarantee can be kept. Valid: all in its spec has the effect that it seems to.
    WithinBudget, if it has one: no resource's hours are spent."""


class QueueResource(Model):
    """A Queue is a team's share of the cluster. The queue named default needs no object."""

    spec: QueueSpec = QueueSpec()
    """The share and its rules."""
    status: QueueStatus = QueueStatus()
    """What it uses. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Queue(Record):
    generation: int
    owner_uids: frozenset[str]
    spec: QueueSpec
    status: QueueStatus


@dataclass(frozen=True, slots=True, kw_only=True)
class PriorityClass(Record):
    value: int
    preempts: bool
    is_default: bool = False


def parse_queue(raw: Raw) -> Queue:
    body = QueueResource.model_validate(raw)
    return Queue(
        **identity(raw),
        generation=raw["metadata"]["generation"],
        owner_uids=owner_uids(raw),
        spec=body.spec,
        status=body.status,
    )


def parse_priority_class(raw: Raw) -> PriorityClass:
    preempts, is_default = raw.get("preemptionPolicy") != "Never", bool(raw.get("globalDefault"))
    return PriorityClass(**identity(raw), value=raw.get("value", 0), preempts=preempts, is_default=is_default)
