"""Support for JobSets. The pods of all the Jobs in a JobSet form one gang."""

import copy
from collections.abc import Iterator, Mapping

from abreast.api.grouping import Grouping
from abreast.api.objects import OwnerRef, Raw, as_name, identity
from abreast.api.resource import Resource
from abreast.api.sieve import keep
from abreast.workloads.job import DUMPED_SPEC, JOB, pods_at_once
from abreast.workloads.kind import Workload, WorkloadKind
from abreast.workloads.templates import checked_count, child_metadata

_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"


class JobSetKind(WorkloadKind):
    resource = Resource("jobset.x-k8s.io/v1alpha2", "jobsets", "JobSet")
    optional = True
    dumped_fields = keep(
        spec=keep("startupPolicy", replicatedJobs=keep("replicas dependsOn", template=keep(spec=DUMPED_SPEC)))
    )

    def parse(self, raw: Raw) -> Workload:
        name, first = raw["metadata"]["name"], _first_jobs(raw)
        size = sum(each.get("replicas", 1) * pods_at_once(each["template"].get("spec", {})) for each in first)
        later = f"the JobSet {name} creates some Jobs only once others run; remove its start order"
        return Workload(
            **identity(raw),
            kind=self,
            size=size,
            wanted=size,
            gang=_gang_name(name),
            sequential=later if len(first) < len(_jobs(raw)) else None,
        )

    def gang_of(self, owner: OwnerRef, labels: Mapping[str, str]) -> tuple[str, Grouping] | None:
        return (
            (_gang_name(labels[_NAME_LABEL]), "job set") if owner.kind == JOB.name and _NAME_LABEL in labels else None
        )

    def pod_templates(self, raw: Raw) -> list[Raw]:
        return [template for each in _jobs(raw) for template in JOB.pod_templates(each["template"])]

    def typed_parts(self, manifest: Raw) -> Iterator[tuple[str, Raw]]:
        return (("JobTemplateSpec", each["template"]) for each in _jobs(manifest))

    def first_children(self, raw: Raw) -> Iterator[Raw]:
        for entry in _first_jobs(raw):
            for number in range(checked_count(entry, "replicas")):
                job = copy.deepcopy(entry["template"]) | {"apiVersion": JOB.resource.api_version, "kind": JOB.name}
                job["metadata"] = child_metadata(raw, f"{entry['name']}-{number}")
                labels = job["spec"]["template"].setdefault("metadata", {}).setdefault("labels", {})
                labels[_NAME_LABEL] = raw["metadata"]["name"]
                yield job


JOB_SET = JobSetKind()


def _gang_name(job_set: str) -> str:
    return as_name(f"jobset-{job_set}")


def _jobs(raw: Raw) -> list[Raw]:
    return raw["spec"].get("replicatedJobs") or []


def _first_jobs(raw: Raw) -> list[Raw]:
    """Returns the replicatedJobs that are created at the start, without waiting for another."""
    in_order = (raw["spec"].get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder"
    return _jobs(raw)[:1] if in_order else [each for each in _jobs(raw) if not each.get("dependsOn")]
