"""Describes as data the writes that the leader can make for a gang. `next_action` picks one, and `Executor` runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from abreast.api.grant import Grant
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause, PodGroup, PodGroupStatus
from abreast.api.resource_claim import Allocation, Consumer, ResourceClaim
from abreast.api.selectors import Selector
from abreast.api.slot import Slot
from abreast.control.bind_plugin import Binding
from abreast.workloads.workload import Patch, Workload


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
class DeleteGroup:
    """Deletes the PodGroup of a replica that its workload, such as a LeaderWorkerSet, has scaled away."""

    group: PodGroup


@dataclass(frozen=True)
class AdoptWorkload:
    """Labels a suspended workload's pod templates, if the webhook has not, so that its pods join the gang."""

    workload: Workload
    gang: str
    outermost: Workload  # the workload that is queued: this one, or its parent
    resume: bool = False  # in the same write


@dataclass(frozen=True)
class Touch:
    """Gives pods a new resourceVersion.

    That fails any write to them that is still in flight, and makes a restarted kube-scheduler read their nominations.
    """

    pods: Sequence[Pod]
    epoch: int  # how many kube-scheduler restarts had been seen when this was chosen


@dataclass(frozen=True)
class Hold:
    """Sets `nominatedNodeName` on gated members, so that kube-scheduler keeps capacity for them."""

    pods: Sequence[Member]
    nodes: Mapping[str, str]  # pod UID to node


@dataclass(frozen=True)
class LiftHolds:
    """Clears the members' `nominatedNodeName`. This also fails any release of them that is still in flight."""

    pods: Sequence[Member]


@dataclass(frozen=True)
class ReplacePlaceholders:
    """Creates and nominates a placeholder pod for each of `slots`, and then deletes the `old` placeholders."""

    gang: Key
    slots: Sequence[Slot]
    # A sample for each set of requests and priority, from which placeholders take their priority and node selector.
    members: Sequence[Member]
    old: Sequence[Pod]


@dataclass(frozen=True)
class RemoveHelpers:
    """Deletes pods that the operator has made."""

    pods: Sequence[Pod]


class ClaimChange(NamedTuple):
    claim: ResourceClaim
    allocation: Allocation | None
    consumers: list[Consumer]  # all that it is to have


@dataclass(frozen=True)
class AllocateClaims:
    """Allocates ResourceClaims that have no devices yet, and reserves them for members."""

    changes: Sequence[ClaimChange]


@dataclass(frozen=True)
class FreeClaims:
    """Takes members out of ResourceClaims' reservations. A claim that is left with none gives its devices back."""

    changes: Sequence[ClaimChange]


@dataclass(frozen=True)
class ReadClaims:
    """Brings the newest state of some ResourceClaims into the cache."""

    keys: Sequence[Key]


@dataclass(frozen=True)
class AskCanary:
    """Asks for a canary pod, to learn when kube-scheduler has seen the gang's nominations. `Canary` does the writes."""


@dataclass(frozen=True)
class Release:
    """Pins members to their nodes through node affinity, and removes their scheduling gate."""

    pods: Sequence[Member]
    nodes: Mapping[str, str]  # pod UID to node
    grant: Grant
    bounds: Mapping[str, Selector]  # by UID: the nodes allowed to each member that can't be pinned


@dataclass(frozen=True)
class Bind:
    """Binds members directly: runs the reserve and volume hooks for all of `bindings`, then binds those in `now`."""

    gang: Key
    grant: Grant
    bindings: Sequence[Binding]
    now: Sequence[Binding]


@dataclass(frozen=True)
class EndBindings:
    """Runs post-bind for reserved members that turn out to be bound, and unreserve for those that won't be."""

    gang: Key
    bindings: Sequence[Binding]


@dataclass(frozen=True)
class UpdateGrants:
    """Rewrites the annotation in which each running member carries the terms of its admission."""

    pods: Sequence[tuple[Member, Grant]]


@dataclass(frozen=True)
class Repair:
    """Deletes released members that can't bind to their nodes, so that their workload replaces them."""

    group: PodGroup
    pods: Sequence[Member]


@dataclass(frozen=True)
class MarkDisrupted:
    """Sets the DisruptionTarget condition on members before their workload is suspended."""

    pods: Sequence[Member]
    why: Cause


@dataclass(frozen=True)
class ShortenGrace:
    """Lowers the grace period of terminating members to what their queue allows."""

    pods: Sequence[Member]
    seconds: int


@dataclass(frozen=True)
class PatchWorkloads:
    """Suspends or resumes workloads, or removes the annotation that says that Abreast suspended them."""

    changes: Sequence[tuple[Workload, list[Patch]]]


@dataclass(frozen=True)
class Untrack:
    """Keeps a Job from counting these terminating pods as failures."""

    members: Sequence[Member]


@dataclass(frozen=True)
class Evict:
    """Evicts the members of a gang that is being stopped."""

    pods: Sequence[Pod]
    why: Cause


@dataclass(frozen=True)
class Displace:
    """Evicts individual pods, and posts the reason as an event on each pod and on its PodGroup."""

    pods: Sequence[tuple[Pod, Cause]]


Write = (
    WriteStatus
    | CreateGroup
    | PatchGroup
    | DeleteGroup
    | AdoptWorkload
    | Touch
    | Hold
    | LiftHolds
    | ReplacePlaceholders
    | RemoveHelpers
    | AllocateClaims
    | FreeClaims
    | ReadClaims
    | Release
    | Bind
    | EndBindings
    | UpdateGrants
    | Repair
    | MarkDisrupted
    | ShortenGrace
    | PatchWorkloads
    | Untrack
    | Evict
    | Displace
)
Action = Write | AskCanary
