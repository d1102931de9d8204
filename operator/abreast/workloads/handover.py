"""Hands a workload that has the queue label over to Abreast, by changing it in place.

One that can be suspended is suspended, and its templates get its gang's name. Any other passes the queue label on to
its templates, so that its pods wait at the gate. Either way the templates get the label `abreast.dev/workload`, which
tells what Abreast wrote there from what a user did.
"""

from abreast.api import names
from abreast.api.objects import Raw, controller_of
from abreast.api.stated_spec import stated_spec
from abreast.workloads.fields import ensure, managers_of, object_at, set_field
from abreast.workloads.kind import WorkloadKind, has_own_label

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_GATE = {"name": names.GATE}
_STATED = (names.SPEC_ANNOTATION, names.MIN_MEMBER_ANNOTATION)
_OUR_NOTES = (names.SUSPENDED_BY_ANNOTATION, names.CREATED_SUSPENDED_ANNOTATION)
# These write a whole manifest again, and leave no other sign of it.
_WRITERS_OF_MANIFESTS = ("kubectl-replace", "helm", "argocd-controller")


def check(kind: WorkloadKind, raw: Raw) -> None:
    """Raises ValueError if a spec annotation on the workload or on one of its templates is wrong."""
    for each in (raw, *kind.pod_templates(raw)):
        stated_spec(object_at(each, "metadata.annotations"))


def on_create(kind: WorkloadKind, raw: Raw, request: Raw | None) -> None:
    """`request` is the workload's metadata, as Abreast reads it, if the workload asks for a queue."""
    if request is None or not is_outermost(kind, raw):
        return
    if not kind.is_suspendable(raw):
        _pass_on(kind, raw, request)
        return
    if kind.is_suspended(raw):
        ensure(raw, "metadata.annotations")[names.CREATED_SUSPENDED_ANNOTATION] = "true"
    set_field(raw, kind.description.suspend or "", True)
    if name := raw["metadata"].get("name"):  # one with generateName has none yet, so the operator does the rest
        adopt(kind, raw, kind.name_gang(name))
    elif _marks(kind, raw):  # it is a copy of one that was queued
        for meta in (raw["metadata"], *(meta for meta, _, _ in kind.heirs(raw))):
            _drop(meta, "labels", names.GROUP_LABEL, names.WORKLOAD_LABEL)
        _drop(raw["metadata"], "annotations", names.SUSPENDED_BY_ANNOTATION)


def on_update(kind: WorkloadKind, raw: Raw, old: Raw, request: Raw | None, manager: str) -> None:
    """Keeps an edit from undoing the handover. `manager` is the field manager that makes it."""
    is_marked = kind.name in _marks(kind, old)
    if not is_outermost(kind, raw):
        return
    if not kind.is_suspendable(raw):
        if request is not None or is_marked:
            _pass_on(kind, raw, request, old)
    elif is_marked:
        label_templates(kind, raw, kind.name_gang(raw["metadata"]["name"]), kind.name)
        notes = object_at(old, "metadata.annotations")
        repeats = names.SUSPENDED_BY_ANNOTATION in notes or (
            names.CREATED_SUSPENDED_ANNOTATION in notes and not kind.is_suspended(old)
        )
        if repeats and _is_apply(raw, manager):
            set_field(raw, kind.description.suspend or "", kind.is_suspended(old))
            ensure(raw, "metadata.annotations").update({key: notes[key] for key in _OUR_NOTES if key in notes})
    elif kind.is_suspended(old) and not kind.is_suspended(raw) and kind.has_editable_templates(old):
        on_create(kind, raw, request)


def adopt(kind: WorkloadKind, raw: Raw, gang: str, *, gated: bool = False, resume: bool = False) -> None:
    """Marks a suspended workload as waiting for its gang or, if that has room already, resumes it."""
    ensure(raw, "metadata.annotations")[names.SUSPENDED_BY_ANNOTATION] = None if resume else gang
    label_templates(kind, raw, gang, kind.name, gated=gated)
    if resume:
        set_field(raw, kind.description.suspend or "", False)


