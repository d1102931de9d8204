"""One gang's plan: which members make its minimum, where they go, and who else can start with them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount, parse_amounts
from abreast.gang.reservation import Room
from abreast.gang.words import agree
from abreast.placement import explain, greedy
from abreast.placement.demand import Demand, Placement
from abreast.placement.placer import Placer
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE
from abreast.placement.profile import Profile
from abreast.placement.snapshot import Snapshot
from abreast.placement.solve import Outcome, solve
from abreast.placement.waves import first_wave


def place_gang(snapshot: Snapshot, profile: Profile, demand: Demand) -> Placement:
    placer = Placer(snapshot, profile, demand)
    short = _short_total(snapshot, demand)
    outcome = Outcome.NO_FIT if short else _place_minimum(placer)
    if outcome != Outcome.PLACED:
        return Placement(no_fit=_refusal(placer, outcome, short))

    left = _place_rest(placer, demand.members)
    _place_rest(placer, demand.stand_ins)
    real = {pod.uid for pod in demand.members}
    sequence = [(pod, row) for pod, row in placer.placed if pod.uid in real]
    no_fit = None
    if left:
        why = explain.causes(placer, left[0], placer.nodes.everywhere())
        no_fit = Cause(reason="NoRoom", message=f"{agree(len(left), 'more waits', 'more wait')}: {why}")
    if not sequence:
        return Placement(no_fit=no_fit)
    assigned = {pod.uid: placer.nodes.names[row] for pod, row in placer.placed}
    wave, unheld = first_wave(placer, sequence)
    return Placement(assigned, no_fit, wave, unheld)


def _place_minimum(placer: Placer) -> Outcome:
    demand, mark = placer.demand, placer.mark()
    if hints := _hints(placer, demand.members):
        first = _needed(demand, sorted(demand.members, key=lambda pod: pod.uid not in hints))
        rest = greedy.keep(placer, first, _hints(placer, first))
        if solve(placer, rest, searching=False) == Outcome.PLACED:
            return Outcome.PLACED
        placer.undo(mark)
    # The best domain for the minimum alone might leave the surplus out.
    everyone = [*demand.members, *demand.stand_ins]
    has_surplus = len(everyone) > len(_needed(demand, demand.members))
    if demand.spec.topology and has_surplus and solve(placer, everyone, searching=False) == Outcome.PLACED:
        return Outcome.PLACED
    outcomes = set()
    for members in _choices(placer):
        outcomes.add(solve(placer, members))
        if Outcome.PLACED in outcomes:
            return Outcome.PLACED
    return Outcome.UNDECIDED if Outcome.UNDECIDED in outcomes else Outcome.NO_FIT


def _place_rest(placer: Placer, members: Sequence[Member]) -> list[Member]:
    """Returns those that found no room."""
    done, kept = {pod.uid for pod, _ in placer.placed}, placer.demand.kept
    rest = greedy.keep(placer, [pod for pod in members if pod.uid not in done], kept)
    if kept and {pod.uid: placer.nodes.names[row] for pod, row in placer.placed} == kept:
        return []  # a release is under way, and newcomers must not restart it
    start = len(placer.placed)
    left = greedy.fill(placer, greedy.keep(placer, rest, _hints(placer, rest)), placer.nodes.everywhere())
    if not placer.demand.own:
        greedy.side_by_side(placer, start)
    return left


def _hints(placer: Placer, members: Sequence[Member]) -> Mapping[str, str]:
    """A node for each member that had one, and for each that fits a vacant place in the gang's reservation."""
    demand = placer.demand
    if not demand.own:
        return demand.kept
    hints = {pod.uid: demand.kept[pod.uid] for pod in members if pod.uid in demand.kept}
    vacant = demand.own - Counter(Room(hints[pod.uid], pod.requests) for pod in members if pod.uid in hints)
    vacant -= Counter(Room(placer.nodes.names[row], pod.requests) for pod, row in placer.placed)
    places: dict[object, list[str]] = {}
    for node, requests in sorted(vacant.elements(), reverse=True):
        if node not in demand.avoid:
            places.setdefault(requests, []).append(node)
    found = {
        pod.uid: places[pod.requests].pop() for pod in members if pod.uid not in hints and places.get(pod.requests)
    }
    return {**demand.kept, **found}


def _choices(placer: Placer) -> Iterator[list[Member]]:
    demand = placer.demand
    lowest_ranks = _needed(demand, demand.members)
    yield lowest_ranks
    if len(demand.members) > demand.minimum.size:
        # The minimum doesn't say which members, so one that is too big need not hold back the others.
        room = {
            pod.uid: total
            for batch in placer.batches(demand.members)
            for total in [int(placer.fit(batch[0]).room.sum())]
            for pod in batch
        }
        easiest = _needed(demand, sorted(demand.members, key=lambda pod: -room[pod.uid]))
        if easiest != lowest_ranks:
            yield easiest


def _needed(demand: Demand, best_first: Sequence[Member]) -> list[Member]:
    """The first members that make the minimum. A gang starts only with room for the expected ones too."""
    others = [pod for pod in best_first if pod.uid not in demand.arrived]
    choice = demand.minimum.choose(pod.role for pod in others)
    chosen = {pod.uid for pod, needed in zip(others, choice, strict=True) if needed}
    if demand.started:
        return [pod for pod in demand.members if pod.uid in chosen]
    return [
        *(pod for pod in demand.members if pod.uid in chosen or pod.uid in demand.arrived),
        *demand.stand_ins,
    ]


def _short_total(snapshot: Snapshot, demand: Demand) -> str | None:
    """What is missing of `minResources`, on the nodes that are in service."""
    if demand.started or not demand.spec.min_resources:
        return None
    in_service = snapshot.nodes.everywhere()
    for taint, carriers in snapshot.nodes.tainted.items():
        in_service &= ~carriers | (taint.key not in OUT_OF_SERVICE)
    short = []
    for name, wanted in parse_amounts(demand.spec.min_resources):
        free = sum(snapshot.free(name, demand.priority)[in_service].tolist())
        if free < wanted:
            short.append(f"{name} (want {format_amount(name, wanted)}, free {format_amount(name, free)})")
    return f"the cluster lacks minResources: {', '.join(short)}" if short else None


def _refusal(placer: Placer, outcome: Outcome, short: str | None) -> Cause:
    demand = placer.demand
    message = short or explain.shortfall(placer, _needed(demand, demand.members))
    if demand.stand_ins and not demand.started and not short:
        message += f"; {agree(len(demand.stand_ins), 'of the members is', 'of the members are')} expected later"
    if outcome == Outcome.UNDECIDED:
        message = f"the search budget ran out, so it may fit in a way that was not tried; so far {message}"
        return Cause(reason="SearchBudgetExhausted", message=message)
    if not demand.placed:
        empty, afresh = placer.snapshot.emptied(), replace(demand, kept={}, own=Counter())
        if _short_total(empty, afresh) or _place_minimum(Placer(empty, placer.profile, afresh)) == Outcome.NO_FIT:
            return Cause(reason="NeverFits", message=f"{message}; an empty cluster would not do either")
    return Cause(reason="NoRoom", message=message)
