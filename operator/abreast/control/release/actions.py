"""The writes that the leader can make for a gang, as data. `next_action` chooses one, and the executor makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from abreast.api.grant import Grant
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause, PodGroup, PodGroupStatus
from abreast.api.selectors import Selector
from abreast.api.slot import Slot
from abreast.control.bind_plugin import Binding
from abreast.workloads.kind import Patch, Workload


@dataclass(frozen=True)
class WriteStatus:
    group: PodGroup
    status: PodGroupStatus


@dataclass(frozen=True)
class CreateGroup:
    body: Raw


@dataclass(frozen=True)
class PatchGroup:
    group: PodGroup
    patch: list[Raw]


@dataclass(frozen=True)
class Touch:
    """Gives pods a new resourceVersion. That fails any write to them that is still in flight, and makes a
    kube-scheduler that has restarted read their holds."""

    pods: Sequence[Pod]
    epoch: int  # the canary's count of kube-scheduler's restarts


@dataclass(frozen=True)
class Hold:
    """Nominates gated members for their nodes, so that kube-scheduler keeps their room."""

    pods: Sequence[Member]
    nodes: Mapping[str, str]  # by UID


@dataclass(frozen=True)
class LiftHolds:
    """This also fails a release of these pods that is still in flight."""

    pods: Sequence[Member]


@dataclass(frozen=True)
class ReplacePlaceholders:
    """Holds each of `slots` with a new placeholder pod, and then removes the `old` ones."""

    gang: Key
    slots: Sequence[Slot]
    members: Sequence[Member]  # one for each set of requests, since a placeholder takes its priority from them
    old: Sequence[Pod]


@dataclass(frozen=True)
class RemoveHelpers:
    """Deletes pods that the operator has made."""

    pods: Sequence[Pod]


@dataclass(frozen=True)
class AskCanary:
    """Starts the wait for kube-scheduler to have seen the gang's holds. The canary does its own writes."""


@dataclass(frozen=True)
class Release:
    """Pins members to their nodes and removes their gate."""

    pods: Sequence[Member]
    nodes: Mapping[str, str]  # by UID
    grant: Grant
    bounds: Mapping[str, Selector]  # by UID: where each member that can't be pinned may go


@dataclass(frozen=True)
class Bind:
    """Direct binding. It reserves all of `bindings` and starts their volumes, and then binds those in `now`."""

    gang: Key
    grant: Grant
    bindings: Sequence[Binding]
    now: Sequence[Binding]


@dataclass(frozen=True)
class EndBindings:
    """Tells the bind plugins that reserved members have been bound after all, or will not be."""

    gang: Key
    bindings: Sequence[Binding]


@dataclass(frozen=True)
class UpdateGrants:
    """Rewrites the note in which each running member carries the terms of its admission."""

    pods: Sequence[tuple[Member, Grant]]


@dataclass(frozen=True)
class Repair:
    """Deletes released members that can't bind to their nodes, so that their workload replaces them."""

    group: PodGroup
    pods: Sequence[Member]


@dataclass(frozen=True)
class MarkDisrupted:
    pods: Sequence[Member]
    why: str


@dataclass(frozen=True)
class PatchWorkloads:
    """Suspends or resumes them."""

    changes: Sequence[tuple[Workload, list[Patch]]]


@dataclass(frozen=True)
class Evict:
    """For the members of a gang that is being stopped."""

    pods: Sequence[Pod]


@dataclass(frozen=True)
class Displace:
    """Evicts single pods, and tells them and their gangs why."""

    pods: Sequence[tuple[Pod, Cause]]


Write = (
    WriteStatus
    | CreateGroup
    | PatchGroup
    | Touch
    | Hold
    | LiftHolds
    | ReplacePlaceholders
    | RemoveHelpers
    | Release
    | Bind
    | EndBindings
    | UpdateGrants
    | Repair
    | MarkDisrupted
    | PatchWorkloads
    | Evict
    | Displace
)
Action = Write | AskCanary
