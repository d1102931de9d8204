"""NodeReservations, through the whole control loop."""

import pytest

from tests.builders import gang, pod, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of
from tests.timed import reservation, running, seconds_until, slow_to_stop, submit, tainted

pytestmark = pytest.mark.both_ways
R1 = {"rack": "r1"}


def reserve(cluster, name, *times, **spec):
    cluster.own(reservation(name, *times, **spec))
    return eventually(lambda: cluster.get("NodeReservation", name)["status"])


def nodes_of(cluster, name):
    return cluster.get("NodeReservation", name)["status"]["nodes"]


def test_before_it_begins_its_nodes_take_what_will_have_ended(cluster):
    cluster.add_nodes(1, gpu=8)
    reserve(cluster, "repair", 600, 900)
    long = submit(cluster, "long", gpu=2, group={"maxRuntimeSeconds": 700})
    fixed, bare = submit(cluster, "fixed", gpu=2, group={"preemptible": False}), cluster.submit(gang("bare", 1, gpu=2))
    for each in (long, fixed, bare):
        each.wait_until("Waiting", "is kept by the NodeReservation repair from 2026-01-01T00:10:00Z")
    running(cluster, "short", gpu=2, group={"maxRuntimeSeconds": 500})
    assert eventually(lambda: long.status["estimate"]["waitsFor"]) == "the end of the NodeReservation repair"
    assert seconds_until(long.status["estimatedStart"]) == pytest.approx(900, abs=5)

    cluster.wait(880)
    assert long.nodes == []
    long.wait_until("Running")


def test_a_gang_with_no_limit_goes_there_last_and_is_gone_in_time(cluster, operator):
    cluster.add_nodes(1, gpu=8, labels=R1)
    cluster.add_nodes(1, gpu=8)
    reserve(cluster, "repair", 200, 300, nodeSelector=R1)
    first, second = running(cluster, "first"), running(cluster, "second", **slow_to_stop(60))
    assert (first.nodes, second.nodes) == (["n2"], ["n1"])
    operator.start()

    cluster.wait(125)
    assert second.nodes == ["n1"]
    eventually(lambda: tainted(cluster) == ["n1"], seconds=80)
    assert cluster.list("Pod", fieldSelector="spec.nodeName=n1") == []
    assert second.status["stops"][0]["message"] == "the NodeReservation repair needs its nodes"
    cluster.create(pod("plain", gpu=1))
    eventually(lambda: cluster.refusal_of("plain"))
    cluster.delete("Pod", "plain")

    second.wait_until("Running", seconds=110)
    assert tainted(cluster) == []
    assert cluster.get("NodeReservation", "repair")["status"]["phase"] == "Ended"


def test_a_booking_is_for_its_queues_and_their_children_and_a_failed_node_is_replaced(cluster):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("lab"))
    cluster.own(queue("demo", parent="lab"))
    running(cluster, "busy")
    assert reserve(cluster, "talk", 0, 600, count=1, queues=["lab"])["nodes"] == ["n2"]
    other = submit(cluster, "other", 2, gpu=1, nodeSelector={"kubernetes.io/hostname": "n2"})
    other.wait_until("Waiting", "kept by the NodeReservation talk until")

    cluster.patch("Node", "n2", {"spec": {"unschedulable": True}})
    eventually(lambda: tainted(cluster) == ["n3"])
    assert running(cluster, "ours", group={"queue": "demo"}).nodes == ["n3"]


def test_deleting_it_removes_its_taint_and_no_other_even_if_nobody_led_then(cluster, operator):
    cluster.add_nodes(1, gpu=8, taints=[{"key": "theirs", "effect": "NoSchedule"}])
    reserve(cluster, "repair", 0, 600)
    eventually(lambda: tainted(cluster))
    operator.stop()
    cluster.delete("NodeReservation", "repair")
    operator.start()
    eventually(lambda: cluster.get("Node", "n1")["spec"]["taints"] == [{"key": "theirs", "effect": "NoSchedule"}])


def test_a_booking_moves_aside_for_maintenance(cluster):
    cluster.add_nodes(1, gpu=8, labels=R1)
    cluster.add_nodes(1, gpu=8)
    assert reserve(cluster, "talk", 100, 200, count=1, queues=["default"])["nodes"] == ["n1"]
    reserve(cluster, "repair", 150, 250, nodeSelector=R1)
    eventually(lambda: nodes_of(cluster, "talk") == ["n2"])


@pytest.mark.parametrize(
    ("times", "spec", "reason", "message"),
    [
        ((150, 250), {}, "Overlaps", "it overlaps with the NodeReservation first on n1"),
        (
            (150, 250),
            {"count": 2},
            "Overlaps",
            "it has 1 of 2 nodes: 2 match, 1 of those overlap with the NodeReservation first",
        ),
        ((200, 250), {"count": 3}, "TooFewNodes", "it has 2 of 3 nodes: 2 match"),
        ((200, 250), {"nodeSelector": {"rack": "r9"}}, "TooFewNodes", "no node matches rack=r9"),
        ((-200, -100), {}, "EndInThePast", "had passed when it was made"),
        ((200, 250), {"queues": ["defualt"]}, "QueueMissing", "did you mean default?"),
        ((200, 250), {}, "StillInUse", "can't be stopped and requeued: test/fixed"),
    ],
)
def test_what_is_wrong_is_in_its_condition_and_an_event(cluster, times, spec, reason, message):
    cluster.add_nodes(1, gpu=8, labels=R1)
    cluster.add_nodes(1, gpu=8)
    reserve(cluster, "first", 100, 199, nodeSelector=R1)
    running(cluster, "fixed", group={"preemptible": False})
    ready = condition_of({"status": reserve(cluster, "second", *times, **spec)}, "Ready")
    assert (ready["status"], ready["reason"], message in ready["message"]) == ("False", reason, True), ready
    cluster.wait_for_event("NodeReservation", "second", "ReservationNotReady", namespace="default")


def test_a_deadline_that_got_a_job_onto_a_reserved_node_can_not_be_raised(cluster):
    cluster.add_nodes(1, gpu=8)
    reserve(cluster, "repair", 600, 900)
    short = running(cluster, "short", group={"preemptible": False}, job_spec={"activeDeadlineSeconds": 100})
    cluster.patch("Job", "short", {"spec": {"activeDeadlineSeconds": 9000}})
    short.wait_until("Failed", "maxRuntimeSeconds of 100", seconds=110)


def test_one_that_has_no_node_begins_and_ends_with_no_other_event(cluster):
    reserve(cluster, "repair", 100, 200, nodeSelector=R1)
    for phase in ("Active", "Ended"):
        cluster.wait(102)
        assert cluster.get("NodeReservation", "repair")["status"]["phase"] == phase
