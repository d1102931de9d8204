"""What Abreast needs to know of a kind of workload, and of one workload."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from abreast.api import names
from abreast.api.grouping import Grouping
from abreast.api.objects import OwnerRef, Raw, Record
from abreast.api.pod import Member
from abreast.api.resource import Resource
from abreast.api.sieve import Fields

Outcome = Literal["Succeeded", "Failed", "Gone"]


class Patch(NamedTuple):
    """A merge patch for a workload, or for one of its subresources."""

    body: Raw
    subresource: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload(Record):
    """The slim record of one workload. A kind leaves at their defaults the fields that mean nothing for it."""

    kind: "WorkloadKind"
    size: int  # how many of its pods can exist before any has started
    wanted: int  # how many pods it would run now
    role: str = ""  # of its pods
    parent: OwnerRef | None = None  # its controller
    gang: str | None = None  # the name of the one gang that the pods of all its children form
    sequential: str | None = None  # why `size` is not all of its pods, for a message

    outcome: Outcome | None = None
    succeeded: int = 0  # how many of its pods have succeeded, by its own count
    failure: str = ""  # its own words for why it failed

    rolling: bool = False  # it is replacing its pods with a new version
    version_of: str | None = None  # the UID of a parent that has one workload like this for each version of its pods
    ready: int = 0  # how many of its pods are Ready
    ranks: range | None = None  # those that its pods should have now, if a user can move them
    template_gang: str | None = None  # the gang that its next pods will name, if it replaces its pods one by one

    suspendable: bool = False  # a stop suspends it. The pods of any other workload are evicted
    suspended: bool = False
    suspension_done: bool = False  # its controller has acted on the suspension
    suspended_by: str | None = None  # the gang for which we suspended it
    needs_disruption_mark: bool = False  # it would fail if pods without the condition DisruptionTarget were stopped
    stop_hazard: str | None = None  # why it would fail if its pods were stopped in any way, for a message

    def has_retired(self, pod: Member) -> bool:
        """Whether it removes this pod on purpose, to make one of another rank."""
        return self.ranks is not None and pod.rank is not None and pod.rank not in self.ranks

    def may_replace(self, pods: Sequence[Member], terminating: Sequence[Member]) -> bool:
        """Whether it would make new pods if these were deleted, and still have a retry for a failure of its own."""
        return True

    def suspend(self, gang: str) -> list[Patch]:
        """The patches, in order, that suspend it and note for which gang. Only a `suspendable` workload is asked."""
        raise NotImplementedError

    def resume(self) -> list[Patch]:
        """The patches, in order, that undo `suspend`."""
        raise NotImplementedError

    def disown(self) -> list[Patch]:
        """Removes our note alone. It then stays suspended as if its user had done that, and we never resume it."""
        return [Patch(suspension_note(None))]


def suspension_note(gang: str | None) -> Raw:
    """The annotation that tells our suspension from a user's, also after a crash."""
    return {"metadata": {"annotations": {names.SUSPENDED_BY_ANNOTATION: gang}}}


class WorkloadKind:
    """Subclass it and list an instance in `registry.py`. Watches, rights, the webhook and dumps follow from that."""

    resource: Resource
    optional = False  # it comes from a CRD, which a cluster may lack
    watched = True  # if not, the workloads that it creates say all that we need, and `parse` is never called
    owns_pods = False  # it creates pods itself, and not through other workloads
    can_suspend = False
    patched_subresources: Sequence[str] = ()  # those that `Workload.suspend` and `resume` write to
    warned_on: Sequence[str] = ()  # the operations on which the webhook warns of labels that would be ignored
    template_path = "spec.template"
    dumped_fields: Fields = {}  # must cover all that `parse` reads

    # What its controller writes on each pod.
    rank_key: str | None = None  # the label or annotation with the pod's index
    failures_key: str | None = None  # the annotation with the number of failures of that index
    tracking_finalizer: str | None = None  # a pod that is deleted without it counts as no failure

    @property
    def name(self) -> str:
        return self.resource.kind

    def parse(self, raw: Raw) -> Workload:
        raise NotImplementedError

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        """The gang of a pod that names only a queue, if this kind makes its pods one gang. Every kind is asked."""
        return None

    def pod_templates(self, raw: Raw) -> list[Raw]:
        for field in self.template_path.split("."):
            raw = raw.get(field) or {}
        return [raw] if raw else []

    # The rest is for `abreast plan`, which has a manifest and neither an API server nor a controller.

    def typed_parts(self, manifest: Raw) -> Iterator[tuple[str, Raw]]:
        """The parts whose fields can be checked, each with the name of its type in Kubernetes' API."""
        yield self.name, manifest

    def with_defaults(self, manifest: Raw) -> Raw:
        """As the API server would store it. Raises ValueError for what that would refuse."""
        return manifest

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        """The pods, claims and workloads that its controller would create before any pod has started."""
        raise NotImplementedError


def is_going(raw: Raw) -> bool:
    """Whether its pods are about to be deleted with it. Under --cascade=orphan they stay."""
    meta = raw["metadata"]
    return "deletionTimestamp" in meta and "orphan" not in (meta.get("finalizers") or ())
