"""The Lease, and what a new leader makes of the old one's records."""

import subprocess
import sys

import pytest

from tests.builders import GATE, gang, job_gang, pod, queue
from tests.e2e.api import eventually
from tests.e2e.replicas import metric


def lease_holder(cluster):
    return cluster.get("Lease", "abreast", namespace="abreast-system")["spec"].get("holderIdentity")


@pytest.mark.both_ways
@pytest.mark.long
def test_after_kill_9_usage_is_the_same_and_a_half_released_gang_goes_first(cluster, operator, tripwire):
    cluster.add_nodes(6, gpu=8)
    succeeded, failed, running = (cluster.submit(gang(name, 2, gpu=8)) for name in ("won", "lost", "on"))
    for each, phase in ((succeeded, "Succeeded"), (failed, "Failed")):
        each.wait_until("Running")
        each.finish(phase)
        each.wait_until(phase)
    running.wait_until("Running", "2 of 2")
    wire = tripwire("half-2", "half-3")
    half = cluster.submit(job_gang("half", 4, gpu=8))
    wire.wait_for(2)
    eventually(lambda: len(half.nodes) == 2)
    reserved = half.status["reservation"][0]["nodes"].split(",")
    patient = cluster.priority_class(100, preemptionPolicy="Never")
    urgent = cluster.submit(gang("urgent", 1, gpu=8, priorityClassName=patient))
    urgent.wait_until("Waiting", "0 of 1 members fit")
    eventually(lambda: running.condition("Ready")["status"] == "True")
    before = [each.status for each in (succeeded, failed, running)]

    operator.kill()
    wire.deny()
    eventually(lambda: len(wire.answered) == 2)
    wire.allow()
    # With its holds gone too, only the recorded reservation says whose room that is.
    for name in half.names[2:]:
        cluster.patch("Pod", f"{name}/status", {"status": {"nominatedNodeName": None}})
    assert half.gated == 2
    operator.start()

    half.wait_for_nodes(*reserved)
    half.wait_until("Running")
    assert [each.status for each in (succeeded, failed, running)] == before
    urgent.wait_until("Waiting", "0 of 1 members fit: 6 nodes lack nvidia.com/gpu")
    running.finish()
    urgent.wait_until("Running")


def test_a_job_that_ends_while_the_operator_is_down_is_counted_and_plain_pods_run(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8))
    a.wait_until("Running")
    operator.stop()
    assert lease_holder(cluster) is None

    done = a.names[0]
    cluster.end_pod(done)
    cluster.delete("Pod", done)
    cluster.create(pod("plain"))
    eventually(lambda: cluster.node_of("plain") and cluster.get("Pod", done) is None)
    operator.start()

    a.wait_until("Running", "1 member is bound and 1 succeeded")
    assert a.condition("Degraded")["status"] == "False"


def test_only_the_holder_of_the_lease_writes(cluster, sandbox):
    cluster.add_nodes(1)
    usurper = {"holderIdentity": "usurper", "leaseDurationSeconds": 3600}
    cluster.patch("Lease", "abreast", {"spec": usurper}, namespace="abreast-system")
    try:
        eventually(lambda: "abreast_leader 0.0" in sandbox.operator_page("metrics"))
        a = cluster.submit(gang("a", 1))
        polls = 'abreast_api_requests_total{code="200",method="GET"}'
        seen = sandbox_metric(sandbox, polls)
        eventually(lambda: sandbox_metric(sandbox, polls) > seen + 3)
        assert (a.status, a.gated) == ({}, 1)
    finally:
        cluster.patch("Lease", "abreast", {"spec": {"holderIdentity": None}}, namespace="abreast-system")

    a.wait_until("Running")


@pytest.mark.long
def test_a_standby_with_no_webhook_takes_over(cluster, sandbox, operator):
    cluster.add_nodes(1)
    command = [
        sys.executable,
        "-m",
        "abreast",
        "run",
        f"--kubeconfig={sandbox.operator_kubeconfig}",
        "--http-port=0",
    ]
    a = cluster.submit(gang("a", 1, schedulingGates=[{"name": GATE}], group={"suspend": True}))
    a.wait_until("Waiting", "suspended")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as standby:
        try:
            assert "http://127.0.0.1:" in standby.stderr.readline()
            assert "Waiting for the Lease" in standby.stderr.readline()
            operator.stop()
            a.edit(suspend=False)
            a.wait_until("Running")
        finally:
            standby.terminate()
    assert standby.returncode == 0


def test_a_quiet_cluster_costs_no_writes_but_the_lease(cluster, sandbox):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("default"))
    a, b = cluster.submit_interleaved(gang("a", 2, gpu=8), gang("b", 2, gpu=8))
    settled = {"pending": 0, "waiting": 1, "running": 1}.items()
    eventually(lambda: cluster.get("Queue", "default").get("status", {}).get("counts", {}).items() >= settled)
    eventually(lambda: a.condition("Ready").get("status") == "True")
    eventually(lambda: len(b.holds) == 2)  # any that it had before the other gang started were lifted for that
    b.wait_until("Waiting", "0 of 2 members fit")

    def versions():
        return [
            each["metadata"]["resourceVersion"] for kind in ("PodGroup", "Pod", "Queue") for each in cluster.list(kind)
        ]

    def renewal():
        return cluster.get("Lease", "abreast", namespace="abreast-system")["spec"]["renewTime"]

    before, renewals = versions(), set()
    eventually(lambda: renewals.add(renewal()) or len(renewals) == 3)
    assert versions() == before
    assert sandbox_metric(sandbox, 'abreast_gangs{phase="Running"}') == 1
    assert sandbox_metric(sandbox, 'abreast_gangs{phase="Waiting"}') == 1


def sandbox_metric(sandbox, name):
    return metric(sandbox.operator_page("metrics"), name)
