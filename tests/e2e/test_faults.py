"""Two replicas, crashes at every kind of write, and an API server that misbehaves."""

import itertools
import json
import ssl
import threading
from base64 import b64decode
from datetime import datetime

import pytest
import requests

from tests.builders import FREE_REPAIR, GATE, GROUP, gang, job_gang, pod
from tests.e2e.api import HOME, eventually
from tests.e2e.cluster import condition_of


def is_write(method, path):
    return method != "GET" and "leases" not in path


def every_third_write():
    """So that a fault meets each step of the release."""
    count = itertools.count()
    return lambda method, path: is_write(method, path) and next(count) % 3 == 0


def is_release(method, path):
    return method != "GET" and "/pods/a-" in path and not path.endswith("/status")


def two_replicas(replicas, **options):
    first = replicas(**options)
    eventually(lambda: first.leads)
    return first.ready(), replicas(**options).ready()


def lease(cluster):
    return cluster.get("Lease", "abreast", namespace=HOME)["spec"]


def test_both_replicas_serve_the_webhook_through_a_new_certificate_and_sigterm_hands_over(replicas, cluster, tmp_path):
    leader, standby = two_replicas(replicas, webhook=True)
    request = {"uid": "1", "operation": "CREATE", "object": {"apiVersion": "v1"} | pod("a", "a"), "userInfo": {}}
    request["resource"] = {"group": "", "version": "v1", "resource": "pods"}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}

    def served():
        """Each must gate a pod, for a client that trusts just what the API server does."""
        hook = cluster.get("MutatingWebhookConfiguration", "abreast")["webhooks"][0]
        (tmp_path / "ca.pem").write_bytes(b64decode(hook["clientConfig"]["caBundle"]))
        for each in (leader, standby):
            with requests.Session() as session:
                session.trust_env = False
                answer = session.post(
                    f"https://127.0.0.1:{each.webhook_port}/gate", json=review, verify=tmp_path / "ca.pem"
                )
            assert GATE in b64decode(answer.json()["response"]["patch"]).decode()
        return {ssl.get_server_certificate(("127.0.0.1", each.webhook_port)) for each in (leader, standby)}

    before = served()
    cluster.patch("Secret", "abreast-webhook", {"data": None}, namespace=HOME)
    eventually(lambda: not served() & before)  # a failed handshake is no failed assertion, so it ends the test

    cluster.add_nodes(1)
    renewed = datetime.fromisoformat(lease(cluster)["renewTime"])
    leader.terminate()
    cluster.submit(gang("a", 1)).wait_until("Running")
    taken = lease(cluster)
    assert (datetime.fromisoformat(taken["acquireTime"]) - renewed).total_seconds() < taken["leaseDurationSeconds"]
    assert standby.link.reads.count("/api/v1/pods?limit=500") == 1, "its cache was warm"


@pytest.mark.both_ways
@pytest.mark.long
def test_a_leader_that_is_cut_off_steps_down_and_its_late_writes_fail(replicas, cluster):
    leader, standby = two_replicas(replicas)
    cluster.add_nodes(2, gpu=8)
    leader.link.delays = is_release
    a = cluster.submit(gang("a", 2, gpu=8))
    eventually(lambda: leader.link.delayed == 2)

    leader.link.cut()
    a.edit(suspend=True)
    b = cluster.submit(gang("b", 2, gpu=8))
    eventually(lambda: standby.leads)
    assert not leader.leads
    b.wait_until("Running")
    eventually(lambda: {"pods", "podgroups"} <= set(leader.page("readyz").replace(",", " ").split()))

    leader.link.heal()
    late = eventually(lambda: (found := [each for each in leader.link.writes if is_release(*each[:2])])[1:] and found)
    assert {each.code for each in late} == {409}
    a.assert_gated(2)
    leader.ready()


@pytest.mark.long
@pytest.mark.parametrize("plural", ["podgroups", "nodes"])
def test_a_replica_is_not_ready_while_one_of_its_watches_fails(replicas, plural):
    replica = replicas().ready()
    replica.link.fail(503, 1000, lambda method, path: f"/{plural}?" in path and "watch=" in path)

    eventually(lambda: replica.page("readyz") == f"waiting for: {plural}\n")
    replica.link.heal()
    replica.ready()


@pytest.mark.long
def test_a_leader_that_was_paused_writes_nothing_when_it_wakes(replicas, cluster):
    leader, standby = two_replicas(replicas)
    cluster.add_nodes(2, gpu=8)
    with leader.paused():
        a = cluster.submit(gang("a", 2, gpu=8))
        a.wait_until("Running")
        written = len(leader.link.writes)
        b = cluster.submit(gang("b", 2, gpu=8))

    eventually(lambda: "The Lease is lost" in leader.log)
    a.finish()
    b.wait_until("Running")
    assert standby.leads
    assert [each for each in leader.link.writes[written:] if is_write(*each[:2])] == []


