"""Gangs on a cluster whose nodes come and go."""

import pytest

from tests.builders import GPU, QUEUE, REQUIRED, gang, on_label, queue, replicated, template
from tests.e2e.api import eventually
from tests.e2e.autoscaler import POOL, Autoscaler
from tests.e2e.cluster import name_of


@pytest.fixture
def autoscaler(request, replicas, cluster):
    if request.param == "ProvisioningRequest":
        cluster.serve("autoscaling.x-k8s.io/v1", "ProvisioningRequest", status=True)
    scaler = Autoscaler(cluster, request.param == "ProvisioningRequest")
    scaler.replica = replicas({"autoscaling": {"placeholders": True, "retrySeconds": 1}}).ready()
    yield scaler
    cluster.delete("PodGroup")
    eventually(scaler.is_left_alone)


both_kinds = pytest.mark.parametrize("autoscaler", ["placeholders", "ProvisioningRequest"], indirect=True)


@both_kinds
def test_from_zero_the_demand_for_all_four_nodes_is_signalled_once(autoscaler, cluster):
    a = cluster.submit(gang("a", 4, gpu=8, **POOL))
    demand = eventually(lambda: (found := autoscaler.demand())[3:] and all(found) and found)
    assert [(each["nodeSelector"], each["containers"][0]["resources"]["requests"][GPU]) for each in demand] == [
        ({"pool": "gpu"}, "8")
    ] * 4
    assert POOL["tolerations"][0] in demand[0]["tolerations"]
    a.wait_for_event("NodesRequested")
    asked = set(autoscaler.seen)

    autoscaler.replica.terminate()
    autoscaler.replica.start()
    nodes = []
    for count in range(1, 4):
        nodes.append(autoscaler.add_node())
        a.wait_until("Waiting", f"{count} of 4 members fit")
        autoscaler.demand()
    assert autoscaler.seen == asked

    a.wait_for_nodes(*nodes, autoscaler.add_node())
    cluster.assert_never_refused()
    eventually(autoscaler.is_left_alone)


def test_a_new_node_keeps_room_for_the_daemonsets_that_have_yet_to_land(cluster):
    held_back = template(cpu=1, labels={"app": "agent"}, schedulingGates=[{"name": "example.com/slow"}])
    elsewhere = template(cpu=1, labels={"app": "other"}, nodeSelector={"pool": "other"})
    for name, pods in (("agent", held_back), ("other", elsewhere)):
        daemon_set = replicated("DaemonSet", name, 0, pods)
        del daemon_set["spec"]["replicas"]
        cluster.create(daemon_set)
    cluster.add_nodes(1, cpu=4)
    (agent,) = eventually(lambda: cluster.list("Pod"))

    cluster.submit(gang("a", 1, cpu=4)).wait_until("Waiting", "at most 3 free")
    cluster.patch("Pod", name_of(agent), {"spec": {"schedulingGates": None}})
    eventually(lambda: cluster.node_of(name_of(agent)))
    cluster.delete("PodGroup", "a")
    cluster.submit(gang("b", 1, cpu=3)).wait_until("Running")


def test_a_services_pod_is_not_pinned_and_still_keeps_to_its_queues_nodes(cluster):
    cluster.add_nodes(1)
    cluster.add_nodes(2, labels={"pool": "web", "only": "gangs"})
    cluster.own(queue("web", nodeSelector={"pool": "web"}))
    cluster.create(replicated("Deployment", "web", 2, template(cpu=1, labels={QUEUE: "web"})))

    pods = eventually(lambda: (bound := cluster.list("Pod", fieldSelector="spec.nodeName!="))[1:] and bound)
    for each in pods:
        assert each["spec"]["nodeName"] == each["metadata"]["annotations"]["abreast.dev/reserved-node"] == "n2"
        assert each["spec"]["affinity"] == {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [on_label("pool", "In", "web")]}}
        }
    eventually(lambda: cluster.get("Queue", "web")["status"]["allocated"].get("cpu") == "2")
