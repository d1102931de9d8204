"""Members that are not ready, or that fail, through the whole control loop."""

import pytest

from abreast.sandbox.kubelets import WAITING_ANNOTATION
from tests.builders import queue
from tests.e2e.api import eventually
from tests.sick import (
    NO_IMAGE,
    fail_member,
    stops_of,
)
from tests.timed import running, submit

pytestmark = pytest.mark.both_ways


def test_a_member_that_is_not_ready_is_named_until_it_is(cluster):
    cluster.add_nodes(2, gpu=8)
    a = submit(cluster, "a", 2, annotations=NO_IMAGE)
    a.wait_until("Running", "is not Ready, like 1 other member: its container main has ImagePullBackOff")
    assert "ImagePullBackOff" in a.wait_for_event("MemberNotReady")["message"]
    assert a.condition("MembersHealthy")["status"] == "False"
    for name in a.names:
        cluster.patch("Pod", name, {"metadata": {"annotations": {WAITING_ANNOTATION: None}}})
    eventually(lambda: "not Ready" not in a.status["message"] and not a.condition("MembersHealthy"))


@pytest.mark.parametrize(("reason", "is_named"), [("FailedMount", True), ("MissingClusterDNS", False)])
def test_a_member_that_is_not_being_created_is_named_early_only_for_a_warning_that_holds_it_up(
    cluster, reason, is_named
):
    cluster.add_nodes(1, gpu=8)
    a = running(cluster, "a", annotations={WAITING_ANNOTATION: "ContainerCreating"})
    about = {"kind": "Pod", "name": a.names[0], "uid": a.pods[0]["metadata"]["uid"]}
    event = {"type": "Warning", "reason": reason, "message": "alas", "involvedObject": about, "source": {}}
    cluster.create({"kind": "Event", "metadata": {"name": "warning"}} | event)
    cluster.wait(30)
    assert (f"({reason}: alas)" in a.status["message"], bool(a.condition("MembersHealthy"))) == (is_named, is_named)
    a.wait_until("Running", "its containers are still being created")


@pytest.mark.heavy
@pytest.mark.parametrize("by_queue", [False, True])
def test_a_gang_that_stays_unready_gives_up_its_room_and_in_the_end_fails(cluster, by_queue):
    cluster.add_nodes(2, gpu=8)
    limits = {"readyTimeoutSeconds": 100, "maxRequeues": 2}
    cluster.own(queue("q", gangDefaults=limits if by_queue else {}))
    group = {"queue": "q"} | ({} if by_queue else limits)
    a = running(cluster, "a", 2, annotations=NO_IMAGE, group=group, job_spec={"backoffLimit": 0})
    b = submit(cluster, "b", 2)
    cluster.wait(95)
    assert (stops_of(a), b.nodes) == ([], [])
    b.wait_until("Running")
    b.finish()
    a.wait_until("Failed", "its maxRequeues of 2 is used up", 400)
    assert stops_of(a) == ["ReadyTimeout"] * 3 + ["MaxRequeuesExceeded"]
    cluster.wait(200)
    assert (a.pods, a.status["phase"]) == ([], "Failed")


def test_a_preemption_is_no_requeue(cluster):
    cluster.add_nodes(1, gpu=8)
    a = running(cluster, "a", group={"maxRequeues": 0})
    running(cluster, "b", priorityClassName=cluster.priority_class(10)).finish()
    a.wait_until("Running")
    assert stops_of(a) == ["Preempted"]


def test_a_replacement_goes_elsewhere_and_to_the_same_node_if_there_is_no_other(cluster):
    cluster.add_nodes(3, gpu=8)
    a = running(cluster, "a", 2)
    fail_member(cluster, a, "n1")
    a.wait_for_nodes("n2", "n3")
    running(cluster, "b")
    fail_member(cluster, a, "n3")
    eventually(lambda: a.status["members"]["failed"] == 2)
    a.wait_for_nodes("n2", "n3")
