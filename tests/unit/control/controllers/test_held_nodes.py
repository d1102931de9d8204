"""Nodes that are held for a gang are kept from autoscalers."""

from tests.builders import gang
from tests.e2e.api import eventually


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


def test_a_quick_release_and_a_new_leader_cost_no_write_to_a_node(cluster, operator):
    def writes():
        return [each.name for each in operator.client.writes if each.resource == "nodes"]

    cluster.add_nodes(2, gpu=8)
    cluster.submit(gang("small", 1, gpu=8)).wait_until("Running")
    cluster.wait(3)
    assert writes() == []
    cluster.submit(gang("big", 2, gpu=8))
    eventually(lambda: writes() == ["n1", "n2"] or writes() == ["n2", "n1"])
    operator.start()
    cluster.wait(5)
    assert len(writes()) == 2
