"""Makes the API calls that allocate a ResourceClaim and give it back. Each is conditional on the claim's version."""

import contextlib
from http import HTTPStatus

from abreast.api.objects import Key, Raw
from abreast.api.resource_claim import FINALIZER, ResourceClaim, parse_resource_claim
from abreast.cluster.cache import Cache
from abreast.control.release.actions import ClaimChange
from abreast.gang import claim_patches
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError
from abreast.kube.resources import RESOURCE_CLAIMS


class ClaimWriter:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache

    async def allocate(self, change: ClaimChange) -> None:
        claim, status = change.claim, claim_patches.reserve(change.consumers)
        if claim.allocation is None and change.allocation:
            classes = self._cache.occupancy.devices.catalog.classes
            if FINALIZER not in claim.finalizers:
                claim = await self._protect(claim)
            # kube-scheduler may have given a device away during that write.
            if not self._cache.occupancy.devices.is_free_for(claim.key, change.allocation):
                return
            status |= claim_patches.allocate(claim, change.allocation, classes)
        await self._patch(claim, {"status": status}, "status")

    async def free(self, change: ClaimChange) -> None:
        claim, status = change.claim, claim_patches.reserve(change.consumers)
        is_unused = not change.consumers and claim.ends_with_its_pods
        claim = await self._patch(
            claim, {"status": status | ({"allocation": None, "devices": None} if is_unused else {})}, "status"
        )
        if is_unused and FINALIZER in claim.finalizers:  # failing this, Kubernetes removes it with the claim
            with contextlib.suppress(RefusedError):
                await self._patch(claim, claim_patches.unprotect(claim))

    async def read(self, key: Key) -> None:
        if found := await self._client.find(RESOURCE_CLAIMS, key):
            self._cache.resource_claims.put(found)

    async def _protect(self, claim: ResourceClaim) -> ResourceClaim:
        try:
            return await self._patch(claim, claim_patches.protect(claim))
        except RefusedError as error:
            # Any patch rewrites a driver's opaque parameters as compact JSON. If they were sent with spaces, the API
            # server takes that for a change of the immutable spec.
            if claim.is_generated and error.code == HTTPStatus.UNPROCESSABLE_ENTITY:
                return claim
            raise

    async def _patch(self, claim: ResourceClaim, patch: Raw, sub: str = "") -> ResourceClaim:
        answer = await self._client.patch(RESOURCE_CLAIMS, claim, patch, sub)
        self._cache.resource_claims.update(answer)
        return parse_resource_claim(answer)