def label_templates(kind: WorkloadKind, raw: Raw, gang: str, outermost: str, *, gated: bool = False) -> None:
    """Makes the workload's pods members of the gang. `outermost` is the kind of the workload that is queued."""
    heirs = list(kind.heirs(raw))
    for meta, spec, role in heirs:
        labels = ensure(meta, "labels")
        labels |= {names.GROUP_LABEL: gang, names.WORKLOAD_LABEL: outermost}
        if role:
            labels.setdefault(names.ROLE_LABEL, role)
        if gated and spec is not None and spec.get("schedulerName") != names.SCHEDULER:
            gates = [each for each in spec.get("schedulingGates") or () if each != _GATE]
            spec["schedulingGates"] = [*gates, _GATE]
    if not heirs:
        ensure(raw, "metadata.labels")[names.WORKLOAD_LABEL] = outermost


def remove_gates(kind: WorkloadKind, raw: Raw) -> bool:
    """Takes the scheduling gate out of the workload's templates, and returns whether any had it."""
    gated = [spec for _, spec, _ in kind.heirs(raw) if spec and _GATE in (spec.get("schedulingGates") or ())]
    for spec in gated:
        spec["schedulingGates"].remove(_GATE)
    return bool(gated)


def is_outermost(kind: WorkloadKind, raw: Raw) -> bool:
    """False for a part of another workload, and for one whose user has labelled its templates."""
    labels = [object_at(each, "metadata.labels") for each in kind.pod_templates(raw)]
    if any(map(has_own_label, labels)):
        return False
    parent = controller_of(raw)
    return parent is None or not (kind.is_part_of(parent) or _marks(kind, raw) - {kind.name})


def _marks(kind: WorkloadKind, raw: Raw) -> set[str]:
    """Returns the kinds of the queued workloads that have labelled this one's templates."""
    metas = [object_at(each, "metadata") for each in kind.passed_on(raw)] or [raw["metadata"]]
    return {mark for meta in metas if (mark := object_at(meta, "labels").get(names.WORKLOAD_LABEL))}


def _pass_on(kind: WorkloadKind, raw: Raw, request: Raw | None, old: Raw | None = None) -> None:
    """Copies the queue label and the annotations to the templates, or takes them back if there is no request."""
    for meta, _, role in kind.heirs(raw):
        labels = ensure(meta, "labels")
        for key, text in object_at(old or {}, "metadata.annotations").items():
            if key in _STATED and object_at(meta, "annotations").get(key) == text:
                _drop(meta, "annotations", key)
        if request is None:
            _drop(meta, "labels", names.QUEUE_LABEL, names.WORKLOAD_LABEL)
            continue
        labels |= {names.QUEUE_LABEL: request["labels"][names.QUEUE_LABEL], names.WORKLOAD_LABEL: kind.name}
        if role and not kind.description.child:
            labels.setdefault(names.ROLE_LABEL, role)
        # A watched workload's own annotations are read, and copying them would roll its pods at each edit.
        stated = {key: text for key, text in object_at(request, "annotations").items() if key in _STATED}
        if stated and (not kind.watched or kind.description.child or not kind.makes_gang(raw, [labels])):
            ensure(meta, "annotations").update(stated)


def _drop(meta: Raw, part: str, *keys: str) -> None:
    for key in keys:
        object_at(meta, part).pop(key, None)


def _is_apply(raw: Raw, manager: str) -> bool:
    """Whether the edit is a manifest that is applied, on the server or by kubectl, and not a patch of its own."""
    entries = (each for each in raw["metadata"].get("managedFields") or () if each.get("manager") == manager)
    appliers = managers_of(raw, "metadata", "annotations", _LAST_APPLIED)
    return manager in _WRITERS_OF_MANIFESTS or any(
        each.get("operation") == "Apply" or each in appliers for each in entries
    )
