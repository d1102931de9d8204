"""How `why` words its headline and a lower minimum, and how many plans its suggestions cost."""

import itertools

import pytest

from abreast import clock
from abreast.api.objects import Key
from abreast.inquiry.least import least
from abreast.inquiry.subject import parse_subject
from abreast.inquiry.why import why
from abreast.inquiry.why_words import OUT_OF_TIME, outlook
from abreast.placement.planner import Planner
from tests.builders import GPU, gang, job_gang, pod, queue
from tests.unit.world import what_if

LOWER = "lower minMember to 2: 2 members would fit now"


def suggestions(world, name):
    return why(what_if(world), parse_subject(name, "test"))["suggestions"]


def test_a_lower_minimum_for_a_workload_says_to_shrink_that_too(world):
    world.add_nodes(2, gpu=8)
    group, job = job_gang("a", 3, gpu=8)
    world.add(group, job)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "controller": True}
    owner["uid"] = next(iter(world.cache.owners))
    for rank in range(3):
        member = pod(f"a-{rank}", "a", gpu=8)
        member["metadata"]["ownerReferences"] = [owner]
        world.add(member)
    assert f"{LOWER}, but shrink the Job to match if its pods need each other" in suggestions(world, "a")


def test_bare_pods_have_no_workload_to_shrink(world):
    world.add_nodes(2, gpu=8)
    world.add(*gang("a", 3, gpu=8))
    assert LOWER in suggestions(world, "a")


def test_new_nodes_are_counted_in_few_plans_behind_a_long_line(world, monkeypatch):
    world.add_nodes(1, gpu=8)
    world.add(pod("busy", gpu=8, nodeName="n1"), queue("default"))
    for number in range(150):
        world.add(*gang(f"g{number:03}", 1, gpu=8, group={"preemptible": True}))
    plans, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, inputs: plans.append(1) or plan(self, inputs))

    assert suggestions(world, "g140") == ["add 141 more nodes like n1, for it and the gangs that go before it"]
    assert len(plans) <= 7


def test_in_a_long_backlog_the_headline_is_not_the_recorded_one(world):
    world.add_nodes(1, gpu=8)
    world.add(pod("busy", gpu=8, nodeName="n1"))
    for number in range(110):
        world.add(*gang(f"g{number:03}", 1, gpu=8))
    assert "room is kept for test/g000" in world.record("g101").message
    world.change("PodGroup", "g000", spec={"suspend": True})

    message = why(what_if(world), parse_subject("g101", "test"))["message"]

    assert message.endswith("number 101 in the queue default")
    assert "room is kept for test/g001" in message


@pytest.mark.parametrize("guess", [0, 1, 2, 7, 19, 20, 99])
def test_the_least_number_is_found_from_any_guess(guess):
    found = [least(lambda number, needed=needed: number >= needed, guess, 20) for needed in range(1, 22)]
    assert found == [*range(1, 21), None]


@pytest.mark.parametrize("guess", [1, 50, 95, 100])
def test_a_larger_step_gives_a_number_that_is_enough_and_nearly_the_least(guess):
    for needed in range(1, 101):
        assert needed <= least(lambda number, needed=needed: number >= needed, guess, 100, step=10) < needed + 10
    assert least(lambda _: False, guess, 100, step=10) is None


def test_a_change_that_does_not_help_a_gang_is_not_tried_on_those_behind_it(world):
    world.add_nodes(1, gpu=8)
    for name in "abc":
        world.add(*gang(name, 1, gpu=8))
        world.wait(1)
    planned = [[key.name for key in what_if(world).placements(Key("test", name))] for name in "ab"]
    assert planned == [["a", "b", "c"], ["a", "b"]]


def test_an_estimate_that_takes_too_long_is_given_up(world, monkeypatch):
    world.add_nodes(1, gpu=8)
    world.run("old", 1, gpu=8, group={"maxRuntimeSeconds": 60})
    world.add(*gang("new", 1, gpu=8))
    cluster, key = what_if(world), Key("test", "new")
    cluster.plan()
    assert key in cluster.estimates({key})
    monkeypatch.setattr(clock, "monotonic", itertools.count(step=4).__next__)
    assert cluster.estimates({key}) == {}


@pytest.mark.parametrize(("note", "subject"), [(None, "No single small change"), (OUT_OF_TIME, "None of the changes")])
def test_it_claims_that_no_change_would_help_only_if_all_were_tried(note, subject):
    heading, _ = outlook({"suggestions": [], "note": note})
    assert heading.startswith(subject)


def keep_room_for_an_hour(world, kept):
    """`large` drains nodes, or earmarks a capability, until `old` has reached its limit and its 30 seconds of grace."""
    world.add_nodes(2 if kept == "nodes" else 4, gpu=8)
    world.add(queue("default", capability={} if kept == "nodes" else {GPU: 16}))
    world.run("old", 1, gpu=8, group={"maxRuntimeSeconds": 3600})
    world.add(*gang("large", 2, gpu=8))
    world.wait(90)


@pytest.mark.parametrize("kept", ["nodes", "capability"])
@pytest.mark.parametrize(("grace", "longest"), [(30, 3480), (570, 2940), (3500, None)])
def test_it_gives_the_longest_limit_with_which_a_gang_would_backfill(world, kept, grace, longest):
    keep_room_for_an_hour(world, kept)
    world.add(*gang("small", 1, gpu=8, group={"maxRuntimeSeconds": 7200}, terminationGracePeriodSeconds=grace))
    limits = [each for each in suggestions(world, "small") if "maxRuntimeSeconds" in each]
    words = f"set maxRuntimeSeconds under {longest}, so that it backfills room that is kept for another gang"
    assert limits == [words] * bool(longest)


def test_a_slow_search_for_the_limit_costs_no_other_suggestion(world, monkeypatch):
    keep_room_for_an_hour(world, "nodes")
    world.add(*gang("small", 1, gpu=8, group={"maxRuntimeSeconds": 7200, "preemptible": False}))
    plans, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, inputs: plans.append(inputs) or plan(self, inputs))
    monkeypatch.setattr(clock, "monotonic", plans.__len__)  # each plan takes a second
    assert "add 2 more nodes like n1" in suggestions(world, "small")


def test_it_suggests_no_limit_to_a_gang_that_the_kept_room_is_too_small_for(world):
    keep_room_for_an_hour(world, "nodes")
    world.add(*gang("second", 2, gpu=8))
    assert not [each for each in suggestions(world, "second") if "maxRuntimeSeconds" in each]


def test_a_gang_that_exceeds_its_user_s_limit_is_told_what_would_do(world):
    world.add_nodes(3, gpu=8)
    world.add(queue("default", perUser={"capability": {GPU: 8}}), *gang("a", 1, gpu=4))
    world.start("a")
    world.add(*gang("huge", 3, gpu=4))
    of_the_limit = [each for each in suggestions(world, "huge") if "each user" in each]
    assert of_the_limit == [f"raise the limit for each user of the queue default to 16 {GPU}"]


def test_a_limit_s_message_says_that_spares_count(world):
    world.add_nodes(3, gpu=8)
    world.add(queue("default", capability={GPU: 16}), *gang("a", 2, gpu=8, group={"spares": 1}))
    assert "the gang wants 24 with its spares" in world.plan()["a"].no_fit.message
