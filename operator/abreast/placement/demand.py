"""The planner's input for one gang (`Demand`) and its answer for that gang (`Placement`).

A gang is a group of pods, its members, of which a minimum must start together. A member waits behind a scheduling gate
until it is released to kube-scheduler. Meanwhile a hold keeps other pods off its capacity: either the member's own
`status.nominatedNodeName`, or that of a placeholder pod.
"""

import copy
import math
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain, product
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, unsized_devices
from abreast.api.podgroup import Cause, EarmarkedCapability, PodGroupSpec, Preemption, Victim
from abreast.api.quantity import Amounts, is_extended, no_counts, parse_amounts, sum_requests
from abreast.api.resource_claim import Allocation
from abreast.api.scope import flavor_scope, into, scoped
from abreast.api.shape import Shape
from abreast.api.slot import Slot, total_of
from abreast.gang.minimum import Minimum
from abreast.placement.segments import segments_of

Room = Slot  # the first release's name, which plugins may import


@dataclass(frozen=True)
class Demand:
    """One gang's request for capacity: the members to place, and what the gang has been given so far."""

    key: Key
    spec: PodGroupSpec
    priority: int
    since: datetime
    members: Sequence[Member]  # the pods that wait to be placed, lowest rank first
    minimum: Minimum  # how many of `members` must fit together
    placed: Sequence[Member] = ()  # bound or released already
    stand_ins: Sequence[Member] = ()  # made-up pods for the members in `spec.expected` that don't exist yet
    arrived: Collection[str] = ()  # the UIDs of the members in `spec.expected` that do exist
    half_released: bool = False  # some members have been released, but the gang is not running yet
    running: bool = False
    # Capacity charged to the gang that no placed member uses, so `members` may take it.
    own: Counter[Slot] = field(default_factory=no_counts)
    # Pod UID to node, from an earlier plan and in that plan's order.
    kept: Mapping[str, str] = field(default_factory=dict)
    avoid: Collection[str] = ()  # nodes on which a member failed, or failed to bind; used only as a last resort
    reserved: bool = False  # `own` is reserved for the gang; otherwise the gang is only waiting for it (see `drains`)
    preempts: bool = True  # whether the gang may evict other pods
    preemption: Preemption | None = None  # the preemption recorded in the PodGroup's status
    asking: bool = False  # an autoscaler has been asked for its nodes
    asking_since: datetime | None = None
    has_earmarked_in_vain: bool = False  # it fits only on new nodes, and none came of its earmark
    setbacks: int = 0  # how often it has timed out or been rolled back
    scopes: Sequence[str] = ()  # those of its queue's nodeSelector, which are charged for every member
    user: str = ""
    deadline: int = 0  # its workload's own time limit, in seconds
    stop_seconds: int = 0  # how long its members may take to stop
    can_requeue: bool = False  # it can be stopped and started again at no cost in retries
    ran_seconds: int = 0  # how long it has run before
    promoted_at: datetime | None = None
    # The terms on which it has been given drained room, as in `Placement`.
    lenders: tuple[Key, ...] = ()
    backfills: bool = False
    spare_nodes: Sequence[str] = ()
    sliced_at: datetime | None = None  # when it was last stopped after a whole time slice
    chosen_victims: tuple[Key, ...] = ()  # the gangs that its last placement would evict, recorded or not
    chosen_pods: Collection[str] = ()  # the same for single pods, by UID
    exceeded_shares: frozenset[tuple[str, str]] = frozenset()  # as in its last placement
    # Numbers the gangs that wait for pods to go, as they got their nodes. One may count on an earlier one's victims.
    assigned_as: int = 0
    preempted_runs: tuple[tuple[datetime, int], ...] = ()  # its last few: when each ended, and how long it was

    @property
    def limit(self) -> int:
        """The longest that it can run, in seconds, or 0."""
        seconds = self.spec.max_runtime_seconds
        return min(seconds, self.deadline) if seconds and self.deadline else seconds or self.deadline

    @property
    def seconds_to_leave(self) -> float:
        """The longest from its start until its room is free again."""
        return limit + self.stop_seconds if (limit := self.limit) else math.inf

    @property
    def has_several_members(self) -> bool:
        return len(self.members) + sum(not pod.is_spare for pod in self.stand_ins) > 1

    @property
    def started(self) -> bool:
        return self.half_released or self.running

    @property
    def replacing(self) -> bool:
        """Whether the gang is running below its minimum, so these members replace lost ones."""
        return self.running and not self.minimum.met

    @property
    def prefers_spares(self) -> bool:
        """Whether it would sooner take a spare back from its borrower than try a node that has failed it."""
        return bool(self.replacing and self.avoid and self.spare_nodes)

    @property
    def firm(self) -> bool:
        """Whether the gang has a reservation or has started, so that no other gang may take its capacity."""
        return self.reserved or self.started

    @property
    def is_under_way(self) -> bool:
        """Whether the gang is partly released or has reserved capacity to fill, which no other gang may disturb."""
        return self.half_released or (self.firm and bool(self.own))

    @property
    def drains(self) -> bool:
        """Whether the gang keeps later gangs off some busy nodes while it waits for them to free up.

        Unlike `kubectl drain` this evicts nothing. Nor is it a reservation: a gang ahead may still take the nodes.
        """
        return bool(self.kept) and not self.firm

    @property
    def holds_nothing(self) -> bool:
        """Whether no capacity, node or autoscaler request is kept for these members, so a plan may skip the gang."""
        return not (self.own or self.kept or self.asking or (self.firm and not self.running))

    @cached_property
    def shapes(self) -> list[Shape]:
        """The members' distinct shapes. A shape is the part of a pod's spec that decides where the pod may run."""
        return list({id(pod.shape): pod.shape for pod in self.members}.values())

    @cached_property
    def has_claims(self) -> bool:
        return any(shape.claims for shape in self.shapes) or any(pod.shape.claims for pod in self.stand_ins)

    @cached_property
    def is_social(self) -> bool:
        """Whether other pods affect the gang through more than their requests: affinity, spread, ports or volumes."""
        return any(any(shape.footprint) or shape.attracts or shape.spreads for shape in self.shapes)

    @property
    def _needs_all(self) -> bool:
        """The usual case, which has shortcuts."""
        return len(self.members) == self.minimum.total and not (self.minimum.roles or self.arrived or self.stand_ins)

    def needed(self, best_first: Sequence[Member] | None = None) -> list[Member]:
        """The members that must all fit: the first that make up the minimum, by rank or in the order of `best_first`.

        A gang that has not started also needs capacity for its expected members, so those are included.
        """
        if self._needs_all:
            return list(self.members)
        others = [pod for pod in best_first or self.members if pod.uid not in self.arrived]
        choice = self.minimum.choose(pod.role for pod in others)
        chosen = {pod.uid for pod, needed in zip(others, choice, strict=True) if needed}
        if self.started:
            return [pod for pod in self.members if pod.uid in chosen]
        return [*(pod for pod in self.members if pod.uid in chosen or pod.uid in self.arrived), *self.stand_ins]

    def afresh(self, kept: Mapping[str, str] | None = None) -> "Demand":
        """A copy without the gang's own capacity, and with `kept` in place of its earlier choice of nodes."""
        gang = self.waiting_for(kept or {})
        vars(gang)["own"] = no_counts()
        return gang

    def waiting_for(self, nodes: Mapping[str, str]) -> "Demand":
        """A copy that drains these nodes. It keeps the cached values, none of which depends on those or on `own`."""
        gang = copy.copy(self)
        vars(gang).update(kept=nodes, variants={})
        return gang

    def slots(self, assigned: Mapping[str, str]) -> Counter[Slot]:
        """The capacity that the members take under `assigned`, which maps pod UID to node."""
        everyone = (*self.members, *self.stand_ins)
        return Counter(Slot(assigned[pod.uid], pod.requests) for pod in everyone if pod.uid in assigned)

    rooms = slots  # an alias, for plugins that use the older name

    @cached_property
    def total(self) -> Counter[str]:
        """The resources that the gang's queue must allow for the gang to start."""
        total, floor = self.charge(self.needed()), not self.started and self.spec.min_resources
        return total | Counter(dict(parse_amounts(floor))) if floor else total

    def charge(self, pods: Sequence[Member], beside: Sequence[Member] = ()) -> Counter[str]:
        """What these members add to the queue's usage, in total and by scope, once those `beside` them are placed."""
        by_flavor: dict[str | None, list[Amounts]] = {}
        for pod in pods:
            by_flavor.setdefault(pod.shape.flavor, []).append(pod.requests)
        for pod, devices in unsized_devices(pods, chain(self.placed, beside)):
            by_flavor[pod.shape.flavor].append(devices)
        total: Counter[str] = no_counts()
        for flavor, requests in by_flavor.items():
            part = sum_requests(requests)
            for scope in ("", *self.scopes, *(() if flavor is None else [flavor_scope(flavor)])):
                total.update(into(scope, part))
        return total

    @cached_property
    def variants(self) -> dict[Hashable, "Demand"]:
        """A cache of this gang as it is tried in each flavor."""
        return {}

    @cached_property
    def appetite(self) -> Counter[str]:
        """Like `total`, but including the surplus members: those beyond the minimum."""
        if self._needs_all:
            return self.total
        return self.charge([*self.members, *self.stand_ins]) | self.total

    @cached_property
    def uncreated(self) -> Counter[str]:
        """What a ResourceQuota will count for the pods that don't exist yet."""
        return quota_usage(
            [*(pod for pod in self.members if pod.is_stand_in), *(pod for pod in self.stand_ins if not pod.is_spare)]
        )

    @property
    def unmet(self) -> Counter[str]:
        """The part of `appetite` that is not yet reserved for the gang."""
        return self.appetite - total_of(self.own) if self.firm else self.appetite

    @cached_property
    def alike(self) -> tuple[Amounts, int] | None:
        """If all members have the same requests: those requests, and the members' highest priority."""
        first = self.members[0].requests
        same = all(pod.requests is first for pod in self.members)
        return (first, max(pod.priority for pod in self.members)) if same else None

    @property
    def largest_requests(self) -> Amounts:
        """Those of the needed member with the most GPUs or other devices, and then with the most of the rest."""
        distinct = {id(pod.requests): pod.requests for pod in self.needed()}.values()
        return max(
            distinct, key=lambda each: (sum(n for name, n in each if is_extended(name)), sum(n for _, n in each))
        )

    @cached_property
    def sizes(self) -> tuple[list[tuple[Member, int]], int]:
        """A sample of each size of member in each flavor, with their number; and how many in all must fit."""
        everyone = (*self.members, *self.stand_ins)
        kinds = [(id(pod.requests), pod.priority, pod.shape.flavor) for pod in everyone]
        samples = dict(zip(kinds, everyone, strict=True))
        return [(samples[kind], count) for kind, count in Counter(kinds).items()], len(self.needed())

    @cached_property
    def least(self) -> dict[str, int]:
        """What the nodes must have free, in total and in each flavor, whichever members make up the minimum."""
        sizes, needed = self.sizes
        surplus, found = sum(count for _, count in sizes) - needed, dict[str, int]()
        for pod, count in sizes:
            scopes = ("",) if pod.shape.flavor is None else ("", flavor_scope(pod.shape.flavor))
            for scope, (name, amount) in product(scopes, pod.requests):
                key = scoped(name, scope)
                found[key] = found.get(key, 0) + amount * max(count - surplus, 0)
        return found

    @cached_property
    def signature(self) -> str | None:
        """A key that is equal for gangs that would get the same answer, leaving pod labels aside.

        `None` if the answer also depends on this gang's own state or on other pods, and so can't be shared.
        """
        if self.firm or self.stand_ins or self.avoid or self.placed or self.is_social:
            return None
        shapes = {id(pod.shape): pod.shape for pod in self.members}
        spec, needed = self.spec, {pod.uid for pod in self.needed()}
        segments = segments_of(spec.topology, self.members)
        counts = Counter(
            (id(pod.shape), pod.role, pod.priority, pod.uid in needed, segments.get(pod.uid)) for pod in self.members
        )
        rules: tuple[object, ...] = (
            spec.queue,
            spec.topology,
            spec.profile,
            spec.min_resources,
            spec.preemptible,
            spec.revocable,
        )
        rules += (spec.flavors, self.scopes)
        members = [(_spelled(shapes[shape]), *rest, count) for (shape, *rest), count in counts.items()]
        return sys.intern(repr((members, self.minimum, self.priority, self.preempts, rules, self.uncreated)))


