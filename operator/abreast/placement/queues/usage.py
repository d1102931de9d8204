"""The gangs that hold room, summed by queue and kept up to date one gang at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroupSpec, Preemption
from abreast.api.slot import Slot, total_of
from abreast.gang.minimum import Minimum


@dataclass(frozen=True)
class AdmittedGang:
    key: Key
    uid: str
    spec: PodGroupSpec
    priority: int
    slots: Counter[Slot]  # of its pods, terminating ones too, and its reservation
    members: Sequence[Member]  # bound or released, and alive
    minimum: Minimum
    running_since: datetime | None = None
    ends_at: datetime | None = None  # at the latest
    stop: str | None = None  # why it is being stopped
    arriving: frozenset[str] = frozenset()  # nodes that its members are on their way to, through kube-scheduler
    exposed: Counter[Slot] = field(default_factory=Counter)  # the part of `slots` that no hold protects yet
    lapsing: Counter[Slot] = field(default_factory=Counter)  # the part of `slots` that it is about to give up
    reclaimed: bool = False
    preemption: Preemption | None = None
    suspendable: frozenset[str] = frozenset()  # the UIDs of the owners that a stop suspends
    kept: Counter[str] = field(default_factory=Counter)  # the part of `total` that is for pods that don't exist
    grown: Counter[str] = field(default_factory=Counter)  # the part of `total` that its members took by resizing
    unchecked: bool = False  # kube-scheduler has put a member elsewhere than planned, with no bounds to keep to
    parents: Sequence[str] = ()  # those that its queue had, nearest first

    @cached_property
    def total(self) -> Counter[str]:
        return total_of(self.slots)

    @property
    def rooms(self) -> Counter[Slot]:
        """The first release's name for `slots`."""
        return self.slots

    @property
    def is_orphaned(self) -> bool:
        """No PodGroup has its run on record. Its pods stay charged, and are evicted singly."""
        return not self.uid

    @property
    def as_victim(self) -> object:
        return self.running_since, self.priority, self.minimum, len(self.members), self.spec

    @cached_property
    def is_all_core(self) -> bool:
        """Whether it runs, needs each of its members, and can only be evicted whole, as most gangs."""
        needed = self.minimum.choose(pod.role for pod in self.members)
        return bool(self.running_since and needed and all(needed) and self.stoppable and not self.lapsing)

    @property
    def stoppable(self) -> bool:
        """A stop leaves alone the members that came ungated, unless a Job can be suspended."""
        return all(pod.pin or pod.controller in self.suspendable for pod in self.members)

    @property
    def lasting(self) -> bool:
        return self.ends_at is None and self.stop is None and any(pod.lasting for pod in self.members)


class QueueUsage:
    def __init__(self) -> None:
        self.admitted_gangs: dict[Key, AdmittedGang] = {}
        self.holders = self.admitted_gangs  # the first release's name
        self.by_queue: defaultdict[str, dict[Key, AdmittedGang]] = defaultdict(dict)
        self.allocated: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.unpreemptible: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self.lasting: dict[Key, AdmittedGang] = {}
        self.unsettled: dict[Key, AdmittedGang] = {}  # stopping, shrinking, starting or preempting
        self.revocable: dict[Key, AdmittedGang] = {}
        self.keeping: dict[Key, AdmittedGang] = {}
        self.deviating: dict[Key, AdmittedGang] = {}  # grown, unchecked, or orphaned with a time limit
        self.ending: dict[str, dict[Key, AdmittedGang]] = {}  # those with a known end, by node
        # By queue and priority: their nodes. For a reader to clear.
        self.new_victims: dict[tuple[str, int], set[str]] = {}

    def put(self, key: Key, holder: AdmittedGang | None) -> None:
        admitted = holder  # the argument keeps the first release's name
        if old := self.admitted_gangs.pop(key, None):
            self._count(old, -1)
            queue = old.spec.queue
            for index in (
                self.by_queue[queue],
                self.lasting,
                self.unsettled,
                self.revocable,
                self.keeping,
                self.deviating,
            ):
                index.pop(key, None)
            if not self.by_queue[queue]:
                for by_queue in (self.by_queue, self.allocated, self.unpreemptible, self.priorities):
                    by_queue.pop(queue, None)
            for node in {slot.node for slot in old.slots} if old.ends_at else ():
                self.ending[node] = {other: each for other, each in self.ending[node].items() if other != key}
                if not self.ending[node]:
                    del self.ending[node]
        if admitted is None:
            return
        self.admitted_gangs[key] = self.by_queue[admitted.spec.queue][key] = admitted
        self._count(admitted, 1)
        if admitted.running_since and (old is None or old.as_victim != admitted.as_victim):
            nodes = self.new_victims.setdefault((admitted.spec.queue, admitted.priority), set())
            nodes.update(slot.node for slot in admitted.slots)
        if admitted.lasting:
            self.lasting[key] = admitted
        if admitted.stop or admitted.arriving or admitted.exposed or admitted.lapsing or admitted.preemption:
            self.unsettled[key] = admitted
        if admitted.kept:
            self.keeping[key] = admitted
        if admitted.grown or admitted.unchecked or (admitted.is_orphaned and admitted.ends_at):
            self.deviating[key] = admitted
        if admitted.spec.revocable:
            self.revocable[key] = admitted
        # A node's entry is replaced and never changed, so that its identity can date what was worked out from it.
        for node in {slot.node for slot in admitted.slots} if admitted.ends_at else ():
            self.ending[node] = {**self.ending.get(node, {}), key: admitted}

    def former_parents(self, queue: str) -> Sequence[str]:
        return next((each.parents for each in self.by_queue.get(queue, {}).values() if each.parents), ())

    def _count(self, admitted: AdmittedGang, sign: int) -> None:
        queue = admitted.spec.queue
        for name, amount in admitted.total.items():
            self.allocated[queue][name] += sign * amount
            if not admitted.spec.preemptible:
                self.unpreemptible[queue][name] += sign * amount
        self.priorities[queue][admitted.priority] += sign
        if not self.priorities[queue][admitted.priority]:
            del self.priorities[queue][admitted.priority]
