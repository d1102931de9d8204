"""The adapter for Kueue's pod groups, which are declared by labels and annotations on plain pods."""

from collections.abc import Mapping

from abreast.adapters.adapter import Adapter, Joining, in_group
from abreast.api import names
from abreast.api.podgroup import MAX_MEMBERS
from abreast.gang.admission import PodRefusedError
from abreast.gang.declaration import parse_size

_GROUP = "kueue.x-k8s.io/pod-group-name"
_SIZE = "kueue.x-k8s.io/pod-group-total-count"
_UNHONOURED = (
    "priority-class",
    "max-exec-time-seconds",
    "podset-required-topology",
    "podset-preferred-topology",
    "pod-group-fast-admission",
    "retriable-in-group",
)


class Kueue(Adapter):
    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        joining = in_group(annotations.get(_GROUP) or labels.get(_GROUP))
        if joining is None:
            return None
        if (size := parse_size(annotations.get(_SIZE, ""))) is None:
            raise PodRefusedError(f"the annotation {_SIZE} must be a whole number from 1 to {MAX_MEMBERS}")
        if queue := labels.get("kueue.x-k8s.io/queue-name"):
            joining.labels[names.QUEUE_LABEL] = queue
        keys = (f"kueue.x-k8s.io/{name}" for name in _UNHONOURED)
        warnings = tuple(f"Abreast ignores {key}" for key in keys if key in labels or key in annotations)
        return joining._replace(size=size, spec={"maxMember": size}, warnings=warnings)
