"""What the planner is asked, and what it answers."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Cause, PodGroupSpec, Preemption
from abreast.api.quantity import Amounts, parse_amounts, sum_requests
from abreast.api.shape import Shape
from abreast.api.slot import Slot, total_of
from abreast.gang.minimum import Minimum
from abreast.placement.segments import segments_of


@dataclass(frozen=True)
class Demand:
    """One gang's place in the line."""

    key: Key
    spec: PodGroupSpec
    priority: int
    since: datetime
    members: Sequence[Member]  # at the gate, lowest rank first
    minimum: Minimum  # of these, that must fit together
    placed: Sequence[Member] = ()  # bound or released already
    stand_ins: Sequence[Member] = ()  # for expected members
    arrived: Collection[str] = ()  # the UIDs of the expected members that exist
    half_released: bool = False
    running: bool = False
    own: Counter[Slot] = field(default_factory=Counter)  # charged to it, and free for these members
    kept: Mapping[str, str] = field(default_factory=dict)  # UID to node, from an earlier plan and in its order
    avoid: Collection[str] = ()
    reserved: bool = False  # `own` is promised to it. Otherwise it is only what the gang drains
    preempts: bool = True
    preemption: Preemption | None = None  # on record
    asking: bool = False  # an autoscaler has been asked for its nodes
    asking_since: datetime | None = None

    @property
    def started(self) -> bool:
        return self.half_released or self.running

    @property
    def replacing(self) -> bool:
        return self.running and not self.minimum.met

    @property
    def firm(self) -> bool:
        return self.reserved or self.started

    @property
    def drains(self) -> bool:
        return bool(self.kept) and not self.firm

    @property
    def holds_nothing(self) -> bool:
        """For these members, so a plan can leave it out."""
        return not (self.own or self.kept or self.asking or (self.firm and not self.running))

    @cached_property
    def shapes(self) -> list[Shape]:
        """Each of its members' shapes once."""
        return list({id(pod.shape): pod.shape for pod in self.members}.values())

    @cached_property
    def is_social(self) -> bool:
        """Whether other pods matter to it by more than the resources that they take."""
        return any(any(shape.footprint) or shape.attracts or shape.spreads for shape in self.shapes)

    def needed(self, best_first: Sequence[Member] | None = None) -> list[Member]:
        """The first members that make the minimum. A gang starts only with room for the expected ones too."""
        if len(self.members) == self.minimum.total and not (self.minimum.roles or self.arrived or self.stand_ins):
            return list(self.members)
        others = [pod for pod in best_first or self.members if pod.uid not in self.arrived]
        choice = self.minimum.choose(pod.role for pod in others)
        chosen = {pod.uid for pod, needed in zip(others, choice, strict=True) if needed}
        if self.started:
            return [pod for pod in self.members if pod.uid in chosen]
        return [*(pod for pod in self.members if pod.uid in chosen or pod.uid in self.arrived), *self.stand_ins]

    def afresh(self, kept: Mapping[str, str] | None = None) -> "Demand":
        """Without the room and the nodes that it has."""
        return replace(self, kept=kept or {}, own=Counter())

    def slots(self, assigned: Mapping[str, str]) -> Counter[Slot]:
        everyone = (*self.members, *self.stand_ins)
        return Counter(Slot(assigned[pod.uid], pod.requests) for pod in everyone if pod.uid in assigned)

    rooms = slots  # the first release's name

    @cached_property
    def total(self) -> Counter[str]:
        """What it must get of its queue in order to start."""
        floor = {} if self.started else dict(parse_amounts(self.spec.min_resources))
        return sum_requests(pod.requests for pod in self.needed()) | Counter(floor)

    @cached_property
    def appetite(self) -> Counter[str]:
        """The same with its surplus members."""
        return sum_requests(pod.requests for pod in (*self.members, *self.stand_ins)) | self.total

    @property
    def unmet(self) -> Counter[str]:
        """The part of that which is not promised to it yet."""
        return self.appetite - total_of(self.own) if self.firm else self.appetite

    @cached_property
    def alike(self) -> tuple[Amounts, int] | None:
        """If all members request the same: that, and their highest priority."""
        first = self.members[0].requests
        same = all(pod.requests is first for pod in self.members)
        return (first, max(pod.priority for pod in self.members)) if same else None

    @cached_property
    def signature(self) -> str | None:
        """Equal for gangs that would get the same answer, labels aside. `None` if it has ties of its own."""
        if self.firm or self.stand_ins or self.avoid or self.placed or self.is_social:
            return None
        shapes = {id(pod.shape): pod.shape for pod in self.members}
        spec, needed = self.spec, {pod.uid for pod in self.needed()}
        segments = segments_of(spec.topology, self.members)
        counts = Counter(
            (id(pod.shape), pod.role, pod.priority, pod.uid in needed, segments.get(pod.uid)) for pod in self.members
        )
        rules = (spec.queue, spec.topology, spec.profile, spec.min_resources, spec.preemptible, spec.revocable)
        members = [(shapes[shape], *rest, count) for (shape, *rest), count in counts.items()]
        return repr((members, self.minimum, self.priority, self.preempts, rules))


class VolumeChoice(NamedTuple):
    pod: str  # its UID
    claim: Key
    volume: str | None  # without one it is to be provisioned


@dataclass(frozen=True)
class Placement:
    """`assigned` satisfies the minimum or is empty. `no_fit` says why any member can't start now."""

    assigned: Mapping[str, str] = field(default_factory=dict)  # UID to node, in an order that can be bound
    no_fit: Cause | None = None
    wave: frozenset[str] = frozenset()  # who may be released now; the others wait until these are bound
    unheld: frozenset[str] = frozenset()  # whose room a placeholder must hold
    obstructed: bool = False  # holds of a gang that drains are still in the wave's way
    preemption: Preemption | None = None  # `assigned` is free only once these victims, and the like, have gone
    draining: Mapping[str, str] = field(default_factory=dict)  # with no `assigned`: the nodes that it waits for
    leftovers: tuple[Slot, ...] = ()  # what it holds in place of its `unheld` members while others start there
    volumes: tuple[VolumeChoice, ...] = ()  # what its direct members need before any of them is bound
    wanted: tuple[tuple[Shape, int], ...] = ()  # the members for which an autoscaler should bring nodes
    barred: bool = False  # it could not start whatever were free, so it has no claim on its queue's share

    def to_release(self, members: Iterable[Member]) -> Iterator[tuple[Member, str]]:
        """Those of the wave that go through kube-scheduler, each with its node."""
        return ((pod, self.assigned[pod.uid]) for pod in members if pod.uid in self.wave and not pod.direct)

    def arrivals(self, members: Iterable[Member]) -> set[str]:
        """The nodes on which one of them holds its room."""
        return {node for pod, node in self.to_release(members) if pod.nominated == node}
