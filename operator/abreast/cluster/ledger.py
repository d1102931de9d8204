"""Who takes how much room on each node.

A gang's pod and the reservation that it fills are the same room. So for each gang and each kind of
room the charge is the largest of three counts: its pods, its recorded reservation, and the reservation
that we have planned and not yet seen recorded.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from abreast.api.objects import Key
from abreast.api.pod import Member, Placeholder, Pod
from abreast.api.slot import Slot


@dataclass
class _Account:
    pods: Counter[Slot] = field(default_factory=Counter)
    recorded: Counter[Slot] = field(default_factory=Counter)
    assumed: Counter[Slot] = field(default_factory=Counter)

    def charge(self, slot: Slot) -> int:
        return max(self.pods.get(slot, 0), self.recorded.get(slot, 0), self.assumed.get(slot, 0))


class Ledger:
    def __init__(self) -> None:
        self.used: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by node, then resource
        self.changed_nodes: set[str] = set()
        self.freed_nodes: set[str] = set()
        # A plan keeps drained room whether it is held or not, so a hold that is lifted there frees nothing.
        self.drained: set[tuple[Key, str]] = set()
        self._accounts: defaultdict[Key, _Account] = defaultdict(_Account)

    def move_pod(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _entry(old), _entry(new)
        if before == after:
            return
        for entry, step in ((after, 1), (before, -1)):
            if entry is None:
                continue
            gang, slot = entry
            if gang is None:
                self._charge(slot, step)
                continue
            account = self._accounts[gang]
            charged = account.charge(slot)
            account.pods[slot] += step
            if not account.pods[slot]:
                del account.pods[slot]
            is_hold = isinstance(old, Placeholder) or (isinstance(old, Member) and old.gated)
            self._charge(
                slot, account.charge(slot) - charged, frees=not (is_hold and (gang, slot.node) in self.drained)
            )
            self._close_if_empty(gang)

    def record(self, gang: Key, slots: Counter[Slot]) -> None:
        self._replace(gang, self._accounts[gang].recorded, slots)

    def assume(self, gang: Key, slots: Counter[Slot]) -> None:
        self._replace(gang, self._accounts[gang].assumed, slots)

    def charged(self, gang: Key) -> Counter[Slot]:
        account = self._accounts.get(gang)
        return _larger(_larger(account.pods, account.recorded), account.assumed).copy() if account else Counter()

    def exposed(self, gang: Key) -> Counter[Slot]:
        """What is charged to it where none of its pods and placeholders stands or has a hold."""
        charged, account = self.charged(gang), self._accounts.get(gang)
        return charged - account.pods if account and account.pods else charged

    def used_on(self, node: str) -> Counter[str]:
        return Counter(self.used.get(node))

    def _replace(self, gang: Key, counts: Counter[Slot], slots: Counter[Slot]) -> None:
        account = self._accounts[gang]
        if dict.__eq__(counts, slots):
            return self._close_if_empty(gang)
        rest = _larger(account.pods, account.assumed if counts is account.recorded else account.recorded)
        before, after = _larger(rest, counts), _larger(rest, slots)
        if not dict.__eq__(before, after):
            for slot, count in after.items():
                self._charge(slot, count - before.get(slot, 0) if before else count)
            for slot in before.keys() - after.keys():
                self._charge(slot, -before[slot])
        counts.clear()
        counts.update(slots)
        return self._close_if_empty(gang)

    def _charge(self, slot: Slot, count: int, *, frees: bool = True) -> None:
        if not count:
            return
        node, requests = slot
        used = self.used[node]
        for name, amount in requests:
            used[name] = used.get(name, 0) + amount * count
        if not used["pods"]:
            del self.used[node]
        self.changed_nodes.add(node)
        if count < 0 and frees:
            self.freed_nodes.add(node)

    def _close_if_empty(self, gang: Key) -> None:
        account = self._accounts[gang]
        if not (account.pods or account.recorded or account.assumed):
            del self._accounts[gang]


def _larger(one: Counter[Slot], other: Counter[Slot]) -> Counter[Slot]:
    """Room by room. It may be either of them, since mostly they are equal or one is empty."""
    return one if not other or dict.__eq__(one, other) else one | other if one else other


def _entry(pod: Pod | None) -> tuple[Key | None, Slot] | None:
    if pod is None or (site := pod.site) is None:
        return None
    return pod.group_key if isinstance(pod, (Member, Placeholder)) else None, Slot(site, pod.requests)
