"""Works out which ResourceClaims a gang must allocate or give back, and returns those writes.

A nomination holds no device, so a gang holds its devices by allocating its claims and reserving them for its gated
members. kube-scheduler never reserves a claim for a gated pod, so such a reservation needs no mark to show whose it is.
"""

from collections.abc import Iterable, Iterator, Sequence

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.resource_claim import Consumer, ResourceClaim
from abreast.control.release.actions import AllocateClaims, ClaimChange, FreeClaims, ReadClaims
from abreast.control.release.state import GangState
from abreast.control.release.view import View
from abreast.placement.demand import Placement


def free_unwanted(pods: Iterable[Member], placement: Placement, view: View) -> FreeClaims | None:
    """Returns a write that gives back what is reserved for gated pods and is not in the plan."""
    leaving: dict[Key, tuple[ResourceClaim, set[str]]] = {}
    for pod in (pod for pod in pods if pod.resource_claims and pod.gated):
        for claim in view.cache.pod_claims.reserved_for(pod):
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


def read_neighbours(state: GangState, pods: Sequence[Member], view: View) -> ReadClaims | None:
    """Returns a read of the claims of pods that are starting on the members' nodes and show no devices yet.

    The pod watch may be ahead of the claim watch.
    """
    cache, known = view.cache, view.cache.resource_claims.records
    nodes = {state.placement.assigned[pod.uid] for pod, _, _ in _claims_of(pods, view)}
    starting = (pod for node in nodes for pod in cache.pods_on(node) if pod.node and pod.phase == "Pending")
    named = {Key(pod.namespace, each.claim) for pod in starting for each in pod.resource_claims if each.claim}
    unread = [key for key in named - state.read_claims if key not in known or known[key].allocation is None]
    return ReadClaims(unread) if unread else None


def are_ready(pods: Sequence[Member], placement: Placement, view: View) -> bool:
    """Whether the members have their devices, and no other claim has them too."""
    return all(
        claim is not None
        and claim.allocation is not None
        and claim.allocation == placement.devices.get(key)
        and any(each.uid == pod.uid for each in claim.consumers)
        and view.cache.occupancy.devices.is_free_for(key, claim.allocation)
        for pod, key, claim in _claims_of(pods, view)
    )


def _claims_of(pods: Iterable[Member], view: View) -> Iterator[tuple[Member, Key, ResourceClaim | None]]:
    """Yields the claims that Abreast allocates. kube-scheduler allocates the others, once the pod is released."""
    for pod in pods:
        for wanted in pod.shape.claims:
            if not (wanted.extended or wanted.spec.unread or pod.is_stand_in):
                yield pod, (key := pod.key_of(wanted)), view.cache.resource_claims.records.get(key)
