"""Support for JobSets: the order in which their Jobs are created, and their exclusive topology."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from abreast.api.affinity import REQUIRED
from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_SHAPES
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.fields import ensure, entries_at, object_at
from abreast.workloads.job import INDEX
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.workload import PodSet

_JOB_KEY = "jobset.sigs.k8s.io/job-key"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"

JOB_SET = KindDescription(
    api_version="jobset.x-k8s.io/v1alpha2",
    kind="JobSet",
    pod_sets=[
        PodSetDescription(
            path="spec.replicatedJobs.*",
            template="template.spec.template",
            role="set.name",
            count="product([not_null(set.replicas, `1`), min([not_null(set.template.spec.parallelism, `1`), "
            "not_null(set.template.spec.completions, `2147483647`)])])",
        )
    ],
    suspend="spec.suspend",
    succeeded="condition(@, 'Completed')",
    failed="condition(@, 'Failed')",
    keeps_succeeded=True,
    name_label="jobset.sigs.k8s.io/jobset-name",
    owned_through=["Job"],
    role_label="jobset.sigs.k8s.io/replicatedjob-name",
    rank_labels=[INDEX],
)


class _Order(NamedTuple):
    """The names of the replicatedJobs whose pods are not created as soon as the JobSet is resumed."""

    finished: set[str]  # others have waited for these to complete
    blocked: set[str]  # these wait for another to complete
    later: set[str]  # these wait for another to be ready


class JobSetKind(WorkloadKind):
    grouping = "job set"

    def pod_sets(self, raw: Raw) -> Iterator[PodSet]:
        order = _order(raw)
        for each in self.templates(raw):
            name, found = each.entry.get("name"), self.pod_set(raw, each)
            if found.count and name not in order.finished | order.blocked:
                parts = _exclusive(raw, each.entry, found)
                yield from (replace(part, first=0) if name in order.later else part for part in parts)

    def stages(self, raw: Raw) -> Raw:
        order = _order(raw)
        idle = (each for each in self.templates(raw) if each.entry.get("name") in order.finished | order.blocked)
        roles = {self.pod_set(raw, each).role for each in idle} - {each.role for each in self.pod_sets(raw)}
        return {"stage": len(order.finished), "idleRoles": sorted(roles)}

    def with_defaults(self, manifest: Raw) -> Raw:
        """Takes the Jobs that others wait for as complete, since a plan for those would say little."""
        jobs = {each.entry.get("name"): each.entry for each in self.templates(manifest)}
        needed = (each for job in jobs.values() for _, each in entries_at(job, "dependsOn.*"))
        awaited = {each.get("name") for each in needed if each.get("status") == "Complete"} & jobs.keys()
        done = [{"name": name, "succeeded": jobs[name].get("replicas", 1)} for name in awaited]
        return manifest | {"status": {"replicatedJobsStatus": done}}

    def typed_parts(self, manifest: Raw) -> Iterator[tuple[str, Raw]]:
        return (("JobTemplateSpec", each.entry["template"]) for each in self.templates(manifest))


def _order(raw: Raw) -> _Order:
    jobs, order = [job for _, job in entries_at(raw, "spec.replicatedJobs.*")], _Order(set(), set(), set())
    done = {each.get("name"): each.get("succeeded", 0) for _, each in entries_at(raw, "status.replicatedJobsStatus.*")}
    complete = {job.get("name") for job in jobs if done.get(job.get("name"), 0) >= job.get("replicas", 1)}
    if object_at(raw, "spec.startupPolicy").get("startupPolicyOrder") == "InOrder":
        order.later.update(job.get("name", "") for job in jobs[1:])
    for job in jobs:  # a Job may depend only on earlier ones
        for _, needed in entries_at(job, "dependsOn.*"):
            name, must_complete = needed.get("name", ""), needed.get("status") == "Complete"
            if name in complete:
                order.finished.update([name] * must_complete)
            else:
                (order.blocked if must_complete or name in order.blocked else order.later).add(job.get("name", ""))
    return order


def _exclusive(raw: Raw, job: Raw, whole: PodSet) -> Iterator[PodSet]:
    """Under exclusive topology, splits the set by Job: each has a domain to itself, which its first pod chooses."""
    notes = object_at(raw, "metadata.annotations") | object_at(job, "template.metadata.annotations")
    if _EXCLUSIVE not in notes or _BY_NODE_SELECTOR in notes:
        yield whole
        return
    meta, replicas = raw["metadata"], job.get("replicas", 1)
    if replicas > MAX_SHAPES:
        raise ValueError(f"it has {replicas} Jobs with an exclusive topology, and the most is {MAX_SHAPES}")
    for index in range(replicas):
        name = f"{meta.get('namespace')}/{meta['name']}-{job.get('name')}-{index}"
        key = hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()
        own, others = [_is("In", key)], [_is("Exists"), _is("NotIn", key)]
        affinity = dict(object_at(whole.template, "spec.affinity"))
        for part, expressions in (("podAffinity", own), ("podAntiAffinity", others)):
            term = {"labelSelector": {"matchExpressions": expressions}, "namespaceSelector": {}}
            earlier = object_at(affinity, part)
            terms = [*earlier.get(REQUIRED, ()), term | {"topologyKey": notes[_EXCLUSIVE]}]
            affinity[part] = earlier | {REQUIRED: terms}
        template = whole.template | {"spec": ensure(whole.template, "spec") | {"affinity": affinity}}
        yield replace(whole, count=whole.count // replicas, first=1, template=template, selector={_JOB_KEY: key})


def _is(operator: str, *values: str) -> Raw:
    return {"key": _JOB_KEY, "operator": operator, "values": list(values)}
