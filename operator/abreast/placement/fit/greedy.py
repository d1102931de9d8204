"""Places members greedily: the most constrained first, and each batch of interchangeable members on the best nodes."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice, repeat, starmap

import numpy as np

from abreast.api.pod import Member
from abreast.placement.fit import regions
from abreast.placement.fit.placer import Placer
from abreast.placement.fit.supply import Supply
from abreast.placement.nodes import Floats, Ints, Mask

_FEW = 16  # for more members, NumPy is quicker than a loop


def keep(placer: Placer, members: Sequence[Member], nodes: Mapping[str, str]) -> list[Member]:
    """Puts each member on the node that `nodes` names, if it still fits there. Returns the others."""
    rows, by_uid = placer.nodes.rows, {pod.uid: pod for pod in members}
    start = len(placer.placed)
    queue = [by_uid[uid] for uid, node in nodes.items() if uid in by_uid and node in rows]
    while queue:
        refused: list[Member] = []
        for run in placer.runs(queue):
            fit, accepted = None, []
            if len(run) > _FEW:
                fit, where = placer.fit(run[0]), [rows[nodes[pod.uid]] for pod in run]
                if not fit.stepwise and (np.bincount(where, minlength=len(fit.room)) <= fit.room).all():
                    placer.put(run, where)
                    continue
            for pod in run:
                fit = fit or placer.fit(pod)
                row = rows[nodes[pod.uid]]
                if fit.room[row] <= 0:
                    refused.append(pod)
                    continue
                fit.room[row] -= 1
                accepted.append(pod)
                if fit.stepwise:
                    placer.put(accepted, [row])
                    fit, accepted = None, []
            placer.put(accepted, [rows[nodes[pod.uid]] for pod in accepted])
        if len(refused) == len(queue):
            break
        queue = refused  # a refused member may depend on a pod that was placed after it
    if len(placer.placed) - start == len(members):
        return []
    done = {pod.uid for pod, _ in placer.placed[start:]}
    return [pod for pod in members if pod.uid not in done]


def fill(placer: Placer, members: Sequence[Member], within: Mask) -> list[Member]:
    """Places as many members as possible on the nodes in `within`, and returns the others."""
    segment = placer.ties.topology.segment
    if segment is None:
        return _fill_batches(placer, members, within)
    segments: dict[object, list[Member]] = {}
    for pod in members:
        segments.setdefault(placer.ties.segment_of(pod), []).append(pod)
    left: list[Member] = []
    for tie, pods in sorted(segments.items(), key=lambda item: -len(item[1])):
        if placer.ties.is_anchored(tie):
            left += _fill_batches(placer, pods, within)
        elif not _fill_segment(placer, pods, placer.nodes.domains(segment.key), within):
            left += pods
    return left


def ranked(placer: Placer, pod: Member, room: Ints) -> tuple[Ints, bool]:
    """The rows of the nodes that can take the pod, best first, and whether they must be ranked again after each pod."""
    rows = (feasible := room > 0).nonzero()[0]
    if len(rows) == 1 and placer.profile.for_member(pod).scores_are_built_in:
        return rows, False
    scores, spreads = placer.scores(pod, feasible)
    keys: list[Floats | Mask] = [-scores]
    if placer.ties.topology.preferred:
        used = placer.ties.earlier_rows + [row for _, row in placer.placed]
        for domains in reversed(_tiers(placer)):
            keys.append(~np.isin(domains, domains[used]))
    return rows[np.lexsort([key[rows] for key in (*keys, placer.avoided)])], spreads


def reorder_by_rank(placer: Placer, since: int) -> None:
    """Swaps nodes among interchangeable members, so that consecutive ranks are close in the topology.

    Only the members from index `since` of `placer.placed` are moved.
    """
    topology, placed = placer.ties.topology, placer.placed
    if len(placed) - since < 2:
        return
    keys = [*topology.preferred, *([topology.segment.key] if topology.segment else [])]
    tiers = regions.levels(placer.nodes, keys)
    position = {placed[index][0].uid: index for index in range(since, len(placed))}
    everyone = (*placer.demand.members, *placer.demand.stand_ins)
    for batch in placer.batches(pod for pod in everyone if pod.uid in position):
        places = np.array([position[pod.uid] for pod in batch])
        rows = np.array([placed[index][1] for index in places.tolist()])
        order = np.lexsort([rows, *(domains[rows] for domains in reversed(tiers))])
        for pod, index in zip(batch, places[order].tolist(), strict=True):
            placed[index] = pod, placed[index][1]


def _tiers(placer: Placer) -> list[Ints]:
    keys = tuple(placer.ties.topology.preferred)
    return placer.snapshot.memo(("tiers", keys), lambda: regions.levels(placer.nodes, keys))


def _fill_segment(placer: Placer, pods: list[Member], domains: Ints, within: Mask) -> bool:
    mark, supply = placer.mark(), Supply(placer, pods)
    for mask in regions.tightest(supply, domains, within):
        if not _fill_batches(placer, pods, mask):
            return True
        placer.undo(mark)
        if not placer.spend(len(pods)):
            break
    return False


def _fill_batches(placer: Placer, members: Sequence[Member], within: Mask) -> list[Member]:
    batches = placer.batches(members)
    if len(batches) > 1:
        batches.sort(key=lambda batch: int(placer.fit(batch[0], within).room.sum()) / len(batch))
    while True:
        before = len(placer.placed)
        batches = [left for batch in batches if (left := _fill_batch(placer, batch, within))]
        # Another round helps members whose affinity or spread needed another member to be placed first.
        if not batches or len(placer.placed) == before:
            return [pod for batch in batches for pod in batch]


def _fill_batch(placer: Placer, batch: list[Member], within: Mask) -> list[Member]:
    done = 0
    while done < len(batch):
        fit = placer.fit(batch[0], within)
        if not fit.room.any():
            break
        rows, spreads = ranked(placer, batch[0], fit.room)
        wanted = 1 if fit.stepwise or spreads else len(batch) - done
        best = zip(rows[:wanted].tolist(), fit.room[rows[:wanted]].tolist(), strict=True)
        chosen = list(islice(chain.from_iterable(starmap(repeat, best)), wanted))
        placer.put(batch[done : done + len(chosen)], chosen)
        done += len(chosen)
    return batch[done:]
