"""Gangs start whole or not at all."""

import contextlib
import json
import ssl
from http.client import HTTPSConnection

import pytest

from tests.builders import GATE, gang, job, job_gang, pod, pod_group, template
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import condition_of, name_of

pytestmark = pytest.mark.both_ways


def test_interleaved_gangs_do_not_deadlock(cluster):
    cluster.add_nodes(4, gpu=8)
    first, second = cluster.submit_interleaved(gang("a", 4, gpu=8), gang("b", 4, gpu=8))

    first.wait_until("Running")
    second.wait_until("Waiting", "0 of 4 members fit: 4 nodes lack nvidia.com/gpu (want 8, at most 0 free)")
    second.assert_gated(4)

    first.finish()
    second.wait_until("Running")
    first.wait_until("Succeeded")


def test_fragments_that_add_up_to_enough_are_not_room(cluster):
    cluster.add_nodes(10, cpu=6)
    a = cluster.submit(gang("a", 12, cpu=4))

    a.wait_until("Waiting", "10 of 12 members fit: after those, 10 nodes lack cpu (want 4, at most 2 free)")
    a.assert_untouched(12)


def test_a_gang_that_is_one_node_short_holds_nothing(cluster):
    cluster.add_nodes(9, gpu=8)
    a = cluster.submit(gang("a", 10, gpu=8))
    a.wait_until("Waiting", "9 of 10 members fit")
    assert a.condition("Reserved")["reason"] == "NeverFits"

    cluster.submit(gang("b", 1, gpu=8)).wait_until("Running")
    a.assert_untouched(10)


def test_late_nodes_start_a_timed_out_gang_under_retry(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8, group={"scheduleTimeoutSeconds": 1, "timeoutPolicy": "Retry"}))
    uids = {each["metadata"]["uid"] for each in a.pods}
    eventually(lambda: a.events.get("TimedOut", {}).get("count", 0) >= 2)

    cluster.add_nodes(1, gpu=8)
    a.wait_until("Running")
    assert {each["metadata"]["uid"] for each in a.pods} == uids


def test_late_nodes_do_not_start_a_timed_out_gang_under_stop_until_its_spec_is_edited(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8, group={"scheduleTimeoutSeconds": 2}))
    timed_out = a.wait_until("TimedOut", "timed out after 2s: 1 of 2 members fit")
    assert "in the queue" not in timed_out["message"]

    cluster.add_nodes(1, gpu=8)
    witness = cluster.submit(gang("younger", 2, gpu=8))
    witness.wait_until("Running")
    witness.finish()
    witness.wait_until("Succeeded")
    a.wait_until("TimedOut")
    a.assert_untouched(2)

    a.edit(scheduleTimeoutSeconds=60)
    a.wait_until("Running")


@pytest.mark.long
def test_one_retry_runs_alone(cluster):
    cluster.add_nodes(3, gpu=8)
    a = cluster.submit(job_gang("a", 3, gpu=8))
    a.wait_until("Running")
    first, second, third = a.names

    cluster.end_pod(first)
    cluster.delete("Pod", first)
    eventually(lambda: cluster.get("Pod", first) is None)
    cluster.end_pod(second, "Failed")
    a.wait_for_event("Degraded")

    eventually(lambda: len(a.nodes) == 2)
    assert third in a.names
    a.finish()
    assert a.wait_until("Succeeded")["members"].items() >= {"succeeded": 3, "failed": 1}.items()
    eventually(lambda: condition_of(cluster.get("Job", "a"), "Complete"))


def test_half_created_gangs_hold_nothing_and_name_the_quota(cluster):
    cluster.add_nodes(8, gpu=8)
    cluster.quota({"pods": "4"})
    refused = []
    for pair in zip(gang("a", 4, gpu=8), gang("b", 4, gpu=8), strict=True):
        for body in pair:
            try:
                cluster.create(body)
            except ApiError:
                refused.append(name_of(body))
    assert refused == ["a-2", "b-2", "a-3", "b-3"]

    for half in map(cluster.gang, "ab"):
        half.wait_until("Pending", "2 of 4 members exist; the ResourceQuota team has no room for another (pods: 4 of 4")
        half.assert_untouched(2)


