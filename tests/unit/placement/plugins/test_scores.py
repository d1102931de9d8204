from collections import Counter

import pytest

from abreast.api.objects import Key
from abreast.placement.plugins import BUILT_IN
from tests.builders import GPU, GROUP, HOST, PREFERRED, gang, on_label, pod, spread, term

WEIGHTS = {"resources": {"cpu": 30, GPU: 70}}


def scores(world, name, **args):
    """Of every node, for the pod a-0."""
    plugin, snapshot = BUILT_IN[name].model_validate(args), world.cache.snapshot()
    member = world.cache.pods.records[Key("test", "a-0")]
    return plugin.score(snapshot, member, plugin.pre_score(snapshot, member), snapshot.nodes.everywhere()).tolist()


def nodes(world, name="a"):
    return sorted(world.plan()[name].assigned.values())


@pytest.mark.parametrize(
    ("name", "args", "score"),
    [
        ("LeastAllocated", WEIGHTS, 26),
        ("MostAllocated", WEIGHTS, 72),
        ("RequestedToCapacityRatio", WEIGHTS | {"shape": [[10, 3], [20, 4], [50, 7]]}, 70),
        ("RequestedToCapacityRatio", WEIGHTS | {"shape": [[50, 0], [100, 10]]}, 45),
        ("BalancedAllocation", {"resources": {"cpu": 1, GPU: 1}}, 88),
    ],
)
def test_allocation_scores_match_katalysts(world, name, args, score):
    world.add_nodes(1, cpu=9, gpu=12)
    world.add(pod("old", cpu=5, gpu=5, nodeName="n1"), *gang("a", 1, cpu=3, gpu=3))
    assert scores(world, name, **args) == [score]


def test_packing_matches_volcanos_rounded_down(world):
    world.add_nodes(1, cpu=4, memory="16Gi", gpu=4)
    world.add(*gang("a", 1, cpu=2, gpu=2, limits={"memory": "10Gi"}))
    assert scores(world, "MostAllocated", resources={"cpu": 1, "memory": 1, "*/gpu": 23}) == [50]


def test_memory_pressure_and_repeat_match_epsilons(world):
    for node, percent in zip(world.add_nodes(6, memory=100), (0, 10, 25, 50, 75, 100), strict=True):
        for number in range(percent // 5):
            world.add(pod(f"{node}-{number}", limits={"memory": 5}))
            world.change("Pod", f"{node}-{number}", spec={"nodeName": node})
    world.add(*gang("a", 1))
    assert scores(world, "MemoryPressure") == scores(world, "Repeat") == [100, 60, 28, 8, 2, 0]


def test_a_node_that_has_the_image_wins_a_tie(world):
    world.add_nodes(2)
    world.change("Node", "n2", status={"images": [{"names": ["busybox:1.37"], "sizeBytes": 1023 * 2**20}]})
    world.add(*gang("a", 1))
    assert scores(world, "ImageLocality") == [0, 50]
    assert nodes(world) == ["n2"]


def test_pods_without_gpus_keep_off_gpu_nodes_and_off_whole_ones_longest(world):
    world.add_nodes(2, cpu=4, gpu=8)
    world.add_nodes(1, cpu=4)
    world.add(pod("busy", cpu=2, nodeName="n1"), pod("trainer", gpu=1, nodeName="n2"), *gang("a", 2, cpu=4))
    assert nodes(world) == ["n2", "n3"]


def test_a_small_gpu_pod_does_not_break_a_whole_node(world):
    world.add_nodes(1, gpu=2, cpu=2)
    world.add_nodes(1, gpu=8)
    world.add(pod("trainer", gpu=1, nodeName="n2"), *gang("a", 1, gpu=1, cpu=2))
    assert nodes(world) == ["n2"]


@pytest.mark.parametrize(
    "wish",
    [
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": on_label(HOST, "In", "n2")}]}}},
        {"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOST, {"is": "friend"})}]}}},
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOST, {"is": "foe"})}]}}},
        {"topologySpreadConstraints": spread(HOST, {"is": "foe"}, whenUnsatisfiable="ScheduleAnyway")},
        {"tolerations": []},
        {"labels": {"is": "wanted"}},
    ],
    ids=["node affinity", "pod affinity", "pod anti-affinity", "soft spread", "soft taint", "another pod's affinity"],
)
def test_a_wish_outweighs_packing(world, wish):
    world.add_nodes(1, gpu=8, taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    world.add_nodes(1, gpu=8)
    longing = {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term(HOST, {"is": "wanted"})}]}}
    world.add(pod("foe", gpu=6, nodeName="n1", labels={"is": "foe"}))
    world.add(pod("friend", nodeName="n2", labels={"is": "friend"}, affinity=longing))
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    world.add(*gang("a", 1, gpu=1, **(tolerant | wish)), *gang("indifferent", 1, gpu=1, **tolerant))
    assert (nodes(world), nodes(world, "indifferent")) == (["n2"], ["n1"])


def test_soft_spread_counts_the_gangs_own_members(world):
    for zone in "ab":
        world.add_nodes(1, labels={"zone": zone})
    rule = spread("zone", {GROUP: "a"}, whenUnsatisfiable="ScheduleAnyway")
    world.add(*gang("a", 6, cpu=1, topologySpreadConstraints=rule))
    assert Counter(nodes(world)) == {"n1": 3, "n2": 3}


def test_a_gang_can_choose_a_profile_that_spreads(world):
    world.add_nodes(3, cpu=8)
    world.configure(profiles=[{"name": "wide", "plugins": [{"name": "LeastAllocated"}]}])
    world.add(
        *gang("a", 3, cpu=1, group={"profile": "wide"}), *gang("b", 3, cpu=1), *gang("c", 1, group={"profile": "x"})
    )

    assert (nodes(world), len(set(nodes(world, "b")))) == (["n1", "n2", "n3"], 1)
    assert world.plan()["c"].no_fit.message == "the operator has no profile x; it has default, wide"
