"""With many flavors, a turn skips the tries that can't change its answer."""

from random import Random

import pytest

from abreast.placement.actions import decide, fit_checks
from abreast.placement.flavors import Flavors
from tests.builders import GPU, apart, flavor, gang, pod, pod_group, queue
from tests.settings import examples
from tests.unit.world import World, victims_of

MODELS, QUEUES = "abcd", ("red", "green", "blue")


def with_launcher(name, workers, gpu, cpu=1, *, each_cpu=1, priority=0, **group):
    members = (pod(f"{name}-{rank}", name, gpu=gpu, cpu=each_cpu, priority=priority) for rank in range(1, workers + 1))
    return [pod_group(name, workers + 1, **group), pod(f"{name}-0", name, cpu=cpu, priority=priority), *members]


def random_cluster(random):
    world = World()
    for model in MODELS:
        taints = [{"key": "other", "effect": "NoSchedule"}] * (random.random() < 0.1)
        world.add_nodes(2, gpu=8, cpu=16, labels={"model": model, "zone": str(model < "c")}, taints=taints)
        world.add(flavor(model))
    world.add_nodes(random.randint(0, 1), cpu=8)
    for name in QUEUES:
        listed = [{"name": each, "deserved": {GPU: random.choice([0, 4, 8])}} for each in MODELS]
        world.add(queue(name, **random.choice([{}, {"flavors": listed}, {"capability": {GPU: 24}}])))
    for number in range(16):
        name, group = f"old{number}", {"queue": random.choice(QUEUES), "flavors": [random.choice(MODELS)]}
        options = {"affinity": apart("zone", {"abreast.dev/pod-group": "new"})} if random.random() < 0.05 else {}
        world.add(*gang(name, 1, gpu=random.choice([4, 8]), cpu=random.choice([1, 7]), group=group, **options))
        if (placement := world.plan()[name]).assigned and not placement.preemption:
            world.start(name)
        else:
            world.delete("Pod", f"{name}-0")
            world.delete("PodGroup", name)
        world.wait(1)
    return world


@pytest.mark.parametrize("seed", range(examples(40)))
def test_a_gang_with_a_launcher_gets_the_same_answer_without_the_shortcuts(seed, monkeypatch):
    world = random_cluster(random := Random(seed))
    sizes = random.randint(1, 3), random.choice([2, 4, 8]), random.choice([1, 6, 12])
    world.add(*with_launcher("new", *sizes, priority=random.choice([0, 5]), queue=random.choice(QUEUES)))

    quick = world.plan()["new"]
    monkeypatch.setattr(decide, "worth_trying", lambda session, gang, choices: choices)
    monkeypatch.setattr(fit_checks, "_fitting", lambda *_: 1000)
    slow = world.plan()["new"]

    assert (quick.assigned, victims_of(quick), quick.no_fit) == (slow.assigned, victims_of(slow), slow.no_fit)
    assert quick.draining == slow.draining


@pytest.fixture
def full(world):
    world.add_nodes(1, cpu=8)
    for model in MODELS:
        (node,) = world.add_nodes(1, gpu=8, labels={"model": model})
        world.add(flavor(model), pod(f"busy-{model}", gpu=8, nodeName=node))
    return world


def test_a_launcher_that_has_room_is_tried_in_no_other_flavor(full, monkeypatch):
    full.add(*with_launcher("new", 1, 8))
    tries, tried = set(), Flavors.tried
    monkeypatch.setattr(Flavors, "tried", lambda self, gang, choice: tries.add(choice) or tried(self, gang, choice))
    assert full.plan()["new"].draining
    assert sorted(tuple(name for _, name in each) for each in tries) == [(model, "") for model in MODELS]


def test_two_gangs_with_launchers_drain_a_flavor_each(full):
    full.add(*with_launcher("first", 1, 8), *with_launcher("second", 1, 8))
    placements = full.plan()
    assert [set(placements[name].draining.values()) for name in ("first", "second")] == [{"n1", "n2"}, {"n3"}]


@pytest.mark.parametrize(
    ("limit", "options"),
    [({"capability": {GPU: 8}}, {}), ({}, {"affinity": apart("zone", {"abreast.dev/pod-group": "new"})})],
    ids=["a parent's capability", "anti-affinity"],
)
def test_a_gang_in_another_flavor_is_reclaimed_if_it_is_in_the_way(world, limit, options):
    for model in "ab":
        world.add_nodes(1, gpu=8, labels={"model": model, "zone": "x"})
        world.add(flavor(model))
    world.add(queue("both", **limit))
    world.add(queue("owed", parent="both", deserved={GPU: 8}), queue("other", parent="both", deserved={GPU: 0}))
    world.run("old", 1, gpu=8, group={"queue": "other", "flavors": ["b"]}, **options)
    world.add(*gang("new", 1, gpu=8, group={"queue": "owed", "flavors": ["a"]}))
    assert victims_of(world.plan()["new"]) == ["old"]


