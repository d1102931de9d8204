"""Why no node takes one more pod of a shape, counted by cause."""

import numpy as np

from abreast.api.quantity import format_amount
from abreast.api.shape import Shape
from abreast.gang.words import count
from abreast.placement.plugins.node_rules import Exclusion, exclusions
from abreast.placement.snapshot import Snapshot


def explain(snapshot: Snapshot, shape: Shape) -> str:
    """A node that a rule excludes counts once. Any other counts for each resource that it lacks."""
    if not len(snapshot.nodes):
        return "the cluster has no nodes"
    allowed = np.ones(len(snapshot.nodes), dtype=np.bool_)
    causes = []
    for exclusion in exclusions(snapshot.nodes, shape):
        causes.append(exclusion._replace(nodes=exclusion.nodes & allowed))
        allowed &= ~exclusion.nodes
    for name, wanted in shape.requests:
        free = snapshot.free(name)
        short = allowed & (free < wanted)
        best = format_amount(name, int(free[short].max(initial=0)))
        what = (
            "a pod slot"
            if name == "pods"
            else f"{name} (want {format_amount(name, wanted)}, best free {best})"
        )
        causes.append(Exclusion(short, f"lacks {what}", f"lack {what}"))

    totals: dict[tuple[str, str], int] = {}
    for nodes, singular, plural in causes:
        if nodes.any():
            totals[singular, plural] = totals.get((singular, plural), 0) + int(nodes.sum())
    parts: list[str] = []
    for (singular, plural), number in sorted(totals.items(), key=lambda item: -item[1]):
        parts.append(f"{number if parts else count(number, 'node')} {singular if number == 1 else plural}")
    return ", ".join(parts)
