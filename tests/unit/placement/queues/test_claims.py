"""Only what can start has a claim, no eviction is useless, and a tenant holds only what it could use."""

import pytest

from abreast.api.objects import Key
from tests.builders import GPU, gang, job, mounting, pod, pod_group, queue, template
from tests.devices import device_class, gpus, resource_claim, resource_slice, shared
from tests.unit.world import Leader, victims_of


def three_queues(world):
    world.add_nodes(1, gpu=12)
    world.add(queue("a"), queue("b"), queue("c"))


@pytest.mark.parametrize(
    ("gpu", "group", "closed"), [(99, {}, False), (4, {}, True), (4, {"profile": "none"}, False)], ids=str
)
@pytest.mark.parametrize("comes", ["first", "last"])
def test_a_gang_that_cannot_start_takes_no_share(world, gpu, group, closed, comes):
    three_queues(world)
    for number in range(6):
        world.run(f"a{number}", 1, gpu=2, group={"queue": "a"})
    world.change("Queue", "c", spec={"state": "Closed" if closed else "Open"})
    gangs = [gang("hopeless", 1, gpu=gpu, group={"queue": "c"} | group), gang("b", 1, gpu=6, group={"queue": "b"})]
    for objects in gangs if comes == "first" else reversed(gangs):
        world.add(*objects)
        world.wait(1)

    assert len(victims_of(world.plan()["b"])) == 3
    assert [world.last_plan.shares.deserved[name][GPU] for name in "abc"] == [6, 6, 0]


@pytest.mark.parametrize("options", [{"gpu": 99}, {"gpu": 4, "nodeSelector": {"no": "node"}}], ids=str)
@pytest.mark.parametrize("state", ["waiting", "releasing", "running"])
def test_a_surplus_member_that_fits_no_node_claims_no_share(world, options, state):
    three_queues(world)
    world.add(*gang("c", 1, gpu=1, group={"queue": "c"}), pod("hopeless", "c", **options))
    if state == "running":
        world.start("c")
    leader = Leader(world).settle()
    plan, _ = leader.gang_cache.plan(world.now, lambda _: state == "releasing")
    assert plan.shares.deserved["c"][GPU] == 1


@pytest.mark.parametrize("ordering", ["Fair", "StrictFIFO"])
def test_a_gang_that_can_not_start_has_no_place_in_line_and_is_told_the_real_cause(world, ordering):
    world.add_nodes(2, gpu=8, labels={"pool": "a"})
    world.add(queue("default", capability={GPU: 8}, nodeSelector={"pool": "a"}, ordering=ordering))
    world.run("running", 1, gpu=8)
    for name, options in (
        ("lost", {"group": {"queue": "missing"}}),
        ("first", {}),
        ("hopeless", {"nodeSelector": {"pool": "b"}}),
        ("second", {}),
    ):
        world.add(*gang(name, 1, gpu=8, **options))
        world.wait(1)

    reasons = {name: each.no_fit.reason for name, each in world.plan().items()}
    assert (reasons["hopeless"], reasons["second"]) == ("NeverFits", "BehindInQueue")
    assert world.places == {"first": 1, "second": 2}


def test_a_gang_that_may_not_reclaim_keeps_no_drained_room_from_one_that_may(world):
    world.add_nodes(2, cpu=4)
    world.add(queue("p"), queue("q"))
    for number in range(4):
        world.run(f"p{number}", 2, cpu=1, group={"queue": "p"})
    for name, size in (("six", 6), ("four", 4)):
        world.add(*gang(name, size, cpu=1, group={"queue": "q"}))
        world.wait(1)
    assert len(victims_of(world.plan()["four"])) == 2


def test_but_idle_drained_room_is_not_taken_that_way(world):
    world.add_nodes(3, cpu=4)
    world.add(queue("p", deserved={"cpu": 4}), queue("q", deserved={"cpu": 4}))
    for number in range(2):
        world.run(f"p{number}", 1, cpu=4, group={"queue": "p"})
    for name, size in (("big", 3), ("small", 1)):
        world.add(*gang(name, size, cpu=4, group={"queue": "q"}))
        world.wait(1)
    assert not world.plan()["small"].assigned


def test_an_unschedulable_gang_reclaims_once_another_queue_asks_for_less(world):
    three_queues(world)
    for number in range(11):
        world.run(f"a{number}", 1, gpu=1, group={"queue": "a"}, restartPolicy="Always")
    world.run("c", 6, minimum=1, gpu=1, group={"queue": "c"})
    world.add(queue("default"), *gang("b", 1, gpu=5, group={"queue": "b"}))
    world.schedule(drain=False)
    leader = Leader(world).settle()
    assert not leader.placement("b").assigned

    for number in range(1, 6):
        world.delete("Pod", f"c-{number}")
    assert len(victims_of(leader.settle().placement("b"))) == 5