def test_second_gang_drains_with_its_launcher_in_another_cpu_flavor(world):
    for model in ("cpu1", "cpu2"):
        world.add_nodes(1, cpu=64, labels={"model": model})
        world.add(flavor(model))
    for model in "ab":
        (node,) = world.add_nodes(1, gpu=8, cpu=8, labels={"model": model})
        world.add(flavor(model), pod(f"busy-{model}", gpu=8, nodeName=node))
    world.add(*with_launcher("first", 1, 8, cpu=16), *with_launcher("second", 1, 8, cpu=16))
    placements = world.plan()
    assert placements["first"].draining
    assert placements["second"].draining


def test_no_eviction_where_a_terminating_pod_frees_the_first_flavor(world):
    for model in "ab":
        world.add_nodes(1, gpu=8, labels={"model": model})
        world.add(flavor(model))
    world.add(queue("owed", deserved={GPU: 8}), queue("other", deserved={GPU: 0}))
    world.run("old", 1, gpu=8, group={"queue": "other", "flavors": ["b"]})
    world.add(pod("going", gpu=8, nodeName="n1"))
    world.change("Pod", "going", metadata={"deletionTimestamp": "2026-01-01T00:00:30+00:00"})
    world.add(*gang("new", 1, gpu=8, group={"queue": "owed"}))
    placement = world.plan()["new"]
    assert (victims_of(placement), set(placement.assigned.values())) == ([], {"n1"})


def test_reclaims_although_the_launchers_first_flavor_is_overpromised(world):
    world.add_nodes(1, cpu=8, labels={"model": "c"})
    world.add_nodes(1, gpu=8, cpu=16, labels={"model": "a"})
    world.add(flavor("a"), flavor("c"))
    listed = [{"name": "a"}, {"name": "c", "guarantee": {"cpu": 16}}]
    world.add(queue("owed", deserved={GPU: 8}, flavors=listed), queue("other", deserved={GPU: 0}))
    world.run("old", 1, gpu=8, group={"queue": "other"})
    world.add(*with_launcher("new", 1, 8, queue="owed"))
    assert victims_of(world.plan()["new"]) == ["old"]


def test_reclaims_cpu_although_the_launcher_would_borrow_in_its_first_flavor(world):
    world.add_nodes(1, cpu=8, labels={"model": "c"})
    world.add_nodes(1, gpu=8, cpu=16, labels={"model": "a"})
    world.add(flavor("a"), flavor("c"))

    def listed(a, c):
        return [{"name": "a", "deserved": {"cpu": a}}, {"name": "c", "deserved": {"cpu": c}}]

    world.add(queue("owed", flavors=listed(16, 0)), queue("other", flavors=listed(0, 8)))
    world.run("old", 1, cpu=16, group={"queue": "other", "flavors": ["a"]})
    world.add(*with_launcher("new", 1, 8, each_cpu=8, queue="owed"))
    assert victims_of(world.plan()["new"]) == ["old"]


def test_a_gang_whose_minimum_may_include_the_launcher_starts_on_an_idle_cluster(world):
    world.add_nodes(1, cpu=8, labels={"model": "c"})
    world.add_nodes(1, gpu=8, cpu=64, labels={"model": "a"})
    world.add(flavor("a"), flavor("c"), pod_group("new", 2))
    world.add(pod("new-0", "new", gpu=8), pod("new-1", "new", gpu=8), pod("new-2", "new", cpu=6))
    placement = world.plan()["new"]
    assert placement.assigned, placement.no_fit


def test_no_drain_for_a_way_that_is_behind_an_earmark(world):
    world.add_nodes(1, cpu=8)
    for model in "ab":
        (node,) = world.add_nodes(1, gpu=8, cpu=32, labels={"model": model})
        world.add(flavor(model), pod(f"busy-{model}", gpu=8, nodeName=node))
    world.add(queue("q", flavors=[{"name": "a"}, {"name": "b", "capability": {"cpu": 8}}]))
    world.add(*with_launcher("first", 1, 8, flavors=["a"]))
    world.run("old", 1, cpu=4, group={"queue": "q", "flavors": ["b"]})
    world.add(*gang("big", 1, cpu=8, group={"queue": "q", "flavors": ["b"]}))
    world.wait(1)
    world.add(*with_launcher("second", 1, 8, each_cpu=None, queue="q"))
    placements = world.plan()
    assert placements["first"].draining
    assert placements["big"].no_fit.reason == "OverCapability"
    assert not placements["second"].draining
