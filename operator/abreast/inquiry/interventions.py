"""What an administrator may do for one gang. Both go into its status, which tenants can't write."""

from collections.abc import Callable

from abreast import clock
from abreast.api import names
from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_SECONDS, Phase, PodGroup
from abreast.api.text import duration
from abreast.inquiry.dump import installed_config
from abreast.inquiry.subject import Subject
from abreast.inquiry.tenant_view import own_objects
from abreast.kube.client import Client
from abreast.kube.errors import RefusedError, SetupError, StaleError
from abreast.kube.resources import POD_GROUPS

_TRIES = 5


async def promote(client: Client, home: str, subject: Subject) -> str:
    def change(group: PodGroup) -> Raw:
        status = group.status
        if status.phase not in (Phase.PENDING, Phase.WAITING) or status.attempt is None:
            state = status.phase if status.attempt else "without members"
            raise SetupError(f"the gang {group.key} is {state}, and only one that waits can be promoted")
        return {"promotedAt": clock.now().isoformat()}

    return f"{await _change_attempt(client, home, subject, change)} promoted"


async def extend(client: Client, home: str, subject: Subject, seconds: int) -> str:
    def change(group: PodGroup) -> Raw:
        if not (group.status.attempt and group.status.ends_by):
            why = "has no time limit" if group.status.phase == Phase.RUNNING else "does not run"
            raise SetupError(f"the gang {group.key} {why}")
        return {"extendedBySeconds": min((group.status.attempt.extended_by_seconds or 0) + seconds, MAX_SECONDS)}

    name = await _change_attempt(client, home, subject, change)
    return f"{name} extended by {duration(seconds)}; a workload's own activeDeadlineSeconds still holds"


async def _change_attempt(client: Client, home: str, subject: Subject, change: Callable[[PodGroup], Raw]) -> str:
    config = await installed_config(client, home)
    for _ in range(_TRIES):
        cache = await own_objects(
            client,
            subject.key.namespace,
            with_pods=subject.kind != "gang",
            workloads=config.workloads if config else (),
        )
        group = cache.groups.records[subject.gang(cache)]
        fields = change(group)
        try:
            answer = await client.patch(POD_GROUPS, group, {"status": {"attempt": fields}}, "status")
        except StaleError:  # the operator has written its status meanwhile
            continue
        except RefusedError as error:
            raise SetupError(f"this is for administrators, who may patch podgroups/status: {error}") from error
        if not fields.keys() <= answer["status"]["attempt"].keys():
            raise SetupError("the PodGroup CRD is older than this command; upgrade Abreast")
        return f"podgroup.{names.API_GROUP}/{group.name}"
    raise SetupError(f"the status of {subject.key} keeps changing; try again")
