"""Accounts for the capacity that is used or reserved on each node.

A gang's pod and the reservation that it fills must be charged only once. So for each gang and each slot (a node and one
pod's requests) the charge is the largest of three counts: the gang's pods, the reservation in its status, and the
reservation that has been planned but not yet seen in the status.
"""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from abreast.api.objects import Key
from abreast.api.pod import Member, Placeholder, Pod
from abreast.api.quantity import no_counts
from abreast.api.slot import Slot


@dataclass
class _Account:
    """One gang's three counts of slots."""

    pods: Counter[Slot] = field(default_factory=no_counts)
    recorded: Counter[Slot] = field(default_factory=no_counts)
    assumed: Counter[Slot] = field(default_factory=no_counts)

    def charge(self, slot: Slot) -> int:
        return max(self.pods.get(slot, 0), self.recorded.get(slot, 0), self.assumed.get(slot, 0))


class Ledger:
    def __init__(self) -> None:
        self.used: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by node, then resource
        self.changed_nodes: set[str] = set()  # nodes whose usage changed since the last snapshot
        self.freed_nodes: set[str] = set()  # nodes where capacity was freed since the last plan
        # The (gang, node) pairs where a waiting gang collects capacity as it frees up. The planner sets that capacity
        # aside whether or not a pod is nominated for it, so clearing a nomination there frees nothing.
        self.drained: set[tuple[Key, str]] = set()
        self._accounts: defaultdict[Key, _Account] = defaultdict(_Account)
        self._holds: defaultdict[Key, Counter[Slot]] = defaultdict(no_counts)  # the part of `pods` that is gated

    def move_pod(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _entry(old), _entry(new)
        for pod, entry, step in ((new, after, 1), (old, before, -1)):
            if entry and entry[0] and _is_hold(pod):
                self._count_hold(entry[0], entry[1], step)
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
            is_still_kept = _is_hold(old) and (gang, slot.node) in self.drained
            self._charge(slot, account.charge(slot) - charged, frees=not is_still_kept)
            self._close_if_empty(gang)

    def _count_hold(self, gang: Key, slot: Slot, step: int) -> None:
        holds = self._holds[gang]
        holds[slot] += step
        if not holds[slot]:
            del holds[slot]
        if not holds:
            del self._holds[gang]

    def unreserved_holds(self, but_for: Container[Key]) -> dict[Key, Counter[Slot]]:
        """By gang: what it is charged for only because of its holds."""
        found = {}
        for gang, holds in self._holds.items():
            account = self._accounts[gang]
            if gang not in but_for and not account.pods.items() <= account.assumed.items():
                found[gang] = holds & (account.pods - _larger(account.recorded, account.assumed))
        return found

    def record(self, gang: Key, slots: Counter[Slot]) -> None:
        """Sets the gang's reservation as its status shows it."""
        self._replace(gang, self._accounts[gang].recorded, slots)

    def assume(self, gang: Key, slots: Counter[Slot]) -> None:
        """Sets the gang's reservation as planned, which its status may not show yet."""
        self._replace(gang, self._accounts[gang].assumed, slots)

    def charged(self, gang: Key) -> Counter[Slot]:
        account = self._accounts.get(gang)
        return _larger(_larger(account.pods, account.recorded), account.assumed).copy() if account else Counter()

    def exposed(self, gang: Key) -> Counter[Slot]:
        """Returns the slots charged to the gang that none of its pods or placeholders occupies or is nominated for."""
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
        if not (used.get("pods") or any(used.values())):
            del self.used[node]
        self.changed_nodes.add(node)
        if count < 0 and frees:
            self.freed_nodes.add(node)

    def _close_if_empty(self, gang: Key) -> None:
        account = self._accounts[gang]
        if not (account.pods or account.recorded or account.assumed):
            del self._accounts[gang]


def _larger(one: Counter[Slot], other: Counter[Slot]) -> Counter[Slot]:
    """Returns the larger count for each slot.

    The result may be one of the arguments and not a copy, since they are usually equal or one is empty.
    """
    return one if not other or dict.__eq__(one, other) else one | other if one else other


def _is_hold(pod: Pod | None) -> bool:
    return isinstance(pod, Placeholder) or (isinstance(pod, Member) and pod.gated)


def _entry(pod: Pod | None) -> tuple[Key | None, Slot] | None:
    if pod is None or (site := pod.site) is None:
        return None
    return pod.group_key if isinstance(pod, (Member, Placeholder)) else None, Slot(site, pod.requests)
