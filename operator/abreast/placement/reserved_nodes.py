"""Chooses the nodes of each NodeReservation, and says what is wrong with one."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from abreast.api.node_reservation import NodeReservation
from abreast.api.objects import timestamp
from abreast.api.podgroup import Cause
from abreast.api.selectors import equalities
from abreast.api.text import agree, count, did_you_mean, first_few
from abreast.placement.calendar import can_make_way, outlasts
from abreast.placement.nodes import NodeTable
from abreast.placement.plugins.node_rules import in_service
from abreast.placement.queues.tree import QueueTree
from abreast.placement.queues.usage import AdmittedGang

STILL_IN_USE = "StillInUse"


class Choice(NamedTuple):
    nodes: list[str]
    problem: Cause | None


def choose_nodes(
    reservations: Iterable[NodeReservation],
    nodes: NodeTable,
    tree: QueueTree,
    gangs: Collection[AdmittedGang],
    now: datetime,
) -> dict[str, Choice]:
    """By name. Those that take all matching nodes choose first, so that the others can move aside, and then by age."""
    chosen, done = dict[str, Choice](), list[NodeReservation]()
    for each in sorted(reservations, key=lambda each: (each.spec.count is not None, each.created, each.name)):
        if each.spec.end <= now:
            chosen[each.name] = Choice(each.status.nodes, _in_the_past(each))
            continue
        at_once = (other for other in done if other.spec.start < each.spec.end and each.spec.start < other.spec.end)
        taken = {node: other.name for other in at_once for node in chosen[other.name].nodes}
        others = (gang for gang in gangs if not each.is_for(tree.paths.get(gang.spec.queue, [])))
        outlasting = [gang for gang in others if outlasts(gang, each)]
        matching = nodes.selected(equalities(each.spec.node_selector))
        names = [name for name, matches in zip(nodes.names, matching.tolist(), strict=True) if matches]
        its = _pick(each, names, nodes, taken, outlasting) if each.spec.count else names
        problems = (*_unknown_queues(each, tree), *_lacks(each, its, names, taken), *_in_use(its, outlasting))
        message = "; ".join(problem.message for problem in problems)
        chosen[each.name] = Choice(its, Cause(reason=problems[0].reason, message=message) if problems else None)
        done.append(each)
    return chosen


def _pick(
    reservation: NodeReservation,
    matching: list[str],
    nodes: NodeTable,
    taken: Collection[str],
    gangs: list[AdmittedGang],
) -> list[str]:
    """Keeps the nodes that it has while they work, and adds those on which it would disturb least."""
    healthy, had = in_service(nodes), set(reservation.status.nodes)
    staying = {slot.node for gang in gangs if not can_make_way(gang) for slot in gang.slots}
    busy = Counter(slot.node for gang in gangs for slot in gang.slots)
    # Maintenance may well cordon or restart its nodes.
    usable = (
        name
        for name in matching
        if name not in taken and (healthy[nodes.rows[name]] or (name in had and not reservation.spec.queues))
    )
    best = sorted(usable, key=lambda name: (name not in had, name in staying, busy[name]))
    return sorted(best[: reservation.spec.count])


def _in_the_past(reservation: NodeReservation) -> Cause | None:
    if reservation.status.nodes or reservation.spec.end > reservation.created:
        return None
    end = timestamp(reservation.spec.end.astimezone(UTC))
    return Cause(reason="EndInThePast", message=f"its end, {end}, had passed when it was made, so it keeps no node")


def _unknown_queues(reservation: NodeReservation, tree: QueueTree) -> Iterator[Cause]:
    for name in (name for name in reservation.spec.queues if name not in tree.specs):
        yield Cause(reason="QueueMissing", message=f"the queue {name} does not exist{did_you_mean(name, tree.specs)}")


def _lacks(reservation: NodeReservation, its: list[str], matching: list[str], taken: dict[str, str]) -> Iterator[Cause]:
    wanted, shared = reservation.spec.count, [name for name in matching if name in taken]
    rivals = first_few(sorted({taken[name] for name in shared}))
    if not matching:
        labels = ",".join(f"{key}={value}" for key, value in sorted(reservation.spec.node_selector.items()))
        yield Cause(reason="TooFewNodes", message=f"no node matches {labels}" if labels else "the cluster has no nodes")
    elif wanted and len(its) < wanted:
        parts = [f"it has {len(its)} of {count(wanted, 'node')}: {agree(len(matching), 'matches', 'match')}"]
        parts += [f"{len(shared)} of those overlap with the NodeReservation {rivals}"] * bool(shared)
        if broken := len(matching) - len(shared) - len(its):
            parts.append(f"{agree(broken, 'is', 'are')} cordoned or not ready")
        yield Cause(reason="Overlaps" if shared else "TooFewNodes", message=", ".join(parts))
    elif shared and not wanted:
        message = f"it overlaps with the NodeReservation {rivals} on {first_few(shared)}"
        yield Cause(reason="Overlaps", message=f"{message}; change its times or its nodes")


def _in_use(its: list[str], gangs: list[AdmittedGang]) -> Iterator[Cause]:
    nodes = set(its)
    staying = (gang for gang in gangs if not can_make_way(gang) and any(slot.node in nodes for slot in gang.slots))
    if names := sorted(str(gang.key) for gang in staying):
        message = f"gangs on its nodes may outlast its start, and can't be stopped and requeued: {first_few(names)}"
        yield Cause(reason=STILL_IN_USE, message=message)
