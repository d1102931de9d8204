"""Random clusters, judged by the rules in tests/device_rules.py."""

from collections import Counter

import pytest

from tests.device_rules import Rules, results_of
from tests.e2e.random_claims import FEATURES, Case, shared_objects
from tests.unit.placement.devices.claiming import add, claims_of, planned_claims
from tests.unit.world import World

pytestmark = pytest.mark.heavy
CLASSES = [each for each in shared_objects() if each["kind"] == "DeviceClass"]


def set_up(case):
    world = World()
    add(world, *CLASSES, *case.objects, *case.groups)
    in_use = [each for each in case.objects if each["kind"] == "ResourceClaim" and results_of(each)]
    return world, Rules([*CLASSES, *case.objects]), in_use


def test_gangs_in_one_plan_never_get_a_device_twice_or_exceed_a_counter_or_a_capacity():
    crowded = set()
    for seed in range(100):
        case = Case(seed, gangs=3)
        world, rules, in_use = set_up(case)

        placements = [each for each in world.plan().values() if each.assigned]

        placed = [pair for each in placements for pair in planned_claims(world, each)]
        assert not rules.faults(placed, in_use), seed
        crowded |= case.features if len(placements) > 1 else set()
    assert crowded == set(FEATURES)


def test_a_pod_is_placed_if_and_only_if_brute_force_finds_its_devices():
    outcomes = Counter()
    for case in map(Case, range(300)):
        if case.size > 1 or "extended resource" in case.features:
            continue
        world, rules, in_use = set_up(case)
        (pod,) = (each for each in world.cache.pods.by_uid.values() if not each.node)

        (placement,) = world.plan().values()

        fits = any(rules.search(claims_of(world, pod), node, in_use) for node in case.nodes)
        assert bool(placement.assigned) == fits, case.name
        outcomes[fits] += 1
    assert min(outcomes[True], outcomes[False]) > 30
