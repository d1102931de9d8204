"""Every write that the leader makes to gangs, members and Jobs.

Each answer goes straight into the cache, so the next cycle sees our own writes before the watch does.
"""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import starmap

from abreast import metrics
from abreast.api.objects import Key, Raw, Record, identity
from abreast.api.owner import Job
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause, PodGroup, PodGroupStatus
from abreast.api.requests import effective_request
from abreast.cluster.cache import Cache
from abreast.gang import helpers, patches, story
from abreast.gang.reservation import Room
from abreast.gang.story import Event
from abreast.gang.words import one_line
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError, StaleError
from abreast.kube.events import Recorder
from abreast.kube.resources import JOBS, POD_GROUPS, PODS

logger = logging.getLogger(__name__)


class Writer:
    def __init__(self, client: Client, cache: Cache, recorder: Recorder, helper_image: str) -> None:
        self._helper_image = helper_image
        self._client, self._cache, self.recorder = client, cache, recorder

    async def status(self, group: PodGroup, status: PodGroupStatus) -> None:
        await self.patch_group(group, [{"op": "add", "path": "/status", "value": status.to_raw()}], "status")
        for event in story.events(group.status, status):
            logger.info("%s: %s: %s", group.key, event.reason, event.message)
            self.recorder.post(POD_GROUPS, group, event)

    async def create_group(self, body: Raw) -> None:
        self._cache.groups.put(await self._client.create(POD_GROUPS, body))

    async def patch_group(self, group: PodGroup, patch: list[Raw], sub: str = "") -> None:
        self._cache.groups.update(await self._client.patch(POD_GROUPS, group, patch, sub))

    async def hold(self, pods: Sequence[Member], nodes: Mapping[str, str]) -> None:
        """Lifts the hold of a pod that is not in `nodes`, which also fails a release still in flight."""
        await _all(self._patch_pod(pod, patches.hold(nodes.get(pod.uid)), "status") for pod in pods)

    async def placeholders(
        self, gang: Key, rooms: Sequence[Room], priority_class: str | None, old: Sequence[Pod]
    ) -> None:
        """Holds each of `rooms` with a new placeholder, and removes the `old` ones."""

        async def add(room: Room) -> None:
            key = Key(self._client.credentials.namespace, f"abreast-placeholder-{uuid.uuid4().hex[:12]}")
            body = helpers.placeholder(key, self._helper_image, gang, room.requests, priority_class)
            created = await self._client.create(PODS, body)
            self._cache.pods.put(created)
            if effective_request(created) != room.requests:  # it would never count, and be made again for ever
                raise RefusedError(422, "an admission policy has changed the requests of a placeholder pod")
            self._cache.pods.update(await self._client.patch_latest(PODS, key, patches.hold(room.node), "status"))

        async def remove(pod: Pod) -> None:
            await self._client.delete(PODS, pod, any_version=True)
            self._cache.pods.remove(pod)

        await _all([*map(add, rooms), *map(remove, old)])

    async def release(self, pods: Sequence[Member], nodes: Mapping[str, str]) -> None:
        async def release_one(pod: Member) -> None:
            await self._patch_pod(pod, patches.release(pod, nodes[pod.uid]))
            metrics.RELEASED.inc()

        await _all(map(release_one, pods))

    async def repair(self, group: PodGroup, pods: Sequence[Member]) -> None:
        async def repair_one(pod: Member) -> None:
            why = one_line(f"{pod.name} can't bind to {pod.pin}, so it is replaced: {pod.unschedulable}")
            marker = patches.mark_disrupted(why, datetime.now(UTC))
            marked = await self._client.patch(PODS, pod, marker, "status", strategic=True)
            # Guarded by the new version, so a pod that was bound meanwhile stays.
            self._cache.pods.update(await self._client.delete(PODS, Record(**identity(marked))))
            self.recorder.post(POD_GROUPS, group, Event("Repaired", why, warning=True))

        await _all(map(repair_one, pods))

    async def evict(self, pods: Sequence[Member]) -> None:
        await _all(map(self._client.evict, pods))

    async def displace(self, pods: Sequence[tuple[Pod, Cause]]) -> None:
        """Evicts single pods, at no cost to their Jobs' retries."""

        async def displace_one(pod: Pod, why: Cause) -> None:
            target: Record = pod
            if isinstance(pod, Member) and pod.job_tracked_at is not None:
                await self._client.evict(pod, dry_run=True)  # a pod that stays must stay counted
                target = Record(**identity(await self._client.patch(PODS, pod, patches.stop_tracking(pod))))
            await self._client.evict(target)
            event = Event(why.reason, f"{pod.name} was evicted: {why.message}", warning=True)
            self.recorder.post(PODS, pod, event, once=True)
            if isinstance(pod, Member) and (theirs := self._cache.groups.records.get(pod.group_key)):
                self.recorder.post(POD_GROUPS, theirs, event, once=True)

        await _all(starmap(displace_one, pods))

    async def suspend(self, jobs: Sequence[Job], gang: str | None) -> None:
        """With `None` it resumes them."""

        async def patch_one(job: Job) -> None:
            self._cache.jobs.update(await self._client.patch(JOBS, job, patches.suspend_job(gang)))

        await _all(map(patch_one, jobs))

    async def _patch_pod(self, pod: Member, patch: Raw | list[Raw], sub: str = "") -> None:
        self._cache.pods.update(await self._client.patch(PODS, pod, patch, sub))


async def _all(writes: Iterable[Awaitable[None]]) -> None:
    """Lets every write finish, then raises the failure that matters most."""
    errors = [each for each in await asyncio.gather(*writes, return_exceptions=True) if each is not None]
    if errors:
        raise max(errors, key=lambda error: (isinstance(error, RefusedError), not isinstance(error, StaleError)))
