import json
from collections import Counter
from random import Random

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from abreast.api.podgroup import MAX_VICTIMS, Victim
from abreast.gang.status import PlanResult, build_status, events
from abreast.placement.actions import evict, victim_search
from abreast.placement.actions.victim_room import VictimRoom
from tests.builders import GPU, HOST, apart, gang, pod, queue
from tests.settings import examples
from tests.unit.world import START, Leader, World, victims_of


def victims(world, name="high"):
    return victims_of(world.plan()[name])


def test_surplus_members_go_before_the_one_that_keeps_their_gang_alive(world):
    world.add_nodes(1, cpu=6)
    world.run("low", 3, minimum=1, cpu=1)
    world.add(*gang("high", 1, cpu=5, priority=1))
    assert victims(world) == ["low-1", "low-2"]


def test_a_full_queue_is_reason_to_preempt_though_the_node_has_room(world):
    world.add_nodes(1, cpu=12)
    world.add(queue("default", capability={"cpu": 4}))
    world.run("low", 1, cpu=3)
    world.add(*gang("high", 1, cpu=3, priority=1))
    assert victims(world) == ["low"]


def test_a_queue_of_equal_weight_takes_back_one_pod(world):
    world.add_nodes(1, cpu=3)
    world.add(queue("a"), queue("b"))
    world.run("low", 3, minimum=1, cpu=1, group={"queue": "a"})
    world.add(*gang("high", 1, cpu=1, group={"queue": "b"}))
    assert victims(world) == ["low-2"]

    world.change("Queue", "a", spec={"reclaimable": False})
    assert victims(world) is None


@pytest.mark.parametrize(
    ("cpu", "uses", "wants", "expected"),
    [(2, "3Gi", "1Gi", ["other"]), (1, "1Gi", "2Gi", None)],
    ids=["may", "may not"],
)
def test_a_queue_may_reclaim_while_one_resource_stays_within_what_it_deserves(world, cpu, uses, wants, expected):
    world.add_nodes(1, cpu=2, memory="4Gi")
    world.add(queue("a", deserved={"cpu": cpu, "memory": "2Gi"}), queue("b", deserved={"cpu": 0, "memory": 0}))
    world.run("old", 1, cpu=1, limits={"memory": uses}, group={"queue": "a"})
    world.run("other", 1, cpu=1, limits={"memory": "1Gi"}, group={"queue": "b"})
    world.add(*gang("high", 1, cpu=1, limits={"memory": wants}, group={"queue": "a"}))
    assert victims(world) == expected


def test_two_queues_that_are_each_owed_one_resource_do_not_trade_the_room_for_ever(world):
    world.add_nodes(1, cpu=2, gpu=2)
    world.add(queue("a", deserved={"cpu": 2, GPU: 1}), queue("b", deserved={"cpu": 1, GPU: 2}))
    world.run("x", 1, cpu=2, gpu=2, group={"queue": "a"})
    world.add(*gang("y", 1, cpu=2, gpu=2, group={"queue": "b"}))
    assert victims(world, "y") == ["x"]
    world.record("y")
    assert world.assess("x").status.stop.message == "preempted for the gang test/y"

    world.delete("Pod", "x-0")
    world.record("x")
    world.start("y")
    world.add(pod("x-again", "x", cpu=2, gpu=2))
    assert victims(world, "x") is None


def test_idle_room_goes_first_then_the_lowest_priority_and_no_victim_is_spare(world):
    world.add_nodes(4, gpu=8)
    world.run("middle", 1, gpu=8, priority=2)
    world.run("lowest", 1, gpu=8, priority=1)
    world.run("crumb", 1, cpu=1, priority=0)
    world.run("middle2", 1, gpu=8, priority=2)
    world.add(*gang("high", 2, gpu=8, priority=3))
    assert victims(world) == ["lowest"]


def test_victims_are_chosen_inside_one_domain(world):
    for rack, names in (("r1", ("a", "fixed")), ("r2", ("b", "c"))):
        world.add_nodes(2, gpu=8, labels={"rack": rack})
        for name in names:
            world.run(name, 1, gpu=8, priority=int(name != "a"), group={"preemptible": name != "fixed"})
    world.add(*gang("high", 2, gpu=8, priority=2, group={"topology": {"required": "rack"}}))
    assert victims(world) == ["b", "c"]


