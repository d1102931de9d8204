"""A member that gets a node on which its gang's own pod still terminates needs room of its own."""

import asyncio

import pytest

from tests.builders import gang, pod_group
from tests.timed import running, slow_to_stop, submit
from tests.unit.control.scheduler.watcher import at_most_events
from tests.virtual.client import is_release

pytestmark = pytest.mark.both_ways


def lose_a_member(cluster, ours):
    cluster.delete("Pod", ours.names[0])


def begin_anew(cluster, ours):
    cluster.delete("PodGroup", ours.name)
    lose_a_member(cluster, ours)
    cluster.create(pod_group(ours.name, 1))


@pytest.mark.parametrize("stop", [lose_a_member, begin_anew])
def test_no_other_gang_gets_that_room_during_a_slow_release(cluster, operator, stop):
    cluster.add_nodes(1, gpu=8)
    ours = running(cluster, "ours", gpu=4, **slow_to_stop(60))

    async def delay(request):
        await asyncio.sleep(5 if is_release(request) and "ours" in request.name else 0)

    operator.client.before.append(delay)
    stop(cluster, ours)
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
