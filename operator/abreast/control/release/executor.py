"""Every write that the leader makes to gangs, members and Jobs.

Each answer goes straight into the cache, so the next cycle sees our own writes before the watch does.
"""

import contextlib
import logging
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from abreast import metrics
from abreast.api.events import Event
from abreast.api.grant import Grant
from abreast.api.objects import Key, Raw, Record, identity
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause, PodGroup, PodGroupStatus
from abreast.api.quantity import covers
from abreast.api.requests import effective_request
from abreast.api.selectors import Selector
from abreast.api.slot import Slot
from abreast.api.text import one_line
from abreast.cluster.cache import Cache
from abreast.gang import helpers, patches
from abreast.gang.status import events
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError
from abreast.kube.events import Recorder
from abreast.kube.resources import POD_GROUPS, PODS
from abreast.workloads.kind import Patch, Workload

logger = logging.getLogger(__name__)


class Executor:
    def __init__(self, client: Client, cache: Cache, recorder: Recorder, helper_image: str) -> None:
        self._helper_image = helper_image
        self._client, self._cache, self.recorder = client, cache, recorder

    async def status(self, group: PodGroup, status: PodGroupStatus) -> None:
        self._cache.groups.update(await self._client.replace_status(POD_GROUPS, group, status.to_raw()))
        for event in events(group.status, status):
            logger.info("%s: %s: %s", group.key, event.reason, event.message)
            self.recorder.post(POD_GROUPS, group, event)

    async def create_group(self, body: Raw) -> None:
        self._cache.groups.put(await self._client.create(POD_GROUPS, body))

    async def patch_group(self, group: PodGroup, patch: list[Raw]) -> None:
        self._cache.groups.update(await self._client.patch(POD_GROUPS, group, patch))

    async def hold(self, pods: Sequence[Member], nodes: Mapping[str, str]) -> None:
        """Lifts the hold of a pod that is not in `nodes`, which also fails a release still in flight."""
        await for_each(pods, lambda pod: self._patch_pod(pod, patches.hold(nodes.get(pod.uid)), "status"))

    async def touch(self, pods: Sequence[Pod]) -> None:
        async def touch_one(pod: Pod) -> None:
            with contextlib.suppress(RefusedError):  # then its release is refused too
                await self._patch_pod(pod, patches.touch(pod))

        await for_each(pods, touch_one)

    async def placeholders(
        self, gang: Key, slots: Sequence[Slot], members: Sequence[Member], old: Sequence[Pod]
    ) -> None:
        """Holds each of `slots` with a new placeholder, and then removes the `old` ones."""

        async def add(slot: Slot) -> None:
            key = Key(self._client.credentials.namespace, f"abreast-placeholder-{uuid.uuid4().hex[:12]}")
            body = helpers.placeholder(key, self._helper_image, gang, slot.requests, members)
            created = await self._client.create(PODS, body)
            self._cache.pods.put(created)
            if not covers(effective_request(created), slot.requests):  # it would be made again for ever
                raise RefusedError(422, "an admission policy has lowered the requests of a placeholder pod")
            self._cache.pods.update(await self._client.patch_latest(PODS, key, patches.hold(slot.node), "status"))

        try:
            await for_each(slots, add)
        finally:
            await self.remove_helpers(old)

    async def remove_helpers(self, pods: Sequence[Pod]) -> None:
        async def remove(pod: Pod) -> None:
            await self._client.delete(PODS, pod, any_version=True, now=True)
            self._cache.pods.remove(pod)

        await for_each(pods, remove)

    async def release(
        self, pods: Sequence[Member], nodes: Mapping[str, str], terms: Grant, bounds: Mapping[str, Selector]
    ) -> None:
        """`bounds` has the nodes that each member without a pin may go to."""

        async def release_one(pod: Member) -> None:
            await self._patch_pod(pod, patches.release(pod, nodes[pod.uid], terms, bounds.get(pod.uid, ())))
            metrics.RELEASED.inc()

        await for_each(pods, release_one)

    async def regrant(self, pods: Sequence[tuple[Member, Grant]]) -> None:
        await for_each(pods, lambda each: self._patch_pod(each[0], patches.regrant(each[1])))

    async def repair(self, group: PodGroup, pods: Sequence[Member]) -> None:
        async def repair_one(pod: Member) -> None:
            why = one_line(f"{pod.name} can't bind to {pod.pin}, so it is replaced: {pod.unschedulable}")
            marker = patches.mark_disrupted("GangRepair", why, datetime.now(UTC))
            marked = await self._client.patch(PODS, pod, marker, "status", strategic=True)
            # Guarded by the new version, so a pod that was bound meanwhile stays.
            self._cache.pods.update(await self._client.delete(PODS, Record(**identity(marked))))
            self.recorder.post(POD_GROUPS, group, Event("Repaired", why, warning=True))

        await for_each(pods, repair_one)

    async def mark_disrupted(self, pods: Sequence[Member], why: str) -> None:
        marker = patches.mark_disrupted("GangStop", one_line(why), datetime.now(UTC))

        async def mark(pod: Member) -> None:
            self._cache.pods.update(await self._client.patch(PODS, pod, marker, "status", strategic=True))

        await for_each(pods, mark)

    async def evict(self, pods: Sequence[Pod]) -> None:
        await for_each(pods, self._evict)

    async def displace(self, pods: Sequence[tuple[Pod, Cause]]) -> None:
        """Evicts single pods, and tells them and their gangs why."""

        async def displace_one(victim: tuple[Pod, Cause]) -> None:
            pod, why = victim
            await self._evict(pod)
            event = Event(why.reason, f"{pod.name} was evicted: {why.message}", warning=True)
            self.recorder.post(PODS, pod, event, once=True)
            if isinstance(pod, Member) and (theirs := self._cache.groups.records.get(pod.group_key)):
                self.recorder.post(POD_GROUPS, theirs, event, once=True)

        await for_each(pods, displace_one)

    async def patch_workloads(self, changes: Sequence[tuple[Workload, list[Patch]]]) -> None:
        async def patch_one(change: tuple[Workload, list[Patch]]) -> None:
            self._cache.workloads[change[0].kind].update(await patch_workload(self._client, *change))

        await for_each(changes, patch_one)

    async def _evict(self, pod: Pod) -> None:
        """At no cost to its Job's retries."""
        target: Record = pod
        if isinstance(pod, Member) and pod.job_tracked_at is not None:
            await self._client.evict(pod, dry_run=True)  # a pod that stays must stay counted
            untracked = await self._client.patch(PODS, pod, patches.stop_tracking(pod))
            self._cache.pods.update(untracked)
            target = Record(**identity(untracked))
        await self._client.evict(target)

    async def _patch_pod(self, pod: Pod, patch: Raw | list[Raw], sub: str = "") -> None:
        self._cache.pods.update(await self._client.patch(PODS, pod, patch, sub))


async def patch_workload(client: Client, workload: Workload, changes: Sequence[Patch]) -> Raw:
    """Each patch is guarded by the version that the one before it left."""
    target: Record = workload
    for patch in changes:
        answer = await client.patch(workload.kind.resource, target, patch.body, patch.subresource)
        target = Record(**identity(answer))
    return answer
