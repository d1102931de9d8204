"""No one object stops the operator, and no one gang stalls the others."""

import asyncio
import logging
from dataclasses import replace
from datetime import datetime, timedelta
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.api.config import Placement, Reclaim, Scheduling
from abreast.api.crds import definitions
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.control.controllers.queue import QueueController
from abreast.control.runtime.workqueue import WorkQueue
from abreast.placement.actions.victim_search import VictimSearch
from abreast.placement.framework.policies import build_policies
from abreast.placement.framework.profile import build_profiles
from abreast.placement.plugin import Limit, Plugin, PluginError
from abreast.placement.policy import Headroom, Policy
from abreast.placement.session import Session
from abreast.placement.snapshot import Snapshot
from abreast.reclaim.offer import evaluate
from abreast.reclaim.usage import Usage
from tests.builders import GPU, claim, gang, mounting, offer, pod, pod_group, queue, storage_class, volume
from tests.settings import examples
from tests.unit.schema_values import values_of
from tests.unit.world import Leader, World, victims_of

SPECS = {
    each["spec"]["names"]["kind"]: values_of(
        each["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    )
    for each in definitions()
}


def offering(world, name="n1"):
    cache, key = world.cache, Key("", name)
    return evaluate(cache.offers.records[key], cache.nodes.records[key], [], Usage(1), Reclaim(), world.now)


class NoWrites:
    def post(self, *_, **__): ...


@settings(max_examples=examples(150))
@given(st.lists(SPECS["PodGroup"], min_size=2, max_size=2), SPECS["Queue"], SPECS["Queue"], SPECS["QoSNodeResource"])
def test_whatever_the_schemas_accept_is_assessed_planned_and_reported(groups, first, second, offered):
    world = World()
    world.add_nodes(2, gpu=8, labels={"a": "a"})
    world.add(queue("a", **first), queue("default", **second), offer("n1", "1") | {"spec": offered})
    if Key("", "n1") in world.cache.offers.records:
        offering(world)
    for name, spec in zip(("x", "y"), groups, strict=True):
        world.add(pod_group(name, 1) | {"spec": spec}, *gang(name, 2, gpu=4)[1:])
        if Key("test", name) not in world.cache.groups.records:  # it is reported as malformed
            continue
        for seconds in (0, 1, 2**31):
            world.wait(seconds)
            placement = world.plan().get(name)
            status = world.start(name) if placement and not placement.preemption else world.record(name)
            assert status.phase
    world.plan()
    controller = QueueController(None, world.cache, Leader(world).settle().gang_cache, NoWrites())
    controller.on_plan(world.last_plan.shares)
    assert set(controller.keys_to_reconcile([])) == set(world.cache.queues.records)
    for key in world.cache.queues.records:
        assert controller.reconcile(key, world.now)


def test_an_offer_from_the_end_of_time_is_fresh(world):
    world.add_nodes(1)
    world.add(offer("n1", "4", reportedAt="9999-12-31T23:59:59Z", ttlSeconds=60))
    assert offering(world).stale is None


def test_a_listener_that_fails_does_not_end_the_watch(world, caplog):
    world.cache.nodes.on_change.insert(0, lambda *_: 1 / 0)
    with caplog.at_level(logging.ERROR):
        world.add_nodes(1)
    world.add(*gang("a", 1))
    assert world.plan()["a"].assigned
    assert "ZeroDivisionError" in caplog.text


def with_policy(world, kind, **lists):
    settings = Scheduling.model_validate({key: [*names, "Odd"] for key, names in lists.items()})
    world.rules = replace(world.rules, policies=build_policies(settings, [("Odd", kind)]))


def for_odd(name, answer=0):
    return {"odd": lambda: {}["x"], "nan": lambda: float("nan"), "none": lambda: None}.get(name, lambda: answer)()


class Odd(Policy):
    def gang_key(self, gang, context):
        return for_odd(gang.key.name)

    def member_key(self, pod):
        return for_odd(pod.group)

    def refusal(self, gang, context):
        return for_odd(gang.key.name, None)

    def queue_key(self, queue, context):
        return for_odd(queue)

    def protects(self, pods, holder, context):
        return for_odd(holder.key.name, False)


@pytest.mark.parametrize(
    ("hook", "name"),
    [("gangOrder", "odd"), ("gangOrder", "nan"), ("gangOrder", "none"), ("memberOrder", "odd"), ("admission", "odd")],
)
def test_a_policy_that_fails_for_one_gang_keeps_that_gang_alone_waiting(world, hook, name):
    with_policy(world, Odd, **{hook: []})
    world.add_nodes(1)
    world.add(*gang(name, 1), *gang("sound", 1))

    placements = world.plan()
    assert placements["sound"].assigned
    assert placements[name].no_fit.reason == "PluginFailed"
    assert placements[name].no_fit.message.startswith("the policy Odd failed in ")
    assert world.last_plan.errors[0].__cause__.__traceback__


def test_a_policy_that_fails_for_one_queue_or_victim_passes_over_it(world):
    with_policy(world, Odd, queueOrder=[], victims=[])
    world.add_nodes(2, gpu=8)
    world.run("low", 1, gpu=8)
    world.run("odd", 1, gpu=8)
    world.add(queue("odd"), *gang("high", 1, gpu=8, priority=1), *gang("other", 1, group={"queue": "odd"}))

    placements = world.plan()
    assert (victims_of(placements["high"]), len(placements["other"].assigned)) == (["low"], 1)
    assert {str(each).split(":")[0].split()[-1] for each in world.last_plan.errors} == {"queue_key", "protects"}


@pytest.mark.parametrize("key", ["1", (1, "a"), [(0,), 2.5], datetime(2030, 1, 1)], ids=repr)  # noqa: DTZ001
def test_a_sort_key_of_another_type_goes_after_the_numbers(world, key):
    class Mixed(Policy):
        def gang_key(self, gang, context):
            return key if gang.key.name == "a" else 7

        def queue_key(self, queue, context):
            return key if queue == "other" else 7

        def member_key(self, pod):
            return key if pod.key.name.endswith("0") else 7

    with_policy(world, Mixed, gangOrder=[], queueOrder=[], memberOrder=[])
    world.add_nodes(1, gpu=2)
    world.add(queue("other"), *gang("c", 2, gpu=1, group={"queue": "other"}))
    world.add(*gang("a", 2, gpu=1), *gang("b", 2, gpu=1))
    assert [name for name, each in world.plan().items() if each.assigned] == ["b"]
    assert not world.last_plan.errors


@pytest.mark.parametrize(
    "limit",
    ["x", *(Headroom("cpu", *each, "a limit") for each in [(None, "R"), (np.nan, "R"), (1, None)])],
)
def test_an_unusable_headroom_is_blamed_on_its_policy(world, limit):
    with_policy(world, type("Odd", (Policy,), {"headroom": lambda *_: [limit]}), admission=[])
    world.add_nodes(1)
    world.add(*gang("a", 1, cpu=1))
    assert world.plan()["a"].no_fit.message.startswith("the policy Odd failed in headroom")


def test_a_policy_that_needs_arguments_is_refused_by_name(world):
    class Needy(Odd):
        def __init__(self, limit): ...

    with pytest.raises(PluginError, match=r"the policy Odd failed in __init__.*'limit'"):
        with_policy(world, Needy, gangOrder=[])


def with_plugin(world, kind):
    settings = Placement.model_validate({"profiles": [{"name": "default", "plugins": [{"name": "Odd"}]}]})
    world.rules = replace(world.rules, profiles=build_profiles(settings, [("Odd", kind)]))


@pytest.mark.parametrize("reason", [None, lambda _: 1 / 0])
def test_an_unusable_reason_is_blamed_on_its_plugin(world, reason):
    class Nowhere(Plugin):
        def filter(self, snapshot, pod, state):
            yield Limit(np.array([False]), reason)

    with_plugin(world, Nowhere)
    world.add_nodes(1)
    world.add(*gang("a", 1))
    assert world.plan()["a"].no_fit.message.startswith("the plugin Odd failed: ")


@pytest.mark.parametrize(("hook", "answer"), [("wakes_on", "NODE"), ("signature", []), ("retry_at", 10)])
def test_an_unusable_hint_is_logged_with_its_plugin_and_hook(world, hook, answer):
    class Nowhere(Plugin):
        def filter(self, snapshot, pod, state):
            yield Limit(np.array([False]), "are odd")

    setattr(Nowhere, hook, lambda *_: answer)
    with_plugin(world, Nowhere)
    world.add_nodes(1)
    world.add(*gang("a", 1))
    assert world.plan()["a"].no_fit.reason == "NeverFits"
    assert {str(each).split(":")[0] for each in world.last_plan.errors} == {f"the plugin Nowhere failed in {hook}"}


@pytest.mark.parametrize("keys", [("disk",), "disk"])
def test_members_that_differ_in_a_label_that_a_plugin_reads_are_placed_apart(world, keys):
    class SameDisk(Plugin):
        label_keys = keys

        def filter(self, snapshot, pod, state):
            yield Limit(
                np.array([node.labels["disk"] == pod.labels["disk"] for node in snapshot.nodes.nodes]), "differ"
            )

    with_plugin(world, SameDisk)
    world.add(pod_group("a", 2))
    for disk in ("slow", "fast"):
        world.add_nodes(1, labels={"disk": disk})
        world.add(pod(disk, "a", labels={"disk": disk}))
    assert sorted(world.plan()["a"].assigned.values()) == ["n1", "n2"]


class NeedsALimit(Policy):
    def refusal(self, gang, context):
        return None if gang.spec.max_runtime_seconds else Cause(reason="NoLimit", message="set a limit")


def test_a_policys_refusal_of_one_gang_is_not_applied_to_a_like_one(world):
    with_policy(world, NeedsALimit, admission=[])
    world.add_nodes(1)
    world.add(*gang("a", 1), *gang("b", 1, group={"maxRuntimeSeconds": 60}))
    assert [bool(each.assigned) for each in world.plan().values()] == [False, True]


def test_a_refusal_is_not_shared_with_a_gang_whose_ranks_make_other_segments(world):
    for rack, gpus in enumerate((2, 1, 1)):
        world.add_nodes(1, gpu=gpus, labels={"rack": str(rack)})
    for name, first in (("a", 0), ("b", 1)):
        world.add(pod_group(name, 4, topology={"segment": {"size": 2, "key": "rack"}}))
        world.add(*(pod(f"{name}-{n}", name, gpu=1, labels={"example.com/rank": str(first + n)}) for n in range(4)))
    assert [len(each.assigned) for each in world.plan().values()] == [0, 4]


def test_a_policy_that_goes_by_the_clock_is_asked_again(world):
    opens = world.now + timedelta(seconds=5)

    class OfficeHours(Policy):
        def refusal(self, gang, context):
            return Cause(reason="Closed", message="not yet") if context.now < opens else None

    with_policy(world, OfficeHours, admission=[])
    world.add_nodes(1)
    world.add(*gang("a", 1))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.wait(10)
    assert leader.settle().placement("a").assigned


@pytest.fixture
def work(monkeypatch):
    """Counts the pods that plans take out of the snapshot and put back, and the placements that they try."""
    done, move, placer = [], Snapshot.move, Session.placer

    def counted_move(self, residents, sign=1):
        done.extend(residents := list(residents))
        move(self, residents, sign)

    monkeypatch.setattr(Snapshot, "move", counted_move)
    monkeypatch.setattr(Session, "placer", lambda *given: done.append(None) or placer(*given))
    return done


def fill(world, nodes, *, as_one_gang):
    names = world.add_nodes(nodes, gpu=8)
    world.add(*([pod_group("low", 1)] * as_one_gang))
    notes = {"abreast.dev/reserved-node": "any"}
    for number in range(nodes * 8):
        name = "low" if as_one_gang else f"low-{number}"
        member = pod(f"p{number:04}", name, gpu=1, labels={"low": "yes"}, annotations=notes, schedulerName="abreast")
        member["spec"]["nodeName"], member["status"] = (
            names[number // 8],
            {"conditions": [{"type": "Ready", "status": "True"}]},
        )
        world.add(*([] if as_one_gang else [pod_group(name, 1)]), member)


def test_ten_times_the_victims_cost_at_most_fifteen_times_the_work(work):
    costs = []
    for members in (20, 200):
        world = World()
        fill(world, members * 5 // 4, as_one_gang=True)
        world.add(*gang("high", members, gpu=8, priority=1))
        work.clear()
        assert len(victims_of(world.plan()["high"])) == members * 8
        costs.append(len(work))
    assert costs[1] <= 15 * costs[0]


def test_in_a_large_search_every_victim_that_is_not_needed_is_still_spared(world):
    fill(world, 100, as_one_gang=False)
    world.add(*gang("high", 100, gpu=5, priority=1))
    assert len(victims_of(world.plan()["high"])) == 500


def budget(allowed):
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed}
    spec = {"selector": {"matchLabels": {"low": "yes"}}}
    return {"kind": "PodDisruptionBudget", "metadata": {"name": "steady"}, "spec": spec, "status": status}


APART = {"labelSelector": {"matchLabels": {"other": "yes"}}, "topologyKey": "kubernetes.io/hostname"}


@pytest.mark.parametrize(
    "options",
    [{}, {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}],
    ids=["plain", "with anti-affinity"],
)
def test_a_search_that_a_budget_defeats_is_short_is_not_repeated_and_names_the_budget(world, work, options):
    fill(world, 100, as_one_gang=False)
    world.add(budget(5), *gang("high", 16, gpu=8, priority=1, **options))
    work.clear()
    leader = Leader(world)
    leader.turn()
    assert "forbidden by the PodDisruptionBudget test/steady, which allows 5" in leader.placement("high").no_fit.message
    assert len(work) < 15_000

    leader.settle()
    with patch.object(VictimSearch, "_search", return_value=None) as search:
        assert "high" in leader.turn()
    search.assert_not_called()
    assert "steady" in leader.placement("high").no_fit.message
    world.change("PodDisruptionBudget", "steady", status={"disruptionsAllowed": 128})
    assert len(victims_of(leader.settle().placement("high"))) == 128


class Unhinted(Policy):
    def refusal(self, gang, context):
        return None


@pytest.mark.parametrize("change", ["storage", "demand", "time"])
def test_a_failed_search_is_not_repeated_for_a_gang_with_volumes_or_under_a_policy_without_hints(world, change):
    fill(world, 4, as_one_gang=False)
    world.add(storage_class("local"), volume("disk", "local", mode="ReadWriteMany"))
    world.add(claim("data", "local", mode="ReadWriteMany"))
    world.add(budget(5), *gang("high", 1, gpu=8, priority=1, volumes=mounting("data")))
    if change != "storage":
        admission = [*world.rules.policies.admission, Unhinted()]
        world.rules = replace(world.rules, policies=replace(world.rules.policies, admission=admission))
    leader = Leader(world).settle()
    with patch.object(VictimSearch, "_search", return_value=None) as search:
        assert "high" in leader.turn()
        search.assert_not_called()
        if change == "time":
            world.wait(3600)
        else:
            world.add(*([volume("another", "local")] if change == "storage" else gang("more", 1, gpu=8)))
        leader.turn()
        search.assert_called()


def test_victims_outside_the_budget_are_found_behind_hundreds_that_it_protects(world):
    world.add_nodes(1, gpu=8)
    world.run("free", 1, gpu=8)
    fill(world, 40, as_one_gang=False)
    world.add(budget(0), *gang("high", 1, gpu=8, priority=1))
    assert victims_of(world.plan()["high"]) == ["free"]


def test_more_expected_members_than_a_gang_may_have_are_refused_without_a_record_for_each(world):
    world.add_nodes(1)
    world.add(*gang("a", 1, group={"expected": [{"count": 20_000, "requests": {GPU: 1}}] * 8}))
    assert world.assess("a").expectation.absent == []
    assert world.record("a").message == "it expects 160000 members, and the most is 20000"


def test_a_line_of_parents_without_end_harms_only_its_own_queues(world):
    world.add_nodes(1)
    world.cache.queues.on_change.clear()
    world.add(queue("q0"), *(queue(f"q{n}", parent=f"q{n - 1}") for n in range(1, 1200)))
    world.cache._queue_changed(None, None)
    world.add(*gang("a", 1), *gang("b", 1, group={"queue": "q1199"}))
    placements = world.plan()
    assert (len(placements["a"].assigned), placements["b"].no_fit.reason) == (1, "QueueTooDeep")


def test_gangs_that_come_and_go_leave_nothing_behind(world):
    world.add_nodes(1, gpu=8)
    leader = Leader(world)
    for number in range(20):
        world.add(*gang("a", 1, group={"queue": f"q{number}"}))
        leader.settle()
        for kind, name in (("PodGroup", "a"), ("Pod", "a-0")):
            world.delete(kind, name)
        leader.settle()
    unschedulable = leader.gang_cache._queue._unschedulable
    assert (unschedulable.demand, unschedulable.backlog.orders) == ({}, {})

    async def timers():
        queue = WorkQueue()
        queue.add_after("a", 86_400)
        queue.forget("a")
        return queue._timers

    assert asyncio.run(timers()) == {}
