"""Under no kind of limit do two queues' streams of small gangs keep a large one waiting for ever."""

from itertools import count
from random import Random

import pytest

from abreast.gang.status import PlanResult, build_status
from tests.builders import GPU, gang, pod, pod_group, queue, replicated, template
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
    "a user's capability in a parent": [
        queue("parent", perUser={"capability": {GPU: 10}}),
        *(queue(name, parent="parent", patienceSeconds=3000) for name in "ab"),
    ],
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


def run_on(world, name, node, gpu, queue):
    world.add(*gang(name, 1, gpu=gpu, group={"queue": queue}))
    world.release(f"{name}-0", node)
    world.write_status(name, build_status(world.assess(name), PlanResult(), world.now))


def submit(leader, name, size, gpu, queue, *, limit=0, priority=0):
    leader.world.wait(1)
    spec = {"queue": queue, "maxRuntimeSeconds": limit}
    leader.world.add(*gang(name, size, gpu=gpu, priority=priority, preemptionPolicy="Never", group=spec))
    come_to_rest(leader)
    return leader.placement(name)


@pytest.mark.usefixtures("any_length")
def test_a_guarantee_can_be_used_at_once_though_its_idle_room_is_drained(world):
    world.add_nodes(2, gpu=4)
    world.add(queue("a", priority=1), queue("owner", guarantee={GPU: 2}))
    run_on(world, "x", "n1", 4, "a")
    run_on(world, "y", "n2", 2, "a")
    leader = Leader(world)
    assert list(submit(leader, "large", 1, 4, "a").draining.values()) == ["n2"]
    assert not submit(leader, "too-large", 1, 3, "owner").assigned
    assert submit(leader, "covered", 1, 2, "owner", priority=1).assigned


@pytest.mark.parametrize("used", [4, 6], ids=["for the guarantee", "for the capability"])
def test_an_earmark_in_a_parent_does_not_keep_a_sibling_from_its_guarantee(world, used):
    world.add_nodes(6, gpu=8)
    world.add(queue("parent", capability={GPU: 16}), queue("a", parent="parent", priority=1))
    world.add(queue("owner", parent="parent", guarantee={GPU: 5}), queue("b", parent="parent"))
    run_on(world, "x", "n1", used, "a")
    run_on(world, "y", "n2", 3, "owner")
    leader = Leader(world)
    assert not submit(leader, "large", 2, 4, "a").assigned
    assert submit(leader, "other", 1, 1, "b").no_fit.reason == "BehindInQueue"
    assert submit(leader, "covered", 1, 2, "owner").assigned


@pytest.fixture
def short_again(world):
    """A gang drains three nodes, and one of higher priority has then taken some of their queue's capability."""
    world.add_nodes(4, gpu=4)
    world.add(queue("a", capability={GPU: 12}), queue("b"), queue("c"))
    for number in (1, 2, 3):
        run_on(world, f"b{number}", f"n{number}", 1, "b")
    leader = Leader(world)
    assert submit(leader, "large", 3, 4, "a").draining
    submit(leader, "high", 1, 1, "a", limit=1000, priority=1)
    run_as_planned(leader, "high")
    return leader


def test_nodes_that_are_kept_while_a_limit_lacks_room_are_backfilled_until_it_has_some(world, short_again):
    for number in (1, 2, 3):
        world.delete("Pod", f"b{number}-0")
        world.delete("PodGroup", f"b{number}")
    assert not submit(short_again, "long", 2, 4, "b", limit=2000).assigned
    assert submit(short_again, "brief", 2, 4, "b", limit=500).backfills


def test_a_gang_that_is_passed_in_its_queue_does_not_wait_behind_its_own_earmark(world, short_again):
    come_to_rest(short_again)
    world.add(*gang("other", 1, gpu=1, group={"queue": "c"}))
    assert submit(short_again, "higher", 1, 1, "a", priority=1).assigned
    assert len(short_again.placement("large").draining) == 3


@pytest.mark.parametrize(("size", "starts_small"), [(6, False), (7, True)])
def test_a_user_s_gangs_wait_for_an_overdue_one_only_if_their_services_leave_it_enough(world, size, starts_small):
    world.add_nodes(4, gpu=4)
    world.add(*LIMITS["a user's capability"])
    run_on(world, "job", "n1", 1, "a")
    world.add(pod_group("service", 1, queue="a"), replicated("StatefulSet", "service", 1, template("service", gpu=4)))
    world.add(pod("service-0", "service", gpu=4, restartPolicy="Always"), owner="StatefulSet/service")
    world.start("service")
    world.add(*gang("large", size, gpu=1, group={"queue": "a"}))
    world.record("large")
    world.wait(3001)
    world.add(*gang("small", 1, gpu=1, group={"queue": "a"}))
    assert bool(world.plan()["small"].assigned) == starts_small
