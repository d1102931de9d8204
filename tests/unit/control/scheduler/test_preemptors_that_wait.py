"""What happens between the choice of a gang's victims and its start."""

import pytest

from tests.builders import GPU, queue
from tests.sick import stops_of
from tests.timed import running, slow_to_stop, submit
from tests.unit.control.scheduler.watcher import at_most_events
from tests.unit.placement.pending.streams import limited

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


@pytest.mark.parametrize(("drains_in", "deleted"), [("ours", "ours"), ("theirs", "ours"), ("theirs", "theirs")])
def test_its_queue_or_that_of_a_draining_gang_may_be_deleted(cluster, drains_in, deleted):
    add_nodes(cluster, "xxy")
    for name in ("ours", "theirs"):
        cluster.own(queue(name, deserved={GPU: 24 if name == "ours" else 8}))
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    running(cluster, "stays", group={"queue": drains_in, "preemptible": False}, **X, **top)
    running(cluster, "low", group={"queue": "ours"}, **Y, **slow_to_stop(25))
    gangs = {drains_in: submit(cluster, "large", 2, group={"queue": drains_in}, **X, **top)}
    cluster.wait(10)
    gangs["ours"] = submit(cluster, "preemptor", group={"queue": "ours"}, **Y, **middle)
    cluster.wait(5)
    assert cluster.gang("large").holds
    assert gangs["ours"].status["preemption"]

    cluster.delete("Queue", deleted)

    gangs[deleted].wait_until("Waiting", f"the queue {deleted} does not exist")
    if deleted == "theirs":
        gangs["ours"].wait_until("Running")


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


def test_it_takes_room_that_a_gang_of_lower_priority_drains_while_its_victim_is_slow(cluster):
    add_nodes(cluster, "xxy")
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    first, _ = (running(cluster, name, **X, **top) for name in ("first", "second"))
    running(cluster, "low", **Y, **slow_to_stop(600))
    submit(cluster, "large", 2, **X)
    preemptor = submit(cluster, "preemptor", **middle)
    cluster.wait(5)
    first.finish()
    preemptor.wait_until("Running")


def test_a_victim_stays_chosen_though_its_queue_is_within_a_stated_share_of_another_resource(cluster):
    cluster.add_nodes(3, gpu=4)
    cluster.own(limited("ours", user=4))
    cluster.own(queue("theirs", deserved={"cpu": 20}))
    for number in range(3):
        running(cluster, f"theirs{number}", gpu=3, cpu=1, group={"queue": "theirs"})
    with at_most_events(cluster, "podgroups.abreast.dev", 100):
        claimants = [submit(cluster, f"ours{gpu}", gpu=gpu, cpu=1, group={"queue": "ours"}) for gpu in (2, 4)]
        cluster.wait(30)
    assert any(each.nodes for each in claimants)


def test_two_queues_do_not_preempt_and_reclaim_in_a_ring(cluster):
    add_nodes(cluster, "xxyy")
    for each in (limited("p", capability=32), limited("a", "p"), limited("b", "p")):
        cluster.own(each)
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    running(cluster, "a-top", gpu=2, group={"queue": "a"}, **Y, **top)
    running(cluster, "b-top", group={"queue": "b"}, **Y, **top)
    gangs = []
    for name, size, priority in (("a", 2, middle), ("b", 2, middle), ("b", 1, {}), ("a", 1, {})):
        gangs.append(submit(cluster, f"{name}{size}", size, group={"queue": name}, **X, **priority, **slow_to_stop(1)))
        cluster.wait(2)
    cluster.wait(60)
    with at_most_events(cluster, "pods", 0):
        cluster.wait(60)
    assert any("so for now it evicts nothing" in each.status["message"] for each in gangs)


def test_a_replacement_is_not_kept_from_its_room_by_a_gang_that_drains_it_and_may_reclaim(cluster):
    add_nodes(cluster, "xyy")
    cluster.own(queue("ours", deserved={GPU: 16}))
    cluster.own(queue("theirs"))
    loses = running(cluster, "loses", cpu=1, group={"queue": "ours"}, **X, **slow_to_stop(1))
    running(cluster, "low", gpu=1, cpu=1, group={"queue": "theirs"}, **Y)
    submit(cluster, "drains", cpu=1, group={"queue": "theirs"}, priorityClassName=cluster.priority_class(1), **X)
    cluster.wait(5)
    with at_most_events(cluster, "pods", 100):
        cluster.delete("Pod", loses.names[0])
        cluster.wait(20)
    assert loses.nodes == ["n1"]


@pytest.mark.parametrize("name", ["default", "other"], ids=["by priority", "by reclaim"])
def test_the_borrower_of_a_spare_is_not_evicted_for_room_that_would_go_back(cluster, name):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("other"))
    middle, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))
    running(cluster, "lender", group={"spares": 1, "minRuntimeSeconds": 999}, **top)
    borrower = running(cluster, "borrower", **slow_to_stop(5))
    submit(cluster, "wants", group={"queue": name, "minRuntimeSeconds": 500}, **middle)
    cluster.wait(40)
    assert not stops_of(borrower)


def test_a_replacement_settles_on_its_lent_spare_while_the_lost_member_terminates(cluster):
    add_nodes(cluster, "xx")
    lender = running(cluster, "lender", group={"spares": 1}, **slow_to_stop(20))
    running(cluster, "borrower", **slow_to_stop(5))
    spares = lender.status["spares"]
    with at_most_events(cluster, "pods", 100):
        cluster.delete("Pod", lender.names[0])
        cluster.wait(10)
    assert spares[0] in lender.nodes
