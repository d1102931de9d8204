"""Gangs on capacity that a QoSNodeResource offers."""

from tests.builders import gang, offer, pod
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of

RECLAIMED = {"abreast.dev/qos": "reclaimed"}
CPU, MEMORY = "abreast.dev/reclaimed-millicpu", "abreast.dev/reclaimed-memory"


def mirrored(cluster, node):
    status = cluster.get("Node", node)["status"]
    assert status["capacity"] == status["allocatable"]
    return {name: amount for name, amount in status["allocatable"].items() if name in (CPU, MEMORY)}


def test_a_full_node_is_oversold_up_to_its_offer(cluster):
    (node,) = cluster.add_nodes(1, cpu=8, memory="8Gi")
    cluster.create(pod("service", cpu=8, limits={"memory": "8Gi"}))
    eventually(lambda: cluster.node_of("service"))
    a = cluster.submit(gang("a", 2, cpu=2, limits={"memory": "1Gi"}, labels=RECLAIMED))
    a.wait_until("Waiting", f"1 node lacks {MEMORY} (want 1Gi, best free 0)")

    cluster.own(offer(node, "4", "3Gi"))
    a.wait_for_nodes(node, node)
    assert a.pods[0]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", "memory": "0", CPU: "2k", MEMORY: "1Gi"},
        "limits": {"cpu": "2", "memory": "1Gi", CPU: "2k", MEMORY: "1Gi"},
    }
    fifth = cluster.submit(gang("fifth", 1, limits={CPU: 1000}))
    fifth.wait_until("Waiting", f"1 node lacks {CPU} (want 1000, best free 0)")
    available = {"cpu": "0", "memory": "1Gi"}
    eventually(lambda: cluster.get("QoSNodeResource", node)["status"]["available"] == available)
    assert cluster.kubectl("get", "qnr", "--no-headers").split()[:7] == [
        node,
        "Static",
        "4",
        "0",
        "3Gi",
        "1Gi",
        "True",
    ]

    cluster.patch("QoSNodeResource", node, {"spec": {"reclaimed": {"cpu": 5}}})
    fifth.wait_until("Running")


def test_the_mirror_follows_the_offer_is_restored_and_goes_with_it(cluster):
    cluster.own(offer("n1", "1500m", "1Gi"))
    eventually(lambda: condition_of(cluster.get("QoSNodeResource", "n1"), "Ready").get("reason") == "NodeMissing")
    cluster.add_nodes(1)
    expected = {CPU: "1500", MEMORY: "1Gi"}
    eventually(lambda: mirrored(cluster, "n1") == expected)

    cluster.patch("Node", "n1/status", {"status": {"capacity": {CPU: "0"}, "allocatable": {CPU: "0"}}})
    eventually(lambda: mirrored(cluster, "n1") == expected)

    cluster.delete("QoSNodeResource", "n1")
    eventually(lambda: mirrored(cluster, "n1") == {})


def test_a_reclaimed_pod_with_no_group_is_a_gang_of_one(cluster):
    (node,) = cluster.add_nodes(1)
    uid = cluster.create(pod("lone", cpu=1, labels=RECLAIMED))["metadata"]["uid"]
    lone = cluster.gang(f"reclaimed-{uid}")
    lone.wait_until("Waiting", "0 of 1 members fit")

    cluster.own(offer(node, "1"))
    lone.wait_until("Running")
    cluster.delete("Pod", "lone")
    eventually(lambda: not cluster.list("PodGroup"))