def test_a_victim_may_be_in_the_way_of_a_filter_and_not_of_resources(world):
    world.add_nodes(1)
    world.run("foe", 1, labels={"is": "foe"})
    world.run("bystander", 1)
    world.add(*gang("high", 1, priority=1, affinity=apart(HOST, {"is": "foe"})))
    assert victims(world) == ["foe"]


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ({"group": {"preemptible": False}}, {}),
        ({"group": {"minRuntimeSeconds": 60}}, {}),
        ({"priorityClassName": "system-node-critical"}, {}),
        ({"priority": 1}, {}),
        ({}, {"preemptionPolicy": "Never"}),
    ],
    ids=str,
)
def test_what_protects_a_gang(world, low, high):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8, **low)
    world.add(*gang("high", 1, gpu=8, priority=1, **high))
    assert victims(world) is None


def test_protection_ends_when_the_queue_says_and_the_plan_knows_when(world):
    world.add_nodes(1, gpu=8)
    world.add(queue("default", maxProtectionSeconds=10))
    world.run("low", 1, gpu=8, group={"minRuntimeSeconds": 9999})
    world.add(*gang("high", 1, gpu=8, priority=1))
    assert victims(world) is None
    world.now = world.last_plan.look_again_at
    assert (world.now.second, victims(world)) == (10, ["low"])


def test_a_budget_is_counted_down_across_victims_and_others_are_taken(world):
    world.add_nodes(3, gpu=8)
    for name, priority in (("a", 0), ("b", 0), ("c", 1)):
        world.run(name, 1, gpu=8, priority=priority, labels={"covered": str(name != "c")})
        world.change("Pod", f"{name}-0", status={"conditions": [{"type": "Ready", "status": "True"}]})
    budget = {
        "spec": {"selector": {"matchLabels": {"covered": "True"}}},
        "status": {"observedGeneration": 1, "disruptionsAllowed": 1},
    }
    world.add(
        {"kind": "PodDisruptionBudget", "metadata": {"name": "one"}} | budget, *gang("high", 2, gpu=8, priority=2)
    )
    assert victims(world) == ["b", "c"]


def test_a_victim_that_a_budget_protects_at_the_last_moment_stays_and_another_goes(world):
    world.add_nodes(2, gpu=8)
    for name in "ab":
        world.run(name, 1, gpu=8, labels={"is": name})
        world.change("Pod", f"{name}-0", status={"conditions": [{"type": "Ready", "status": "True"}]})
    world.add(*gang("high", 1, gpu=8, priority=1))
    assert [each.name for each in world.record("high").preemption.victims] == ["b"]

    world.add(
        {"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": {"selector": {"matchLabels": {"is": "b"}}}}
    )
    assert world.assess("b").status.stop is None
    assert victims(world) == ["a"]


def test_a_victims_record_that_lags_behind_its_pods_costs_no_second_victim(world):
    world.add_nodes(1, cpu=3)
    world.run("low", 3, minimum=1, cpu=1)
    world.add(*gang("high", 1, cpu=1, priority=1))
    world.record("high")
    world.delete("Pod", "low-2")
    assert victims(world) == ["low-2"]


def test_a_gang_that_no_stop_would_remove_is_no_victim(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("ungated", 1, gpu=8, nodeName="n1"), *gang("high", 1, gpu=8, priority=1))
    assert world.record("ungated").phase == "Running"
    assert victims(world) is None


def test_plain_pods_are_victims_only_where_the_configuration_says(world):
    world.add_nodes(1, gpu=8)
    world.add(pod("plain", gpu=8, nodeName="n1"), *gang("high", 1, gpu=8, priority=1))
    assert victims(world) is None
    world.schedule(preemptPlainPods=True)
    assert victims(world) == ["plain"]


def test_a_preemptor_chooses_no_more_victims_while_the_first_are_going_and_does_not_time_out(world):
    world.add_nodes(2, gpu=8)
    world.run("a", 1, gpu=8)
    world.run("b", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1, group={"scheduleTimeoutSeconds": 5}))
    world.record("high")
    world.record("high")
    world.wait(60)
    world.add(*gang("second", 1, gpu=8, priority=1))
    assert (victims(world), victims(world, "second")) == (["b"], ["a"])


