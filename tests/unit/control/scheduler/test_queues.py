"""Queues and preemption, through the whole control loop."""

import pytest

from tests.builders import GPU, gang, job_gang, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of
from tests.timed import running, submit

pytestmark = pytest.mark.both_ways


def test_a_gang_that_drains_lets_gangs_for_other_nodes_go_on(cluster):
    cluster.add_nodes(2, gpu=8, labels={"pool": "a"})
    cluster.add_nodes(1, gpu=8, labels={"pool": "b"})
    cluster.run(gang("old", 1, gpu=8, nodeSelector={"pool": "a"}))
    a = cluster.submit(gang("a", 2, gpu=8, nodeSelector={"pool": "a"}))
    eventually(lambda: a.holds == ["n1", "n2"])

    cluster.submit(gang("b", 1, gpu=8)).wait_for_nodes("n3")


def test_nothing_is_evicted_if_the_gang_would_still_not_fit(cluster):
    cluster.add_nodes(2, gpu=8)
    low = cluster.run(job_gang("low", 1, gpu=8))
    cluster.run(job_gang("fixed", 1, gpu=8, group={"preemptible": False}))
    high = cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(100)))

    high.wait_until("Waiting", "0 of 2 members fit")
    eventually(lambda: high.holds)
    assert (low.nodes, list(low.events.keys() & {"Preempted"})) == (["n1"], [])


def test_nothing_is_evicted_for_a_gang_that_fits_the_nodes_but_not_its_queue(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("q", capability={GPU: 8}))
    low = cluster.run(job_gang("low", 1, gpu=8, group={"queue": "q"}))
    high = cluster.submit(gang("high", 2, gpu=8, group={"queue": "q"}, priorityClassName=cluster.priority_class(100)))

    high.wait_until("Waiting", "the queue q uses 8 of its capability of 8 nvidia.com/gpu, and the gang wants 16")
    high.assert_untouched(2)
    assert low.nodes == ["n1"]


def test_the_quota_of_a_gang_whose_pods_vanish_comes_back(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("q", capability={GPU: 8}))
    cluster.run(gang("a", 1, gpu=8, group={"queue": "q"}))
    b = cluster.submit(gang("b", 1, gpu=8, group={"queue": "q"}))
    assert b.wait_until("Waiting", "capability of 8")["placeInLine"] == 1

    cluster.delete("Pod", "a-0", gracePeriodSeconds=0)
    b.wait_until("Running")


def test_a_broken_queue_names_the_cause_and_harms_no_running_gang(cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("q"))
    old = cluster.run(gang("old", 1, gpu=4, group={"queue": "q"}))
    lost = cluster.submit(gang("lost", 1, gpu=1, group={"queue": "nowhere"}))
    lost.wait_until("Waiting", "the queue nowhere does not exist")
    assert lost.condition("Scheduled")["reason"] == "QueueMissing"

    def becomes(reason, **spec):
        cluster.patch("Queue", "q", {"spec": {"state": "Open", "parent": None} | spec})
        eventually(lambda: condition_of(cluster.get("Queue", "q"), "Ready").get("reason") == reason)

    becomes("QueueClosed", state="Closed")
    new = cluster.submit(gang("new", 1, gpu=4, group={"queue": "q"}))
    new.wait_until("Waiting", "the queue q is closed")
    becomes("ParentCycle", parent="q")
    new.wait_until("Waiting", "form a cycle: q -> q")
    becomes("GuaranteesExceedCluster", guarantee={GPU: 99})
    new.wait_until("Running")
    assert (old.nodes, old.events.keys() - {"Pending", "Waiting", "Running"}) == (["n1"], set())


def test_revocable_nodes_are_lent_in_their_window_and_emptied_after_it(cluster, operator):
    operator.start({"scheduling": {"revocableZones": [{"name": "night", "window": "00:01-00:02"}]}})
    cluster.add_nodes(2, gpu=8, labels={"abreast.dev/revocable-zone": "night"})
    plain = cluster.submit(gang("plain", 1, gpu=8))
    plain.wait_until("Waiting", "2 nodes are revocable, which the gang does not accept")
    guests = [cluster.submit(job_gang(name, 1, gpu=8, group={"revocable": True})) for name in "ab"]
    cluster.wait(50)
    assert [guest.nodes for guest in guests] == [[], []]
    for guest in guests:
        guest.wait_until("Running")

    cluster.wait(50)
    for guest in guests:
        assert "the window of the revocable zone night has closed" in guest.wait_for_event("Revoked")["message"]
        guest.wait_until("Waiting", "2 nodes are revocable and outside their daily window")


@pytest.mark.parametrize("field", ["capability", "perUser"])
def test_a_fraction_of_a_device_in_a_limit_admits_no_whole_one(cluster, field):
    cluster.add_nodes(1, gpu=8)
    limit = {GPU: "2.5"}
    cluster.own(queue("q", **{field: limit if field == "capability" else {"capability": limit}}))
    a = cluster.submit(gang("a", 3, minimum=1, gpu=1, group={"queue": "q"}))
    a.wait_until("Running", "2 of 3 members are bound; 1 more waits: its queue or its user is at a limit")


def test_a_gang_that_earmarks_is_first_in_line_though_it_is_another_user_s_turn(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}))
    cluster.api.user = "ann"
    running(cluster, "first", group={"queue": "q"})
    large = submit(cluster, "large", 2, group={"queue": "q"})
    large.wait_until("Waiting", "capability")
    cluster.api.user = "bob"
    small = submit(cluster, "small", gpu=2, group={"queue": "q"})
    small.wait_until("Waiting", "large is ahead of it")
    cluster.wait(5)
    assert [each.status["placeInLine"] for each in (large, small)] == [1, 2]
