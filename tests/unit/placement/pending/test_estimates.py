"""A forecast of a long and varied line reaches every gang in few plans, and stays close to an exact one."""

from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from abreast.api.objects import Key
from abreast.placement.planner import Planner
from abreast.placement.timeline import forecast, timeline
from abreast.placement.timeline.forecast import expected_end
from tests.builders import GPU, gang, pod, queue
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.world import Leader


@pytest.fixture
def little_effort(monkeypatch):
    monkeypatch.setattr(timeline, "_EFFORT_FOR_BACKLOG", 10)
    monkeypatch.setattr(forecast, "SHORT_BACKLOG", 0)


def running(leader):
    come_to_rest(leader)
    for name in starts(leader):
        run_as_planned(leader, name)
    come_to_rest(leader)
    return leader


def estimates(leader, *, is_long):
    """Each gang's wait in seconds, and the number of plans."""
    plans, plan, now = [], Planner.plan, leader.world.now
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecast, "SHORT_BACKLOG", 0 if is_long else 1000)
        patch.setattr(Planner, "plan", lambda self, inputs: plans.append(1) or plan(self, inputs))
        steps = list(leader.gang_cache.forecast(now).steps())
    return {key.name: (each.at - now).total_seconds() for step in steps for key, each in step.items()}, len(plans)


@pytest.mark.parametrize("seed", range(2))
def test_ends_that_are_close_share_a_plan_which_puts_off_equal_gangs_by_a_twentieth_at_most(world, seed):
    random = Random(seed)
    world.add_nodes(20, gpu=8)
    for number in range(60):
        limit = random.randint(3000, 4000)
        world.add(*gang(f"g{number:02}", 1, gpu=8, cpu=f"{number + 1}m", group={"maxRuntimeSeconds": limit}))
    leader = running(Leader(world))

    (exact, exact_plans), (quick, plans) = (estimates(leader, is_long=each) for each in (False, True))

    assert len(exact) == 40
    assert all(wait <= quick[name] <= wait * 1.05 for name, wait in exact.items())
    assert plans < exact_plans * 2 / 3


def test_gangs_at_their_users_limit_use_up_no_effort_of_a_forecast(world):
    world.add_nodes(2, gpu=8)
    world.add(queue("first", priority=1, perUser={"maxRunning": 1}))
    world.run("endless", 1, cpu=1, group={"queue": "first"})
    for number in range(45):
        world.add(*gang(f"limited{number}", 1, cpu=f"{number + 1}m", group={"queue": "first"}))
    for number in range(8):
        world.add(*gang(f"g{number}", 1, gpu=8, group={"maxRuntimeSeconds": 100}))
    waits, plans = estimates(running(Leader(world)), is_long=True)
    assert waits == {f"g{number}": number // 2 * 100 for number in range(2, 8)}
    assert plans < 10


def test_the_reclaims_of_one_moment_share_a_plan(world):
    world.add_nodes(10, gpu=8)
    world.add(queue("owed", deserved={GPU: 80}), queue("other", deserved={GPU: 0}))
    for number in range(10):
        terms = {"queue": "other", "maxRuntimeSeconds": 5000, "minRuntimeSeconds": 100}
        add_job(world, f"old{number}", 1, gpu=8, group=terms)
    leader = running(Leader(world))
    for number in range(10):
        add_job(world, f"new{number}", 1, gpu=8, group={"queue": "owed"})
    waits, plans = estimates(running(leader), is_long=True)
    assert waits == {f"new{number}": 100 for number in range(10)}
    assert plans < 5


def test_of_gangs_that_end_together_an_estimate_names_the_one_whose_nodes_are_taken(world):
    for pool in "ab":
        world.add_nodes(1, gpu=8, labels={"pool": pool})
        for name in ("first", "second"):
            world.add(*gang(name + pool, 1, gpu=8, nodeSelector={"pool": pool}, group={"maxRuntimeSeconds": 100}))
    steps = running(Leader(world)).gang_cache.forecast(world.now).steps()
    assert {key: each.waits_for for step in steps for key, each in step.items()} == {
        Key("test", f"second{pool}"): f"the end of the gang test/first{pool}" for pool in "ab"
    }


def test_a_sweep_of_several_plans_keeps_the_time_at_which_a_victim_loses_its_protection(world, little_effort):
    world.schedule(drain=False)
    world.add_nodes(1, gpu=8, labels={"pool": "a"})
    world.add_nodes(1, gpu=8, labels={"pool": "b"})
    world.add(pod("plain", gpu=8, nodeName="n2"))
    add_job(world, "low", 1, gpu=8, group={"maxRuntimeSeconds": 50000, "minRuntimeSeconds": 100})
    leader = running(Leader(world))
    add_job(world, "high", 1, gpu=8, priority=9)
    for number in range(50):
        world.add(*gang(f"g{number}", 2, gpu=8, cpu=f"{number + 1}m", priority=5))
    assert estimates(running(leader), is_long=True)[0]["high"] == 100


def test_a_forecast_gets_past_many_gangs_that_hope_in_vain_for_drained_room(world, little_effort):
    world.add_nodes(2, gpu=8)
    world.run("first", 1, gpu=8, group={"maxRuntimeSeconds": 100})
    world.add(*gang("large", 2, gpu=8, priority=5, preemptionPolicy="Never", group={"maxRuntimeSeconds": 1000}))
    world.wait(1)
    for number in range(50):
        add_job(world, f"g{number}", 1, gpu=8, cpu=f"{number + 1}m")
    steps = islice(running(Leader(world)).gang_cache.forecast(world.now).steps(), 60)
    assert any(key.name == "large" for step in steps for key in step)


def test_a_long_line_of_equal_gangs_is_played_in_few_plans(world, monkeypatch):
    monkeypatch.setattr(forecast, "_LONG_LINE", 30)
    world.add_nodes(40, gpu=8)
    for number in range(80):
        world.add(*gang(f"g{number:02}", 1, gpu=8, group={"maxRuntimeSeconds": 3000 + number}))
    waits, plans = estimates(running(Leader(world)), is_long=False)
    assert len(waits) == 40
    assert plans < 5


def test_a_gang_of_bare_pods_that_starts_in_a_forecast_can_be_preempted_there(world):
    world.schedule(drain=False)
    world.add_nodes(2, gpu=8)
    for name, limit in (("first", 100), ("second", 200)):
        world.run(name, 1, gpu=8, priority=9, group={"maxRuntimeSeconds": limit})
    world.add(*gang("low", 1, gpu=8, group={"maxRuntimeSeconds": 5000}))
    world.add(*gang("high", 2, gpu=8, priority=5))
    assert estimates(running(Leader(world)), is_long=False)[0] == {"low": 98, "high": 199}


def test_the_ends_of_a_gang_s_runs_can_be_sorted_though_one_never_began(world):
    world.add_nodes(1, gpu=8)
    world.run("a", 1, gpu=8, group={"maxRuntimeSeconds": 60})
    (running,) = Leader(world).settle().gang_cache.admitted
    ends = [expected_end(each, {}, world.now) for each in (running, replace(running, running_since=None))]
    assert sorted(ends) == ends[::-1]
