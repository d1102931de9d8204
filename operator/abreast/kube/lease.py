"""Implements leader election on a Lease.

The Kubernetes client library's implementation can't create a Lease, and keeps leading after a request hangs.
"""

import asyncio
import contextlib
import logging
import socket
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

from abreast.api.objects import Key, Raw, Record, identity
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, StaleError
from abreast.kube.resources import LEASES

logger = logging.getLogger(__name__)

LEASE_NAME = "abreast"
_DURATION = 12  # seconds that other replicas wait for a holder that has stopped renewing
_TRUSTED = 9  # seconds that the holder trusts a renewal; the rest of _DURATION lets its writes in flight finish
RENEW_EVERY = 2
_POLL_EVERY = 0.5


def _clock() -> float:
    """Return a monotonic time that, where the system supports it, keeps advancing while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


class Lease:
    """The operator's Lease.

    Clock skew does not matter: each process times what it observes on its own monotonic clock.
    """

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._key = client, Key(namespace, LEASE_NAME)
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._deadline = 0.0
        self._seen: Raw = {}
        self._seen_at = 0.0
        self._renewed: Record | None = None
        self.held_until: datetime | None = None  # the last renewal before this process last acquired it

    def is_held(self) -> bool:
        return _clock() < self._deadline

    @property
    def holder(self) -> str:
        """The holder's identity when the Lease was last read."""
        return self._seen.get("holderIdentity") or ""

    async def acquire(self) -> None:
        while not await self._try(_TRUSTED):
            await asyncio.sleep(_POLL_EVERY)

    async def keep(self, may_renew: Callable[[], bool] = lambda: True) -> None:
        """Keep renewing the Lease. Returns once it is lost, or `may_renew` returns false."""
        pause: float = RENEW_EVERY
        while True:
            await asyncio.sleep(pause)
            if not (self.is_held() and may_renew()):
                return
            pause = RENEW_EVERY if await self._try(min(self._deadline - _clock(), 4)) else _POLL_EVERY

    async def release(self) -> None:
        """Give up the Lease, so that another replica can lead at once."""
        self._deadline = 0
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                lease = await self._client.get(LEASES, self._key)
                if lease["spec"].get("holderIdentity") == self._identity:
                    await self._client.patch(LEASES, Record(**identity(lease)), {"spec": {"holderIdentity": None}})

    async def _try(self, timeout: float) -> bool:
        started = _clock()
        try:
            async with asyncio.timeout(timeout):
                taken = await self._take()
        except StaleError:
            return False
        except (ApiError, TimeoutError) as error:
            logger.warning("Can't reach the Lease: %r", str(error) or "no answer in time")
            return False
        self._deadline = started + _TRUSTED if taken else 0
        return taken

    async def _take(self) -> bool:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        claim = {"holderIdentity": self._identity, "leaseDurationSeconds": _DURATION, "renewTime": now}
        if self._renewed and self.is_held():  # renew without a GET, so that a busy process needs few event loop turns
            renewed, self._renewed = self._renewed, None
            return await self._swap(renewed, claim)
        try:
            lease = await self._client.get(LEASES, self._key)
        except StaleError:
            # The Lease may have been deleted while its holder, not yet aware of that, is still leading.
            if self._is_anothers():
                return False
            await self._client.create(LEASES, {"metadata": self._key._asdict(), "spec": claim | {"acquireTime": now}})
            return True
        spec = lease.get("spec", {})
        if spec != self._seen:
            self._seen, self._seen_at = spec, _clock()
        if self._is_anothers():
            return False
        if not self.is_held() and (renewed_at := spec.get("renewTime")):
            self.held_until = datetime.fromisoformat(renewed_at)
        if spec.get("holderIdentity") != self._identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        return await self._swap(Record(**identity(lease)), claim)

    async def _swap(self, lease: Record, claim: Raw) -> bool:
        self._renewed = Record(**identity(await self._client.patch(LEASES, lease, {"spec": claim})))
        return True

    def _is_anothers(self) -> bool:
        expired = _clock() > self._seen_at + self._seen.get("leaseDurationSeconds", _DURATION)
        return self._seen.get("holderIdentity") not in (None, "", self._identity) and not expired
