"""Requests for nodes."""

import pytest

from tests.builders import GPU, gang, queue
from tests.e2e.api import eventually
from tests.e2e.autoscaler import POOL, Autoscaler
from tests.e2e.cluster import name_of
from tests.timed import running, submit
from tests.virtual.client import HOME

both_kinds = pytest.mark.parametrize("autoscaler", ["placeholders", "ProvisioningRequest"], indirect=True)


@pytest.fixture
def autoscaler(request, cluster, operator):
    operator.has_provisioning_api = request.param == "ProvisioningRequest"
    operator.start({"autoscaling": {"placeholders": True, "retrySeconds": 1}})
    return Autoscaler(cluster, operator.has_provisioning_api)


@both_kinds
def test_over_quota_only_the_gang_that_its_queue_admits_asks(autoscaler, cluster):
    cluster.own(queue("q", capability={GPU: 8}))
    gangs = [cluster.submit(gang(name, 1, gpu=8, group={"queue": "q"}, **POOL)) for name in "abcde"]
    gangs[-1].wait_until("Waiting", "number 5 in the queue")
    gangs[0].wait_for_event("NodesRequested")
    eventually(lambda: len(autoscaler.demand()) == 1)

    gangs[0].wait_for_nodes(autoscaler.add_node())
    gangs[1].wait_until("Waiting", "uses 8 of its capability")
    eventually(autoscaler.is_left_alone)
    assert len(autoscaler.seen) == 1
    assert not any("NodesRequested" in each.events for each in gangs[1:])


@pytest.mark.parametrize("autoscaler", ["ProvisioningRequest"], indirect=True)
def test_a_request_that_fails_is_shown_and_made_again_later(autoscaler, cluster):
    a = cluster.submit(gang("a", 1, gpu=8))
    (request,) = eventually(lambda: autoscaler.requests)
    assert request["spec"]["provisioningClassName"] == "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

    failed = {
        "type": "Failed",
        "status": "True",
        "message": "out of stock",
        "lastTransitionTime": request["metadata"]["creationTimestamp"],
    }
    cluster.patch(
        "ProvisioningRequest", f"{name_of(request)}/status", {"status": {"conditions": [failed]}}, namespace=HOME
    )
    assert "out of stock" in a.wait_for_event("NodesNotProvided")["message"]
    eventually(lambda: [each for each in autoscaler.requests if each["metadata"]["uid"] != request["metadata"]["uid"]])


def test_a_gang_that_waits_asks_as_soon_as_the_api_is_installed(cluster, operator):
    a = cluster.submit(gang("a", 1, gpu=8))
    cluster.wait(20)
    operator.has_provisioning_api = True
    eventually(lambda: "NodesRequested" in a.events, seconds=5)


def asks(large):
    return "an autoscaler is asked" in large.status["message"]


@both_kinds
def test_a_gang_keeps_its_earmark_while_it_asks(autoscaler, cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}))
    running(cluster, "other")
    first, large = running(cluster, "first", group={"queue": "q"}), submit(cluster, "large", 2, group={"queue": "q"})
    cluster.wait(5)
    small = submit(cluster, "small", group={"queue": "q"})
    first.finish()
    cluster.wait(100)
    assert asks(large)
    small.wait_until("Waiting", "test/large is ahead of it")


@both_kinds
def test_a_gang_that_fits_only_on_new_nodes_earmarks_once_overdue_and_until_it_has_asked_in_vain(autoscaler, cluster):
    def small(name):
        return submit(cluster, name, gpu=2, group={"queue": "q"})

    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}, patienceSeconds=100))
    (first := small("first")).wait_until("Running")
    large = submit(cluster, "large", 2, group={"queue": "q"})
    large.wait_until("Waiting", "no autoscaler is asked while the queue q uses 2 of its capability of 16")
    (second := small("second")).wait_until("Running")

    cluster.wait(101)
    cluster.api.user = "another"
    (third := small("third")).wait_until("Waiting", "test/large is ahead of it")
    first.finish()
    second.finish()
    cluster.wait(290)
    assert asks(large)
    assert third.nodes == []

    cluster.wait(20)
    third.wait_until("Running")
    small("fourth").wait_until("Running")


@both_kinds
def test_a_gang_that_no_kind_of_node_would_take_earmarks_nothing(autoscaler, cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}, patienceSeconds=10))
    running(cluster, "first", gpu=2, group={"queue": "q"})
    submit(cluster, "mistyped", 2, group={"queue": "q"}, nodeSelector={"pool": "gup"})
    cluster.wait(20)
    running(cluster, "second", gpu=2, group={"queue": "q"})


@both_kinds
def test_a_gang_earmarks_again_when_its_queue_has_changed(autoscaler, cluster, any_length):
    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}, patienceSeconds=100))
    running(cluster, "first", gpu=2, group={"queue": "q"})
    submit(cluster, "large", 2, group={"queue": "q"})
    cluster.wait(110)
    for most in (15, 16):
        cluster.patch("Queue", "q", {"spec": {"capability": {GPU: most}}})
        cluster.wait(2)
    submit(cluster, "small", gpu=2, group={"queue": "q"}).wait_until("Waiting", "test/large is ahead of it")


@both_kinds
def test_a_gang_that_never_gets_to_ask_earmarks_only_once(autoscaler, cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("q", capability={GPU: 16}, patienceSeconds=10))
    first = running(cluster, "first", gpu=2, group={"queue": "q"})
    submit(cluster, "asks", gpu=1, group={"queue": "q"}, priorityClassName=cluster.priority_class(1), **POOL)
    submit(cluster, "large", 2, group={"queue": "q"})
    cluster.wait(20)
    (second := submit(cluster, "second", gpu=2, group={"queue": "q"})).wait_until("Waiting", "test/large is ahead")
    first.finish()
    second.wait_until("Running")
    cluster.wait(20)
    running(cluster, "third", gpu=2, group={"queue": "q"})
