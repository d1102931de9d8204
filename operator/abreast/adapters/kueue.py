"""The adapter for the labels and annotations that Kueue reads on workloads and pods."""

from collections.abc import Mapping, Sequence

from abreast.adapters.adapter import Adapter, Joining, in_group
from abreast.adapters.kueue_queues import KINDS, UNREAD_KINDS
from abreast.api import names
from abreast.api.config import AdapterSettings
from abreast.api.model import check_strictly
from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_MEMBERS, PodGroupSpec
from abreast.api.stated_spec import parse_size
from abreast.gang.admission import PodRefusedError
from abreast.workloads.fields import object_at

_PREFIX = "kueue.x-k8s.io/"
_QUEUE, _GROUP, _SIZE = f"{_PREFIX}queue-name", f"{_PREFIX}pod-group-name", f"{_PREFIX}pod-group-total-count"
_PRIORITY, _SECONDS = f"{_PREFIX}priority-class", f"{_PREFIX}max-exec-time-seconds"
_REQUIRED, _PREFERRED = f"{_PREFIX}podset-required-topology", f"{_PREFIX}podset-preferred-topology"
_SLICE, _SLICE_SIZE = f"{_PREFIX}podset-slice-required-topology", f"{_PREFIX}podset-slice-size"
_UNHONOURED = (
    "pod-group-fast-admission",
    "retriable-in-group",
    "job-min-parallelism",
    "podset-group-name",
    "podset-slice-required-topology-constraints",
    "prebuilt-workload-name",
)


class Kueue(Adapter):
    kinds, unread_kinds = tuple(kind() for kind in KINDS), UNREAD_KINDS

    def __init__(self, settings: AdapterSettings) -> None:
        super().__init__(settings)
        self.kinds = tuple(kind(settings.kueue_version) for kind in KINDS)

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        group = in_group(annotations.get(_GROUP) or labels.get(_GROUP))
        if group is None and (_QUEUE not in labels or names.WORKLOAD_LABEL in labels):
            return None
        joining = _joining(labels, annotations, [annotations])
        if group is None:
            return joining
        if (size := parse_size(annotations.get(_SIZE, ""))) is None:
            raise PodRefusedError(f"the annotation {_SIZE} must be a whole number from 1 to {MAX_MEMBERS}")
        spec = {"maxMember": size} | (joining.spec or {})
        return joining._replace(labels=joining.labels | group.labels, size=size, spec=spec)

    def join_workload(self, meta: Raw, templates: Sequence[Raw]) -> Joining | None:
        labels, of_pods = object_at(meta, "labels"), [object_at(each, "annotations") for each in templates]
        # Kubernetes copies a pod group's labels from the template to a Job that has none.
        is_pod_group = any(_GROUP in object_at(each, "labels") | object_at(each, "annotations") for each in templates)
        return (
            _joining(labels, object_at(meta, "annotations"), of_pods) if _QUEUE in labels and not is_pod_group else None
        )


def _joining(
    labels: Mapping[str, str], annotations: Mapping[str, str], of_pods: Sequence[Mapping[str, str]]
) -> Joining:
    topologies = [found for each in of_pods if (found := _topology(each))]
    spec: Raw = {"priorityClassName": labels[_PRIORITY]} if _PRIORITY in labels else {}
    if _SECONDS in labels:
        spec["maxRuntimeSeconds"] = _number(labels, _SECONDS)
    if topologies:
        spec["topology"] = topologies[-1]
        # Kueue finds a domain for each pod set, and a segment that is big enough is all the members of one role.
        if len(of_pods) > 1 and "segment" not in spec["topology"] and (key := spec["topology"].get("required")):
            spec["topology"] = {"segment": {"key": key, "size": MAX_MEMBERS}}
    try:
        if spec:
            check_strictly(PodGroupSpec, {"minMember": 1} | spec)
    except ValueError as error:
        raise PodRefusedError(f"a label or an annotation for Kueue is wrong: {error}") from error
    keys = (_PREFIX + name for name in _UNHONOURED)
    warnings = [
        f"Abreast ignores {key}" for key in keys if any(key in each for each in (labels, annotations, *of_pods))
    ]
    if any(each != topologies[-1] for each in topologies):
        warnings.append("a gang has one topology, so the annotations of the last template hold for all")
    queue = {names.QUEUE_LABEL: labels[_QUEUE]} if labels.get(_QUEUE) else {}
    return Joining(queue, spec=spec, warnings=tuple(warnings))


def _topology(annotations: Mapping[str, str]) -> Raw:
    topology: Raw = {"required": annotations[_REQUIRED]} if _REQUIRED in annotations else {}
    if _PREFERRED in annotations:
        topology["preferred"] = [annotations[_PREFERRED]]
    if _SLICE in annotations and _SLICE_SIZE in annotations:
        topology["segment"] = {"key": annotations[_SLICE], "size": _number(annotations, _SLICE_SIZE)}
    return topology


def _number(texts: Mapping[str, str], key: str) -> int:
    if not (texts[key].isascii() and texts[key].isdecimal() and len(texts[key]) < 10):
        raise PodRefusedError(f"{key} must be a whole number, not {texts[key][:40]!r}")
    return int(texts[key])
