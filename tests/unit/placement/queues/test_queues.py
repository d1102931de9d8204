"""Shares, admission and order."""

from datetime import UTC, datetime

import pytest

from abreast.api.config import RevocableZone
from abreast.kube.errors import SetupError
from abreast.placement.queues import windows
from tests.builders import GPU, flavor, gang, pod, pod_group, queue
from tests.unit.world import Leader


def in_queue(name, queue_name, size, *, minimum=None, group=None, **options):
    return gang(name, size, minimum=minimum, group={"queue": queue_name} | (group or {}), **options)


def placed(world):
    return {name: len(each.assigned) for name, each in world.plan().items()}


def deserved(world):
    world.plan()
    return {name: each[GPU] for name, each in world.last_plan.shares.deserved.items() if each[GPU]}


@pytest.mark.parametrize(
    ("a", "b", "b_wants", "expected"),
    [
        ({"weight": 2}, {}, 12, {"a": 8, "b": 4}),
        ({}, {"weight": 5}, 2, {"a": 10, "b": 2}),
        ({"capability": {GPU: 3}}, {}, 12, {"a": 3, "b": 9}),
        ({"weight": 9}, {"guarantee": {GPU: 5}}, 1, {"a": 7, "b": 5}),
        ({"deserved": {GPU: 2}}, {}, 12, {"a": 2, "b": 10}),
    ],
    ids=["by weight", "clipped to demand", "clipped to capability", "raised to the guarantee", "stated"],
)
def test_what_two_queues_deserve(world, a, b, b_wants, expected):
    world.add_nodes(1, gpu=12)
    world.add(
        queue("a", **a),
        queue("b", **b),
    )
    world.add(*in_queue("x", "a", 12, minimum=1, gpu=1), *in_queue("y", "b", b_wants, minimum=1, gpu=1))
    assert deserved(world) == expected


def test_children_divide_their_parents_share_and_only_they_take_gangs(world):
    world.add_nodes(1, gpu=12)
    world.add(queue("lab"), queue("x", parent="lab", weight=2), queue("y", parent="lab"), queue("ops"))
    for name in ("x", "y", "ops", "lab"):
        world.add(*in_queue(name, name, 12, gpu=1))
    assert deserved(world) == {"lab": 6, "x": 4, "y": 2, "ops": 6}
    assert world.plan()["lab"].no_fit.reason == "QueueNotLeaf"


def test_queues_take_turns_by_share_and_a_higher_priority_goes_first(world):
    world.add_nodes(1, gpu=6)
    world.add(queue("a", weight=2), queue("b"))
    for name in ("a", "b"):
        for number in range(6):
            world.add(*in_queue(f"{name}{number}", name, 1, gpu=1))
    assert "".join(sorted(name[0] for name, count in placed(world).items() if count)) == "aaaabb"

    world.change("Queue", "b", spec={"priority": 1})
    assert {name[0] for name, count in placed(world).items() if count} == {"b"}


@pytest.mark.parametrize(("capability", "starts"), [("2", 1), ("1500m", 0)])
def test_a_queue_starts_a_gang_only_within_its_capability(world, capability, starts):
    world.add_nodes(1, cpu=8)
    world.add(queue("q", capability={"cpu": capability}), *in_queue("old", "q", 1, cpu=1))
    world.start("old")
    world.add(*in_queue("new", "q", 1, cpu=1))
    assert placed(world) == {"new": starts}


def test_surplus_members_and_min_resources_count_against_a_parents_capability(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("lab", capability={GPU: 3}), queue("q", parent="lab"), *in_queue("a", "q", 8, minimum=1, gpu=1))
    world.add(*in_queue("b", "q", 1, group={"minResources": {GPU: 4}}))
    assert placed(world) == {"a": 3, "b": 0}
    assert world.plan()["b"].no_fit.reason == "NeverFits"


def test_an_idle_guarantee_is_not_lent_even_to_two_borrowers_together(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("owner", guarantee={GPU: 4}), queue("a"), queue("b"))
    world.add(*in_queue("x", "a", 3, gpu=1), *in_queue("y", "b", 3, gpu=1))
    assert placed(world) == {"x": 3, "y": 0}
    assert "their guarantees, so it can take only 1 more nvidia.com/gpu" in world.plan()["y"].no_fit.message


def test_a_gang_larger_than_the_cluster_is_told_so_and_not_of_the_guarantees(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("owner", guarantee={GPU: 4}), queue("a"), *in_queue("x", "a", 2, gpu=8))
    assert "even if the cluster were idle" in world.plan()["x"].no_fit.message


def test_a_gang_that_is_not_preemptible_does_not_borrow(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("a"), queue("b"), *in_queue("big", "a", 5, gpu=1, group={"preemptible": False}))
    world.add(*in_queue("small", "a", 4, gpu=1, group={"preemptible": False}))
    assert placed(world) == {"big": 0, "small": 4}


