"""The adapter for the coscheduling plugin of kubernetes-sigs/scheduler-plugins."""

from collections.abc import Mapping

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
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw
from abreast.api.podgroup import Phase
from abreast.gang.status import is_degraded

_PHASES = {
    Phase.WAITING: "Scheduling",
    Phase.RUNNING: "Running",
    Phase.SUCCEEDED: "Finished",
    Phase.FAILED: "Failed",
}


class Groups(Kind):
    api_version = "scheduling.x-k8s.io/v1alpha1"

    def translate(self, theirs: Foreign) -> Translation:
        spec = {
            "minMember": theirs.spec.get("minMember") or 1,
            "minResources": plain_resources(theirs.spec.get("minResources")),
            "scheduleTimeoutSeconds": theirs.spec.get("scheduleTimeoutSeconds"),
        }
        return Translation(spec | {"timeoutPolicy": "Retry"}, others(theirs.spec, spec))

    def status(self, theirs: Foreign, report: Report) -> Raw:
        phase = "Unknown" if is_degraded(report.status) else _PHASES.get(report.status.phase, "Pending")
        return counts(report.status) | {"phase": phase}


class Coscheduling(Adapter):
    scheduler_names = ("scheduler-plugins-scheduler",)
    kinds = (Groups(),)

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        return in_group(labels.get("scheduling.x-k8s.io/pod-group"))
