"""Room that is kept for a lost member's replacement, through the whole control loop."""

import asyncio

import pytest

from tests.builders import GPU, HOST, job, pod, queue, template
from tests.e2e.api import eventually
from tests.sick import (
    fail_member,
    liking,
    stops_of,
)
from tests.timed import running, slow_to_stop, submit
from tests.unit.control.health import in_namespace

pytestmark = pytest.mark.both_ways


def test_a_lost_member_is_replaced_in_its_spare_and_another_is_sought_in_the_same_rack(cluster):
    cluster.add_nodes(2, gpu=8, labels={"rack": "x"})
    cluster.add_nodes(4, gpu=8, labels={"rack": "y"})
    a = running(cluster, "a", 2, group={"spares": 1, "topology": {"required": "rack"}})
    (first, second), (spare,) = a.nodes, a.status["spares"]
    others = running(cluster, "others", 3, group={"preemptible": False})
    waiting = submit(cluster, "waiting", group={"preemptible": False})
    waiting.wait_until("Waiting")

    fail_member(cluster, a, first)
    a.wait_for_nodes(second, spare)
    a.wait_until("Running", "it still needs room for 1 spare")
    waiting.wait_for_nodes(first)
    others.finish()
    assert eventually(lambda: a.status.get("spares")) == sorted({"n3", "n4", "n5", "n6"} - {first, second, spare})


def test_a_spare_is_on_another_node_than_the_members_and_counts_in_the_queue(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("q", capability={GPU: 4}))
    a = running(cluster, "a", 2, gpu=1, group={"spares": 1, "queue": "q"})
    assert (a.nodes, a.status["spares"]) == (["n1", "n1"], ["n2"])
    submit(cluster, "b", 2, gpu=1, group={"queue": "q", "preemptible": False}).wait_until("Waiting", "q")
    a.finish()
    cluster.gang("b").wait_until("Running")


@pytest.mark.parametrize("fails_over", [False, True])
def test_a_spare_is_lent_and_taken_back(cluster, operator, fails_over):
    cluster.add_nodes(3, gpu=8)
    a = running(cluster, "a", 2, group={"spares": 1})
    (first, second), (spare,) = a.nodes, a.status["spares"]
    borrower = running(cluster, "borrower", job_spec={"backoffLimit": 0}, **slow_to_stop(5))
    assert (borrower.nodes, a.status["spares"]) == ([spare], [spare])
    if fails_over:
        operator.start()
    cluster.wait(30)
    fail_member(cluster, a, first)
    a.wait_for_nodes(second, spare)
    borrower.wait_for_nodes(first)
    assert stops_of(borrower) == ["Preempted"]


def test_one_loan_takes_only_one_of_the_spares_on_a_node(cluster):
    cluster.add_nodes(2, gpu=8)
    for name in "ab":
        running(cluster, name, gpu=4, group={"spares": 1, "preemptible": False}, affinity=liking("n1"))
    running(cluster, "borrower", gpu=4)
    firm = submit(cluster, "firm", gpu=4, group={"preemptible": False})
    cluster.wait(30)
    assert firm.nodes == []


def test_a_replacement_that_no_spare_suits_returns_to_its_node(cluster):
    cluster.add_nodes(2, gpu=8, labels={"kind": "worker"})
    cluster.add_nodes(1, gpu=1, labels={"kind": "head"})
    a = submit(cluster, "a", minimum=2, nodeSelector={"kind": "worker"}, group={"spares": 1})
    cluster.create(job("head", 1, template("a", gpu=1, nodeSelector={"kind": "head"})))
    a.wait_until("Running")
    fail_member(cluster, a, "n3")
    cluster.wait(10)
    assert ("n3" in a.nodes, stops_of(a)) == (True, [])


@pytest.mark.parametrize("hindrance", ["budget", "cordon"])
def test_a_replacement_returns_to_its_node_if_the_spare_cannot_be_had_back(cluster, hindrance):
    cluster.add_nodes(3, gpu=8)
    a = running(cluster, "a", 2, group={"spares": 1})
    nodes = a.nodes
    with in_namespace(cluster, "other"):
        (spare,) = running(cluster, "borrower", **slow_to_stop(5)).nodes
        if hindrance == "budget":
            spec = {"maxUnavailable": 0, "selector": {}}
            cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec})
    cluster.wait(5)
    fail_member(cluster, a, nodes[0])
    cluster.wait(1)
    cluster.patch("Node", spare, {"spec": {"unschedulable": hindrance == "cordon"}})
    cluster.wait(30)
    assert (a.nodes, stops_of(a)) == (nodes, [])


@pytest.mark.parametrize(
    "change", [{"spec": {"taints": [{"key": "bad", "effect": "NoSchedule"}]}}, {"metadata": {"labels": {"pool": None}}}]
)
def test_a_spare_leaves_a_node_that_its_gang_can_no_longer_use(cluster, change):
    cluster.add_nodes(3, gpu=8, labels={"pool": "x"})
    a = running(cluster, "a", group={"spares": 1}, nodeSelector={"pool": "x"})
    cluster.patch("Node", "n2", change)
    eventually(lambda: a.status.get("spares") == ["n3"])


