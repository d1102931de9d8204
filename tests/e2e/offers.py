"""Offers of reclaimed capacity, as a test follows them."""

from tests.e2e.cluster import condition_of

RECLAIMED = {"abreast.dev/qos": "reclaimed"}
CPU, MEMORY = "abreast.dev/reclaimed-millicpu", "abreast.dev/reclaimed-memory"


def mirrored(cluster, node):
    status = cluster.get("Node", node)["status"]
    assert status["capacity"] == status["allocatable"]
    return {name: amount for name, amount in status["allocatable"].items() if name in (CPU, MEMORY)}


def reason_of(cluster, node, kind):
    return condition_of(cluster.get("QoSNodeResource", node) or {}, kind).get("reason")
