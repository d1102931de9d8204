"""What happens after a gang has started, and how its story is told."""

import pytest

from tests.builders import GROUP, gang, job, job_gang, pod, pod_group, replicated, template
from tests.e2e.api import Patience, eventually
from tests.e2e.cluster import name_of

MIN_MEMBER = "abreast.dev/min-member"


@pytest.mark.any_cluster
def test_a_job_runs_to_its_end_and_kubectl_tells_the_story(cluster, request):
    if not cluster.list("Node"):
        cluster.add_nodes(1)
    cluster.create(pod_group("a", 2))
    a = cluster.gang("a")
    a.wait_until("Pending", "0 of 2 members exist")
    pods = template("a", cpu="50m")
    pods["spec"]["containers"][0]["command"] = ["sleep", "3"]
    cluster.create(job("a", 2, pods))

    cluster.kubectl("wait", "--for=condition=Scheduled", "gang/a", f"--timeout={Patience.seconds}s")
    status = a.wait_until("Succeeded", "2 succeeded, 0 failed")
    a.wait_for_event("Succeeded")

    counts = {reason: each["count"] for reason, each in a.events.items()}
    if request.config.getoption("kubeconfig"):  # a real node may take over a minute to start a pod, which is reported
        counts.pop("MemberNotReady", None)
    assert counts == dict.fromkeys(("Pending", "Waiting", "Running", "Succeeded"), 1)
    assert {each["type"]: (each["status"], each["observedGeneration"]) for each in status["conditions"]} == {
        "MembersPresent": ("False", 1),
        "Reserved": ("False", 1),
        "Scheduled": ("True", 1),
        "Ready": ("False", 1),
        "Degraded": ("False", 1),
    }
    assert status["message"] in cluster.kubectl("get", "gangs")
    assert "releasing 2 members onto" in cluster.kubectl("describe", "gang", "a").partition("Events:")[2]
    assert not {"finalizers", "annotations"} & cluster.get("PodGroup", "a")["metadata"].keys()


@pytest.mark.any_cluster
def test_a_gang_too_big_for_any_cluster_times_out_with_its_pods_at_the_gate(cluster):
    a = cluster.submit(job_gang("a", 2, cpu=100_000, group={"scheduleTimeoutSeconds": 3}))

    a.wait_until("TimedOut", "0 of 2 members fit")
    assert a.wait_for_event("TimedOut")["type"] == "Warning"
    a.assert_untouched(2)


def test_a_failed_job_fails_its_gang_and_frees_the_room(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8, job_spec={"backoffLimit": 0}))
    a.wait_until("Running")
    b = cluster.submit(gang("b", 2, gpu=8))

    cluster.end_pod(a.names[0], "Failed")
    a.wait_until("Failed", "the Job a failed")
    b.wait_until("Running")


