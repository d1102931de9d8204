"""Tracks what each queue uses during one plan, and computes the share of the cluster that each deserves."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property

from abreast.api.objects import Key
from abreast.api.quantity import is_bytes, no_counts
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.scope import flavor_scope, is_by_selector, resource_of, scope_of, scoped, within
from abreast.placement.queues.division import Wanted, divide
from abreast.placement.queues.history import History
from abreast.placement.queues.tree import ROOT, QueueTree
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.queues.users import UserShares

Totals = Mapping[str, int]


class Shares:
    users: UserShares  # the session sets it

    def __init__(
        self,
        tree: QueueTree,
        usage: QueueUsage,
        capacity: Totals,
        in_use: Totals,
        waiting: Callable[[], Mapping[str, Totals]],
        unusable: Totals | None = None,
        history: History | None = None,
    ) -> None:
        """`in_use` is what all pods request, in a gang or not. `waiting` returns each queue's pending requests.

        `unusable` is the part of `capacity` that is idle on nodes that are out of service.
        """
        self.usable = {name: amount - (unusable or {}).get(name, 0) for name, amount in capacity.items()}
        self.history = history or History()
        self._shares_over_time: dict[str, float] = {}
        self._commitments: defaultdict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
        self.tree, self.capacity, self._waiting, self._usage = tree, capacity, waiting, usage
        self.allocated: defaultdict[str, Counter[str]] = defaultdict(no_counts)  # by queue, including its descendants
        self.unpreemptible: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for queue, total in usage.allocated.items():
            for name in self._path(queue):
                _add(self.allocated[name], total, 1)
        if usage.allocated:
            self.allocated[ROOT].update(usage.total)
        for queue, total in usage.unpreemptible.items():
            self.unpreemptible[queue].update(total)
        self._at_start = {queue: dict(total) for queue, total in self.allocated.items()}
        self.in_use = in_use
        self.edition = 0  # raised whenever a queue's usage changes
        # By queue and resource: capacity that is charged to both a victim and its preemptor.
        self.counted_twice: Counter[tuple[str, str]] = Counter()
        # By gang: how much of the idle room that it drains would otherwise be headroom for all queues.
        self.drained: dict[Key, Mapping[str, float]] = {}

    def add(self, queue: str, total: Totals, sign: int = 1, *, preemptible: bool = True) -> None:
        """Charges `total` to the queue and its ancestors, or subtracts it if `sign` is -1.

        Usage in a queue that is no longer in the tree still counts as capacity to share out, so it can be reclaimed.
        """
        self.edition += 1
        for name in dict.fromkeys((*self._path(queue), ROOT)):
            self._shares_over_time.pop(name, None)
            self._commitments.pop(name, None)
            _add(self.allocated[name], total, sign)
        if not preemptible:
            _add(self.unpreemptible[queue], total, sign)

    def _path(self, queue: str) -> Sequence[str]:
        return self.tree.paths.get(queue) or (queue, *self.tree.paths.get(self.charged_to(queue), ()))

    def detach(self, *, keep_pending: bool) -> None:
        """Lets go of whatever `waiting` refers to."""
        pending = self.pending if keep_pending else {}
        self._waiting = lambda: pending

    def charged_to(self, queue: str) -> str:
        """The queue itself or, if it is no longer in the tree, its nearest former ancestor that still is."""
        if queue in self.tree.paths:
            return queue
        return next((each for each in self._usage.former_parents(queue) if each in self.tree.paths), queue)

    def shown(self, queue: str) -> Counter[str]:
        """The queue's usage for display. What passes from a victim to its preemptor, or to other nodes, counts once."""
        return Counter({name: n - self.counted_twice[queue, name] for name, n in self.allocated[queue].items()})

    def count_once(self, queue: str, total: Totals) -> None:
        """Leaves this much out of the usage that is shown."""
        self.counted_twice.update({(each, name): n for each in self._path(queue) for name, n in total.items()})

    def rounding(self, queue: str, resource: str, more: Totals) -> int:
        """The slack to allow on a limit: a request such as 0.1Gi is rounded up, by as much as a byte for each pod."""
        has = self.allocated[queue]
        is_odd = any(amount % 1000 and amount % 1024 for amount in (has[resource], more.get(resource, 0)))
        return has["pods"] + more.get("pods", 0) if is_odd and is_bytes(resource) else 0

    def excess(self, queue: str, resource: str, more: Mapping[str, int] = {}) -> float:
        """How far the queue is over its share, with `more` added to its usage."""
        over = self.allocated[queue].get(resource, 0) + more.get(resource, 0) - self.deserved[queue].get(resource, 0)
        return over - self.rounding(queue, resource, more) if over > 0 else over

    @property
    def has_divided(self) -> bool:
        """Whether `deserved` has been computed yet."""
        return "deserved" in vars(self)

    @cached_property
    def deserved(self) -> dict[str, dict[str, float]]:
        """Each queue's fair share, by resource.

        A share by weight is capped at what the queue asks for, so what one queue leaves goes to the others.
        """
        has, asks = defaultdict(dict, self._at_start), self._pending_below

        def wanted(queues: list[str], name: str) -> list[float]:
            return [has[each].get(name, 0) + asks[each].get(name, 0) for each in queues]

        return self._divide(wanted, self._overuse)

    @cached_property
    def _overuse(self) -> dict[str, float]:
        """Each queue's recent use, over its part by weight among the queues that have had or want something."""
        tree, recent = self.tree, self.history.recent_by_queue
        waiting = (queue for queue, total in self.pending.items() if total) if recent else ()
        active = {*recent, *self._at_start, *(name for queue in waiting for name in tree.paths.get(queue, ()))}
        found, parts = {}, [(ROOT, 1.0)] if recent else []
        while parts:
            parent, whole = parts.pop()
            weights = {name: tree.specs[name].weight for name in tree.children[parent] if name in active}
            total = sum(weights.values())
            for name, weight in weights.items():
                parts.append((name, whole * weight / total))
                used = (n / self.capacity[each] for each, n in recent.get(name, {}).items() if self.capacity.get(each))
                found[name] = max(used, default=0) / parts[-1][1]
        return found

    @cached_property
    def pending(self) -> Mapping[str, Totals]:
        return self._waiting()

    @cached_property
    def entitled(self) -> dict[str, dict[str, float]]:
        """What each queue would deserve if every queue asked for everything. That much can never be reclaimed."""
        unused = self.tree.implicit_default and not any(self.deserved[DEFAULT_QUEUE].values())
        if not unused:
            return self._entitled_with_default
        return self._divide(lambda queues, _: [0 if each == DEFAULT_QUEUE else math.inf for each in queues])

    def entitled_to(self, queue: str) -> dict[str, float]:
        """`entitled` for a queue that has a gang. If that is the default queue, it therefore counts as in use."""
        return (self._entitled_with_default if queue == DEFAULT_QUEUE else self.entitled)[queue]

    @cached_property
    def _entitled_with_default(self) -> dict[str, dict[str, float]]:
        return self._divide(lambda queues, _: [math.inf] * len(queues))

    def share(self, queue: str, extra: Totals | None = None) -> float:
        """The queue's usage plus `extra`, over what it deserves, for the resource where that ratio is highest.

        With `extra`, only the flavors that it is in count.
        """
        used = self.allocated[queue] + Counter(extra)
        return self.fullness(queue, _only(used, extra) if extra and self.tree.flavors else used)

    def share_in(self, queue: str, names: Container[str]) -> float:
        """Like `share`, in the flavors that these names are in."""
        return self.fullness(queue, _only(self.allocated[queue], names))

    def share_where_waiting(self, queue: str) -> float:
        """Like `share`, in the flavors that the queue's gangs wait for."""
        return self.share_in(queue, self._pending_below[queue]) if self.tree.flavors else self.share(queue)

    def share_over_time(self, queue: str) -> float:
        """Adds the queue's recent use to its share, unless it is within what it is stated to deserve."""
        if queue not in self._shares_over_time:
            share = self.share_where_waiting(queue)
            is_owed = not self.history.recent_by_queue or (share < 1 and self.tree.stated[queue])
            self._shares_over_time[queue] = share if is_owed else share + self._overuse.get(queue, 0)
        return self._shares_over_time[queue]

    def has_had_more(self, queue: str, other: str) -> bool:
        """Whether the queue's part of recent use is more than it deserves now, and by weight than its sibling's."""
        siblings, recent = self.tree.children[self.tree.specs[queue].parent or ROOT], self.history.recent_by_queue

        def part(amounts: Mapping[str, Mapping[str, float]], name: str) -> float:
            total = sum(amounts.get(each, {}).get(name, 0) for each in siblings)
            return amounts.get(queue, {}).get(name, 0) / total if total else 1

        is_over = any(part(recent, name) > part(self.deserved, name) for name, n in recent.get(queue, {}).items() if n)
        return is_over and self._overuse.get(queue, 0) > self._overuse.get(other, 0)

    def fullness(self, queue: str, used: Totals) -> float:
        deserved, names = self.deserved[queue], self.measures(queue, self.contested(used))
        return max((used[name] / deserved[name] if deserved.get(name) else math.inf for name in names), default=0)

    @cached_property
    def borrowed(self) -> list[str]:
        """The resources, in any scope, of which some queue began the plan with more than it deserves."""
        return self.borrowed_by(self._usage.by_queue)

    def borrowed_by(self, queues: Iterable[str]) -> list[str]:
        used = ((self._at_start.get(queue, {}), self.deserved.get(queue, {})) for queue in queues)
        over = {name: n for has, deserved in used for name, n in has.items() if n > deserved.get(name, 0)}
        return self.contested(over)

    def division_of_borrowed(self) -> dict[str, list[float]]:
        """What the queues deserve of the resources that are borrowed, for detecting changes."""
        resources = set(map(resource_of, self.borrowed))
        names = (name for name in self.capacity if resource_of(name) in resources)
        return {name: [each.get(name, 0) for each in self.deserved.values()] for name in names}

    def contested(self, total: Mapping[str, float]) -> list[str]:
        """The resources in `total` that count toward shares. `pods` counts only if some queue's `deserved` names it."""
        return [name for name, n in total.items() if n > 0 and (resource_of(name) != "pods" or self._slots_are_shared)]

    def measures(self, queue: str, names: Iterable[str]) -> list[str]:
        """Those of the names by which the queue's share is measured: each flavor's, unless a total is stated."""
        known = self.tree.measures.setdefault(queue, {})
        for name in (names := list(names)):
            if name not in known:
                known[name] = self._is_measure(queue, name)
        return [name for name in names if known[name]]

    def shown_deserved(self, queue: str) -> dict[str, float]:
        """What the queue deserves in total, for display."""
        deserved = self.deserved[queue]
        in_flavors: defaultdict[str, float] = defaultdict(float)
        for name in self.measures(queue, filter(scope_of, deserved)):
            in_flavors[resource_of(name)] += deserved[name]
        for name in in_flavors:
            capabilities = (self.tree.capability[each].get(name, math.inf) for each in self.tree.paths[queue])
            in_flavors[name] = min(in_flavors[name], *capabilities)
        return {
            name: n if self.measures(queue, [name]) else in_flavors[name] for name, n in within("", deserved).items()
        }

    def _is_measure(self, queue: str, name: str) -> bool:
        tree, resource, stated = self.tree, resource_of(name), self.tree.stated.get(queue, {})
        if is_by_selector(name) or not tree.flavors:
            return name == resource
        if name in stated or queue not in tree.paths:
            return True
        # A share by weight is what the siblings leave, so it is a total too if one of them states a total.
        by_flavor = any(resource_of(each) == resource and not is_by_selector(each) for each in stated)
        siblings = tree.contenders(tree.specs[queue].parent or ROOT, resource)
        is_total = resource in stated or (not by_flavor and siblings.does_any_state_it)
        return is_total == (name == resource)

    @cached_property
    def _pending_below(self) -> defaultdict[str, Totals]:
        """`pending`, with each queue's descendants."""
        found: defaultdict[str, Totals] = defaultdict(dict)
        for queue, total in self.pending.items():
            for each in self.tree.paths.get(queue, ()):
                found[each] = Counter(found[each]) + Counter(total) if each in found else total
        return found

    def guarantee_headroom(self, queue: str, resource: str, wanted: Mapping[str, int] = {}) -> float:
        """How much more the queue can take without using another queue's unused guarantee.

        Here and below, what is `wanted` tells in which flavors. What is guaranteed in the others is then of no use.
        """
        return min(own + shared for own, shared in self._headroom_by_level(queue, resource, wanted))

    def left_under_capabilities(self, queue: str, resource: str, wanted: Totals) -> dict[str, float]:
        """The same if the cluster had no end, by the queue or ancestor whose capability leaves that much."""
        levels = self._headroom_by_level(queue, resource, wanted)
        return {name: own + shared for name, (own, shared) in zip(self.tree.paths[queue], levels, strict=False)}

    def unused_guarantee(self, queue: str, resource: str, wanted: Mapping[str, int] = {}, *, below: str = ROOT) -> int:
        """What is guaranteed to the queue and to its ancestors below that one, and is not in use."""
        path = self.tree.paths[queue]
        if not self.tree.is_guaranteed(path[-1], resource):
            return 0
        return self._headroom_by_level(queue, resource, wanted)[(*path, ROOT).index(below)][0]

    def beyond_guarantee(self, queue: str, resource: str, amount: int, wanted: Totals) -> float:
        """How much of the cluster's idle room that is guaranteed to nobody the queue would use for this amount."""
        own, shared = self._headroom_by_level(queue, resource, wanted)[-1]
        return min(max(amount - own, 0), shared)

    @cached_property
    def when_empty(self) -> "Shares":
        return Shares(self.tree, QueueUsage(), self.capacity, {}, dict)

    def _headroom_by_level(self, queue: str, resource: str, wanted: Totals) -> list[tuple[int, float]]:
        """From the queue up to the cluster: the unused guarantees on the way there, and what is free for all."""
        tree, levels = self.tree, []
        in_cluster = self.for_queues(resource) - sum(each.get(resource, 0) for each in self.drained.values())
        in_flavors = tree.flavor_guarantees(tree.paths[queue][-1], resource)
        is_confined = bool(in_flavors) and any(wanted.get(scoped(resource, flavor_scope(f))) for f in tree.flavors)
        elsewhere = [name for name in in_flavors if is_confined and not wanted.get(name)]
        own = 0
        for name in (*tree.paths[queue], ROOT):
            inside = self._committed(name, resource, with_own=False)
            # Where only flavors are guaranteed, the cluster keeps that room under their names.
            limits = tree.capability[name] if name else {resource: in_cluster} if tree.guarantee[ROOT][resource] else {}
            levels.append((max(own, 0), max(limits.get(resource, math.inf) - inside, 0)))
            own += self._committed(name, resource) - inside
            own -= sum(self._committed(name, each) - self._committed(name, each, with_own=False) for each in elsewhere)
        return levels

    def overpromised(self) -> list[str]:
        """The resources whose guarantees add up to more than the cluster's capacity."""
        return sorted(name for name, amount in self.tree.guarantee[ROOT].items() if amount > self.capacity.get(name, 0))

    @cached_property
    def _slots_are_shared(self) -> bool:
        return any(resource_of(name) == "pods" for stated in self.tree.stated.values() for name in stated)

    def for_queues(self, resource: str) -> int:
        """The capacity to share among the queues: the cluster's, less what pods outside any queue use."""
        outside = self.in_use.get(resource, 0) - self._at_start.get(ROOT, {}).get(resource, 0)
        return self.usable.get(resource, 0) - max(outside, 0)

    def _committed(self, queue: str, resource: str, *, with_own: bool = True) -> int:
        """The queue's usage plus the unused guarantees of its descendants and, if `with_own`, of itself."""
        if resource not in (known := self._commitments[queue]):
            tree, has = self.tree, self.allocated[queue]
            children, names = tree.guaranteed_children(queue, resource), tree.flavor_guarantees(queue, resource)
            below = sum(self._committed(each, resource) - self.allocated[each][resource] for each in children)
            in_flavors = sum(self._committed(queue, name) - has[name] for name in names)
            whole = max(has[resource] + max(below, in_flavors), tree.guarantee[queue][resource])
            known[resource] = has[resource] + below, whole
        return known[resource][with_own]

    def _divide(self, wanted: Wanted, overuse: Mapping[str, float] = {}) -> dict[str, dict[str, float]]:
        result: dict[str, dict[str, float]] = {name: {} for name in self.tree.paths}
        for resource in (name for name, amount in self.capacity.items() if amount or not scope_of(name)):
            for name, part in divide(self.tree, resource, float(self.for_queues(resource)), wanted, overuse):
                result[name][resource] = part
        return result


def _add(account: Counter[str], total: Totals, sign: int) -> None:
    if not account and sign > 0:
        return dict.update(account, total)
    for name, amount in total.items():
        account[name] = account.get(name, 0) + sign * amount
    return None


def _only(used: Totals, names: Container[str]) -> Totals:
    return {name: amount for name, amount in used.items() if name in names or not scope_of(name)}
