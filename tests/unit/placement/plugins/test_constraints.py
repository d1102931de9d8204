"""What the differential test can't see: rules between gangs, the order of release, and members that come later."""

from collections import Counter

import pytest

from abreast.gang.reservation import slots
from tests.builders import (
    GROUP,
    HOST,
    apart,
    claim,
    gang,
    mounting,
    near,
    on_label,
    pod,
    pod_group,
    spread,
    storage_class,
    volume,
    with_port,
)

EXECUTORS = {"expected": [{"role": "executor", "count": 3, "requests": {"cpu": "4"}}]}


def placed(world):
    return {name: len(each.assigned) for name, each in world.plan().items()}


def executor(number, cpu=4):
    return pod(f"e{number}", "a", cpu=cpu, labels={"abreast.dev/role": "executor"})


@pytest.mark.parametrize("held", [False, True], ids=["planned in the same turn", "held since an earlier one"])
@pytest.mark.parametrize(
    "member",
    [
        lambda name: with_port(pod(name, name), 80),
        lambda name: pod(name, name, labels={"x": "y"}, affinity=apart(HOST, {"x": "y"}) if name == "a" else {}),
        lambda name: pod(name, name, volumes=mounting(name)),
    ],
    ids=["port", "anti-affinity", "local volume"],
)
def test_what_only_one_pod_can_have_is_not_promised_to_two_gangs(world, member, held):
    world.add_nodes(1)
    world.add(storage_class("local"), volume("only", "local"), claim("a", "local"), claim("b", "local"))
    world.add(pod_group("a", 1), member("a"))
    if held:
        world.record("a")
        world.change("Pod", "a", status={"nominatedNodeName": "n1"})
    world.add(pod_group("b", 1), member("b") | {"spec": member("b")["spec"] | {"priority": int(held)}})
    assert placed(world) == {"a": 1, "b": 0}


def test_a_member_does_not_count_on_a_target_that_is_only_promised(world):
    world.add_nodes(1)
    world.add(*gang("a", 1), *gang("b", 1, affinity=near(HOST, {GROUP: "a"})))
    assert world.plan()["b"].no_fit.reason == "NoRoom"
    world.start("a")
    assert placed(world) == {"b": 1}


def test_members_claims_add_up_against_a_storage_pool(world):
    world.add_nodes(1)
    pool = {"storageClassName": "fast", "capacity": "3Gi", "nodeTopology": {}}
    world.add(storage_class("fast", "csi"), {"kind": "CSIStorageCapacity", "metadata": {"name": "p"}} | pool)
    world.add({"kind": "CSIDriver", "metadata": {"name": "csi"}, "spec": {"storageCapacity": True}}, pod_group("a", 2))
    for name in "xy":
        world.add(claim(name, "fast", "2Gi"), pod(name, "a", volumes=mounting(name)))
    assert (
        "1 of 2 members fit: after those, 1 node can't get a volume for the claim y" in world.plan()["a"].no_fit.message
    )


def test_a_pod_that_waits_for_its_volume_keeps_the_node_that_its_claim_names(world):
    world.add_nodes(1, gpu=8)
    world.add(storage_class("slow", "csi"), claim("data", "slow"), pod("plain", gpu=1, volumes=mounting("data")))
    world.add(*gang("a", 1, gpu=8))
    assert placed(world) == {"a": 1}

    world.change(
        "PersistentVolumeClaim", "data", metadata={"annotations": {"volume.kubernetes.io/selected-node": "n1"}}
    )
    assert placed(world) == {"a": 0}


def test_each_member_of_a_big_gang_gets_a_local_volume_of_its_own(world):
    world.add(storage_class("local"), pod_group("a", 60))
    for number, node in enumerate(world.add_nodes(30) * 2):
        world.add(volume(f"v{number}", "local", on=on_label(HOST, "In", node)), claim(f"c{number}", "local"))
        world.add(pod(f"a-{number}", "a", volumes=mounting(f"c{number}")))
    assert set(Counter(world.plan()["a"].assigned.values()).values()) == {2}


@pytest.mark.parametrize(
    ("rule", "wave", "unheld"),
    [
        ({}, 6, 0),
        ({"nodeAffinityPolicy": "Ignore"}, 3, 3),
        ({"minDomains": 3}, 3, 3),
        ({"minDomains": 3, "maxSkew": 2}, 6, 0),
    ],
)
def test_spread_that_the_scheduler_checks_is_released_in_waves(world, rule, wave, unheld):
    for zone in "abc":
        world.add_nodes(1, cpu=2, labels={"zone": zone})
    world.add(*gang("a", 6, cpu=1, topologySpreadConstraints=spread("zone", {GROUP: "a"}, **rule)))
    placement = world.plan()["a"]
    assert (len(placement.wave), len(placement.unheld)) == (wave, unheld)


def test_followers_wait_until_their_target_is_bound(world):
    world.add_nodes(1)
    world.add(*gang("a", 3, affinity=near(HOST, {GROUP: "a"})))
    assert len(world.plan()["a"].wave) == 1
    world.record("a")

    world.release("a-0", "n1", bind=False)
    assert (len(world.plan()["a"].assigned), len(world.plan()["a"].wave)) == (2, 0)
    world.release("a-0", "n1")
    assert len(world.plan()["a"].wave) == 2


def test_a_driver_starts_only_with_room_for_its_executors(world):
    world.add_nodes(2, cpu=5)
    world.add(pod_group("a", 1, **EXECUTORS), pod("driver", "a", cpu=1))
    message = world.plan()["a"].no_fit.message
    assert "3 of 4 members fit: after those, for role executor, 2 nodes lack cpu" in message
    assert "3 of the members are expected later" in message


def start_driver(world):
    world.add_nodes(3, cpu=5)
    world.add(pod_group("a", 1, **EXECUTORS), pod("driver", "a", cpu=1))
    world.record("a")
    world.release("driver", "n1")
    assert world.record("a").message == "1 of 1 members are bound; 3 more are expected"
    world.add(*gang("b", 1, cpu=3))


@pytest.mark.parametrize("cpu", [4, 5], ids=["as announced", "larger"])
def test_an_executor_takes_the_place_of_one_stand_in(world, cpu):
    start_driver(world)
    world.add(executor(0, cpu))
    (uid,) = world.plan()["a"].wave
    node = world.plan()["a"].assigned[uid]
    world.record("a")
    world.release("e0", node)

    kept = slots(world.record("a").reservation)
    assert Counter(slot.node for slot in kept.elements()) == {"n1": 2, "n2": 1, "n3": 1}
    assert placed(world) == {"b": 0}


def test_room_for_executors_that_never_come_is_given_up(world):
    start_driver(world)
    world.wait(299)
    world.record("a")
    assert placed(world) == {"b": 0}

    world.wait(1)
    assert world.record("a").phase == "Running"
    assert placed(world) == {"b": 1}


def test_min_resources_is_checked_against_the_nodes_in_service(world):
    world.add_nodes(3, cpu=8)
    world.change("Node", "n3", spec={"unschedulable": True})
    world.add(pod("plain", cpu=4, nodeName="n1"), *gang("a", 1, cpu=1, group={"minResources": {"cpu": "16"}}))
    refusal = world.plan()["a"].no_fit
    assert (refusal.reason, refusal.message) == ("NoRoom", "the cluster lacks minResources: cpu (want 16, free 12)")

    world.delete("Pod", "plain")
    assert placed(world) == {"a": 1}
