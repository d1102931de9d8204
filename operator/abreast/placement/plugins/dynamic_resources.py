"""A filter plugin for the devices that a pod claims under Dynamic Resource Allocation (DRA)."""

from collections.abc import Iterator

import numpy as np

from abreast.api.pod import Member
from abreast.api.quantity import is_extended
from abreast.api.resource_claim import WantedClaim
from abreast.placement.demand import Demand
from abreast.placement.devices.inventory import GONE
from abreast.placement.hints import ClusterEvent
from abreast.placement.nodes import Mask
from abreast.placement.plugin import UNLIMITED, Limit, SpecFilter
from abreast.placement.plugins.device_usage import device_usage
from abreast.placement.snapshot import Snapshot


class DynamicResources(SpecFilter):
    """Finds the nodes on which all of a pod's ResourceClaims can be met together."""

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return ClusterEvent.NODE | ClusterEvent.ROOM | ClusterEvent.DEVICE if gang.has_claims else ClusterEvent.NONE

    def pre_filter(self, snapshot: Snapshot, pod: Member) -> bool | None:
        return bool(pod.shape.claims or pod.shape.claim_problem) or None

    def filter(self, snapshot: Snapshot, pod: Member, state: bool) -> Iterator[Limit]:
        nodes, usage, wanted = snapshot.nodes, device_usage(snapshot), []
        if pod.shape.claim_problem:
            yield Limit(nodes.everywhere() & snapshot.hypothetical, f"can't take a pod that {pod.shape.claim_problem}")
            return
        for claim in pod.shape.claims:
            if claim.shared and (allocation := usage.allocation_of(pod.key_of(claim))):
                yield Limit(nodes.matching(allocation.node_terms), f"can't reach the devices of {_name(claim)}")
                # Joining it would keep its devices from the gang for which its pods are being evicted.
                if all(_is_leaving(snapshot, user) for user in usage.users_of(pod.key_of(claim))):
                    yield Limit(~nodes.everywhere(), f"must wait until the last pods of {_name(claim)} have gone")
            else:
                wanted.append(claim)
        if not wanted:
            return
        room, names = usage.room(wanted), " and ".join(map(_name, wanted))
        counts = np.where(room.undecided, UNLIMITED, room.counts)
        for resource, amount in (each for each in pod.requests if is_extended(each[0])):
            counts[snapshot.free(resource, pod.priority) < amount] = UNLIMITED  # NodeResources gives that reason

        def lack(where: Mask) -> str:
            part = usage.mismatch(wanted, where)
            return f"have too few devices that meet {part} of {names}" if part else f"lack free devices for {names}"

        if room.failure:
            failing, selector = room.failure
            counts[failing] = UNLIMITED
            yield Limit(~failing, f"have a device that lacks something which this selector reads: {selector[:200]}")
        yield Limit(~room.undecided, "have too many ways to choose devices, so the search gave up")
        if any(each.shared for each in wanted):  # the first member decides which nodes are left for the others
            yield Limit(counts > 0, lack, stepwise=True)
        elif room.is_coupled:
            yield Limit(counts, lack, stepwise=True, at_most=(nodes.everywhere(), room.most))
        else:
            yield Limit(counts, lack)


def _is_leaving(snapshot: Snapshot, user: str) -> bool:
    resident = snapshot.residents.by_uid.get(user)
    return user == GONE or (resident is not None and resident.pod.terminating)


def _name(claim: WantedClaim) -> str:
    return claim.extended or (f"the claim {claim.shared}" if claim.shared else f"the claim template {claim.template}")
