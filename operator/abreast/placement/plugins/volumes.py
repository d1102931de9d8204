"""A filter plugin that finds the nodes on which a pod's PersistentVolumeClaims can be used."""

from collections.abc import Iterator

import numpy as np

from abreast.api.footprint import ClaimUse
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.selectors import Requirement
from abreast.api.storage import Storage, Volume
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Mask, NodeTable
from abreast.placement.plugin import Limit, SpecFilter
from abreast.placement.plugins.provisioning import awaits_consumer, provisioning_of
from abreast.placement.snapshot import Snapshot

# Maps each zone or region label of a volume to the current label, which a node may have instead.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class VolumeBinding(SpecFilter):
    """Checks bound volumes' node affinity and zone and, for unbound claims, local volumes, topologies and capacity."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        applies = any(shape.footprint.claims for shape in gang.shapes)
        return ClusterEvent.NODE | ClusterEvent.POD | ClusterEvent.STORAGE if applies else ClusterEvent.NONE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> list[Limit] | None:
        if not pod.footprint.claims:
            return None
        limits, storage = [], snapshot.storage
        for use in pod.footprint.claims:
            if problem := _problem(storage, pod.namespace, use):
                if not snapshot.hypothetical:  # the claim may be fixed at any moment, so this never means "never fits"
                    limits.append(
                        Limit(~snapshot.nodes.everywhere(), f"can't use the claim {use.name}, which {problem}")
                    )
            elif volume := storage.volume(storage.claims[Key(pod.namespace, use.name)].volume):
                near = snapshot.nodes.matching(volume.node_terms) & _in_zone(snapshot.nodes, volume)
                limits.append(Limit(near, f"can't reach the volume of the claim {use.name}"))
        return limits

    def filter(self, snapshot: Snapshot, pod: Member, state: list[Limit]) -> Iterator[Limit]:
        yield from state
        if not snapshot.hypothetical and awaits_consumer(snapshot.storage, pod):
            for claim, option in provisioning_of(snapshot).options(pod):
                yield Limit(option.possible, f"can't get a volume for the claim {claim.name}", stepwise=True)


def lacks_claims(storage: Storage, gang: Demand) -> bool:
    """Whether the gang can't reach its minimum until a claim is created or bound, however much capacity is free."""
    if not any(shape.footprint.claims for shape in gang.shapes):
        return False
    able = [
        pod for pod in gang.members if not any(_problem(storage, pod.namespace, use) for use in pod.footprint.claims)
    ]
    return not gang.minimum.after(able).met


def _problem(storage: Storage, namespace: str, use: ClaimUse) -> str | None:
    claim = storage.claims.get(Key(namespace, use.name))
    if claim is None:
        return "does not exist"
    if claim.terminating:
        return "is being deleted"
    if use.owner and claim.owner != use.owner:
        return "was not created for this pod"
    if claim.lost or (claim.bound and storage.volume(claim.volume) is None):
        return "has lost its volume"
    storage_class = storage.class_of(claim)
    if not claim.bound and (claim.volume or not storage_class or not storage_class.waits_for_consumer):
        return "is not bound yet"
    return None


def _in_zone(nodes: NodeTable, volume: Volume) -> Mask:
    """The nodes in the volume's zone and region. A node with no such labels passes, as in a single-zone cluster."""
    inside = nodes.everywhere()
    for key, successor in _ZONE_LABELS.items():
        zones = tuple(zone.strip() for zone in volume.labels.get(key, "").split("__"))
        if all(zones):
            has_key = nodes.domains(key) > 0
            own, newer = (nodes.accepting(Requirement(each, "In", zones)) for each in (key, successor))
            inside &= np.where(has_key, own, newer)
    unzoned: Mask = ~np.any([nodes.domains(key) > 0 for key in _ZONE_LABELS], axis=0)
    return inside | unzoned
