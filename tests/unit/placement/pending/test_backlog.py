"""A long backlog gives a turn only to the gangs that could act, and misses none of those."""

from itertools import islice
from random import Random

import pytest

from abreast.api.objects import Key
from abreast.gang.status import PlanResult, build_status
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending import retries
from abreast.placement.pending.prospects import Prospects
from abreast.placement.queues.line import Order, all_places, places
from tests.builders import GPU, apart, flavor, gang, near, pod, queue
from tests.settings import examples
from tests.unit.placement.pending.leading import QUEUES, come_to_rest, drains, starts
from tests.unit.world import Leader


@pytest.fixture
def crowded(world):
    """One node of GPUs is taken, and 150 gangs that are all different wait for it in three queues."""
    world.add_nodes(1, gpu=8, cpu=200, labels={"pool": "gpu"})
    world.add_nodes(1, labels={"pool": "cpu"})
    world.add(*map(queue, QUEUES), pod("busy", gpu=8, nodeName="n1"))
    for number in range(150):
        options = {"gpu": 8, "cpu": f"{number + 1}m", "nodeSelector": {"pool": "gpu"}}
        options |= {"affinity": apart("pool", {"app": f"g{number}"})} if number % 10 == 5 else {}
        world.add(*gang(f"g{number:03}", 1, group={"queue": QUEUES[number % 3]}, **options))
        world.wait(1)
    come_to_rest(leader := Leader(world, effort=20))
    return leader


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change("Node", "n1", metadata={"labels": {"checked": "yes"}}),
        lambda world: world.change("Node", "n1", status={"images": [{"names": ["a:1"], "sizeBytes": 1}]}),
    ],
    ids=["label", "image"],
)
def test_a_change_of_a_node_that_no_filter_reads_calls_for_no_plan(world, crowded, change):
    change(world)
    assert not world.cache.occupancy.has_changed


def test_changes_that_help_nobody_plan_only_the_gang_that_drains(world, crowded):
    world.add(pod("plain", cpu=1, nodeName="n1", affinity=apart("pool", {"app": "other"})))
    world.change("Node", "n2", spec={"unschedulable": True})
    assert crowded.turn() == {"g000"}
    world.delete("Pod", "plain")
    assert crowded.turn() == {"g000"}


def test_freed_room_plans_the_gang_that_takes_it_and_the_next_to_drain(world, crowded):
    world.delete("Pod", "busy")
    assert crowded.turn() == {"g000", "g001"}
    assert crowded.placement("g000").assigned
    assert crowded.placement("g001").draining


def test_a_label_by_which_gangs_select_nodes_wakes_them(world, crowded):
    world.add_nodes(1, gpu=8, labels={"pool": "other"})
    come_to_rest(crowded)
    world.change("Node", "n3", metadata={"labels": {"pool": "gpu"}})
    crowded.turn()
    assert list(starts(crowded)) == ["g000"]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change("Node", "n1", spec={"unschedulable": True}),
        lambda world: world.change("Node", "n1", metadata={"labels": {"pool": "other"}}),
        lambda world: world.delete("Node", "n1"),
    ],
    ids=["cordon", "label", "deletion"],
)
def test_gangs_that_the_nodes_can_no_longer_hold_cease_to_count_as_demand_in_ten_seconds(world, crowded, change):
    change(world)
    come_to_rest(crowded)
    world.wait(10)
    come_to_rest(crowded)
    assert {each.placement.no_fit.reason for each in crowded.gang_cache.states.values()} == {"NeverFits"}
    assert not crowded.gang_cache.inputs(world.now).other_demand


def test_a_new_gang_that_fits_waits_for_no_retry_of_the_others(world, crowded):
    world.change("Queue", "red", spec={"weight": 2})
    world.add(*gang("new", 1, cpu=1))
    crowded.turn()
    assert crowded.gang_cache.has_retries
    assert crowded.placement("new").assigned


def test_a_deadline_retries_none_of_the_gangs_that_lack_only_room(world, crowded):
    world.schedule(revocableZones=[{"name": "evening", "window": "20:00-22:00"}])  # looked at each half hour
    come_to_rest(crowded := Leader(world, effort=20))
    world.wait(1800)
    assert len(crowded.turn()) < 10
    assert not crowded.gang_cache.has_retries


def test_a_new_namespace_retries_no_gang_of_the_others(world, crowded):
    world.add({"kind": "Namespace", "metadata": {"name": "new"}})
    assert crowded.turn() == {"g000"}
    assert not crowded.gang_cache.has_retries