@pytest.mark.both_ways
def test_a_lost_members_room_is_kept_for_its_replacement(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")
    b = cluster.submit(gang("b", 1, gpu=8))

    cluster.delete("Pod", "a-1")
    eventually(lambda: cluster.get("Pod", "a-1") is None)
    a.wait_until("Running", "1 of 2 members are bound")
    assert a.condition("Degraded")["status"] == "True"

    eventually(lambda: a.placeholders == nodes[1:])
    cluster.create(pod("plain", gpu=1))
    eventually(lambda: cluster.refusal_of("plain"))

    cluster.create(pod("a-1", "a", gpu=8))
    a.wait_for_nodes(*nodes)
    b.assert_gated(1)


def test_a_gang_that_stays_under_its_minimum_is_stopped_and_requeued(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    pods = template("a", gpu=8)
    a = cluster.submit([pod_group("a", 2, recoveryTimeoutSeconds=1), replicated("Deployment", "a", 2, pods)])
    a.wait_until("Running")

    cluster.taint(nodes[1])
    cluster.delete("Pod", next(name for name in a.names if cluster.node_of(name) == nodes[1]))
    assert "only 1 of 2 members were bound after 1s" in a.wait_for_event("RecoveryTimeout")["message"]
    a.wait_until("Waiting", "1 of 2 members fit")
    a.assert_untouched(2)

    cluster.taint(nodes[1], None)
    assert a.wait_until("Running")["attempt"]["number"] == 1


def test_a_scale_down_is_no_loss(cluster):
    cluster.add_nodes(3, gpu=8)
    a = cluster.submit([pod_group("a", 3), replicated("Deployment", "a", 3, template("a", gpu=8))])
    a.wait_until("Running")
    b = cluster.submit(gang("b", 1, gpu=8))

    cluster.patch("Deployment", "a", {"spec": {"replicas": 2}})
    b.wait_until("Running")
    a.wait_until("Running", "2 of 2 members are bound")
    assert a.condition("Degraded")["status"] == "False"


@pytest.mark.both_ways
def test_suspend_stops_a_running_job_and_costs_it_no_retry(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8, job_spec={"backoffLimit": 0}))
    a.wait_until("Running")
    b = cluster.submit(gang("b", 2, gpu=8))

    a.edit(suspend=True)
    b.wait_until("Running")
    a.wait_until("Pending", "suspended by spec.suspend")
    assert cluster.get("Job", "a")["spec"]["suspend"]

    b.finish()
    a.edit(suspend=False)
    a.wait_until("Running")
    assert cluster.failures_of("a") == 0
    assert "abreast.dev/suspended-by" not in cluster.get("Job", "a")["metadata"].get("annotations", {})

    a.finish()
    cluster.kubectl("wait", "--for=condition=Complete", "job/a")


def test_a_disruption_budget_keeps_a_gang_from_being_half_stopped(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    a = cluster.submit([pod_group("a", 2), replicated("Deployment", "a", 2, template("a", gpu=8))])
    budget = {"minAvailable": 1, "selector": {"matchLabels": {GROUP: "a"}}}
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": budget})
    eventually(lambda: cluster.get("PodDisruptionBudget", "keep")["status"]["disruptionsAllowed"] == 1)
    eventually(lambda: a.condition("Ready").get("status") == "True")

    a.edit(suspend=True)
    a.wait_until("Running", "the PodDisruptionBudget keep allows 1 of 2 disruptions")
    assert a.nodes == nodes

    cluster.delete("PodDisruptionBudget", "keep")
    a.wait_until("Waiting", "suspended by spec.suspend")
    eventually(lambda: a.gated == 2)


@pytest.mark.any_cluster
def test_labelled_pods_get_a_podgroup_that_goes_with_their_job(cluster):
    if not cluster.list("Node"):
        cluster.add_nodes(1)
    a = cluster.submit([job("a", 3, template("a", annotations={MIN_MEMBER: "3"}))])

    a.wait_until("Running", "3 of 3 members are bound")
    group = cluster.get("PodGroup", "a")
    assert group["spec"]["minMember"] == 3
    assert [(ref["kind"], ref["name"]) for ref in group["metadata"]["ownerReferences"]] == [("Job", "a")]

    cluster.delete("Job", "a")
    eventually(lambda: cluster.get("PodGroup", "a") is None)


def test_a_made_podgroup_outlives_the_first_of_its_bare_pods(cluster):
    a = cluster.submit([pod("a", "a", annotations={MIN_MEMBER: "2"})])
    a.wait_until("Pending", "1 of 2 members exist")
    cluster.create(pod("a-1", "a", annotations={MIN_MEMBER: "3"}))
    a.wait_until("Pending", "2 of 3 members exist")
    uid = cluster.get("PodGroup", "a")["metadata"]["uid"]

    cluster.delete("Pod", "a")
    eventually(lambda: [ref["name"] for ref in cluster.get("PodGroup", "a")["metadata"]["ownerReferences"]] == ["a-1"])
    assert cluster.get("PodGroup", "a")["metadata"]["uid"] == uid
    assert [name_of(each) for each in a.pods] == ["a-1"]
