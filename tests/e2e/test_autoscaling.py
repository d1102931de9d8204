"""A simulated autoscaler, which reads ProvisioningRequests or unschedulable pods, and adds the nodes."""

import pytest

from tests.builders import GPU, QUEUE, REQUIRED, gang, on_label, queue, replicated, template
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of, name_of

HOME = "abreast-system"
POOL = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}


class Autoscaler:
    def __init__(self, cluster, by_request):
        self._cluster, self.by_request = cluster, by_request
        self.seen = set()  # the UID of everything that has asked

    def demand(self):
        """The spec of each pod that it is asked to find a node for."""
        cluster = self._cluster
        if not self.by_request:
            autoscaler_placeholders = cluster.list("Pod", namespace=HOME, labelSelector="abreast.dev/helper=scout")
            self.seen |= {each["metadata"]["uid"] for each in autoscaler_placeholders}
            return [
                each["spec"]
                for each in autoscaler_placeholders
                if condition_of(each, "PodScheduled").get("reason") == "Unschedulable"
            ]
        templates = {name_of(each): each["template"]["spec"] for each in cluster.list("PodTemplate", namespace=HOME)}
        self.seen |= {each["metadata"]["uid"] for each in self.requests}
        sets = [each for request in self.requests for each in request["spec"]["podSets"]]
        return [templates.get(each["podTemplateRef"]["name"]) for each in sets for _ in range(each["count"])]

    @property
    def requests(self):
        return self._cluster.list("ProvisioningRequest", namespace=HOME)

    def add_node(self):
        return self._cluster.add_nodes(
            1, gpu=8, labels={"pool": "gpu"}, taints=[{"key": "gpu", "effect": "NoSchedule"}]
        )[0]

    def is_left_alone(self):
        kinds = ("Pod", "PodTemplate", *["ProvisioningRequest"] * self.by_request)
        return not any(self._cluster.list(kind, namespace=HOME) for kind in kinds)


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
@pytest.mark.long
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


def test_a_new_node_keeps_room_for_the_daemonsets_that_have_yet_to_land(cluster):
    held_back = template(cpu=1, labels={"app": "agent"}, schedulingGates=[{"name": "example.com/slow"}])
    elsewhere = template(cpu=1, labels={"app": "other"}, nodeSelector={"pool": "other"})
    for name, pods in (("agent", held_back), ("other", elsewhere)):
        daemon_set = replicated("DaemonSet", name, 0, pods)
        del daemon_set["spec"]["replicas"]
        cluster.create(daemon_set)
    cluster.add_nodes(1, cpu=4)
    (agent,) = eventually(lambda: cluster.list("Pod"))

    cluster.submit(gang("a", 1, cpu=4)).wait_until("Waiting", "best free 3")
    cluster.patch("Pod", name_of(agent), {"spec": {"schedulingGates": None}})
    eventually(lambda: cluster.node_of(name_of(agent)))
    cluster.delete("PodGroup", "a")
    cluster.submit(gang("b", 1, cpu=3)).wait_until("Running")


def test_a_held_node_is_kept_from_autoscalers_until_its_gang_starts(cluster):
    def annotations(node):
        return cluster.get("Node", node)["metadata"].get("annotations", {})

    karpenter, others = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"
    first, second = cluster.add_nodes(2, gpu=8)
    cluster.patch("Node", second, {"metadata": {"annotations": {karpenter: "true"}}})  # by an administrator
    small = cluster.submit(gang("small", 1, gpu=8))
    small.wait_until("Running")
    big = cluster.submit(gang("big", 2, gpu=8))
    for node in (first, second):
        eventually(lambda: annotations(node).items() >= {(karpenter, "true"), (others, "true")})  # noqa: B023

    small.finish()
    big.wait_until("Running")
    eventually(lambda: (annotations(first), annotations(second)) == ({}, {karpenter: "true"}))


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
