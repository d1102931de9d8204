"""Checks an installation for `abreast doctor`, and says how to fix what is wrong."""

import asyncio
import contextlib
import re
from collections.abc import Iterator

from abreast.adapters.enabled import Adapters
from abreast.api import names
from abreast.api.config import Config
from abreast.api.crds import definitions
from abreast.api.objects import Key, Raw, conditions_of
from abreast.api.text import first_few
from abreast.gang import helpers
from abreast.inquiry.finding import REINSTALL, Finding
from abreast.inquiry.hazards import Hazards
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, RefusedError
from abreast.kube.lease import LEASE_NAME, RENEW_EVERY
from abreast.kube.preflight import missing_rights, needed_rights

_OLDEST, _NEWEST_TRIED = 30, 36
_USER_POLICY = "abreast-user"
_OPENSHIFT_LEASE = Key("openshift-kube-scheduler", "kube-scheduler")


class Doctor:
    def __init__(self, client: Client, home: str, config: Config) -> None:
        self._client, self._home, self._config = client, home, config

    async def examine(self) -> list[Raw]:
        with contextlib.suppress(RefusedError):  # a tenant may not read namespaces
            if await self._client.find(kinds.NAMESPACES, Key("", self._home)) is None:
                remedy = "name Abreast's namespace with --operator-namespace, or install it"
                return [{"check": "namespace", **Finding("failed", f"{self._home} does not exist", remedy)._asdict()}]
        checks = {"server": self._server, "CRDs": self._crds, "rights": self._rights, "webhook": self._gate}
        checks |= {"leader": self._leader, "scheduler": self._scheduler, "adapters": self._adapters}
        checks |= {"pods": self._pods, "network": self._network, "canary": self._canary, "upgrades": self._upgrades}
        checks |= {"submitters": self._submitters}
        checks |= Hazards(self._client, self._config).checks()
        findings = []
        for name, check in checks.items():
            try:
                finding = await check()
            except ApiError as error:
                if error.code != 403:
                    raise
                finding = Finding("unknown", str(error), "run this as a cluster administrator")
            findings.append({"check": name, **finding._asdict()})
        return findings

    async def _server(self) -> Finding:
        return judge_version((await self._client.version())["gitVersion"])

    async def _crds(self) -> Finding:
        for wanted in definitions():
            name = wanted["metadata"]["name"]
            if (found := await self._client.find(kinds.CRDS, Key("", name))) is None:
                return Finding("failed", f"{name} is not installed", REINSTALL)
            fields = [
                set(_fields(each["spec"]["versions"][0]["schema"]["openAPIV3Schema"])) for each in (wanted, found)
            ]
            if lacking := sorted(fields[0] - fields[1]):
                return Finding("failed", f"{name} is out of date: it lacks {lacking[0].lstrip('.')}", REINSTALL)
        return Finding("ok", f"all {len(definitions())} are up to date")

    async def _rights(self) -> Finding:
        account = f"system:serviceaccount:{self._home}:abreast"
        if missing := await missing_rights(self._client, needed_rights(self._config, self._home), account):
            return Finding("failed", f"{account} may not {missing}", f"{REINSTALL}; or check --operator-namespace")
        return Finding("ok", f"{account} has all that it needs")

    async def _gate(self) -> Finding:
        """Check that new gang pods get the scheduling gate, with a dry run that passes admission and stores nothing."""
        namespace = self._client.credentials.namespace
        key = Key("default" if namespace in (self._home, "kube-system") else namespace, "abreast-doctor")
        probe = helpers.canary(key, self._config.helper_image)
        probe["metadata"]["labels"] = {names.GROUP_LABEL: key.name}
        try:
            admitted = await self._client.create(kinds.PODS, probe, dry_run=True)
        except ApiError as error:
            if "abreast.dev" not in str(error):
                raise
            port = self._config.webhook.port if self._config.webhook else "for the webhook"
            remedy = f"check that the pods in {self._home} are Ready, and the API server may reach their port {port}"
            return Finding("failed", f"members are refused: {error}", remedy)
        if {"name": names.GATE} in admitted["spec"].get("schedulingGates", ()):
            return Finding("ok", "new members get the gate")
        remedy = f"{REINSTALL}; or put the gate {names.GATE} in the pods' templates"
        return Finding("failed" if self._config.webhook else "warning", "new members don't get the gate", remedy)

    async def _leader(self) -> Finding:
        """Check for a leader by waiting to see the Lease renewed, since this machine's clock may be wrong."""
        seen = set()
        for _ in range(RENEW_EVERY * 12):
            lease = await self._client.find(kinds.LEASES, Key(self._home, LEASE_NAME))
            if not (lease and (holder := lease["spec"].get("holderIdentity"))):
                break
            seen.add(lease["spec"].get("renewTime"))
            if len(seen) > 1:
                return Finding("ok", f"{holder} leads")
            await asyncio.sleep(0.25)
        remedy = f"read `kubectl logs -n {self._home} deployment/abreast`; or check --operator-namespace"
        return Finding("failed", f"nobody renews the Lease {self._home}/{LEASE_NAME}, so no gang starts", remedy)

    async def _scheduler(self) -> Finding:
        if await self._client.find(kinds.LEASES, key := self._config.scheduling.scheduler_lease.key):
            return Finding("ok", "its Lease shows when it restarts")
        detail = f"there is no Lease {key}, so holds are not restored when kube-scheduler restarts"
        if await self._client.find(kinds.LEASES, _OPENSHIFT_LEASE):
            return Finding(
                "warning", detail, f"set scheduling.schedulerLease.namespace to {_OPENSHIFT_LEASE.namespace}"
            )
        return Finding("warning", detail, "run it with leader election, or name its Lease in scheduling.schedulerLease")

    async def _pods(self) -> Finding:
        if (deployment := await self._client.find(kinds.DEPLOYMENTS, Key(self._home, "abreast"))) is None:
            return Finding("ok", f"{self._home} has no Deployment abreast, so the operator runs elsewhere")
        if refusal := conditions_of(deployment).get("ReplicaFailure"):
            remedy = f"{REINSTALL}; or exempt {self._home} from the quota or policy"
            return Finding("failed", f"the operator's pods are refused: {refusal.get('message', '')}", remedy)
        ready, wanted = deployment["status"].get("readyReplicas", 0), deployment["spec"]["replicas"]
        if ready >= max(wanted, 1):
            return Finding("ok", f"{ready} of {wanted} are Ready")
        pods = self._client.items(kinds.PODS, self._home, labelSelector="app.kubernetes.io/name=abreast")
        causes = sorted({cause async for pod in pods if (cause := _why_not_running(pod))})
        remedy = f"read `kubectl describe pods -n {self._home} -l app.kubernetes.io/name=abreast`, and their logs"
        return Finding("warning" if ready else "failed", "; ".join([f"{ready} of {wanted} are Ready", *causes]), remedy)

    async def _network(self) -> Finding:
        service = await self._client.find(kinds.SERVICES, Key(self._home, "abreast"))
        address = self._config.webhook.address if self._config.webhook else ""
        families = service["spec"].get("ipFamilies", []) if service else []
        if address and families and ("IPv6" if ":" in address else "IPv4") not in families:
            detail = f"the Service uses {families[0]}, but the webhook listens only on {address}"
            return Finding("failed", detail, "remove webhook.address from the configuration")
        return Finding("ok", "the webhook listens in the Service's IP family" if families else "no Service is in use")

    async def _canary(self) -> Finding:
        has_class = await self._client.find(kinds.PRIORITY_CLASSES, Key("", names.CANARY_CLASS))
        key, image = Key(self._home, "abreast-doctor"), self._config.helper_image
        try:
            await self._client.create(
                kinds.PODS, helpers.canary(key, image, names.CANARY_CLASS if has_class else None), dry_run=True
            )
        except ApiError as error:
            # The user lacks the permission, which says nothing about the operator.
            if 'cannot create resource "pods"' in str(error):
                raise
            remedy = f"exempt {self._home} from the policy or quota, or set helperImage; or check --operator-namespace"
            return Finding("failed", f"the canary pod is refused, so no gang is released: {error}", remedy)
        if not has_class:
            detail = (
                f"there is no PriorityClass {names.CANARY_CLASS}, so pods of a higher priority can delay every gang"
            )
            return Finding("warning", detail, REINSTALL)
        return Finding("ok", "it is admitted, and goes ahead of other pods")

    async def _upgrades(self) -> Finding:
        name = self._config.webhook.configuration_name if self._config.webhook else "abreast"
        found = await self._client.find(kinds.WEBHOOKS, Key("", name))
        if found and any(
            each["manager"] == "admissionsenforcer" for each in found["metadata"].get("managedFields", ())
        ):
            detail = "AKS has rewritten the webhook's selectors, so `helm upgrade` will report a conflict"
            return Finding(
                "warning", detail, "upgrade once with --force-conflicts; this version's chart turns that off"
            )
        return Finding("ok", "nothing else rewrites the webhook")

    async def _submitters(self) -> Finding:
        """The chart copies the trustedSubmitters into a policy, so an edit of the ConfigMap alone is not enough."""
        trusted = self._config.trusted_submitters
        if trusted and (policy := await self._client.find(kinds.VALIDATING_POLICIES, Key("", _USER_POLICY))):
            exempting = " ".join(each["expression"] for each in policy["spec"].get("matchConditions", ()))
            if refused := [name for name in trusted if f'"{name}"' not in exempting]:
                detail = f"the policy {_USER_POLICY} does not let {first_few(refused)} state a user"
                return Finding("warning", detail, "set config.trustedSubmitters in the chart's values, and upgrade")
        return Finding("ok", "the trustedSubmitters may state a user" if trusted else "none is trusted to state a user")

    async def _adapters(self) -> Finding:
        for kind in map(kinds.resource_of, Adapters(self._config).kinds):
            if await self._client.find(kinds.CRDS, Key("", name := f"{kind.plural}.{kind.group}")) is None:
                return Finding(
                    "warning",
                    f"{name} is not installed",
                    "set the chart's adapterCrds, or apply it from crds/adapters/",
                )
        return Finding("ok", ", ".join(self._config.adapters) or "none is on")


def judge_version(version: str) -> Finding:
    minor = int(found[1]) if (found := re.match(r"v1\.([0-9]+)", version)) else 0
    if minor < _OLDEST:
        return Finding(
            "failed", f"Kubernetes {version} is too old for stable scheduling gates", f"upgrade to 1.{_OLDEST}"
        )
    if minor > _NEWEST_TRIED:
        remedy = "try a gang on a busy cluster: holds use a field that a newer scheduler may treat otherwise"
        return Finding("warning", f"Kubernetes {version} is newer than any that Abreast is tested on", remedy)
    return Finding("ok", f"Kubernetes {version}")


def _why_not_running(pod: Raw) -> str | None:
    """Return why the pod is not running, from its container statuses or its PodScheduled condition."""
    waiting = (each["state"].get("waiting") for each in pod["status"].get("containerStatuses", ()))
    cause = next(filter(None, waiting), None) or conditions_of(pod).get("PodScheduled", {})
    return ": ".join(cause[key] for key in ("reason", "message") if cause.get(key)) or None


def _fields(schema: Raw, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from _fields(field, f"{prefix}.{name}")
