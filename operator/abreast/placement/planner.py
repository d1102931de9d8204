"""The plan: each gang in turn gets its whole minimum, or nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping

from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.gang.reservation import Room
from abreast.placement.demand import Demand, Placement
from abreast.placement.gang_plan import place_gang
from abreast.placement.plugin import PluginError
from abreast.placement.profile import DEFAULT, Profile
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot


def plan(snapshot: Snapshot, line: Iterable[Demand], profiles: Mapping[str, Profile]) -> dict[Key, Placement]:
    """A gang that does not fit takes nothing, so those behind it go on.

    Planning a gang again with its last plan as `kept` verifies that plan: the answer is the same unless
    a member has been displaced.
    """
    placements = {}
    for demand in sorted(line, key=lambda each: each.order):
        start = snapshot.checkpoint()
        placement = placements[demand.key] = _place(snapshot, demand, profiles)
        snapshot.undo(start)
        _promise(snapshot, demand, placement)
    return placements


def _place(snapshot: Snapshot, demand: Demand, profiles: Mapping[str, Profile]) -> Placement:
    name = demand.spec.profile or DEFAULT
    if name not in profiles:
        message = f"the operator has no profile {name}; it has {', '.join(sorted(profiles))}"
        return Placement(no_fit=Cause(reason="UnknownProfile", message=message))
    known = snapshot.residents.by_uid
    on_their_way = [known[pod.uid] for pod in demand.placed if not pod.node and pod.uid in known]
    snapshot.charge(demand.own, -1)
    snapshot.move([*_promised(snapshot, demand), *on_their_way], -1)
    snapshot.move(each._replace(standing=Standing.PLANNED) for each in on_their_way)
    try:
        return place_gang(snapshot, profiles[name], demand)
    except PluginError as error:
        return Placement(no_fit=Cause(reason="PluginFailed", message=str(error)))


def _promise(snapshot: Snapshot, demand: Demand, placement: Placement) -> None:
    """Room that the gang has left is not free yet: its holds and its record still stand."""
    assigned = placement.assigned
    chosen = [pod for pod in (*demand.members, *demand.stand_ins) if pod.uid in assigned]
    snapshot.charge(Counter(Room(assigned[pod.uid], pod.requests) for pod in chosen) - demand.own)
    standing = {each.pod.uid: each.node for each in _promised(snapshot, demand)}
    snapshot.move(
        Resident(pod, assigned[pod.uid], Standing.PROMISED)
        for pod in chosen
        if standing.get(pod.uid) != assigned[pod.uid]
    )


def _promised(snapshot: Snapshot, demand: Demand) -> list[Resident]:
    known = snapshot.residents.by_uid
    return [known[pod.uid] for pod in demand.members if pod.uid in known]
