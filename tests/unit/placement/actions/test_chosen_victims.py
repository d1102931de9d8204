"""Preemptors that are planned again, alone or beside one another, before all their victims are recorded."""

from datetime import timedelta

import pytest

from tests.builders import GPU, gang, queue
from tests.unit.world import Leader, victims_of


def test_a_preemptor_counts_on_the_victims_of_an_earlier_one_that_is_being_written(world):
    world.add_nodes(2, gpu=8)
    world.run("low", 1, gpu=8)
    world.run("middle", 1, gpu=8, priority=1)
    world.add(*gang("first", 1, gpu=4, priority=3), *gang("second", 1, gpu=4, priority=2))
    leader = Leader(world).settle()
    before = leader.placement("second")
    assert victims_of(leader.placement("first")) == ["low"]
    assert before.assigned
    assert not before.victims

    leader.turn(being_written=["first"])
    assert leader.placement("second") == before


def test_a_gang_keeps_to_the_victims_that_it_chose_in_its_own_queue_and_another(world):
    world.add_nodes(3, gpu=8)
    world.add(queue("a", deserved={GPU: 16}), queue("b", deserved={GPU: 8}))
    world.run("own", 1, gpu=8, group={"queue": "a"})
    world.run("theirs", 1, gpu=8, priority=1, group={"queue": "b"})
    world.run("cheaper", 1, gpu=8, group={"queue": "b", "minRuntimeSeconds": 100})
    world.add(*gang("high", 2, gpu=8, priority=1, group={"queue": "a"}))
    leader = Leader(world).settle()
    assert victims_of(leader.placement("high")) == ["own", "theirs"]

    world.now += timedelta(seconds=200)
    assert victims_of(leader.settle().placement("high")) == ["own", "theirs"]


def choosing_under_a_capability(world):
    """`second` counts on one surplus member, and on room that came free while `first` was being written."""
    world.add_nodes(8, gpu=4)
    world.add(queue("default", capability={GPU: 16}))
    world.run("low", 3, minimum=1, gpu=4)
    world.run("ending", 1, gpu=4, priority=1)
    world.add(*gang("first", 1, gpu=4, priority=1))
    leader = Leader(world).settle()
    world.delete("Pod", "ending-0")
    world.delete("PodGroup", "ending")
    world.add(*gang("second", 2, gpu=4, priority=1))
    leader.turn(being_written=["first"])
    return leader


def test_a_preemptor_of_single_pods_keeps_the_free_room_that_it_counts_on(world):
    leader = choosing_under_a_capability(world).settle()
    assert [victims_of(leader.placement(name)) for name in ("first", "second")] == [["low-2"], ["low-1"]]


def test_a_message_counts_no_room_twice_that_passes_to_a_preemptor(world):
    leader = choosing_under_a_capability(world)
    world.add(*gang("late", 1, gpu=4))
    leader.turn(being_written=["first", "second"])
    assert "uses 16 of its capability of 16" in leader.placement("late").no_fit.message


@pytest.mark.parametrize("has_stray", [False, True])
def test_a_preemptor_does_not_count_on_the_victims_of_a_later_one(world, has_stray):
    world.add_nodes(8, gpu=8)
    world.add(queue("default", capability={GPU: 12}))
    world.run("small", 1, gpu=4)
    world.run("large", 1, gpu=8, priority=4)
    world.add(*gang("first", 1, gpu=4, priority=3))
    leader = Leader(world).settle()
    world.add(*gang("second", 1, gpu=4, priority=5))
    assert victims_of(leader.settle().placement("second")) == ["large"]

    world.add(*gang("stray", 1, group={"queue": "missing"}) * has_stray)
    leader.turn(being_written=["second"])
    assert victims_of(leader.placement("first")) == ["small"]


def test_a_preemptor_counts_on_further_victims_of_one_that_has_recorded_some(world):
    world.add_nodes(3, gpu=8)
    for priority, name in enumerate(("lowest", "low", "middle")):
        world.run(name, 1, gpu=8, priority=priority)
    world.add(*gang("first", 1, gpu=4, priority=5))
    world.record("first")
    leader = Leader(world).settle()
    world.change("Node", *leader.placement("first").assigned.values(), spec={"unschedulable": True})
    leader.settle()
    world.add(*gang("second", 1, gpu=4, priority=4))
    before = leader.settle().placement("second")

    leader.turn(being_written=["first"])
    assert (bool(before.assigned), leader.placement("second")) == (True, before)


def test_a_gang_that_has_evicted_keeps_a_node_on_which_a_later_one_has_just_chosen_a_victim(world):
    world.add_nodes(2, gpu=4)
    world.add(queue("default", capability={GPU: 6}))
    world.run("lowest", 1, gpu=4)
    world.run("low", 1, gpu=2, priority=1)
    world.change("Node", "n1", spec={"unschedulable": True})
    world.add(*gang("first", 1, gpu=2, priority=1))
    world.record("first")
    leader = Leader(world).settle()
    before = leader.placement("first")
    world.add(*gang("second", 1, gpu=2, priority=2))
    leader.turn()
    assert (victims_of(before), victims_of(leader.placement("second"))) == (["lowest"], ["low"])

    leader.turn()
    assert leader.placement("first") == before
