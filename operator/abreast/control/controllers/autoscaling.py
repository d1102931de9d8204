"""Asks node autoscalers for the nodes that waiting gangs need, since autoscalers ignore gated pods.

It creates a ProvisioningRequest, or else ungated placeholder pods. A request's name is a hash of its gang and its
content, so any leader creates it only once, and the gang's requests with any other name are deleted.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from abreast.api import names
from abreast.api.config import Config
from abreast.api.events import Event
from abreast.api.foreign import Foreign
from abreast.api.objects import Key, Raw, conditions_of, is_true
from abreast.api.pod import Pod
from abreast.api.podgroup import PodGroup
from abreast.api.text import count
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.release.actions import RemoveHelpers
from abreast.control.release.executor import Executor
from abreast.control.release.state import GangState
from abreast.control.runtime.controller import Controller
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import helpers
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError
from abreast.kube.events import Recorder
from abreast.kube.resources import POD_GROUPS, POD_TEMPLATES, PODS, PROVISIONING_REQUESTS, Resource
from abreast.placement.hints import ClusterEvent

_MAX_POD_SETS = 32  # the ProvisioningRequest API's limit
_PLACEHOLDER_CLASS = "abreast-scout"  # a PriorityClass below every other pod's; used if the chart has installed it
_ENDINGS = ("Failed", "BookingExpired", "CapacityRevoked")


class _Request(NamedTuple):
    name: str
    group: PodGroup
    sets: dict[str, tuple[Raw, int]]  # by PodTemplate name: a pod, and how many copies are needed


class AutoscalingController(Controller[Key]):
    """Keeps each gang's request for nodes in step with its plan. It is keyed by gang."""

    pause, polls = 0.5, True

    def __init__(
        self,
        client: Client,
        cache: Cache,
        gang_cache: GangCache,
        executor: Executor,
        recorder: Recorder,
        config: Config,
        has_api: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._executor = client, cache, gang_cache, executor
        self._settings, self._image, self._has_api = config.autoscaling, config.helper_image, has_api
        self._recorder, self._home = recorder, client.credentials.namespace
        gang_cache.drain_after = timedelta(seconds=self._settings.drain_after_seconds)
        self._follow_api()

    def keys_to_reconcile(self, due: list[Key]) -> Iterable[Key]:
        self._follow_api()
        return {*self._gang_cache.asking, *self._cache.gangs.autoscaler_placeholders(), *self._stored()}

    def _follow_api(self) -> None:
        """Chooses between ProvisioningRequests and placeholder pods, as that API may come and go at any time."""
        self._by_request = self._settings.provisioning_requests and self._has_api()
        most = self._settings.max_requests if self._by_request or self._settings.placeholders else 0
        if most != self._gang_cache.most_requests:
            self._gang_cache.most_requests = most
            self._cache.note(ClusterEvent.ALL)

    def _stored(self) -> dict[Key, list[tuple[Resource, Store[Foreign], Foreign]]]:
        found: dict[Key, list[tuple[Resource, Store[Foreign], Foreign]]] = {}
        for kind, store in (
            (PROVISIONING_REQUESTS, self._cache.provisioning_requests),
            (POD_TEMPLATES, self._cache.pod_templates),
        ):
            for each in store.records.values():
                gang = Key.parse(each.annotations.get(names.HOLDS_FOR_ANNOTATION, ""))
                if gang.name and not each.terminating:
                    found.setdefault(gang, []).append((kind, store, each))
        return found

    def reconcile(self, gang: Key, now: datetime) -> Step | None:
        state = self._gang_cache.states.get(gang)
        if gang in self._cache.groups.records and (state is None or not state.planned):
            return None
        request = self._request(state) if state and state.placement.wanted else None
        wanted = {request.name, *request.sets} if request and self._by_request else set()
        for kind, store, each in self._stored().get(gang, ()):
            is_request = kind == PROVISIONING_REQUESTS
            if each.name not in wanted or (request and is_request and self._is_spent(request, each, now)):
                return partial(self._delete, kind, store, each)
        placeholders = _autoscaler_placeholders(request) if request and not self._by_request else {}
        existing: list[Pod] = self._cache.gangs.autoscaler_placeholders().get(gang, [])
        if extra := [pod for pod in existing if pod.name not in placeholders or pod.finished]:
            return partial(self._executor.execute, RemoveHelpers(extra))
        if request is None:
            return None
        if self._by_request and Key(self._home, request.name) not in self._cache.provisioning_requests.records:
            return partial(self._ask, request, partial(self._create_request, request))
        if missing := {name: placeholders[name] for name in placeholders.keys() - {pod.name for pod in existing}}:
            return partial(self._ask, request, partial(self._create_placeholders, missing))
        return None

    def _request(self, state: GangState) -> _Request:
        group = replace(state.assessment.gang.group, spec=state.assessment.gang.spec)
        selector = {
            k: v for _, spec in self._cache.queue_tree.lineage(group.spec.queue) for k, v in spec.node_selector.items()
        }
        pods: Counter[str] = Counter()
        for shape, number in state.placement.wanted:
            pod = helpers.autoscaler_placeholder(Key(self._home, ""), self._image, group, shape, selector)
            pods[json.dumps(pod)] += number
        sets = sorted(pods.most_common(_MAX_POD_SETS if self._by_request else None))
        name = f"abreast-{hashlib.sha256(repr(sets).encode()).hexdigest()[:12]}"
        return _Request(name, group, {f"{name}-{n}": (json.loads(pod), size) for n, (pod, size) in enumerate(sets)})

    def _is_spent(self, request: _Request, stored: Foreign, now: datetime) -> bool:
        """Whether the ProvisioningRequest failed or expired long enough ago to be deleted and made again."""
        conditions = conditions_of({"status": stored.status})
        for ending in (conditions[each] for each in _ENDINGS if is_true(conditions, each)):
            message = f"the ProvisioningRequest {stored.key} is {ending['type']}: {ending.get('message', '')}"
            self._warn(request, message)
            since = (
                datetime.fromisoformat(ending["lastTransitionTime"])
                if "lastTransitionTime" in ending
                else stored.created
            )
            return (now - since).total_seconds() >= self._settings.retry_seconds
        return False

    async def _ask(self, request: _Request, create: Step) -> None:
        try:
            await create()
        except RefusedError as error:
            self._warn(request, f"no autoscaler could be asked: {error}")
            raise
        members = count(sum(size for _, size in request.sets.values()), "member")
        how = "a ProvisioningRequest" if self._by_request else "placeholder pods"
        event = Event("NodesRequested", f"asked for nodes for {members}, by {how} in {self._home}")
        self._recorder.post(POD_GROUPS, request.group, event, once=True)

    async def _create_request(self, request: _Request) -> None:
        def meta(name: str) -> Raw:
            annotations = {names.HOLDS_FOR_ANNOTATION: str(request.group.key)}
            return {
                "namespace": self._home,
                "name": name,
                "labels": {names.HELPER_LABEL: helpers.AUTOSCALER_PLACEHOLDER},
                "annotations": annotations,
            }

        for name, (pod, _) in request.sets.items():
            if Key(self._home, name) not in self._cache.pod_templates.records:
                template = {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}
                body = {"metadata": meta(name), "template": template}
                self._cache.pod_templates.put(await self._client.create(POD_TEMPLATES, body))
        spec = {
            "provisioningClassName": self._settings.provisioning_class_name,
            "parameters": self._settings.parameters,
            "podSets": [{"podTemplateRef": {"name": name}, "count": size} for name, (_, size) in request.sets.items()],
        }
        created = await self._client.create(PROVISIONING_REQUESTS, {"metadata": meta(request.name), "spec": spec})
        self._cache.provisioning_requests.put(created)

    async def _create_placeholders(self, pods: dict[str, Raw]) -> None:
        lowly = (
            {"priorityClassName": _PLACEHOLDER_CLASS}
            if Key("", _PLACEHOLDER_CLASS) in self._cache.priority_classes.records
            else {}
        )

        async def create(name: str) -> None:
            body = {"metadata": pods[name]["metadata"] | {"name": name}, "spec": pods[name]["spec"] | lowly}
            self._cache.pods.put(await self._client.create(PODS, body))

        await for_each(pods, create)

    async def _delete(self, kind: Resource, store: Store[Foreign], stored: Foreign) -> None:
        await self._client.delete(kind, stored, any_version=True)
        store.remove(stored)

    def _warn(self, request: _Request, message: str) -> None:
        self._recorder.post(POD_GROUPS, request.group, Event("NodesNotProvided", message, warning=True), once=True)


def _autoscaler_placeholders(request: _Request) -> dict[str, Raw]:
    return {f"{name}-{number}": pod for name, (pod, size) in request.sets.items() for number in range(size)}