def test_small_gangs_do_not_keep_a_big_one_from_its_queues_capability(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("q", capability={GPU: 4}), *in_queue("old", "q", 1, gpu=1))
    world.start("old")
    world.add(*in_queue("big", "q", 4, gpu=1), *in_queue("small", "q", 1, gpu=1))
    assert "test/big is ahead of it, and gets the next nvidia.com/gpu" in world.plan()["small"].no_fit.message


@pytest.mark.parametrize(
    ("terms", "told"),
    [
        ({"capability": {GPU: 4}}, "test/big is ahead of it"),
        ({"flavors": [{"name": "a", "capability": {GPU: 4}}]}, "test/big is ahead of it"),
        ({"perUser": {"capability": {GPU: 4}}, "patienceSeconds": 60}, "kept for their older gang test/big"),
    ],
    ids=["capability", "in a flavor", "for each user"],
)
def test_nor_does_a_short_gang_that_could_backfill_on_other_nodes(world, terms, told):
    world.add_nodes(1, gpu=8, labels={"model": "a"})
    world.add_nodes(1, cpu=4, labels={"model": "b"})
    world.add(flavor("a"), flavor("b"), queue("q", **terms), queue("other", priority=1))
    world.add(*in_queue("old", "q", 1, gpu=1))
    whole_node = {"cpu": 4, "nodeSelector": {"model": "b"}, "group": {"maxRuntimeSeconds": 7200}}
    world.add(*in_queue("running", "other", 1, **whole_node))
    world.start("old")
    world.start("running")
    world.add(*in_queue("draining", "other", 1, **whole_node))
    world.wait(1)
    world.add(*in_queue("big", "q", 4, gpu=1))
    world.record("big")
    world.wait(1)
    world.run("later", 1, cpu=1, group={"queue": "q"})  # so its user has had a turn
    leader = Leader(world)
    leader.settle()
    world.wait(60)
    leader.settle()
    world.add(*in_queue("small", "q", 1, gpu=1, group={"maxRuntimeSeconds": 600}))
    leader.settle()
    assert leader.placement("draining").draining
    assert told in str(leader.placement("small").no_fit)
    assert told in str(world.plan()["small"].no_fit), "a new leader's first plan"


@pytest.mark.parametrize(("ordering", "passes"), [("Fair", 1), ("StrictFIFO", 0)])
def test_only_fair_lets_a_gang_pass_one_that_waits(world, ordering, passes):
    world.add_nodes(1, gpu=8)
    world.add(queue("default", ordering=ordering), pod("plain", gpu=1, nodeName="n1"))
    world.add(*gang("first", 1, gpu=8), *gang("second", 1, cpu=1))
    assert placed(world) == {"first": 0, "second": passes}
    assert [place for _, place in sorted(world.places.items())] == [1, 2][: 2 - passes]


def test_within_a_queue_the_gang_with_the_smaller_dominant_share_grows_first(world):
    world.add_nodes(1, gpu=4, cpu=10)
    world.add(*gang("a", 2, minimum=1, gpu=1), *gang("b", 2, minimum=1, cpu=1))
    world.start("a")
    world.start("b")
    world.add(pod("a-2", "a", cpu=8), pod("b-2", "b", cpu=8))
    assert placed(world) == {"a": 0, "b": 1}


def test_a_queue_limits_namespaces_nodes_and_priority_classes(world):
    world.add_nodes(1, gpu=1)
    world.add_nodes(1, gpu=1, labels={"pool": "q"})
    world.add({"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9})
    world.add(queue("q", nodeSelector={"pool": "q"}, namespaceSelector={"matchLabels": {"team": "q"}}))
    world.add(*in_queue("a", "q", 1, gpu=1), *in_queue("b", "q", 1, gpu=1, group={"priorityClassName": "high"}))
    assert world.plan()["a"].no_fit.reason == "NamespaceNotAllowed"

    world.add({"kind": "Namespace", "metadata": {"name": "test", "labels": {"team": "q"}}})
    assert world.nodes_of(world.plan()["a"]) == {"a-0": "n2"}
    world.change("Queue", "q", spec={"priorityClassNames": ["high"]})
    assert placed(world) == {"a": 0, "b": 1}


def test_gangs_for_separate_pools_drain_at_once_but_none_waits_for_a_service(world):
    for pool in "abc":
        (node,) = world.add_nodes(1, gpu=8, labels={"pool": pool})
        world.add(pod(f"on-{pool}", gpu=1, nodeName=node), *gang(pool, 1, gpu=8, nodeSelector={"pool": pool}))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "x", "controller": True}
    world.change("Pod", "on-c", metadata={"ownerReferences": [owner]}, spec={"restartPolicy": "Always"})
    assert {name: list(each.draining.values()) for name, each in world.plan().items()} == {
        "a": ["n1"],
        "b": ["n2"],
        "c": [],
    }


def test_the_orders_are_set_in_the_configuration(world):
    world.add_nodes(1, gpu=1)
    world.add(pod_group("old", 1), pod("old-0", "old", gpu=1), pod("old-1", "old", gpu=1, priority=1))
    world.wait(1)
    world.add(*gang("urgent", 1, gpu=1, priority=9))
    world.schedule(gangOrder=["Age"], memberOrder=["Priority"])
    assert world.nodes_of(world.plan()["old"]) == {"old-1": "n1"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"queueOrder": ["Age"]}, "queueOrder names Age; it can have Priority, Share"),
        ({"victims": ["MinRuntime", "MinRuntime"]}, "victims repeats MinRuntime"),
        ({"actions": ["preempt"]}, "must have enqueue and allocate"),
    ],
)
def test_a_wrong_list_of_policies_gives_a_clear_error(world, settings, cause):
    with pytest.raises(SetupError, match=cause):
        world.schedule(**settings)