def test_a_spare_whose_room_a_plain_pod_has_taken_moves_on_while_a_preemptor_waits_elsewhere(cluster):
    cluster.add_nodes(5, gpu=8)
    a = running(cluster, "a", group={"spares": 1})
    running(cluster, "victim", **slow_to_stop(600))
    submit(cluster, "preemptor", nodeSelector={HOST: "n3"}, priorityClassName=cluster.priority_class(1))
    cluster.wait(5)
    cluster.create(pod("plain", gpu=8, nodeName="n2"))
    cluster.wait(5)
    assert a.status["spares"] in (["n4"], ["n5"])


def test_a_new_spare_goes_before_a_waiting_gang_which_then_borrows_it(cluster):
    cluster.add_nodes(2, gpu=8)
    a, other = running(cluster, "a"), running(cluster, "other")
    a.edit(spares=1)
    waiting = submit(cluster, "waiting", gpu=4)
    cluster.wait(5)
    (new,) = cluster.add_nodes(1, gpu=8)
    waiting.wait_until("Running", "borrowed")
    assert (a.status["spares"], waiting.nodes, stops_of(other)) == ([new], [new], [])


def test_a_borrower_that_could_preempt_its_lender_is_left_alone(cluster):
    cluster.add_nodes(2, gpu=8)
    a = running(cluster, "a", group={"spares": 1})
    urgent = running(cluster, "urgent", priorityClassName=cluster.priority_class(10))
    fail_member(cluster, a, "n1")
    cluster.wait(30)
    assert (stops_of(urgent), stops_of(a), a.nodes) == ([], [], ["n1"])


def test_a_gang_waits_for_its_spare(cluster):
    cluster.add_nodes(2, gpu=8)
    a = submit(cluster, "a", 2, group={"spares": 1})
    a.wait_until("Waiting", "1 of the members is a spare")
    a.edit(spares=0)
    a.wait_until("Running")


def test_a_spare_is_kept_at_the_capability_while_its_borrower_terminates(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("q", capability={GPU: 20}))
    a = running(cluster, "a", group={"spares": 1, "queue": "q"})
    borrower = running(cluster, "borrower", gpu=4, group={"queue": "q", "maxRuntimeSeconds": 40}, **slow_to_stop(25))
    cluster.add_nodes(1, gpu=4)
    running(cluster, "filler", gpu=4, group={"queue": "q", "preemptible": False})
    cluster.wait(50)
    assert (borrower.status["phase"], a.status.get("spares")) == ("Failed", ["n2"])


def test_a_spare_stays_while_another_gang_drains_its_node(cluster):
    cluster.add_nodes(2, gpu=8)
    a = running(cluster, "a", gpu=4, group={"spares": 1}, **slow_to_stop(60))
    cluster.delete("Pod", a.names[0])
    cluster.wait(10)
    others = [submit(cluster, f"other{n}", gpu=4, group={"preemptible": False}) for n in range(3)]
    cluster.wait(100)
    assert (len(a.status["spares"]), [len(each.nodes) for each in others]) == (1, [1, 1, 0])


def test_nothing_is_evicted_in_vain_for_a_borrower_whose_capability_drops_during_the_handover(cluster, operator):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("default"))
    running(cluster, "a", group={"spares": 1, "preemptible": False})
    low = running(cluster, "low", affinity=liking("n3"), **slow_to_stop(5))
    operator.client.before.append(lambda request: asyncio.sleep(3 if request.name == "a" else 0))
    borrower = submit(cluster, "borrower", priorityClassName=cluster.priority_class(5))
    borrower.wait_until("Waiting", "it has borrowed room")

    cluster.patch("Queue", "default", {"spec": {"capability": {GPU: 16}}})
    cluster.wait(100)

    assert (stops_of(low), len(borrower.nodes)) == (["Preempted"], 1)


def test_a_surplus_member_does_not_get_what_the_spare_has_of_a_capability(cluster):
    cluster.add_nodes(5, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}))
    a = submit(cluster, "a", 3, minimum=1, group={"spares": 1, "queue": "q"})
    a.wait_until("Running")
    cluster.wait(10)
    assert (a.nodes, a.status["spares"]) == (["n1"], ["n2"])

    fail_member(cluster, a, "n1")
    cluster.wait(10)
    assert "n2" in a.nodes
    assert len(a.nodes) + len(a.status.get("spares", ())) == 2


def test_a_borrower_that_has_evicted_for_other_room_does_not_return_to_the_spare(cluster, operator):
    cluster.add_nodes(4, gpu=8)
    a = running(cluster, "a", 2, group={"spares": 1, "preemptible": False})
    low = running(cluster, "low", affinity=liking("n4"), **slow_to_stop(20))
    operator.client.before.append(lambda request: asyncio.sleep(1 if request.name == "a" else 0))
    borrower = submit(cluster, "borrower", priorityClassName=cluster.priority_class(5))
    borrower.wait_until("Waiting", "it has borrowed room")

    for is_cordoned in (True, False):
        cluster.patch("Node", a.status["spares"][0], {"spec": {"unschedulable": is_cordoned}})
        cluster.wait(0.5)
    cluster.wait(60)

    assert (stops_of(low), borrower.nodes) == (["Preempted"], ["n4"])
