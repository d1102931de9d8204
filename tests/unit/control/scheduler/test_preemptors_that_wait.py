"""What happens between the choice of a gang's victims and its start."""

import pytest

from tests.builders import GPU, queue
from tests.sick import stops_of
from tests.timed import running, slow_to_stop, submit

pytestmark = pytest.mark.both_ways
X, Y = {"nodeSelector": {"model": "x"}}, {"nodeSelector": {"model": "y"}}


def add_nodes(cluster, models):
    for model in models:
        cluster.add_nodes(1, gpu=8, labels={"model": model})


def test_it_does_not_move_to_room_that_a_gang_ahead_drains(cluster):
    add_nodes(cluster, "xxy")
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    stays = running(cluster, "stays", **X, **top)
    running(cluster, "low", **Y, **slow_to_stop(25))
    large = submit(cluster, "large", 2, **X, **top)
    cluster.wait(10)
    preemptor = submit(cluster, "preemptor", group={"minRuntimeSeconds": 600}, **middle)
    cluster.wait(40)
    assert preemptor.nodes == ["n3"]
    stays.finish()
    large.wait_until("Running")


def test_another_gang_s_replacement_under_the_same_capability_costs_no_further_victim(cluster):
    add_nodes(cluster, "xxyy")
    cluster.own(queue("default", capability={GPU: 24}))
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    other = running(cluster, "other", **Y, **slow_to_stop(30))
    loses = running(cluster, "loses", **X, **top, **slow_to_stop(25))
    cluster.wait(2)
    low = running(cluster, "low", **X, **slow_to_stop(10))
    preemptor = submit(cluster, "preemptor", **Y, **middle)
    cluster.wait(2)
    cluster.delete("Pod", loses.names[0])
    cluster.wait(80)
    preemptor.wait_until("Running")
    assert (len(stops_of(low)), len(stops_of(other))) == (1, 0)


@pytest.mark.parametrize("how", ["its share is raised", "its other gang ends"])
def test_a_chosen_victim_stays_if_its_queue_no_longer_borrows(cluster, scheduler, how):
    add_nodes(cluster, "xy")
    for name in ("ours", "theirs"):
        cluster.own(queue(name, deserved={GPU: 8}))
    chosen, other = (running(cluster, name, group={"queue": "theirs"}, **on) for name, on in (("x", X), ("y", Y)))
    with scheduler.frozen():
        submit(cluster, "claimant", group={"queue": "ours"}, **X)
        cluster.wait(2)
        if how == "its share is raised":
            cluster.patch("Queue", "theirs", {"spec": {"deserved": {GPU: 16}}})
        else:
            other.finish()
        cluster.wait(5)
    cluster.wait(20)
    assert not stops_of(chosen)
