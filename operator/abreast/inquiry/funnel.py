"""Builds the funnels of `abreast why`, which show how each filter in turn narrows down the nodes that fit a pod."""

from collections import Counter

import numpy as np

from abreast.api.objects import Raw
from abreast.api.pod import Member
from abreast.api.slot import Slot
from abreast.placement.demand import Demand
from abreast.placement.fit.placer import Placer
from abreast.placement.plugin import Limit
from abreast.placement.session import Session

_MAX_SHAPES = 4


def funnels(session: Session, gang: Demand, drained: dict[str, Counter[Slot]]) -> list[Raw]:
    """Return a funnel for each of the gang's most common pod shapes.

    `drained` is the capacity that is being kept free for gangs ahead of this one, by their names.
    """
    with session.turn_of(gang):
        placer = session.placer(gang)
        kinds: dict[object, list[Member]] = {}
        for pod in gang.needed() or gang.members:
            kinds.setdefault(placer.kind_of[pod.uid], []).append(pod)
        commonest = sorted(kinds.values(), key=len, reverse=True)[:_MAX_SHAPES]
        return [_funnel(placer, members, drained) for members in commonest]


def _funnel(placer: Placer, members: list[Member], drained: dict[str, Counter[Slot]]) -> Raw:
    pod, mark = members[0], placer.mark()
    left, steps, fit = placer.nodes.everywhere(), [], placer.fit(members[0])

    def narrow(limit: Limit) -> None:
        if (refused := left & (limit.counts <= 0)).any():
            left[refused] = False
            steps.append({"removed": int(refused.sum()), "reason": limit.reason_for(refused), "left": int(left.sum())})

    for limit in fit.limits:
        narrow(limit)
    for name, slots in drained.items():
        placer.snapshot.charge(slots)
        fit = placer.fit(pod)
        narrow(Limit(fit.room, f"are kept for {name}, which is ahead of it"))
    placer.undo(mark)
    return {
        "role": pod.role,
        "example": pod.name,
        "members": len(members),
        "nodes": len(placer.nodes),
        "filters": steps,
        "fitting": [placer.nodes.names[row] for row in np.flatnonzero(left)],
        "room": int(fit.room.sum()),
    }
