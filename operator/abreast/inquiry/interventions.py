"""Promotes or extends one gang, for an administrator. Both go into its status, which tenants can't write."""

from collections.abc import Callable
from datetime import timedelta

from abreast import clock
from abreast.api import names
from abreast.api.node_reservation import parse_node_reservation
from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_SECONDS, Phase
from abreast.api.text import duration
from abreast.cluster.store import Store
from abreast.gang.grants import recorded_parents
from abreast.gang.membership import Gang
from abreast.inquiry.dump import installed_config
from abreast.inquiry.subject import Subject
from abreast.inquiry.tenant_view import own_objects
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError, SetupError, StaleError
from abreast.kube.informer import Informer
from abreast.kube.resources import NODE_RESERVATIONS, POD_GROUPS

_TRIES = 5


async def promote(client: Client, home: str, subject: Subject) -> str:
    def change(gang: Gang) -> Raw:
        status = gang.group.status
        if status.phase not in (Phase.PENDING, Phase.WAITING) or status.attempt is None:
            state = status.phase if status.attempt else "without members"
            raise SetupError(f"the gang {gang.key} is {state}, and only one that waits can be promoted")
        return {"promotedAt": clock.now().isoformat()}

    return f"{_name(await _change_attempt(client, home, subject, change))} promoted"


async def extend(client: Client, home: str, subject: Subject, seconds: int) -> tuple[str, list[str]]:
    """Returns what it has done, and warnings."""

    def change(gang: Gang) -> Raw:
        status = gang.group.status
        if not (status.attempt and status.attempt.running_since and status.ends_by):
            why = "has no time limit" if status.phase == Phase.RUNNING else "does not run"
            raise SetupError(f"the gang {gang.key} {why}")
        limit = (status.ends_by - status.attempt.running_since).total_seconds()
        if 0 < gang.deadline < limit + seconds:
            raise SetupError(
                f"its workload's activeDeadlineSeconds ends it after {duration(gang.deadline)}; raise that"
            )
        return {"extendedBySeconds": min((status.attempt.extended_by_seconds or 0) + seconds, MAX_SECONDS)}

    gang = await _change_attempt(client, home, subject, change)
    status, reservations = gang.group.status, Store("NodeReservation", parse_node_reservation)
    assert status.ends_by
    assert status.attempt
    await Informer(client, NODE_RESERVATIONS, reservations, optional=True).list()
    nodes, ends = {pod.node for pod in gang.bound}, status.ends_by + timedelta(seconds=seconds)
    path = [gang.spec.queue, *recorded_parents(gang.pods)]
    warnings = [
        f"it now runs into the NodeReservation {each.name}, and is requeued before that if it is preemptible"
        for each in reservations.records.values()
        if each.spec.start < ends and clock.now() < each.spec.end
        if not (each.is_for(path) or nodes.isdisjoint(each.status.nodes))
    ]
    if status.attempt.backfilled and not warnings:
        warnings.append("it got its room because of its time limit, so a gang that waits for that room may start later")
    return f"{_name(gang)} extended by {duration(seconds)}", warnings


def _name(gang: Gang) -> str:
    return f"podgroup.{names.API_GROUP}/{gang.key.name}"


async def _change_attempt(client: Client, home: str, subject: Subject, change: Callable[[Gang], Raw]) -> Gang:
    """Returns the gang as it was before."""
    config = await installed_config(client, home)
    for _ in range(_TRIES):
        workloads = config.workloads if config else ()
        cache = await own_objects(client, subject.key.namespace, with_pods=True, workloads=workloads)
        gang = cache.gangs.get(subject.gang(cache))
        assert gang is not None
        fields = change(gang)
        try:
            answer = await client.patch(POD_GROUPS, gang.group, {"status": {"attempt": fields}}, "status")
        except StaleError:  # the operator has written its status meanwhile
            continue
        except RefusedError as error:
            raise SetupError(f"this is for administrators, who may patch podgroups/status: {error}") from error
        if not fields.keys() <= answer["status"]["attempt"].keys():
            raise SetupError("the PodGroup CRD is older than this command; upgrade Abreast")
        return gang
    raise SetupError(f"the status of {subject.key} keeps changing; try again")
