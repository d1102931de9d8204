"""Under no kind of limit do two queues' streams of small gangs keep a large one waiting for ever."""

from itertools import count
from random import Random

import pytest

from tests.builders import GPU, gang, queue
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.world import Leader

_PARENT = queue("parent", capability={GPU: 12}), queue("a", parent="parent"), queue("b", parent="parent")
LIMITS = {
    "none": [queue("a"), queue("b")],
    "another's guarantee": [queue("a"), queue("b"), queue("idle", guarantee={GPU: 2})],
    "capability": [queue("a", capability={GPU: 10}), queue("b")],
    "a parent's capability": _PARENT,
    "a sibling's guarantee": [*_PARENT, queue("idle", parent="parent", guarantee={GPU: 2})],
    "unpreemptible": [queue("a", deserved={GPU: 10}), queue("b", deserved={GPU: 6})],
    "a user's capability": [queue("a", perUser={"capability": {GPU: 10}}, patienceSeconds=3000), queue("b")],
    "a user's gangs": [queue("a", perUser={"maxRunning": 6}, patienceSeconds=3000), queue("b")],
}


@pytest.mark.parametrize("preemption_policy", ["Never", "PreemptLowerPriority"], ids=["keeps", "lends"])
@pytest.mark.parametrize("limit", LIMITS)
def test_a_large_gang_starts(world, limit, preemption_policy):
    world.add_nodes(4, gpu=4)
    world.add(*LIMITS[limit])
    specs = {"a": {"queue": "a", "preemptible": limit != "unpreemptible"}, "b": {"queue": "b"}}
    leader, random, numbers, waiting, running = Leader(world), Random(2), count(), set(), []

    def start_small_gangs():
        for name, spec in specs.items():
            while sum(each.startswith(name) for each in waiting) < 3:
                waiting.add(new := f"{name}{next(numbers)}")
                add_job(world, new, 1, gpu=1, preemptionPolicy="Never", group=spec)
        come_to_rest(leader)
        for name in sorted(waiting.intersection(starts(leader))):
            run_as_planned(leader, name)
            waiting.remove(name)
            running.append(name)
        world.wait(600)

    for _ in range(8):
        start_small_gangs()
    random.shuffle(running)
    world.add(*gang("large", 2, gpu=4, preemptionPolicy=preemption_policy, group=specs["a"]))
    for _ in range(60):
        start_small_gangs()
        if "large" in starts(leader):
            return
        world.delete("Pod", f"{(ending := running.pop(random.randrange(min(3, len(running)))))}-0")
        world.delete("PodGroup", ending)
    pytest.fail(f"it still waits: {leader.placement('large').no_fit}")


def test_a_gang_that_waits_for_the_share_of_unpreemptible_gangs_keeps_no_other_kind_waiting(world):
    world.add_nodes(4, gpu=4)
    world.add(*LIMITS["unpreemptible"])
    terms = {"queue": "a", "preemptible": False}
    world.run("first", 1, gpu=4, group=terms)
    world.add(*gang("large", 2, gpu=4, group=terms))
    world.record("large")
    world.wait(1)
    world.add(*gang("alike", 1, gpu=1, group=terms), *gang("borrowing", 1, gpu=1, group={"queue": "a"}))
    plan = world.plan()
    assert plan["borrowing"].assigned
    assert plan["alike"].no_fit.message == (
        f"test/large is ahead of it, and gets the next {GPU} that the queue a may use "
        "for gangs that are not preemptible"
    )
