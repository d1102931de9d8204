"""Sick members, bad nodes, spares, consolidation and drains."""

import json

import pytest

from tests.builders import GPU, HOST, gang, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import Cluster
from tests.sick import CONSOLIDATING, NO_IMAGE, break_node, fail_member, quarantined, scattered, stops_of, stumble
from tests.timed import running, slow_to_stop, submit

NO_RETRY = {"backoffLimit": 0}


def test_a_sick_gang_says_so_and_gives_up_its_room(cluster, abreast):
    cluster.add_nodes(2, gpu=8)
    a = submit(cluster, "a", 2, annotations=NO_IMAGE, job_spec=NO_RETRY)
    a.wait_until("Running", "has ImagePullBackOff")
    assert "is not Ready" in a.wait_for_event("MemberNotReady")["message"]
    for words in (["-A"], ["job/a", "-n", cluster.namespace]):
        said = abreast("why", *words)
        assert "MemberNotReady" in said
        assert "ImagePullBackOff" in said

    a.edit(readyTimeoutSeconds=1, maxRequeues=1)
    a.wait_until("Failed", "its maxRequeues of 1 is used up")
    assert stops_of(a) == ["ReadyTimeout", "ReadyTimeout", "MaxRequeuesExceeded"]
    running(cluster, "b", 2)
    assert cluster.failures_of("a") == 0


def test_a_bad_node_is_avoided_then_quarantined_and_can_be_forgiven(cluster, kubectl, abreast, operator):
    cluster.add_nodes(2, gpu=8)
    break_node(cluster, "n1")
    other = Cluster(kubectl)
    try:
        for number, tenant in enumerate((cluster, other, cluster, other)):
            if number == 3:
                eventually(lambda: json.loads(abreast("nodes", "n1", "-o", "json"))["nodes"][0]["outcomes"][2:])
                operator.kill()
                operator.restore()
            stumble(tenant, f"j{number}")
        eventually(lambda: quarantined(cluster) == ["n1"])
    finally:
        other.clean_up()
    event = cluster.wait_for_event("Node", "n1", "Quarantined", namespace="default")
    assert "4 gangs of 2 namespaces failed here first" in event["message"]
    said = abreast("nodes", "n1")
    assert "Quarantined" in said
    assert f"{cluster.namespace}/j0" in said

    break_node(cluster, "n1", None)
    big = submit(cluster, "big", 2)
    big.wait_until("Waiting", "quarantined")
    assert "forgive n1" in abreast("why", "big", "-n", cluster.namespace)
    abreast("nodes", "--forgive", "n1")
    big.wait_until("Running")
    assert quarantined(cluster) == []


def test_a_lost_member_is_replaced_in_a_spare_that_was_lent(cluster):
    cluster.add_nodes(3, gpu=8)
    a = running(cluster, "a", 2, group={"spares": 1})
    (first, second), (spare,) = a.nodes, a.status["spares"]
    borrower = running(cluster, "borrower", job_spec=NO_RETRY)
    assert borrower.nodes == [spare]
    fail_member(cluster, a, first)
    a.wait_for_nodes(second, spare)
    borrower.wait_for_nodes(first)
    (new,) = cluster.add_nodes(1, gpu=8)
    eventually(lambda: a.status.get("spares") == [new])
    assert cluster.failures_of("borrower") == 0


def test_a_gang_preempts_and_reclaims_at_once_and_spares_a_bare_pod(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("ours", deserved={GPU: 16}))
    cluster.own(queue("theirs", deserved={GPU: 16}))
    victims = [running(cluster, f"v{n}", group={"queue": name}) for n, name in enumerate(("ours", "theirs", "theirs"))]
    notebook = cluster.submit(gang("notebook", 1, gpu=8, group={"queue": "theirs"}))
    notebook.wait_until("Running")
    running(cluster, "big", 2, group={"queue": "ours"}, priorityClassName=cluster.priority_class(10))
    assert (stops_of(victims[0]), stops_of(victims[1]) + stops_of(victims[2])) == (["Preempted"], ["Preempted"])
    assert stops_of(notebook) == []


def test_a_gang_whose_containers_have_finished_is_waited_for(cluster):
    cluster.add_nodes(1, gpu=8)
    high, a = cluster.priority_class(10), running(cluster, "a")
    eventually(lambda: a.condition("Ready").get("status") == "True")
    (status,) = a.pods[0]["status"]["containerStatuses"]
    ended = [status | {"ready": False, "state": {"terminated": {"exitCode": 0}}}]
    unready = [{"type": "Ready", "status": "False"}]
    cluster.patch("Pod", f"{a.names[0]}/status", {"status": {"containerStatuses": ended, "conditions": unready}})
    eventually(lambda: a.condition("Ready")["status"] == "False")
    urgent = submit(cluster, "urgent", priorityClassName=high)
    urgent.wait_until("Waiting", "0 of 1 members fit")
    a.finish()
    urgent.wait_until("Running")
    assert "stops" not in a.wait_until("Succeeded")


@pytest.mark.both_ways
def test_a_job_with_no_retry_survives_a_drain(cluster):
    cluster.add_nodes(3, gpu=8)
    a = running(cluster, "a", 2, job_spec=NO_RETRY, **slow_to_stop(1))
    drained = a.nodes[0]
    cluster.admin_kubectl("drain", drained)
    a.wait_for_nodes(*{"n1", "n2", "n3"} - {drained})
    assert (stops_of(a), cluster.failures_of("a")) == (["NodeDrained"], 0)


def test_why_suggests_consolidation_where_it_would_help(cluster, abreast):
    scattered(cluster, [2, 3])
    submit(cluster, "big").wait_until("Waiting")
    assert "add consolidate to scheduling.actions, which would move 1 gang" in abreast(
        "why", "big", "-n", cluster.namespace
    )


def test_a_gang_is_moved_so_that_another_fits_and_a_condition_keeps_members_off(cluster, replicas):
    replicas(CONSOLIDATING | {"health": {"nodeConditions": ["XidError"]}})
    small = scattered(cluster, [2, 3], job_spec=NO_RETRY)
    big = running(cluster, "big")
    eventually(lambda: small[0].nodes == small[1].nodes != [])
    assert stops_of(small[0]) + stops_of(small[1]) == ["Moved"]
    assert [cluster.failures_of(each.name) for each in small] == [0, 0]

    (node,) = big.nodes
    broken = {"op": "add", "path": "/status/conditions/-", "value": {"type": "XidError", "status": "True"}}
    cluster.patch("Node", f"{node}/status", [broken])
    big.finish()
    submit(cluster, "next", nodeSelector={HOST: node}).wait_until("Waiting", "the condition XidError")
