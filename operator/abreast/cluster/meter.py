"""Notes when members are bound and end, and when room is reserved and given up.

Every replica does so, so that a new leader can count the time since its predecessor last stored the usage.
"""

from collections import Counter, deque
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from abreast import clock
from abreast.api.config_map import ConfigMap
from abreast.api.flavor import flavor_of
from abreast.api.grant import Grant
from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import PodGroup
from abreast.api.quantity import Amounts, amounts
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.slot import Slot
from abreast.api.usage import OTHERS
from abreast.cluster.gangs import Gangs
from abreast.cluster.occupancy import Occupancy
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.gang.reservation import slots
from abreast.placement.queues.tree import QueueTree

_MOST_CHANGES = 500_000  # reached only if no usage can be stored


class Charge(NamedTuple):
    """One member's requests, and whose they are."""

    queue: str
    user: str
    namespace: str
    flavor: str
    requests: Amounts
    is_bound: bool  # if not, it is a part of a reservation, which a bound member may fill


_shared = lru_cache(maxsize=4096)(Charge)  # equal pods share one object


class Change(NamedTuple):
    at: datetime
    charge: Charge
    step: int
    late: float = 0  # how long before `at` it really happened


class Meter:
    def __init__(self, stores: Stores, gangs: Gangs, occupancy: Occupancy, tree: Callable[[], QueueTree]) -> None:
        self._stores, self._gangs, self._occupancy, self._tree = stores, gangs, occupancy, tree
        self.started_at: datetime | None = None
        self.charges: Counter[Charge] = Counter()
        self.changes: deque[Change] = deque(maxlen=_MOST_CHANGES)  # those not stored yet
        self._of_pod: dict[str, Charge] = {}
        self._of_gang: dict[Key, Counter[Charge]] = {}

    def start(self) -> None:
        """Call once the stores are filled. The past is taken from the pods that are still there."""
        if self.started_at:
            return
        stores, now = self._stores, clock.now()
        self.started_at = now
        for key, group in stores.groups.records.items():
            self._put_gang(key, group, min((group.status.attempt and group.status.attempt.running_since) or now, now))
        for pod in stores.pods.by_uid.values():
            self._pod_changed(None, pod)
        for key in self._of_gang:
            self._end_vacant(stores.groups.records[key])
        self.backdate()
        for stored in stores.config_maps.records.values():
            self._forget_stored(None, stored)
        stores.pods.on_version.append(self._pod_changed)
        stores.groups.on_change.append(self._group_changed)
        stores.config_maps.on_change.append(self._forget_stored)
        stores.flavors.on_change.append(
            lambda old, new: None if old and new and old.spec == new.spec else self._recharge_all()
        )

    def backdate(self) -> None:
        """Moves changes that were seen late to when they happened, which is when the previous leader counted them."""
        changes = (Change(at - timedelta(seconds=late), charge, step) for at, charge, step, late in self.changes)
        self.changes = deque(sorted(changes), _MOST_CHANGES)

    def between(self, start: datetime, end: datetime) -> dict[Charge, float]:
        """Returns the seconds for which each charge applied. `start` must not be before what was last stored.

        It takes the present charges for the whole time, less the part of that time before each change.
        """
        total = {charge: number * (end - start).total_seconds() for charge, number in self.charges.items()}
        for at, charge, step, late in self.changes:
            if at > start:
                missed = (min(at, end) - start).total_seconds() - late * (at <= end)
                total[charge] = total.get(charge, 0) - step * missed
        return total

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """A change that a stalled watch delivers late counts from its timestamp.

        The leader knows of its own bindings sooner, but counts them only once the watch shows them. A pod's end comes
        by the watch too, so the two delays cancel out.
        """
        known = self._of_pod.get(uid := either(old, new).uid)
        if not (isinstance(new, Member) and new.bound_at):
            if known:
                self._put_pod(uid, None, now := clock.now(), self._lateness_of_deletion(old, now))
            return
        if not (isinstance(old, Member) and old.bound_at) and (not new.finished or new.finished_at):
            self._put_pod(uid, new, now := clock.now(), _lateness(new.bound_at, now))
        elif known and old and old.requests != new.requests:
            self._put_pod(uid, new, clock.now())
        if new.finished and uid in self._of_pod:
            self._put_pod(uid, None, now := clock.now(), _lateness(new.finished_at, now))

    def _lateness_of_deletion(self, pod: Pod | None, now: datetime) -> float:
        """A pod that vanished while it was not watched leaves no timestamp, so it counts for half of that time."""
        unwatched = self._stores.pods.unwatched_seconds
        if unwatched and isinstance(pod, Member) and pod.bound_at:
            unwatched = min(unwatched, _lateness(pod.bound_at, now))
        return unwatched / 2

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        for pod in self._gangs.pods_of(new.key) if new and not old else ():  # they may be seen before their PodGroup
            if pod.uid in self._of_pod and not pod.grant:
                self._put_pod(pod.uid, pod, clock.now())
        if (old and old.status.reservation) != (new and new.status.reservation):
            self._put_gang(either(old, new).key, new, clock.now())

    def _end_vacant(self, group: PodGroup) -> None:
        """Stops charging for the room of members that ended while no operator ran, which the status still lists."""
        pods = [pod for pod in self._gangs.pods_of(group.key) if pod.node]
        live = Counter(Slot(pod.node or "", pod.requests) for pod in pods if not pod.finished)
        vacant, charges = slots(group.status.reservation) - live, self._of_gang[group.key]
        whose = self._whose(group.key, group, self._gangs.grant_of(group.key))
        for pod in sorted(pods, key=lambda pod: pod.finished_at or "", reverse=True):
            charge = self._charge(whose, slot := Slot(pod.node or "", pod.requests), is_bound=False)
            if pod.finished_at and (pod.phase == "Succeeded" or not live) and vacant[slot] and charge:
                vacant[slot] -= 1
                charges[charge] -= 1
                self._change(now := clock.now(), charge, -1, _lateness(pod.finished_at, now))

    def _recharge_all(self) -> None:
        now = clock.now()
        for uid in list(self._of_pod):
            self._put_pod(uid, self._stores.pods.by_uid[uid], now)
        for key in list(self._of_gang):
            self._put_gang(key, self._stores.groups.records[key], now)

    def _put_pod(self, uid: str, pod: Pod | None, at: datetime, late: float = 0) -> None:
        if known := self._of_pod.pop(uid, None):
            self._change(at, known, -1, late)
        if isinstance(pod, Member) and pod.node:
            whose = self._whose(pod.group_key, self._stores.groups.records.get(pod.group_key), pod.grant)
            if charge := self._charge(whose, Slot(pod.node, pod.requests), is_bound=True):
                self._of_pod[uid] = charge
                self._change(at, charge, 1, late)

    def _whose(self, gang: Key, group: PodGroup | None, grant: Grant | None) -> tuple[str, str, str]:
        """Returns the queue, user and namespace. A pod created with a nodeName may name a queue that it can't use."""
        queue = grant.queue if grant else group.spec.queue if group else DEFAULT_QUEUE
        is_refused = self._tree().refusing(queue, self._occupancy.namespaces.get(gang.namespace, {}))
        user = (grant and grant.user) or (group and group.status.user) or gang.namespace
        return OTHERS if is_refused else queue, user, gang.namespace

    def _charge(self, whose: tuple[str, str, str], slot: Slot, *, is_bound: bool) -> Charge | None:
        """Charges only what the node has: a kubelet refuses a pod that is too large, but never sees a reservation."""
        if (node := self._occupancy.node(slot.node)) is None:
            return None
        requests, has = slot.requests, node.allocatable
        if any(name not in has or (amount > has[name] and not is_bound) for name, amount in requests):
            requests = amounts({name: n for name, n in requests if name in has and (is_bound or n <= has[name])})
        return _shared(*whose, flavor_of(node.labels, self._tree().flavors), requests, is_bound)

    def _put_gang(self, key: Key, group: PodGroup | None, at: datetime) -> None:
        old, new = self._of_gang.pop(key, Counter()), Counter[Charge]()
        if group and group.status.reservation:
            whose = self._whose(key, group, self._gangs.grant_of(key))
            for slot, number in slots(group.status.reservation).items():
                if charge := self._charge(whose, slot, is_bound=False):
                    new[charge] += number
            self._of_gang[key] = new
        for charge in {*old, *new}:
            if step := new[charge] - old[charge]:
                self._change(at, charge, step)

    def _change(self, at: datetime, charge: Charge, step: int, late: float = 0) -> None:
        self.changes.append(Change(at, charge, step, late))
        self.charges[charge] += step
        if not self.charges[charge]:
            del self.charges[charge]

    def _forget_stored(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        if new and (stored := new.usage):
            self.changes = deque((each for each in self.changes if each.at > stored.through), _MOST_CHANGES)


def _lateness(stamp: str | None, now: datetime) -> float:
    """Timestamps are rounded down to seconds, so a change that is seen within its second counts from now."""
    late = (now - datetime.fromisoformat(stamp)).total_seconds() if stamp else 0
    return late - 0.5 if late > 2 else max(late - 1, 0)
