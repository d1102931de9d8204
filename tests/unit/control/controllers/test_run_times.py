"""Which runs the guesses of run times rest on."""

import pytest

from abreast.api.run_times import guess, stored_run_times
from tests.builders import gang
from tests.e2e.cluster import name_of


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_run_counts_for_as_long_as_it_held_its_nodes_whether_it_succeeded_or_failed(cluster, phase):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 1, gpu=8))
    a.wait_until("Running")
    cluster.wait(100)
    cluster.end_pod(name_of(a.pods[0]), phase)
    a.wait_until(phase)
    cluster.wait(5)

    times = stored_run_times(cluster.get("ConfigMap", "abreast-run-times", namespace="abreast-system"))
    assert [guess(times, user) for user in times] == [pytest.approx(100, abs=5)]


def test_a_run_that_was_deleted_does_not_count(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 1, gpu=8))
    a.wait_until("Running")
    cluster.wait(100)
    cluster.delete("Pod", "a-0")
    a.wait_until("Failed", "the members were deleted", seconds=600)
    cluster.wait(5)
    assert "abreast-run-times" not in map(name_of, cluster.list("ConfigMap", namespace="abreast-system"))
