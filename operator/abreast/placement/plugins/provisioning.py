"""Predicts where each unbound WaitForFirstConsumer claim would get its volume: from an existing PersistentVolume, or
newly provisioned from a pool (a CSIStorageCapacity).
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.selectors import selects
from abreast.api.storage import Claim, Storage, Volume
from abreast.placement.nodes import Ints, Mask
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Snapshot

_NONE = -1


class Option(NamedTuple):
    """For each node: whether the claim can be served there, and by which existing volume or which pool."""

    possible: Mask
    volume: Ints
    pool: Ints


class _Choice(NamedTuple):
    row: int
    volume: int
    pool: int


def awaits_consumer(storage: Storage, pod: Pod) -> list[Claim]:
    """The pod's unbound WaitForFirstConsumer claims, smallest first, which is kube-scheduler's order."""
    claims = (storage.claims.get(Key(pod.namespace, use.name)) for use in pod.footprint.claims)
    unbound = (claim for claim in claims if claim and not claim.volume)
    return sorted(
        (claim for claim in unbound if (kind := storage.class_of(claim)) and kind.waits_for_consumer),
        key=lambda claim: claim.size,
    )


class Provisioning:
    """A snapshot view that assigns volumes to each planned or promised pod, so that no volume is given out twice."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._nodes, self._storage = snapshot, snapshot.nodes, snapshot.storage
        self._volumes = sorted(self._storage.volumes.values(), key=lambda volume: (volume.size, volume.name))
        self._earmarked = {volume.claim: index for index, volume in enumerate(self._volumes) if volume.claim}
        self._pools = sorted(self._storage.pools.values(), key=lambda pool: pool.key)
        self._taken = np.zeros(len(self._volumes), dtype=np.int64)
        self._drawn = np.zeros(len(self._pools), dtype=np.int64)
        self._users: Counter[Key] = Counter()
        self._choices: dict[Key, _Choice] = {}

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        if resident.standing not in (Standing.PLANNED, Standing.PROMISED) or not resident.pod.footprint.claims:
            return
        if sign > 0:
            for claim, option in list(self.options(resident.pod)):
                if claim.key not in self._choices:
                    self._choices[claim.key] = _Choice(row, int(option.volume[row]), int(option.pool[row]))
                    self._book(claim, 1)
        for claim in awaits_consumer(self._storage, resident.pod):
            self._users[claim.key] += sign
            if not self._users[claim.key]:
                self._book(claim, -1)
                del self._choices[claim.key]

    def options(self, pod: Pod) -> Iterator[tuple[Claim, Option]]:
        earlier: list[Ints] = []
        for claim in awaits_consumer(self._storage, pod):
            nothing = np.full(len(self._nodes), _NONE)
            if claim.key in self._choices:
                yield claim, Option(self._sharing(claim, self._choices[claim.key]), nothing, nothing)
                continue
            volume = nothing if claim.selected_node else self._existing(claim, earlier)
            possible, pool = self._new(claim)
            if claim.selected_node:
                possible &= self._nodes.named([claim.selected_node])
            earlier.append(volume)
            yield claim, Option(possible | (volume != _NONE), volume, np.where(volume == _NONE, pool, _NONE))

    def volume_for(self, claim: Claim) -> str | None:
        """The existing volume chosen for a placed pod's claim, or `None` if a new one will be provisioned."""
        index = self._choices[claim.key].volume
        return None if index == _NONE else self._volumes[index].name

    def _book(self, claim: Claim, sign: int) -> None:
        choice = self._choices[claim.key]
        if choice.volume != _NONE:
            self._taken[choice.volume] += sign
        if choice.pool != _NONE:
            self._drawn[choice.pool] += sign * claim.size

    def _sharing(self, claim: Claim, choice: _Choice) -> Mask:
        """The nodes from which another pod can be expected to reach the volume that was chosen for a shared claim."""
        if choice.volume != _NONE:
            return self._reach(self._volumes[choice.volume])
        storage_class = self._storage.class_of(claim)
        if storage_class and claim.access_modes & {"ReadWriteMany", "ReadOnlyMany"}:
            return self._nodes.matching(storage_class.topologies)
        return self._nodes.named([self._nodes.names[choice.row]])

    def _existing(self, claim: Claim, earlier: list[Ints]) -> Ints:
        """For each node, the smallest free volume that suits the claim."""
        index = self._earmarked.get(claim.key)
        if index is not None and _suits(own := self._volumes[index], claim) and own.claim_uid in (None, claim.uid):
            return np.where(self._reach(own), index, _NONE)
        key = ("volumes for", claim.terms, claim.size, claim.access_modes, claim.selector)
        volumes, rows = self._snapshot.memo(key, lambda: self._pairs(claim))
        free = self._taken[volumes] == 0
        for chosen in earlier:
            free &= chosen[rows] != volumes
        best = np.full(len(self._nodes), _NONE)
        served, first = np.unique(rows[free], return_index=True)
        best[served] = volumes[free][first]
        return best

    def _pairs(self, claim: Claim) -> tuple[Ints, Ints]:
        """Each suitable volume with each node that reaches it, smallest volume first."""
        reach = {
            index: np.flatnonzero(self._reach(volume))
            for index, volume in enumerate(self._volumes)
            if volume.available and not volume.claim and _suits(volume, claim)
            if claim.access_modes <= volume.access_modes and selects(claim.selector, volume.labels)
        }
        volumes = np.repeat(np.array(list(reach), dtype=np.int64), [len(rows) for rows in reach.values()])
        return volumes, np.concatenate([np.zeros(0, dtype=np.int64), *reach.values()])

    def _new(self, claim: Claim) -> tuple[Mask, Ints]:
        """Where a volume can be provisioned, and from which pool."""
        storage_class, pools = self._storage.class_of(claim), np.full(len(self._nodes), _NONE)
        if storage_class is None or storage_class.provisioner is None:
            return ~self._nodes.everywhere(), pools
        allowed = self._nodes.matching(storage_class.topologies)
        driver = self._storage.drivers.get(Key("", storage_class.provisioner))
        if driver is None or not driver.reports_capacity:
            return allowed, pools
        for index, pool in enumerate(self._pools):
            if (
                pool.storage_class != storage_class.name
                or pool.nodes is None
                or claim.size > (pool.largest_volume or 0)
            ):
                continue
            # kube-scheduler does not add up claims, but the provisioner would fail the last of them.
            if not self._drawn[index] or pool.free is None or self._drawn[index] + claim.size <= pool.free:
                pools[self._nodes.selected(pool.nodes) & (pools == _NONE)] = index
        return allowed & (pools != _NONE), pools

    def _reach(self, volume: Volume) -> Mask:
        return self._nodes.matching(volume.node_terms)


def provisioning_of(snapshot: Snapshot) -> Provisioning:
    return snapshot.view("provisioning", lambda: Provisioning(snapshot), [("volumes", None)])


def _suits(volume: Volume, claim: Claim) -> bool:
    return volume.terms == claim.terms and volume.size >= claim.size and not volume.terminating
