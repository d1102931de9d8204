"""Handles the pods and workloads whose PodGroup is missing or malformed.

It creates the PodGroup if a workload or the pods declare a size, and otherwise posts events that say why they wait. It
also cleans up after a deleted PodGroup.
"""

from datetime import datetime, timedelta
from functools import partial

from abreast.api import names
from abreast.api.events import Event
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.queue import DEFAULT_QUEUE
from abreast.api.stated_spec import declaration_error
from abreast.cluster.cache import Cache
from abreast.control.release.actions import CreateGroup, LiftHolds, PatchWorkloads, RemoveHelpers, Write
from abreast.control.release.claims import free_unwanted
from abreast.control.release.executor import Executor
from abreast.control.release.next_action import adopt_workload, end_bindings
from abreast.control.release.view import View
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.control.scheduler.warnings import missing_gates
from abreast.gang.declaration import implicit_group, named_queue, queue_of
from abreast.gang.membership import is_live
from abreast.kube.errors import ApiError, RefusedError
from abreast.kube.events import Recorder
from abreast.kube.resources import POD_GROUPS, PODS
from abreast.placement.demand import Placement
from abreast.workloads.workload import Workload

# Wait this long before warning, since a PodGroup that is applied with its pods may be seen just after them.
_GRACE = timedelta(seconds=2)
_CHILD_GRACE = timedelta(seconds=10)


class OrphanController:
    """Runs from the cycle's work queue and not its own, since a gang may gain or lose its PodGroup at any time."""

    def __init__(self, cache: Cache, executor: Executor, recorder: Recorder, queue: WorkQueue[Key]) -> None:
        self._cache, self._executor, self._recorder, self._queue = cache, executor, recorder, queue

    def reconcile(self, key: Key, view: View, now: datetime) -> Step | None:
        """Returns the next write, if any, for a gang that has no usable PodGroup."""
        pods = self._cache.gangs.pods_of(key)
        workload = self._cache.gangs.workloads.of(key, pods)
        # A Job gets its PodGroup first, since it may then be resumed in the write that adopts it.
        adoption, is_job = adopt_workload(workload, view), workload and workload.kind.owns_pods
        if action := _give_back(key, view) or (None if is_job else adoption):
            return partial(self._executor.execute, action)

        members = [pod for pod in pods if is_live(pod, self._cache.owners)]
        if workload and (workload.outcome or not (members or workload.queued)):
            return None
        for pod, event in missing_gates(pod for pod in members if not pod.gated and not pod.pin):
            self._recorder.post(PODS, pod, event, once=True)
        if malformed := self._cache.groups.malformed.get(key):
            group, error = malformed
            self._recorder.post(POD_GROUPS, group, Event("InvalidPodGroup", error, warning=True), once=True)
            for pod in members:
                self._warn(pod, "InvalidPodGroup", f"its PodGroup {key.name} is malformed: {error}")
        elif body := implicit_group(key, members, self._cache.owners, self._queue_of(key, members, workload), workload):
            return partial(self._create_group, body, members, workload, adoption)
        elif workload:
            self._explain(key, workload, now)
        else:
            for pod in (pod for pod in members if pod.gated):
                if now < pod.created + _GRACE:
                    self._queue.add_after(key, (pod.created + _GRACE - now).total_seconds())
                else:
                    self._warn(pod, *_why_it_waits(pod, self._cache.owners.get(pod.controller or "")))
        return partial(self._executor.execute, adoption) if adoption else None

    def _explain(self, key: Key, workload: Workload, now: datetime) -> None:
        if workload.kind.description.child and not workload.problem and now < workload.created + _CHILD_GRACE:
            self._queue.add_after(key, (workload.created + _CHILD_GRACE - now).total_seconds())
        else:
            self._warn_workload(workload, workload.why_no_gang)

    def _warn_workload(self, workload: Workload, message: str) -> None:
        self._recorder.post(
            workload.kind.resource, workload, Event("InvalidWorkload", message, warning=True), once=True
        )

    def _queue_of(self, key: Key, members: list[Member], workload: Workload | None) -> str | None:
        known = self._cache.queue_names(key.namespace)
        queue, named = queue_of(members, known, workload), named_queue(members)
        if not workload and named and named != queue and named not in known.aliases:
            message = f"Abreast has no Queue {named}, so the gang uses {queue or DEFAULT_QUEUE}"
            self._warn(members[0], "FieldIgnored", message)
        return queue

    async def _create_group(
        self, body: dict[str, object], members: list[Member], workload: Workload | None, adoption: Write | None
    ) -> None:
        try:
            await self._executor.execute(CreateGroup(body))
        except ApiError as error:
            if isinstance(error, RefusedError):
                for pod in members:
                    self._warn(pod, "PodGroupMissing", f"its PodGroup could not be created: {error}")
                if workload:
                    self._warn_workload(workload, f"its PodGroup could not be created: {error}")
            if adoption:  # or its pods would have no gate, should its user resume it
                await self._executor.execute(adoption)
            raise

    def _warn(self, pod: Member, reason: str, message: str) -> None:
        self._recorder.post(PODS, pod, Event(reason, message, warning=True), once=True)


def _give_back(key: Key, view: View) -> Write | None:
    """Returns the next write that undoes a deleted PodGroup's bindings in progress, nominations and suspensions."""
    gangs = view.cache.gangs
    if ended := end_bindings(key, {}, view):
        return ended
    if held := [pod for pod in gangs.pods_of(key) if pod.gated and pod.nominated]:
        return LiftHolds(held)
    if claims := free_unwanted(gangs.pods_of(key), Placement(), view):
        return claims
    if placeholders := gangs.placeholders_of(key):
        return RemoveHelpers(placeholders)
    suspended = [each for each in gangs.workloads_suspended_for(key) if not each.queued]
    return PatchWorkloads([(each, each.resume()) for each in suspended]) if suspended else None


def _why_it_waits(pod: Member, owner: Workload | None) -> tuple[str, str]:
    if owner and owner.problem:
        return "InvalidMember", f"on its {owner.kind.name}, {owner.problem}"
    if names.GROUP_LABEL not in pod.labels and not pod.group:
        return "InvalidMember", f"it has the gate {names.GATE} but no label {names.GROUP_LABEL}"
    if error := pod.spec_error or declaration_error(pod.group, pod.declared_minimum):
        return "InvalidMember", error
    return "PodGroupMissing", (
        f"waiting for the PodGroup {pod.group}, which does not exist in {pod.namespace}; "
        f"create it, or give the pods the annotation {names.MIN_MEMBER_ANNOTATION}"
    )
