"""Gangs that are made from a workload, by its queue label alone."""

import pytest

from tests.builders import QUEUE, job, pod, pod_group, replicated, template
from tests.e2e.api import eventually

QUEUED = {QUEUE: "default"}


def groups(cluster, count):
    """Each as its size and its owner, once all of them run."""

    def running():
        found = cluster.list("PodGroup")
        assert [each.get("status", {}).get("phase") for each in found] == ["Running"] * count, found
        return [(each["spec"]["minMember"], each["metadata"]["ownerReferences"][0]["kind"]) for each in found]

    return eventually(running)


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        (job("a", 3, template(labels=QUEUED), completions=9), [(3, "Job")]),
        (job("a", 3, template(labels=QUEUED), completions=2), [(2, "Job")]),
        (job("a" * 60, 3, template(labels=QUEUED, annotations={"abreast.dev/min-member": "2"})), [(2, "Job")]),
        (
            replicated("StatefulSet", "a", 3, template(labels=QUEUED), podManagementPolicy="Parallel"),
            [(3, "StatefulSet")],
        ),
        (replicated("Deployment", "a", 2, template(labels=QUEUED)), [(1, "Pod")] * 2),
        (pod("a", labels=QUEUED), [(1, "Pod")]),
    ],
    ids=["Job", "few completions", "min-member", "StatefulSet", "Deployment", "Pod"],
)
def test_the_queue_label_makes_a_gang_that_goes_with_its_owner(cluster, workload, expected):
    cluster.add_nodes(1)
    cluster.create(workload)
    assert groups(cluster, len(expected)) == expected

    cluster.delete(workload["kind"])
    eventually(lambda: not cluster.list("PodGroup"))


def test_each_run_of_a_cronjob_is_a_gang_of_its_own(cluster):
    cluster.add_nodes(1)
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", 2, template(labels=QUEUED))["spec"]}}
    cluster.create({"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
    for name in ("first", "second"):
        cluster.kubectl("create", "job", name, "--from=cronjob/nightly")
    assert groups(cluster, 2) == [(2, "Job")] * 2


def test_an_ordered_statefulset_is_told_that_it_cannot_be_a_gang(cluster):
    cluster.add_nodes(1)
    stuck = cluster.submit([pod_group("stuck", 2), replicated("StatefulSet", "stuck", 2, template("stuck"))])
    stuck.wait_until("Pending", "is ordered, so it creates each pod only once the one before is Ready")

    uid = cluster.create(replicated("StatefulSet", "a", 2, template(labels=QUEUED)))["metadata"]["uid"]
    singly = cluster.gang(f"statefulset-a-{uid[:5]}")
    assert "podManagementPolicy: Parallel" in singly.wait_for_event("SequentialWorkload")["message"]
    singly.wait_until("Running", "2 of 2 members are bound")
