"""A gang that has reserved drained room keeps it, however late the draining gang's holds are lifted."""

import asyncio

import pytest

from tests.builders import GPU, gang, queue
from tests.e2e.api import eventually
from tests.timed import running, slow_to_stop, submit
from tests.virtual.client import is_release

pytestmark = pytest.mark.both_ways


@pytest.mark.parametrize("how", ["starts elsewhere", "is suspended", "is deleted"])
def test_the_reservation_outlasts_the_holds_of_a_gang_that(cluster, operator, how):
    cluster.add_nodes(2, gpu=8)
    running(cluster, "half", gpu=4, nodeSelector={"kubernetes.io/hostname": "n1"})
    whole, big = running(cluster, "whole"), cluster.submit(gang("big", 1, gpu=8))
    eventually(lambda: big.holds == ["n1"])
    operator.client.before.append(lambda request: request.name == "big-0" and asyncio.sleep(5))
    operator.client.after.append(lambda request: request.name == "small" and asyncio.sleep(1))
    options = {"nodeSelector": {"kubernetes.io/hostname": "n1"}, "priorityClassName": cluster.priority_class(1)}
    small = cluster.submit(gang("small", 1, gpu=4, **options))
    eventually(lambda: small.status.get("reservation"))
    seen = []
    cluster.api.watchers["podgroups.abreast.dev"].append(seen.append)

    if how == "starts elsewhere":
        whole.finish()
    elif how == "is suspended":
        cluster.patch("PodGroup", "big", {"spec": {"suspend": True}})
    else:
        cluster.delete("PodGroup", "big")
    cluster.wait(60)

    small.wait_until("Running")
    statuses = [each["object"]["status"] for each in seen if each["object"]["metadata"]["name"] == "small"]
    assert all(each.get("reservation") for each in statuses)


def test_a_placeholder_beside_its_bound_member_costs_no_other_gang_its_reservation(cluster, operator):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default"))
    cluster.own(queue("idle", guarantee={GPU: 16}))
    running(cluster, "victim", **slow_to_stop(10))
    running(cluster, "slower", **slow_to_stop(12))
    operator.client.after.append(lambda request: is_release(request) and asyncio.sleep(5))
    high = cluster.priority_class(1)
    preemptors = [submit(cluster, name, priorityClassName=high) for name in ("one", "two")]
    eventually(lambda: all(each.status.get("preemption") for each in preemptors))
    operator.client.after.append(lambda request: request.name == "two" and asyncio.sleep(1))
    seen = []
    cluster.api.watchers["podgroups.abreast.dev"].append(seen.append)

    cluster.wait(40)

    assert [each.status["phase"] for each in preemptors] == ["Running", "Running"]
    statuses = [each["object"]["status"] for each in seen if each["object"]["metadata"]["name"] in ("one", "two")]
    assert all(each.get("reservation") for each in statuses)
