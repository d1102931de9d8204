"""Finds the smallest changes that would let a gang start.

Each change is tried on the dump, and suggested only if the planner then places the gang.
"""

import copy
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from abreast.api.node import CORDON, HOSTNAME_LABEL
from abreast.api.objects import Key, Raw
from abreast.api.podgroup import MAX_SECONDS
from abreast.api.quantity import format_amount
from abreast.api.queue import QueueSpec
from abreast.api.scope import flavor_scope, resource_of, scope_of
from abreast.api.text import agree, count
from abreast.inquiry.what_if import Change, WhatIf
from abreast.placement.calendar import must_stop_at
from abreast.placement.demand import Demand
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE, untolerated
from abreast.placement.session import Session

_MOST_NEW_NODES = 2048
_MOST_TRIES = 8  # of each kind of change


class Suggestions:
    """The suggestions for one gang. `session` is never modified, and is read only before the first change is tried."""

    def __init__(self, world: WhatIf, session: Session, gang: Demand, ways: Sequence[Demand]) -> None:
        """`ways` is the gang as it is tried in each flavor."""
        self._world, self._gang, self._ways = world, gang, ways
        self._models = self._model_nodes(session)
        self._single = [
            *self._of_queue(session),
            *self._of_members(session),
            *self._of_group(),
            *self._of_calendar(session),
        ]

    def find(self) -> list[str]:
        found = [words for words, changes in dict(self._single).items() if self._starts(changes)]
        return [*self._more_nodes(), *self._fewer_members(), *found]

    def _starts(self, changes: Sequence[Change]) -> bool:
        with self._world.trying(changes):
            placement = self._world.plan().placements.get(self._gang.key)
            return bool(placement and placement.assigned)

    def _more_nodes(self) -> Iterator[str]:
        for name in self._models:
            model = self._world.raw("Node", Key("", name)) or {}
            published = self._world.dump.objects.get("ResourceSlice", ())
            slices = [each for each in published if each["spec"].get("nodeName") == name and "pool" in each["spec"]]

            def enough(number: int, model: Raw = model, slices: list[Raw] = slices) -> bool:
                return self._starts([each for index in range(number) for each in _like(model, slices, index)])

            most = next((n for n in (2**power for power in range(_MOST_NEW_NODES.bit_length())) if enough(n)), None)
            if most:
                fewest = bisect_left(range(most), True, lo=most // 2 + 1, key=enough) if most > 1 else 1
                yield f"add {agree(fewest, 'more node', 'more nodes')} like {name}"

    def _fewer_members(self) -> Iterator[str]:
        def too_many(size: int) -> bool:
            return not self._starts([self._group_with(minMember=size)])

        wanted = self._gang.spec.min_member
        if wanted > 1 and not self._gang.started and not too_many(1):
            size = bisect_left(range(wanted), True, lo=2, key=too_many) - 1
            yield f"lower minMember to {size}: {count(size, 'member')} would fit now"

    def _model_nodes(self, session: Session) -> list[str]:
        """Choose nodes to copy when suggesting more: one of each of the two most common sizes that can run a member."""
        if not self._gang.needed() or not len(session.nodes):
            return []
        sizes: dict[bytes, list[str]] = {}
        for number, way in enumerate(self._ways):
            for row in np.flatnonzero(session.eligible(way)):
                size = number.to_bytes(2) + session.nodes.allocatable[row].tobytes()
                sizes.setdefault(size, []).append(session.nodes.names[row])
        return [names[0] for names in sorted(sizes.values(), key=len, reverse=True)[:2]]

    def _of_queue(self, session: Session) -> Iterator[tuple[str, list[Change]]]:
        gang, queue = self._gang, self._gang.spec.queue
        if queue not in session.tree.specs:
            yield f"create the Queue {queue}", [("Queue", {"metadata": {"name": queue}, "spec": {}})]
        for name, spec in session.tree.lineage(queue):
            if spec.state == "Closed":
                yield f"open the queue {name}", [self._edited("Queue", Key("", name), {"state": "Open"})]
        for way in self._ways:
            for each in session.headroom(way):
                if each.queue and (short := way.total[each.resource] - int(each.amount)) > 0:
                    amount = format_amount(each.resource, int(each.ever) + short)
                    words = f"raise the capability of the queue {each.queue} to {amount} {each.resource}"
                    raised = _with_capability(session.tree.specs[each.queue], each.resource, amount)
                    yield words, [self._edited("Queue", Key("", each.queue), raised)]
        own = session.tree.specs.get(queue)
        for name in list(session.tree.flavors)[:_MOST_TRIES]:
            if gang.spec.flavors and name not in gang.spec.flavors:
                yield f"accept the flavor {name} too", [self._group_with(flavors=[*gang.spec.flavors, name])]
            if own and own.flavors and name not in (each.name for each in own.flavors):
                listed = {"flavors": [*own.to_raw()["flavors"], {"name": name}]}
                yield f"let the queue {queue} use the flavor {name}", [self._edited("Queue", Key("", queue), listed)]

    def _of_members(self, session: Session) -> Iterator[tuple[str, list[Change]]]:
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
                toleration = {"key": key, "operator": "Exists"}
                yield (
                    f"tolerate {key}",
                    self._members_with(lambda spec, new=toleration: spec.setdefault("tolerations", []).append(new)),
                )
        for key in list(dict.fromkeys(each.key for shape in shapes for each in shape.node_selector))[:_MOST_TRIES]:
            yield (
                f"drop {key} from the nodeSelector",
                self._members_with(lambda spec, key=key: spec.get("nodeSelector", {}).pop(key, None)),
            )
        rules = {
            "nodeAffinity": any(shape.node_terms for shape in shapes),
            "podAffinity": any(shape.attracts for shape in shapes),
            "podAntiAffinity": any(shape.footprint.repels for shape in shapes),
        }
        for kind in (kind for kind, has_it in rules.items() if has_it):
            yield (
                f"drop the required {kind}",
                self._members_with(lambda spec, kind=kind: spec.get("affinity", {}).pop(kind, None)),
            )
        if any(shape.spreads for shape in shapes):
            yield (
                "drop the topologySpreadConstraints",
                self._members_with(lambda spec: spec.pop("topologySpreadConstraints", None)),
            )

    def _of_group(self) -> Iterator[tuple[str, list[Change]]]:
        spec = self._gang.spec
        if spec.topology and spec.topology.required:
            relaxed = spec.topology.model_copy(update={"required": None, "preferred": [spec.topology.required]})
            yield (
                f"prefer {spec.topology.required}, and don't require it",
                [self._group_with(topology=relaxed.to_raw())],
            )
        if not spec.preemptible:
            yield "set preemptible: true, so that it may borrow", [self._group_with(preemptible=True)]
        if not spec.revocable and self._world.dump.config.scheduling.revocable_zones:
            yield "set revocable: true", [self._group_with(revocable=True)]
        if spec.min_resources:
            yield "drop minResources", [self._group_with(minResources={})]

    def _of_calendar(self, session: Session) -> Iterator[tuple[str, list[Change]]]:
        for each in session.barring(self._gang)[:_MOST_TRIES]:
            seconds = (must_stop_at(self._gang, each) - session.now).total_seconds()
            if (limit := min(int(seconds) // 60 * 60, MAX_SECONDS)) > 0:
                words = f"set maxRuntimeSeconds under {limit}, so that it ends before the NodeReservation {each.name}"
                yield words, [self._group_with(maxRuntimeSeconds=limit)]

    def _group_with(self, **spec: object) -> Change:
        return self._edited("PodGroup", self._gang.key, spec)

    def _edited(self, kind: str, key: Key, spec: Raw) -> Change:
        raw = self._world.raw(kind, key) or {}
        return kind, raw | {"spec": raw.get("spec", {}) | spec}

    def _uncordoned(self, name: str) -> Change:
        taints = (self._world.raw("Node", Key("", name)) or {}).get("spec", {}).get("taints") or ()
        return self._edited(
            "Node", Key("", name), {"unschedulable": False, "taints": [t for t in taints if t["key"] != CORDON.key]}
        )

    def _members_with(self, edit: Callable[..., object]) -> list[Change]:
        """Edits the waiting pods, and the templates of those that the workload has yet to create."""
        cache, targets = self._world.cache, [("Pod", pod.key) for pod in self._gang.members if not pod.is_stand_in]
        if len(targets) < len(self._gang.members) and (workload := cache.gangs.workloads.of(self._gang.key)):
            workloads = filter(None, (workload, cache.gangs.workloads.child_of(workload)))
            targets += [(cache.kinds.unique_name(each.kind.resource), each.key) for each in workloads]
        changes = [(kind, copy.deepcopy(raw)) for kind, key in targets if (raw := self._world.raw(kind, key))]
        for spec in _pod_specs([raw for _, raw in changes]):
            edit(spec)
        return changes


def _pod_specs(value: object) -> Iterator[Raw]:
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _pod_specs(each)


def _with_capability(queue: QueueSpec, name: str, amount: str) -> Raw:
    spec = queue.to_raw()
    part = next((each for each in spec["flavors"] if flavor_scope(each["name"]) == scope_of(name)), spec)
    part["capability"][resource_of(name)] = amount
    return spec


def _like(model: Raw, slices: list[Raw], index: int) -> Iterator[Change]:
    """Yields a copy of the node, and of its ResourceSlices."""
    name = f"{model['metadata']['name']}-new-{index}"
    labels = model["metadata"].get("labels", {}) | {HOSTNAME_LABEL: name}
    yield "Node", model | {"metadata": {"name": name, "labels": labels}}
    for each in slices:
        pool = each["spec"]["pool"] | {"name": f"{each['spec']['pool']['name']}-new-{index}"}
        meta = {"name": f"{each['metadata']['name']}-new-{index}"}
        yield "ResourceSlice", {"metadata": meta, "spec": each["spec"] | {"nodeName": name, "pool": pool}}
