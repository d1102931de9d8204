"""The timers of a workload's start wait in memory for a moment, to save status writes, and lose nothing by it."""

import pytest

from tests.e2e.api import eventually
from tests.timed import seconds_until
from tests.unit.control.workloads.test_queued import is_suspended, submit


@pytest.mark.both_ways
def test_no_status_is_written_between_the_reservation_and_running(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    submit(cluster, "a", 2, gpu=8).wait_until("Running")
    statuses = [
        each.body[-1]["value"]
        for each in operator.client.writes
        if each.resource.startswith("podgroups") and each.subresource
    ]
    assert [each["phase"] for each in statuses][:2] == ["Waiting", "Running"]


def test_the_timer_of_a_slow_start_is_recorded_within_seconds_and_with_its_true_time(cluster):
    cluster.add_nodes(2, gpu=8)
    with cluster.refusing_pods("a"):
        a = submit(cluster, "a", 2, gpu=8)
        eventually(lambda: not is_suspended(cluster, "a"))
        cluster.wait(3.5)
        assert -4 < seconds_until(a.status["attempt"]["resumedAt"]) < -3


@pytest.mark.parametrize("disturbance", ["edits", "restarts"])
def test_frequent_edits_or_restarts_do_not_put_off_the_bind_timeout(cluster, operator, disturbance):
    cluster.add_nodes(2, gpu=8)
    with cluster.refusing_pods("a"):
        a = submit(cluster, "a", 2, "bindTimeoutSeconds: 10", gpu=8)
        eventually(lambda: not is_suspended(cluster, "a"))
        for number in range(8):
            if disturbance == "edits":
                cluster.patch("PodGroup", "job-a", {"metadata": {"annotations": {"edit": str(number)}}})
            else:
                operator.start()
            cluster.wait(2)
        assert [each["reason"] for each in a.status["stops"]] == ["BindTimeout"]
