"""Checks a new NodeReservation against a dump of the cluster, for `abreast reserve`."""

from datetime import UTC, datetime, timedelta

from abreast.api import names
from abreast.api.objects import Key, Raw, is_name, timestamp
from abreast.api.text import first_few
from abreast.inquiry.what_if import WhatIf
from abreast.kube.errors import SetupError
from abreast.placement.calendar import can_make_way, outlasts
from abreast.placement.reserved_nodes import STILL_IN_USE, choose_nodes

_KIND = "NodeReservation"
_FAR_AHEAD = timedelta(days=7)


def manifest(name: str, start: datetime, end: datetime, selector: str, count: int | None, queues: list[str]) -> Raw:
    if not is_name(name):
        raise SetupError(f"the name {name[:70]!r} must be at most 63 lower-case letters, digits, '-' and '.'")
    pairs = [each.strip().replace("==", "=").partition("=") for each in selector.split(",") if each.strip()]
    if wrong := next(("".join(each) for each in pairs if not (each[0] and each[1]) or each[0].endswith("!")), None):
        raise SetupError(f"a selector is KEY=VALUE, or several with commas, and {wrong[:70]!r} is not")
    labels = {key.strip(): value.strip() for key, _, value in pairs}
    if len(labels) < len(pairs):
        raise SetupError("a node has one value for each label, so give each once; make a reservation for each value")
    spec = {
        "start": timestamp(start.astimezone(UTC)),
        "end": timestamp(end.astimezone(UTC)),
        "nodeSelector": labels,
        "count": count,
        "queues": queues,
    }
    spec = {field: value for field, value in spec.items() if value}
    return {"apiVersion": names.API_VERSION, "kind": _KIND, "metadata": {"name": name}, "spec": spec}


def check(world: WhatIf, body: Raw) -> tuple[list[str], list[str]]:
    """Returns the nodes that it would get, and warnings. Raises SetupError if it can't be kept."""
    name, cache = body["metadata"]["name"], world.cache
    if not cache.node_reservations.is_listed:
        raise SetupError("the cluster has no NodeReservation CRD, or you may not list them; ask your administrator")
    if Key("", name) in cache.node_reservations.records:
        raise SetupError(f"the NodeReservation {name} exists; edit or delete it with kubectl, or choose another name")
    world.plan()
    table, gangs = cache.occupancy.table, world.gang_cache.admitted
    assert table is not None
    before = choose_nodes(cache.node_reservations.records.values(), table, cache.queue_tree, gangs, world.now)
    # With a fraction of a second, it is younger than any made in the same second, and so chooses its nodes last.
    world.put(_KIND, body | {"metadata": body["metadata"] | {"creationTimestamp": world.now.isoformat()}})
    after = choose_nodes(cache.node_reservations.records.values(), table, cache.queue_tree, gangs, world.now)
    nodes, problem = after.pop(name)
    if problem and problem.reason != STILL_IN_USE:
        raise SetupError(f"{name} is not reserved: {problem.message}")
    for other, choice in after.items():
        if len(choice.nodes) < len(before[other].nodes):
            raise SetupError(
                f"{name} is not reserved: it overlaps with {other}, which would be left with too few nodes"
            )
    reservation, taken = cache.node_reservations.records[Key("", name)], set(nodes)
    others = (each for each in gangs if not reservation.is_for(cache.queue_tree.paths.get(each.spec.queue, [])))
    there = (each for each in others if not taken.isdisjoint(slot.node for slot in each.slots))
    stopped = sorted(str(each.key) for each in there if can_make_way(each) and outlasts(each, reservation))
    warnings = [problem.message] if problem else []
    if stopped:
        warnings.append(f"these gangs are stopped and requeued if they still run at the start: {first_few(stopped)}")
    if not (reservation.spec.node_selector or reservation.spec.count):
        warnings.append("it takes every node of the cluster, since it has neither --selector nor --count")
    warnings += [closed.message for queue in reservation.spec.queues if (closed := cache.queue_tree.closure(queue))]
    if reservation.spec.start > world.now + _FAR_AHEAD:
        warnings.append("from now on, a gang that can't be requeued needs a time limit to start on these nodes")
    return nodes, warnings