def test_a_gang_that_lacks_only_room_is_refused_once_its_namespace_has_other_labels(world, crowded):
    selector = {"matchExpressions": [{"key": "banned", "operator": "DoesNotExist"}]}
    world.change("Queue", "red", spec={"namespaceSelector": selector})
    come_to_rest(crowded)
    world.add({"kind": "Namespace", "metadata": {"name": "test", "labels": {"banned": "yes"}}})
    come_to_rest(crowded)
    assert crowded.placement("g147").no_fit.reason == "NamespaceNotAllowed"


def test_a_gang_that_an_event_may_have_helped_does_not_wait_for_those_that_a_queue_has_woken(world, crowded):
    world.add(*gang("near", 1, affinity=near("pool", {"app": "server"}), nodeSelector={"pool": "cpu"}))
    come_to_rest(crowded)
    world.change("Queue", "red", spec={"weight": 2})
    crowded.turn()
    world.add(pod("server", nodeName="n2", labels={"app": "server"}))
    crowded.turn()
    assert crowded.placement("near").assigned


def test_a_new_gang_takes_no_room_from_those_that_a_plan_had_no_effort_for(world, crowded):
    world.add_nodes(100, gpu=8, labels={"pool": "gpu"})
    world.add(*gang("new", 1, gpu=8, group={"queue": "blue"}))
    come_to_rest(crowded)
    assert sorted(starts(crowded)) == [f"g{number:03}" for number in range(100)]


def test_places_are_corrected_within_half_a_second_and_with_no_turn(world, crowded):
    def places():
        return [crowded.gang_cache.states[Key("test", name)].place_in_line for name in ("g004", "g148")]

    assert places() == [2, 50]
    world.delete("PodGroup", "g001")
    crowded.turn()
    world.wait(0.5)
    assert crowded.turn().isdisjoint({"g004", "g148"})
    assert places() == [1, 49]


@pytest.fixture
def with_new_victim(world, monkeypatch):
    """An urgent gang came while the room that it needs was reserved for another, which has now begun to run."""
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    monkeypatch.setattr(retries.Retries, "outdate_messages", lambda *_: None)
    world.schedule(drain=False)
    world.add_nodes(1, gpu=8)
    world.add(*gang("low", 1, gpu=8))
    come_to_rest(leader := Leader(world))
    for name in ("urgent", "younger"):
        world.add(*gang(name, 1, gpu=8, priority=5))
        world.wait(1)
    come_to_rest(leader)
    world.release("low-0", "n1")
    world.write_status("low", build_status(world.assess("low"), PlanResult(), world.now))
    return leader


def test_a_long_backlog_is_searched_for_new_victims_after_two_seconds(world, with_new_victim):
    assert "urgent" not in with_new_victim.turn()
    world.wait(2)
    with_new_victim.turn()
    assert starts(with_new_victim) == {"urgent": ["low"]}


def test_a_new_gang_does_not_get_a_new_victim_before_an_older_one(world, with_new_victim):
    with_new_victim.turn()
    world.wait(1)
    world.add(*gang("late", 1, gpu=8, priority=5))
    with_new_victim.turn()
    assert starts(with_new_victim) == {"urgent": ["low"]}


def test_a_retry_does_not_get_a_new_victim_before_an_older_gang(world, with_new_victim):
    with_new_victim.turn()
    with_new_victim.gang_cache._queue._retries.add([("any", [Key("test", "younger")])])
    with_new_victim.turn()
    assert starts(with_new_victim) == {"urgent": ["low"]}


