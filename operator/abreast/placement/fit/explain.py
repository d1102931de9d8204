"""Builds the messages that say why members found no node, with a count of nodes for each cause."""

from collections.abc import Sequence

import numpy as np

from abreast.api.pod import Member
from abreast.api.text import count, singular
from abreast.placement.fit import greedy, regions
from abreast.placement.fit.placer import Placer
from abreast.placement.fit.solve import confining_key
from abreast.placement.fit.supply import Supply
from abreast.placement.nodes import Mask


def shortfall(placer: Placer, members: Sequence[Member]) -> str:
    """Says how many members greedy placement fits and what stops the rest.

    If the members must share a topology domain, the message is about the best domain.
    """
    mark, within, where = placer.mark(), placer.nodes.everywhere(), ""
    key = confining_key(placer, members)
    if key and placer.nodes.domains(key).any():
        within = regions.roomiest(Supply(placer, members), placer.nodes.domains(key), within)
        where = f" in the best domain, {key}={placer.nodes.nodes[within.argmax()].labels[key]}"
    left = greedy.fill(placer, members, within)
    reasons = []
    for pod in list({placer.kind_of[pod.uid]: pod for pod in left}.values())[:3]:
        whose = f"for role {pod.role}, " if pod.role else ""
        reasons.append(whose + causes(placer, pod, within))
    placer.undo(mark)
    fitting = len(members) - len(left)
    then = "after those, " if fitting else ""
    return f"{fitting} of {len(members)} members fit{where}: {then}{'; '.join(dict.fromkeys(reasons))}"


def causes(placer: Placer, pod: Member, within: Mask) -> str:
    """Says why the pod fits no node. Every filter runs on every node, so a node counts once for each of its causes."""
    if not len(placer.nodes):
        return "the cluster has no nodes"
    if not placer.nodes_for(pod).any():
        return "that flavor has no nodes"
    within = within & placer.nodes_for(pod) if (within & placer.nodes_for(pod)).any() else within
    fit = placer.fit(pod, within)
    if fit.room.any() and (segment := placer.ties.topology.segment):
        return f"no domain of {segment.key} has room for a whole segment of {segment.size}"
    refusals: dict[str, Mask] = {}
    for limit in fit.limits:
        refused = within & (limit.counts <= 0)
        if refused.any():
            reason = limit.reason_for(refused)
            refusals[reason] = refusals.get(reason, False) | refused
    parts: list[str] = []
    for reason, number in sorted(((r, int(np.sum(mask))) for r, mask in refusals.items()), key=lambda item: -item[1]):
        parts.append(f"{number if parts else count(number, 'node')} {singular(reason) if number == 1 else reason}")
    return ", ".join(parts)