@pytest.mark.both_ways
@pytest.mark.slow
def test_gangs_start_whatever_the_api_server_answers(replicas, cluster):
    replica, numbers = replicas().ready(), itertools.count()
    link = replica.link
    link.page_size = 2
    cluster.add_nodes(3, gpu=8)

    def a_gang_runs_whole():
        each = cluster.submit(gang(f"g{next(numbers)}", 3, gpu=8))
        each.wait_until("Running", "3 of 3")
        each.finish()
        each.wait_until("Succeeded")

    for fault in (409, 429, 500, 503, "lost"):
        link.fail(fault, 4, every_third_write())
        a_gang_runs_whole()
        assert link.injected[fault]
        link.heal()

    link.fail(410, 2, lambda method, path: "/nodes?" in path and "continue=" in path)
    link.break_watches("expire")
    a_gang_runs_whole()
    # A watch that was being renewed at that moment did not expire.
    eventually(lambda: not link.has_faults_left or link.break_watches("expire", "nodes"))

    link.break_watches("stall")
    a_gang_runs_whole()

    replica.renew_token()
    a_gang_runs_whole()
    assert link.injected[401]


def test_the_room_of_a_gang_that_was_deleted_during_a_gap_in_the_watch_comes_back(replicas, cluster):
    replica = replicas().ready()
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")
    cluster.delete("Pod", "a-1")
    b = cluster.submit(gang("b", 1, gpu=8))
    b.wait_until("Waiting", "0 of 1 members fit")

    replica.link.break_watches("stall", "podgroups")
    cluster.delete("PodGroup", "a")
    replica.link.break_watches("expire", "podgroups")
    b.wait_for_nodes("n2")


def kind_of(write):
    """What the write is for, or None if nothing depends on it."""
    text, path = json.dumps(write.body), write.path
    if write.code >= 300 or not any(part in path for part in ("/pods", "/podgroups", "/jobs")):
        return None
    if "/podgroups" in path:
        status = write.body[-1]["value"]
        return (
            "record "
            + next((key for key in ("stop", "preemption", "reservation") if key in status), "phase")
            + " running" * (status["phase"] == "Running")
        )
    if "/jobs" in path:
        if path.endswith("/status"):
            return "clear start time"
        return "suspend" if write.body["spec"]["suspend"] else "resume"
    helper = next((each for each in ("canary", "placeholder") if each in path + text), None)
    if helper and "touched" not in text:
        return f"{write.method} {helper}"
    marks = {
        "Binding": "bind",
        "dryRun": None,
        "Eviction": "evict",
        "DisruptionTarget": "mark",
        "finalizers": "untrack",
    }
    marks |= {"touched": "touch", "schedulingGates": "release", "nominatedNodeName": "hold", "preconditions": "delete"}
    return next(kind for mark, kind in marks.items() if mark in text)


@pytest.fixture
def crashing(replicas):
    """An operator that is killed right after its first write of each kind, before it has the answer."""
    replica, kinds, restarts = replicas(), set(), []

    def restart():
        replica.kill(free_the_lease=True)
        replica.start()

    def after_write(write):
        if (kind := kind_of(write)) and kind not in kinds and not any(each.is_alive() for each in restarts):
            kinds.add(kind)
            replica.freeze()
            restarts.append(threading.Thread(target=restart))
            restarts[-1].start()

    replica.link.after_write = after_write
    yield kinds
    replica.link.after_write = lambda write: None
    for each in restarts:
        each.join()


@pytest.mark.timeout(600)
@pytest.mark.both_ways
@pytest.mark.slow
def test_it_converges_after_a_crash_at_each_kind_of_write(crashing, cluster, tripwire):
    def settled(check):
        return eventually(check, seconds=120)

    nodes = cluster.add_nodes(3, gpu=8)
    budget = {"minAvailable": 0, "selector": {"matchLabels": {GROUP: "low"}}}  # so that the Eviction API is used
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "low"}, "spec": budget})
    low = cluster.submit(job_gang("low", 3, minimum=2, gpu=8, job_spec={"backoffLimit": 0}))
    settled(lambda: low.nodes == nodes and low.status["phase"] == "Running")
    urgent = {"priorityClassName": cluster.priority_class(100)}
    one = cluster.submit(gang("one", 1, gpu=8, **urgent))
    settled(lambda: one.nodes and len(low.nodes) == 2)
    two = cluster.submit(gang("two", 2, gpu=8, **urgent))
    settled(lambda: len(two.nodes) == 2 and low.gated == 3)
    one.finish()
    two.finish()
    settled(lambda: low.nodes == nodes)
    assert cluster.failures_of("low") == 0
    cluster.delete("Job", "low")
    expected = {"record reservation", "record reservation running", "record preemption", "record stop"}
    expected |= {"untrack", "evict", "suspend", "clear start time", "resume", "touch", "POST canary", "DELETE canary"}
    if cluster.direct:
        assert crashing >= expected | {"bind", "POST placeholder", "PATCH placeholder", "DELETE placeholder"}
        return

    settled(lambda: not low.pods)
    wire = tripwire("a-")
    a = cluster.submit(job_gang("a", 2, gpu=8, job_spec={"backoffLimit": 0, "podFailurePolicy": FREE_REPAIR}))
    wire.wait_for(2)
    good, bad = a.holds
    cluster.taint(bad)
    cluster.create(pod("witness", nodeSelector={"kubernetes.io/hostname": bad}, gpu=99))
    eventually(lambda: "taint" in (cluster.refusal_of("witness") or ""))
    wire.allow()
    settled(lambda: a.nodes == sorted(set(nodes) - {bad}) and not a.placeholders)
    assert good in a.nodes
    assert not condition_of(cluster.get("Job", "a"), "Failed")
    assert crashing >= expected | {"hold", "release", "mark", "delete"}
