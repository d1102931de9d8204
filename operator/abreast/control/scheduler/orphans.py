"""Pods that can't be handled as members: their group is missing or malformed, or they came ungated."""

from datetime import datetime, timedelta
from functools import partial

from abreast.api import names
from abreast.api.events import Event
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.queue import DEFAULT_QUEUE
from abreast.cluster.cache import Cache
from abreast.control.release.binder import Binder
from abreast.control.release.executor import Executor
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.gang.declaration import declaration_error, implicit_group, named_queue, queue_of
from abreast.gang.membership import Gang, is_live
from abreast.gang.messages import rejection
from abreast.gang.spelling import did_you_mean
from abreast.kube.errors import RefusedError
from abreast.kube.resources import POD_GROUPS, PODS

# A group that is applied together with its pods may reach us just after them.
_GRACE = timedelta(seconds=2)


class OrphanController:
    def __init__(self, cache: Cache, executor: Executor, binder: Binder, queue: WorkQueue[Key]) -> None:
        self._cache, self._executor, self._binder, self._queue = cache, executor, binder, queue

    def warn_of_mistakes(self, gang: Gang) -> None:
        self._warn_of_missing_gates(gang.ungated)
        if why := self._class_ignored(gang):
            self._warn_gang(gang, "PriorityClassIgnored", f"its pods' priority counts, since {why}")
        if gang.rejected:
            self._warn_gang(gang, "MemberRejected", rejection(gang.rejected[-1]))
        for why in filter(None, (each.stop_hazard for each in gang.workloads)):
            self._warn_gang(gang, "StopWouldFailJob", why)
        if why := _queue_label_ignored(gang):
            self._warn_gang(gang, "KeyIgnored", why)
        if not gang.group.made_for_minimum:
            return
        for pod in gang.members:
            if error := declaration_error(None, pod.declared_minimum):
                self._warn(pod, "InvalidMember", error)
        for why in filter(None, (owner.sequential for owner in gang.workloads)):
            self._warn_gang(gang, "SequentialWorkload", f"its pods can't all start together: {why}")

    def _class_ignored(self, gang: Gang) -> str | None:
        name, queue = gang.spec.priority_class_name, self._cache.queue_tree.specs.get(gang.spec.queue)
        if not name or queue is None:
            return None
        if name not in (listed := queue.priority_class_names):
            return f"the queue {gang.spec.queue} does not list {name} in priorityClassNames{did_you_mean(name, listed)}"
        return None if Key("", name) in self._cache.priority_classes.records else f"there is no PriorityClass {name}"

    def next(self, key: Key, now: datetime) -> Step | None:
        """For a key that has no usable PodGroup."""
        if step := self._binder.settle(key, {}):
            return step
        pods = self._cache.gangs.pods_of(key)
        if held := [pod for pod in pods if pod.gated and pod.nominated]:
            return partial(self._executor.hold, held, {})
        if placeholders := self._cache.gangs.placeholders_of(key):
            return partial(self._executor.remove_helpers, placeholders)
        if jobs := self._cache.gangs.workloads_suspended_for(key):
            return partial(self._executor.patch_workloads, [(each, each.resume()) for each in jobs])

        members = [pod for pod in pods if is_live(pod, self._cache.owners)]
        self._warn_of_missing_gates([pod for pod in members if not pod.gated and not pod.pin])
        if malformed := self._cache.groups.malformed.get(key):
            group, error = malformed
            self._executor.recorder.post(POD_GROUPS, group, Event("InvalidPodGroup", error, warning=True), once=True)
            for pod in members:
                self._warn(pod, "InvalidPodGroup", f"its PodGroup {key.name} is malformed: {error}")
        elif body := implicit_group(key, members, self._cache.owners, self._queue_of(key, members)):
            return partial(self._create_group, body, members)
        else:
            for pod in (pod for pod in members if pod.gated):
                if now < pod.created + _GRACE:
                    self._queue.add_after(key, (pod.created + _GRACE - now).total_seconds())
                else:
                    self._warn(pod, *_why_it_waits(pod))
        return None

    def _queue_of(self, key: Key, members: list[Member]) -> str | None:
        queue = queue_of(members, self._cache.queue_tree.specs, self._cache.occupancy.namespaces.get(key.namespace, {}))
        if (named := named_queue(members)) and named != queue:
            message = f"Abreast has no Queue {named}, so the gang uses {queue or DEFAULT_QUEUE}"
            self._warn(members[0], "FieldIgnored", message)
        return queue

    async def _create_group(self, body: dict[str, object], members: list[Member]) -> None:
        try:
            await self._executor.create_group(body)
        except RefusedError as error:
            for pod in members:
                self._warn(pod, "PodGroupMissing", f"its PodGroup could not be created: {error}")
            raise

    def _warn_of_missing_gates(self, pods: list[Member]) -> None:
        for pod in pods:
            self._warn(
                pod,
                "NotGated",
                f"created without the scheduling gate {names.GATE}, so it may start without its gang; "
                "install the webhook, or put the gate in the pod's template",
            )

    def _warn_gang(self, gang: Gang, reason: str, message: str) -> None:
        self._executor.recorder.post(POD_GROUPS, gang.group, Event(reason, message, warning=True), once=True)

    def _warn(self, pod: Member, reason: str, message: str) -> None:
        self._executor.recorder.post(PODS, pod, Event(reason, message, warning=True), once=True)


def _queue_label_ignored(gang: Gang) -> str | None:
    follows_label = gang.group.made_for_minimum and not gang.group.status.reservation
    if follows_label or not gang.members or gang.members[0].declared_spec:
        return None
    if (named := named_queue(gang.members)) in (None, gang.spec.queue):
        return None
    keeps = f"the gang keeps the queue {gang.spec.queue} while it has room"
    why = keeps if gang.group.made_for_minimum else f"its PodGroup has spec.queue: {gang.spec.queue}"
    return f"Abreast ignores the label {names.QUEUE_LABEL}: {named} on its pods, since {why}"


def _why_it_waits(pod: Member) -> tuple[str, str]:
    if names.GROUP_LABEL not in pod.labels and not pod.group:
        return "InvalidMember", f"it has the gate {names.GATE} but no label {names.GROUP_LABEL}"
    if error := declaration_error(pod.group, pod.declared_minimum):
        return "InvalidMember", error
    return "PodGroupMissing", (
        f"waiting for the PodGroup {pod.group}, which does not exist in {pod.namespace}; "
        f"create it, or give the pods the annotation {names.MIN_MEMBER_ANNOTATION}"
    )