def test_of_many_equal_queues_that_with_the_oldest_gang_goes_first_and_few_lines_are_sorted(world, monkeypatch):
    world.add_nodes(1, gpu=8, cpu=200)
    world.add(pod("busy", gpu=8, nodeName="n1"), *(queue(f"q{number}") for number in range(60)))
    world.schedule(drain=False)
    world.add(*gang("hopeless", 1, gpu=9, group={"queue": "q0"}))
    world.wait(1)
    for number in range(120):  # each queue's second gang is the first in its line
        options = {"group": {"queue": f"q{59 - number % 60}"}, "priority": number // 60}
        world.add(*gang(f"g{number:03}", 1, gpu=8, **options))
        world.wait(1)
    come_to_rest(leader := Leader(world))
    opened, take = [], Prospects.take
    monkeypatch.setattr(Prospects, "take", lambda self, name: opened.append(name) or take(self, name))
    world.delete("Pod", "busy")
    leader.turn()
    assert (list(starts(leader)), opened) == (["g060"], ["q0", "q59"])


def test_what_an_empty_cluster_offers_a_gang_with_anti_affinity_follows_its_spec_while_it_drains(world):
    world.add_nodes(1, gpu=8, labels={"zone": "a"})
    world.add_nodes(1, gpu=8, labels={"zone": "b"})
    world.add(pod("busy", gpu=8, nodeName="n1"))
    world.add(*gang("a", 3, minimum=2, gpu=1, affinity=apart("zone", {"app": "x"}), labels={"app": "x"}))
    leader = Leader(world).settle()
    assert leader.placement("a").draining
    world.change("PodGroup", "a", spec={"minMember": 3})
    leader.turn()
    assert leader.placement("a").no_fit.reason == "NeverFits"


def test_a_gang_that_reclaims_keeps_its_victim_while_that_will_do(world):
    world.add_nodes(2, gpu=8)
    world.add(queue("owed", deserved={GPU: 8}), queue("other", deserved={GPU: 0}))
    world.run("old", 1, gpu=8, group={"queue": "other"})
    world.run("young", 1, gpu=8, group={"queue": "other", "minRuntimeSeconds": 60})
    world.add(*gang("a", 1, gpu=8, group={"queue": "owed"}))
    leader = Leader(world).settle()
    assert starts(leader) == {"a": ["old"]}
    world.wait(60)
    assert starts(leader.settle()) == {"a": ["old"]}
    world.change("PodGroup", "old", spec={"minRuntimeSeconds": 3600})
    assert starts(leader.settle()) == {"a": ["young"]}


@pytest.mark.parametrize("seed", range(examples(20)))
def test_the_places_of_a_whole_queue_are_those_that_a_plan_gives(seed):
    random = Random(seed)
    turns = {user: (random.randint(0, 1), 0) for user in "abc"}
    orders = [Order((random.randint(0, 1),), random.choice("abc"), (n,), Key("", str(n))) for n in range(12)]
    one_by_one = {
        each.key: places({each.key: each}, sorted(set(orders) - {each}), turns.get)[each.key] for each in orders
    }
    assert dict(all_places(orders, turns.get)) == one_by_one


@pytest.fixture
def hopeful(world):
    """120 gangs wait for one node. Each might preempt, since gangs of a lower priority run, but only elsewhere."""
    world.add_nodes(1, gpu=8, cpu=200, labels={"pool": "gpu"})
    world.add_nodes(1, gpu=8, labels={"pool": "other"})
    world.add(pod("busy", gpu=8, nodeName="n1"), pod("brief", gpu=8, nodeName="n2"))
    world.run("low", 1, cpu=1, nodeSelector={"pool": "other"}, group={"maxRuntimeSeconds": 60})
    world.schedule(drain=False)
    for number in range(120):
        world.add(*gang(f"g{number:03}", 1, gpu=8, cpu=f"{number + 1}m", priority=5, nodeSelector={"pool": "gpu"}))
    world.add(*gang("late", 1, gpu=8, nodeSelector={"pool": "other"}))
    come_to_rest(leader := Leader(world, effort=20))
    return leader


def test_the_end_of_the_backlog_is_reached_though_every_plan_has_events_for_those_before_it(world, hopeful):
    world.delete("Pod", "brief")
    for _ in range(30):
        world.cache.note(ClusterEvent.TURN)
        hopeful.turn()
    assert list(starts(hopeful)) == ["late"]


def test_a_forecast_of_such_a_backlog_ends(world, hopeful):
    forecast = hopeful.gang_cache.forecast(world.now)
    assert forecast.is_long
    assert len(list(islice(forecast.steps(), 200))) < 200


@pytest.mark.parametrize(("has_rival", "alone"), [(False, {Key("test", "new")}), (True, set())])
def test_a_new_gang_is_planned_alone_only_if_no_other_waits_for_what_it_asks_for(world, crowded, has_rival, alone):
    world.add(pod("full", cpu=64, nodeName="n2"))
    world.add(*gang("ahead", 1, cpu=64, nodeSelector={"pool": "cpu"}) * has_rival)
    come_to_rest(crowded)
    world.add_nodes(1, labels={"pool": "cpu"})
    world.add(*gang("new", 1, cpu=1))
    crowded.gang_cache.assess(Key("test", "new"), world.now)
    assert crowded.gang_cache.plan_alone([Key("test", "new")], world.now) == alone


def test_the_surplus_of_a_running_gang_keeps_its_turn_in_a_plan_that_takes_no_retries(world, crowded):
    world.add_nodes(2, gpu=8, labels={"pool": "gpu"})
    world.add(pod("brief", gpu=8, nodeName="n4"))
    world.add(*gang("elastic", 2, minimum=1, gpu=8, priority=9, group={"queue": "red"}))
    world.change("Pod", "elastic-0", spec={"nodeName": "n3", "schedulingGates": None})
    world.write_status("elastic", build_status(world.assess("elastic"), PlanResult(), world.now))
    for name in ("green", "blue"):
        world.change("Queue", name, spec={"priority": -1})
    come_to_rest(crowded)
    world.delete("Pod", "brief")
    crowded.gang_cache.plan(world.now, is_urgent=True)
    assert list(starts(crowded)) == ["elastic"]


def test_a_label_that_called_for_no_plan_is_in_the_table_of_nodes(world, crowded):
    world.change("Node", "n2", metadata={"labels": {"rack": "a"}})
    assert world.cache.occupancy.table.domains("rack").tolist() == [0, 1]


@pytest.mark.parametrize("ordering", ["Fair", "StrictFIFO"])
@pytest.mark.parametrize(("size", "result"), [(1, "assigned"), (2, "draining")])
def test_a_higher_priority_passes_a_gang_that_drains_though_another_queue_is_first(world, ordering, size, result):
    world.add_nodes(2, gpu=8)
    world.add(queue("ours", ordering=ordering, reclaimable=False), queue("theirs"))
    world.run("long", 1, gpu=8, priority=9, group={"queue": "ours"})
    world.add(*gang("low", 2, gpu=8, group={"queue": "ours"}))
    leader = Leader(world).settle()
    world.add(*gang("other", 1, gpu=8, group={"queue": "theirs"}))
    assert leader.settle().placement("low").draining

    world.add(*gang("high", size, gpu=8, priority=5, group={"queue": "ours"}))
    leader.gang_cache._queue.activate_all()
    assert getattr(leader.settle().placement("high"), result)
    assert bool(leader.placement("low").draining) == (size == 1)
    assert not leader.placement("other").assigned
    places = [leader.gang_cache.states[Key("test", name)].place_in_line for name in ("high", "low")]
    assert places == ([None, 1] if size == 1 else [1, 2])


@pytest.mark.usefixtures("any_length")
def test_a_gang_of_the_backlog_passes_a_lower_priority_that_drains_once_it_may_drain_itself(world):
    world.add_nodes(2, gpu=8)
    world.add(queue("ours", reclaimable=False), queue("theirs"))
    world.run("long", 1, gpu=8, priority=9, group={"queue": "ours"})
    world.add(*gang("low", 2, gpu=8, group={"queue": "ours"}))
    leader = Leader(world).settle()
    world.add(*gang("other", 1, gpu=8, group={"queue": "theirs"}))
    world.add(*gang("high", 2, gpu=8, priority=5, nodeSelector={"pool": "a"}, group={"queue": "ours"}))
    come_to_rest(leader)
    assert leader.gang_cache.is_unschedulable(Key("test", "high"))
    for name in ("n1", "n2"):
        world.change("Node", name, metadata={"labels": {"pool": "a"}})
    leader.gang_cache.plan(world.now, is_urgent=True)
    assert leader.placement("high").draining


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("effort", [1, 20])
@pytest.mark.parametrize("is_new", [False, True], ids=["left out", "new"])
def test_under_strict_fifo_none_passes_a_gang_that_is_left_out_when_the_first_in_line_starts(world, effort, is_new):
    world.add_nodes(1, gpu=8)
    world.add(queue("default", ordering="StrictFIFO"), pod("plain", gpu=8, nodeName="n1"))
    small = [(f"small{number}", 1) for number in range(6)]
    for name, gpus in [("first", 2), ("large", 8), *small * (not is_new)]:
        world.add(*gang(name, 1, gpu=gpus))
        world.record(name)
        world.wait(1)
    come_to_rest(leader := Leader(world, effort=effort))
    world.delete("Pod", "plain")
    world.add(*(each for name, gpus in small * is_new for each in gang(name, 1, gpu=gpus)))
    for _ in range(12):
        leader.turn()
        assert starts(leader).keys() == {"first"}
    assert {key.name for key in drains(leader)} == {"large"}


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("terms", [{"capability": {GPU: 4}}, {"flavors": [{"name": "a", "capability": {GPU: 4}}]}])
def test_a_gang_behind_another_queues_earmark_does_not_stall_a_strict_queue_by_being_left_out(world, terms):
    world.add_nodes(1, gpu=8, labels={"model": "a"})
    world.add(flavor("a"), queue("p", **terms), queue("a", parent="p", priority=1))
    world.add(queue("strict", parent="p", ordering="StrictFIFO"))
    world.run("old", 1, gpu=1, group={"queue": "a"})
    world.add(*gang("big", 4, gpu=1, group={"queue": "a"}))
    for number in range(30):  # more than one plan has effort for
        world.add(*gang(f"behind{number}", 1, gpu=1, cpu=f"{number + 1}m", group={"queue": "strict"}))
    come_to_rest(leader := Leader(world, effort=4))
    assert leader.placement("behind0").no_fit.reason == "BehindInQueue"
    world.wait(1)
    world.add(*gang("cpu", 1, cpu=1, group={"queue": "strict"}))
    assert starts(leader.settle()).keys() == {"cpu"}
