"""The plan: each gang in turn gets its whole minimum, or nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import Cause
from abreast.gang.reservation import Room
from abreast.gang.words import agree
from abreast.placement.demand import Demand, Placement
from abreast.placement.explain import explain
from abreast.placement.fill import by_shape, capacity, fill, keep
from abreast.placement.snapshot import Snapshot


def plan(snapshot: Snapshot, line: Iterable[Demand]) -> dict[Key, Placement]:
    """A gang that does not fit takes nothing, so those behind it go on.

    Planning a gang again with its last plan as `kept` verifies that plan: the answer is the same unless
    a member has been displaced.
    """
    placements = {}
    for demand in sorted(line, key=lambda each: each.order):
        start = snapshot.checkpoint()
        snapshot.charge(demand.own, -1)
        placement = placements[demand.key] = _place(snapshot, demand)
        snapshot.undo(start)
        # Room that it has left is not free yet: its holds and its record still stand.
        assigned = placement.assigned
        taken = Counter(
            Room(assigned[pod.uid], pod.requests) for pod in demand.members if pod.uid in assigned
        )
        snapshot.charge(taken - demand.own)
    return placements


def _place(snapshot: Snapshot, demand: Demand) -> Placement:
    assigned, no_fit = _place_minimum(snapshot, demand)
    if no_fit:
        hopeless = _place_minimum(snapshot.emptied(), replace(demand, kept={}))[1] is not None
        if hopeless:
            return Placement(
                {}, Cause(reason="NeverFits", message=f"{no_fit}; an empty cluster would not do either")
            )
        return Placement({}, Cause(reason="NoRoom", message=no_fit))

    surplus = [pod for pod in demand.members if pod.uid not in assigned]
    assigned |= keep(snapshot, demand, surplus)
    if assigned and assigned == demand.kept:
        return Placement(assigned)  # a release is under way, and newcomers must not restart it
    assigned |= fill(snapshot, demand, [pod for pod in surplus if pod.uid not in assigned])
    left = [pod for pod in surplus if pod.uid not in assigned]
    if not left:
        return Placement(assigned)
    message = f"{agree(len(left), 'more waits', 'more wait')}: {explain(snapshot, left[0].shape)}"
    return Placement(assigned, Cause(reason="NoRoom", message=message))


def _place_minimum(snapshot: Snapshot, demand: Demand) -> tuple[dict[str, str], str | None]:
    """Leaves the members charged if all fit. Otherwise it says how the first choice of members fared."""
    start = snapshot.checkpoint()
    no_fit = None
    tried = []
    for members, keeping in _choices(snapshot, demand):
        if (members, keeping) in tried:
            continue
        tried.append((members, keeping))
        assigned = keep(snapshot, demand, members) if keeping else {}
        assigned |= fill(snapshot, demand, [pod for pod in members if pod.uid not in assigned])
        left = [pod for pod in members if pod.uid not in assigned]
        if not left:
            return assigned, None
        if no_fit is None:
            whose = f"for role {left[0].role}, " if left[0].role else ""
            no_fit = (
                f"{len(assigned)} of {len(members)} members fit: {whose}{explain(snapshot, left[0].shape)}"
            )
        snapshot.undo(start)
    return {}, no_fit


def _choices(snapshot: Snapshot, demand: Demand) -> Iterable[tuple[list[Member], bool]]:
    """Sets of members that satisfy the minimum, best first, and whether to keep their earlier nodes."""
    if demand.kept:
        yield _needed(demand, sorted(demand.members, key=lambda pod: pod.uid not in demand.kept)), True
    yield _needed(demand, demand.members), False
    # The minimum doesn't say which members, so one that is too big need not hold back the others.
    room = {shape: int(capacity(snapshot, shape).sum()) for shape in by_shape(demand.members)}
    yield _needed(demand, sorted(demand.members, key=lambda pod: -room[pod.shape])), False


def _needed(demand: Demand, best_first: Sequence[Member]) -> list[Member]:
    choice = demand.minimum.choose(pod.role for pod in best_first)
    chosen = {pod.uid for pod, needed in zip(best_first, choice, strict=True) if needed}
    return [pod for pod in demand.members if pod.uid in chosen]
