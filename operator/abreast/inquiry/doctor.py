"""Checks an installation, and says how to mend what is wrong."""

import asyncio
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from abreast.adapters.enabled import Adapters
from abreast.api import names
from abreast.api.config import Config
from abreast.api.crds import definitions
from abreast.api.objects import Key, Raw
from abreast.gang import helpers
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.lease import LEASE_NAME, RENEW_EVERY, SCHEDULER_LEASE
from abreast.kube.preflight import missing_rights, needed_rights

_OLDEST, _NEWEST_TRIED = 30, 34
_REINSTALL = "run `helm upgrade` with this version's chart, or `kubectl apply -k deploy`"


class Finding(NamedTuple):
    result: Literal["ok", "warning", "failed", "unknown"]
    detail: str
    remedy: str = ""


class Doctor:
    def __init__(self, client: Client, home: str, config: Config) -> None:
        self._client, self._home, self._config = client, home, config

    async def examine(self) -> list[Raw]:
        checks = {"server": self._server, "CRDs": self._crds, "rights": self._rights, "webhook": self._gate}
        checks |= {"leader": self._leader, "scheduler": self._scheduler, "adapters": self._adapters}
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
                return Finding("failed", f"{name} is not installed", _REINSTALL)
            fields = [
                set(_fields(each["spec"]["versions"][0]["schema"]["openAPIV3Schema"])) for each in (wanted, found)
            ]
            if lacking := sorted(fields[0] - fields[1]):
                return Finding("failed", f"{name} is out of date: it lacks {lacking[0].lstrip('.')}", _REINSTALL)
        return Finding("ok", "PodGroup, QoSNodeResource and Queue are up to date")

    async def _rights(self) -> Finding:
        account = f"system:serviceaccount:{self._home}:abreast"
        if missing := await missing_rights(self._client, needed_rights(self._config, self._home), account):
            return Finding("failed", f"{account} may not {missing}", f"{_REINSTALL}; or check --operator-namespace")
        return Finding("ok", f"{account} has all that it needs")

    async def _gate(self) -> Finding:
        """By a dry run, which passes through admission and stores nothing."""
        namespace = self._client.credentials.namespace
        key = Key("default" if namespace in (self._home, "kube-system") else namespace, "abreast-doctor")
        probe = helpers.canary(key, self._config.helper_image)
        probe["metadata"]["labels"] = {names.GROUP_LABEL: key.name}
        try:
            admitted = await self._client.create(kinds.PODS, probe, dry_run=True)
        except ApiError as error:
            if "abreast.dev" not in str(error):
                raise
            remedy = (
                f"check that the pods in {self._home} are Ready, and that the API server may reach their port 10250"
            )
            return Finding("failed", f"members are refused: {error}", remedy)
        if {"name": names.GATE} in admitted["spec"].get("schedulingGates", ()):
            return Finding("ok", "new members get the gate")
        remedy = f"{_REINSTALL}; or put the gate {names.GATE} in the pods' templates"
        return Finding("failed" if self._config.webhook else "warning", "new members don't get the gate", remedy)

    async def _leader(self) -> Finding:
        """It waits for a renewal, since this machine's clock may be wrong."""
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
        if await self._client.find(kinds.LEASES, SCHEDULER_LEASE):
            return Finding("ok", "its Lease shows when it restarts")
        detail = "kube-scheduler has no Lease, so holds are not restored when it restarts"
        return Finding("warning", detail, "run it with leader election, which is its default")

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


def _fields(schema: Raw, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from _fields(field, f"{prefix}.{name}")
