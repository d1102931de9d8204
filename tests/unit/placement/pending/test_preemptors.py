"""Gangs that wait for their victims are planned again and again, and must not cost one another their room."""

import pytest

from tests.builders import gang
from tests.unit.placement.pending.leading import come_to_rest, starts
from tests.unit.placement.pending.step_by_step import ON_X, ON_Y, Steps, family
from tests.unit.placement.pending.streams import limited

pytestmark = pytest.mark.usefixtures("any_length")


def test_a_reservation_is_not_lost_to_gangs_that_reclaim_beside_it(world):
    steps = family(world)
    steps.submit("small", "a")
    world.add(*gang("large", 3, gpu=4, group={"queue": "a"}))
    come_to_rest(steps.leader)
    world.add(*gang("owed", 1, gpu=4, group={"queue": "b"}))
    come_to_rest(steps.leader)
    assert starts(steps.leader) == {"large": None, "owed": ["small"]}


def test_gangs_that_preempt_under_one_capability_at_once_keep_their_victims_from_plan_to_plan(world):
    queues = (limited(name, "p", reclaimable=False) for name in "abc")
    steps = Steps(world, "xxxxxxxx", limited("p", capability=12), *queues)
    for name in "abc":
        steps.submit(f"low-{name}", name)
    for name in "abc":
        world.add(*gang(f"high-{name}", 1, gpu=4, priority=1, group={"queue": name}))
    for _ in range(4):
        steps.leader.turn()
        assert starts(steps.leader) == {f"high-{name}": [f"low-{name}"] for name in "abc"}


def test_a_gang_that_reclaims_keeps_its_victims_though_its_reservation_moves_the_shares(world):
    steps = Steps(world, "xxx", limited("a", user=4), limited("b"))
    for number in range(3):
        steps.submit(f"b{number}", "b", gpu=3)
    world.add(*gang("first", 1, gpu=2, group={"queue": "a"}), *gang("second", 1, gpu=4, group={"queue": "a"}))
    come_to_rest(steps.leader)
    for _ in range(4):
        steps.leader.turn()
        assert starts(steps.leader) == {"first": ["b2"]}


def test_a_gang_that_counts_on_another_s_victim_is_planned_after_that_one(world):
    steps = Steps(world, "xxxy", limited("a"), limited("b"))
    steps.submit("elsewhere", "b", **ON_Y)
    steps.submit("victim", "b", 3, priority=1)
    steps.submit("owed", "a", **ON_X)
    world.add(*gang("next", 2, gpu=4, priority=1, group={"queue": "b"}, **ON_X))
    for _ in range(4):
        steps.leader.turn()
        assert starts(steps.leader) == {"owed": ["victim"], "next": []}
