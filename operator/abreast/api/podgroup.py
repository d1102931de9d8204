"""Defines the PodGroup custom resource, which describes a gang: pods that start together or not at all."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from operator import not_
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from abreast.api import names
from abreast.api.model import Condition, Model, Quantity
from abreast.api.objects import Raw, Record, identity, owner_uids

MAX_MEMBERS = 20_000
MAX_SHAPES = 2_000  # the most distinct pod shapes (see shape.py) in a gang; each needs arrays with an entry per node
MAX_ROLES = 100
MAX_SPARES = 100
MAX_VICTIMS = 4_000  # in one status, which etcd limits to 1.5 MiB
MAX_SECONDS = 2**31 - 1


_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LabelKey = Annotated[str, Field(pattern=rf"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{_NAME}$", max_length=317)]
FlavorName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
MAX_FLAVORS = 64


class Segment(Model):
    size: int = Field(ge=1, le=MAX_MEMBERS)
    """How many consecutive ranks of one role make a segment."""
    key: LabelKey
    """The node label whose value they share."""


class Topology(Model):
    required: LabelKey | None = None
    """All members share one value of this node label."""
    preferred: list[LabelKey] = Field([], max_length=8)
    """Node labels, widest first. The gang uses as few values of each as it can."""
    segment: Segment | None = None
    """Keeps each run of ranks together."""


class ExpectedToleration(Model):
    key: str | None = None
    """The taint's key. Absent: any."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """Whether the taint's value must be equal, or may be any."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect. Absent: any."""
    toleration_seconds: int | None = None
    """Has no bearing on placement. It is accepted so that a pod's tolerations can be copied here."""


class Expected(Model):
    role: str | None = Field(None, pattern=f"^{_NAME}$")
    """Their label abreast.dev/role. Absent: any member beyond the minimum counts as one of them."""
    count: int = Field(ge=0, le=MAX_MEMBERS)
    """How many will come."""
    requests: dict[str, Quantity] = Field(max_length=32)
    """What each will request."""
    node_selector: dict[str, str] = {}
    """Their node selector."""
    tolerations: list[ExpectedToleration] = []
    """Their tolerations."""


class PodGroupSpec(Model):
    min_member: int = Field(ge=1, le=MAX_MEMBERS)
    """How many pods must fit before any of them starts. Pods join by the label abreast.dev/pod-group."""
    min_role_member: dict[str, Annotated[int, Field(ge=0, le=MAX_MEMBERS)]] = Field({}, max_length=MAX_ROLES)
    """How many pods of each role must be among them, by the pod label abreast.dev/role."""
    max_member: int | None = Field(None, ge=1, le=MAX_MEMBERS)
    """How many may run at once. Further members wait. Absent: 20,000."""
    schedule_timeout_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """How long to wait for room, from the first member or the last edit of this spec. 0 waits for ever."""
    schedule_deadline: AwareDatetime | None = None
    """If it has not been released by then it is TimedOut, whatever the timeoutPolicy."""
    timeout_policy: Literal["Stop", "Retry"] = "Stop"
    """After a timeout, Stop waits for an edit of this spec or a new attempt. Retry backs off and waits
    again. Neither deletes a pod."""
    bind_timeout_seconds: int = Field(120, ge=1, le=MAX_SECONDS)
    """How long a released gang may go without one more member being bound, before it is rolled back.
    Five times that while a claim is provisioning."""
    member_loss_policy: Literal["Replace", "Restart"] = "Replace"
    """When a failure or a disruption takes a running gang under its minimum, Replace keeps the other members and
    waits for replacements. Restart stops and requeues them all."""
    recovery_timeout_seconds: int = Field(300, ge=1, le=MAX_SECONDS)
    """How long a running gang may stay under its minimum, before it is stopped and requeued."""
    ready_timeout_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """How long its minimum may be bound and not Ready, before it is stopped and requeued. 0 is for ever."""
    max_requeues: int | None = Field(None, ge=0, le=MAX_SECONDS)
    """How often it is requeued after a setback of its own. The next one makes it Failed. Preemptions and evictions
    don't count. Absent: no limit."""
    spares: int = Field(0, ge=0, le=MAX_SPARES)
    """It starts only with room for this many more of its largest member, within its required topology. A lost member is
    replaced there. Until then that room counts in its queue, and is lent."""
    suspend: bool = False
    """Keeps the gang from starting, and stops it if it runs. Its workloads are suspended; other members
    are evicted."""
    queue: str = Field("default", min_length=1, max_length=253)
    """The Queue whose share it uses."""
    flavors: list[FlavorName] = Field([], max_length=MAX_FLAVORS)
    """The Flavors that it accepts, best first. Absent: its queue's."""
    priority_class_name: str | None = None
    """Its priority, if its Queue lists this class. Otherwise its members' lowest priority counts."""
    preemptible: bool = True
    """If false it is never preempted, and starts only within its queue's deserved share."""
    revocable: bool = False
    """Whether it may use revocable nodes. It is stopped and requeued when their window closes."""
    min_runtime_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """It is safe from preemption this long after it starts, up to its queue's maxProtectionSeconds."""
    max_runtime_seconds: int = Field(0, ge=0, le=MAX_SECONDS)
    """After running this long it is stopped and Failed. In return it may use room that is being kept for a
    later start. 0 is no limit, or that of its Queue."""
    topology: Topology | None = None
    """How close together the members must be."""
    expected: list[Expected] = Field([], max_length=8)
    """Members beyond minMember that are created later, such as a driver's executors. The gang starts only
    with room for them, which is then kept for recoveryTimeoutSeconds."""
    min_resources: dict[str, Quantity] = Field({}, max_length=32)
    """Where only a total is known: the gang starts only while this much is free in the cluster. It is
    checked, and not kept."""
    profile: str | None = Field(None, max_length=63)
    """The scoring profile, from the operator's configuration. Absent: default."""


