"""Works out which ResourceClaims a gang must allocate or give back, and returns those writes.

A nomination holds no device, so a gang holds its devices by allocating its claims and reserving them for its gated
members. kube-scheduler never reserves a claim for a gated pod, so such a reservation needs no mark to show whose it is.
"""

from collections.abc import Iterable, Iterator, Sequence

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.resource_claim import Consumer, ResourceClaim
from abreast.control.release.actions import AllocateClaims, ClaimChange, FreeClaims
from abreast.control.release.view import View
from abreast.placement.demand import Placement


def free_unwanted(pods: Iterable[Member], placement: Placement, view: View) -> FreeClaims | None:
    """Returns a write that gives back what is reserved for gated pods and is not in the plan."""
    leaving: dict[Key, tuple[ResourceClaim, set[str]]] = {}
    for pod in (pod for pod in pods if pod.resource_claims and pod.gated):
        for claim in view.cache.claimed.reserved_for(pod):
            if pod.uid not in placement.assigned or placement.devices.get(claim.key) != claim.allocation:
                leaving.setdefault(claim.key, (claim, set()))[1].add(pod.uid)
    changes = [
        ClaimChange(claim, None, [each for each in claim.consumers if each.uid not in uids])
        for claim, uids in leaving.values()
    ]
    return FreeClaims(changes) if changes else None


def allocate(pods: Sequence[Member], placement: Placement, view: View) -> AllocateClaims | None:
    """Returns a write that gives the assigned members' claims their devices, as far as those are free already."""
    changes: dict[Key, ClaimChange] = {}
    for pod, key, claim in _claims_of((pod for pod in pods if pod.uid in placement.assigned), view):
        allocation = placement.devices.get(key)
        if claim is None or allocation is None or any(each.uid == pod.uid for each in claim.consumers):
            continue
        if claim.allocation == allocation or (
            claim.allocation is None and view.cache.occupancy.devices.is_free_for(key, allocation)
        ):
            change = changes.setdefault(key, ClaimChange(claim, allocation, list(claim.consumers)))
            change.consumers.append(Consumer(pod.uid, pod.name))
    return AllocateClaims(list(changes.values())) if changes else None


def are_ready(pods: Sequence[Member], placement: Placement, view: View) -> bool:
    """Whether the members have their devices, and no other claim may have them too."""
    cache, inventory = view.cache, view.cache.occupancy.devices
    nodes = set()
    for pod, key, claim in _claims_of(pods, view):
        if not (claim and claim.allocation and claim.allocation == placement.devices.get(key)):
            return False
        if not (any(each.uid == pod.uid for each in claim.consumers) and inventory.is_free_for(key, claim.allocation)):
            return False
        nodes.add(placement.assigned[pod.uid])
    # The watch of pods may be ahead of that of claims. A pod that has yet to start will show its devices in a moment.
    starting = (pod for node in nodes for pod in cache.pods_on(node) if pod.phase == "Pending" and not pod.terminating)
    known = cache.resource_claims.records
    named = (known.get(Key(pod.namespace, each.claim or "")) for pod in starting for each in pod.resource_claims)
    return not any(each and each.finalizers and each.allocation is None for each in named)


def _claims_of(pods: Iterable[Member], view: View) -> Iterator[tuple[Member, Key, ResourceClaim | None]]:
    """Yields the claims that Abreast allocates. kube-scheduler allocates the others, once the pod is released."""
    for pod in pods:
        for wanted in pod.shape.claims:
            if not (wanted.extended or pod.is_stand_in) and wanted.spec.requests:
                yield pod, (key := pod.key_of(wanted)), view.cache.resource_claims.records.get(key)
