"""A member that gets a node on which its gang's own pod still terminates needs room of its own."""

import asyncio

import pytest

from tests.builders import gang, pod_group
from tests.e2e.api import eventually
from tests.timed import running, slow_to_stop, submit
from tests.unit.control.scheduler.watcher import at_most_events
from tests.unit.control.workloads import queued
from tests.virtual.client import is_hold, is_release

pytestmark = pytest.mark.both_ways


def begin_anew(cluster, ours):
    cluster.delete("PodGroup", ours.name)
    cluster.delete("Pod", ours.names[0])
    cluster.create(pod_group(ours.name, 1))


def test_no_other_gang_gets_that_room_during_a_slow_release(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    ours = running(cluster, "ours", gpu=4, **slow_to_stop(60))

    async def delay(request):
        await asyncio.sleep(5 if is_release(request) and "ours" in request.name else 0)

    operator.client.before.append(delay)
    begin_anew(cluster, ours)
    cluster.wait(2)
    other = cluster.submit(gang("other", 1, gpu=4))
    cluster.wait(20)

    assert (ours.status["phase"], other.nodes) == ("Running", [])


def test_a_gang_borrows_drained_room_there(cluster):
    cluster.add_nodes(1, gpu=8)
    running(cluster, "stays", gpu=2, group={"preemptible": False})
    ours = running(cluster, "ours", gpu=2, **slow_to_stop(60))
    large = submit(cluster, "large", 1)
    cluster.wait(1)
    assert large.holds

    begin_anew(cluster, ours)

    with at_most_events(cluster, "podgroups.abreast.dev", 50):
        ours.wait_until("Running", seconds=10)


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_job_that_is_made_again_keeps_its_reservation_until_its_pod_comes(cluster, operator, fails_over):
    cluster.add_nodes(1, gpu=8)
    queued.submit(cluster, "ours", 1, gpu=4, **slow_to_stop(60)).wait_until("Running")
    cluster.delete("Job", "ours")
    cluster.wait(1)
    with operator.client.failing(503, lambda request: request.resource == "jobs.batch" and request.method != "GET"):
        ours = queued.submit(cluster, "ours", 1, gpu=4)
        cluster.wait(2)
        cluster.submit(gang("other", 1, gpu=4, priorityClassName=cluster.priority_class(5)))
        cluster.wait(1)
        if fails_over:
            operator.start()
        cluster.wait(1)

    ours.wait_until("Running", seconds=20)


@pytest.mark.parametrize("comes_after", [1, 10], ids=["before its placeholder", "after its placeholder"])
def test_a_new_spare_there_keeps_its_room_from_other_gangs(cluster, operator, comes_after):
    cluster.add_nodes(2, gpu=8)
    ours = running(cluster, "ours", gpu=4, group={"spares": 1}, **slow_to_stop(60))
    (lost,), (spare,) = ours.nodes, ours.status["spares"]
    running(cluster, "stays", gpu=4, group={"preemptible": False}, nodeSelector={"kubernetes.io/hostname": spare})
    operator.client.before.append(lambda request: is_hold(request) and lost in str(request.body) and asyncio.sleep(5))
    cluster.delete("Pod", ours.names[0])
    eventually(lambda: ours.status.get("spares") == [lost])
    cluster.wait(comes_after)

    other = cluster.submit(gang("other", 2, gpu=4, minimum=1, group={"preemptible": False}))
    cluster.wait(20)

    assert other.nodes == []
    assert "releasing" not in other.status["message"]
    cluster.wait(60)
    assert (other.nodes, ours.status["spares"]) == ([lost], [lost])
