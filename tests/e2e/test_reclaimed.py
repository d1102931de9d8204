"""Gangs on capacity that a QoSNodeResource offers."""

from datetime import UTC, datetime, timedelta

import pytest

from abreast.sandbox.manifests import gpu_nodes
from tests.builders import gang, job_gang, offer, pod
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import condition_of, name_of
from tests.e2e.offers import CPU, MEMORY, RECLAIMED, mirrored, reason_of
from tests.manual import ROOT, code_blocks


@pytest.mark.both_ways
def test_a_full_node_is_oversold_up_to_its_offer(cluster):
    (node,) = cluster.add_nodes(1, cpu=8, memory="8Gi")
    cluster.create(pod("service", cpu=8, limits={"memory": "8Gi"}))
    eventually(lambda: cluster.node_of("service"))
    a = cluster.submit(gang("a", 2, cpu=2, limits={"memory": "1Gi"}, labels=RECLAIMED))
    a.wait_until("Waiting", f"1 node lacks {MEMORY} (want 1Gi, at most 0 free)")

    cluster.own(offer(node, "4", "3Gi"))
    a.wait_for_nodes(node, node)
    assert a.pods[0]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", "memory": "0", CPU: "2k", MEMORY: "1Gi"},
        "limits": {"cpu": "2", "memory": "1Gi", CPU: "2k", MEMORY: "1Gi"},
    }
    fifth = cluster.submit(gang("fifth", 1, limits={CPU: 1000}))
    fifth.wait_until("Waiting", f"1 node lacks {CPU} (want 1000, at most 0 free)")
    available = {"cpu": "0", "memory": "1Gi"}
    eventually(lambda: cluster.get("QoSNodeResource", node)["status"]["available"] == available)
    assert cluster.kubectl("get", "qnr", "--no-headers").split()[:7] == [
        node,
        "Static",
        "4",
        "0",
        "3Gi",
        "1Gi",
        "True",
    ]

    cluster.patch("QoSNodeResource", node, {"spec": {"reclaimed": {"cpu": 5}}})
    fifth.wait_until("Running")


def test_the_mirror_follows_the_offer_is_restored_and_goes_with_it(cluster):
    cluster.own(offer("n1", "1500m", "1Gi"))
    eventually(lambda: condition_of(cluster.get("QoSNodeResource", "n1"), "Ready").get("reason") == "NodeMissing")
    cluster.add_nodes(1)
    expected = {CPU: "1500", MEMORY: "1Gi"}
    eventually(lambda: mirrored(cluster, "n1") == expected)

    cluster.patch("Node", "n1/status", {"status": {"capacity": {CPU: "0"}, "allocatable": {CPU: "0"}}})
    eventually(lambda: mirrored(cluster, "n1") == expected)

    cluster.delete("QoSNodeResource", "n1")
    eventually(lambda: mirrored(cluster, "n1") == {})


def stamp(seconds_ago=0):
    return f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.both_ways
def test_an_agent_that_stops_reporting_offers_nothing_says_why_and_evicts_nothing(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "4", reportedAt=stamp(), ttlSeconds=4))
    a = cluster.submit(gang("a", 1, cpu=1, labels=RECLAIMED))
    a.wait_until("Running")

    event = cluster.wait_for_event("QoSNodeResource", node, "ReportStale", namespace="default")
    assert "nothing is on offer: its agent's last report" in event["message"]
    assert event["message"] in cluster.kubectl("describe", "qnr", node).partition("Events:")[2]
    assert (mirrored(cluster, node)[CPU], reason_of(cluster, node, "Overdrawn")) == ("1k", "NotOverdrawn")  # what runs
    b = cluster.submit(gang("b", 1, cpu=1, labels=RECLAIMED))
    b.wait_until("Waiting", "0 of 1 members fit")

    cluster.patch("QoSNodeResource", node, {"spec": {"reportedAt": stamp(), "ttlSeconds": 600}})
    b.wait_until("Running")
    assert a.nodes == [node]


def test_a_surplus_member_and_a_pod_outside_any_gang_are_shed_singly(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "0", "4Gi"))
    a = cluster.submit(
        job_gang(
            "a",
            3,
            minimum=2,
            limits={MEMORY: "1Gi"},
            job_spec={"backoffLimit": 0},
            priorityClassName=cluster.priority_class(1),
        )
    )
    cluster.create(pod("loose", limits={MEMORY: "1Gi"}))
    eventually(lambda: len(a.nodes) == 3 and cluster.node_of("loose"))

    cluster.patch("QoSNodeResource", node, {"spec": {"reclaimed": {"memory": "2Gi"}}})
    eventually(lambda: cluster.get("Pod", "loose") is None)
    a.wait_until("Running", "2 of 3 members are bound")
    assert cluster.failures_of("a") == 0


