"""Offers of reclaimed capacity, and the gangs that run on them."""

import pytest

from abreast import clock
from tests.builders import gang, job_gang, offer, pod, pod_group, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of
from tests.e2e.offers import CPU, MEMORY, RECLAIMED, mirrored, reason_of
from tests.unit.world import START


def test_a_reclaimed_pod_with_no_group_is_a_gang_of_one(cluster):
    (node,) = cluster.add_nodes(1)
    uid = cluster.create(pod("lone", cpu=1, labels=RECLAIMED))["metadata"]["uid"]
    lone = cluster.gang(f"reclaimed-lone-{uid[:5]}")
    lone.wait_until("Waiting", "0 of 1 members fit")

    cluster.own(offer(node, "1"))
    lone.wait_until("Running")
    cluster.delete("Pod", "lone")
    eventually(lambda: not cluster.list("PodGroup"))


@pytest.mark.both_ways
def test_a_blip_evicts_nothing_and_a_lasting_drop_evicts_as_few_whole_gangs_as_it_can(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "6"))
    sizes = {"a": 1, "b": 1, "c": 4}
    gangs = [cluster.submit(job_gang(name, size, cpu=1, labels=RECLAIMED)) for name, size in sizes.items()]
    for each in gangs:
        each.wait_until("Running")

    def report(cpu, overdrawn):
        cluster.patch("QoSNodeResource", node, {"spec": {"reclaimed": {"cpu": cpu}}})
        eventually(lambda: reason_of(cluster, node, "Overdrawn") == overdrawn)

    report("0", "OfferShrank")
    report("6", "NotOverdrawn")
    cluster.wait(10)
    assert [len(each.nodes) for each in gangs] == [1, 1, 4]

    report("3", "OfferShrank")
    assert f"on {node} has shrunk" in gangs[2].wait_for_event("OfferShrank")["message"]
    gangs[2].wait_until("Waiting", "1 of 4 members fit")
    assert [len(each.nodes) for each in gangs] == [1, 1, 0]


def test_a_gang_may_mix_native_and_reclaimed_members_and_each_kind_has_its_own_quota(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "8"))
    cluster.own(queue("q", capability={"cpu": 1, CPU: 2000}))
    members = [pod("native", "a", cpu=1), pod("cheap", "a", cpu=2, labels=RECLAIMED)]
    cluster.submit([pod_group("a", 2, queue="q"), *members]).wait_until("Running")

    b = cluster.submit(gang("b", 1, cpu=1, labels=RECLAIMED, group={"queue": "q"}))
    b.wait_until("Waiting", f"uses 2000 of its capability of 2000 {CPU}")


def test_a_single_zone_gang_goes_where_the_zones_have_room(cluster):
    split, whole = cluster.add_nodes(2)
    for node, free in ((split, (6, 3)), (whole, (4, 4))):
        zones = [{"id": n, "free": {"cpu": cpu}} for n, cpu in enumerate(free)]
        cluster.own(offer(node, "0", numa=zones, reportedAt=START.isoformat(), ttlSeconds=600))
    options = {"cpu": 4, "limits": {"memory": "1Gi"}, "annotations": {"abreast.dev/numa-policy": "single-numa-node"}}
    a = cluster.submit(gang("a", 4, **options))
    a.wait_until("Waiting", "3 of 4 members fit: after those, 2 nodes have no NUMA zone with room")

    a.edit(minMember=3)
    cluster.wait(10)
    assert a.nodes == [split, whole, whole]


def test_an_offer_goes_stale_at_its_time_with_no_other_event(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "4", reportedAt=clock.now().isoformat(), ttlSeconds=100))
    cluster.wait(98)
    assert mirrored(cluster, node)[CPU] == "4000"
    eventually(lambda: reason_of(cluster, node, "Fresh") == "ReportStale", seconds=3)
    assert mirrored(cluster, node)[CPU] == "0"


def test_a_pod_outside_any_gang_is_evicted_when_the_offer_shrinks(cluster):
    (node,) = cluster.add_nodes(1)
    cluster.own(offer(node, "0", "4Gi"))
    cluster.create(pod("loose", limits={MEMORY: "4Gi"}))
    eventually(lambda: cluster.node_of("loose"))
    cluster.patch("QoSNodeResource", node, {"spec": {"reclaimed": {"memory": "2Gi"}}})
    eventually(lambda: cluster.get("Pod", "loose") is None)


def test_a_new_leader_mirrors_an_offer_that_came_while_nobody_led(cluster, operator):
    (node,) = cluster.add_nodes(1)
    operator.stop()
    cluster.own(offer(node, "4"))
    operator.start()
    eventually(lambda: mirrored(cluster, node).get(CPU) == "4000", seconds=1)


def test_the_first_node_of_a_pool_is_polled_at_once_and_its_offer_says_that_it_has_no_sample(cluster):
    cluster.wait(60)
    (node,) = cluster.add_nodes(1, labels={"oversell": "yes"})
    eventually(lambda: reason_of(cluster, node, "Fresh"), seconds=1)
    assert condition_of(cluster.get("QoSNodeResource", node), "Fresh")["status"] == "False"
