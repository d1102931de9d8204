"""Tells whether a gang's minimum fits, without keeping the placement. The quick proofs run no filter."""

from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import accumulate, tee

import numpy as np

from abreast.api.quantity import Amounts
from abreast.placement.demand import Demand
from abreast.placement.fit.gang_plan import assignment, place_minimum
from abreast.placement.fit.solve import Outcome
from abreast.placement.nodes import Floats, Mask
from abreast.placement.session import Session
from abreast.placement.snapshot import Snapshot


def minimum_fits(
    session: Session, gang: Demand, snapshot: Snapshot | None = None, cost: Floats | None = None
) -> dict[str, str] | None:
    """Pod UID to node for the gang's minimum, or `None` if no fit is found. The snapshot is left unchanged."""
    if snapshot is None and (session.shortage(gang) or lacks_resources(session, gang)):
        return None
    placer = session.placer(gang, snapshot, cost)
    mark = placer.mark()
    found = assignment(placer) if place_minimum(placer, with_surplus=False) == Outcome.PLACED else None
    placer.undo(mark)
    return found


def lacks_resources(session: Session, gang: Demand) -> bool:
    """A quick proof that the gang does not fit, even if each size of member had the nodes to itself."""
    if gang.alike:
        return _fitting(session, *gang.alike, nodes_to_count(session, gang)) < gang.minimum.size
    sizes, needed = gang.sizes
    slack = sum(count for _, count in sizes) - needed
    for pod, count in sizes:
        nodes = session.nodes.everywhere() if pod.shape.flavor is None else session.scopes.flavors[pod.shape.flavor]
        if (slack := slack - max(count - _fitting(session, pod.requests, pod.priority, nodes), 0)) < 0:
            return True
    return False


def _fitting(session: Session, requests: Amounts, priority: int, nodes: Mask) -> int:
    fitting = reduce(np.minimum, [session.snapshot.free(name, priority) // amount for name, amount in requests])
    return int(fitting[nodes].sum())


def nodes_to_count(session: Session, gang: Demand) -> Mask:
    """At least the nodes that the gang could use, as far as that is known without running a filter."""
    # A draining gang is in every plan, so its eligible nodes are already cached.
    if gang.drains and session.signatures.when_empty(gang):
        return session.if_empty.eligible(gang)
    if len(gang.shapes) == 1 and (flavor := gang.shapes[0].flavor) is not None:
        return session.scopes.flavors[flavor]
    return session.nodes.everywhere()


def exceeds_idle(session: Session, gang: Demand, freed: Iterable[Mapping[str, int]] = ()) -> bool:
    """A quicker proof, by totals: all idle room in its flavors, drained or not, and the `freed` are too little."""
    if gang.firm:
        return False
    lacking = {name: rest for name, amount in gang.least.items() if (rest := amount - session.idle.get(name, 0)) > 0}
    for (name, rest), charges in zip(lacking.items(), tee(freed, len(lacking)), strict=True):
        # There may be thousands, of which the first few are mostly enough.
        if all(total < rest for total in accumulate(each.get(name, 0) for each in charges)):
            return True
    return False
