"""A change of another object reaches the gangs that it concerns, and no others."""

from unittest.mock import Mock

import pytest

from abreast.api import names, run_times
from abreast.api.objects import Key
from abreast.cluster.listener import Listener
from abreast.placement.hints import ClusterEvent
from tests.builders import apart, claim, gang, job, mounting, offer, pod, pod_group, queue, replicated, template
from tests.devices import DRIVER, device_class, gpus, request, resource_claim, resource_slice, shared
from tests.timed import reservation
from tests.unit.world import Leader


@pytest.fixture
def woken(world):
    """Makes a change, and returns the names of the gangs that are assessed again for it."""
    world.add_nodes(1, gpu=8)
    world.add(*gang("bystander", 1))
    world.start("bystander")

    def woken(change, *arguments, **options):
        leader = Leader(world).settle()
        change(*arguments, **options)
        return {key.name for key in leader.changed}

    return woken


def test_a_priority_class_reaches_the_gangs_that_name_one(world, woken):
    world.add(*gang("a", 1, group={"priorityClassName": "high"}))
    assert woken(world.add, {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}) == {"a"}


def test_a_queues_defaults_reach_a_gang_that_waits_in_it(world, woken):
    world.add(queue("q"), *gang("a", 1, gpu=9, group={"queue": "q"}))
    assert woken(world.change, "Queue", "q", spec={"maxRuntimeSeconds": 60}) == {"a"}


def test_a_volume_claim_reaches_the_gang_that_mounts_it(world, woken):
    world.add(claim("data", "slow"), *gang("a", 1, volumes=mounting("data")))
    meta = {"annotations": {"volume.kubernetes.io/selected-node": "n1"}}
    assert woken(world.change, "PersistentVolumeClaim", "data", metadata=meta) == {"a"}


def test_a_quota_reaches_only_the_gangs_that_lack_members(world, woken):
    world.run("degraded", 2)
    world.delete("Pod", "degraded-1")
    world.add(pod_group("pending", 2), *gang("waiting", 1, gpu=9))
    quota = {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": "1"}}}
    assert woken(world.add, quota) == {"degraded", "pending"}
    assert woken(world.delete, "ResourceQuota", "team") == {"degraded", "pending"}


def test_a_budget_reaches_only_the_gangs_that_are_to_be_stopped(world, woken):
    world.run("suspended", 1)
    world.change("Pod", "suspended-0", status={"conditions": [{"type": "Ready", "status": "True"}]})
    world.add(pod_group("pending", 2))
    world.add({"kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": {"selector": {}}})
    world.change("PodGroup", "suspended", spec={"suspend": True})
    assert world.assess("suspended").stop_objection
    allowing = {"disruptionsAllowed": 1, "observedGeneration": 1}
    assert woken(world.change, "PodDisruptionBudget", "keep", status=allowing) == {"suspended"}


def test_a_job_with_no_pod_yet_reaches_the_gang_that_its_template_names(world, woken):
    world.add(pod_group("a", 2))
    assert woken(world.add, job("trainer", 2, template("a"))) == {"a"}


def test_a_job_reaches_the_gang_that_its_pods_are_in(world, woken):
    world.add(job("trainer", 1, template()), pod_group("a", 1))
    world.add(pod("a-0", "a"), owner="trainer")
    assert woken(world.change, "Job", "trainer", spec={"suspend": True}) == {"a"}


def test_a_job_reaches_the_gang_for_which_it_was_suspended(world, woken):
    world.add(job("trainer", 1, template(), suspend=True), pod_group("a", 1))
    meta = {"annotations": {names.SUSPENDED_BY_ANNOTATION: "a"}}
    assert woken(world.change, "Job", "trainer", metadata=meta) == {"a"}


def test_the_end_of_an_old_pod_in_a_rollout_reaches_the_gang_of_the_new_version(world, woken):
    pods = template(labels={names.QUEUE_LABEL: "default"}, annotations={names.MIN_MEMBER_ANNOTATION: "1"})
    web = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web", "controller": True}
    for version in ("old", "new"):
        replica_set = replicated("ReplicaSet", version, 1, pods)
        replica_set["metadata"]["ownerReferences"] = [web]
        world.add(replica_set)
        world.add(pod(version, **pods["metadata"], nodeName="n1"), owner=f"ReplicaSet/{version}")
    assert world.cache.pods.records[Key("test", "new")].group in woken(world.delete, "Pod", "old")


def test_a_lender_that_ceases_to_wait_reaches_its_borrower(world, woken):
    world.add(*gang("lender", 2, gpu=8), *gang("borrower", 1))
    status = world.start("borrower")
    status.attempt.lent_by = [world.objects["PodGroup", "lender"]["metadata"]["uid"]]
    world.write_status("borrower", status)
    assert woken(world.change, "PodGroup", "lender", spec={"suspend": True}) == {"lender", "borrower"}


def test_a_gang_starts_when_the_reservation_that_kept_it_out_is_deleted(world):
    world.add_nodes(1, gpu=8)
    times = {"start": world.now.isoformat(), "end": world.now.replace(year=2030).isoformat()}
    world.add(reservation("repair", 0, 1) | {"spec": times, "status": {"nodes": ["n1"]}}, *gang("a", 1, gpu=8))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.delete("NodeReservation", "repair")
    assert leader.settle().placement("a").assigned


def test_a_gang_starts_when_a_device_gets_the_attribute_that_it_selects(world):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(1, model="old")))
    world.add(resource_claim("gpu", request(1, "device.attributes['gpu.example.com'].model == 'new'")))
    world.add(*gang("a", 1, resourceClaims=shared("gpu")))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.change("ResourceSlice", "n1", spec={"devices": gpus(1, model="new")})
    assert leader.settle().placement("a").assigned