class Phase(StrEnum):
    PENDING = "Pending"
    WAITING = "Waiting"
    RUNNING = "Running"
    TIMED_OUT = "TimedOut"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class MemberCounts(Model):
    present: int = 0
    """Members that exist and have not finished."""
    gated: int = 0
    """Members that wait at the gate."""
    bound: int = 0
    """Members that have a node."""
    ready: int = 0
    """Members that are Ready."""
    succeeded: int = 0
    """Members that succeeded in this attempt, deleted ones too."""
    failed: int = 0
    """Members that failed in this attempt, deleted ones too."""


class Cause(Model):
    reason: str
    """One CamelCase word."""
    message: str
    """The same in a sentence."""


class Stop(Cause):
    final: bool = False
    """Whether the attempt then fails, because members without an owner can't be replaced."""


class PastStop(Cause):
    at: AwareDatetime
    """When the stop began."""
    for_gang: str | None = None
    """The gang that got its room, as NAMESPACE/NAME, if that is of the same namespace."""
    ran_seconds: int | None = None
    """How long the run had lasted."""


class EstimateBasis(Model):
    rests_on: Literal["Limits", "Guesses"]
    """Limits: every gang that ends before then is taken to run for its whole time limit. Guesses: some are taken to
    run as long as their users' earlier gangs did."""
    waits_for: str
    """What must happen last before it starts."""


class AttemptOwner(Model):
    api_version: str
    """The owner's API version."""
    kind: str
    """The owner's kind."""
    name: str
    """The owner's name."""
    uid: str
    """The owner's UID."""


class Tally(Model):
    succeeded: int = 0
    """Members seen to succeed."""
    succeeded_by_role: dict[str, int] | None = None
    """The same, for each role that has a minimum."""
    failed: int = 0
    """Members seen to fail."""
    counted: str | None = None
    """The first eight characters of the UID of each remaining pod that must not be counted again."""


class RunningMinimum(Model):
    members: int
    """How many members it needs in all."""
    roles: dict[str, int] | None = None
    """The same by role."""


class ObservedPod(Expected):
    template: str
    """A checksum of the template that they were made from."""


class ReservedRoom(Model):
    role: str | None = None
    """The role of the members that this room is for, or (spare)."""
    requests: dict[str, Quantity]
    """What each of them requests."""
    nodes: str = Field(pattern=r"^[^,*]+(\*[0-9]{1,6})?(,[^,*]+(\*[0-9]{1,6})?)*$")
    """The nodes, separated by commas. NAME*3 is room for three members."""


