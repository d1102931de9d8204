"""The adapter for Volcano's PodGroups and Queues."""

from collections.abc import Mapping, Sequence

from abreast.adapters.adapter import (
    Adapter,
    Joining,
    Kind,
    Report,
    Translation,
    counts,
    in_group,
    others,
    plain_resources,
)
from abreast.api import names
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw, as_name
from abreast.api.podgroup import MAX_MEMBERS, Phase
from abreast.api.stated_spec import parse_size
from abreast.gang.admission import PodRefusedError
from abreast.gang.status import is_degraded
from abreast.workloads.fields import object_at

_ROOT = "root"
_HIERARCHY = ("volcano.sh/hierarchy", "volcano.sh/hierarchy-weights")
_GROUP, _QUEUE = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/queue-name"
_MINIMUM = "scheduling.volcano.sh/group-min-member"
_UNHONOURED = ("volcano.sh/preemptable", "volcano.sh/revocable-zone", "volcano.sh/numa-topology-policy")


class Groups(Kind):
    api_version = "scheduling.volcano.sh/v1beta1"
    status_subresource = False

    def translate(self, theirs: Foreign) -> Translation:
        spec = {
            "minMember": theirs.spec.get("minMember") or 1,
            "minResources": plain_resources(theirs.spec.get("minResources")),
            "queue": theirs.spec.get("queue") or None,
            "priorityClassName": theirs.spec.get("priorityClassName") or None,
        }
        roles = {as_name(task): count for task, count in (theirs.spec.get("minTaskMember") or {}).items()}
        # Otherwise Volcano ignores minTaskMember too.
        applies = sum(roles.values()) <= (theirs.spec.get("minMember") or 1)
        ignored = others(theirs.spec, [*spec, "minTaskMember"] if applies else spec)
        return Translation(spec | {"minRoleMember": roles if applies else None}, ignored)

    def status(self, theirs: Foreign, report: Report) -> Raw:
        """Never move the phase back to Pending: controllers create the pods only once the PodGroup has left it."""
        ours = report.status
        if ours.phase == Phase.RUNNING:
            phase = "Unknown" if is_degraded(ours) else "Running"
        elif ours.phase in (Phase.SUCCEEDED, Phase.FAILED):
            phase = "Completed"
        else:
            phase = "Inqueue" if report.admitted or theirs.status.get("phase", "") not in ("", "Pending") else "Pending"
        return counts(ours) | {"phase": phase}


class Queues(Kind):
    api_version = "scheduling.volcano.sh/v1beta1"
    kind = ours = "Queue"

    def translate(self, theirs: Foreign) -> Translation | None:
        if theirs.name == _ROOT:
            return None
        stated = theirs.spec
        spec = {name: stated.get(name) for name in ("weight", "capability", "deserved", "reclaimable", "priority")} | {
            "guarantee": (stated.get("guarantee") or {}).get("resource"),
            "parent": None if stated.get("parent", "") in ("", _ROOT) else stated["parent"],
            "state": "Closed" if theirs.status.get("state") in ("Closed", "Closing") else "Open",
        }
        # Traverse is what Abreast's Fair ordering does anyway.
        by_default = ["dequeueStrategy"] * (stated.get("dequeueStrategy") == "traverse")
        hierarchy = [f"the annotation {key}" for key in _HIERARCHY if key in theirs.annotations]
        return Translation(spec, others(stated, [*spec, *by_default]) + hierarchy)

    def status(self, theirs: Foreign, report: Report) -> Raw:
        gangs = report.status.counts
        return {
            "state": theirs.status.get("state") or "Open",
            "inqueue": gangs.pending + gangs.waiting + gangs.timed_out,
            "running": gangs.running,
            "completed": gangs.succeeded + gangs.failed,
        }


class Volcano(Adapter):
    scheduler_names = ("volcano",)
    kinds = (Groups(), Queues())

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        joining = in_group(annotations.get(_GROUP))
        if joining is None:
            queue = annotations.get(_QUEUE)
            return Joining({names.QUEUE_LABEL: as_name(queue)}) if queue else None
        if task := annotations.get("volcano.sh/task-spec"):
            joining.labels[names.ROLE_LABEL] = as_name(task)
        warnings = (f"Abreast ignores the annotation {key}" for key in _UNHONOURED if key in annotations)
        return joining._replace(warnings=tuple(warnings))

    def join_workload(self, meta: Raw, templates: Sequence[Raw]) -> Joining | None:
        notes = [object_at(each, "annotations") for each in (*templates, meta)]
        if _MINIMUM not in notes[-1] or any(_GROUP in each for each in notes[:-1]):
            return None
        if (size := parse_size(notes[-1][_MINIMUM])) is None:
            raise PodRefusedError(f"the annotation {_MINIMUM} must be a whole number from 1 to {MAX_MEMBERS}")
        queue = next((as_name(each[_QUEUE]) for each in notes if each.get(_QUEUE)), "")
        return Joining({names.QUEUE_LABEL: queue}, spec={"minMember": size})
