"""A gang is tried in each flavor with copies of its members. For a huge gang they decide the peak memory."""

from dataclasses import fields, replace

from abreast.api.objects import Key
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


def test_the_quick_copy_of_a_member_has_every_field():
    world = World()
    world.add(*gang("a", 1))
    (member,) = world.cache.pods.records.values()
    member = replace(member, **{each.name: object() for each in fields(member)})

    quick, usual = member.with_fields(rank=7, node="n1"), replace(member, rank=7, node="n1")

    assert all(getattr(quick, each.name) is getattr(usual, each.name) for each in fields(member))
    assert member.rank != 7
