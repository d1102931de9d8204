"""Checks the set-up at start, so that a mistake gives one clear message instead of a loop of errors."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from abreast.adapters.enabled import Adapters
from abreast.api.config import Config
from abreast.api.objects import Key
from abreast.api.text import first_few
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, SetupError, StaleError
from abreast.kube.lease import LEASE_NAME
from abreast.kube.resources import Resource
from abreast.workloads.registry import Registry

_WATCHED = (
    kinds.NAMESPACES,
    kinds.QUOTAS,
    kinds.LIMIT_RANGES,
    kinds.RUNTIME_CLASSES,
    kinds.PRIORITY_CLASSES,
    kinds.BUDGETS,
    kinds.DAEMON_SETS,
    kinds.CLAIMS,
    kinds.VOLUMES,
    kinds.STORAGE_CLASSES,
    kinds.DRIVERS,
    kinds.POOLS,
    kinds.ATTACH_LIMITS,
    kinds.ATTACHMENTS,
    kinds.DEVICE_CLASSES,
    kinds.RESOURCE_SLICES,
    kinds.RESOURCE_CLAIMS,
    kinds.RESOURCE_CLAIM_TEMPLATES,
    kinds.device_taint_rules(),
)


class Right(NamedTuple):
    """An RBAC permission."""

    verb: str
    group: str
    resource: str  # with its subresource, as RBAC spells it
    namespace: str = ""
    name: str = ""


def workload_rights(registry: Registry) -> Iterator[Right]:
    """Yield the permissions needed on workload kinds. `make generate` writes these into the chart."""
    for kind in registry.watched:
        group, plural = kind.resource.group, kind.resource.plural
        yield from (Right(verb, group, plural) for verb in ("list", "watch", *["get", "patch"] * kind.can_suspend))
        yield from (Right("patch", group, f"{plural}/{each}") for each in kind.patched_subresources)
    yield from (Right("list", each.group, each.plural) for each in registry.references)


def needed_rights(config: Config, namespace: str) -> list[Right]:
    """Return every permission that the operator uses. The chart grants exactly these."""

    def rights(verbs: str, kind: Resource, sub: str = "", *, where: str = "", name: str = "") -> list[Right]:
        resource = f"{kind.plural}/{sub}".rstrip("/")
        return [Right(verb, kind.group, resource, where, name) for verb in verbs.split()]

    needed = [
        *rights("list watch patch delete", kinds.PODS),
        *rights("patch", kinds.PODS, "status"),
        *rights("create", kinds.PODS, "eviction"),
        *rights("create", kinds.PODS, "binding"),
        *rights("patch", kinds.CLAIMS),
        *rights("patch", kinds.VOLUMES),
        *(right for sub in ("", "status", "binding") for right in rights("patch", kinds.RESOURCE_CLAIMS, sub)),
        *rights("create delete", kinds.RESOURCE_CLAIMS, where=namespace),
        *rights("get", kinds.LEASES, name=config.scheduling.scheduler_lease.name),
        *rights("list watch patch", kinds.NODES),
        *rights("patch", kinds.NODES, "status"),
        *rights("get list create patch", kinds.EVENTS),
        *(right for kind in _WATCHED for right in rights("list watch", kind)),
        *workload_rights(Registry(config.workloads)),
        *rights("list watch create patch delete", kinds.POD_GROUPS),
        *rights("patch", kinds.POD_GROUPS, "status"),
        *rights("list watch create delete", kinds.OFFERS),
        *rights("list", kinds.NODE_METRICS),
        *rights("list", kinds.POD_METRICS),
        *rights("patch", kinds.OFFERS, "status"),
        *rights("list watch", kinds.QUEUES),
        *rights("patch", kinds.QUEUES, "status"),
        *rights("list watch", kinds.FLAVORS),
        *rights("patch", kinds.FLAVORS, "status"),
        *rights("list watch", kinds.NODE_RESERVATIONS),
        *rights("patch", kinds.NODE_RESERVATIONS, "status"),
        *rights("list watch create patch delete", kinds.CONFIG_MAPS, where=namespace),
        *rights("get list watch delete", kinds.QUESTIONS),
        *rights("patch", kinds.QUESTIONS, "status"),
        *rights("create", kinds.PODS, where=namespace),
        *rights("create", kinds.LEASES, where=namespace),
        *rights("get patch", kinds.LEASES, where=namespace, name=LEASE_NAME),
    ]
    for kind in (kinds.PROVISIONING_REQUESTS, kinds.POD_TEMPLATES) if config.autoscaling.provisioning_requests else ():
        needed += rights("list watch create delete", kind, where=namespace)
    for theirs in Adapters(config).kinds:
        resource = kinds.resource_of(theirs)
        needed += rights("list watch", resource) + rights("patch" * theirs.gets_status, resource, "status")
        needed += rights("patch" * (not theirs.status_subresource), resource)
        mirrors = {"Queue": kinds.QUEUES, "PodGroup": kinds.POD_GROUPS, "QoSNodeResource": kinds.OFFERS}
        mirrors["Flavor"] = kinds.FLAVORS
        needed += rights("create patch", mirrors[theirs.ours]) if theirs.is_mirrored else []
        # OpenShift asks this right of whoever changes an object's owners.
        needed += rights("delete", kinds.QUEUES) if theirs.ours == "parent" else []
    if config.webhook:
        verbs = "get patch" if config.webhook.issuer == "Self" else "get"
        needed += rights(verbs, kinds.SECRETS, where=namespace, name=config.webhook.secret_name)
        needed += rights(verbs, kinds.WEBHOOKS, name=config.webhook.configuration_name)
    return list(dict.fromkeys(needed))


async def preflight(client: Client, config: Config) -> None:
    server = client.credentials.server
    try:
        if missing := await missing_rights(client, needed_rights(config, client.credentials.namespace)):
            raise SetupError(f"missing rights: {missing}; the chart and deploy/rbac.yaml grant them")
        await _check_crds(client)
        await _check_namespace(client)
        await _check_webhook(client, config)
    except ApiError as error:
        if error.code == 401:
            raise SetupError(f"the API server at {server} does not accept these credentials") from error
        raise SetupError(f"can't use the API server at {server}: {error}") from error


async def missing_rights(client: Client, rights: list[Right], user: str | None = None) -> str:
    """Describe which of `rights` the caller lacks, or the ServiceAccount `user` if given. Empty if none is missing."""
    kind, whose = kinds.ACCESS_REVIEWS, dict[str, object]()
    if user:
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"]
        kind, whose = kinds.OTHERS_ACCESS_REVIEWS, {"user": user, "groups": groups}

    async def allowed(right: Right) -> bool:
        resource, _, sub = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": sub}
        review = await client.create(kind, {"spec": {"resourceAttributes": attributes, **whose}})
        return bool(review["status"]["allowed"])

    # Send the first request alone, so that an unreachable server is tried only once.
    answers = [await allowed(rights[0]), *await asyncio.gather(*map(allowed, rights[1:]))]
    missing = [
        f"{right.verb} {right.resource}" + (f" in {right.namespace}" if right.namespace else "")
        for right, answer in zip(rights, answers, strict=True)
        if not answer
    ]
    return first_few(missing)


async def _check_crds(client: Client) -> None:
    for kind in (kinds.POD_GROUPS, kinds.OFFERS, kinds.QUEUES):
        # Retry, because a CRD is served only a moment after `kubectl apply` has returned.
        for tries_left in range(8, -1, -1):
            try:
                await anext(client.pages(kind, limit="1"))
                break
            except StaleError as error:
                if not tries_left:
                    crd = f"{kind.plural}.{kind.group}"
                    raise SetupError(f"the CRD {crd} is not installed; run: kubectl apply -f crds/") from error
                await asyncio.sleep(0.25)


async def _check_namespace(client: Client) -> None:
    namespace = client.credentials.namespace
    try:
        await client.create(kinds.LEASES, {"metadata": {"namespace": namespace, "name": LEASE_NAME}}, dry_run=True)
    except StaleError as error:
        if error.code == 404:
            raise SetupError(f"the operator's namespace {namespace} does not exist") from error


async def _check_webhook(client: Client, config: Config) -> None:
    if config.webhook is None:
        return
    secret = Key(client.credentials.namespace, config.webhook.secret_name)
    for kind, key in ((kinds.SECRETS, secret), (kinds.WEBHOOKS, Key("", config.webhook.configuration_name))):
        try:
            if kind == kinds.WEBHOOKS or config.webhook.issuer == "Self":  # an external issuer creates the Secret later
                await client.get(kind, key)
        except StaleError as error:
            raise SetupError(f"the webhook needs the {kind.kind} {key}; run: kubectl apply -k deploy/") from error
