"""Gangs that are moved so that another fits, through the whole control loop."""

import asyncio

import pytest

from tests.builders import HOST, queue
from tests.e2e.api import eventually
from tests.sick import (
    CONSOLIDATING,
    liking,
    scattered,
    stops_of,
)
from tests.timed import running, slow_to_stop, submit

pytestmark = pytest.mark.both_ways


@pytest.mark.heavy
def test_the_fewest_gangs_are_moved_and_none_twice_in_an_hour(cluster, operator):
    small = scattered(cluster, [2, 3, 7], job_spec={"backoffLimit": 0}, **slow_to_stop(5))
    big = submit(cluster, "big")
    big.wait_until("Waiting")
    operator.start(CONSOLIDATING)
    big.wait_until("Running")
    (moved,) = [each for each in small if stops_of(each) == ["Moved"]]
    eventually(lambda: small[0].nodes == small[1].nodes != [])

    big.finish()
    running(cluster, "fixed", gpu=2, nodeSelector={HOST: ({"n1", "n2"} - {*moved.nodes}).pop()})
    later = submit(cluster, "later")
    cluster.wait(3000)
    assert (later.nodes, stops_of(moved)) == ([], ["Moved"])
    later.wait_until("Running", seconds=700)


@pytest.mark.parametrize(("sizes", "options"), [([5, 5, 5], {}), ([2, 3], {"group": {"preemptible": False}})])
def test_nothing_is_moved_that_fits_nowhere_else_or_may_not_be_stopped(cluster, operator, sizes, options):
    small = scattered(cluster, sizes, **options)
    operator.start(CONSOLIDATING)
    big = submit(cluster, "big")
    cluster.wait(60)
    assert (big.nodes, [stop for each in small for stop in stops_of(each)]) == ([], [])


def test_one_gang_is_moved_where_two_others_would_do_and_keeps_its_new_room(cluster, operator):
    small = scattered(cluster, [1, 3, 4], **slow_to_stop(5))
    running(cluster, "second", gpu=1, affinity=liking("n1"))
    operator.start(CONSOLIDATING)
    cluster.wait(3)
    big = submit(cluster, "big")
    submit(cluster, "rival", gpu=6, group={"preemptible": False})
    cluster.wait(60)
    assert (len(big.nodes), stops_of(small[0]), all(each.nodes for each in small)) == (1, [], True)


def test_nothing_of_a_queue_that_is_not_reclaimable_is_moved_for_another(cluster, operator):
    cluster.own(queue("theirs", reclaimable=False))
    small = scattered(cluster, [2, 3], group={"queue": "theirs"})
    operator.start(CONSOLIDATING)
    submit(cluster, "big")
    cluster.wait(60)
    assert not any(map(stops_of, small))


def test_a_victim_s_new_room_is_kept_while_its_preemptor_is_being_written(cluster, operator):
    small = scattered(cluster, [2, 3], **slow_to_stop(5))
    operator.start(CONSOLIDATING)
    cluster.wait(3)
    operator.client.before.append(lambda request: request.name == "big" and asyncio.sleep(2))
    big = submit(cluster, "big")
    eventually(lambda: big.status.get("reservation"))
    rival = submit(cluster, "rival", gpu=4, group={"preemptible": False})
    cluster.wait(60)
    assert (len(big.nodes), rival.nodes, all(each.nodes for each in small)) == (1, [], True)
