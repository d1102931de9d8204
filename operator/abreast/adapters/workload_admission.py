"""What the webhook does with a workload that is created or updated."""

from abreast.adapters.enabled import Adapters
from abreast.api import names
from abreast.api.objects import Raw
from abreast.gang.admission import PodRefusedError
from abreast.gang.spelling import key_mistakes
from abreast.workloads import handover
from abreast.workloads.fields import ensure, object_at
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.users import names_a_user


def admit_workload(adapters: Adapters, raw: Raw, *, queued: bool) -> None:
    """Mutates a new workload in place. `queued` is true if its namespace sends every pod to a queue."""
    if kind := adapters.workloads.find(raw["apiVersion"], raw["kind"]):
        _check(kind, raw)
        handover.on_create(kind, raw, _request(adapters, kind, raw, queued=queued))


def review_workload(adapters: Adapters, raw: Raw, old: Raw | None, manager: str, *, queued: bool) -> list[str]:
    """Returns the warnings for a workload and, if it is an update of `old`, mutates it in place."""
    if (kind := adapters.workloads.find(raw["apiVersion"], raw["kind"])) is None:
        return []
    if old is None or _annotations(kind, old) != _annotations(kind, raw):
        _check(kind, raw)
    if old is not None:
        is_resumed = kind.is_suspended(old) and not kind.is_suspended(raw)
        passed_on = names.QUEUE_LABEL in object_at(old, "metadata.labels") and not kind.is_suspendable(raw)
        handover.on_update(
            kind, raw, old, _request(adapters, kind, raw, queued=queued and (is_resumed or passed_on)), manager
        )
    adapted, warnings = adapters.adapt_workload(kind, raw)
    return warnings + key_mistakes(kind.name, adapted, kind.pod_templates(raw))


def record_submitter(adapters: Adapters, raw: Raw, old: Raw | None, user_info: Raw) -> list[str]:
    """Records the user in place, if the workload is for Abreast from now on, or names one. Returns the warnings."""
    if (kind := adapters.workloads.find(raw["apiVersion"], raw["kind"])) is None:
        return []
    named = any(map(names_a_user, (raw, old, *kind.inheriting_user(raw))))
    is_new = _is_for_abreast(adapters, kind, raw) and not (old and _is_for_abreast(adapters, kind, old))
    return adapters.record_user(raw, old, user_info) if named or is_new else []


def _is_for_abreast(adapters: Adapters, kind: WorkloadKind, raw: Raw) -> bool:
    labels = (object_at(each, "metadata.labels") for each in (adapters.read_workload(kind, raw), *kind.passed_on(raw)))
    return any(names.QUEUE_LABEL in each for each in labels) or any(map(adapters.claims, kind.pod_templates(raw)))


def _request(adapters: Adapters, kind: WorkloadKind, raw: Raw, *, queued: bool) -> Raw | None:
    """Returns the workload's metadata if it asks for a queue."""
    meta: Raw = adapters.adapt_workload(kind, raw)[0]["metadata"]
    if names.QUEUE_LABEL in object_at(meta, "labels"):
        return meta
    if not (queued and not kind.is_suspended(raw) and handover.is_outermost(kind, raw)):
        return None
    ensure(raw, "metadata.labels")[names.QUEUE_LABEL] = ""  # an empty value means the namespace's queue
    return object_at(raw, "metadata")


def _check(kind: WorkloadKind, raw: Raw) -> None:
    try:
        handover.check(kind, raw)
    except ValueError as error:
        raise PodRefusedError(str(error)) from error


def _annotations(kind: WorkloadKind, raw: Raw) -> list[object]:
    notes = (object_at(each, "metadata.annotations") for each in (raw, *kind.pod_templates(raw)))
    return [each.get(key) for each in notes for key in (names.SPEC_ANNOTATION, names.MIN_MEMBER_ANNOTATION)]