class Attempt(Model):
    number: int
    """Counts from 1."""
    started_at: AwareDatetime
    """When the first member came. Among gangs of one priority the oldest attempt goes first."""
    newest_member_at: AwareDatetime
    """When the newest member was created."""
    waiting_since: AwareDatetime | None = None
    """What scheduleTimeoutSeconds counts from. Absent while that clock is stopped."""
    incomplete_since: AwareDatetime | None = None
    """What bindTimeoutSeconds counts from or, in the phase Running, recoveryTimeoutSeconds."""
    shortfall: Literal["Rollout", "Loss"] | None = None
    """Why it runs under its minimum, where that is known. A rollout never gets it stopped."""
    stranded_since: AwareDatetime | None = None
    """Since when kube-scheduler has refused a released member."""
    resumed_at: AwareDatetime | None = None
    """When its workload was resumed, until a member is released. bindTimeoutSeconds counts from it."""
    waits_at_gate: bool | None = None
    """Whether its workload is resumed without room, because earlier pods did not come or did not fit as planned."""
    observed_pods: list[ObservedPod] | None = None
    """What its pods asked for, where admission had changed them. It is planned so until its template changes."""
    stage: int | None = None
    """How many of its workload's pod sets that others wait for had finished when the attempt began."""
    stages_since: AwareDatetime | None = None
    """Since when it has run without the members that its workload creates later."""
    ran_at: AwareDatetime | None = None
    """When the minimum was first bound."""
    running_since: AwareDatetime | None = None
    """When it last began to run. Absent while it is stopped."""
    running_minimum: RunningMinimum | None = None
    """Present while it runs with a lower minimum than its spec's, because it was scaled or edited meanwhile."""
    idle_since: AwareDatetime | None = None
    """Since when no member has been alive, under an owner of a kind that Abreast does not watch."""
    ended_at: AwareDatetime | None = None
    """When the attempt ended."""
    ran_seconds: int | None = None
    """How long it has run, apart from its present run."""
    lent_by: list[str] | None = None
    """The UIDs of the waiting gangs whose drained room it has borrowed. It is stopped if that lets one start."""
    backfilled: bool | None = None
    """Whether it got drained, earmarked or reserved room because of its time limit."""
    promoted_at: AwareDatetime | None = None
    """When an administrator moved it to the front, with `abreast promote`. That lasts for one run."""
    extended_by_seconds: int | None = Field(None, ge=0, le=MAX_SECONDS)
    """What an administrator has added to the time limit of its present run, with `abreast extend`."""
    reclaimed: bool | None = None
    """Whether it took its room back from another queue. It then yields only to a queue that is worse off."""
    # Zeros are left out, since each field adds to the API server's work for a status write.
    setbacks: int = Field(0, exclude_if=not_)
    """Timeouts and rollbacks so far. Each doubles the next back-off."""
    requeues: int | None = None
    """Those of the setbacks that count toward maxRequeues, if it has that."""
    disrupted: bool | None = None
    """Whether it is under its minimum because a member was evicted or preempted."""
    not_ready_since: AwareDatetime | None = None
    """What readyTimeoutSeconds counts from."""
    destination: list[ReservedRoom] | None = None
    """The room to which it is being moved."""
    repairs: int | None = None
    """Rounds of repairs since it last began to run. Each doubles the pause before the next."""
    not_before: AwareDatetime | None = None
    """When the present back-off ends."""
    cause: Cause | None = None
    """The last setback, or how the attempt ended."""
    avoid_nodes: list[str] | None = None
    """Nodes on which a member failed, or failed to bind. They are used only if no others will do."""
    avoid_until: AwareDatetime | None = None
    """When those nodes are forgiven."""
    owners: list[AttemptOwner] = Field([], exclude_if=not_)
    """The members' controllers. The attempt lasts while one of them has more to run."""
    tally: Tally = Field(Tally(), exclude_if=lambda tally: tally == Tally())
    """The members that have finished."""


class Victim(Model):
    kind: Literal["PodGroup", "Pod"]
    """A whole gang, or a single pod."""
    namespace: str
    """Its namespace, or empty if that is not the gang's own."""
    name: str
    """Its name, or empty likewise."""
    uid: str
    """Its UID."""
    running_since: AwareDatetime | None = None
    """Which run of a gang is meant, so that a later one is left alone."""
    why: Literal["Borrowed", "TimeSlice", "Moved"] | None = None
    """`Borrowed` if its room was lent, `TimeSlice` if its slice is over, `Moved` if it fits elsewhere; absent if it
    goes for priority or share."""
    moves_to: list[ReservedRoom] | None = None
    """The room that is free for it, if it is moved."""


