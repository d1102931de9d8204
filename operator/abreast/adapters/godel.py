"""The adapter for the PodGroups of the Gödel scheduler."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from abreast.adapters.adapter import Adapter, Joining, Kind, Report, Translation, counts, in_group, others
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw, timestamp
from abreast.api.podgroup import Phase

_TIMEOUT_SECONDS = 300
_FINAL = ("Scheduled", "Timeout")


class Groups(Kind):
    api_version = "scheduling.godel.kubewharf.io/v1alpha1"

    def translate(self, theirs: Foreign) -> Translation | None:
        if theirs.status.get("phase") == "Timeout":
            return None
        affinity = theirs.spec.get("affinity") or {}
        together = affinity.get("podGroupAffinity") or {}
        required, preferred = (
            [term["topologyKey"] for term in together.get(key) or ()] for key in ("required", "preferred")
        )
        deadline = self.deadline(theirs)
        spec = {
            "minMember": theirs.spec.get("minMember") or 1,
            "priorityClassName": theirs.spec.get("priorityClassName") or None,
            "scheduleDeadline": deadline and timestamp(deadline),
            "topology": {"required": next(iter(required), None), "preferred": preferred}
            if required or preferred
            else None,
        }
        ignored = [
            *others(theirs.spec, ("minMember", "priorityClassName", "scheduleTimeoutSeconds", "affinity")),
            *others(affinity, ("podGroupAffinity",), "spec.affinity"),
            *others(together, ("required", "preferred"), "spec.affinity.podGroupAffinity"),
            *(f"the further required topologyKey {key}" for key in required[1:]),
        ]
        return Translation(spec, ignored)

    def deadline(self, theirs: Foreign) -> datetime | None:
        """The timeout counts from the object's creation, until the phase is Scheduled or Timeout."""
        seconds = theirs.spec.get("scheduleTimeoutSeconds") or _TIMEOUT_SECONDS
        return None if theirs.status.get("phase") in _FINAL else theirs.created + timedelta(seconds=seconds)

    def status(self, theirs: Foreign, report: Report) -> Raw:
        ours, deadline = report.status, self.deadline(theirs)
        if deadline is None:
            phase = theirs.status["phase"]
        elif ours.attempt and ours.attempt.ran_at:
            phase = "Scheduled"
        elif ours.phase == Phase.TIMED_OUT or (ours.phase != Phase.WAITING and report.now >= deadline):
            phase = "Timeout"
        else:
            phase = "PreScheduling" if ours.phase == Phase.WAITING else "Pending"
        return counts(ours) | {"phase": phase}


class Godel(Adapter):
    scheduler_names = ("godel-scheduler",)
    kinds = (Groups(),)

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        return in_group(annotations.get("godel.bytedance.com/pod-group-name"))
