"""Parses a pod's footprint: everything apart from its requests that affects where other pods can run."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from abreast.api.affinity import PodTerm, Preference, preferences, required_terms
from abreast.api.objects import Raw
from abreast.api.storage import Attachable, parse_attachable

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str

    def clashes(self, other: "HostPort") -> bool:
        return self[:2] == other[:2] and (self.address == other.address or ANY_ADDRESS in (self.address, other.address))


class ClaimUse(NamedTuple):
    """A pod's use of a PersistentVolumeClaim."""

    name: str
    owner: str | None = None  # for an ephemeral volume, the UID of the pod that must own the PVC


class Disk(NamedTuple):
    """An in-tree disk volume, which two pods on one node can share only if both mount it read-only."""

    name: str
    read_only: bool


class Footprint(NamedTuple):
    """The host ports, volumes and inter-pod rules through which a pod affects the placement of other pods."""

    ports: tuple[HostPort, ...] = ()
    repels: tuple[PodTerm, ...] = ()  # required anti-affinity terms
    preferences: tuple[Preference, ...] = ()  # preferred affinity and anti-affinity terms
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    inline: tuple[Attachable, ...] = ()  # inline volumes that count against the node's attach limit

    @property
    def has_volumes(self) -> bool:
        return bool(self.claims or self.disks or self.inline)


_NONE = Footprint()


def parse_footprint(pod: Raw) -> Footprint:
    meta, spec = pod["metadata"], pod["spec"]
    volumes = [each for each in spec.get("volumes") or () if "projected" not in each]
    if not (
        volumes or "affinity" in spec or "initContainers" in spec or any("ports" in each for each in spec["containers"])
    ):
        return _NONE
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    return _shared(
        Footprint(
            ports=tuple(
                HostPort(port.get("protocol") or "TCP", port["hostPort"], port.get("hostIP") or ANY_ADDRESS)
                for container in sidecars + spec["containers"]
                for port in container.get("ports") or ()
                if port.get("hostPort")
            ),
            repels=required_terms(spec, "podAntiAffinity", meta["namespace"]),
            preferences=preferences(spec, meta["namespace"]),
            claims=tuple(dict.fromkeys(use for volume in volumes if (use := _claim(volume, meta)))),
            disks=tuple(disk for volume in volumes for disk in _disks(volume)),
            inline=tuple(filter(None, (parse_attachable(volume) for volume in volumes if "csi" not in volume))),
        )
    )


@lru_cache(maxsize=4096)
def _shared(footprint: Footprint) -> Footprint:
    """Intern the value, so that equal footprints share one object."""
    return footprint


def _claim(volume: Raw, meta: Raw) -> ClaimUse | None:
    if "persistentVolumeClaim" in volume:
        return ClaimUse(volume["persistentVolumeClaim"]["claimName"])
    return ClaimUse(f"{meta['name']}-{volume['name']}", meta["uid"]) if "ephemeral" in volume else None


def _disks(volume: Raw) -> Iterator[Disk]:
    if source := volume.get("gcePersistentDisk"):
        yield Disk(f"gce:{source['pdName']}", bool(source.get("readOnly")))
    elif source := volume.get("awsElasticBlockStore"):
        yield Disk(f"ebs:{source['volumeID']}", False)
    elif source := volume.get("iscsi"):
        yield Disk(source["iqn"], bool(source.get("readOnly")))
    elif source := volume.get("rbd"):
        for monitor in source["monitors"]:
            yield Disk(f"rbd:{monitor}/{source.get('pool', 'rbd')}/{source['image']}", bool(source.get("readOnly")))