class EarmarkedCapability(Model):
    queue: str
    """The queue that has the capability: the gang's own, or an ancestor."""
    resource: str
    """The resource, with its flavor if the capability is for one."""


class Preemption(Model):
    victims: list[Victim]
    """What is being evicted."""
    across_queues: bool = False
    """Whether it takes back room that other queues have borrowed."""

    @property
    def by_run(self) -> dict[tuple[str, datetime | None], Victim]:
        return {(each.uid, each.running_since): each for each in self.victims}


class GangUsage(Model):
    hours: dict[str, float]
    """By resource, for the room that it had while it ran. Those of memory are of a GiB."""
    until: AwareDatetime
    """The time through which they are counted."""


class PodGroupStatus(Model):
    phase: Phase | None = None
    """Pending: too few members exist. Waiting: no room yet, or being released. Running: the minimum is
    bound. TimedOut: the timeout passed before release. Succeeded, Failed: the attempt has ended."""
    message: str = ""
    """Why the gang is in this phase, with numbers."""
    observed_generation: int = 0
    """The generation of the spec that this status is about."""
    user: str | None = None
    """Who submitted it. Absent if no webhook saw that; its namespace then stands in."""
    members: MemberCounts = MemberCounts()
    """The members, counted by state."""
    conditions: list[Condition] = []
    """MembersPresent, Reserved, Scheduled, Ready and Degraded, and MembersHealthy while that is false."""
    attempt: Attempt | None = None
    """The present or last run of the gang."""
    reservation: list[ReservedRoom] | None = None
    """The room that is promised to this gang. A new leader resumes from it."""
    spares: list[str] | None = None
    """The node of each spare that it has."""
    flavor: str | None = None
    """The Flavor of the nodes that it has, or had when it ended. If its roles have several, all, with commas."""
    stop: Stop | None = None
    """Present while the gang is being stopped."""
    preemption: Preemption | None = None
    """Present while others are evicted for this gang. The room is in its reservation already."""
    place_in_line: int | None = None
    """Among the waiting gangs of its queue, from 1."""
    earmarks: list[EarmarkedCapability] | None = None
    """The capabilities of which later gangs get only what this one does not need. A new leader resumes from it."""
    priority: int | None = None
    """Its priority, unless that is 0."""
    estimated_start: AwareDatetime | None = None
    """When it is expected to start, going by what runs and waits now. Absent if nothing suggests a time."""
    estimate: EstimateBasis | None = None
    """What that time rests on."""
    ends_by: AwareDatetime | None = None
    """When it reaches its time limit, if it runs and has one."""
    stops: list[PastStop] | None = None
    """The last five times that it was stopped, oldest first."""
    usage: GangUsage | None = None
    """What its attempt has used. It is brought up to date when its room changes, and when it ends."""


class PodGroupResource(Model):
    """A PodGroup is a gang: pods that start together or not at all."""

    spec: PodGroupSpec
    """What the gang needs."""
    status: PodGroupStatus = PodGroupStatus()
    """Where the gang stands. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodGroup(Record):
    """The cache's record of a PodGroup."""

    generation: int
    created: datetime
    terminating: bool
    owner_uids: frozenset[str]
    made_for_minimum: str | None  # on a PodGroup that the operator created: the min-member that its pods last asked for
    made_for_queue: str | None = None  # likewise, the queue that its pods last asked for
    made_for_spec: str = ""  # likewise, the other fields, as JSON
    spec: PodGroupSpec
    status: PodGroupStatus


def parse_podgroup(raw: Raw) -> PodGroup:
    meta = raw["metadata"]
    body = PodGroupResource.model_validate(raw)
    for part in filter(None, (body.status, body.status.members, body.status.attempt, *body.status.conditions)):
        part.model_fields_set.clear()  # nothing reads it, and it is a third of a gang's record
    implicit = names.IMPLICIT_LABEL in (meta.get("labels") or {})
    return PodGroup(
        **identity(raw),
        generation=meta["generation"],
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        terminating="deletionTimestamp" in meta,
        owner_uids=owner_uids(raw),
        made_for_minimum=(meta.get("annotations") or {}).get(names.MIN_MEMBER_ANNOTATION) if implicit else None,
        made_for_queue=(meta.get("annotations") or {}).get(names.QUEUE_LABEL),
        made_for_spec=(meta.get("annotations") or {}).get(names.SPEC_ANNOTATION, ""),
        spec=body.spec,
        status=body.status,
    )
