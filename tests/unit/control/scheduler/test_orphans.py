"""Pods and workloads whose PodGroup is missing."""

import pytest

from tests.builders import gang, job_gang, pod, pod_group
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of


def test_deleting_a_podgroup_resumes_the_job_that_it_suspended(cluster):
    cluster.add_nodes(1)
    a = cluster.submit(job_gang("a", 1))
    a.wait_until("Running")
    a.edit(suspend=True)
    eventually(lambda: condition_of(cluster.get("Job", "a"), "Suspended"))

    cluster.delete("PodGroup", "a")
    eventually(lambda: not cluster.get("Job", "a")["spec"]["suspend"])


def test_deleting_a_reserved_gang_lifts_its_holds(cluster, scheduler):
    cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        eventually(lambda: len(a.holds) == 2)
        b = cluster.submit(gang("b", 2, gpu=8))
        cluster.delete("PodGroup", "a")
        eventually(lambda: len(b.holds) == 2)

    b.wait_until("Running")
    a.assert_untouched(2)


@pytest.mark.both_ways
def test_deleting_a_podgroup_leaves_its_running_pods_alone_and_frees_the_rest(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")
    cluster.delete("Pod", "a-1")
    eventually(lambda: a.placeholders == ["n2"])

    cluster.delete("PodGroup", "a")
    cluster.submit(gang("b", 1, gpu=8)).wait_for_nodes("n2")
    assert a.nodes == ["n1"]


def test_a_pod_whose_podgroup_does_not_come_is_told_after_a_moment(cluster):
    cluster.create(pod("early", "soon"))
    cluster.create(pod("lost", "never"))
    cluster.wait(1)
    cluster.create(pod_group("soon", 2))
    assert (
        "the PodGroup never, which does not exist"
        in cluster.wait_for_event("Pod", "lost", "PodGroupMissing")["message"]
    )
    assert cluster.events("Pod", "early") == {}
