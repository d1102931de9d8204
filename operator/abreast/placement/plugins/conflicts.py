"""Filter plugins for things that only one pod can have: a host port, a disk or a ReadWriteOncePod claim."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from abreast.api.footprint import Disk, HostPort
from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.plugin import Limit, SpecFilter
from abreast.placement.residents import Standing
from abreast.placement.snapshot import Snapshot


class HostPorts(SpecFilter):
    """Keeps two pods on a node from using the same host port."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        applies = any(shape.footprint.ports for shape in gang.shapes)
        return ClusterEvent.POD if applies else ClusterEvent.NONE

    def filter(self, snapshot: Snapshot, pod: Member, state: object) -> Iterator[Limit]:
        for port in pod.footprint.ports:
            users = snapshot.census(port, partial(_uses_port, port), [("port", port[:2])], pod.priority)
            yield Limit(np.where(users.any(axis=0), 0, 1), f"have the host port {port.port} in use")


class VolumeRestrictions(SpecFilter):
    """Keeps pods from sharing a disk on a node, unless all read only, and from sharing a ReadWriteOncePod claim."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        applies = any(shape.footprint.disks or shape.footprint.claims for shape in gang.shapes)
        return ClusterEvent.POD | ClusterEvent.STORAGE if applies else ClusterEvent.NONE

    def filter(self, snapshot: Snapshot, pod: Member, state: object) -> Iterator[Limit]:
        for disk in pod.footprint.disks:
            users = snapshot.census(disk, partial(_uses_disk, disk), [("disk", disk.name)], pod.priority)
            free = users.sum(axis=0) == 0
            yield Limit(free if disk.read_only else free.astype(np.int64), f"have the disk {disk.name} in use")
        for use in pod.footprint.claims:
            key = Key(pod.namespace, use.name)
            claim = snapshot.storage.claims.get(key)
            if claim and "ReadWriteOncePod" in claim.access_modes:
                users = snapshot.census(("claim", key), partial(_uses_claim, key), [("claim", key)], pod.priority)
                yield Limit(
                    (users[Standing.NOMINATED] == 0) & (not users[: Standing.NOMINATED].any()),
                    f"can't use the ReadWriteOncePod claim {use.name}, which another pod has",
                    stepwise=True,
                    one_in_each=np.ones(len(snapshot.nodes), dtype=np.int64),
                )


def _uses_port(port: HostPort, pod: Pod) -> bool:
    return any(map(port.clashes, pod.footprint.ports))


def _uses_disk(disk: Disk, pod: Pod) -> bool:
    return any(each.name == disk.name and not (each.read_only and disk.read_only) for each in pod.footprint.disks)


def _uses_claim(claim: Key, pod: Pod) -> bool:
    return pod.namespace == claim.namespace and any(use.name == claim.name for use in pod.footprint.claims)
