"""Takes Abreast out of a cluster. Each step can be repeated, so an interrupted removal is simply run again."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from abreast.api import names
from abreast.api.node import parse_node
from abreast.api.objects import Key, Raw, Record, controller_of, identity
from abreast.api.owner import parse_job
from abreast.api.pod import Member, parse_pod
from abreast.api.text import count
from abreast.control.controllers.reclaimed import show_offer
from abreast.control.release.executor import set_suspension
from abreast.gang import patches
from abreast.gang.attempt import OUT_OF_TIME
from abreast.kube import resources as kinds
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, SetupError, StaleError
from abreast.kube.lease import Lease
from abreast.kube.resources import Resource

_NAME = "abreast"
_PATIENCE = 60
_ADMISSION = (
    *(
        (kind, name)
        for kind in (kinds.VALIDATING_BINDINGS, kinds.VALIDATING_POLICIES)
        for name in ("abreast-members", "abreast-queued", "abreast-new-pods")
    ),
    *((kind, _NAME) for kind in (*kinds.MUTATING_BINDINGS, *kinds.MUTATING_POLICIES, kinds.WEBHOOKS)),
)
_WORKLOADS = (
    kinds.DEPLOYMENTS,
    kinds.REPLICA_SETS,
    kinds.STATEFUL_SETS,
    kinds.DAEMON_SETS,
    kinds.CRON_JOBS,
    kinds.JOBS,
)


class _Chore(NamedTuple):
    what: str  # with {} for the number of things
    noun: str
    writes: list[Callable[[], Awaitable[object]]]
    details: Sequence[str] = ()

    def __str__(self) -> str:
        return self.what.format(count(len(self.writes), self.noun))


class Removal:
    def __init__(self, client: Client, home: str) -> None:
        self._client, self._home = client, home

    async def announce(self) -> list[str]:
        admission = [f"delete the {kind.kind} {each.name}" for kind, each in await self._admission()]
        steps = [*dict.fromkeys(admission), f"stop the operator in {self._home}"]
        for chore in await self._chores():
            steps += [str(chore), *(f"  {each}" for each in chore.details)]
        return [f"On {self._client.credentials.server}, this will:", *(f"  {step}" for step in steps)]

    async def run(self, say: Callable[[str], None]) -> None:
        for kind, record in await self._admission():
            with contextlib.suppress(StaleError):
                await self._client.delete(kind, record, any_version=True)
        say("Removed the policies and the webhook.")
        lease = await self._stop_operator()
        say("The operator has stopped.")
        keeping = asyncio.create_task(lease.keep())
        try:
            await self._tidy()
        finally:
            keeping.cancel()
            await lease.release()
        say("Resumed the Jobs, and removed the gates, holds, helper pods and mirrored resources.")
        leftovers = [line async for line in self._leftovers()]
        say("These still name Abreast:" if leftovers else "Nothing else names Abreast.")
        for line in leftovers:
            say(f"  {line}")

    async def _admission(self) -> list[tuple[Resource, Record]]:
        found = [(kind, await self._client.find(kind, Key("", name))) for kind, name in _ADMISSION]
        return [(kind, Record(**identity(raw))) for kind, raw in found if raw]

    async def _stop_operator(self) -> Lease:
        """Having the Lease proves that no operator writes, wherever it runs."""
        with contextlib.suppress(StaleError):
            await self._client.patch_latest(
                kinds.DEPLOYMENTS, Key(self._home, _NAME), {"spec": {"replicas": 0}}, "scale"
            )
        lease, selector = Lease(self._client, self._home), f"app.kubernetes.io/name={_NAME}"
        try:
            async with asyncio.timeout(_PATIENCE):
                while [each async for each in self._client.items(kinds.PODS, self._home, labelSelector=selector)]:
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
        """Until a fresh look finds nothing: the API server applies a deleted policy for a moment longer."""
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
        client, resumed = self._client, list[str]()
        disown = _Chore("leave {} suspended that ran out of time", "Job", [])
        resume, ungate = (
            _Chore("resume {} that it suspended:", "Job", [], resumed),
            _Chore("remove the gate and the hold of {}", "pod", []),
        )
        delete, unmirror = (
            _Chore("delete {} of its own", "helper object", []),
            _Chore("remove the reclaimed resources of {}", "node", []),
        )
        unprotect = _Chore("let autoscalers remove {} again", "node", [])
        async for raw in client.items(kinds.JOBS):
            if (job := parse_job(raw)).suspended_by and await self._has_ended(Key(job.namespace, job.suspended_by)):
                disown.writes.append(partial(client.patch, kinds.JOBS, job, patches.disown_job()))
            elif job.suspended_by:
                resume.writes.append(partial(set_suspension, client, job, None))
                resumed.append(str(job.key))
        async for raw in client.items(kinds.PODS):
            if isinstance(pod := parse_pod(raw), Member) and names.GATE in pod.gates:
                ungate.writes.append(partial(self._ungate, pod))
        for kind in (kinds.PODS, kinds.PROVISIONING_REQUESTS, kinds.POD_TEMPLATES):
            with contextlib.suppress(StaleError):
                async for raw in client.items(kind, self._home, labelSelector=names.HELPER_LABEL):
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
        return [chore for chore in (resume, disown, ungate, delete, unmirror, unprotect) if chore.writes]

    async def _has_ended(self, gang: Key) -> bool:
        """At its maxRuntimeSeconds. The operator takes its mark off such a Job, but it may not have got to that."""
        status = (await self._client.find(kinds.POD_GROUPS, gang) or {}).get("status", {})
        causes = (status.get("stop"), status.get("attempt", {}).get("cause"))
        return any(cause and cause["reason"] == OUT_OF_TIME for cause in causes)

    async def _ungate(self, pod: Member) -> None:
        unheld = await self._client.patch(kinds.PODS, pod, patches.hold(None), "status")
        await self._client.patch(kinds.PODS, Record(**identity(unheld)), [patches.remove_gate(pod)])

    async def _leftovers(self) -> AsyncIterator[str]:
        for kind in (*_WORKLOADS, kinds.PODS):
            async for raw in self._client.items(kind):
                owner, spec = controller_of(raw), raw["spec"].get("jobTemplate", raw)["spec"]
                if kind == kinds.PODS:
                    need = None if spec.get("nodeName") else _need(spec)
                else:
                    need = (
                        None if owner and owner.kind in ("Deployment", "CronJob") else _need(spec["template"]["spec"])
                    )
                if need:
                    where = "it" if kind == kinds.PODS else "its template"
                    yield f"{kind.kind} {Record(**identity(raw)).key}: {where} {need}"


def _need(spec: Raw) -> str | None:
    """Why a pod with this spec would never start now."""
    if {"name": names.GATE} in (spec.get("schedulingGates") or ()):
        return f"has the gate {names.GATE}"
    if spec.get("schedulerName") == names.SCHEDULER:
        return f"has schedulerName: {names.SCHEDULER}, and awaits direct binding"
    limits = (name for each in spec["containers"] for name in (each.get("resources") or {}).get("limits") or ())
    return "asks for reclaimed resources" if set(limits) & set(names.RECLAIMED_OF.values()) else None
