"""Plans one gang: which members make up its minimum, where they go, and which others can start with them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount, parse_amounts
from abreast.api.slot import Slot
from abreast.api.text import agree
from abreast.placement.demand import Demand, Placement, VolumeChoice
from abreast.placement.fit import explain, greedy
from abreast.placement.fit.placer import Mark, Placer
from abreast.placement.fit.solve import Outcome, solve
from abreast.placement.fit.waves import first_wave
from abreast.placement.plugins.node_rules import in_service
from abreast.placement.plugins.provisioning import awaits_consumer, provisioning_of
from abreast.placement.snapshot import Snapshot


def place_gang(placer: Placer) -> Placement | Outcome:
    """Places the minimum and any other members that fit. Returns an `Outcome` if the minimum could not be placed."""
    demand, start = placer.demand, placer.mark()
    outcome = place_minimum(placer)
    if outcome != Outcome.PLACED:
        return outcome
    if demand.spec.spares and not demand.firm:
        _part_spares(placer, start)
    left = _place_rest(placer, demand.members)
    _place_rest(placer, demand.stand_ins)
    real = {pod.uid for pod in demand.members}
    sequence = [(pod, row) for pod, row in placer.placed if pod.uid in real]
    no_fit = None
    if left:
        why = "its queue or its user is at a limit, or the rest of that is kept for a gang ahead"
        if placer.affordable(left[:1]):
            why = explain.causes(placer, left[0], placer.nodes.everywhere())
        no_fit = Cause(reason="NoRoom", message=f"{agree(len(left), 'more waits', 'more wait')}: {why}")
    if not sequence:
        return Placement(no_fit=no_fit)
    wave, unheld = first_wave(placer, sequence)
    volumes = tuple(
        VolumeChoice(pod.uid, claim.key, provisioning_of(placer.snapshot).volume_for(claim))
        for pod, _ in sequence
        if pod.direct and pod.footprint.claims
        for claim in awaits_consumer(placer.snapshot.storage, pod)
    )
    return Placement(assignment(placer), no_fit, wave, unheld, volumes=volumes)


def assignment(placer: Placer) -> dict[str, str]:
    return {pod.uid: placer.nodes.names[row] for pod, row in placer.placed}


def place_minimum(placer: Placer, *, with_surplus: bool = True) -> Outcome:
    """Places the gang's minimum, on its earlier nodes where possible.

    With `with_surplus`, a gang that has a topology is first tried with all of its members.
    """
    demand, mark = placer.demand, placer.mark()

    def covered(members: Sequence[Member]) -> bool:
        return len(placer.affordable(members)) == len(members)

    if short_total(placer.snapshot, demand):
        return Outcome.NO_FIT
    if hints := _hints(placer, demand.members):
        first = demand.needed(sorted(demand.members, key=lambda pod: pod.uid not in hints))
        if covered(first):
            rest = greedy.keep(placer, first, _hints(placer, first))
            if solve(placer, rest, searching=False) == Outcome.PLACED:
                return Outcome.PLACED
            placer.undo(mark)
    # The best domain for the minimum alone might be too small for the other members.
    everyone = [*demand.members, *demand.stand_ins]
    roomy = with_surplus and demand.spec.topology and len(everyone) > len(demand.needed()) and covered(everyone)
    if roomy and solve(placer, everyone, searching=False) == Outcome.PLACED:
        return Outcome.PLACED
    outcomes = set()
    for members in filter(covered, _choices(placer)):
        outcomes.add(solve(placer, members))
        if Outcome.PLACED in outcomes:
            return Outcome.PLACED
    return Outcome.UNDECIDED if Outcome.UNDECIDED in outcomes else Outcome.NO_FIT


def _part_spares(placer: Placer, start: Mark) -> None:
    """Moves the spares off the members' nodes where there is room, since a node takes its spares with it."""
    nodes, everyone, avoided = assignment(placer), [pod for pod, _ in placer.placed], placer.avoided
    members, spares = ([pod for pod in everyone if pod.is_spare == which] for which in (False, True))
    used = {nodes[pod.uid] for pod in members}
    if used.isdisjoint(nodes[pod.uid] for pod in spares):
        return
    placer.undo(start)
    placer.avoided = avoided | placer.nodes.named(used)
    if greedy.keep(placer, members, nodes) or greedy.fill(placer, spares, placer.nodes.everywhere()):
        placer.undo(start)
        placer.put(everyone, [placer.nodes.rows[nodes[pod.uid]] for pod in everyone])
    placer.avoided = avoided


