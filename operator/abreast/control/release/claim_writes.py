"""Makes the API calls that allocate a ResourceClaim and give it back. Each is conditional on the claim's version."""

from abreast.api.objects import Raw
from abreast.api.resource_claim import FINALIZER, ResourceClaim, parse_resource_claim
from abreast.cluster.cache import Cache
from abreast.control.release.actions import ClaimChange
from abreast.gang import claim_patches
from abreast.kube.client import Client
from abreast.kube.resources import RESOURCE_CLAIMS


class ClaimWriter:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache

    async def allocate(self, change: ClaimChange) -> None:
        claim, status = change.claim, claim_patches.reserve(change.consumers)
        if claim.allocation is None and change.allocation:
            classes = self._cache.occupancy.devices.catalog.classes
            if FINALIZER not in claim.finalizers:
                claim = await self._patch(claim, claim_patches.protect(claim))
            # kube-scheduler may have given a device away during that write.
            if not self._cache.occupancy.devices.is_free_for(claim.key, change.allocation):
                return
            status |= claim_patches.allocate(claim, change.allocation, classes)
        await self._patch(claim, {"status": status}, "status")

    async def free(self, change: ClaimChange) -> None:
        claim, status = change.claim, claim_patches.reserve(change.consumers)
        is_unused = not change.consumers and FINALIZER in claim.finalizers
        claim = await self._patch(
            claim, {"status": status | ({"allocation": None, "devices": None} if is_unused else {})}, "status"
        )
        if is_unused:  # after a crash just here, Kubernetes removes the finalizer when the claim is deleted
            await self._patch(claim, claim_patches.unprotect(claim))

    async def _patch(self, claim: ResourceClaim, patch: Raw, sub: str = "") -> ResourceClaim:
        answer = await self._client.patch(RESOURCE_CLAIMS, claim, patch, sub)
        self._cache.resource_claims.update(answer)
        return parse_resource_claim(answer)
