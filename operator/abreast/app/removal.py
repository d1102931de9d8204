"""Uninstalls Abreast from a cluster. Every step is idempotent, so an interrupted removal can simply be run again."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from abreast.api import names, run_times
from abreast.api.node import parse_node
from abreast.api.node_health import NodeRecord
from abreast.api.objects import Key, Raw, Record, containers_of, controller_of, identity, owner_uids
from abreast.api.pod import Member, parse_pod
from abreast.api.text import count
from abreast.app.sources import IN_OUR_NAMESPACE
from abreast.control.controllers.reclaimed import show_offer
from abreast.control.release.executor import patch_workload
from abreast.gang import patches
from abreast.gang.attempt import GIVING_UP
from abreast.kube import resources as kinds
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, SetupError, StaleError
from abreast.kube.lease import Lease
from abreast.kube.resources import Resource
from abreast.workloads import handover
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.registry import Registry
from abreast.workloads.workload import Patch, Workload

_NAME = "abreast"
_PATIENCE = 60
_ADMISSION = (
    *(
        (kind, name)
        for kind in (kinds.VALIDATING_BINDINGS, kinds.VALIDATING_POLICIES)
        for name in ("abreast-members", "abreast-queued", "abreast-new-pods", "abreast-user", "abreast-questions")
    ),
    *((kind, _NAME) for kind in (*kinds.MUTATING_BINDINGS, *kinds.MUTATING_POLICIES, kinds.WEBHOOKS)),
)


class _Chore(NamedTuple):
    """One clean-up step: its description for the user, and the writes that carry it out."""

    what: str  # the description, with {} for the number of objects
    noun: str
    writes: list[Callable[[], Awaitable[object]]]
    details: Sequence[str] = ()

    def __str__(self) -> str:
        return self.what.format(count(len(self.writes), self.noun))


class Removal:
    def __init__(self, client: Client, home: str, registry: Registry) -> None:
        self._client, self._home, self._registry = client, home, registry

    async def announce(self) -> list[str]:
        """Return the lines that tell the user what `run` would do."""
        admission = [f"delete the {kind.kind} {each.name}" for kind, each in await self._admission()]
        steps = [*dict.fromkeys(admission), f"stop the operator in {self._home}"]
        for chore in await self._chores():
            steps += [str(chore), *(f"  {each}" for each in chore.details)]
        return [f"On {self._client.credentials.server}, this will:", *(f"  {step}" for step in steps)]

    async def run(self, say: Callable[[str], None]) -> None:
        for kind, record in (admission := await self._admission()):
            with contextlib.suppress(StaleError):
                await self._client.delete(kind, record, any_version=True)
        say("Removed the policies and the webhook." if admission else "No policy or webhook was left.")
        say(f"Waiting up to {_PATIENCE}s for the operator's pods in {self._home} to stop and for its Lease.")
        lease = await self._stop_operator()
        say("The operator has stopped.")
        keeping = asyncio.create_task(lease.keep())
        try:
            await self._tidy()
        finally:
            keeping.cancel()
            await lease.release()
        say("Resumed the workloads, and removed the gates, holds, helper pods and mirrored resources.")
        leftovers = [line async for line in self._leftovers()]
        say("These still name Abreast:" if leftovers else "Nothing else names Abreast.")
        for line in leftovers:
            say(f"  {line}")

    async def _admission(self) -> list[tuple[Resource, Record]]:
        found = [(kind, await self._client.find(kind, Key("", name))) for kind, name in _ADMISSION]
        return [(kind, Record(**identity(raw))) for kind, raw in found if raw]

    async def _stop_operator(self) -> Lease:
        """Scale the operator to zero and take its Lease, which proves that no operator is writing, wherever it runs."""
        with contextlib.suppress(StaleError):
            await self._client.patch_latest(
                kinds.DEPLOYMENTS, Key(self._home, _NAME), {"spec": {"replicas": 0}}, "scale"
            )
        lease = Lease(self._client, self._home)
        # A pod that was evicted stays, as Failed, until the pod collector removes it.
        live = {
            "labelSelector": f"app.kubernetes.io/name={_NAME}",
            "fieldSelector": "status.phase!=Failed,status.phase!=Succeeded",
        }
        try:
            async with asyncio.timeout(_PATIENCE):
                while [each async for each in self._client.items(kinds.PODS, self._home, **live)]:
                    await asyncio.sleep(0.5)
                await lease.acquire()
        except TimeoutError as error:
            who = (
                f"the operator {lease.holder} still leads"
                if lease.holder
                else f"the operator in {self._home} has not stopped"
            )
            raise SetupError(f"{who}; stop it, or check --operator-namespace, and run this again") from error
        return lease

    async def _tidy(self) -> None:
        """Repeat the clean-up until nothing is left: the API server still applies a deleted policy for a moment."""
        failure: Exception | None = None
        for _ in range(_PATIENCE):
            if not (writes := [write for chore in await self._chores() for write in chore.writes]):
                return
            try:
                await for_each(writes, lambda write: write())
            except ApiError as error:
                failure = error
            await asyncio.sleep(1)
        raise SetupError(f"some of it could not be undone ({failure or 'more keeps coming'}); run this again")

    async def _chores(self) -> list[_Chore]:
        client = self._client
        suspendable = [kind for kind in self._registry.watched if kind.can_suspend]
        of_workloads = [chore for kind in suspendable for chore in await self._suspensions(kind)]
        ungate = _Chore("remove the gate and the hold of {}", "pod", [])
        delete, unmirror = (
            _Chore("delete {} of its own", "helper object", []),
            _Chore("remove the reclaimed resources of {}", "node", []),
        )
        unprotect = _Chore("let autoscalers remove {} again", "node", [])
        untaint = _Chore("remove the taint of a NodeReservation from {}", "node", [])
        forgive = _Chore("remove the record of failures from {}", "node", [])
        async for raw in client.items(kinds.PODS):
            if isinstance(pod := parse_pod(raw), Member) and names.GATE in pod.gates:
                ungate.writes.append(partial(self._ungate, pod))
        for kind in (kinds.PODS, kinds.RESOURCE_CLAIMS, *IN_OUR_NAMESPACE):
            # The chart's uninstall hook has the right to list only this ConfigMap.
            only = {"fieldSelector": f"metadata.name={run_times.CONFIG_MAP}"} if kind is kinds.CONFIG_MAPS else {}
            with contextlib.suppress(StaleError):
                async for raw in client.items(kind, self._home, labelSelector=names.HELPER_LABEL, **only):
                    if "deletionTimestamp" not in raw["metadata"]:
                        delete.writes.append(
                            partial(client.delete, kind, Record(**identity(raw)), any_version=True, now=True)
                        )
        async for raw in client.items(kinds.NODES):
            if (node := parse_node(raw)).allocatable.keys() & names.RECLAIMED_OF.values():
                unmirror.writes.append(partial(show_offer, client, node, {}))
            if names.HELD_ANNOTATION in node.protection:
                patch = patches.unprotect_node(node)
                unprotect.writes.append(partial(client.patch_latest, kinds.NODES, node.key, patch, "status"))
            if node.record:
                forgive.writes.append(
                    partial(client.patch, kinds.NODES, node, patches.record_health(node, NodeRecord()))
                )
            if node.reserved_by is not None:
                untaint.writes.append(partial(client.patch, kinds.NODES, node, patches.reserve_node(node, None)))
        return [
            chore for chore in (*of_workloads, ungate, delete, unmirror, unprotect, untaint, forgive) if chore.writes
        ]

    async def _suspensions(self, kind: WorkloadKind) -> tuple[_Chore, _Chore]:
        resumed: list[str] = []
        resume = _Chore("resume {} that it suspended:", kind.name, [], resumed)
        disown = _Chore("leave {} suspended that ran out of time or that a user holds back", kind.name, [])
        with contextlib.suppress(StaleError):  # the cluster does not serve the kind
            async for raw in self._client.items(kind.resource):
                if not (gang := (raw["metadata"].get("annotations") or {}).get(names.SUSPENDED_BY_ANNOTATION)):
                    continue
                each = kind.parse(raw)
                if await self._stays_suspended(Key(each.namespace, gang), each):
                    disown.writes.append(partial(patch_workload, self._client, each, each.disown()))
                else:
                    resume.writes.append(partial(self._resume, kind, raw, each))
                    resumed.append(str(each.key))
        return resume, disown

    async def _resume(self, kind: WorkloadKind, raw: Raw, workload: Workload) -> None:
        """Resume the workload, with no gate left in the templates that Abreast has labelled, its child's too."""
        *first, last = workload.resume()
        if workload.queued and workload.suspended:
            for child_kind in self._registry.named(kind.description.child or ""):
                async for child in self._client.items(child_kind.resource, workload.namespace):
                    if workload.uid in owner_uids(child) and handover.remove_gates(child_kind, child):
                        await self._client.patch(
                            child_kind.resource, Record(**identity(child)), {"spec": child["spec"]}
                        )
            if handover.remove_gates(kind, raw):
                first.append(Patch({"spec": raw["spec"]}))
        await patch_workload(self._client, workload, [*first, last])

    async def _stays_suspended(self, gang: Key, workload: Workload) -> bool:
        """Whether a user holds the queued workload back, or its gang has used up its time or its requeues.

        The operator removes its suspended-by annotation from the latter, but may not have done so yet.
        """
        group = await self._client.find(kinds.POD_GROUPS, gang) or {}
        if workload.queued and group.get("spec", {}).get("suspend"):
            return True
        status = group.get("status", {})
        causes = (status.get("stop"), status.get("attempt", {}).get("cause"))
        return any(cause and cause["reason"] in GIVING_UP for cause in causes)

    async def _ungate(self, pod: Member) -> None:
        unheld = await self._client.patch(kinds.PODS, pod, patches.hold(None), "status")
        await self._client.patch(kinds.PODS, Record(**identity(unheld)), [patches.remove_gate(pod)])

    async def _leftovers(self) -> AsyncIterator[str]:
        for kind in self._registry.kinds:
            with contextlib.suppress(StaleError):  # the cluster does not serve the kind
                async for raw in self._client.items(kind.resource):
                    owner = controller_of(raw)
                    parent = owner and self._registry.find(owner.api_version, owner.kind)
                    templates = () if parent and parent.description.pod_sets else kind.pod_templates(raw)
                    specs = (each["spec"] for each in templates if "containers" in each.get("spec", {}))
                    if need := next(filter(None, map(_why_needs_abreast, specs)), None):
                        yield f"{kind.name} {Record(**identity(raw)).key}: its template {need}"
        async for raw in self._client.items(kinds.DAEMON_SETS):
            if need := _why_needs_abreast(raw["spec"]["template"]["spec"]):
                yield f"DaemonSet {Record(**identity(raw)).key}: its template {need}"
        async for raw in self._client.items(kinds.PODS):
            if not raw["spec"].get("nodeName") and (need := _why_needs_abreast(raw["spec"])):
                yield f"Pod {Record(**identity(raw)).key}: it {need}"


def _why_needs_abreast(spec: Raw) -> str | None:
    """Return why a pod with this spec would never start without Abreast, or `None`."""
    if {"name": names.GATE} in (spec.get("schedulingGates") or ()):
        return f"has the gate {names.GATE}"
    if spec.get("schedulerName") == names.SCHEDULER:
        return f"has schedulerName: {names.SCHEDULER}, and awaits direct binding"
    limits = (name for each in containers_of(spec) for name in (each.get("resources") or {}).get("limits") or ())
    return "asks for reclaimed resources" if set(limits) & set(names.RECLAIMED_OF.values()) else None
