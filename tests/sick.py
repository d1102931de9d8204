"""What the tests of health share, in memory and on the real control plane."""

from abreast.sandbox.kubelets import KILLS_LABEL, WAITING_ANNOTATION
from tests.builders import HOST, PREFERRED, on_label
from tests.e2e.api import eventually
from tests.e2e.cluster import name_of
from tests.timed import running, submit

QUARANTINED, RECORD = "abreast.dev/quarantined", "abreast.dev/health"
NO_IMAGE = {WAITING_ANNOTATION: "ImagePullBackOff"}
CONSOLIDATING = {"scheduling": {"actions": ["enqueue", "allocate", "backfill", "preempt", "reclaim", "consolidate"]}}


def break_node(cluster, name, after=0):
    """It then kills what starts on it after that many seconds, or with `None` is mended."""
    cluster.patch("Node", name, {"metadata": {"labels": {KILLS_LABEL: None if after is None else str(after)}}})


def liking(node):
    return {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": on_label(HOST, "In", node)}]}}


def stumble(cluster, name, node="n1"):
    """A Job that fails on the node, and then succeeds on another."""
    gang = submit(cluster, name, affinity=liking(node))
    assert f"failed on {node} (exit code 1)" in gang.wait_for_event("MemberFailed")["message"]
    eventually(lambda: gang.nodes and node not in gang.nodes, 30)
    gang.finish()
    gang.wait_until("Succeeded")


def quarantined(cluster):
    return [name_of(each) for each in cluster.list("Node", labelSelector=f"{QUARANTINED}=true")]


def fail_member(cluster, gang, node):
    cluster.end_pod(next(name_of(pod) for pod in gang.pods if pod["spec"].get("nodeName") == node), "Failed")


def stops_of(gang):
    return [each["reason"] for each in gang.status.get("stops", ())]


def scattered(cluster, sizes, **options):
    """Gangs of these sizes, each on a node of its own."""
    nodes = cluster.add_nodes(len(sizes), gpu=8)
    walls = [
        running(cluster, f"on-{node}", gpu=size, affinity=liking(node), **options)
        for node, size in zip(nodes, sizes, strict=True)
    ]
    assert [each.nodes for each in walls] == [[node] for node in nodes]
    return walls