def _place_rest(placer: Placer, members: Sequence[Member]) -> list[Member]:
    """Places as many of the remaining members as fit, and returns those that don't."""
    done, kept = {pod.uid for pod, _ in placer.placed}, placer.demand.kept
    waiting = [pod for pod in members if pod.uid not in done]
    if not waiting:
        return []
    rest = greedy.keep(placer, placer.affordable(sorted(waiting, key=lambda pod: pod.uid not in kept)), kept)
    if placer.demand.firm and kept and assignment(placer) == kept:
        return []  # a release is under way, and adding new members would restart it
    start = len(placer.placed)
    greedy.fill(placer, greedy.keep(placer, rest, _hints(placer, rest)), placer.nodes.everywhere())
    if not placer.demand.own:
        greedy.reorder_by_rank(placer, start)
    done = {pod.uid for pod, _ in placer.placed}
    return [pod for pod in waiting if pod.uid not in done]


def _hints(placer: Placer, members: Sequence[Member]) -> Mapping[str, str]:
    """The node to try first for each member: its earlier node, or that of a matching vacant slot in the reservation."""
    demand = placer.demand
    if not demand.own:
        return demand.kept
    hints = {pod.uid: demand.kept[pod.uid] for pod in members if pod.uid in demand.kept}
    vacant = demand.own - Counter(Slot(hints[pod.uid], pod.requests) for pod in members if pod.uid in hints)
    vacant -= Counter(Slot(placer.nodes.names[row], pod.requests) for pod, row in placer.placed)
    places: dict[object, list[str]] = {}
    for node, requests in sorted(vacant.elements(), reverse=True):
        if node not in demand.avoid:
            places.setdefault(requests, []).append(node)
    found = {
        pod.uid: places[pod.requests].pop() for pod in members if pod.uid not in hints and places.get(pod.requests)
    }
    return {**demand.kept, **found}


def _choices(placer: Placer) -> Iterator[list[Member]]:
    """The sets of members to try as the minimum: the lowest ranks, and then those that are easiest to place."""
    demand = placer.demand
    lowest_ranks = demand.needed()
    yield lowest_ranks
    if len(demand.members) > demand.minimum.size:
        # The minimum doesn't name members, so a member that is too big need not hold back the others.
        room = {
            pod.uid: total
            for batch in placer.batches(demand.members)
            for total in [int(placer.fit(batch[0]).room.sum())]
            for pod in batch
        }
        easiest = demand.needed(sorted(demand.members, key=lambda pod: -room[pod.uid]))
        if easiest != lowest_ranks:
            yield easiest


def short_total(snapshot: Snapshot, demand: Demand) -> str | None:
    """A message if the nodes that are in service have less free than the gang's `minResources`."""
    if demand.started or not demand.spec.min_resources:
        return None
    short = []
    for name, wanted in parse_amounts(demand.spec.min_resources):
        free = sum(snapshot.free(name, demand.priority)[in_service(snapshot.nodes)].tolist())
        if free < wanted:
            short.append(f"{name} (want {format_amount(name, wanted)}, free {format_amount(name, free)})")
    return f"the cluster lacks minResources: {', '.join(short)}" if short else None


def why_not(placer: Placer) -> str:
    """A message that explains why the gang's minimum does not fit."""
    demand = placer.demand
    if short := short_total(placer.snapshot, demand):
        return short
    message = explain.shortfall(placer, demand.needed())
    spares = sum(pod.is_spare for pod in demand.stand_ins)
    if (later := len(demand.stand_ins) - spares) and not demand.started:
        message += f"; {agree(later, 'of the members is', 'of the members are')} expected later"
    if spares and not demand.started:
        message += f"; {agree(spares, 'of the members is a spare', 'of the members are spares')}"
    return message
