"""Pods that name a workload's gang without being its own, and pods that outlive their workload."""

import pytest

from tests.builders import gang, job, pod, template
from tests.e2e.api import eventually
from tests.e2e.cluster import name_of
from tests.unit.control.workloads.test_queued import is_suspended, submit
from tests.workloads import Example


def submit_urgent(cluster):
    return cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(10)))


@pytest.mark.parametrize("stranger", [pod("side-0", "job-a", gpu=8), job("side", 1, template("job-a", gpu=8))])
def test_another_owners_pod_does_not_join_a_queued_gang_or_keep_it_from_stopping(cluster, stranger):
    cluster.add_nodes(2, gpu=8)
    a = submit(cluster, "a", 1, gpu=8)
    a.wait_until("Running")
    cluster.create(stranger)
    name = eventually(lambda: next((name for name in a.names if name.startswith("side")), None))
    assert "takes only the pods of the Job a" in cluster.wait_for_event("Pod", name, "InvalidMember")["message"]
    high = submit_urgent(cluster)
    high.wait_until("Running")
    high.finish()
    a.wait_until("Running", "1 of 1")


def test_a_job_that_is_created_again_does_not_count_the_orphans_of_the_last(cluster):
    cluster.add_nodes(2, gpu=8)
    a = submit(cluster, "a", 2, gpu=8)
    a.wait_until("Running")
    orphans = a.names
    for kind, name in [*(("Pod", name) for name in orphans), ("PodGroup", "job-a")]:
        cluster.patch(kind, name, {"metadata": {"ownerReferences": None}})
    cluster.delete("Job", "a")
    submit(cluster, "a", 2, gpu=8).wait_until("Waiting")
    for name in orphans:
        cluster.end_pod(name)
    a.wait_until("Running", "2 of 2 members are bound")
    assert not is_suspended(cluster, "a")


@pytest.mark.parametrize("has_limit", [False, True])
def test_a_worker_that_runs_on_after_its_job_has_ended_is_preempted_or_runs_out_of_time(cluster, has_limit):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "pytorchjob", seconds=100_000).stating(f"maxRuntimeSeconds: {60 * has_limit}")
    example.submit().wait_until_running()
    cluster.end_pod(next(name_of(each) for each in example.pods if "master" in name_of(each)))
    example.gang.wait_until("Succeeded")
    cluster.wait(30)
    assert example.gpus == 8
    if not has_limit:
        submit_urgent(cluster).wait_until("Running")
    eventually(lambda: example.gpus == 0)
