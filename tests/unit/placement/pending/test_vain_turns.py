"""One loan, deleted queue or launcher must not give every gang of the backlog a turn, or a search."""

import pytest

from abreast.placement.actions.victim_search import VictimSearch
from abreast.placement.hints import ClusterEvent
from abreast.placement.pending import retries
from tests.builders import GPU, flavor, gang, pod, queue
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.world import Leader

pytestmark = pytest.mark.usefixtures("any_length")


@pytest.fixture(autouse=True)
def without_rounds(monkeypatch):
    monkeypatch.setattr(retries.Retries, "outdate_messages", lambda *_: None)


def after_a_change_of_turns(leader):
    """The gangs that the next plan gives a turn."""
    come_to_rest(leader)
    leader.world.cache.note(ClusterEvent.TURN)
    return leader.turn()


def add_large_gangs(world, **options):
    for number in range(5):
        world.add(*gang(f"large{number}", 2, gpu=8, cpu=number + 1, **options))
        world.wait(1)


def test_the_use_of_a_resource_quota_calls_for_no_search_while_it_keeps_no_gang_waiting(world):
    world.add_nodes(2, gpu=8)
    world.add(pod("plain", gpu=8, nodeName="n1"), {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {}})
    add_large_gangs(world)
    come_to_rest(leader := Leader(world))
    before = leader.gang_cache.backlog.generation
    world.change("ResourceQuota", "team", status={"hard": {"pods": "99"}, "used": {"pods": "11"}})
    leader.turn()
    assert leader.gang_cache.backlog.generation == before


@pytest.fixture
def with_loan(world):
    """A plain pod has one node of two. A gang waits for both and has lent the other, and others have come ahead."""
    world.add_nodes(2, gpu=8)
    world.add(pod("plain", gpu=8, nodeName="n1"), queue("first", priority=1), *gang("lender", 2, gpu=8))
    leader = Leader(world).settle()
    add_job(world, "borrower", 1, gpu=8)
    assert leader.settle().placement("borrower").lenders
    run_as_planned(leader, "borrower")
    world.schedule(drain=False)
    add_large_gangs(world, group={"queue": "first"})
    return Leader(world)


def test_a_loan_gives_no_turn_to_gangs_for_which_its_room_is_too_little(with_loan):
    assert after_a_change_of_turns(with_loan) == {"lender"}


def test_a_gang_ahead_of_the_lender_takes_the_loan_once_a_plain_pod_frees_the_rest(world, with_loan):
    come_to_rest(with_loan)
    world.delete("Pod", "plain")
    with_loan.gang_cache.plan(world.now, is_urgent=True)
    assert starts(with_loan) == {"large0": ["borrower"]}


@pytest.fixture
def with_deleted_queue(world):
    world.schedule(drain=False)
    world.add_nodes(2, gpu=8)
    world.add(pod("plain", gpu=8, nodeName="n1"), queue("gone"), queue("other"))
    world.run("stray", 1, gpu=8, cpu=1, group={"queue": "gone"})
    world.delete("Queue", "gone")
    add_large_gangs(world)
    return Leader(world)


def test_a_deleted_queue_gives_no_turn_to_gangs_for_which_its_room_is_too_little(with_deleted_queue):
    assert after_a_change_of_turns(with_deleted_queue) == set()


def test_its_room_is_reclaimed_once_a_plain_pod_frees_the_rest(world, with_deleted_queue):
    come_to_rest(with_deleted_queue)
    world.delete("Pod", "plain")
    with_deleted_queue.gang_cache.plan(world.now, is_urgent=True)
    assert starts(with_deleted_queue) == {"large0": ["stray"]}


def test_undrained_nodes_give_no_turn_to_gangs_that_could_use_them_only_for_a_launcher_or_not_at_all(world):
    world.add_nodes(1, gpu=8, labels={"model": "a"})
    world.add_nodes(1, gpu=8)
    world.add(flavor("a"), pod("plain", gpu=8, nodeName="n1"))
    for number in range(5):
        add_job(world, f"g{number}", 1, gpu=8, cpu=number + 1, launcher={"cpu": 1}, group={"flavors": ["a"]})
        world.wait(1)
    assert after_a_change_of_turns(Leader(world)) == {"g0"}


@pytest.mark.parametrize(("size", "searched", "victims"), [(1, ["b"], ["low"]), (2, [], None)])
def test_victims_are_sought_only_in_a_flavor_where_they_have_enough_room(world, monkeypatch, size, searched, victims):
    for model in "ab":
        world.add(flavor(model))
        world.add_nodes(2, gpu=8, labels={"model": model})
    world.add(*(pod(node, gpu=8, nodeName=node) for node in ("n1", "n2", "n3")))
    world.run("low", 1, gpu=8)
    flavors, search = [], VictimSearch._search
    monkeypatch.setattr(
        VictimSearch, "_search", lambda self, units: flavors.append(self._gang.shapes[0].flavor) or search(self, units)
    )
    world.add(*gang("high", size, gpu=8, priority=5))
    (leader := Leader(world)).turn()
    assert (flavors, starts(leader).get("high")) == (searched, victims)


def test_a_gang_is_woken_that_needs_both_a_loan_to_its_own_queue_and_a_reclaim(world):
    world.add_nodes(3, gpu=8)
    world.add(queue("ours", priority=1, deserved={GPU: 24}), queue("other", deserved={GPU: 0}), queue("late"))
    world.add(pod("plain", gpu=8, nodeName="n1"))
    world.run("over", 1, gpu=8, group={"queue": "other"})
    world.add(*gang("lender", 3, gpu=8, group={"queue": "late"}))
    leader = Leader(world).settle()
    add_job(world, "borrower", 1, gpu=8, group={"queue": "ours"})
    world.change("Queue", "late", spec={"priority": 2})
    assert leader.settle().placement("borrower").lenders
    run_as_planned(leader, "borrower")
    world.change("Queue", "late", spec={"priority": 0})
    world.schedule(drain=False)
    world.add(*gang("large", 3, gpu=8, group={"queue": "ours"}))
    come_to_rest(leader := Leader(world))
    assert not starts(leader)

    world.delete("Pod", "plain")
    come_to_rest(leader)
    world.wait(2)
    come_to_rest(leader)

    assert starts(leader) == {"large": ["borrower", "over"]}


def test_a_sweep_ends_though_gangs_change_all_the_time_and_many_hope_in_vain_for_drained_room(world):
    world.add_nodes(2, gpu=8)
    world.add(pod("plain", gpu=8, nodeName="n1"), *gang("large", 2, gpu=8, priority=5, preemptionPolicy="Never"))
    for number in range(20):
        add_job(world, f"g{number}", 1, gpu=8, cpu=f"{number + 1}m")
    come_to_rest(leader := Leader(world, effort=4))
    had_turn = set()
    for _ in range(10):
        world.cache.note(ClusterEvent.TURN)
        had_turn |= leader.turn()
    assert len(had_turn) == 21


def test_a_gang_reclaims_once_the_end_of_a_plain_pod_has_raised_its_queues_share(world):
    world.schedule(drain=False)
    world.add_nodes(2, gpu=8)
    world.add(queue("ours", deserved={GPU: 16}), queue("other", deserved={GPU: 0}), pod("plain", gpu=8, nodeName="n1"))
    world.run("over", 1, gpu=8, group={"queue": "other"})
    world.add(*gang("large", 2, gpu=8, group={"queue": "ours"}))
    come_to_rest(leader := Leader(world))
    world.delete("Pod", "plain")
    come_to_rest(leader)
    world.wait(2)
    come_to_rest(leader)
    assert starts(leader) == {"large": ["over"]}
