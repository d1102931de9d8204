"""Who takes how much room on each node.

A gang's pod and the reservation that it fills are the same room. So for each gang and each kind of
room the charge is the largest of three counts: its pods, its recorded reservation, and the reservation
that we have planned and not yet seen recorded.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from abreast.api.objects import Key
from abreast.api.pod import Member, Placeholder, Pod
from abreast.gang.reservation import Room


@dataclass
class _Account:
    pods: Counter[Room] = field(default_factory=Counter)
    recorded: Counter[Room] = field(default_factory=Counter)
    assumed: Counter[Room] = field(default_factory=Counter)

    def charge(self, room: Room) -> int:
        return max(self.pods.get(room, 0), self.recorded.get(room, 0), self.assumed.get(room, 0))


class Ledger:
    def __init__(self) -> None:
        self.used: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by node, then resource
        self.changed_nodes: set[str] = set()
        self.freed_nodes: set[str] = set()
        self._accounts: defaultdict[Key, _Account] = defaultdict(_Account)

    def move_pod(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _entry(old), _entry(new)
        if before == after:
            return
        for entry, step in ((after, 1), (before, -1)):
            if entry is None:
                continue
            gang, room = entry
            if gang is None:
                self._charge(room, step)
                continue
            account = self._accounts[gang]
            charged = account.charge(room)
            account.pods[room] += step
            if not account.pods[room]:
                del account.pods[room]
            self._charge(room, account.charge(room) - charged)
            self._close_if_empty(gang)

    def record(self, gang: Key, rooms: Counter[Room]) -> None:
        self._replace(gang, self._accounts[gang].recorded, rooms)

    def assume(self, gang: Key, rooms: Counter[Room]) -> None:
        self._replace(gang, self._accounts[gang].assumed, rooms)

    def charged(self, gang: Key) -> Counter[Room]:
        charged: Counter[Room] = Counter()
        if account := self._accounts.get(gang):
            for room in account.pods.keys() | account.recorded.keys() | account.assumed.keys():
                charged[room] = account.charge(room)
        return charged

    def taken(self, gang: Key) -> Counter[Room]:
        """The room on which its pods and placeholders stand, or have a hold."""
        return self._accounts[gang].pods if gang in self._accounts else Counter()

    def used_on(self, node: str) -> Counter[str]:
        return Counter(self.used.get(node))

    def _replace(self, gang: Key, counts: Counter[Room], rooms: Counter[Room]) -> None:
        account = self._accounts[gang]
        if dict.__eq__(counts, rooms):
            return self._close_if_empty(gang)
        charged = {room: account.charge(room) for room in counts.keys() | rooms.keys()}
        counts.clear()
        counts.update(rooms)
        for room, before in charged.items():
            self._charge(room, account.charge(room) - before)
        return self._close_if_empty(gang)

    def _charge(self, room: Room, count: int) -> None:
        if not count:
            return
        used = self.used[room.node]
        for name, amount in room.requests:
            used[name] = used.get(name, 0) + amount * count
        if not used["pods"]:
            del self.used[room.node]
        self.changed_nodes.add(room.node)
        if count < 0:
            self.freed_nodes.add(room.node)

    def _close_if_empty(self, gang: Key) -> None:
        account = self._accounts[gang]
        if not (account.pods or account.recorded or account.assumed):
            del self._accounts[gang]


def _entry(pod: Pod | None) -> tuple[Key | None, Room] | None:
    if pod is None or pod.site is None:
        return None
    return pod.group_key if isinstance(pod, Member | Placeholder) else None, Room(pod.site, pod.requests)
