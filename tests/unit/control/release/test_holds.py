"""Holds keep a gang's room from other pods until its members are bound."""

import pytest

from tests.builders import GPU, gang, pod, queue
from tests.e2e.api import eventually
from tests.virtual.client import is_canary, is_hold


def test_a_node_that_goes_bad_before_the_release_is_swapped_for_free(cluster, scheduler):
    cluster.add_nodes(3, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        eventually(lambda: a.holds == ["n1", "n2"])
        cluster.taint("n2")
        eventually(lambda: a.holds == ["n1", "n3"])

    a.wait_for_nodes("n1", "n3")


def test_a_pool_that_only_gangs_use_needs_no_hold_and_no_canary(cluster, scheduler):
    nodes = cluster.add_nodes(2, gpu=8, labels={"only": "gangs"})
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        eventually(lambda: a.gated == 0)
        assert not any(each["status"].get("nominatedNodeName") for each in a.pods)
    a.wait_for_nodes(*nodes)


def test_an_intruder_of_higher_priority_before_the_release_costs_the_gang_nothing(cluster, scheduler):
    nodes = cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        eventually(lambda: a.holds == nodes)
        cluster.create(pod("intruder", gpu=1, nodeName=nodes[0], priorityClassName=cluster.priority_class(100)))

    a.wait_until("Waiting", "1 of 2 members fit")
    a.assert_gated(2)
    cluster.end_pod("intruder")
    a.wait_for_nodes(*nodes)


def test_the_reservation_is_on_record_before_any_member_is_held(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    a, on_record = cluster.gang("a"), []
    operator.client.before.append(lambda request: is_hold(request) and on_record.append("reservation" in a.status))
    cluster.submit(gang("a", 2, gpu=8)).wait_until("Running")
    assert on_record == [True, True]


def test_a_reservation_stays_on_record_until_its_holds_are_lifted(cluster, operator, scheduler):
    cluster.add_nodes(1, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 1, gpu=8))
        eventually(lambda: a.holds)
        with operator.client.failing(500, is_hold):
            a.edit(suspend=True)
            cluster.wait(30)
            assert (a.holds, "reservation" in a.status) == (["n1"], True)
        a.wait_until("Waiting", "suspended")
        a.assert_untouched(1)


@pytest.mark.both_ways
def test_room_passes_from_a_placeholder_to_a_replacement_and_is_never_free(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")
    cluster.delete("Pod", "a-1")
    eventually(lambda: a.placeholders == ["n2"] and not cluster.get("Pod", "a-1"))
    cluster.create(pod("intruder", gpu=1))

    cluster.create(pod("a-1", "a", gpu=8))
    a.wait_for_nodes(*nodes)
    eventually(lambda: not a.placeholders)
    assert cluster.node_of("intruder") is None


def test_a_gang_that_backfills_is_released_only_once_the_holds_in_its_way_are_gone(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    cluster.submit(gang("old", 1, gpu=8, group={"maxRuntimeSeconds": 600})).wait_until("Running")
    big = cluster.submit(gang("big", 2, gpu=8))
    eventually(lambda: big.holds == ["n1", "n2"])

    with operator.client.failing(500, lambda request: request.name.startswith("big-")):
        short = cluster.submit(gang("short", 1, gpu=4, group={"maxRuntimeSeconds": 300}))
        eventually(lambda: short.holds == ["n2"])
        operator.client.writes.clear()
        cluster.wait(10)
        assert short.gated == 1
        assert not any(map(is_canary, operator.client.writes))  # its answer would say nothing while those holds stand
    short.wait_for_nodes("n2")


@pytest.mark.parametrize("limit", [{"capability": {GPU: 16}}, {"perUser": {"capability": {GPU: 16}}}])
@pytest.mark.parametrize("mover", [0, 1])
def test_a_reservation_that_moves_costs_no_other_gang_of_a_full_queue_its_own(
    cluster, operator, scheduler, limit, mover
):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("team", **limit))
    with scheduler.frozen():
        gangs = [cluster.submit(gang(name, 1, gpu=8, group={"queue": "team"})) for name in "ab"]
        eventually(lambda: all(each.holds for each in gangs))
        (taken,), kept = gangs[mover].holds, gangs[1 - mover].holds
        del operator.client.writes[:]
        cluster.taint(taken)
        eventually(lambda: gangs[mover].holds not in ([], [taken]))
        cluster.wait(1)
        assert gangs[1 - mover].holds == kept
        assert not [each for each in operator.client.writes if each.name in gangs[1 - mover].names]
