"""Suspends and resumes the gangs that a user names, with no rights beyond their namespace."""

from collections.abc import AsyncIterator, Sequence

from abreast.api import names
from abreast.control.release.executor import patch_workload
from abreast.inquiry.dump import installed_config
from abreast.inquiry.subject import parse_subject
from abreast.inquiry.tenant_view import own_objects
from abreast.kube.client import Client
from abreast.kube.errors import SetupError
from abreast.kube.resources import POD_GROUPS


async def set_suspended(
    client: Client, home: str, namespace: str, texts: Sequence[str], *, value: bool
) -> AsyncIterator[str]:
    """Yields a line for each gang. Nothing is changed if a name is wrong."""
    subjects, config = [parse_subject(text, namespace) for text in texts], await installed_config(client, home)
    cache = await own_objects(client, namespace, with_pods=True, workloads=config.workloads if config else ())
    keys = list(dict.fromkeys(key for subject in subjects for key in subject.gangs(cache)))
    for pod in (pod for key in keys if value for pod in cache.gangs.pods_of(key)):
        if pod.grouping == "alone" and pod.controller:
            raise SetupError(
                f"{pod.name} is a gang by itself, and its {pod.controller_kind} would replace it with another; "
                "scale its workload to 0 instead"
            )
    for key in keys:
        group, workload = cache.groups.records[key], cache.gangs.workloads.of(key)
        is_held = not value and workload and workload.queued and workload.is_held_by_user and not workload.outcome
        if workload and is_held:  # by its user, or at its time limit
            # An attempt that has ended begins again only with a new pod. Any other goes back in line with none.
            has_ended = group.status.attempt and group.status.attempt.ended_at
            await patch_workload(client, workload, workload.resume()[-1:] if has_ended else workload.suspend(key.name))
        if group.spec.suspend != value:
            await client.patch_latest(POD_GROUPS, key, {"spec": {"suspend": value}})
        done = "suspended" if value else "resumed"
        unchanged = "was already suspended" if value else "was not suspended"
        yield f"podgroup.{names.API_GROUP}/{key.name} {done if is_held or group.spec.suspend != value else unchanged}"
