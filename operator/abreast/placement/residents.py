"""Indexes the residents (the pods that are on a node or on their way to one) by what the filters look up."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod


class Standing(IntEnum):
    """How certain it is that a pod is, or will be, on its node."""

    BOUND = 0
    PLANNED = 1  # a member of the gang that is being placed
    PROMISED = 2  # has a node reserved, but other pods can't rely on it for affinity or spread yet
    NOMINATED = 3  # by kube-scheduler; counts only on its own node, and only against pods of no higher priority


class Resident(NamedTuple):
    pod: Pod
    node: str
    standing: Standing

    def concerns(self, priority: int) -> bool:
        """Whether a pod of this priority must take this resident into account."""
        return self.standing != Standing.NOMINATED or self.pod.priority >= priority


Tag = tuple[str, Hashable]


def tags(resident: Resident) -> Collection[Tag]:
    """The index keys under which a resident can be found, as (kind, value) pairs."""
    pod, _, standing = resident
    found: list[Tag] = [("namespace", pod.namespace)]
    if standing == Standing.NOMINATED:
        found.append(("nominated", None))
    if isinstance(pod, Member) and pod.shape.single_numa:
        found.append(("numa", None))
    if isinstance(pod, Member) and pod.shape.claims and not pod.node:
        found.append(("claims", None))
    if pod.terminating:
        found.append(("terminating", None))
    if not any(footprint := pod.footprint):
        return found
    found += (("port", port[:2]) for port in footprint.ports)
    found += (("repels", term) for term in footprint.repels)
    found += (("prefers", preference) for preference in footprint.preferences)
    found += (("claim", Key(pod.namespace, use.name)) for use in footprint.claims)
    found += (("disk", disk.name) for disk in footprint.disks)
    if footprint.claims or footprint.inline:
        found.append(("volumes", None))
    return dict.fromkeys(found)


def _fingerprint(resident: Resident) -> int:
    return hash((resident.pod.uid, resident.pod.version, resident.node, resident.standing))


class Residents:
    """The residents, by UID and by tag."""

    def __init__(self) -> None:
        self.by_uid: dict[str, Resident] = {}
        self.fingerprint = 0  # of the pods' versions, nodes and standings
        self._tagged: defaultdict[str, dict[Any, dict[str, Resident]]] = defaultdict(lambda: defaultdict(dict))

    def put(self, resident: Resident) -> None:
        if (uid := resident.pod.uid) in self.by_uid:
            self.remove(uid)
        self.by_uid[uid] = resident
        self.fingerprint ^= _fingerprint(resident)
        for kind, value in tags(resident):
            self._tagged[kind][value][uid] = resident

    def remove(self, uid: str) -> None:
        if resident := self.by_uid.pop(uid, None):
            self.fingerprint ^= _fingerprint(resident)
            for kind, value in tags(resident):
                del self._tagged[kind][value][uid]
                if not self._tagged[kind][value]:
                    del self._tagged[kind][value]

    def tagged(self, kind: str, value: Hashable = None) -> Iterable[Resident]:
        return self._tagged.get(kind, {}).get(value, {}).values()

    def values(self, kind: str) -> Iterable[Any]:
        """The distinct values that residents have for this kind of tag."""
        return self._tagged.get(kind, {}).keys()
