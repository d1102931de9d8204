"""`WorkloadKind` reads the workloads of one kind, going by the kind's description."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from abreast.api import names
from abreast.api.grouping import Grouping, gang_of_owner
from abreast.api.objects import Key, OwnerRef, Raw, as_name, conditions_of, controller_of, identity
from abreast.api.podgroup import MAX_MEMBERS
from abreast.api.resource import Resource
from abreast.api.sieve import Fields, sift
from abreast.api.stated_spec import stated_spec
from abreast.api.tenants import user_in
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.annotations import POD_TEMPLATE
from abreast.workloads.fields import ensure, entries_at, evaluate, field_at, managers_of, object_at, set_field
from abreast.workloads.templates import pods_of
from abreast.workloads.workload import Outcome, PodSet, Workload

SUMMARY = "abreastSummary"  # where a dump has what `summarize` read of a custom resource
_NO_PODS = "its queue label has no effect, since it has no pod template and can't be suspended"


class Template(NamedTuple):
    """A pod set in a workload's manifest."""

    description: PodSetDescription
    entry: Raw  # the part of the workload that is the set
    scope: Raw  # what the set's expressions see

    @property
    def body(self) -> Raw:
        """The pod template, or an empty object if the set has none."""
        stated = object_at(self.entry, self.description.template)
        return stated or evaluate(self.description.default_template, self.scope, {})

    @property
    def role(self) -> str:
        return str(evaluate(self.description.role, self.scope, "")).lower()

    def ensure(self) -> Raw:
        """Returns the pod template for editing, after writing out the default one if the set has none."""
        set_field(self.entry, self.description.template, self.body)
        return ensure(self.entry, self.description.template)


