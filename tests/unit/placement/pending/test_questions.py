"""An answer from a leader's long backlog, of which few gangs get a turn, is the one that a whole plan gives."""

import pytest

from abreast.api.objects import Key
from abreast.inquiry.subject import parse_subject
from abreast.inquiry.suggestions import Suggestions
from abreast.inquiry.what_if import WhatIf
from abreast.inquiry.why import why
from abreast.placement.pending import retries
from abreast.placement.turns import Turns
from tests.builders import gang, job_gang, pod
from tests.settings import examples
from tests.unit.placement.pending.lab import Lab
from tests.unit.placement.pending.leading import come_to_rest
from tests.unit.world import Leader, what_if


def answer(seed, monkeypatch, *, whole):
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    lab = Lab(seed)
    for _ in range(12):
        lab.submit()
        lab.world.wait(1)
    lab.play(leader := Leader(lab.world))
    waiting = sorted(key.name for key, each in leader.gang_cache.states.items() if each.placement.no_fit)
    if whole:
        monkeypatch.setattr(retries, "SHORT_BACKLOG", 100)
    world = WhatIf(lab.world.cache, leader.gang_cache, lab.world.now, {})
    found = why(world, parse_subject(lab.random.choice(waiting), "test"))
    queue = found.setdefault("queue", {"name": "", "place": None, "ahead": []})
    states = (each for each in leader.gang_cache.states.values() if each.assessment.gang.spec.queue == queue["name"])
    places = {str(each.assessment.gang.key): each.place_in_line for each in states if each.place_in_line}
    return found, {name for name, place in places.items() if place < (queue["place"] or 0)}


@pytest.mark.parametrize("seed", [*range(examples(12)), 32])
def test_why_says_the_same(seed, monkeypatch):
    (quick, _), (whole, ahead) = (answer(seed, monkeypatch, whole=each) for each in (False, True))
    assert (quick["fitsNow"], quick["reason"]) == (whole["fitsNow"], whole["reason"])
    assert quick.get("suggestions") == whole.get("suggestions")
    assert quick["queue"]["place"] == whole["queue"]["place"]
    assert ahead <= set(quick["queue"]["ahead"])


def test_why_plans_a_handful_of_a_long_backlog_until_it_tries_a_change_that_could_help_the_others(world, monkeypatch):
    world.add_nodes(1, gpu=8, cpu=200)
    world.add_nodes(1, gpu=8, labels={"pool": "spare"}, taints=[{"key": "spare", "effect": "NoSchedule"}])
    world.add(pod("busy", gpu=8, nodeName="n1"))
    for number in range(150):
        world.add(*gang(f"g{number:03}", 1, gpu=8, cpu=f"{number + 1}m"))
    come_to_rest(leader := Leader(world))
    turns, take = [], Turns.take
    monkeypatch.setattr(Turns, "take", lambda self, gang: turns.append(gang.key) or take(self, gang))
    monkeypatch.setattr(Suggestions, "_more_nodes", lambda _: ())

    found = why(WhatIf(world.cache, leader.gang_cache, world.now, {}), parse_subject("g140", "test"))

    assert found["suggestions"] == ["tolerate spare"]
    assert (found["queue"]["place"], len(found["queue"]["ahead"])) == (141, 140)
    assert len(turns) < 20


def test_why_knows_which_gang_drains_though_nothing_shows_that(world):
    world.add_nodes(1, gpu=8)
    world.add(pod("busy", gpu=8, nodeName="n1"), *gang("older", 1, gpu=8, group={"suspend": True}))
    world.wait(1)
    world.add(*gang("draining", 1, gpu=8))
    leader = Leader(world).settle()
    world.wait(-1)
    world.change("PodGroup", "older", spec={"suspend": False})
    assert leader.settle().placement("draining").draining

    found = why(WhatIf(world.cache, leader.gang_cache, world.now, {}), parse_subject("draining", "test"))

    assert (found["queue"]["place"], found["queue"]["ahead"]) == (1, [])


def test_a_try_ends_in_mid_plan_when_the_time_is_up(world):
    world.add_nodes(3, gpu=8)
    world.add(*(each for name in "abc" for each in gang(name, 1, gpu=8)))
    assert list(what_if(world).placements(Key("test", "c"), until=0)) == [Key("test", "a")]


def test_the_first_in_line_is_not_told_of_gangs_before_it(world):
    world.add_nodes(2, gpu=8, cpu=200)
    world.add(pod("busy1", gpu=8, nodeName="n1"), pod("busy2", gpu=8, nodeName="n2"))
    for number in range(120):
        world.add(*gang(f"g{number:03}", 1, gpu=8))
        world.wait(1)
    come_to_rest(leader := Leader(world))
    found = why(WhatIf(world.cache, leader.gang_cache, world.now, {}), parse_subject("g000", "test"))
    assert found["queue"]["place"] == 1
    assert found["suggestions"] == ["add 1 more node like n1"]


def test_the_first_in_line_is_told_of_consolidation(world):
    world.add_nodes(2, gpu=8)
    for name, node in (("x", "n1"), ("y", "n2")):
        world.add(*job_gang(name, 1, gpu=4))
        world.add(pod(f"{name}-0", name, gpu=4), owner=name)
        world.record(name)
        world.release(f"{name}-0", node)
        world.record(name)
    for number in range(120):
        world.add(*gang(f"g{number:03}", 1, gpu=8))
        world.wait(1)
    world.wait(7200)
    come_to_rest(leader := Leader(world))
    found = why(WhatIf(world.cache, leader.gang_cache, world.now, {}), parse_subject("g000", "test"))
    assert found["queue"]["place"] == 1
    assert any("consolidate" in each for each in found["suggestions"]), found["suggestions"]
