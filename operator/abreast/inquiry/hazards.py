"""The `abreast doctor` checks for things outside the installation that can still keep gangs from running well."""

from collections.abc import Callable, Coroutine

from abreast.api.config import Config
from abreast.api.devices import parse_device_class
from abreast.api.grouping import is_ours
from abreast.api.objects import Key, Raw, Record, conditions_of, identity
from abreast.api.pod import Member, parse_pod
from abreast.api.policy import overlapping, parse_budget
from abreast.api.text import first_few
from abreast.inquiry.finding import Finding
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.errors import StaleError
from abreast.kube.resources import Resource
from abreast.placement.devices.pools import selector_of
from abreast.workloads.registry import Registry

_KUEUE = "kueue.x-k8s.io/managed"  # the name of both Kueue's label and its finalizer


class Hazards:
    def __init__(self, client: Client, config: Config) -> None:
        self._client, self._config = client, config

    def checks(self) -> dict[str, Callable[[], Coroutine[None, None, Finding]]]:
        return {
            "autoscalers": self._autoscalers,
            "devices": self._devices,
            "queues": self._queues,
            "Jobs": self._workloads,
            "budgets": self._budgets,
            "finalizers": self._finalizers,
        }

    async def _autoscalers(self) -> Finding:
        if self._config.autoscaling.protect_held_nodes:
            return Finding("ok", "they are kept from removing held nodes")
        signs = [
            (kinds.CRDS, Key("", "nodepools.karpenter.sh")),
            (kinds.CONFIG_MAPS, Key("kube-system", "cluster-autoscaler-status")),
        ]
        if any([await self._client.find(*sign) for sign in signs]):
            detail = "an autoscaler may remove the nodes that a gang waits for"
            return Finding("warning", detail, "set autoscaling.protectHeldNodes to true")
        return Finding("ok", "none is in sight")

    async def _queues(self) -> Finding:
        for kind in (kinds.FLAVORS, kinds.QUEUES):
            for raw in await self._list(kind):
                valid = conditions_of(raw).get("Valid", {})
                if valid.get("status") == "False":
                    detail = f"the {kind.kind} {raw['metadata']['name']}: {valid.get('message')}"
                    return Finding("warning", detail, "mend it; kubectl get gangflavors,gangqueues shows any others")
        return Finding("ok", "no Queue or Flavor reports a mistake")

    async def _devices(self) -> Finding:
        for each in map(parse_device_class, await self._list(kinds.DEVICE_CLASSES)):
            if objection := next(filter(None, (selector_of(text).objection for text in each.selectors)), None):
                detail = f"Abreast can't evaluate a selector of the DeviceClass {each.name}, since {objection}"
                return Finding(
                    "warning",
                    detail,
                    "keep to the CEL that docs/devices.md lists, or a gang that claims such devices may half start",
                )
        return Finding("ok", "Abreast can read every DeviceClass")

    async def _workloads(self) -> Finding:
        ours = [
            kind.parse(raw)
            for kind in Registry().watched
            if kind.can_suspend and kind.owns_pods
            for raw in await self._list(kind.resource)
            if any(map(_asks_for_abreast, kind.pod_templates(raw)))
        ]
        if hazards := {str(each.key): each.stop_hazard for each in ours if each.stop_hazard and not each.outcome}:
            return Finding("warning", f"a stop would fail {first_few(list(hazards))}", next(iter(hazards.values())))
        return Finding("ok", "a stop would fail none of them")

    async def _budgets(self) -> Finding:
        budgets = list(map(parse_budget, await self._list(kinds.BUDGETS)))
        for namespace in sorted({each.namespace for each in budgets}):
            theirs = [each for each in budgets if each.namespace == namespace]
            for pod in map(parse_pod, await self._list(kinds.PODS, namespace) if len(theirs) > 1 else ()):
                if isinstance(pod, Member) and (names := overlapping(theirs, pod)):
                    detail = (
                        f"{pod.key} can't be evicted, since it is under the PodDisruptionBudgets {first_few(names)}"
                    )
                    return Finding("warning", detail, "let each pod match only one of them")
        return Finding("ok", "no member is under two PodDisruptionBudgets")

    async def _finalizers(self) -> Finding:
        labelled = await self._list(kinds.PODS, labelSelector=_KUEUE) if "kueue" in self._config.adapters else []
        if pods := [
            str(Record(**identity(raw)).key) for raw in labelled if _KUEUE in raw["metadata"].get("finalizers", ())
        ]:
            patch = f'{{"metadata": {{"$deleteFromPrimitiveList/finalizers": ["{_KUEUE}"]}}}}'
            detail = f"without Kueue, its finalizer keeps these pods from ever being deleted: {first_few(pods)}"
            return Finding("warning", detail, f"for each, run `kubectl patch pod NAME -n NAMESPACE -p '{patch}'`")
        return Finding("ok", "no other scheduler has left one on a pod")

    async def _list(self, kind: Resource, namespace: str = "", **query: str) -> list[Raw]:
        try:
            return [raw async for raw in self._client.items(kind, namespace, **query)]
        except StaleError:  # the cluster does not serve the kind
            return []


def _asks_for_abreast(template: Raw) -> bool:
    return is_ours(template.get("metadata", {}).get("labels") or {}, template["spec"])