def test_what_a_queue_deserves_does_not_change_with_gangs_left_out_of_the_plan_or_with_a_release(world):
    world.add_nodes(4, gpu=8)
    world.add(*(pod(f"plain-{n}", gpu=6, nodeName=f"n{n}") for n in range(1, 5)))
    world.add(queue("default"), *gang("a", 1, gpu=4))
    world.schedule(drain=False)
    gang_cache = Leader(world).gang_cache
    gang_cache.assess(Key("test", "a"), world.now)
    assert [gang_cache.plan(world.now)[0].shares.deserved["default"][GPU] for _ in range(2)] == [4, 4]

    world.add_nodes(1, gpu=8)
    world.add_nodes(20, gpu=3)
    world.delete("PodGroup", "a")
    world.add(*gang("b", 6, minimum=1, gpu=4))
    for name in "ab":
        gang_cache.assess(Key("test", name), world.now)
    plans = [gang_cache.plan(world.now, lambda _, releasing=releasing: releasing)[0] for releasing in (False, True)]
    assert [each.shares.deserved["default"][GPU] for each in plans] == [24, 24]


def terminate(world, name):
    world.change("Pod", name, metadata={"deletionTimestamp": world.now.isoformat()})


def test_a_victim_that_never_finishes_terminating_is_given_up_for_another(world):
    world.add_nodes(2, gpu=8)
    for name in ("other", "hung"):
        world.run(name, 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1))
    assert [each.name for each in world.record("high").preemption.victims] == ["hung"]
    world.record("hung")
    terminate(world, "hung-0")
    world.record("hung")

    world.wait(29)
    assert victims_of(world.plan()["high"]) == ["hung"]
    assert (world.last_plan.look_again_at - world.now).total_seconds() == 1
    world.wait(1)
    assert victims_of(world.plan()["high"]) == ["other"]


def test_a_preemptor_waits_for_the_rack_that_it_has_reserved(world):
    for rack in "aabb":
        world.add_nodes(1, gpu=8, labels={"rack": rack})
    world.run("low", 4, gpu=8)
    world.add(*gang("high", 2, gpu=8, priority=1, group={"topology": {"preferred": ["rack"]}}))
    reserved = world.nodes_of(world.plan()["high"])
    world.record("high")
    for name, node in reserved.items():
        world.change("Pod", name, status={"nominatedNodeName": node})
    world.record("low")
    for number in range(4):
        terminate(world, f"low-{number}")
    for number in (0, 2):
        world.delete("Pod", f"low-{number}")
    world.record("low")

    placement = world.plan()["high"]
    assert (world.nodes_of(placement), placement.no_fit.reason) == (reserved, "Preempting")


def test_room_that_passes_from_a_victim_to_its_preemptor_is_shown_once(world):
    world.add_nodes(3, gpu=8)
    world.add(queue("default", capability={GPU: 16}))
    world.run("low", 2, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1))
    world.change("Pod", "high-0", status={"nominatedNodeName": world.record("high").reservation[0].nodes})
    world.add(*gang("next", 1, gpu=8))
    assert "uses 16 of its capability of 16" in world.plan()["next"].no_fit.message


def test_nobody_is_evicted_if_one_of_the_victims_could_not_be_stopped(world):
    world.add_nodes(2, gpu=8)
    world.run("normal", 1, gpu=8)
    child = job("child", 1, template("loose"))
    child["metadata"]["ownerReferences"] = [
        {"apiVersion": "a/v1", "kind": "JobSet", "name": "s", "uid": "s", "controller": True}
    ]
    world.add(pod_group("loose", 1), child)
    world.add(pod("loose-0", "loose", gpu=8, nodeName="n2"), owner="child")
    world.add(*gang("high", 2, gpu=8, priority=1))
    assert victims_of(world.plan()["high"]) is None


def test_a_surplus_member_that_came_ungated_is_no_victim(world):
    world.add_nodes(2, gpu=8)
    world.add(pod_group("loose", 1), *(pod(f"loose-{n}", "loose", gpu=8, nodeName=f"n{n}") for n in (1, 2)))
    world.add(*gang("high", 1, gpu=8, priority=1))
    assert victims_of(world.plan()["high"]) is None


@pytest.mark.parametrize(("size", "capability", "fits"), [(3, "0.3Gi", True), (10, "1Gi", True), (4, "0.3Gi", False)])
def test_fractions_of_a_byte_keep_no_gang_out_of_its_queue(world, size, capability, fits):
    world.add_nodes(1)
    world.add(queue("default", capability={"memory": capability}), *gang("a", size, limits={"memory": "0.1Gi"}))
    assert bool(world.plan()["a"].assigned) == fits


