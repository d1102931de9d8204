"""Finds the smallest changes that would let a gang start.

Each change is tried, and suggested only if the planner then places the gang.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from abreast import clock
from abreast.api.node import CORDON, HOSTNAME_LABEL
from abreast.api.node_health import NodeStanding
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import MAX_SECONDS, PodGroupSpec
from abreast.api.quantity import format_amount
from abreast.api.queue import Queue, QueueSpec, QueueStatus
from abreast.api.scope import flavor_scope, resource_of, scope_of
from abreast.api.selectors import parse_toleration
from abreast.api.shape import Shape
from abreast.api.text import agree, count, first_few
from abreast.inquiry.least import least
from abreast.inquiry.tenant_view import hidden_queues
from abreast.inquiry.what_if import Change, WhatIf
from abreast.placement.calendar import must_stop_at
from abreast.placement.demand import Demand, Placement
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE, untolerated
from abreast.placement.session import Session

_Remedy = tuple[str, list[Change] | Callable[[Shape], Shape]]
"""The words for a change, and the records that it replaces or what it does to each member."""

_SECONDS = 10
_MOST_NEW_NODES = 2048
_LONG_LINE = 100  # gangs
_MOST_TRIES = 8  # of each kind of change


class Suggestions:
    """The suggestions for one gang. `session` is never modified, and is read only before the first change is tried."""

    def __init__(self, world: WhatIf, session: Session, gang: Demand, ways: Sequence[Demand], ahead: int) -> None:
        """`ways` is the gang as it is tried in each flavor, and `ahead` counts the waiting gangs that go before it."""
        self._world, self._gang, self._ways, self._ahead = world, gang, ways, ahead
        self._until, self.is_out_of_time = 0.0, False
        self._models = self._model_nodes(session)
        self._is_any_room_kept = bool(world.cache.ledger.drained or session.inputs.earmarks)
        self._before_reservations = list(self._of_calendar(session))
        self._single = [
            *self._of_queue(session),
            *self._of_members(session),
            *self._of_group(),
            *self._before_reservations,
            *self._of_quarantine(session),
        ]

    def find(self) -> list[str]:
        self._until = clock.monotonic() + _SECONDS
        # A change of the gang alone is quick to try, since it wakes no other gang of a long backlog.
        single, fewer = dict(self._single), list(self._fewer_members())
        in_order = sorted(single.items(), key=lambda each: self._wakes_others(each[1]))
        found = {words for words, change in in_order if self._starts(change)}
        suggestions = [*self._more_nodes(), *fewer, *filter(found.__contains__, single), *self._consolidation()]
        # This takes a dozen plans, so it is tried last. It is shown first, since users can do it themselves.
        if self._is_any_room_kept and not any(words in found for words, _ in self._before_reservations):
            suggestions[:0] = self._shorter_limit()
        self._has_run_out()  # the last try may have been cut short
        return suggestions

    def _wakes_others(self, change: Sequence[Change] | Callable[[Shape], Shape]) -> bool:
        return not callable(change) and any(store is not self._world.cache.groups for store, _ in change)

    def _has_run_out(self) -> bool:
        self.is_out_of_time = clock.monotonic() > self._until
        return self.is_out_of_time

    def _starts(self, change: Sequence[Change] | Callable[[Shape], Shape]) -> bool:
        return bool(self._placement_after(change).assigned)

    def _placement_after(self, change: Sequence[Change] | Callable[[Shape], Shape]) -> Placement:
        if self._has_run_out():
            return Placement()
        world, key = self._world, self._gang.key
        trial: AbstractContextManager[None] = world.reshaping(key, change) if callable(change) else world.trying(change)
        with trial:
            return world.placements(key, self._until).get(key) or Placement()

    def _shorter_limit(self) -> Iterator[str]:
        def is_too_long(minutes: int) -> bool:
            placement = self._placement_after([self._group_with(maxRuntimeSeconds=minutes * 60)])
            return not (placement.assigned and placement.backfills)

        if not is_too_long(1) and (minutes := least(is_too_long, 2, MAX_SECONDS // 60)):
            limit = (minutes - 1) * 60
            yield f"set maxRuntimeSeconds under {limit}, so that it backfills room that is kept for another gang"

    def _consolidation(self) -> Iterator[str]:
        # Behind a long line, moving gangs would make room for others first.
        if "consolidate" in self._world.rules.settings.actions or self._ahead >= _LONG_LINE or self._has_run_out():
            return
        with self._world.consolidating():
            placement = self._world.placements(self._gang.key, self._until).get(self._gang.key)
        victims = placement.victims if placement else ()
        if moved := sum(each.why == "Moved" for each in victims):
            yield f"add consolidate to scheduling.actions, which would move {count(moved, 'gang')} to other nodes"

    def _more_nodes(self) -> Iterator[str]:
        for name in self._models:

            def enough(number: int, name: str = name) -> bool:
                return self._starts(list(_copies(self._world, name, number)))

            guess = self._new_nodes_taken(name) if self._ahead >= _LONG_LINE else 1
            if guess and (fewest := least(enough, guess, _MOST_NEW_NODES, step=max(guess // 10, 1))):
                others = ", for it and the gangs that go before it" * (self._ahead >= _LONG_LINE)
                yield f"add {agree(fewest, 'more node', 'more nodes')} like {name}{others}"

    def _new_nodes_taken(self, model: str) -> int | None:
        """How many of plenty of new nodes are in use once the gang has started, or `None` if it does not start.

        Each try plans the whole line, so behind a long one this is quicker than counting up from one node.
        """
        if self._has_run_out():
            return None
        world, taken = self._world, set[str]()
        with world.trying(list(_copies(world, model, _MOST_NEW_NODES))):
            placements = world.placements(self._gang.key, self._until)
        for key, placement in placements.items():
            taken.update(node for node in placement.assigned.values() if Key("", node) not in world.cache.nodes.records)
            if key == self._gang.key and placement.assigned:
                return max(len(taken), 1)
        return None

    def _fewer_members(self) -> Iterator[str]:
        def too_many(size: int) -> bool:
            return not self._starts([self._group_with(minMember=size)])

        wanted, gang = self._gang.spec.min_member, self._world.state(self._gang.key).assessment.gang
        if wanted > 1 and not self._gang.started and not too_many(1):
            size = bisect_left(range(wanted), True, lo=2, key=too_many) - 1
            words = f"lower minMember to {size}: {count(size, 'member')} would fit now"
            # No kind tells whether its pods need each other: an Indexed Job may be a sweep, or one training run.
            if workload := gang.workload or next(reversed(gang.workloads), None):
                words += f", but shrink the {workload.kind.name} to match if its pods need each other"
            yield words

    def _model_nodes(self, session: Session) -> list[str]:
        """Choose nodes to copy when suggesting more: one of each of the two most common sizes that can run a member."""
        if not self._gang.needed() or not len(session.nodes):
            return []
        sizes: dict[bytes, list[str]] = {}
        for number, way in enumerate(self._ways):
            for row in np.flatnonzero(session.if_empty.eligible(way)):
                size = number.to_bytes(2) + session.nodes.allocatable[row].tobytes()
                sizes.setdefault(size, []).append(session.nodes.names[row])
        return [names[0] for names in sorted(sizes.values(), key=len, reverse=True)[:2]]

    def _of_queue(self, session: Session) -> Iterator[_Remedy]:
        gang, queue = self._gang, self._gang.spec.queue
        if queue not in session.tree.specs:
            yield f"create the Queue {queue}", [self._queue_with(queue, {})]
        if session.tree.problem(queue) or session.tree.closure(queue) or self._is_refused(queue):
            hidden = hidden_queues(self._world.cache, gang.key.namespace)
            others = (name for name in session.tree.paths if name not in hidden and not session.tree.children[name])
            for name in islice((name for name in others if not self._is_refused(name)), _MOST_TRIES):
                yield f"submit it to the queue {name}", [self._group_with(queue=name)]
        for name, spec in session.tree.lineage(queue):
            if spec.state == "Closed":
                yield f"open the queue {name}", [self._queue_with(name, {"state": "Open"})]
            if spec.per_user:
                yield self._of_user_limit(session, name, spec.per_user.to_raw())
            if spec.budget:
                yield f"raise the budget of the queue {name}", [self._queue_with(name, {"budget": None})]
        for way in self._ways:
            for each in session.headroom(way):
                if each.queue and (short := way.total[each.resource] - int(each.amount)) > 0:
                    amount = format_amount(each.resource, int(each.ever) + short)
                    words = f"raise the capability of the queue {each.queue} to {amount} {each.resource}"
                    raised = _with_capability(session.tree.specs[each.queue], each.resource, amount)
                    yield words, [self._queue_with(each.queue, raised)]
        own = session.tree.specs.get(queue)
        for name in list(session.tree.flavors)[:_MOST_TRIES]:
            if gang.spec.flavors and name not in gang.spec.flavors:
                yield f"accept the flavor {name} too", [self._group_with(flavors=[*gang.spec.flavors, name])]
            if own and own.flavors and name not in (each.name for each in own.flavors):
                listed = {"flavors": [*own.to_raw()["flavors"], {"name": name}]}
                yield f"let the queue {queue} use the flavor {name}", [self._queue_with(queue, listed)]

    def _of_user_limit(self, session: Session, queue: str, limits: Raw) -> _Remedy:
        total, used = self._gang.total, session.users.used(queue, self._gang.user)
        too_low = (name for name, most in session.tree.user_capability[queue].items() if total[name] > most)
        if not (raised := {name: format_amount(name, used[name] + total[name]) for name in too_low}):
            words = f"end one of your gangs, or have the limits for each user of the queue {queue} raised"
            return words, [self._queue_with(queue, {"perUser": None})]
        amounts = " and ".join(f"{amount} {name}" for name, amount in raised.items())
        change = self._queue_with(queue, {"perUser": limits | {"capability": limits["capability"] | raised}})
        return f"raise the limit for each user of the queue {queue} to {amounts}", [change]

    def _is_refused(self, queue: str) -> bool:
        cache = self._world.cache
        return bool(cache.queue_tree.refusing(queue, cache.occupancy.namespaces.get(self._gang.key.namespace, {})))

    def _of_members(self, session: Session) -> Iterator[_Remedy]:
        shapes = list({pod.shape: None for way in self._ways for pod in way.members})[:_MOST_TRIES]
        taints = {taint.key: nodes for shape in shapes for taint, nodes in untolerated(session.nodes, shape)}
        for key, carriers in list(taints.items())[:_MOST_TRIES]:
            if key == CORDON.key:
                names = [session.nodes.names[row] for row in np.flatnonzero(carriers)]
                yield (
                    f"uncordon {names[0] if len(names) == 1 else count(len(names), 'node')}",
                    list(map(self._uncordoned, names)),
                )
            elif key not in OUT_OF_SERVICE:
                yield f"tolerate {key}", partial(_tolerating, key)
        for key in list(dict.fromkeys(each.key for shape in shapes for each in shape.node_selector))[:_MOST_TRIES]:
            yield f"drop {key} from the nodeSelector", partial(_not_selecting, key)
        if any(shape.node_terms for shape in shapes):
            yield "drop the required nodeAffinity", lambda shape: replace(shape, node_terms=())
        if any(shape.attracts for shape in shapes):
            yield "drop the required podAffinity", lambda shape: replace(shape, attracts=())
        if any(shape.footprint.repels for shape in shapes):
            yield (
                "drop the required podAntiAffinity",
                lambda shape: replace(shape, footprint=shape.footprint._replace(repels=())),
            )
        if any(shape.spreads for shape in shapes):
            yield "drop the topologySpreadConstraints", lambda shape: replace(shape, spreads=())

    def _of_group(self) -> Iterator[_Remedy]:
        spec = self._gang.spec
        if spec.topology and spec.topology.required:
            relaxed = spec.topology.model_copy(update={"required": None, "preferred": [spec.topology.required]})
            yield (
                f"prefer {spec.topology.required}, and don't require it",
                [self._group_with(topology=relaxed.to_raw())],
            )
        if not spec.preemptible:
            yield "set preemptible: true, so that it may borrow", [self._group_with(preemptible=True)]
        if not spec.revocable and self._world.rules.settings.revocable_zones:
            yield "set revocable: true", [self._group_with(revocable=True)]
        if spec.spares:
            yield "do without its spares", [self._group_with(spares=0)]
        if spec.min_resources:
            yield "drop minResources", [self._group_with(minResources={})]

    def _of_calendar(self, session: Session) -> Iterator[_Remedy]:
        for each in session.calendar.barring(self._gang)[:_MOST_TRIES]:
            seconds = (must_stop_at(self._gang, each) - session.now).total_seconds()
            if (limit := min(int(seconds) // 60 * 60, MAX_SECONDS)) > 0:
                words = f"set maxRuntimeSeconds under {limit}, so that it ends before the NodeReservation {each.name}"
                yield words, [self._group_with(maxRuntimeSeconds=limit)]

    def _of_quarantine(self, session: Session) -> Iterator[_Remedy]:
        if names := session.health.quarantined(self._gang):
            nodes = self._world.cache.nodes
            forgiven: list[Change] = [
                (nodes, replace(nodes.records[Key("", each)], standing=NodeStanding())) for each in names
            ]
            yield f"forgive {first_few(names)}, once repaired; `kubectl abreast nodes` has the evidence", forgiven

    def _group_with(self, **spec: object) -> Change:
        group = (groups := self._world.cache.groups).records[self._gang.key]
        return groups, replace(group, spec=PodGroupSpec.model_validate(group.spec.to_raw() | spec))

    def _queue_with(self, name: str, spec: Raw) -> Change:
        queues = self._world.cache.queues
        queue = queues.records.get(Key("", name)) or Queue(
            namespace="",
            name=name,
            uid=name,
            version=0,
            generation=1,
            owner_uids=frozenset(),
            spec=QueueSpec(),
            status=QueueStatus(),
        )
        return queues, replace(queue, spec=QueueSpec.model_validate(queue.spec.to_raw() | spec))

    def _uncordoned(self, name: str) -> Change:
        node = (nodes := self._world.cache.nodes).records[Key("", name)]
        return nodes, replace(node, taints=frozenset(each for each in node.taints if each.key != CORDON.key))


def _tolerating(key: str, shape: Shape) -> Shape:
    return replace(shape, tolerations=(*shape.tolerations, parse_toleration({"key": key, "operator": "Exists"})))


def _not_selecting(key: str, shape: Shape) -> Shape:
    return replace(shape, node_selector=tuple(each for each in shape.node_selector if each.key != key))


def _with_capability(queue: QueueSpec, name: str, amount: str) -> Raw:
    spec = queue.to_raw()
    part = next((each for each in spec["flavors"] if flavor_scope(each["name"]) == scope_of(name)), spec)
    part["capability"][resource_of(name)] = amount
    return spec


def _copies(world: WhatIf, name: str, number: int) -> Iterator[Change]:
    """Yields copies of the node, and of its ResourceSlices."""
    cache = world.cache
    model = cache.nodes.records[Key("", name)]
    slices = [each for each in cache.resource_slices.records.values() if each.reach == (name, ())]
    for suffix in (f"-new-{index}" for index in range(number)):
        node = name + suffix
        yield cache.nodes, world.copy_of(model, node, labels={**model.labels, HOSTNAME_LABEL: node}, created=world.now)
        for each in slices:
            pool = each.pool[1] + suffix
            devices = tuple(replace(device, id=device.id._replace(pool=pool), node=node) for device in each.devices)
            fields = {"pool": (each.pool[0], pool), "reach": (node, ()), "devices": devices}
            yield cache.resource_slices, world.copy_of(each, each.name + suffix, **fields)