class WorkloadKind:
    """One kind of workload. A subclass adds what a description can't say, such as a Job's count of its retries."""

    optional = True  # the kind comes from a CRD, which a cluster may lack
    watched = True  # false if the workloads that it creates tell Abreast enough; `parse` is then never called
    is_reviewed = True  # the webhook sees it
    owns_pods = False  # it is built into Kubernetes, and creates pods directly
    patched_subresources: Sequence[str] = ()  # those that `Workload.suspend` and `resume` write to
    dumped_fields: Fields | None = None  # the fields that a dump keeps. `None`: it keeps the summary
    references: Sequence[tuple[Resource, Fields]] = ()  # the kinds that `waiting_child` reads, which a dump keeps too
    grouping: Grouping = "workload"
    record: type[Workload] = Workload
    known: frozenset[tuple[str, str]] = frozenset()  # every kind of the registry, which sets this

    # The keys that the kind's controller writes on each pod.
    failures_key: str | None = None  # the annotation with the number of failures of that index
    tracking_finalizer: str | None = None  # a pod that is deleted without this finalizer is not counted as a failure

    def __init__(self, description: KindDescription) -> None:
        self.description, self.resource, self.name = description, description.resource, description.kind
        self.can_suspend = description.suspend is not None
        self.rank_key = next(iter(description.rank_labels), None)
        self.prefix = self.name.lower()  # of its gangs' names

    # Reading a workload

    def templates(self, raw: Raw) -> Iterator[Template]:
        for description in self.description.pod_sets:
            for key, entry in entries_at(raw, description.path):
                scope = raw | {"set": entry, "key": key}
                if not description.when or evaluate(description.when, scope):
                    yield Template(description, entry, scope)

    def pod_templates(self, raw: Raw) -> list[Raw]:
        return [body for each in self.templates(raw) if (body := self.pod_template(each))]

    def pod_template(self, template: Template) -> Raw:
        return template.body

    def pod_sets(self, raw: Raw) -> Iterator[PodSet]:
        for each in self.templates(raw):
            yield from [found] if (found := self.pod_set(raw, each)).count else ()

    def pod_set(self, raw: Raw, each: Template) -> PodSet:
        what = f"the pod set {each.role}" if each.role else "it"
        count = _whole(evaluate(each.description.count, each.scope, 1), f"the size of {what}")
        first = _whole(evaluate(each.description.first, each.scope, count), f"the first size of {what}")
        template = sift(self.pod_template(each), POD_TEMPLATE)
        if count and not object_at(template, "spec").get("containers"):
            raise ValueError(f"{what} has no pod template with a container")
        labels = ensure(template, "metadata.labels")
        own = {self.description.name_label: raw["metadata"]["name"], self.description.role_label: each.role}
        template["metadata"]["labels"] = labels | {key: value for key, value in own.items() if key}
        role = labels.get(names.ROLE_LABEL) or each.role
        least = evaluate(each.description.least, each.scope)
        least = least and min(_whole(least, f"the least size of {what}"), count)
        return PodSet(role=role, count=count, first=min(first, count), least=least, template=template)

    def summarize(self, raw: Raw) -> Raw:
        """Reads all that depends on the description, as plain data."""
        description, metas = self.description, [object_at(each, "metadata") for each in self.pod_templates(raw)]
        labels = [object_at(meta, "labels") for meta in metas]
        failure = conditions_of(raw).get("Failed", {}) or object_at(raw, "status")
        groups = {each.get(names.GROUP_LABEL) for each in labels}
        return {
            "suspendable": self.is_suspendable(raw),
            "suspended": self.is_suspended(raw),
            "suspensionDone": bool(evaluate(description.suspended, raw, not description.suspended)),
            "outcome": self.outcome(raw),
            "failure": str(failure.get("reason", "")),  # a message may quote a container's output
            "deadline": evaluate(description.deadline, raw),
            "joins": groups.pop() if len(groups) == 1 else None,
            "marks": sorted({each.get(names.WORKLOAD_LABEL, "") for each in labels}),
            "hasOwnLabels": any(map(has_own_label, labels)),
        } | (self._summarize_gang(raw, metas) if self.makes_gang(raw, labels) else _summarize_spec(raw))

    def _summarize_gang(self, raw: Raw, metas: list[Raw]) -> Raw:
        try:
            stated = self.implied_spec(raw)
            for meta in (*metas, raw["metadata"]):
                stated |= stated_spec(object_at(meta, "annotations"))
            sets = list(self.pod_sets(raw))
        except ValueError as error:
            return {"podSets": [], "problem": str(error)}
        # If a user has labelled only some templates, the others' pods are not gated and so are not members.
        sets = [each for each in sets if has_own_label(each.template["metadata"]["labels"])] or sets
        if (total := sum(each.count for each in sets)) > MAX_MEMBERS and "minMember" not in stated:
            problem = f"it has {total} pods, and a gang has at most {MAX_MEMBERS}"
            return {
                "podSets": [],
                "problem": f"{problem}; if fewer will do, write minMember in {names.SPEC_ANNOTATION}",
            }
        fields = [{name: getattr(each, name) for name in PodSet.__slots__} for each in sets]
        return {"podSets": fields, "statedSpec": stated} | self.stages(raw)

    def parse(self, raw: Raw, stored: Raw | None = None) -> Workload:
        """`stored` is the object as the API server has it, if an adapter has translated it into `raw`."""
        fields, stored = self.fields(raw), stored or raw
        is_part = fields["parent"] and not fields["queued"] and fields["pod_sets"]
        if fields["suspended"] and (is_part or (fields["queued"] and not fields["labelled"])):
            slim = stored | {"metadata": stored["metadata"] | {"managedFields": []}}
            fields["manifest"] = orjson.dumps(slim, option=orjson.OPT_NON_STR_KEYS)
        return self.record(**fields)

    def fields(self, raw: Raw) -> Raw:
        """Returns the fields of the workload's record."""
        meta, parent, summary = raw["metadata"], controller_of(raw), raw.get(SUMMARY) or self.summarize(raw)
        queue = (meta.get("labels") or {}).get(names.QUEUE_LABEL)
        # A workload that has no templates of its own carries the mark itself.
        marked = summary["marks"] or [object_at(meta, "labels").get(names.WORKLOAD_LABEL, "")]
        sets, marks = [PodSet(**each) for each in summary.get("podSets", ())], set(marked) - {""}
        is_child = parent is not None and (self.is_part_of(parent) or bool(marks - {self.name}))
        asks = (queue is not None or self.name in marks) and not summary["hasOwnLabels"]
        queued = asks and summary["suspendable"] and not is_child and (bool(marks) or not self.has_run(raw))
        suspended_by = (meta.get("annotations") or {}).get(names.SUSPENDED_BY_ANNOTATION)
        labelled = "" not in marked
        mistake = None
        if asks and not (marks or is_child or summary["suspended"] or summary["outcome"]):
            hint = "create it with suspend: true" if summary["suspendable"] else "put the label on its pod template"
            mistake, queued = f"its queue label has no effect, since no webhook saw it on a new workload; {hint}", False
            mistake = mistake if summary["marks"] or summary["suspendable"] else _NO_PODS
        elif asks and parent and is_child and not marks:
            mistake = f"Abreast ignores the label {names.QUEUE_LABEL} here; it belongs on the {parent.kind}"
        setters = managers_of(raw, *(self.description.suspend or "").split(".")) if suspended_by else []
        return dict(
            identity(raw),
            kind=self,
            created=datetime.fromisoformat(meta["creationTimestamp"]),
            size=sum(each.first for each in sets),
            wanted=sum(each.count for each in sets),
            parent=parent,
            gang=self.gang_name(raw, queued=queued) if "podSets" in summary else None,
            groups=summary.get("groups"),
            joins=summary["joins"],
            queued=queued,
            labelled=labelled,
            queue=queue,
            user=user_in(meta.get("annotations") or {}),
            pod_sets=sets,
            idle_roles=frozenset(summary.get("idleRoles", ())),
            stage=summary.get("stage", 0),
            stated_spec=summary.get("statedSpec", {}),
            problem=summary.get("problem"),
            mistake=mistake,
            deadline=summary["deadline"],
            outcome=summary["outcome"],
            failure=summary["failure"],
            # Any other parent's controller might resume it at once.
            suspendable=summary["suspendable"] and (queued or parent is None or self.is_run_by(parent)),
            suspended=summary["suspended"],
            suspension_done=summary["suspensionDone"],
            suspended_by=suspended_by,
            suspension_is_ours=queued or not setters or any(each["manager"] == names.FIELD_MANAGER for each in setters),
        )

    def is_suspendable(self, raw: Raw) -> bool:
        return self.can_suspend and bool(evaluate(self.description.suspendable, raw, not self.description.suspendable))

    def is_suspended(self, raw: Raw) -> bool:
        return self.can_suspend and field_at(raw, self.description.suspend or "") is True

    def outcome(self, raw: Raw) -> Outcome | None:
        if evaluate(self.description.failed, raw):
            return "Failed"
        if evaluate(self.description.succeeded, raw):
            return "Succeeded"
        # With --cascade=orphan its pods stay.
        meta = raw["metadata"]
        return "Gone" if "deletionTimestamp" in meta and "orphan" not in (meta.get("finalizers") or ()) else None

    def has_run(self, raw: Raw) -> bool:
        """Whether it is known to have had pods, so that a suspension does not hand it over to Abreast."""
        return False

    def makes_gang(self, raw: Raw, template_labels: list[Raw]) -> bool:
        """Whether a gang may be made from the workload, so that its templates must be kept."""
        return True

    def implied_spec(self, raw: Raw) -> Raw:
        """Returns the PodGroup fields that follow from the workload's own."""
        return {}

    def stages(self, raw: Raw) -> Raw:
        """Returns the summary's `stage`, `idleRoles` and `groups`, if the kind has them."""
        return {}

    def is_run_by(self, parent: OwnerRef) -> bool:
        """Whether this parent only starts such workloads, and leaves their suspend field alone."""
        return False

    def is_part_of(self, parent: OwnerRef) -> bool:
        """Whether this parent is a workload, which is then queued in place of its child."""
        return (parent.api_version, parent.kind) in self.known and not self.is_run_by(parent)

    # Its pods

    def gang_name(self, raw: Raw, *, queued: bool) -> str:
        meta = raw["metadata"]
        if queued or self.description.name_label:
            return self.name_gang(meta["name"])
        return gang_of_owner(OwnerRef(self.resource.api_version, self.name, meta["name"], meta["uid"]))[0]

    def name_gang(self, workload: str) -> str:
        return as_name(f"{self.prefix}-{workload}")

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        """Returns the gang of a pod that names a queue but no PodGroup, if it is of this kind's workload.

        Every kind is asked about every such pod.
        """
        description, is_own = self.description, self.resource.is_kind_of(owner)
        if name := labels.get(description.name_label or ""):
            return (self.name_gang(name), self.grouping) if is_own or owner.kind in description.owned_through else None
        return gang_of_owner(owner) if is_own and self.watched and not description.name_label else None

    def role_of(self, labels: Mapping[str, str]) -> str:
        return labels.get(self.description.role_label or "", "").lower()

    # Handing a workload over to Abreast

    def heirs(self, raw: Raw) -> Iterator[tuple[Raw, Raw | None, str]]:
        """Yields for editing the metadata that the workload passes on, each with its pod spec and a role to label."""
        for each in [each for each in self.templates(raw) if each.body]:
            template = each.ensure()
            yield ensure(template, "metadata"), template.get("spec"), "" if self.description.role_label else each.role

    def passed_on(self, raw: Raw) -> list[Raw]:
        """Returns the templates whose metadata `heirs` yields."""
        return self.pod_templates(raw)

    def inheriting_user(self, raw: Raw) -> list[Raw]:
        """Returns the templates of the workloads that it creates, if they can't get its user in another way."""
        return []

    def has_editable_templates(self, raw: Raw) -> bool:
        """Whether the API server lets the suspended workload's templates be labelled."""
        return True

    # The methods below are for `abreast plan`, which works from a manifest, without an API server or controllers.

    def typed_parts(self, manifest: Raw) -> Iterator[tuple[str, Raw]]:
        """Yields the parts of the manifest that can be validated, each with its type's name in the Kubernetes API."""
        if self.optional:  # the Kubernetes client has no type for a custom resource
            yield from (("PodTemplateSpec", each) for each in self.pod_templates(manifest))
        else:
            yield self.name, manifest

    def with_defaults(self, manifest: Raw) -> Raw:
        """Returns the manifest with the API server's defaults. Raises ValueError if the API server would refuse it."""
        return manifest

    def waiting_child(self, raw: Raw, find: Callable[[str, Key], Raw | None]) -> Raw | None:
        """Returns the workload that its controller would create while it is suspended, if that has its templates."""
        return None

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        """Yields the pods, claims and workloads that the kind's controller would create before any pod has started."""
        for number, each in enumerate(self.pod_sets(raw)):
            for pod in pods_of(raw, each.template, min(each.first, MAX_MEMBERS), self.rank_key, f"{number}-"):
                pod["metadata"]["labels"] |= each.selector
                yield pod


def has_own_label(labels: Mapping[str, str]) -> bool:
    """Whether a user has labelled this pod template for Abreast. Its pods then wait at the gate."""
    return names.WORKLOAD_LABEL not in labels and (names.QUEUE_LABEL in labels or names.GROUP_LABEL in labels)


def _summarize_spec(raw: Raw) -> Raw:
    try:
        return {"statedSpec": stated_spec(object_at(raw, "metadata.annotations"))}
    except ValueError as error:
        return {"problem": str(error)}


def _whole(value: Any, what: str) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{what} must be a whole number, not {repr(value)[:40]}")
    return value
