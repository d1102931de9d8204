"""The pods that are on a node or on their way to one, indexed by what the filters ask about."""

from collections.abc import Hashable, Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod


class Standing(IntEnum):
    BOUND = 0
    PLANNED = 1  # a member of the gang that is being placed
    PROMISED = 2  # sure to come, but no pod may count on it yet
    NOMINATED = 3  # by kube-scheduler; it bars its own node, to pods of no higher priority


class Resident(NamedTuple):
    pod: Pod
    node: str
    standing: Standing

    def concerns(self, priority: int) -> bool:
        return self.standing != Standing.NOMINATED or self.pod.priority >= priority


Tag = tuple[str, Hashable]


def tags(resident: Resident) -> Iterator[Tag]:
    pod, footprint = resident.pod, resident.pod.footprint
    yield "namespace", pod.namespace
    if resident.standing == Standing.NOMINATED:
        yield "nominated", None
    if isinstance(pod, Member) and pod.shape.single_numa:
        yield "numa", None
    if pod.terminating:
        yield "terminating", None
    if any(footprint):
        yield from (("port", port[:2]) for port in footprint.ports)
        yield from (("repels", term) for term in footprint.repels)
        yield from (("prefers", preference) for preference in footprint.preferences)
        yield from (("claim", Key(pod.namespace, use.name)) for use in footprint.claims)
        yield from (("disk", disk.name) for disk in footprint.disks)
        if footprint.claims or footprint.inline:
            yield "volumes", None


class Residents:
    def __init__(self) -> None:
        self.by_uid: dict[str, Resident] = {}
        self._tagged: dict[str, dict[Any, dict[str, Resident]]] = {}

    def put(self, resident: Resident) -> None:
        self.remove(resident.pod.uid)
        self.by_uid[resident.pod.uid] = resident
        for kind, value in tags(resident):
            self._tagged.setdefault(kind, {}).setdefault(value, {})[resident.pod.uid] = resident

    def remove(self, uid: str) -> None:
        if resident := self.by_uid.pop(uid, None):
            for kind, value in set(tags(resident)):
                del self._tagged[kind][value][uid]
                if not self._tagged[kind][value]:
                    del self._tagged[kind][value]

    def tagged(self, kind: str, value: Hashable = None) -> Iterable[Resident]:
        return self._tagged.get(kind, {}).get(value, {}).values()

    def values(self, kind: str) -> Iterable[Any]:
        return self._tagged.get(kind, {}).keys()