def quota(hard, used, **spec):
    return {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": spec, "status": {"hard": hard, "used": used}}


def expecting(name, count, **spec):
    return gang(name, 1, group={"expected": [{"count": count, "requests": {GPU: 8}}]} | spec)


def test_room_that_is_kept_for_expected_members_counts_against_the_namespaces_quota(world):
    world.add_nodes(8, gpu=8)
    world.add(quota({"pods": "5"}, {"pods": "2"}), *expecting("a", 2), *expecting("b", 2))
    leader = Leader(world).settle()
    assert leader.placement("a").assigned
    assert leader.placement("b").no_fit.message == (
        "the ResourceQuota team has 3 of pods left, and pods that are yet to be created need 4"
    )

    world.change("ResourceQuota", "team", status={"hard": {"pods": "6"}})
    assert leader.settle().placement("b").assigned


def test_room_that_is_kept_for_lost_members_counts_against_the_quota(world):
    world.add_nodes(4, gpu=8)
    world.run("a", 2, gpu=8)
    world.delete("Pod", "a-1")
    world.record("a")
    world.add(quota({f"requests.{GPU}": "16"}, {f"requests.{GPU}": "16"}), *gang("b", 1, gpu=8))
    assert world.plan()["b"].no_fit.reason == "OverQuota"


@pytest.mark.parametrize("lost", [False, True])
def test_no_room_is_kept_for_longer_than_an_hour(world, lost):
    world.add_nodes(2, gpu=8)
    forever = {"recoveryTimeoutSeconds": 2**31 - 1}
    world.add(*(gang("a", 2, gpu=8, group=forever) if lost else expecting("a", 1, **forever)))
    world.record("a")
    for name in ("a-0", "a-1")[: 1 + lost]:
        world.release(name, f"n{int(name[-1]) + 1}")
    world.record("a")
    if lost:
        world.delete("Pod", "a-1")
    world.record("a")

    def slots():
        return sum(len(each.nodes.split(",")) for each in world.record("a").reservation)

    world.wait(3599)
    assert slots() == 2
    world.wait(1)
    assert slots() == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": {"queue": "a", "preemptible": False}}, "non-preemptible ones use 0 of its deserved 4"),
        ({"group": {"queue": "a"}, "volumes": mounting("nope")}, "the claim nope, which does not exist"),
    ],
)
def test_a_gang_that_its_whole_queue_could_not_start_yet_keeps_nobody_back(world, options, cause):
    three_queues(world)
    world.change("Queue", "a", spec={"ordering": "StrictFIFO"})
    world.add(*gang("head", 1, gpu=12, **options))
    world.wait(1)
    world.add(*gang("next", 1, gpu=1, group={"queue": "a"}))

    placements = world.plan()
    assert cause in placements["head"].no_fit.message
    assert (bool(placements["next"].assigned), world.places) == (True, {})
    assert world.last_plan.shares.deserved["a"][GPU] == 1


def test_the_only_gang_of_the_default_queue_may_be_one_that_is_not_preemptible(world):
    three_queues(world)
    world.add(*gang("a", 1, gpu=4, group={"preemptible": False}))
    leader = Leader(world).settle()
    assert leader.placement("a").barred
    world.add_nodes(1, gpu=4)
    assert leader.settle().placement("a").assigned


def test_a_gang_whose_resource_claim_is_missing_evicts_nobody_until_it_is_there(world):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=9, resourceClaims=shared("mine")))
    assert victims_of(world.plan()["high"]) == ["low"], "a cluster may not serve this version of claims"

    world.add(device_class(), resource_slice("n1", gpus(1)))
    leader = Leader(world)
    assert "high" not in leader.turn()
    assert "high-0 needs the ResourceClaim mine, which does not exist" in world.record("high").message
    leader.turn()
    world.add(resource_claim("mine"))
    leader.turn()
    assert victims_of(leader.placement("high")) == ["low"]


def test_no_room_is_kept_for_more_members_than_may_run(world):
    world.add_nodes(4, gpu=8)
    world.add(*gang("a", 1, group={"maxMember": 2, "expected": [{"count": 4, "requests": {GPU: 8}}]}))
    assert len(world.plan()["a"].assigned) == 2


def test_a_gang_that_no_scheduler_binds_is_told_so_and_keeps_its_room_for_a_bounded_time(world):
    world.add_nodes(1)
    world.add(*gang("a", 1, schedulerName="nobody", group={"bindTimeoutSeconds": 10**6}))
    world.record("a")
    world.release("a-0", "n1", bind=False)
    assert "wait for the scheduler nobody" in world.record("a").message
    world.wait(3600)
    assert world.record("a").stop.reason == "BindTimeout"


def test_a_guarantee_keeps_no_more_than_its_queue_may_use(world):
    world.add_nodes(4, gpu=8)
    world.add(queue("a", guarantee={GPU: 24}, capability={GPU: 2}), *gang("b", 3, gpu=8))
    assert world.plan()["b"].assigned


def test_neither_a_surplus_members_missing_claim_nor_a_template_that_has_served_keeps_a_gang_waiting(world):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(1)), resource_claim("a-0-gpu"))
    made = pod("a-0", "a", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gone"}])
    made["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "a-0-gpu"}]}
    world.add(pod_group("a", 1), made, pod("a-1", "a", resourceClaims=[{"name": "gpu", "resourceClaimName": "nope"}]))
    assert world.nodes_of(world.plan()["a"]) == {"a-0": "n1"}