def test_a_gang_runs_on_idle_services_and_leaves_whole_when_they_get_busy(cluster, shell):
    for node in gpu_nodes(4, 8):
        cluster.own(node)
    submit, make_all_busy = code_blocks(ROOT / "docs/reclaimed.md", "sh")
    try:
        shell(submit)
        scavenger = cluster.gang("scavenger")
        scavenger.wait_for_nodes(*(f"node-{n}" for n in range(1, 5)))
        scavenger.wait_until("Running")
        eventually(lambda: cluster.kubectl("top", "nodes", "--no-headers").count("40000m") == 4)

        busy = name_of(cluster.list("Pod", labelSelector="app=service")[0])
        cluster.kubectl("annotate", "pod", busy, "--overwrite", "sandbox.abreast.dev/usage=cpu=60,memory=200Gi")
        scavenger.wait_for_event("OfferShrank")
        scavenger.wait_until("Waiting", "3 of 4 members fit")
        scavenger.assert_gated(4)

        cluster.kubectl("annotate", "pod", busy, "--overwrite", "sandbox.abreast.dev/usage=cpu=1,memory=1Gi")
        scavenger.wait_until("Running")

        shell(make_all_busy)
        scavenger.wait_until("Waiting", "0 of 4 members fit")
        assert (scavenger.nodes, cluster.failures_of("scavenger")) == ([], 0)
    finally:
        shell("kubectl delete -f examples/idle-services.yaml")


def test_a_pool_gets_its_objects_and_lost_metrics_offer_nothing_new_and_evict_nothing(cluster, sandbox):
    node, other = cluster.add_nodes(2, cpu=10, memory="10Gi", labels={"oversell": "yes", "pool": "web"})
    cluster.add_nodes(1)
    eventually(lambda: mirrored(cluster, node) == mirrored(cluster, other) == {CPU: "8k", MEMORY: "8Gi"})
    assert list(map(name_of, cluster.list("QoSNodeResource"))) == [node, other]
    a = cluster.submit(gang("a", 1, cpu=2, labels=RECLAIMED, nodeSelector={"kubernetes.io/hostname": node}))
    a.wait_until("Running")

    cluster.patch("Node", node, {"metadata": {"labels": {"sandbox.abreast.dev/unmetered": "yes"}}})
    eventually(lambda: reason_of(cluster, node, "Fresh") == "MetricsStale")
    assert (mirrored(cluster, node)[CPU], reason_of(cluster, node, "Overdrawn")) == ("2k", "NotOverdrawn")  # what runs
    page = sandbox.operator_page("metrics")
    assert f'abreast_reclaimed_offered{{pool="web",resource="{CPU}"}} 8000.0' in page
    assert f'abreast_reclaimed_requested{{pool="web",resource="{CPU}"}} 2000.0' in page
    assert 'abreast_reclaimed_stale_nodes{pool="web"} 1.0' in page

    cluster.delete("Node", other)
    cluster.patch("Node", node, {"metadata": {"labels": {"oversell": None}}})
    eventually(lambda: not cluster.list("QoSNodeResource") and mirrored(cluster, node) == {})
    assert a.nodes == [node]


def test_limit_ranges_and_quotas_meet_reclaimed_pods_as_the_manual_says(cluster):
    limits = {"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "1"}}
    hard = {"requests.cpu": "0", f"requests.{CPU}": "1500"}
    cluster.create({"kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": [limits]}})
    cluster.quota(hard)

    requests = cluster.create(pod("first", labels=RECLAIMED))["spec"]["containers"][0]["resources"]["requests"]
    assert requests == {"cpu": "0", CPU: "1k"}
    with pytest.raises(ApiError, match=f"exceeded quota: team, requested: requests.{CPU}"):
        cluster.create(pod("second", labels=RECLAIMED))

    def refused_by_minimum():
        with pytest.raises(ApiError) as refusal:
            cluster.create(pod("third", labels=RECLAIMED))
        return "minimum cpu usage per Container" in str(refusal.value)

    cluster.patch("LimitRange", "defaults", {"spec": {"limits": [limits | {"min": {"cpu": "100m"}}]}})
    eventually(refused_by_minimum)
