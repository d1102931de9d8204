"""Support for Jobs and CronJobs, including suspending a Job and predicting what its podFailurePolicy will do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, conditions_of, is_true
from abreast.api.pod import Member
from abreast.api.sieve import conditions, keep
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.annotations import POD_TEMPLATE
from abreast.workloads.fields import ensure, managers_of, object_at
from abreast.workloads.kind import WorkloadKind, has_own_label
from abreast.workloads.templates import check_count, pods_of, role_of
from abreast.workloads.workload import Patch, Workload

INDEX = "batch.kubernetes.io/job-completion-index"
DUMPED_SPEC = keep(
    "parallelism completions suspend backoffLimit backoffLimitPerIndex podFailurePolicy activeDeadlineSeconds",
    template=POD_TEMPLATE,
)
_SWEEP = f"if its pods don't need each other, as in a sweep, write `minMember: 1` in {names.SPEC_ANNOTATION}"
_STOPPED_EXIT_CODES = (143, 137)  # killed by SIGTERM and by SIGKILL


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Workload):
    """The cached record of a Job, with what is needed to delete or stop its pods without failing it."""

    has_started: bool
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

    def unlock(self) -> list[Patch]:
        # The Job controller sets a new start time on resuming. If the old one is still there, Kubernetes 1.32.0 to
        # 1.34.1 may refuse that status update and every later one: https://issues.k8s.io/134521
        is_stale = self.has_started and self.suspended and not self.outcome
        return [Patch({"status": {"startTime": None}}, "status")] if is_stale else []


JOB = KindDescription(
    api_version="batch/v1",
    kind="Job",
    pod_sets=[
        PodSetDescription(count="min([not_null(set.parallelism, `1`), not_null(set.completions, `2147483647`)])")
    ],
    suspend="spec.suspend",
    suspended="condition(@, 'Suspended')",
    succeeded="condition(@, 'Complete') || condition(@, 'SuccessCriteriaMet')",
    failed="condition(@, 'Failed') || condition(@, 'FailureTarget')",
    deadline="spec.activeDeadlineSeconds",
    keeps_succeeded=True,
    rank_labels=[INDEX],
)
CRON_JOB = KindDescription(
    api_version="batch/v1", kind="CronJob", pod_sets=[PodSetDescription(path="spec.jobTemplate.spec")]
)


class JobKind(WorkloadKind):
    optional, owns_pods, record = False, True, Job
    patched_subresources = ("status",)
    dumped_fields = keep(
        spec=DUMPED_SPEC, status=keep("succeeded failed failedIndexes uncountedTerminatedPods", conditions=conditions)
    )
    failures_key = "batch.kubernetes.io/job-index-failure-count"
    tracking_finalizer = "batch.kubernetes.io/job-tracking"

    def fields(self, raw: Raw) -> Raw:
        spec, status, by_type = raw["spec"], raw.get("status", {}), conditions_of(raw)
        uncounted = status.get("uncountedTerminatedPods") or {}
        succeeded = status.get("succeeded", 0) + len(uncounted.get("succeeded") or ())
        failed = status.get("failed", 0) + len(uncounted.get("failed") or ())
        failure = next((by_type[each] for each in ("Failed", "FailureTarget") if is_true(by_type, each)), None)
        # The Job controller applies these rules to every failed pod, including pods that a suspension stopped.
        rules = (spec.get("podFailurePolicy") or {}).get("rules") or []
        on_disruption = _first_action(rules, None)
        fails_when_stopped = any(_first_action(rules, code) == "FailJob" for code in _STOPPED_EXIT_CODES)
        return super().fields(raw) | {
            "role": role_of(raw),
            "wanted": _wanted(spec, status, succeeded),
            "size": pods_at_once(spec),
            "succeeded": succeeded,
            "failure": failure.get("message") or failure.get("reason", "") if failure else "",
            "has_started": "startTime" in status,
            "retries_left": spec.get("backoffLimit", 6) - failed,
            "retries_per_index": spec.get("backoffLimitPerIndex"),
            "on_disruption": on_disruption or "Count",
            "fails_on_disruption": on_disruption in ("FailJob", "FailIndex"),
            "stop_hazard": _stop_hazard(raw["metadata"]["name"]) if fails_when_stopped else None,
            "advice": _SWEEP,
        }

    def makes_gang(self, raw: Raw, template_labels: list[Raw]) -> bool:
        """With a label on its template, a Job's gang is made from its pods."""
        marked = any(each.get(names.WORKLOAD_LABEL) == self.name for each in template_labels)
        asks = marked or names.QUEUE_LABEL in (raw["metadata"].get("labels") or {})
        return asks and not any(map(has_own_label, template_labels))

    def has_run(self, raw: Raw) -> bool:
        # From Kubernetes 1.36 a suspension clears the start time, so Abreast's own marks count too.
        was_stopped = any(each["manager"] == names.FIELD_MANAGER for each in managers_of(raw, "spec", "suspend"))
        was_stopped |= names.SUSPENDED_BY_ANNOTATION in object_at(raw, "metadata.annotations")
        return was_stopped or "startTime" in raw.get("status", {})

    def is_run_by(self, parent: OwnerRef) -> bool:
        return CRON_JOB.resource.is_kind_of(parent)

    def has_editable_templates(self, raw: Raw) -> bool:
        return "startTime" not in raw.get("status", {})

    def with_defaults(self, manifest: Raw) -> Raw:
        is_queued = names.QUEUE_LABEL in object_at(manifest, "metadata.labels")  # then no pod is simulated
        check_count(manifest["spec"], "parallelism", bounded=not is_queued)
        check_count(manifest["spec"], "completions", bounded=False)
        return manifest

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        return pods_of(raw, raw["spec"]["template"], pods_at_once(raw["spec"]), INDEX)


class CronJobKind(WorkloadKind):
    optional = watched = False

    def heirs(self, raw: Raw) -> Iterator[tuple[Raw, Raw | None, str]]:
        yield ensure(raw, "spec.jobTemplate.metadata"), None, ""

    def passed_on(self, raw: Raw) -> list[Raw]:
        return [object_at(raw, "spec.jobTemplate")]

    def inheriting_user(self, raw: Raw) -> list[Raw]:
        return self.passed_on(raw)

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        template = raw["spec"]["jobTemplate"]
        meta = template.get("metadata", {}) | {key: raw["metadata"][key] for key in ("namespace", "name")}
        yield raw | {"kind": JOB.kind, "metadata": meta, "spec": template["spec"]}


def pods_at_once(spec: Raw) -> int:
    parallelism: int = spec.get("parallelism", 1)
    return parallelism if spec.get("completions") is None else min(parallelism, int(spec["completions"]))


def _wanted(spec: Raw, status: Raw, succeeded: int) -> int:
    parallelism: int = spec.get("parallelism", 1)
    if spec.get("completions") is None:
        return 0 if succeeded else parallelism  # a work queue: after one success no pod is replaced
    left: int = spec["completions"] - succeeded - _count(status.get("failedIndexes") or "")
    return max(min(parallelism, left), 0)


def _stop_hazard(name: str) -> str:
    return (
        f"a FailJob rule of the Job {name} matches a pod that is stopped, so a preemption or a rollback would fail "
        "the Job; begin its podFailurePolicy with the action Ignore for the condition DisruptionTarget"
    )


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
