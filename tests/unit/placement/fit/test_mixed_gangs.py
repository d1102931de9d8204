"""Gangs of several shapes on tight clusters, against an exact solver."""

import random
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from tests.builders import GROUP, apart, gang, near, pod, pod_group, with_port
from tests.unit.world import World

RESOURCES = ("cpu", "memory", "gpu", "pods")


def tight_instance(seed):
    """Nodes are filled at random until nothing more fits. Then, mostly, a pod or two is added or swapped."""
    draw = random.Random(seed)
    nodes = np.array(
        [
            [draw.randint(4, 24), draw.randint(8, 48), draw.choice([0, 4, 8]), draw.randint(4, 12)]
            for _ in range(draw.randint(2, 12))
        ]
    )
    shapes = np.array(
        [[draw.randint(1, 9), draw.randint(1, 18), draw.choice([0, 0, 1, 3]), 1] for _ in range(draw.randint(2, 4))]
    )
    allowed = np.array([[draw.random() < 0.85 for _ in shapes] for _ in nodes])
    counts = np.zeros(len(shapes), dtype=int)
    for free, permitted in zip(nodes.copy(), allowed, strict=True):
        while fitting := [index for index, shape in enumerate(shapes) if permitted[index] and (shape <= free).all()]:
            index = draw.choice(fitting)
            free -= shapes[index]
            counts[index] += 1
    for _ in range(draw.choice([0, 1, 1, 2, 3])):
        counts[draw.randrange(len(shapes))] += 1
    return nodes, shapes, allowed, np.maximum(counts, 1)


def is_feasible(nodes, shapes, allowed, counts):
    room = LinearConstraint(np.kron(np.eye(len(nodes)), shapes.T), ub=nodes.ravel())
    everyone = LinearConstraint(np.kron(np.ones(len(nodes)), np.eye(len(shapes))), counts, counts)
    bounds = Bounds(0, (allowed * counts).ravel())
    result = milp(np.zeros(allowed.size), constraints=[room, everyone], integrality=1, bounds=bounds)
    assert result.status in (0, 2), result.message
    return result.status == 0


def as_world(nodes, shapes, allowed, counts):
    world = World()
    for slot, permitted in zip(nodes, allowed, strict=True):
        labels = {f"shape-{index}": "yes" for index in np.flatnonzero(permitted)}
        world.add_nodes(1, labels=labels, **dict(zip(RESOURCES, slot, strict=True)))
    world.add(pod_group("a", int(counts.sum())))
    for index, ((cpu, memory, gpu, _), count) in enumerate(zip(shapes, counts, strict=True)):
        options = {"cpu": cpu, "gpu": gpu, "limits": {"memory": memory}, "nodeSelector": {f"shape-{index}": "yes"}}
        world.add(*(pod(f"{index}-{n}", "a", **options) for n in range(count)))
    return world


@pytest.mark.parametrize(
    "seeds", [pytest.param(300, marks=pytest.mark.heavy), pytest.param(2000, marks=pytest.mark.long)]
)
def test_nearly_all_feasible_instances_are_placed_and_no_others(seeds):
    results = Counter()
    for seed in range(seeds):
        nodes, shapes, allowed, counts = instance = tight_instance(seed)
        world = as_world(*instance)
        placement = world.plan()["a"]
        results[is_feasible(*instance), placement.no_fit.reason if placement.no_fit else "placed"] += 1

        for name, node in world.nodes_of(placement).items():
            row, index = int(node[1:]) - 1, int(name.split("-")[0])
            nodes[row] -= shapes[index]
            assert allowed[row, index], seed
        assert (nodes >= 0).all(), seed
        assert len(placement.assigned) in (0, counts.sum()), seed

    print(dict(results))
    feasible = sum(count for (possible, _), count in results.items() if possible)
    assert 0.2 < feasible / seeds < 0.8
    assert results[True, "placed"] >= 0.995 * feasible
    assert results[True, "placed"] + results[True, "SearchBudgetExhausted"] == feasible
    assert results[False, "placed"] == 0


def awkward_gang(world):
    """Both nodes must take a 4 and two 3s. Greed puts the two 4s together."""
    world.add_nodes(2, cpu=10)
    world.add(pod_group("a", 6), *(pod(f"a-{n}", "a", cpu=cpu) for n, cpu in enumerate([4, 4, 3, 3, 3, 3])))


def test_search_finds_what_greed_misses(world):
    awkward_gang(world)
    placed = world.nodes_of(world.plan()["a"])
    assert placed["a-0"] != placed["a-1"]


def test_a_budget_that_runs_out_is_not_reported_as_no_room(world):
    awkward_gang(world)
    world.configure(searchSteps=0)
    refusal = world.plan()["a"].no_fit
    assert refusal.reason == "SearchBudgetExhausted"
    assert refusal.message.startswith("the search for nodes gave up")


def test_search_untangles_members_that_clash(world):
    world.add_nodes(2, cpu=4)
    world.add(pod_group("a", 4), *(with_port(pod(f"port-{n}", "a", cpu=1), 80) for n in range(2)))
    world.add(*(pod(f"big-{n}", "a", cpu=2, labels={"x": "y"}) for n in range(2)))
    world.add(pod("small", cpu=1, nodeName="n1"))
    assert len(world.plan()["a"].assigned) == 4


def test_a_leader_leaves_room_beside_it_for_its_followers(world):
    world.add_nodes(1, cpu=2, labels={"zone": "small"})
    world.add_nodes(300, cpu=4, labels={"zone": "big"})
    world.add(pod_group("a", 300), pod("leader", "a", cpu=2, labels={"lead": "yes"}))
    world.add(*(pod(f"w-{n}", "a", cpu=4, affinity=near("zone", {"lead": "yes"})) for n in range(299)))

    placement = world.plan()["a"]
    assert len(placement.assigned) == 300
    assert [world.cache.pods.by_uid[uid].name for uid in placement.wave] == ["leader"]


def test_too_few_domains_are_a_proof_and_not_a_spent_budget(world):
    for zone in "abc":
        world.add_nodes(50, labels={"zone": zone})
    world.add(*gang("a", 4, affinity=apart("zone", {GROUP: "a"})))

    refusal = world.plan()["a"].no_fit
    assert refusal.reason == "NeverFits"
    assert refusal.message.startswith(
        "3 of 4 members fit: after those, 150 nodes have a pod that its anti-affinity avoids;"
    )
