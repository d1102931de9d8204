"""A write that fails, is refused or is cut short by a crash leaves no gang half started."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from abreast.api.podgroup import Cause
from abreast.control.release import status_pace
from abreast.placement.actions.waiting import Decision
from abreast.placement.demand import Placement
from abreast.placement.turns import Turns
from tests.builders import (
    gang,
    job_gang,
)
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import name_of
from tests.timed import running
from tests.unit.control.scheduler.watcher import at_most_events
from tests.virtual.client import HOME, is_release, is_touch

pytestmark = pytest.mark.both_ways


def test_a_write_that_keeps_failing_is_in_the_message_until_it_works(cluster, operator):
    cluster.add_nodes(1)
    with operator.client.failing(500, is_release):
        a = cluster.submit(gang("a", 1))
        a.wait_until("Waiting", "a write failed and is retried: not today")
    assert "failed" not in a.wait_until("Running")["message"]


def test_a_failure_leaves_the_message_once_its_write_is_no_longer_needed(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    cluster.submit(gang("old", 1, gpu=8)).wait_until("Running")
    with operator.client.failing(500, lambda request: request.resource == "pods"):
        a = cluster.submit(gang("a", 2, gpu=8))
        a.wait_until("Waiting", "a write failed")
        cluster.delete("Node", "n2")
        assert "a write failed" not in a.wait_until("Waiting", "even if the cluster were idle")["message"]


def test_a_release_that_may_still_land_is_fenced_off_before_anything_else_is_written(cluster, operator):
    cluster.add_nodes(1)
    with operator.client.failing(504, is_release):
        cluster.submit(gang("a", 1))
        eventually(lambda: any(map(is_touch, operator.client.writes)))


def test_a_new_leader_fences_off_the_old_ones_release(cluster, operator):
    cluster.add_nodes(1)
    in_flight = []
    operator.client.before.append(
        lambda each: is_release(each) and not in_flight.append(each) and asyncio.Event().wait()
    )
    cluster.submit(gang("a", 1))
    eventually(lambda: in_flight)
    operator.start()
    eventually(lambda: len(in_flight) == 2)

    with pytest.raises(ApiError, match="409"):
        cluster.api.handle(in_flight[0], content="application/json-patch+json")


def test_a_refused_release_is_rolled_back_and_tried_again_later(cluster, operator):
    nodes = cluster.add_nodes(2, gpu=8)
    with operator.client.failing(403, lambda request: is_release(request) and request.name.startswith("a-1")):
        a = cluster.submit(job_gang("a", 2, gpu=8))
        assert "a member: not today" in a.wait_for_event("ReleaseRefused")["message"]
        b = cluster.submit(gang("b", 2, gpu=8))
        b.wait_for_nodes(*nodes)
    b.finish()
    a.wait_for_nodes(*nodes)


_FEWEST_WRITES = 12  # direct binding needs no more, and the gates need twice as many


@pytest.mark.heavy
@pytest.mark.parametrize("writes", range(1, 25))
def test_a_preemption_is_carried_through_after_a_crash_at_any_write(cluster, operator, writes):
    nodes = cluster.add_nodes(2, gpu=8)
    low = cluster.submit(job_gang("low", 2, gpu=8))
    low.wait_until("Running")
    left = iter(range(writes - 1, -1, -1))

    def crash(request):
        if request.method != "GET" and request.resource != "events" and next(left, None) == 0:
            operator.task.cancel()

    operator.client.after.append(crash)
    high = cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(100)))
    cluster.wait(3)
    assert operator.task.cancelled() or writes > _FEWEST_WRITES
    operator.client.after.clear()
    operator.start()

    high.wait_for_nodes(*nodes)
    high.wait_until("Running")
    high.finish()
    low.wait_for_nodes(*nodes)
    eventually(lambda: not cluster.list("Pod", namespace=HOME))


def half_released(cluster, operator):
    """One of its two members is bound, and the other's node has gone bad."""
    cluster.add_nodes(2, gpu=8)
    with operator.client.failing(409, lambda request: is_release(request) and request.name.startswith("a-1")):
        a = cluster.submit(job_gang("a", 2, gpu=8, group={"bindTimeoutSeconds": 20}))
        (node,) = eventually(lambda: a.nodes)
        for each in ("n1", "n2"):
            cluster.taint(each)
        cluster.wait(1)
    return a, next(name_of(pod) for pod in a.pods if pod["spec"].get("nodeName") == node)


def test_a_gang_whose_released_members_are_all_deleted_backs_off(cluster, operator, way):
    a, first = half_released(cluster, operator)
    cluster.delete("Pod", first)
    if way == "direct":  # it counts as started from its first binding on
        a.wait_for_event("BindTimeout")
    else:
        a.wait_until("Waiting", "every released member was deleted before the gang ran")


def test_a_gang_whose_released_members_succeed_before_the_rest_start_is_rolled_back_in_time(cluster, operator):
    a, first = half_released(cluster, operator)
    cluster.end_pod(first)
    cluster.wait(25)
    assert [each["reason"] for each in a.status.get("stops", ())] == ["BindTimeout"]


def test_a_gang_whose_plan_never_settles_writes_slowly_and_hinders_no_other(cluster, monkeypatch):
    def act(turns, demand, act=Turns._act):
        is_lost = demand.key.name == "restless" and demand.firm
        return Decision(Placement(no_fit=Cause(reason="NoRoom", message="lost"))) if is_lost else act(turns, demand)

    monkeypatch.setattr(status_pace, "_BURST_OF_A_GANG", 20)
    cluster.add_nodes(2, gpu=8)
    with monkeypatch.context() as patched, at_most_events(cluster, "podgroups.abreast.dev", 20 + 5 * 10 + 10):
        patched.setattr(Turns, "_act", act)
        restless = cluster.submit(gang("restless", 1, gpu=8))
        cluster.wait(10)
        cluster.submit(gang("other", 1, gpu=8)).wait_until("Running")
        assert restless.status["phase"] == "Waiting"
    restless.wait_until("Running")


def test_a_gang_whose_members_come_and_go_is_not_slowed_down(cluster, monkeypatch):
    monkeypatch.setattr(status_pace, "_BURST_OF_A_GANG", 10)
    cluster.add_nodes(1, gpu=8)
    a = running(cluster, "a", 8, gpu=1, minimum=1, job_spec={"completions": 1000})
    pauses = REGISTRY.get_sample_value("abreast_gang_pauses_total")
    for _ in range(40):
        cluster.end_pod(name_of(next(each for each in a.pods if each["status"]["phase"] == "Running")))
        cluster.wait(0.1)
    assert REGISTRY.get_sample_value("abreast_gang_pauses_total") == pauses