queues = st.fixed_dictionaries(
    {"weight": st.integers(1, 3), "guarantee": st.integers(0, 2), "capability": st.none() | st.integers(2, 10)}
)
gangs = st.fixed_dictionaries(
    {
        "queue": st.integers(0, 2),
        "size": st.integers(1, 4),
        "surplus": st.integers(0, 2),
        "gpu": st.sampled_from([1, 2, 4]),
        "priority": st.integers(0, 2),
    }
)


@settings(max_examples=examples(100))
@given(st.integers(2, 3), st.lists(queues, min_size=3, max_size=3), st.lists(gangs, min_size=5, max_size=10))
def test_capabilities_and_guarantees_hold_and_every_eviction_is_needed(nodes, queue_specs, gang_specs):
    """Gangs arrive one by one, and each plan is carried out. The checks use only the drawn numbers."""
    world, bound = World(), {}  # pod to node, GPUs and queue
    names = world.add_nodes(nodes, gpu=4)
    for number, spec in enumerate(queue_specs):
        limit = {"capability": {GPU: spec["capability"]}} if spec["capability"] else {}
        world.add(queue(f"q{number}", weight=spec["weight"], guarantee={GPU: spec["guarantee"]}, **limit))

    def used(pods, by):
        return sum((Counter({each[by]: each[1]}) for each in pods.values()), Counter())

    def admits(pods, spec, minimum):
        room = sum((4 - used(pods, 0)[node]) // spec["gpu"] for node in names)
        use = used(pods, 2) + Counter({spec["queue"]: minimum * spec["gpu"]})
        within = all(use[n] <= (each["capability"] or 99) for n, each in enumerate(queue_specs))
        return (
            room >= minimum
            and within
            and sum(max(use[n], q["guarantee"]) for n, q in enumerate(queue_specs)) <= 4 * nodes
        )

    for number, spec in enumerate(gang_specs):
        name, minimum = f"g{number}", max(spec["size"] - spec["surplus"], 1)
        world.add(
            *gang(
                name,
                spec["size"],
                minimum=minimum,
                gpu=spec["gpu"],
                priority=spec["priority"],
                group={"queue": f"q{spec['queue']}"},
            )
        )
        placement, before = world.plan()[name], used(bound, 2)
        assert bool(placement.assigned and not placement.preemption) == admits(bound, spec, minimum)

        chosen = placement.preemption.victims if placement.preemption else []
        event("evicts" if chosen else "evicts nothing")
        losses = [{p: v for p, v in bound.items() if each.name in (p, p.split("-")[0])} for each in chosen]
        for lost in losses:
            for victim in lost:
                del bound[victim]
                world.delete("Pod", victim)
        assert not any(admits(bound | lost, spec, minimum) for lost in losses)
        for each in chosen:
            if each.kind == "PodGroup":
                world.delete("PodGroup", each.name)
        for key in list(world.cache.groups.records):
            if key.name != name:
                world.record(key.name)
        for other, each in enumerate(queue_specs):
            assert other == spec["queue"] or used(bound, 2)[other] >= min(before[other], each["guarantee"])

        starting = world.nodes_of(world.plan()[name])
        assert len(starting) >= minimum if placement.assigned else not starting
        bound |= {member: (node, spec["gpu"], spec["queue"]) for member, node in starting.items()}
        assert admits(bound, spec, 0)
        assert max(used(bound, 0).values(), default=0) <= 4
        if starting:
            world.start(name)
        else:
            world.delete("PodGroup", name)
        for member in {f"{name}-{index}" for index in range(spec["size"])} - starting.keys():
            world.delete("Pod", member)


_low = st.tuples(st.integers(1, 3), st.integers(0, 1), st.sampled_from([1, 2, 3, 4]), st.integers(0, 2))


@settings(max_examples=examples(60))
@given(st.lists(_low, min_size=3, max_size=10), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_counting_resources_saves_tries_and_changes_no_victim(low_gangs, size, gpu, is_apart):
    world = World()
    world.add_nodes(4, gpu=4)
    for number, (minimum, surplus, each, priority) in enumerate(low_gangs):
        world.add(*gang(name := f"g{number}", minimum + surplus, minimum=minimum, gpu=each, priority=priority))
        placement = world.plan()[name]
        if placement.assigned and not (placement.preemption or placement.no_fit):
            world.start(name)
        else:
            world.delete("PodGroup", name)
    rules = {"labels": {"is": "high"}, "affinity": apart(HOST, {"is": "high"})} if is_apart else {}
    world.add(*gang("high", size, gpu=gpu, priority=9, **rules))

    counted = victims(world)
    event("evicts" if counted else "evicts nothing")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(VictimRoom, "fewest", lambda _: 0)
        patch.setattr(VictimRoom, "surely_needed", lambda _: set())
        assert victims(world) == counted


def test_a_gang_that_waits_for_its_victims_lists_no_candidates(world, monkeypatch):
    world.add_nodes(2, gpu=8)
    for name in ("other", "low"):
        world.run(name, 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1))
    world.record("high")
    monkeypatch.setattr(evict.victims, "candidates", None)
    assert victims(world) == ["low"]


def test_the_work_for_a_status_does_not_grow_with_the_pairs_of_its_victims(world, monkeypatch):
    world.add_nodes(5, gpu=8)
    for number in range(40):
        world.run(f"low{number}", 1, gpu=1)
    world.add(*gang("high", 5, gpu=8, priority=1))
    status, compared, is_equal = world.record("high"), [], Victim.__eq__
    monkeypatch.setattr(Victim, "__eq__", lambda *pair: compared.append(1) or is_equal(*pair))
    leader = Leader(world)
    leader.changed.clear()

    assert not events("test", status, status.model_copy(deep=True))
    world.write_status("high", status.model_copy(update={"message": "another"}))

    assert len(status.preemption.victims) == 40
    assert len(compared) <= 3 * 40
    assert [key.name for key in leader.changed] == ["high"]


def test_victims_that_one_status_has_no_room_for_follow_once_the_first_have_gone(world, monkeypatch):
    monkeypatch.setattr(victim_search, "MAX_VICTIMS", 5)
    world.add_nodes(4, gpu=4)
    for number in range(16):
        world.run(f"low{number}", 1, gpu=1)
    world.add(*gang("high", 3, gpu=4, priority=1))
    sizes = []
    while preemption := world.record("high").preemption:
        sizes.append(len(names := sorted(each.name for each in preemption.victims)))
        for name in (each for each in names if ("PodGroup", each) in world.objects):
            assert victims(world) == names
            world.delete("Pod", f"{name}-0")
            world.delete("PodGroup", name)
    assert sizes == [5, 5, 2]
    assert world.plan()["high"].assigned


def test_the_most_victims_with_the_longest_names_leave_room_in_a_status():
    victim = Victim(
        kind="PodGroup", namespace="n" * 63, name="n" * 63, uid="u" * 36, running_since=START, why="Borrowed"
    )
    assert MAX_VICTIMS * len(json.dumps(victim.to_raw(), separators=(",", ":"))) < 1.1 * 2**20


def fill_with_three_queues(world, nodes, seed, **deserved):
    """Each node has 8 gangs of one GPU, whose queues and ages are mixed."""
    random = Random(seed)
    world.add_nodes(nodes, gpu=8)
    world.add(*(queue(name, deserved={GPU: amount}) for name, amount in deserved.items()))
    queues = random.sample("abc" * (nodes * 8 // 3), nodes * 8)
    for number in random.sample(range(nodes * 8), nodes * 8):
        world.add(*gang(name := f"{queues[number]}{number}", 1, gpu=1, group={"queue": queues[number]}))
        world.release(f"{name}-0", f"n{number // 8 + 1}")
        world.write_status(name, build_status(world.assess(name), PlanResult(), world.now))
        world.wait(1)


@pytest.mark.parametrize("seed", range(3))
def test_whole_nodes_are_reclaimed_from_queues_that_can_each_give_up_only_some_gangs(world, seed):
    fill_with_three_queues(world, 24, seed, a=48, b=32, c=32, owed=80)
    world.add(*gang("high", 9, gpu=8, group={"queue": "owed"}))
    taken = Counter(name[0] for name in victims(world))
    assert taken.total() == 72
    assert taken <= Counter(a=16, b=32, c=32)


def test_nothing_is_reclaimed_if_every_choice_of_nodes_takes_a_queue_under_its_share(world):
    fill_with_three_queues(world, 12, 0, a=32, b=0, c=0, owed=64)
    world.add(*gang("high", 6, gpu=8, group={"queue": "owed"}))
    assert world.plan()["high"].no_fit.reason == "NoRoom"
