"""A filter plugin for the devices that a pod claims under Dynamic Resource Allocation (DRA)."""

from collections.abc import Iterator

import numpy as np

from abreast.api.pod import Member
from abreast.api.resource_claim import WantedClaim
from abreast.placement.demand import Demand
from abreast.placement.hints import ClusterEvent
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
                yield Limit(
                    nodes.matching(allocation.node_terms), f"can't reach the devices of the claim {claim.shared}"
                )
            else:
                wanted.append(claim)
        if not wanted:
            return
        room, lack = usage.room(wanted), f"lack free devices for {' and '.join(map(_name, wanted))}"
        counts = np.where(room.undecided, UNLIMITED, room.counts)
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


def _name(claim: WantedClaim) -> str:
    return claim.extended or f"the claim {claim.shared or claim.entry}"
