"""The slim record of a workload that creates pods: a Job, a JobSet, a ReplicaSet or a StatefulSet."""

from dataclasses import dataclass
from typing import Literal

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw, Record, conditions_of, controller_of, identity, is_true

# The kinds that we watch. Of any other owner we know only what its pods tell.
WATCHED_KINDS = {("batch/v1", "Job"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}
_STOPPED_EXIT_CODES = (143, 137)  # by SIGTERM and by SIGKILL


@dataclass(frozen=True, slots=True, kw_only=True)
class Owner(Record):
    role: str
    wanted: int  # how many pods it would run now
    outcome: Literal["Succeeded", "Failed", "Gone"] | None
    size: int  # how many of its pods can exist before any has started
    parent: OwnerRef | None
    sequential: str | None = None  # why that is not all of them
    rolling: bool = False  # it is replacing its pods with a new version
    ready: int = 0  # of a Deployment's ReplicaSet


@dataclass(frozen=True, slots=True, kw_only=True)
class Job(Owner):
    succeeded: int
    failure: str
    suspended: bool
    suspension_done: bool
    suspended_by: str | None  # the gang for which we suspended it
    suspension_is_ours: bool  # not if its user has resumed it and suspended it again since
    retries_left: int
    retries_per_index: int | None
    on_disruption: str  # the podFailurePolicy action for a pod with DisruptionTarget
    # The Job controller tries FailJob rules on every failed pod, also on those that a suspension has stopped.
    needs_disruption_mark: bool = False  # the condition DisruptionTarget keeps such a rule from matching
    fails_when_stopped: bool = False  # nothing does

    @property
    def suspendable(self) -> bool:
        """A controller such as JobSet's would resume it at once."""
        return self.parent is None or self.parent.kind == "CronJob"


def parse_replicated(raw: Raw) -> Owner:
    replicas = raw["spec"].get("replicas", 1)
    gone = replicas == 0 or "deletionTimestamp" in raw["metadata"]
    status, ordered = raw.get("status", {}), raw["spec"].get("podManagementPolicy") == "OrderedReady" and replicas > 1
    return Owner(
        **identity(raw),
        role=_role(raw),
        wanted=replicas,
        outcome="Gone" if gone else None,
        size=1 if ordered else replicas,
        parent=(parent := controller_of(raw)),
        sequential=f"the StatefulSet {raw['metadata']['name']} is ordered, so it creates each pod only once the one "
        "before is Ready; set podManagementPolicy: Parallel"
        if ordered
        else None,
        rolling=status.get("currentRevision") != status.get("updateRevision"),
        ready=min(status.get("readyReplicas", 0), replicas) if parent and parent.kind == "Deployment" else 0,
    )


def parse_job_set(raw: Raw) -> Owner:
    jobs, first = raw["spec"].get("replicatedJobs") or [], first_jobs(raw["spec"])
    size = sum(each.get("replicas", 1) * _at_once(each["template"].get("spec", {})) for each in first)
    later = f"the JobSet {raw['metadata']['name']} creates some Jobs only once others run; remove its start order"
    return Owner(
        **identity(raw),
        role="",
        wanted=size,
        outcome=None,
        size=size,
        parent=None,
        sequential=later if len(first) < len(jobs) else None,
    )


def first_jobs(job_set: Raw) -> list[Raw]:
    """The entries of a JobSet's spec that wait for no other."""
    jobs = job_set.get("replicatedJobs") or []
    in_order = (job_set.get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder"
    return jobs[:1] if in_order else [each for each in jobs if not each.get("dependsOn")]


def parse_job(raw: Raw) -> Job:
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
    conditions = conditions_of(raw)
    uncounted = status.get("uncountedTerminatedPods") or {}
    succeeded = status.get("succeeded", 0) + len(uncounted.get("succeeded") or ())
    failed = status.get("failed", 0) + len(uncounted.get("failed") or ())
    failure = next((conditions[c] for c in ("Failed", "FailureTarget") if is_true(conditions, c)), None)

    outcome: Literal["Succeeded", "Failed", "Gone"] | None = None
    if failure is not None:
        outcome = "Failed"
    elif is_true(conditions, "Complete") or is_true(conditions, "SuccessCriteriaMet"):
        outcome = "Succeeded"
    elif "deletionTimestamp" in meta:
        outcome = "Gone"

    rules = (spec.get("podFailurePolicy") or {}).get("rules") or []
    wanted = spec.get("parallelism", 1)
    if spec.get("completions") is not None:
        wanted = min(wanted, spec["completions"] - succeeded - _count(status.get("failedIndexes") or ""))
    elif succeeded:
        wanted = 0  # a work queue: after one success no pod is replaced
    return Job(
        **identity(raw),
        role=_role(raw),
        wanted=max(wanted, 0),
        outcome=outcome,
        size=_at_once(spec),
        parent=controller_of(raw),
        succeeded=succeeded,
        failure=failure.get("message") or failure.get("reason", "") if failure else "",
        suspended=bool(spec.get("suspend")),
        suspension_done=is_true(conditions, "Suspended"),
        suspended_by=(meta.get("annotations") or {}).get(names.SUSPENDED_BY_ANNOTATION),
        suspension_is_ours=_set_suspend_last(meta),
        retries_left=spec.get("backoffLimit", 6) - failed,
        retries_per_index=spec.get("backoffLimitPerIndex"),
        on_disruption=_first_action(rules, None) or "Count",
        needs_disruption_mark=any(rule["action"] == "FailJob" for rule in rules)
        and _first_action(rules, None) in ("Ignore", "Count"),
        fails_when_stopped=any(_first_action(rules, code) == "FailJob" for code in _STOPPED_EXIT_CODES),
    )


def _at_once(job: Raw) -> int:
    parallelism: int = job.get("parallelism", 1)
    return parallelism if job.get("completions") is None else min(parallelism, int(job["completions"]))


def _set_suspend_last(meta: Raw) -> bool:
    """The API server records who last changed each field."""
    entries = meta.get("managedFields") or ()
    managers = {each.get("manager") for each in entries if "f:suspend" in each.get("fieldsV1", {}).get("f:spec", {})}
    return not managers or names.FIELD_MANAGER in managers


def _role(raw: Raw) -> str:
    labels: dict[str, str] = raw["spec"].get("template", {}).get("metadata", {}).get("labels") or {}
    return labels.get(names.ROLE_LABEL, "")


def _count(indexes: str) -> int:
    """How many indexes a list such as `1,3-5` names."""
    spans = (span.split("-") for span in indexes.split(",") if span)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _first_action(rules: list[Raw], exit_code: int | None) -> str | None:
    """For a pod with DisruptionTarget that has exited so, or has never run."""
    for rule in rules:
        patterns, codes = rule.get("onPodConditions") or (), rule.get("onExitCodes")
        disrupted = any((each["type"], each.get("status", "True")) == ("DisruptionTarget", "True") for each in patterns)
        if disrupted or (codes and exit_code and (exit_code in codes["values"]) == (codes["operator"] == "In")):
            return str(rule["action"])
    return None
