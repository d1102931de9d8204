"""A waiting gang is planned again only when that could help it, and no plan takes on too much."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.api.config import Config
from abreast.api.objects import Key
from abreast.api.podgroup import MAX_SHAPES, Cause
from abreast.placement.framework.policies import build_policies
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending.retries import Retries
from abreast.placement.plugin import Limit, Plugin
from abreast.placement.plugins.node_rules import NodeAffinity
from abreast.placement.policy import Policy
from tests.builders import GPU, apart, claim, gang, mounting, pod, pod_group, queue, storage_class
from tests.settings import examples
from tests.unit.world import Leader, World, victims_of


def crowded(world):
    world.add_nodes(1, gpu=8, labels={"pool": "gpu"})
    world.add_nodes(1, labels={"pool": "cpu"})
    world.add(pod("busy", gpu=8, nodeName="n1"), pod("other", cpu=1, nodeName="n2"))
    for name in ("head", "next", "huge"):
        world.add(*gang(name, 1, gpu=99 if name == "huge" else 8))
        world.wait(1)
    leader = Leader(world)
    assert leader.turn() == {"head", "next", "huge"}
    return leader


def test_changes_that_cannot_help_plan_only_the_gang_that_drains(world):
    leader = crowded(world)
    world.add(pod("more", cpu=1, nodeName="n2"))
    world.delete("Pod", "other")
    world.add(*gang("new", 1, gpu=4))

    assert leader.turn() == {"head", "new"}
    assert leader.gang_cache.states[Key("test", "new")].place_in_line == 3
    assert leader.turn() == {"head"}


def test_freed_room_wakes_those_that_can_use_it_and_a_new_node_wakes_all(world):
    leader = crowded(world)
    world.delete("Pod", "busy")
    assert leader.turn() == {"head", "next"}

    world.add_nodes(1, gpu=100)
    assert "huge" in leader.turn()


def test_the_next_gang_drains_in_the_same_plan_in_which_the_first_has_gone(world):
    leader = crowded(world)
    world.delete("PodGroup", "head")
    leader.turn()
    assert list(leader.placement("next").draining.values()) == ["n1"]


def test_the_surplus_of_a_running_gang_gets_drained_room_when_the_drain_ends(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("elastic", 1, gpu=4))
    world.start("elastic")
    world.add(*gang("head", 1, gpu=8, priority=1, preemptionPolicy="Never"))
    leader = Leader(world).settle()
    world.add(pod("elastic-more", "elastic", gpu=4))
    assert not leader.settle().placement("elastic").assigned
    world.delete("PodGroup", "head")
    assert leader.settle().placement("elastic").assigned


def test_a_message_that_other_pods_have_outdated_is_refreshed_later(world):
    leader = crowded(world)
    world.add(pod("more", cpu=1, nodeName="n2"))
    leader.turn()
    world.wait(1)
    assert "next" in leader.turn()


def test_messages_are_refreshed_a_few_at_a_time_and_then_left_alone(world):
    world.add_nodes(1, gpu=8)
    names = {f"g{number}" for number in range(60)}
    world.add(*(body for name in sorted(names) for body in gang(name, 1, gpu=9)))
    leader = Leader(world)
    leader.turn()
    world.add(pod("more", cpu=1, nodeName="n1"))

    batches = []
    for _ in range(5):
        batches.append(leader.turn())
        world.wait(1)
    assert [len(each) for each in batches] == [0, 25, 25, 10, 0]
    assert set().union(*batches) == names


def test_those_behind_a_deleted_gang_move_up(world):
    leader = crowded(world)
    world.add(*gang("last", 1, gpu=8))
    leader.turn()
    world.delete("PodGroup", "next")
    for _ in range(3):
        leader.turn()
        world.wait(0.5)
    assert leader.gang_cache.states[Key("test", "last")].place_in_line == 2


def test_a_gang_stays_unschedulable_through_its_own_status_but_not_through_a_new_member(world):
    leader = crowded(world)
    world.record("next")
    leader.turn()
    world.change("PodGroup", "next", status={"message": "newer words"})
    assert leader.turn() == {"head"}
    assert leader.placement("next").no_fit.reason == "NoRoom"

    world.add(pod("next-extra", "next", gpu=8))
    assert leader.turn() == {"head", "next"}


def test_a_hold_that_is_lifted_on_a_drained_node_wakes_nobody(world):
    leader = crowded(world)
    for node in ("n1", None):
        world.change("Pod", "head-0", status={"nominatedNodeName": node})
        assert leader.turn() == {"head"}


def test_the_last_hold_of_a_gang_that_has_ceased_to_drain_frees_its_room(world):
    leader = crowded(world)
    world.change("Pod", "head-0", status={"nominatedNodeName": "n1"})
    world.delete("Pod", "busy")
    world.change("PodGroup", "head", spec={"suspend": True})
    leader.turn()
    assert not leader.placement("next").assigned

    world.change("Pod", "head-0", status={"nominatedNodeName": None})
    leader.turn()
    assert leader.placement("next").assigned


CHANGES = st.lists(
    st.tuples(
        st.sampled_from(["gang", "gang", "end", "delete", "node", "taint", "capability"]),
        st.integers(0, 11),
        st.integers(1, 3),
    ),
    max_size=14,
)


@settings(max_examples=examples(120))
@given(CHANGES, st.sampled_from(["Fair", "StrictFIFO"]))
def test_leaving_unschedulable_gangs_out_changes_no_decision(changes, ordering):
    def play(leave_out):
        world, decisions = World(), []
        world.add(queue("default", ordering=ordering))
        for number, node in enumerate(
            world.add_nodes(2, gpu=8, labels={"pool": "0"}) + world.add_nodes(2, gpu=8, labels={"pool": "1"})
        ):
            world.add(pod(f"p{number}", gpu=8, nodeName=node))
        leader = Leader(world)
        for step, (change, which, size) in enumerate(changes):
            if change == "gang":
                world.add(*gang(f"g{step:02}", size, gpu=4 << which % 2, nodeSelector={"pool": str(which % 3)}))
            elif change == "end" and ("Pod", f"p{which % 4}") in world.objects:
                world.delete("Pod", f"p{which % 4}")
            elif change == "delete" and (names := sorted(name for kind, name in world.objects if kind == "PodGroup")):
                world.delete("PodGroup", names[which % len(names)])
            elif change == "node":
                world.add_nodes(1, gpu=8, labels={"pool": str(which % 3)})
            elif change == "taint":
                world.change("Node", f"n{which % 4 + 1}", spec={"unschedulable": size == 1})
            elif change == "capability":
                world.change("Queue", "default", spec={"capability": {GPU: 8 * size}})
            for _ in range(3):
                if not leave_out:
                    world.cache.note(ClusterEvent.ALL)
                leader.turn()
            decisions.append(
                {
                    key: (each.placement.assigned, each.placement.draining)
                    for key, each in leader.gang_cache.states.items()
                }
            )
        return decisions

    assert play(leave_out=True) == play(leave_out=False)


def test_a_plan_leaves_what_is_past_its_effort_to_the_next_ones_in_order(world):
    world.add_nodes(30, gpu=8)
    names = [f"g{number:02}" for number in range(30)]
    world.add(*(body for name in names for body in gang(name, 1, gpu=8)))
    leader = Leader(world, effort=10)

    first = leader.turn()
    assert (first, leader.gang_cache.unfinished) == (set(names[: len(first)]), True)
    assert len(first) < 15
    for _ in range(3):
        leader.turn()
    assert all(leader.placement(name).assigned for name in names)


def test_a_long_line_of_a_few_shapes_takes_a_few_plans_and_keeps_its_order(world):
    world.add_nodes(1, gpu=16)
    world.add(pod("busy", gpu=8, nodeName="n1"))
    names = [f"g{number:03}" for number in range(300)]
    world.add(*(body for number, name in enumerate(names) for body in gang(name, 1, gpu=9 + number % 6)))
    leader = Leader(world, effort=1)

    assert len(leader.turn()) < len(names)
    for _ in range(6):
        leader.turn()
    assert not leader.gang_cache.unfinished
    assert [leader.gang_cache.states[Key("test", name)].place_in_line for name in names] == list(range(1, 301))


def test_a_gang_of_too_many_shapes_is_refused_without_a_plan(world):
    world.add_nodes(1)
    world.add(pod_group("a", 1), *(pod(f"a-{n}", "a", cpu=f"{n + 1}m") for n in range(MAX_SHAPES + 1)))
    assert world.plan() == {}
    assert "2001 different sets of requests, constraints and claims, and the most is 2000" in world.record("a").message


class Fussy(Plugin):
    """Takes only the pods with the label ok."""

    def filter(self, snapshot, pod, state):
        yield Limit(snapshot.nodes.everywhere() & ("ok" in pod.labels), "are not for it")


class FussyWithHints(Fussy):
    def wakes_on(self, gang):
        return ClusterEvent.NONE

    def signature(self, gang, snapshot):
        return "ok" in gang.members[0].labels


class FussyWithBrokenHints(Fussy):
    def wakes_on(self, gang):
        raise KeyError("no")

    def signature(self, gang, snapshot):
        return ["can't be hashed"]


class FussyFromBuiltIn(NodeAffinity):
    pre_filter, filter = Fussy.pre_filter, Fussy.filter


@pytest.mark.parametrize("plugin", [Fussy, FussyWithHints, FussyWithBrokenHints, FussyFromBuiltIn])
def test_a_filters_refusal_of_one_gang_is_not_applied_to_one_that_it_tells_apart(world, plugin):
    world.configure({"name": "Mine", "weight": 0}, extra=[("Mine", plugin)])
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 1, gpu=8), *gang("b", 1, gpu=8, labels={"ok": "yes"}))
    assert [name for name, placement in world.plan().items() if placement.assigned] == ["b"]


@pytest.mark.parametrize(("plugin", "is_woken"), [(Fussy, True), (FussyWithHints, False), (FussyWithBrokenHints, True)])
@pytest.mark.parametrize(
    "change", [pod("more", cpu=1, nodeName="n2"), *gang("new", 1, gpu=99)[:1]], ids=["pod", "gang"]
)
def test_without_hints_that_work_a_filter_is_asked_again_after_any_change(world, plugin, is_woken, change):
    world.configure({"name": "Mine", "weight": 0}, extra=[("Mine", plugin)])
    world.add_nodes(1, gpu=8)
    world.add_nodes(1)
    world.add(pod("busy", gpu=8, nodeName="n1"), pod("new-0", "new", gpu=99))
    for name in ("head", "next"):
        world.add(*gang(name, 1, gpu=8, labels={"ok": "yes"}))
    leader = Leader(world).settle()
    world.add(change)
    assert ("next" in leader.turn()) == is_woken


class NotBeforeNoon(Policy):
    def refusal(self, gang, context):
        return Cause(reason="TooEarly", message="it is morning") if context.now.hour < 12 else None

    def retry_at(self, gang, now):
        return now.replace(hour=12, minute=0, second=0)


def test_a_policy_is_asked_again_at_the_time_that_it_names(world):
    settings = Config.model_validate({"scheduling": {"admission": ["Mine"]}}).scheduling
    world.rules = replace(world.rules, policies=build_policies(settings, [("Mine", NotBeforeNoon)]))
    world.now = world.now.replace(hour=11, minute=59)
    world.add_nodes(1)
    world.add(*gang("a", 1))
    leader = Leader(world).settle()
    world.wait(59)
    assert leader.turn() == set()
    world.wait(1)
    assert leader.turn() == {"a"}
    assert leader.placement("a").assigned


def test_the_end_of_a_pod_that_repels_a_gang_from_other_nodes_wakes_it(world):
    world.schedule(drain=False)
    world.add_nodes(1, gpu=8, labels={"zone": "a"})
    world.add_nodes(1, labels={"zone": "a"})
    world.add(pod("loner", nodeName="n2", affinity=apart("zone", {"app": "x"})))
    world.add(*gang("a", 1, gpu=8, labels={"app": "x"}))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.delete("Pod", "loner")
    leader.turn()
    assert leader.placement("a").assigned


def test_all_has_every_kind_of_event_and_nothing_else():
    assert ClusterEvent.ALL.value == sum(each.value for each in ClusterEvent)


def test_huge_gangs_are_refreshed_one_at_a_time_and_their_stand_ins_are_made_once(world):
    world.add_nodes(1)
    for name in "abc":
        world.add(*gang(name, 1, group={"expected": [{"count": 8000, "requests": {}}]}))
    leader = Leader(world).settle()
    first = leader.gang_cache.states[Key("test", "a")].assessment.expectation.absent[-1]
    world.change("PodGroup", "a", status={"message": "newer words"})
    world.add(pod("more", cpu=1, nodeName="n1"))

    batches = []
    for _ in range(7):
        batches.append(len(leader.turn()))
        world.wait(0.6)
    assert batches == [0, 1, 0, 1, 0, 1, 0]
    assert leader.gang_cache.states[Key("test", "a")].assessment.expectation.absent[-1] is first


class UntilNoon(Policy):
    def gang_key(self, gang, context):
        return 0

    def protects(self, pods, holder, context):
        return context.now.replace(hour=12, minute=0, second=0)


def test_a_policy_of_order_is_asked_again_and_a_protection_that_has_ended_protects_nothing(world):
    def use(**lists):
        settings = Config.model_validate({"scheduling": lists}).scheduling
        world.rules = replace(world.rules, policies=build_policies(settings, [("Mine", UntilNoon)]))

    use(gangOrder=["Mine"])
    leader = crowded(world)
    world.wait(10)
    assert "next" in leader.turn()

    use(victims=["Mine"])
    world.add_nodes(1, labels={"pool": "own"})
    world.run("low", 1, cpu=64, nodeSelector={"pool": "own"})
    world.add(*gang("high", 1, cpu=64, nodeSelector={"pool": "own"}, priority=9))
    assert victims_of(world.plan()["high"]) is None
    world.wait(12 * 3600)
    assert victims_of(world.plan()["high"]) == ["low"]


def test_a_disruption_budget_that_goes_wakes_the_gang_that_it_kept_from_preempting(world):
    world.schedule(drain=False)
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.change("Pod", "low-0", status={"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    status = {"observedGeneration": 1, "disruptionsAllowed": 0}
    world.add({"kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": {"selector": {}}, "status": status})
    world.add(*gang("high", 1, gpu=8, priority=9))
    leader = Leader(world).settle()
    assert not leader.placement("high").assigned
    world.delete("PodDisruptionBudget", "keep")
    assert victims_of(leader.settle().placement("high")) == ["low"]


def test_a_storage_class_that_comes_wakes_the_gang_whose_claim_needs_it(world):
    world.add_nodes(1)
    world.add(claim("data", "slow"), *gang("a", 1, volumes=mounting("data")))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.add(storage_class("slow", "slow.example.com"))
    assert leader.settle().placement("a").assigned


def test_a_label_on_its_namespace_wakes_a_gang_that_its_queue_refused(world):
    world.add_nodes(1)
    world.add({"kind": "Namespace", "metadata": {"name": "test"}})
    world.add(queue("default", namespaceSelector={"matchLabels": {"team": "a"}}), *gang("a", 1))
    leader = Leader(world).settle()
    assert not leader.placement("a").assigned
    world.change("Namespace", "test", metadata={"labels": {"team": "a"}})
    assert leader.settle().placement("a").assigned


def test_users_change_places_when_one_of_them_gives_up_room_that_helps_nobody(world, monkeypatch):
    def of(user, objects):
        return [each | {"metadata": each["metadata"] | {"namespace": user}} for each in objects]

    monkeypatch.setattr(Retries, "outdate_messages", lambda *_: None)  # in a long backlog that round takes minutes
    world.schedule(drain=False)
    world.add_nodes(1, gpu=8)
    world.add(
        pod("busy", gpu=8, nodeName="n1"), *of("ann", gang("earlier", 1, cpu=1)), *of("bob", gang("bobs", 1, cpu=2))
    )
    leader = Leader(world).settle()
    world.add(*of("ann", gang("a", 1, gpu=8)), *of("bob", gang("b", 1, gpu=8)))

    def places():
        for _ in range(4):
            leader.turn()
            world.wait(0.5)
        return [leader.gang_cache.states[key].place_in_line for key in (Key("ann", "a"), Key("bob", "b"))]

    assert places() == [1, 2]
    world.delete("PodGroup", "bobs")
    assert places() == [2, 1]


def test_once_plans_are_forgotten_every_waiting_gang_has_a_turn(world):
    leader = crowded(world).settle()
    leader.gang_cache.forget_plans(world.now)
    assert leader.turn() == {"head", "next", "huge"}


def test_a_users_gangs_keep_their_order_though_one_of_theirs_started_in_between(world):
    world.add_nodes(1, gpu=8)
    world.add(pod("busy", gpu=8, nodeName="n1"), *gang("older", 1, gpu=8))
    world.schedule(drain=False)
    world.record("older")
    world.wait(5)
    world.run("small", 1, cpu=1)
    world.add(*gang("younger", 1, gpu=8))
    world.delete("Pod", "busy")
    assert [name for name, placement in world.plan().items() if placement.assigned] == ["older"]
