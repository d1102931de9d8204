"""A capability holds while victims are still terminating."""

import pytest

from tests.builders import GPU, queue
from tests.sick import stops_of
from tests.timed import running, slow_to_stop, submit


def test_a_victim_s_pods_count_against_the_capability_while_it_preempts_another(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", capability={GPU: 16}))
    classes = {value: cluster.priority_class(value) for value in (1, 2)}
    low = running(cluster, "low", group={"minRuntimeSeconds": 10}, **slow_to_stop(60))
    running(cluster, "middle", priorityClassName=classes[1], **slow_to_stop(60))
    high = submit(cluster, "high", priorityClassName=classes[2])
    cluster.wait(30)
    assert low.status["stops"][-1]["forGang"] == "test/middle"
    assert high.nodes == []
    cluster.wait(60)
    high.wait_until("Running")


@pytest.mark.both_ways
def test_a_placeholder_that_a_member_has_replaced_makes_no_room_for_a_surplus_member(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", capability={GPU: 16}))
    other = running(cluster, "other", group={"preemptible": False})
    running(cluster, "victim", **slow_to_stop(60))
    elastic = submit(cluster, "elastic", 2, minimum=1, priorityClassName=cluster.priority_class(1))
    cluster.wait(5)
    other.finish()
    cluster.wait(5)
    assert len(elastic.nodes) == 1


@pytest.mark.both_ways
def test_a_gang_that_loses_a_member_does_not_take_back_the_room_of_its_evicted_surplus_member(cluster):
    cluster.add_nodes(1, gpu=8)
    elastic = running(cluster, "elastic", 2, gpu=4, minimum=1, **slow_to_stop(60))
    preemptor = submit(cluster, "preemptor", gpu=4, priorityClassName=cluster.priority_class(1))
    cluster.wait(5)
    (victim,) = preemptor.status["preemption"]["victims"]

    cluster.delete("Pod", next(name for name in elastic.names if name != victim["name"]))
    cluster.wait(10)

    assert preemptor.status.get("reservation")
    preemptor.wait_until("Running", seconds=70)
    assert stops_of(elastic) == []


@pytest.fixture(params=["capability", "parent's capability", "guarantee"])
def limit_of_two_nodes(cluster, request):
    """Returns the queue for the preemptors. Their victims are in the queue default."""
    cluster.add_nodes(4, gpu=8)
    if request.param == "capability":
        cluster.own(queue("default", capability={GPU: 16}))
        return "default"
    if request.param == "guarantee":
        cluster.own(queue("idle", guarantee={GPU: 16}))
    cluster.own(queue("p", **{"capability": {GPU: 16}} if request.param != "guarantee" else {}))
    cluster.own(queue("default", parent="p"))
    cluster.own(queue("owed", parent="p", deserved={GPU: 16}))
    return "owed"


@pytest.mark.both_ways
@pytest.mark.parametrize("seconds", [(10, 600), (600, 10)])
def test_each_preemptor_waits_only_for_its_own_victims(cluster, limit_of_two_nodes, seconds):
    victims = {f"victim{each}": running(cluster, f"victim{each}", **slow_to_stop(each)) for each in seconds}
    options = {"group": {"queue": limit_of_two_nodes}, "priorityClassName": cluster.priority_class(1)}
    preemptors = {f"test/{name}": submit(cluster, name, **options) for name in ("one", "two")}

    cluster.wait(60)

    late = preemptors.pop(victims["victim600"].status["stops"][-1]["forGang"])
    (early,) = preemptors.values()
    assert (early.status["phase"], late.nodes) == ("Running", [])
    late.wait_until("Running", seconds=600)


@pytest.mark.both_ways
def test_a_preemptor_does_not_wait_for_the_victim_of_its_own_victim(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", capability={GPU: 16}))
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    low = running(cluster, "low", group={"minRuntimeSeconds": 5}, **slow_to_stop(600))
    running(cluster, "middle", **middle, **slow_to_stop(10))
    high = submit(cluster, "high", **top)

    cluster.wait(30)

    assert (low.status["stops"][-1]["forGang"], high.status["phase"]) == ("test/middle", "Running")


@pytest.mark.both_ways
@pytest.mark.parametrize(("gpu", "words"), [(4, "members are bound"), (8, "uses 12 of its capability of 16")])
def test_a_new_gang_gets_what_the_capability_leaves_beside_a_preemptor_and_its_victim(cluster, gpu, words):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("default", capability={GPU: 16}))
    running(cluster, "stays", gpu=4, group={"preemptible": False})
    running(cluster, "victim", **slow_to_stop(600))
    preemptor = submit(cluster, "preemptor", priorityClassName=cluster.priority_class(2))
    cluster.wait(5)

    new = submit(cluster, "new", gpu=gpu, priorityClassName=cluster.priority_class(1))
    cluster.wait(5)

    assert words in new.status["message"]
    preemptor.wait_until("Running", seconds=600)
