"""Makes the API calls that `actions` describes. No other code in the cycle writes to a gang, member or workload.

Each response goes straight into the cache, so the next turn of the cycle sees the write before the watch delivers it.
"""

import contextlib
import logging
import uuid
from collections.abc import Mapping, Sequence
from typing import assert_never

import orjson

from abreast import clock, metrics
from abreast.api.config import Config
from abreast.api.events import Event
from abreast.api.grant import Grant
from abreast.api.objects import Key, Raw, Record, identity
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Attempt, Cause, PodGroup, PodGroupStatus
from abreast.api.quantity import covers
from abreast.api.requests import effective_request
from abreast.api.selectors import Selector
from abreast.api.slot import Slot
from abreast.api.text import one_line
from abreast.cluster.cache import Cache
from abreast.control.release import actions
from abreast.control.release.binder import Binder
from abreast.control.release.claim_writes import ClaimWriter
from abreast.control.release.spans import Trace
from abreast.gang import helpers, patches
from abreast.gang.status import events
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError
from abreast.kube.events import Recorder
from abreast.kube.resources import POD_GROUPS, PODS
from abreast.workloads import handover
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.workload import Patch, Workload

logger = logging.getLogger(__name__)


class Executor:
    def __init__(self, client: Client, cache: Cache, recorder: Recorder, binder: Binder, config: Config) -> None:
        self._client, self._cache, self._recorder, self._helper_image = client, cache, recorder, config.helper_image
        self._gates_templates = config.gates_templates
        self.binder, self._claims = binder, ClaimWriter(client, cache)
        self.dropped_fields: set[str] = set()  # of the status or its attempt, by a CRD that is older than the operator

    async def execute(self, action: actions.Write, trace: Trace | None = None) -> None:
        """Makes the write. `trace` records how long the hold, release and bind steps take."""
        trace = trace or Trace()
        match action:
            case actions.WriteStatus(group, status):
                await self._write_status(group, status)
            case actions.CreateGroup(body):
                self._cache.groups.put(await self._client.create(POD_GROUPS, body))
            case actions.PatchGroup(group, patch):
                self._cache.groups.update(await self._client.patch(POD_GROUPS, group, patch))
            case actions.DeleteGroup(group):
                await self._client.delete(POD_GROUPS, group)
                self._cache.groups.remove(group)
            case actions.AdoptWorkload():
                await self._adopt(action)
            case actions.Touch(pods):
                await self._touch(pods)
            case actions.Hold(members, nodes):
                with trace.phase("hold"):
                    await for_each(members, lambda pod: self._patch_pod(pod, patches.hold(nodes[pod.uid]), "status"))
            case actions.LiftHolds(members):
                await for_each(members, lambda pod: self._patch_pod(pod, patches.hold(None), "status"))
            case actions.ReplacePlaceholders(gang, slots, members, old):
                await self._replace_placeholders(gang, slots, members, old)
            case actions.RemoveHelpers(pods):
                await self._remove_helpers(pods)
            case actions.AllocateClaims(claims):
                with trace.phase("allocate"):
                    await for_each(claims, self._claims.allocate)
            case actions.FreeClaims(claims):
                await for_each(claims, self._claims.free)
            case actions.ReadClaims(keys):
                await for_each(keys, self._claims.read)
            case actions.Release(members, nodes, grant, bounds):
                with trace.phase("release"):
                    await self._release(members, nodes, grant, bounds)
            case actions.Bind():
                await self.binder.bind(action, trace)
            case actions.EndBindings(gang, bindings):
                await self.binder.finish(gang, bindings, Trace())
            case actions.UpdateGrants(grants):
                await for_each(grants, lambda each: self._patch_pod(each[0], patches.regrant(each[1])))
            case actions.Repair(group, members):
                await self._repair(group, members)
            case actions.MarkDisrupted(members, why):
                await for_each(members, lambda pod: self._mark_disrupted(pod, why))
            case actions.ShortenGrace(members, seconds):
                await for_each(members, lambda pod: self._delete(pod, seconds))
            case actions.PatchWorkloads(changes):
                await self._patch_workloads(changes)
            case actions.Untrack(members):
                await for_each(members, lambda pod: self._patch_pod(pod, patches.stop_tracking(pod)))
            case actions.Evict(pods, why):
                await for_each(pods, lambda pod: self._evict(pod, why))
            case actions.Displace(victims):
                await self._displace(victims)
            case _:
                assert_never(action)

    async def _write_status(self, group: PodGroup, status: PodGroupStatus) -> None:
        written = status.to_raw()
        answer = await self._client.replace_status(POD_GROUPS, group, written)
        self._cache.groups.update(answer)
        dropped = written.keys() - answer["status"].keys()
        if dropped := dropped | (written.get("attempt", {}).keys() - answer["status"].get("attempt", {}).keys()):
            logger.warning("The PodGroup CRD lacks %s in its status; upgrade the CRDs, then restart", min(dropped))
            fields = Attempt.model_fields | PodGroupStatus.model_fields
            self.dropped_fields |= {name for name, each in fields.items() if each.alias in dropped}
        for event in events(group.namespace, group.status, status):
            logger.info("%s: %s: %s", group.key, event.reason, event.message)
            self._recorder.post(POD_GROUPS, group, event)
        if status.preemption != group.status.preemption and (named := self._cache.gangs.with_names(status.preemption)):
            others = [f"{each.namespace}/{each.name}" for each in named.victims if each.namespace != group.namespace]
            if others:  # only the log names both sides
                logger.info("%s: its victims of other tenants are %s", group.key, ", ".join(others))

    async def _touch(self, pods: Sequence[Pod]) -> None:
        async def touch_one(pod: Pod) -> None:
            with contextlib.suppress(RefusedError):  # safe to ignore: a release of this pod would be refused too
                await self._patch_pod(pod, patches.touch(pod))

        await for_each(pods, touch_one)

    async def _replace_placeholders(
        self, gang: Key, slots: Sequence[Slot], members: Sequence[Member], old: Sequence[Pod]
    ) -> None:
        async def add(slot: Slot) -> None:
            key = Key(self._client.credentials.namespace, f"abreast-placeholder-{uuid.uuid4().hex[:12]}")
            body = helpers.placeholder(key, self._helper_image, gang, slot.requests, members)
            created = await self._client.create(PODS, body)
            self._cache.pods.put(created)
            # Otherwise the placeholder would be deleted and recreated forever.
            if not covers(effective_request(created), slot.requests):
                raise RefusedError(422, "an admission policy has lowered the requests of a placeholder pod")
            self._cache.pods.update(await self._client.patch_latest(PODS, key, patches.hold(slot.node), "status"))

        try:
            await for_each(slots, add)
        finally:
            await self._remove_helpers(old)

    async def _remove_helpers(self, pods: Sequence[Pod]) -> None:
        async def remove(pod: Pod) -> None:
            await self._client.delete(PODS, pod, any_version=True, now=True)
            self._cache.pods.remove(pod)

        await for_each(pods, remove)

    async def _release(
        self, pods: Sequence[Member], nodes: Mapping[str, str], grant: Grant, bounds: Mapping[str, Selector]
    ) -> None:
        async def release_one(pod: Member) -> None:
            patch = patches.tolerate(pod, self._cache.tolerations_for(pod, nodes[pod.uid], grant.queue))
            await self._patch_pod(pod, patch + patches.release(pod, nodes[pod.uid], grant, bounds.get(pod.uid, ())))
            metrics.RELEASED.inc()

        await for_each(pods, release_one)

    async def _repair(self, group: PodGroup, pods: Sequence[Member]) -> None:
        async def repair_one(pod: Member) -> None:
            why = one_line(f"{pod.name} can't bind to {pod.pin}, so it is replaced: {pod.unschedulable}")
            # The delete requires the patched resourceVersion, so a pod that was bound meanwhile is not deleted.
            await self._delete(await self._mark_disrupted(pod, Cause(reason="GangRepair", message=why)))
            self._recorder.post(POD_GROUPS, group, Event("Repaired", why, warning=True))

        await for_each(pods, repair_one)

    async def _mark_disrupted(self, pod: Record, why: Cause) -> Record:
        marker = patches.mark_disrupted(why.reason, one_line(why.message), clock.now())
        self._cache.pods.update(marked := await self._client.patch(PODS, pod, marker, "status", strategic=True))
        return Record(**identity(marked))

    async def _delete(self, pod: Record, grace: int | None = None) -> None:
        self._cache.pods.update(await self._client.delete(PODS, pod, grace=grace))

    async def _displace(self, pods: Sequence[tuple[Pod, Cause]]) -> None:
        async def displace_one(victim: tuple[Pod, Cause]) -> None:
            pod, why = victim
            await self._evict(pod, why)
            event = Event(why.reason, f"{pod.name} was evicted: {why.message}", warning=True)
            self._recorder.post(PODS, pod, event, once=True)
            if isinstance(pod, Member) and (theirs := self._cache.groups.records.get(pod.group_key)):
                self._recorder.post(POD_GROUPS, theirs, event, once=True)

        await for_each(pods, displace_one)

    async def _patch_workloads(self, changes: Sequence[tuple[Workload, list[Patch]]]) -> None:
        async def patch_one(change: tuple[Workload, list[Patch]]) -> None:
            self._cache.workloads[self._kind_of(change[0])].update(await patch_workload(self._client, *change))

        await for_each(changes, patch_one)

    async def _adopt(self, action: actions.AdoptWorkload) -> None:
        workload, kind = action.workload, self._kind_of(action.workload)
        store = self._cache.workloads[kind]
        if unlock := workload.unlock():
            return store.update(await patch_workload(self._client, workload, unlock))
        raw, gated = orjson.loads(workload.manifest), self._gates_templates
        if workload is action.outermost:
            handover.adopt(kind, raw, action.gang, gated=gated, resume=action.resume)
        else:
            handover.label_templates(kind, raw, action.gang, action.outermost.kind.name, gated=gated)
        meta = {part: raw["metadata"][part] for part in ("labels", "annotations") if part in raw["metadata"]}
        store.update(await self._client.patch(kind.resource, workload, {"metadata": meta, "spec": raw["spec"]}))
        # Without an error, the same write would be made again at once.
        if (stored := store.by_uid.get(workload.uid)) and not stored.labelled:
            why = f"the labels that Abreast gives its pod templates are dropped; the CRD of {kind.name} must keep them"
            self._recorder.post(kind.resource, workload, Event("InvalidWorkload", why, warning=True), once=True)
            raise RefusedError(422, why)
        return None

    def _kind_of(self, workload: Workload) -> WorkloadKind:
        assert isinstance(workload.kind, WorkloadKind)
        return workload.kind

    async def _evict(self, pod: Pod, why: Cause) -> None:
        """Evicts the pod without using up one of its workload's retries, and with `why` in its DisruptionTarget."""
        # Check first, since a pod that can't be evicted must keep its tracking finalizer.
        await self._client.evict(pod, dry_run=True)
        target: Record = pod
        if isinstance(pod, Member) and pod.job_tracked_at is not None:
            untracked = await self._client.patch(PODS, pod, patches.stop_tracking(pod))
            self._cache.pods.update(untracked)
            target = Record(**identity(untracked))
        target = await self._mark_disrupted(target, why)
        # The Eviction API overwrites the reason, so it is used only where it has a disruption budget to charge.
        if any(each.covers(pod) for each in self._cache.budgets.records.values()):
            await self._client.evict(target)
        else:
            await self._delete(target)

    async def _patch_pod(self, pod: Pod, patch: Raw | list[Raw], sub: str = "") -> None:
        self._cache.pods.update(await self._client.patch(PODS, pod, patch, sub))


async def patch_workload(client: Client, workload: Workload, changes: Sequence[Patch]) -> Raw:
    """Applies the patches in order, each conditional on the resourceVersion that the previous one produced."""
    target: Record = workload
    for patch in changes:
        answer = await client.patch(workload.kind.resource, target, patch.body, patch.subresource)
        target = Record(**identity(answer))
    return answer
