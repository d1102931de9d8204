"""Builds the hierarchy of queues, and detects the queues whose parents are misconfigured."""

import copy
import math
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abreast.api.flavor import FlavorSpec
from abreast.api.podgroup import Cause
from abreast.api.quantity import parse_limit
from abreast.api.queue import DEFAULT_QUEUE, Ordering, QueueSpec
from abreast.api.queue_rules import QueueRules
from abreast.api.scope import flavor_scope, into, resource_of, scope_of, scoped
from abreast.api.selectors import parse_selector, selects
from abreast.api.text import did_you_mean, first_few
from abreast.placement.nodes import Floats

ROOT = ""
_MAX_DEPTH = 100


class Terms(NamedTuple):
    """A queue's terms for one resource."""

    name: str
    weight: float
    floor: float
    limit: float
    stated: int | None


@dataclass(frozen=True, eq=False)
class Contenders:
    names: list[str]
    terms: list[Terms]
    parents: list[int]  # the positions of those that have children

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Their floors and their limits."""
        floors, limits = [each.floor for each in self.terms], [each.limit for each in self.terms]
        return np.array(floors, dtype=np.float64), np.array(limits, dtype=np.float64)

    @cached_property
    def does_any_state_it(self) -> bool:
        return any(each.stated is not None for each in self.terms)


class QueueTree:
    """The immutable queue hierarchy. A queue with a broken chain of parents is left out, and has a `problem`."""

    def __init__(
        self,
        specs: Mapping[str, QueueSpec],
        default_ordering: Ordering = "Fair",
        flavors: Mapping[str, FlavorSpec] | None = None,
    ) -> None:
        self.flavors = dict(sorted((flavors or {}).items()))
        self.specs = {DEFAULT_QUEUE: QueueSpec(ordering=default_ordering), **specs}
        self.implicit_default = DEFAULT_QUEUE not in specs
        self.paths: dict[str, list[str]] = {}  # each queue followed by its ancestors, without the root
        self.children: dict[str, list[str]] = {ROOT: []}
        self._problems: dict[str, Cause] = {}
        for name in sorted(self.specs):
            self._attach(name)
        inherited = {name: QueueRules.of(self.lineage(name)) for name in self.paths}
        self.rules = {name: each for name, each in inherited.items() if each != QueueRules()}
        self.capability = {name: stated_amounts(self.specs[name], "capability") for name in self.paths}
        # Each queue's `spec.deserved`, as opposed to a share that is computed from weights.
        self.stated = {name: stated_amounts(self.specs[name], "deserved") for name in self.paths}
        limited = ((name, self.specs[name].per_user) for name in self.paths)
        self.user_capability = {name: _parsed(each.capability) for name, each in limited if each}
        self.budgeted = [name for name in self.paths if self.specs[name].budget]
        self._own_guarantee = {name: stated_amounts(self.specs[name], "guarantee") for name in self.paths}
        self.guarantee: dict[str, Counter[str]] = {}
        self._add_guarantees(ROOT)
        self.reach: Mapping[str, Mapping[str, int]] = {}  # for a queue that may use only some nodes: what those have
        self._known: dict[tuple[str, str, str], list[str]] = {}
        self._contenders: dict[tuple[str, str], Contenders] = {}
        self.measures: dict[str, dict[str, bool]] = {}  # a cache for `Shares.measures`
        self.declared = self  # the tree from which `within_reach` has made this one

    def within_reach(self, reach: Mapping[str, Mapping[str, int]]) -> "QueueTree":
        """A copy in which those queues' totals are capped by their nodes, and hold for any scope that has them all."""

        def narrowed(queue: str, amounts: dict[str, int]) -> dict[str, int]:
            for name, there in reach.get(queue, {}).items():
                resource = resource_of(name)
                if resource in amounts and there == reach[queue][resource] and (there or name == resource):
                    amounts = amounts | {name: min(amounts.get(name, amounts[resource]), there)}
            return amounts

        tree = copy.copy(self)
        tree.reach, tree.guarantee, tree._known, tree._contenders, tree.measures = reach, {}, {}, {}, {}
        tree.stated = {queue: narrowed(queue, amounts) for queue, amounts in self.stated.items()}
        tree._own_guarantee = {queue: narrowed(queue, amounts) for queue, amounts in self._own_guarantee.items()}
        tree._add_guarantees(ROOT)
        return tree

    def contenders(self, parent: str, name: str) -> Contenders:
        """The children that can have a share of this resource, which may be one of a scope."""
        if (parent, name) not in self._contenders:
            reach = {each: self.reach.get(each, {}).get(name, math.inf) for each in self.children[parent]}
            names = [each for each in reach if not scope_of(name) or reach[each] or self.guarantee[each][name]]
            terms = [
                Terms(
                    each,
                    self.specs[each].weight,
                    float(self.guarantee[each][name]),
                    min(self.capability[each].get(name, math.inf), reach[each]),
                    self.stated[each].get(name),
                )
                for each in names
            ]
            parents = [at for at, each in enumerate(names) if self.children[each]]
            self._contenders[parent, name] = Contenders(names, terms, parents)
        return self._contenders[parent, name]

    def guaranteed_children(self, parent: str, name: str) -> list[str]:
        if (key := ("guaranteed", parent, name)) not in self._known:
            self._known[key] = [each for each in self.children[parent] if self.is_guaranteed(each, name)]
        return self._known[key]

    def flavor_guarantees(self, queue: str, resource: str) -> list[str]:
        """The names under which the queue is guaranteed some of this resource in a flavor."""
        if (key := ("in flavors", queue, resource)) not in self._known:
            names = (scoped(resource, flavor_scope(flavor)) for flavor in self.flavors)
            self._known[key] = [name for name in names if self.guarantee[queue][name]]
        return self._known[key]

    def is_in_order(self, name: str) -> bool:
        """Whether one of its gangs may keep later ones waiting, even for other resources or nodes."""
        lineage = self.lineage(name)
        return any(spec.ordering == "StrictFIFO" or self.capability[each] or spec.per_user for each, spec in lineage)

    def listed_flavors(self, name: str) -> list[str] | None:
        """The flavors that the queue and its ancestors all allow, in the nearest one's order, if any lists some."""
        lists = [[each.name for each in spec.flavors] for _, spec in self.lineage(name) if spec.flavors]
        return [flavor for flavor in lists[0] if all(flavor in each for each in lists)] if lists else None

    def no_flavor(self, name: str) -> str:
        """Suggests no name, since one that is spelt nearly the same is usually other hardware."""
        return f"there is no Flavor {name}; the cluster has {first_few(list(self.flavors)) or 'none'}"

    def node_labels(self, name: str) -> frozenset[tuple[str, str]]:
        """The labels that the queue and its ancestors demand of a node."""
        return frozenset(label for _, spec in self.lineage(name) for label in spec.node_selector.items())

    def problem(self, name: str, hidden: Container[str] = ()) -> Cause | None:
        """A name that is `hidden` is not suggested."""
        if name not in self.specs:
            hint = did_you_mean(name, (each for each in self.specs if each not in hidden))
            return Cause(reason="QueueMissing", message=f"the queue {name} does not exist{hint}")
        return self._problems.get(name)

    def closure(self, name: str) -> Cause | None:
        """The reason to refuse gangs if the queue or one of its ancestors is closed."""
        closed = next((each for each, spec in self.lineage(name) if spec.state == "Closed"), None)
        return Cause(reason="QueueClosed", message=f"the queue {closed} is closed") if closed else None

    def refusing(self, name: str, labels: Mapping[str, str]) -> str | None:
        """The queue or an ancestor, if its namespaceSelector leaves out a namespace with these labels."""
        selectors = ((each, spec.namespace_selector) for each, spec in self.lineage(name))
        return next(
            (each for each, stated in selectors if stated and not selects(parse_selector(stated.to_raw()), labels)),
            None,
        )

    def lineage(self, name: str) -> list[tuple[str, QueueSpec]]:
        """The queue and its ancestors, nearest first, with their specs."""
        return [(each, self.specs[each]) for each in self.paths.get(name, ())]

    def descendants(self, name: str) -> list[str]:
        """The queue and all below it."""
        return [name, *(each for child in self.children[name] for each in self.descendants(child))]

    def is_guaranteed(self, queue: str, name: str) -> bool:
        """Whether the queue, or one below it, is guaranteed some of this. For a total, that may be in a flavor."""
        return bool(self.guarantee[queue][name] or self.flavor_guarantees(queue, name))

    def guaranteed_resources(self, queue: str) -> set[str]:
        """Those that the queue or an ancestor names in a guarantee of its own."""
        return {resource_of(name) for each in self.paths[queue] for name, n in self._own_guarantee[each].items() if n}

    def limited_by_guarantees(self, queue: str) -> list[str]:
        """The names under which others' guarantees limit the queue. One in a flavor is also part of a capability."""
        if (key := ("limited", queue, "")) not in self._known:
            path, everyone = self.paths[queue], self.guarantee[ROOT]
            names = [name for name, amount in everyone.items() if amount > self.guarantee[queue][name]]
            totals = (name for each in path[1:] for name in self.capability[each] if self.flavor_guarantees(each, name))
            self._known[key] = list(dict.fromkeys([*names, *totals]))
        return self._known[key]

    def common_ancestor(self, one: str, other: str) -> str:
        """The lowest queue that is, or is above, both."""
        return next((each for each in self.paths[one] if each in self.paths[other]), ROOT)

    def branches(self, first: str, second: str) -> tuple[list[str], list[str]]:
        """The parts of two queues' paths that they don't share."""
        paths = [self.paths.get(name, []) for name in (first, second)]
        shared = set(paths[0]) & set(paths[1])
        one, other = ([each for each in path if each not in shared] for path in paths)
        return one, other

    def _attach(self, name: str) -> None:
        path = [name]
        while parent := self.specs[path[-1]].parent:
            if parent not in self.specs:
                message = f"the parent {parent} of the queue {path[-1]} does not exist"
                self._problems[name] = Cause(reason="ParentMissing", message=message)
                return
            if parent in path:
                message = f"the parents of the queue {name} form a cycle: {' -> '.join([*path, parent])}"
                self._problems[name] = Cause(reason="ParentCycle", message=message)
                return
            if len(path) == _MAX_DEPTH:
                message = f"the queue {name} is more than {_MAX_DEPTH} levels deep"
                self._problems[name] = Cause(reason="QueueTooDeep", message=message)
                return
            path.append(parent)
        self.paths[name] = path
        self.children.setdefault(name, [])
        self.children.setdefault(self.specs[name].parent or ROOT, []).append(name)

    def _add_guarantees(self, name: str) -> Counter[str]:
        """A parent guarantees at least what its children do."""
        promised = sum(map(self._add_guarantees, self.children[name]), Counter[str]())
        own = Counter(self._own_guarantee.get(name))
        for each in self.paths.get(name, ()):  # cap at the capability: more would be kept from others but never used
            most = self.capability[each]
            own = Counter({key: min(n, most.get(key, n), most.get(resource_of(key), n)) for key, n in own.items()})
        self.guarantee[name] = promised | own
        return self.guarantee[name]


def stated_amounts(spec: QueueSpec, field: str) -> dict[str, int]:
    """The queue's guarantee, deserved or capability, in total and in each flavor."""
    found = _parsed(getattr(spec, field))
    for each in spec.flavors:
        found |= into(flavor_scope(each.name), _parsed(getattr(each, field)))
    return found


def _parsed(quantities: Mapping[str, str | int]) -> dict[str, int]:
    """Keeps zeros, since a capability of 0 is not the same as no capability."""
    return {name: parse_limit(name, quantity) for name, quantity in quantities.items()}