@pytest.mark.parametrize(
    ("window", "utc", "is_open"),
    [
        ("22:00-6:00", "2026-01-10T20:59", False),
        ("22:00-6:00", "2026-01-10T21:00", True),
        ("22:00-6:00", "2026-01-11T04:59", True),
        ("22:00-6:00", "2026-01-11T05:00", False),
        ("22:00-6:00", "2026-07-11T04:00", False),
        ("09:10-17:00", "2026-01-10T08:09", False),
        ("00:00-00:00", "2026-01-10T12:00", True),
    ],
)
def test_a_window_follows_its_time_zone_overnight_and_in_summer(window, utc, is_open):
    zone, now = RevocableZone(name="z", window=window, time_zone="Europe/Berlin"), datetime.fromisoformat(f"{utc}Z")
    assert windows.is_open(zone, now) == is_open


def test_a_closed_zone_is_emptied_one_gang_at_a_time(world):
    world.schedule(revocableZones=[{"name": "z", "window": "23:00-00:10"}])
    world.add_nodes(2, gpu=1, labels={"abreast.dev/revocable-zone": "z"})
    for name, priority in (("a", 1), ("b", 0)):
        world.add(*gang(name, 1, gpu=1, priority=priority, group={"revocable": True}))
        world.start(name)
    world.plan()
    assert (world.last_plan.revoked, world.last_plan.look_again_at) == ({}, datetime(2026, 1, 1, 0, 10, tzinfo=UTC))

    world.wait(600)
    world.plan()
    assert [key.name for key in world.last_plan.revoked] == ["b"]
    world.change("PodGroup", "b", status={"stop": {"reason": "Revoked", "message": ""}})
    world.plan()
    assert world.last_plan.revoked == {}
    world.delete("Pod", "b-0")
    world.delete("PodGroup", "b")
    world.plan()
    assert [key.name for key in world.last_plan.revoked] == ["a"]


def backfilling(world, **options):
    """`big` drains both nodes, and `short` is planned into the idle one, n2."""
    world.add_nodes(2, gpu=8)
    world.add(*gang("old", 1, gpu=8, group={"maxRuntimeSeconds": 600}))
    world.start("old")
    world.add(*gang("big", 2, gpu=8))
    for name, node in (("big-0", "n1"), ("big-1", "n2")):
        world.change("Pod", name, status={"nominatedNodeName": node})
    world.record("big")
    world.wait(2)
    world.add(*gang("short", 2, gpu=2, group={"maxRuntimeSeconds": 300}, **options))


def test_drained_room_is_given_up_only_as_far_as_a_backfilling_gang_holds_it(world):
    def state():
        plan = world.plan()
        left = [(slot.node, dict(slot.requests)[GPU]) for slot in plan["big"].leftovers]
        return len(plan["big"].unheld), left, plan["short"].obstructed

    backfilling(world)
    assert state() == (0, [], True)
    world.record("short")
    assert state() == (0, [], True)

    for name, left in (("short-0", 6), ("short-1", 4)):
        world.change("Pod", name, status={"nominatedNodeName": "n2"})
        assert state() == (1, [("n2", left)], True)


def test_a_direct_gang_backfills_with_every_hold_in_place(world):
    backfilling(world, schedulerName="abreast", schedulingGates=[])
    plan = world.plan()

    assert (set(plan["short"].assigned.values()), plan["short"].obstructed) == ({"n2"}, False)
    assert (plan["big"].unheld, plan["big"].leftovers) == (frozenset(), ())


def test_a_queues_nodes_are_divided_only_among_the_queues_that_can_use_them(world):
    for team in "abc":
        world.add_nodes(1, gpu=8, labels={"team": team})
        world.add(queue(team, nodeSelector={"team": team}), *gang(team, 1, gpu=8, group={"queue": team}))
    world.plan()
    shares = world.last_plan.shares.deserved
    assert {
        name: each[f"{GPU} (nodes with team=a)"]
        for name, each in shares.items()
        if f"{GPU} (nodes with team=a)" in each
    } == {"a": 8, "default": 0}
