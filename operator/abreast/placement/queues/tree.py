"""Builds the hierarchy of queues, and detects the queues whose parents are misconfigured."""

from collections import Counter
from collections.abc import Mapping

from abreast.api.podgroup import Cause
from abreast.api.quantity import parse_amount
from abreast.api.queue import DEFAULT_QUEUE, Ordering, QueueSpec
from abreast.api.text import did_you_mean

ROOT = ""
_MAX_DEPTH = 100


class QueueTree:
    """The immutable queue hierarchy. A queue with a broken chain of parents is left out, and has a `problem`."""

    def __init__(self, specs: Mapping[str, QueueSpec], default_ordering: Ordering = "Fair") -> None:
        self.specs = {DEFAULT_QUEUE: QueueSpec(ordering=default_ordering), **specs}
        self.implicit_default = DEFAULT_QUEUE not in specs
        self.paths: dict[str, list[str]] = {}  # each queue followed by its ancestors, without the root
        self.children: dict[str, list[str]] = {ROOT: []}
        self._problems: dict[str, Cause] = {}
        for name in sorted(self.specs):
            self._attach(name)
        self.capability = {name: _parsed(self.specs[name].capability) for name in self.paths}
        # Each queue's `spec.deserved`, as opposed to a share that is computed from weights.
        self.stated = {name: _parsed(self.specs[name].deserved) for name in self.paths}
        self.guarantee: dict[str, Counter[str]] = {}
        self._add_guarantees(ROOT)

    def problem(self, name: str) -> Cause | None:
        if name not in self.specs:
            return Cause(
                reason="QueueMissing", message=f"the queue {name} does not exist{did_you_mean(name, self.specs)}"
            )
        return self._problems.get(name)

    def closure(self, name: str) -> Cause | None:
        """The reason to refuse gangs if the queue or one of its ancestors is closed."""
        closed = next((each for each, spec in self.lineage(name) if spec.state == "Closed"), None)
        return Cause(reason="QueueClosed", message=f"the queue {closed} is closed") if closed else None

    def lineage(self, name: str) -> list[tuple[str, QueueSpec]]:
        """The queue and its ancestors, nearest first, with their specs."""
        return [(each, self.specs[each]) for each in self.paths.get(name, ())]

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
        own = Counter(_parsed(self.specs[name].guarantee) if name else {})
        for each in self.paths.get(name, ()):  # cap at the capability: more would be kept from others but never used
            own = Counter({resource: min(n, self.capability[each].get(resource, n)) for resource, n in own.items()})
        self.guarantee[name] = promised | own
        return self.guarantee[name]


def _parsed(quantities: Mapping[str, str | int]) -> dict[str, int]:
    """Keeps zeros, since a capability of 0 is not the same as no capability."""
    return {name: parse_amount(name, quantity) for name, quantity in quantities.items()}