@pytest.mark.gates_only
def test_release_waits_for_other_gates_and_changes_only_the_pin_our_gate_and_our_note(cluster):
    cluster.add_nodes(1, labels={"zone": "c"})
    (node,) = cluster.add_nodes(1, labels={"zone": "b"})
    terms = [
        {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]},
        {},
        {
            "matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}],
            "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n9"]}],
        },
    ]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    unusual = pod(
        "a-1",
        "a",
        schedulingGates=[{"name": "example.com/data"}],
        affinity={"nodeAffinity": {required: {"nodeSelectorTerms": terms}}},
        hostAliases=[{"ip": "127.0.0.1", "hostnames": ["peer"]}],
        readinessGates=[{"conditionType": "example.com/warm"}],
        os={"name": "linux"},
    )
    a = cluster.submit([pod_group("a", 2), pod("a-0", "a"), unusual])
    a.wait_until("Pending", "1 of 2 members exist; 1 more waits for the gate example.com/data")
    a.assert_untouched(2)

    before = cluster.patch("Pod", "a-1", [{"op": "remove", "path": "/spec/schedulingGates/0"}])
    a.wait_until("Running")

    expected, pin = before["spec"], {"key": "metadata.name", "operator": "In", "values": [node]}
    assert expected.pop("schedulingGates") == [{"name": GATE}]
    for term in filter(None, expected["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]):
        term.setdefault("matchFields", []).append(pin)
    after = cluster.get("Pod", "a-1")
    assert after["spec"] == expected | {"nodeName": node}
    assert after["metadata"]["annotations"].keys() == {"abreast.dev/granted", *before["metadata"]["annotations"]}
    for part in ("labels", "finalizers"):
        assert after["metadata"].get(part) == before["metadata"].get(part)


def test_a_job_that_is_run_again_needs_its_full_minimum(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8))
    a.wait_until("Running")
    a.finish()
    a.wait_until("Succeeded")
    cluster.taint(nodes[0])

    cluster.delete("Job", "a")
    cluster.create(job("a", 2, template("a", gpu=8)))

    status = a.wait_until("Waiting", "1 of 2 members fit")
    assert (status["attempt"]["number"], status["members"]["succeeded"]) == (2, 0)
    a.assert_untouched(2)
    cluster.taint(nodes[0], None)
    a.wait_until("Running")


def test_a_job_that_timed_out_and_is_run_again_an_hour_later_gets_a_fresh_timeout(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8, group={"scheduleTimeoutSeconds": 1800}))
    a.wait_until("Waiting", "1 of 2 members fit")
    long_ago = dict.fromkeys(("startedAt", "waitingSince"), "2020-01-01T00:00:00Z")
    cluster.patch("PodGroup", "a/status", {"status": {"attempt": long_ago}})
    a.wait_until("TimedOut")

    cluster.delete("Job", "a")
    cluster.create(job("a", 2, template("a", gpu=8)))

    assert a.wait_until("Waiting", "1 of 2 members fit")["attempt"]["number"] == 2
    cluster.add_nodes(1, gpu=8)
    a.wait_until("Running")


def test_gangs_go_by_priority_and_then_by_age(cluster):
    high = cluster.priority_class(100)
    gangs = []
    for name, options in (("old", {}), ("new", {}), ("urgent", {"priorityClassName": high})):
        gangs.append(cluster.submit(gang(name, 2, gpu=4, **options)))
        gangs[-1].wait_until("Waiting", "the cluster has no nodes")
    old, new, urgent = gangs

    cluster.add_nodes(1, gpu=8)
    for each in (urgent, old, new):
        each.wait_until("Running")
        each.finish()


def test_every_pod_on_a_node_counts_whoever_placed_it(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    cluster.create(pod("plain", cpu=2))
    cluster.create(pod("static", cpu=1, nodeName=node))
    eventually(lambda: cluster.node_of("plain"))
    a = cluster.submit(gang("a", 2, cpu=1))
    a.wait_until("Waiting", "1 of 2 members fit: after those, 1 node lacks cpu (want 1, at most 0 free)")

    cluster.end_pod("static")
    a.wait_until("Running")


def test_the_message_counts_each_reason_why_a_node_is_no_good(cluster):
    pool = {"pool": "gpu"}
    cluster.add_nodes(3, gpu=4, labels=pool)
    cluster.add_nodes(2, gpu=8, labels=pool, taints=[{"key": "maintenance", "effect": "NoSchedule"}])
    cluster.add_nodes(1, gpu=8)
    cluster.add_nodes(1, gpu=8, pods=0, labels=pool)
    cordoned, broken, good = cluster.add_nodes(3, gpu=8, labels=pool)
    cluster.patch("Node", cordoned, {"spec": {"unschedulable": True}})
    cluster.patch("Node", f"{broken}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})

    a = cluster.submit(gang("a", 2, gpu=8, nodeSelector=pool))
    a.wait_until(
        "Waiting",
        "1 of 2 members fit: after those, 4 nodes lack nvidia.com/gpu (want 8, at most 4 free), "
        "2 have the taint maintenance, 1 lacks the label pool=gpu, 1 is not ready, "
        "1 is cordoned, 1 lacks a pod slot",
    )

    cluster.patch("Node", cordoned, {"spec": {"unschedulable": False}})
    a.wait_for_nodes(cordoned, good)


def test_a_role_minimum_is_not_met_by_members_of_another_role(cluster):
    cluster.add_nodes(3, gpu=8)
    launcher = pod("launcher", "a", cpu=1, labels={"abreast.dev/role": "launcher"})
    workers = [pod(f"worker-{n}", "a", gpu=8, labels={"abreast.dev/role": "worker"}) for n in range(4)]
    a = cluster.submit([pod_group("a", 4, minRoleMember={"worker": 4}), launcher, *workers[:3]])
    a.wait_until("Pending", "3 of 4 members exist; role worker has 3 of 4")

    cluster.create(workers[3])
    a.wait_until("Waiting", "3 of 4 members fit: after those, for role worker, 3 nodes lack nvidia.com/gpu")
    a.assert_untouched(5)

    cluster.add_nodes(1, gpu=8)
    eventually(lambda: len(a.nodes) == 5)


@pytest.mark.gates_only
def test_the_webhook_ends_a_connection_that_stays_in_use_so_that_none_outlives_its_pod(sandbox):
    request = {"uid": "a", "operation": "CREATE", "userInfo": {}, "object": pod("a")}
    request["resource"] = {"group": "", "version": "v1", "resource": "pods"}
    review = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    anyone = ssl.create_default_context()
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE

    def is_last_answer():
        connection.request("POST", "/gate", review)
        answer = connection.getresponse()
        assert json.load(answer)["response"]["allowed"]
        return answer.will_close

    with contextlib.closing(HTTPSConnection("127.0.0.1", sandbox.webhook_port, context=anyone)) as connection:
        assert not is_last_answer()
        eventually(is_last_answer)
