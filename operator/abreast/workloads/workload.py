"""The cached record of one workload, in terms that are the same for every kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, Record
from abreast.api.pod import Member
from abreast.api.resource import Resource
from abreast.api.workload_kind import KindDescription
from abreast.workloads.fields import nested

Outcome = Literal["Succeeded", "Failed", "Gone"]  # "Gone" means being deleted, or scaled to zero


class Patch(NamedTuple):
    """A merge patch for a workload, or for one of its subresources."""

    body: Raw
    subresource: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodSet:
    """Pods that a workload makes from one template."""

    role: str
    count: int
    first: int  # how many of them are created at the start; the others come once those run
    least: int | None = None  # how few it may scale itself down to, if it scales itself
    template: Raw  # only the fields that bear on scheduling
    selector: Mapping[str, str] = field(default_factory=dict)  # tells its pods from those of other sets of its role


class Kind(Protocol):
    """What a record needs to know of its `WorkloadKind`."""

    description: KindDescription
    resource: Resource
    name: str
    owns_pods: bool
    tracking_finalizer: str | None
    can_suspend: bool
    rank_key: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload(Record):
    """Fields that don't apply to its kind keep their defaults."""

    kind: Kind
    created: datetime
    seen_at: datetime | None = field(default=None, compare=False)  # when this process first saw it
    size: int  # how many of its pods can exist before any has started
    wanted: int  # how many pods it would run now
    role: str = ""  # the role label in its pod template
    parent: OwnerRef | None = None  # its controller owner reference
    # A message that says why it creates pods in sequence, so that `size` is not all of them.
    sequential: str | None = None

    gang: str | None = None  # the name of the gang that is made from it, if one is
    groups: int | None = None  # if it has several gangs: how many. Each has a number after `gang`
    joins: str | None = None  # the PodGroup that all its templates name
    queued: bool = False  # it has the queue label and can be suspended, so it has no pods while it waits
    labelled: bool = False  # its templates have the labels by which Abreast knows a queued workload's pods
    queue: str | None = None  # its queue label
    user: str = ""  # who created it, unless another workload's controller did
    pod_sets: Sequence[PodSet] = ()
    idle_roles: frozenset[str] = frozenset()  # of the sets that have finished before these, or that wait for them to
    stage: int = 0  # how many of the sets that others wait for have finished
    stated_spec: Raw = field(default_factory=dict)  # the PodGroup fields that it and its templates state
    problem: str | None = None  # why no gang can be made from it
    mistake: str | None = None  # why its queue label has no effect
    deadline: int | None = None  # its own time limit, in seconds
    advice: str | None = None  # what to write if it can never fit as one gang

    outcome: Outcome | None = None  # `None` until the workload ends
    succeeded: int = 0  # how many of its pods have succeeded, by its own count
    failure: str = ""  # why it failed, as its own status says

    rolling: bool = False  # it is replacing its pods with a new version
    # If it is one version of a parent, as a ReplicaSet is of a Deployment: the parent's UID.
    version_of: str | None = None
    ready: int = 0  # how many of its pods are Ready
    ranks: range | None = None  # the indexes that its pods should have now, if a user can change them
    template_gang: str | None = None  # the gang that its pod template names, if it replaces its pods one by one

    suspendable: bool = False  # it is suspended to stop its gang; otherwise its pods are evicted
    suspended: bool = False
    suspension_done: bool = False  # its controller has acted on the suspension
    suspended_by: str | None = None  # the gang for which Abreast suspended it
    suspension_is_ours: bool = True  # false if a user has since resumed and suspended it
    fails_on_disruption: bool = False  # it would fail if pods with the condition DisruptionTarget were stopped
    stop_hazard: str | None = None  # a message that says why stopping its pods in any way would fail it
    # The whole object as JSON, while Abreast may have to label its templates.
    manifest: bytes = field(default=b"", compare=False, repr=False)

    @property
    def reference(self) -> OwnerRef:
        return OwnerRef(self.kind.resource.api_version, self.kind.name, self.name, self.uid)

    @property
    def is_held_by_user(self) -> bool:
        """Whether its user has suspended it. One that is created suspended, with the queue label, is Abreast's."""
        return self.suspended and not self.suspended_by and (self.labelled or not self.queued)

    @property
    def why_no_gang(self) -> str:
        """Why no gang has been made from a workload that should have one."""
        if self.problem:
            return f"no gang can be made from it: {self.problem}"
        if not (child := self.kind.description.child):
            return "it has no pods to run, so it has no gang"
        return f"its size is read from its {child}, which its controller has not created; see its own events and status"

    def has_retired(self, pod: Member) -> bool:
        """Whether the pod's index is outside the workload's current range, so that the pod is removed on purpose."""
        return self.ranks is not None and pod.rank is not None and pod.rank not in self.ranks

    def may_replace(self, pods: Sequence[Member], terminating: Sequence[Member]) -> bool:
        """Whether the workload would replace these pods if they were deleted, and still have a retry left.

        `terminating` lists its pods that are already being deleted.
        """
        return True

    def suspend(self, gang: str) -> list[Patch]:
        """Returns the patches, in order, that suspend the workload for `gang`. Called only if it is `suspendable`."""
        return [Patch(suspension_note(gang) | nested(self.kind.description.suspend or "", True))]

    def resume(self) -> list[Patch]:
        """Returns the patches, in order, that undo `suspend`."""
        if not self.suspension_is_ours:
            return self.disown()
        return [*self.unlock(), Patch(suspension_note(None) | nested(self.kind.description.suspend or "", False))]

    def unlock(self) -> list[Patch]:
        """Returns the patches that a suspended workload needs before it is resumed or its templates are changed."""
        return []

    def disown(self) -> list[Patch]:
        """Returns a patch that only removes the suspended-by annotation.

        The workload then stays suspended as if its user had suspended it, and Abreast never resumes it.
        """
        return [Patch(suspension_note(None))]


def suspension_note(gang: str | None) -> Raw:
    """Returns a patch for the annotation that tells Abreast's suspension from a user's, even after a crash."""
    return {"metadata": {"annotations": {names.SUSPENDED_BY_ANNOTATION: gang}}}
