"""Tracks the admitted gangs and sums their usage by queue, updating one gang at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroupSpec, Preemption, Victim
from abreast.api.quantity import Amounts, no_counts
from abreast.api.slot import Slot, total_of
from abreast.gang.minimum import Minimum
from abreast.placement.demand import Demand, Placement
from abreast.placement.queues.scopes import Scopes

GANGS = "number of gangs"  # counted for each user like a resource
_MOST_GONE_NODES = 1000


class _Caching:
    """Gives a class with slots the `__dict__` that `cached_property` needs."""


@dataclass(frozen=True, slots=True)  # a search for victims reads thousands, and that is bound by memory
class AdmittedGang(_Caching):
    """A gang that is charged for capacity, through its pods or through a reservation."""

    key: Key
    uid: str
    spec: PodGroupSpec
    priority: int
    slots: Counter[Slot]  # the capacity of its pods, including terminating ones, and of its reservation
    members: Sequence[Member]  # bound or released, and alive
    minimum: Minimum
    running_since: datetime | None = None
    ends_at: datetime | None = None  # the latest that the gang can end, by its time limit
    stop: str | None = None  # the reason, if the gang is being stopped
    arriving: frozenset[str] = frozenset()  # nodes to which kube-scheduler is about to bind members
    exposed: Counter[Slot] = field(default_factory=no_counts)  # the part of `slots` that no hold protects yet
    lapsing: Counter[Slot] = field(default_factory=no_counts)  # the part of `slots` that the gang is about to give up
    reclaimed: bool = False  # the gang got its capacity by evicting gangs of other queues
    preemption: Preemption | None = None
    suspendable: frozenset[str] = frozenset()  # the UIDs of the workloads that are suspended to stop the gang
    kept: Counter[str] = field(default_factory=no_counts)  # the part of `total` reserved for pods that don't exist yet
    grown: Counter[str] = field(default_factory=no_counts)  # the part of `total` that was added by in-place pod resizes
    # kube-scheduler bound a member off its planned node, and no node affinity limited the choice.
    unchecked: bool = False
    parents: Sequence[str] = ()  # the recorded ancestors of its queue, nearest first, in case that is deleted
    unsized: Counter[Slot] = field(default_factory=no_counts)  # devices that count in its queue and are in no slot
    # Where `Demand` has a field of the same name, these mean the same.
    user: str = ""
    stop_seconds: int = 0
    can_requeue: bool = False
    ran_seconds: int = 0
    waited_seconds: float = 0  # in all, before its present run
    promoted_at: datetime | None = None
    lenders: tuple[Key, ...] = ()
    backfills: bool = False
    avoid: Collection[str] = ()
    # If it has not started, and its room is free only once other pods have gone: the part of `slots` with no pod yet.
    awaited: Counter[Slot] | None = None
    replaced_on: Sequence[str] = ()  # a node for each lost member, as planned or else as reserved
    is_finishing: bool = False  # its containers have all ended, so its room is about to be free
    moved_at: datetime | None = None
    destination: Counter[Slot] = field(default_factory=no_counts)  # the part of `slots` to which it is being moved
    spares: Sequence[Member] = ()  # a stand-in for each that it should have
    spare_nodes: Sequence[str] = ()
    spare_slots: Counter[Slot] = field(default_factory=no_counts)  # the part of `slots` that is spare, and not lent
    moved_from: Counter[Slot] = field(default_factory=no_counts)  # the part of `slots` that its plan no longer has
    planned_victims: Sequence[Victim] = ()  # as its last plan chose them; `preemption` has those that are recorded
    assigned_as: int = 0  # as in `Demand`, while it has `awaited` room
    of_last_run: Counter[Slot] = field(default_factory=no_counts)  # until it starts again: the part that pods occupy
    # For what the actions work out from this record alone.
    memo: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @staticmethod
    def starting(gang: Demand, placement: Placement, now: datetime) -> "AdmittedGang":
        """The gang as it would be if it began to run now."""
        members = [pod for pod in gang.members if pod.uid in placement.assigned]
        return AdmittedGang(
            key=gang.key,
            uid=str(gang.key),
            spec=gang.spec,
            priority=gang.priority,
            slots=gang.slots(placement.assigned),
            members=members,
            minimum=Minimum(len(members)),
            running_since=now,
            ends_at=now + timedelta(seconds=gang.limit) if gang.limit else None,
            reclaimed=bool(placement.preemption and placement.preemption.across_queues),
            suspendable=frozenset(pod.controller or "" for pod in members),
            user=gang.user,
            stop_seconds=gang.stop_seconds,
            can_requeue=gang.can_requeue,
            ran_seconds=gang.ran_seconds,
            waited_seconds=(now - gang.since).total_seconds() - gang.ran_seconds,
            promoted_at=gang.promoted_at,
            lenders=placement.lenders,
            backfills=placement.backfills,
        )

    @cached_property
    def total(self) -> Counter[str]:
        return total_of(self.all_slots)

    @cached_property
    def slots_by_node(self) -> dict[str, list[tuple[Amounts, int]]]:
        found: dict[str, list[tuple[Amounts, int]]] = {}
        for (node, requests), count in self.slots.items():
            found.setdefault(node, []).append((requests, count))
        return found

    @property
    def all_slots(self) -> Counter[Slot]:
        """All that its queue is charged for."""
        return self.slots + self.unsized if self.unsized else self.slots

    @property
    def rooms(self) -> Counter[Slot]:
        """An alias of `slots`, for policies that use the older name."""
        return self.slots

    @property
    def is_orphaned(self) -> bool:
        """Whether no PodGroup records this run. The pods are still charged to the queue, and are evicted singly."""
        return not self.uid

    @property
    def as_victim(self) -> object:
        """The fields that decide whether the gang can be evicted, for detecting changes."""
        return self.running_since, self.priority, self.minimum, len(self.members), self.spec, self.spare_slots

    @cached_property
    def is_all_core(self) -> bool:
        """Whether the gang is running and needs every member, so it can only be evicted whole. Most gangs are so."""
        needed = self.minimum.choose(pod.role for pod in self.members)
        return bool(self.running_since and needed and all(needed) and self.stoppable and not self.lapsing)

    @property
    def stoppable(self) -> bool:
        """Whether stopping the gang removes all its members.

        A stop leaves alone the members that were never gated, unless their workload can be suspended.
        """
        return all(pod.pin or (pod.controller or "") in self.suspendable for pod in self.members)

    @property
    def lasting(self) -> bool:
        """Whether the gang will run indefinitely, as a service does."""
        return self.ends_at is None and self.stop is None and any(pod.lasting for pod in self.members)


@lru_cache(maxsize=1024)
def _shared(total: tuple[tuple[str, int], ...]) -> Counter[str]:
    """Equal charges are one object, so that thousands can be summed by counting them. It must only be read."""
    return Counter(dict(total))


class QueueUsage:
    """The admitted gangs, with their totals by queue and indexes of those that need special handling."""

    def __init__(self) -> None:
        self.admitted_gangs: dict[Key, AdmittedGang] = {}
        self.holders = self.admitted_gangs  # an alias, for policies that use the older name
        self.by_queue: defaultdict[str, dict[Key, AdmittedGang]] = defaultdict(dict)
        self.allocated: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.total: Counter[str] = Counter()  # of all queues
        self.unpreemptible: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.priorities: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self.by_user: dict[str, dict[str, Counter[str]]] = {}  # and by queue
        self.last_starts: dict[str, dict[str, datetime]] = {}  # by queue and user, of gangs that have ended too
        self.lasting: dict[Key, AdmittedGang] = {}
        self.unsettled: dict[Key, AdmittedGang] = {}  # stopping, shrinking, starting or preempting
        self.with_spares: dict[Key, AdmittedGang] = {}
        self.backfillers: dict[Key, AdmittedGang] = {}
        self.revocable: dict[Key, AdmittedGang] = {}
        self.keeping: dict[Key, AdmittedGang] = {}  # those with capacity reserved for pods that don't exist yet
        self.deviating: dict[Key, AdmittedGang] = {}  # grown, unchecked, or orphaned with a time limit
        self.borrowers: dict[Key, dict[Key, AdmittedGang]] = {}  # by the gang whose drained room they have
        self.ending: dict[str, dict[Key, AdmittedGang]] = {}  # by node: the gangs with a known end time
        self.stale_endings: set[str] = set()  # the nodes whose entry there has changed. `Endings` shares and clears it
        # The nodes of gangs that may have become evictable, by queue and priority. The reader clears this.
        self.new_victims: dict[tuple[str, int], set[str]] = {}
        self.have_shrunk: set[str] = set()  # the queues in which a gang has given up room. The reader clears this.
        self.charges: dict[Key, Counter[str]] = {}  # each gang's `total`, with its parts in each scope
        self._scopes: Scopes | None = None

    def count_in(self, scopes: Scopes) -> None:
        """Counts all gangs again if a node's scopes have changed."""
        is_same, self._scopes = scopes is self._scopes or scopes.charges_as(self._scopes), scopes
        for admitted in () if is_same else self.admitted_gangs.values():
            self._count(admitted, -1)
            self._count(admitted, 1)

    def put(self, key: Key, holder: AdmittedGang | None) -> None:
        """Adds or replaces the gang, or removes it if `holder` is `None`."""
        admitted = holder  # the argument's name is part of the public interface
        if len(self.stale_endings) > len(self.ending) + _MOST_GONE_NODES:  # its reader then starts afresh
            self.stale_endings = set()
        if old := self.admitted_gangs.pop(key, None):
            self._count(old, -1)
            old.memo.clear()  # it may refer back to the record, which then only a full garbage collection would free
            queue = old.spec.queue
            if admitted is None or admitted.spec.queue != queue or not old.total <= admitted.total:
                self.have_shrunk.add(queue)
            for index in (
                self.by_queue[queue],
                self.lasting,
                self.unsettled,
                self.with_spares,
                self.backfillers,
                self.revocable,
                self.keeping,
                self.deviating,
            ):
                index.pop(key, None)
            if not self.by_queue[queue]:
                for by_queue in (self.by_queue, self.allocated, self.unpreemptible, self.priorities):
                    by_queue.pop(queue, None)
            for lender in old.lenders:
                del self.borrowers[lender][key]
                if not self.borrowers[lender]:
                    del self.borrowers[lender]
            for node in {slot.node for slot in old.slots} if old.ends_at else ():
                del self.ending[node][key]
                self.stale_endings.add(node)
                if not self.ending[node]:
                    del self.ending[node]
        if admitted is None:
            return
        self.admitted_gangs[key] = self.by_queue[admitted.spec.queue][key] = admitted
        self._count(admitted, 1)
        if admitted.running_since and (old is None or old.as_victim != admitted.as_victim):
            queue = "" if admitted.spare_slots else admitted.spec.queue  # its own queue may borrow a spare too
            nodes = self.new_victims.setdefault((queue, admitted.priority), set())
            nodes.update(slot.node for slot in admitted.slots)
        if since := admitted.running_since:
            starts = self.last_starts.setdefault(admitted.spec.queue, {})
            starts[admitted.user] = max(starts.get(admitted.user, since), since)
        if admitted.lasting:
            self.lasting[key] = admitted
        if (
            admitted.stop
            or admitted.arriving
            or admitted.exposed
            or admitted.lapsing
            or admitted.moved_from
            or admitted.preemption
            or admitted.awaited is not None
            or admitted.is_finishing
        ):
            self.unsettled[key] = admitted
        if admitted.spares:
            self.with_spares[key] = admitted
        if admitted.backfills:
            self.backfillers[key] = admitted
        if admitted.kept:
            self.keeping[key] = admitted
        if admitted.grown or admitted.unchecked or (admitted.is_orphaned and admitted.ends_at):
            self.deviating[key] = admitted
        for lender in admitted.lenders:
            self.borrowers.setdefault(lender, {})[key] = admitted
        if admitted.spec.revocable:
            self.revocable[key] = admitted
        for node in {slot.node for slot in admitted.slots} if admitted.ends_at else ():
            self.ending.setdefault(node, {})[key] = admitted
            self.stale_endings.add(node)

    def borrowers_of(self, lender: Key) -> Collection[AdmittedGang]:
        return self.borrowers.get(lender, {}).values()

    def former_parents(self, queue: str) -> Sequence[str]:
        return next((each.parents for each in self.by_queue.get(queue, {}).values() if each.parents), ())

    def _count(self, admitted: AdmittedGang, sign: int) -> None:
        queue, key = admitted.spec.queue, admitted.key
        if sign > 0:
            total = self._scopes.charged(admitted.all_slots) if self._scopes else admitted.total
            self.charges[key] = _shared(tuple(total.items()))
        for name, amount in (self.charges[key] if sign > 0 else self.charges.pop(key)).items():
            self.allocated[queue][name] += sign * amount
            self.total[name] += sign * amount
            if not admitted.spec.preemptible:
                self.unpreemptible[queue][name] += sign * amount
        own = self.by_user.setdefault(admitted.user, {}).setdefault(queue, Counter())
        for name, amount in (*admitted.total.items(), (GANGS, 1)):
            own[name] += sign * amount
        if not own[GANGS]:
            del self.by_user[admitted.user][queue]
            if not self.by_user[admitted.user]:
                del self.by_user[admitted.user]
        self.priorities[queue][admitted.priority] += sign
        if not self.priorities[queue][admitted.priority]:
            del self.priorities[queue][admitted.priority]
