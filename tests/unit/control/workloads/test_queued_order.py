"""The order of Jobs that wait with no pods."""

import pytest

from tests.builders import QUEUE, queue
from tests.unit.control.workloads.queued import full, queued, submit


def test_in_a_long_backlog_a_job_that_moves_to_another_queue_changes_the_places_in_both(cluster):
    cluster.create(queue("default", reclaimable=False))
    full(cluster)
    for name in "ab":
        cluster.create(queue(name))
    for name in ["a0", "a1", "a2", *(f"b{number}" for number in range(100))]:
        body = queued(name, 1, gpu=8)
        body["metadata"]["labels"][QUEUE] = name[0]
        cluster.create(body)
        cluster.wait(1.1 if len(name) == 2 else 0)

    def places(*jobs):
        return [cluster.gang(f"job-{name}").status.get("placeInLine") for name in jobs]

    cluster.wait(10)
    assert places("a1", "a2", "b0", "b1") == [2, 3, 1, 2]
    cluster.patch("Job", "a1", {"metadata": {"labels": {QUEUE: "b"}}})
    cluster.wait(4)
    assert places("a2", "b0", "b1") == [2, 2, 3]


def test_jobs_of_one_second_keep_their_order_though_their_pod_groups_come_in_another(cluster, operator):
    full(cluster)
    submit(cluster, "draining", 2, gpu=8).wait_until("Waiting")
    with operator.client.failing(403, lambda each: each.method == "POST" and "job-z" in str(each.body)):
        first = submit(cluster, "z", 2, gpu=8)
        cluster.wait(0.02)
        second = submit(cluster, "a", 2, gpu=8)
        cluster.wait(0.1)
    cluster.wait(5)
    assert (first.status["placeInLine"], second.status["placeInLine"]) == (2, 3)


@pytest.mark.both_ways
def test_a_gang_that_drains_is_first_in_line_before_an_older_one_and_for_a_new_leader_too(cluster, operator):
    full(cluster)
    with operator.client.failing(403, lambda each: each.method == "POST" and "job-older" in str(each.body)):
        older = submit(cluster, "older", 2, gpu=8)
        cluster.wait(2)
        (draining := submit(cluster, "draining", 2, gpu=8)).wait_until("Waiting")
    cluster.wait(10)
    assert (draining.status["placeInLine"], older.status["placeInLine"]) == (1, 2)
    operator.start()
    cluster.wait(30)
    assert (draining.status["placeInLine"], older.status["placeInLine"]) == (1, 2)
