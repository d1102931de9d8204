"""The interface that each kind of workload implements (`WorkloadKind`), and the record of a single `Workload`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from abreast.api import names
from abreast.api.grouping import Grouping
from abreast.api.objects import OwnerRef, Raw, Record
from abreast.api.pod import Member
from abreast.api.resource import Resource
from abreast.api.sieve import Fields

Outcome = Literal["Succeeded", "Failed", "Gone"]  # "Gone" means being deleted, or scaled to zero


class Patch(NamedTuple):
    """A merge patch for a workload, or for one of its subresources."""

    body: Raw
    subresource: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload(Record):
    """The cached record of one workload. Fields that don't apply to its kind keep their defaults."""

    kind: "WorkloadKind"
    size: int  # how many of its pods can exist before any has started
    wanted: int  # how many pods it would run now
    role: str = ""  # the role label in its pod template
    parent: OwnerRef | None = None  # its controller owner reference
    gang: str | None = None  # the gang's name, if the pods of all its child workloads form one gang
    # A message that says why it creates pods in sequence, so that `size` is not all of them.
    sequential: str | None = None

    outcome: Outcome | None = None  # `None` until the workload ends
    succeeded: int = 0  # how many of its pods have succeeded, by its own count
    failure: str = ""  # why it failed, as its own status says

    rolling: bool = False  # it is replacing its pods with a new version
    # If it is one version of a parent, as a ReplicaSet is of a Deployment: the parent's UID.
    version_of: str | None = None
    ready: int = 0  # how many of its pods are Ready
    ranks: range | None = None  # the indexes that its pods should have now, if a user can change them
    template_gang: str | None = None  # the gang that its pod template names, if it replaces its pods one by one

    suspendable: bool = False  # it is suspended to stop its gang; otherwise its pods are evicted
    suspended: bool = False
    suspension_done: bool = False  # its controller has acted on the suspension
    suspended_by: str | None = None  # the gang for which Abreast suspended it
    needs_disruption_mark: bool = False  # it would fail if pods without the condition DisruptionTarget were stopped
    stop_hazard: str | None = None  # a message that says why stopping its pods in any way would fail it

    def has_retired(self, pod: Member) -> bool:
        """Whether the pod's index is outside the workload's current range, so that the pod is removed on purpose."""
        return self.ranks is not None and pod.rank is not None and pod.rank not in self.ranks

    def may_replace(self, pods: Sequence[Member], terminating: Sequence[Member]) -> bool:
        """Whether the workload would replace these pods if they were deleted, and still have a retry left.

        `terminating` lists its pods that are already being deleted.
        """
        return True

    def suspend(self, gang: str) -> list[Patch]:
        """Returns the patches, in order, that suspend the workload for `gang`. Called only if it is `suspendable`."""
        raise NotImplementedError

    def resume(self) -> list[Patch]:
        """Returns the patches, in order, that undo `suspend`."""
        raise NotImplementedError

    def disown(self) -> list[Patch]:
        """Returns a patch that only removes the suspended-by annotation.

        The workload then stays suspended as if its user had suspended it, and Abreast never resumes it.
        """
        return [Patch(suspension_note(None))]


def suspension_note(gang: str | None) -> Raw:
    """Returns a patch for the annotation that tells Abreast's suspension from a user's, even after a crash."""
    return {"metadata": {"annotations": {names.SUSPENDED_BY_ANNOTATION: gang}}}


class WorkloadKind:
    """Describes one kind of workload, such as Job.

    To add a kind, subclass this and list an instance in `registry.py`. The watches, RBAC rules, webhook rules and
    cluster dumps are derived from that list.
    """

    resource: Resource
    optional = False  # the kind comes from a CRD, which a cluster may lack
    watched = True  # false if the workloads that it creates tell Abreast enough; `parse` is then never called
    owns_pods = False  # it creates pods directly, not through other workloads
    can_suspend = False
    patched_subresources: Sequence[str] = ()  # those that `Workload.suspend` and `resume` write to
    warned_on: Sequence[str] = ()  # the operations on which the webhook warns of labels that would be ignored
    template_path = "spec.template"
    dumped_fields: Fields = {}  # the fields that a cluster dump keeps; must cover all that `parse` reads

    # The keys that the kind's controller writes on each pod.
    rank_key: str | None = None  # the label or annotation with the pod's index
    failures_key: str | None = None  # the annotation with the number of failures of that index
    tracking_finalizer: str | None = None  # a pod that is deleted without this finalizer is not counted as a failure

    @property
    def name(self) -> str:
        return self.resource.kind

    def parse(self, raw: Raw) -> Workload:
        raise NotImplementedError

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        """Returns the gang of a pod that names a queue but no PodGroup, if this kind makes its pods one gang.

        Every kind is asked about every such pod, so check `owner`.
        """
        return None

    def pod_templates(self, raw: Raw) -> list[Raw]:
        for field in self.template_path.split("."):
            raw = part if isinstance(part := raw.get(field), dict) else {}
        return [raw] if raw else []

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

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        """Yields the pods, claims and workloads that the kind's controller would create before any pod has started."""
        raise NotImplementedError


def is_going(raw: Raw) -> bool:
    """Whether the workload is being deleted together with its pods, which is not so with --cascade=orphan."""
    meta = raw["metadata"]
    return "deletionTimestamp" in meta and "orphan" not in (meta.get("finalizers") or ())
