"""Lists the ways in which a gang's members may be given flavors, best first.

The members of one role get one flavor. Those that ask for no GPU or other device are a group apart, so that a launcher
can have a CPU node even if it has no role of its own.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice, product
from typing import Any, NamedTuple

from abreast.api.flavor import NO_FLAVOR
from abreast.api.pod import Member
from abreast.api.podgroup import MAX_MEMBERS, Cause
from abreast.api.quantity import Amounts, is_extended, sum_requests
from abreast.api.scope import flavor_scope, into
from abreast.api.selectors import Toleration, parse_toleration
from abreast.api.shape import Shape
from abreast.api.text import first_few
from abreast.placement.demand import Demand
from abreast.placement.nodes import NodeTable
from abreast.placement.queues.scopes import Scopes
from abreast.placement.queues.tree import QueueTree

_MOST_MIXED = 16  # how many ways are tried in which the roles get different flavors
_MOST_OTHERS = 4
_HUGE = 1000  # members


class Group(NamedTuple):
    role: str
    has_devices: bool


Choice = tuple[tuple[Group, str], ...]
"""The flavor of each group of members. It is empty on a cluster without flavors."""


def group_of(pod: Member) -> Group:
    return Group(pod.role, has_devices(pod.shape))


def name_of(choice: Choice) -> str:
    """The choice for a message, going by the members that have devices if any do."""
    main = [flavor for group, flavor in choice if group.has_devices] or [flavor for _, flavor in choice]
    return "+".join(each or "nodes of no flavor" for each in dict.fromkeys(main))


class Flavors:
    def __init__(
        self, nodes: NodeTable, tree: QueueTree, scopes: Scopes, memory: dict[Hashable, Any], *, autoscaled: bool
    ) -> None:
        """`memory` lasts while the nodes and the tree do. With `autoscaled`, a flavor that has no node may get some."""
        self._nodes, self._tree, self._scopes, self._memory, self._autoscaled = nodes, tree, scopes, memory, autoscaled

    def refusal(self, gang: Demand) -> Cause | None:
        """Why the gang can use none of the flavors that it or its queue lists."""
        tree, queue = self._tree, gang.spec.queue
        if gang.placed or self._listed(gang) != []:
            return None
        wanted = gang.spec.flavors or tree.listed_flavors(queue) or []
        if missing := [name for name in wanted if name not in tree.flavors]:
            return Cause(reason="FlavorMissing", message=tree.no_flavor(missing[0]))
        lists = [(name, [each.name for each in spec.flavors]) for name, spec in tree.lineage(queue) if spec.flavors]
        parts = [f"the gang accepts {first_few(wanted)}"] * bool(wanted)
        parts += [f"the queue {name} lists {first_few(flavors)}" for name, flavors in lists]
        return Cause(reason="FlavorNotAllowed", message=", and ".join(parts))

    def choices(self, gang: Demand) -> list[Choice]:
        if not self._scopes.flavors:
            return [()]
        options, listed = self._options(gang), self._listed(gang) or ()
        main = [group for group in options if group.has_devices] or list(options)

        def with_others(flavor: str) -> Iterator[Choice]:
            """The members without devices try their best few flavors, and then that of the rest."""
            others = (name for group, each in options.items() if group not in main for name in each[:_MOST_OTHERS])
            for other in dict.fromkeys((*others, flavor)):
                wanted = {group: flavor if group in main else other for group in options}
                yield tuple((g, wanted[g] if wanted[g] in each else each[0]) for g, each in options.items())

        usable = dict.fromkeys(flavor for group in main for flavor in options[group])
        if any(shape.unmodelled for shape in gang.shapes):  # only a try shows whether a flavor suits such a member
            first = gang.setbacks % len(usable)
            usable = dict.fromkeys([*list(usable)[first:], *usable])
        even = chain.from_iterable(map(with_others, usable))
        mixed = (tuple(zip(options, each, strict=True)) for each in islice(product(*options.values()), _MOST_MIXED))
        # These can't be used, and are here so that the gang's message says what they lack.
        hopeless = (
            tuple((group, flavor if group in main else each[0]) for group, each in options.items())
            for flavor in (() if gang.placed else listed)
            if flavor not in usable
        )
        found = list(dict.fromkeys(chain(even, mixed, hopeless)))
        if gang.firm:
            return list(dict.fromkeys([*self._held(gang, options), *found]))
        is_huge = len(gang.members) + len(gang.stand_ins) > _HUGE and not (self._autoscaled or gang.placed)
        return self._large_enough(gang, found) if is_huge else found

    def _large_enough(self, gang: Demand, choices: list[Choice]) -> list[Choice]:
        """The choices whose nodes, if idle, have the resources for the gang. Failing that, the one that comes nearest.

        A try takes time and memory for each member, even if it only says what is lacking.
        """
        everyone = (*gang.members, *gang.stand_ins)
        counts = Counter((pod.role, id(pod.shape)) for pod in everyone)
        samples = {(pod.role, id(pod.shape)): pod for pod in everyone}

        def fitting(choice: Choice) -> int:
            flavors = dict(choice)
            return sum(
                min(counts[kind], self._room(pod.shape, flavors[group_of(pod)])) for kind, pod in samples.items()
            )

        needed = len(gang.needed())
        return [each for each in choices if fitting(each) >= needed] or [max(choices, key=fitting)]

    def tried(self, gang: Demand, choice: Choice) -> Demand:
        """The gang with each member confined to its flavor, and given that flavor's tolerations."""
        scopes = self._scopes.of_queue.get(gang.spec.queue, ())
        if not (choice or scopes):
            return gang
        added = tuple(self.tolerations(flavor) for _, flavor in choice)
        if (key := (choice, added, scopes)) not in gang.variants:
            of_group = {group: (flavor, more) for (group, flavor), more in zip(choice, added, strict=True)}
            members, stand_ins, others = gang.members, gang.stand_ins, gang.variants.values()
            if choice:
                members = _confined(members, of_group, [each.members for each in others])
                stand_ins = _confined(stand_ins, of_group, [each.stand_ins for each in others])
            gang.variants[key] = replace(gang, members=members, stand_ins=stand_ins, scopes=scopes)
        return gang.variants[key]

    def every_way(self, gang: Demand) -> Iterator[Demand]:
        return (self.tried(gang, choice) for choice in self.choices(gang))

    def demand(self, gang: Demand, unmet: Counter[str]) -> Counter[str]:
        """`unmet`, with its part in each scope. A gang that accepts two flavors adds to the demand in both."""
        if not (self._scopes and unmet):
            return unmet
        total = unmet.copy()
        for scope in self._scopes.of_queue.get(gang.spec.queue, ()):
            total.update(into(scope, unmet))
        options = self._options(gang) if self._scopes.flavors else {}
        requests: dict[Group, list[Amounts]] = {}
        for pod in (*gang.members, *gang.stand_ins) if len(options) > 1 else ():
            requests.setdefault(group_of(pod), []).append(pod.requests)
        of_group = {group: sum_requests(each) for group, each in requests.items()}
        for flavor in {flavor for each in options.values() for flavor in each}:
            possible = sum((each for group, each in of_group.items() if flavor in options[group]), Counter[str]())
            total.update(into(flavor_scope(flavor), unmet & possible if of_group else unmet))
        return total

    def _listed(self, gang: Demand) -> list[str] | None:
        """The existing flavors that the gang and its queue both allow, or `None` if neither lists any."""
        allowed = self._tree.listed_flavors(gang.spec.queue)
        if allowed is None and not gang.spec.flavors:
            return None
        wanted = dict.fromkeys(gang.spec.flavors or allowed or ())
        return [name for name in wanted if name in self._tree.flavors and (allowed is None or name in allowed)]

    def _options(self, gang: Demand) -> dict[Group, list[str]]:
        """The flavors that each group may get. None of the lists is empty."""
        shapes: dict[Group, list[Shape]] = {}
        for pod in {(pod.role, id(pod.shape)): pod for pod in (*gang.members, *gang.stand_ins)}.values():
            shapes.setdefault(group_of(pod), []).append(pod.shape)
        taken: dict[Group, dict[str, None]] = {}
        for pod in gang.placed:
            if (flavor := self._scopes.flavor_on(pod.site)) is not None:
                taken.setdefault(group_of(pod), {})[flavor] = None
        listed, options = self._listed(gang), {}
        is_exact = bool(gang.spec.flavors) and not any(group.has_devices for group in (*shapes, *taken))
        is_exact = is_exact or any(
            self._scopes.flavors[name].any() and not self._has_extended(name) for name in listed or ()
        )
        for group, its in sorted(shapes.items(), key=lambda item: not item[0].has_devices):
            allowed = list(self._tree.flavors) if listed is None else listed
            if listed is None or not (group.has_devices or is_exact):
                allowed = [*allowed, NO_FLAVOR]
            if not group.has_devices and (len({*shapes, *taken}) > 1 or not gang.spec.flavors):
                allowed = sorted(allowed, key=self._has_extended)  # it takes a GPU node only if no other will do
            suiting = [flavor for flavor in allowed if any(self._suits(shape, flavor) for shape in its)]
            options[group] = list(taken.get(group, ())) or suiting or allowed or [NO_FLAVOR]
        return options

    def _held(self, gang: Demand, options: Mapping[Group, list[str]]) -> Iterator[Choice]:
        """Yields the choice that the gang's reservation has, so that planning it again does not move it."""
        reserved = {slot.requests: slot.node for slot in gang.own}
        nodes = {
            group_of(pod): node
            for pod in (*gang.members, *gang.stand_ins)
            if (node := gang.kept.get(pod.uid) or (not gang.kept and reserved.get(pod.requests)))
        }
        flavors = {group: self._scopes.flavor_on(node) for group, node in nodes.items()}
        if nodes:
            yield tuple(
                (group, next((name for name in each if name == flavors.get(group)), each[0]))
                for group, each in options.items()
            )

    def _suits(self, shape: Shape, flavor: str) -> bool:
        """A quick check of whether some node of the flavor could ever take such a pod."""
        may_get_nodes = self._autoscaled and flavor != NO_FLAVOR and not self._scopes.flavors[flavor].any()
        return may_get_nodes or self._room(shape, flavor) > 0

    def _room(self, shape: Shape, flavor: str) -> int:
        """No more such pods fit the flavor's nodes, even if those are idle."""
        if (key := ("room", shape, flavor)) not in self._memory:
            nodes, wanted = self._nodes, self._nodes.vector(shape.requests)
            able = self._scopes.flavors[flavor] & nodes.selected(shape.node_selector) & nodes.matching(shape.node_terms)
            has_all = all(name in nodes.columns for name, _ in shape.requests)
            fitting = nodes.allocatable[able][:, wanted > 0] // wanted[wanted > 0]
            self._memory[key] = int(fitting.min(axis=1, initial=MAX_MEMBERS).sum()) if has_all else 0
        room: int = self._memory[key]
        return room

    def _has_extended(self, flavor: str) -> bool:
        if (key := ("has devices", flavor)) not in self._memory:
            amounts = self._nodes.allocatable[self._scopes.flavors[flavor]]
            extended = [at for name, at in self._nodes.columns.items() if is_extended(name)]
            self._memory[key] = amounts[:, extended].any()
        return bool(self._memory[key])

    def tolerations(self, flavor: str) -> tuple[Toleration, ...]:
        spec = self._tree.flavors.get(flavor)
        return tuple(parse_toleration(each.to_raw()) for each in spec.tolerations) if spec else ()


def has_devices(shape: Shape) -> bool:
    return bool(shape.claims) or any(is_extended(name) for name, _ in shape.requests)


def _confined(
    pods: Sequence[Member],
    of_group: Mapping[Group, tuple[str, tuple[Toleration, ...]]],
    earlier: Sequence[Sequence[Member]],
) -> list[Member]:
    """Copies of the pods in their groups' flavors. Those that an `earlier` choice has made are not made again."""
    known: dict[tuple[str, int], tuple[Shape, Sequence[Member]]] = {}
    found = []
    for at, pod in enumerate(pods):
        if (kind := (pod.role, id(pod.shape))) not in known:
            shape = _in_flavor(pod.shape, *of_group[group_of(pod)])
            known[kind] = shape, next((each for each in earlier if each[at].shape is shape), ())
        shape, copies = known[kind]
        found.append(copies[at] if copies else pod.with_fields(shape=shape))
    return found


@lru_cache(maxsize=4096)
def _in_flavor(shape: Shape, flavor: str, tolerations: tuple[Toleration, ...]) -> Shape:
    return replace(shape, flavor=flavor, tolerations=(*shape.tolerations, *tolerations))
