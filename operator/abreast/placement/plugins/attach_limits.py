"""A filter plugin for the number of volumes that each CSI driver can attach to a node."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.storage import Attachable, Storage
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Ints, Mask
from abreast.placement.plugin import UNLIMITED, Limit, SpecFilter
from abreast.placement.residents import Resident
from abreast.placement.snapshot import Snapshot


class VolumeLimits(SpecFilter):
    """Enforces the attach limits in CSINode objects. A volume that several pods share counts once.

    If the CSIDriver asks for it, nodes on which the driver is not installed are rejected too.
    """

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        applies = any(shape.footprint.claims or shape.footprint.inline for shape in gang.shapes)
        return ClusterEvent.POD | ClusterEvent.STORAGE if applies else ClusterEvent.NONE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> dict[str, list[str]] | None:
        handles: dict[str, list[str]] = {}
        for driver, handle in sorted(_attachables(snapshot.storage, pod)):
            handles.setdefault(driver, []).append(handle)
        return handles or None

    def filter(self, snapshot: Snapshot, pod: Member, state: dict[str, list[str]]) -> Iterator[Limit]:
        for driver, handles in state.items():
            if (known := snapshot.storage.drivers.get(Key("", driver))) and known.required_on_node:
                installed = snapshot.memo(("installed", driver), partial(_installed, snapshot, driver))
                yield Limit(installed, f"lack the CSI driver {driver}")
            limits = snapshot.memo(("attach limits", driver), partial(_limits, snapshot, driver))
            make = partial(_Attached, snapshot, driver, pod.priority)
            attached = snapshot.view(("attached", driver, pod.priority), make, [("volumes", None)])
            new = np.full(len(snapshot.nodes), len(handles))
            for handle in handles:
                new[list(+attached.users[handle])] -= 1
            yield Limit((new == 0) | (attached.counts + new <= limits), f"lack a volume slot for {driver}")


class _Attached:
    """A snapshot view that counts one driver's volumes on each node."""

    def __init__(self, snapshot: Snapshot, driver: str, priority: int) -> None:
        self._storage, self._driver, self._priority = snapshot.storage, driver, priority
        self.users: defaultdict[str, Counter[int]] = defaultdict(Counter)  # pods, by handle and then row
        self.counts: Ints = np.zeros(len(snapshot.nodes), dtype=np.int64)
        self._lingering: set[tuple[str, int]] = set()  # attached, whether or not a pod uses them
        for attachment in () if snapshot.hypothetical else self._storage.attachments.values():
            volume, row = self._storage.volume(attachment.volume), snapshot.nodes.rows.get(attachment.node)
            if volume and volume.attachable and volume.attachable.driver == driver and row is not None:
                self._lingering.add((volume.attachable.handle, row))
        for _, row in self._lingering:
            self.counts[row] += 1

    def apply(self, resident: Resident, row: int, sign: int) -> None:
        for driver, handle in _attachables(self._storage, resident.pod) if resident.concerns(self._priority) else ():
            if driver == self._driver:
                before = self.users[handle][row]
                self.users[handle][row] += sign
                if (handle, row) not in self._lingering:
                    self.counts[row] += (before + sign > 0) - (before > 0)


def _installed(snapshot: Snapshot, driver: str) -> Mask:
    return snapshot.nodes.named(each.name for each in snapshot.storage.limits.values() if driver in each.drivers)


def _limits(snapshot: Snapshot, driver: str) -> Ints:
    known = (snapshot.storage.limits.get(Key("", name)) for name in snapshot.nodes.names)
    return np.array([each.by_driver.get(driver, UNLIMITED) if each else UNLIMITED for each in known], dtype=np.int64)


def _attachables(storage: Storage, pod: Pod) -> set[Attachable]:
    found = set(pod.footprint.inline)
    for use in pod.footprint.claims:
        claim = storage.claims.get(Key(pod.namespace, use.name))
        if claim is None:
            continue
        if volume := storage.volume(claim.volume):
            found.update(filter(None, [volume.attachable]))
        elif (storage_class := storage.class_of(claim)) and storage_class.provisioner:
            found.add(Attachable(storage_class.driver, f"claim:{claim.key}"))
    return found
