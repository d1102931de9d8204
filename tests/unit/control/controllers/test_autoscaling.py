"""Requests for nodes."""

import pytest

from tests.builders import GPU, gang, queue
from tests.e2e.api import eventually
from tests.e2e.autoscaler import POOL, Autoscaler
from tests.e2e.cluster import name_of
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