_spelled = lru_cache(maxsize=4096)(repr)


def quota_usage(stand_ins: Sequence[Member]) -> Counter[str]:
    """Sums the requests by resource, and the limits under a ResourceQuota's names for them."""
    limits = sum_requests(pod.limits for pod in stand_ins)
    return sum_requests(pod.requests for pod in stand_ins) + Counter({f"limits.{k}": n for k, n in limits.items()})


class VolumeChoice(NamedTuple):
    """The PersistentVolume chosen for a member's unbound claim."""

    pod: str  # the pod's UID
    claim: Key
    volume: str | None  # `None` if a new volume is to be provisioned


@dataclass(frozen=True)
class Placement:
    """The planner's answer for one gang.

    `assigned` either satisfies the minimum or is empty. `no_fit` says why some or all members can't start now.
    """

    assigned: Mapping[str, str] = field(default_factory=dict)  # pod UID to node, in a valid binding order
    no_fit: Cause | None = None
    wave: frozenset[str] = frozenset()  # the UIDs to release now; the other members wait until these are bound
    # The UIDs of members that must not be nominated. Placeholders hold their room, unless the gang drains or preempts.
    unheld: frozenset[str] = frozenset()
    obstructed: bool = False  # the holds of a gang that drains or preempts, or did, still block the nodes of `wave`
    preemption: Preemption | None = None  # `assigned` is free only once these victims and other departing pods are gone
    # By queue and resource: the stated shares that its victims' queues were over when it chose them.
    exceeded_shares: frozenset[tuple[str, str]] = frozenset()
    # If nothing is assigned: pod UID to the node that the gang waits for.
    draining: Mapping[str, str] = field(default_factory=dict)
    earmarks: tuple[EarmarkedCapability, ...] = ()
    # What a draining gang holds for its `unheld` members while other gangs start on those nodes.
    leftovers: tuple[Slot, ...] = ()
    volumes: tuple[VolumeChoice, ...] = ()  # to bind before any member that Abreast binds itself
    wanted: tuple[tuple[Shape, int], ...] = ()  # how many pods of each shape an autoscaler should add nodes for
    # No amount of free capacity would let the gang start, so it adds nothing to its queue's demand.
    barred: bool = False
    devices: Mapping[Key, Allocation] = field(default_factory=dict)  # by ResourceClaim of the assigned members
    lenders: tuple[Key, ...] = ()  # the gangs whose drained room is in `assigned`, and for which it may be stopped
    backfills: bool = False  # `assigned` has drained or earmarked room that the gang will leave in time

    @property
    def keeps_its_turn(self) -> bool:
        """Whether the gang drains or earmarks, and so stays ahead of the others in its queue."""
        return bool(self.draining or self.earmarks)

    @property
    def victims(self) -> Sequence[Victim]:
        return self.preemption.victims if self.preemption else ()

    def to_release(self, members: Iterable[Member]) -> Iterator[tuple[Member, str]]:
        """The members of `wave` that kube-scheduler will bind, each with its node."""
        return ((pod, self.assigned[pod.uid]) for pod in members if pod.uid in self.wave and not pod.direct)

    def arrivals(self, members: Iterable[Member]) -> set[str]:
        """The nodes on which a member that is about to be released is already nominated."""
        return {node for pod, node in self.to_release(members) if pod.nominated == node}
