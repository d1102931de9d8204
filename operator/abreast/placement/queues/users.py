"""Tracks what each user has of each queue during one plan, and so whose turn it is."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from abreast.api.quantity import no_counts
from abreast.api.run_times import RunTimes
from abreast.api.scope import scope_of
from abreast.placement.demand import Demand
from abreast.placement.queues.history import History
from abreast.placement.queues.tree import QueueTree
from abreast.placement.queues.usage import GANGS, AdmittedGang, QueueUsage

Turn = tuple[float, float]
"""A user's share of the cluster, and when that user's last gang started. The lowest goes first."""


class UserShares:
    def __init__(
        self, tree: QueueTree, usage: QueueUsage, capacity: Mapping[str, int], history: History, run_times: RunTimes
    ) -> None:
        self._tree, self._usage, self._capacity, self._history, self._times = tree, usage, capacity, history, run_times
        self._used: dict[tuple[str, str], Counter[str]] = {}
        self._turns: dict[tuple[str, str], Turn] = {}
        self._started: dict[tuple[str, str], datetime] = {}  # in this plan

    def used(self, queue: str, user: str) -> Counter[str]:
        """What the user has in the queue and below it, with the number of gangs under `GANGS`."""
        if (queue, user) not in self._used:
            used, by_queue = no_counts(), self._usage.by_user.get(user, {})
            for name in by_queue if self._tree.children.get(queue) else by_queue.keys() & {queue}:
                if queue in self._tree.paths.get(name, ()):
                    used.update(by_queue[name])
            self._used[queue, user] = used
        return self._used[queue, user]

    def add(self, gang: Demand | AdmittedGang, total: Mapping[str, int], sign: int = 1) -> None:
        for queue in self._tree.paths.get(gang.spec.queue, ()):
            self.used(queue, gang.user).update({name: sign * amount for name, amount in total.items()})
        self._turns.pop((gang.spec.queue, gang.user), None)

    def start(self, gang: Demand, now: datetime) -> None:
        self.add(gang, {GANGS: 1})
        self._started[gang.spec.queue, gang.user] = now

    def turn(self, queue: str, user: str) -> Turn:
        if (queue, user) not in self._turns:
            used = self.used(queue, user)
            if recent := self._history.recent.get((queue, user)):
                (used := used.copy()).update(recent)
            self._turns[queue, user] = self.share(used) if used else 0, self._last_start(queue, user)
        return self._turns[queue, user]

    def share(self, total: Mapping[str, float]) -> float:
        """The largest part of the cluster that it is of any resource."""
        names = (name for name in total if name != "pods" and self._capacity.get(name) and not scope_of(name))
        return max((total[name] / self._capacity[name] for name in names), default=0)

    def _last_start(self, queue: str, user: str) -> float:
        """A new leader has not seen the gangs that have ended, but knows their run times."""
        if at := self._started.get((queue, user)) or self._usage.last_starts.get(queue, {}).get(user):
            return at.timestamp()
        return max((each.ended - each.seconds for each in self._times.get(user, ())), default=0)
