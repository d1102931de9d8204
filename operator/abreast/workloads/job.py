"""Support for Jobs and CronJobs, including suspending a Job and predicting what its podFailurePolicy will do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from abreast.api import names
from abreast.api.grouping import Grouping, gang_of_owner
from abreast.api.objects import OwnerRef, Raw, conditions_of, controller_of, identity, is_true
from abreast.api.pod import Member
from abreast.api.resource import Resource
from abreast.api.sieve import POD_TEMPLATE, conditions, keep
from abreast.workloads.kind import Outcome, Patch, Workload, WorkloadKind, is_going, suspension_note
from abreast.workloads.templates import checked_count, pods_of, role_of

DUMPED_SPEC = keep(
    "parallelism completions suspend backoffLimit backoffLimitPerIndex podFailurePolicy", template=POD_TEMPLATE
)
_STOPPED_EXIT_CODES = (143, 137)  # killed by SIGTERM and by SIGKILL


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Workload):
    """The cached record of a Job, with what is needed to delete or stop its pods without failing it."""

    suspension_is_ours: bool  # Abreast set spec.suspend last; false if a user has since resumed and suspended the Job
    retries_left: int
    retries_per_index: int | None
    on_disruption: str  # the podFailurePolicy action for a pod with DisruptionTarget

    def may_replace(self, pods: Sequence[Member], terminating: Sequence[Member]) -> bool:
        if self.on_disruption != "Count":
            return self.on_disruption == "Ignore"
        # A pod that is being deleted and still has its finalizer is a failure that the Job has yet to count.
        failures = len(pods) + sum(pod.job_tracked_at is not None for pod in terminating)
        per_index = self.retries_per_index
        return failures < self.retries_left and (
            per_index is None or all(pod.index_failures + 1 < per_index for pod in pods)
        )

    def suspend(self, gang: str) -> list[Patch]:
        return [Patch(suspension_note(gang) | {"spec": {"suspend": True}})]

    def resume(self) -> list[Patch]:
        if not self.suspension_is_ours:
            return self.disown()
        resumed = Patch(suspension_note(None) | {"spec": {"suspend": False}})
        if not self.suspended or self.outcome:
            return [resumed]
        # The Job controller sets a new start time on resuming. If the old one is still there, Kubernetes 1.32.0 to
        # 1.34.1 may refuse that status update and every later one: https://issues.k8s.io/134521
        return [Patch({"status": {"startTime": None}}, "status"), resumed]


class JobKind(WorkloadKind):
    resource = Resource("batch/v1", "jobs", "Job")
    owns_pods = can_suspend = True
    patched_subresources = ("status",)
    warned_on = ("CREATE",)
    dumped_fields = keep(
        spec=DUMPED_SPEC, status=keep("succeeded failed failedIndexes uncountedTerminatedPods", conditions=conditions)
    )
    rank_key = "batch.kubernetes.io/job-completion-index"
    failures_key = "batch.kubernetes.io/job-index-failure-count"
    tracking_finalizer = "batch.kubernetes.io/job-tracking"

    def parse(self, raw: Raw) -> Job:
        meta, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
        by_type, parent = conditions_of(raw), controller_of(raw)
        uncounted = status.get("uncountedTerminatedPods") or {}
        succeeded = status.get("succeeded", 0) + len(uncounted.get("succeeded") or ())
        failed = status.get("failed", 0) + len(uncounted.get("failed") or ())
        failure = next((by_type[each] for each in ("Failed", "FailureTarget") if is_true(by_type, each)), None)
        # The Job controller applies these rules to every failed pod, including pods that a suspension stopped.
        rules = (spec.get("podFailurePolicy") or {}).get("rules") or []
        on_disruption = _first_action(rules, None)
        fails_when_stopped = any(_first_action(rules, code) == "FailJob" for code in _STOPPED_EXIT_CODES)
        return Job(
            **identity(raw),
            kind=self,
            role=role_of(raw),
            wanted=_wanted(spec, status, succeeded),
            outcome="Failed" if failure is not None else _other_outcome(raw, by_type),
            size=pods_at_once(spec),
            parent=parent,
            succeeded=succeeded,
            failure=failure.get("message") or failure.get("reason", "") if failure else "",
            # Any other parent controller, such as JobSet's, would resume the Job at once.
            suspendable=parent is None or parent.kind == CRON_JOB.name,
            suspended=bool(spec.get("suspend")),
            suspension_done=is_true(by_type, "Suspended"),
            suspended_by=(meta.get("annotations") or {}).get(names.SUSPENDED_BY_ANNOTATION),
            suspension_is_ours=_set_suspend_last(meta),
            retries_left=spec.get("backoffLimit", 6) - failed,
            retries_per_index=spec.get("backoffLimitPerIndex"),
            on_disruption=on_disruption or "Count",
            needs_disruption_mark=on_disruption in ("Ignore", "Count")
            and any(rule["action"] == "FailJob" for rule in rules),
            stop_hazard=_stop_hazard(meta["name"]) if fails_when_stopped else None,
        )

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        return gang_of_owner(owner) if self.resource.is_kind_of(owner) else None

    def with_defaults(self, manifest: Raw) -> Raw:
        checked_count(manifest["spec"], "parallelism")
        checked_count(manifest["spec"], "completions", bounded=False)
        return manifest

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        return pods_of(raw, pods_at_once(raw["spec"]), self.rank_key)


class CronJobKind(WorkloadKind):
    resource = Resource("batch/v1", "cronjobs", "CronJob")
    watched = False
    warned_on = ("CREATE",)
    template_path = "spec.jobTemplate.spec.template"

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        yield raw | {"kind": JOB.name, "spec": raw["spec"]["jobTemplate"]["spec"]}


JOB, CRON_JOB = JobKind(), CronJobKind()


def pods_at_once(spec: Raw) -> int:
    parallelism: int = spec.get("parallelism", 1)
    return parallelism if spec.get("completions") is None else min(parallelism, int(spec["completions"]))


def _wanted(spec: Raw, status: Raw, succeeded: int) -> int:
    parallelism: int = spec.get("parallelism", 1)
    if spec.get("completions") is None:
        return 0 if succeeded else parallelism  # a work queue: after one success no pod is replaced
    left: int = spec["completions"] - succeeded - _count(status.get("failedIndexes") or "")
    return max(min(parallelism, left), 0)


def _other_outcome(raw: Raw, by_type: dict[str, Raw]) -> Outcome | None:
    if is_true(by_type, "Complete") or is_true(by_type, "SuccessCriteriaMet"):
        return "Succeeded"
    return "Gone" if is_going(raw) else None


def _stop_hazard(name: str) -> str:
    return (
        f"a FailJob rule of the Job {name} matches a pod that is stopped, so a preemption or a rollback would fail "
        "the Job; begin its podFailurePolicy with the action Ignore for the condition DisruptionTarget"
    )


def _set_suspend_last(meta: Raw) -> bool:
    """Whether Abreast was the last to change spec.suspend, according to the Job's managedFields."""
    entries = meta.get("managedFields") or ()
    managers = {each.get("manager") for each in entries if "f:suspend" in each.get("fieldsV1", {}).get("f:spec", {})}
    return not managers or names.FIELD_MANAGER in managers


def _count(indexes: str) -> int:
    """How many indexes a list such as `1,3-5` names."""
    spans = (span.split("-") for span in indexes.split(",") if span)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _first_action(rules: list[Raw], exit_code: int | None) -> str | None:
    """Returns the action of the first podFailurePolicy rule that matches a pod with the DisruptionTarget condition.

    `exit_code` is the pod's exit code, or `None` for a pod that never ran.
    """
    for rule in rules:
        patterns, codes = rule.get("onPodConditions") or (), rule.get("onExitCodes")
        disrupted = any((each["type"], each.get("status", "True")) == ("DisruptionTarget", "True") for each in patterns)
        if disrupted or (codes and exit_code and (exit_code in codes["values"]) == (codes["operator"] == "In")):
            return str(rule["action"])
    return None
