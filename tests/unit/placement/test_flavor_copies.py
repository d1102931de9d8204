"""A gang is tried in each flavor with copies of its members. For a huge gang they decide the peak memory."""

from dataclasses import fields, replace

import pytest

from abreast.api.objects import Key
from abreast.placement.flavors import name_of
from abreast.placement.inputs import PlanMemo
from abreast.placement.session import Session
from tests.builders import GPU, flavor, gang
from tests.unit.world import Leader, World


def test_a_member_is_copied_once_for_each_flavor_whatever_the_other_roles_get():
    world = World()
    for model in ("a", "b", "c"):
        world.add_nodes(1, gpu=8, labels={"model": model})
        world.add(flavor(model))
    world.add(*gang("huge", 1, group={"expected": [{"count": 50, "requests": {GPU: 1}}]}))

    waiting = Leader(world).settle().gang_cache.backlog.by_key[Key("test", "huge")].gang

    assert len(waiting.variants) > 3
    assert len({id(pod) for way in waiting.variants.values() for pod in way.stand_ins}) == 3 * 50
    for (choice, _, _), way in waiting.variants.items():
        flavors = {group.has_devices: name for group, name in choice}
        assert [pod.uid for pod in way.stand_ins] == [pod.uid for pod in waiting.stand_ins]
        assert {pod.shape.flavor for pod in way.stand_ins} == {flavors[True]}
        assert [pod.shape.flavor for pod in way.members] == [flavors[False]]


@pytest.mark.parametrize(
    ("gpus", "tried", "answer"),
    [
        ((1, 1), {"b"}, "on b: 1000 of 1101 members fit"),
        ((1, 2), {"b"}, None),
        ((2, 2), {"a", "b"}, None),
    ],
)
def test_a_huge_gang_is_tried_only_where_it_could_fit_or_else_where_most_of_it_does(world, gpus, tried, answer):
    for model, nodes, times in zip("ab", (6, 10), gpus, strict=True):
        world.add_nodes(nodes * times, gpu=100, labels={"model": model}, pods=200)
        world.add(flavor(model))
    world.add(*gang("huge", 1, gpu=1, group={"expected": [{"count": 1100, "requests": {GPU: 1}}]}))
    leader = Leader(world)
    huge = leader.gang_cache.assess(Key("test", "huge"), world.now).demand(world.cache)

    flavors = Session(leader.gang_cache.inputs(world.now), world.rules, PlanMemo()).flavors
    placement = leader.settle().placement("huge")

    assert set(map(name_of, flavors.choices(huge))) == tried
    assert placement.no_fit.message.startswith(answer) if answer else len(placement.assigned) == 1101


def test_the_quick_copy_of_a_member_has_every_field():
    world = World()
    world.add(*gang("a", 1))
    (member,) = world.cache.pods.records.values()
    member = replace(member, **{each.name: object() for each in fields(member)})

    quick, usual = member.with_fields(rank=7, node="n1"), replace(member, rank=7, node="n1")

    assert all(getattr(quick, each.name) is getattr(usual, each.name) for each in fields(member))
    assert member.rank != 7