def test_new_run_times_call_for_a_plan_only_if_a_queue_goes_by_them(world):
    def store(seconds):
        meta = {"name": run_times.CONFIG_MAP, "namespace": world.cache.home}
        data = run_times.spell_run_times({"ann": (run_times.Run(1, seconds),)})
        Leader(world).settle()
        world.add({"kind": "ConfigMap", "metadata": meta, "data": data})
        return world.cache.occupancy.has_events

    assert not store(60)
    world.add(queue("default", ordering="ShortestFirst"))
    assert store(600)


@pytest.fixture
def listen(world):
    """Returns a mock that hears what the cache reports from now on."""

    def listen():
        Leader(world).settle()
        world.cache.listener = Mock(Listener)
        return world.cache.listener

    return listen


def test_a_reservation_that_is_given_up_calls_for_a_plan(world, listen):
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 1, gpu=8))
    world.record("a")
    listener = listen()
    world.delete("PodGroup", "a")
    listener.room_changed.assert_called()


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change("Node", "n1", metadata={"labels": {"pool": "other"}}),
        lambda world: world.change("Pod", "plain", metadata={"deletionTimestamp": world.now.isoformat()}),
        lambda world: world.record("a"),
    ],
    ids=["the node", "a pod that terminates", "a reservation"],
)
def test_an_offer_is_looked_at_again_after_a_change_on_its_node(world, listen, change):
    world.add_nodes(1)
    world.add(offer("n1", "4"), pod("plain", nodeName="n1"))
    listener = listen()
    world.add(*gang("a", 1, cpu=1))
    change(world)
    world.cache.snapshot()
    listener.offer_changed.assert_called_with("n1")


def test_plugins_that_ask_for_it_hear_of_a_repelling_pods_end_and_of_an_allocation(world, listen):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(1)), resource_claim("gpu"))
    world.add(pod("loner", nodeName="n1", affinity=apart("zone", {"app": "x"})))
    listen()
    world.delete("Pod", "loner")
    result = {"request": "gpu", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}
    world.change("ResourceClaim", "gpu", status={"allocation": {"devices": {"results": [result]}}})
    assert ClusterEvent.ANTI_AFFINITY | ClusterEvent.DEVICE in world.cache.occupancy.take_events().kinds
