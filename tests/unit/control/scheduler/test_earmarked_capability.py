"""A large gang keeps the capability that it has earmarked. Short gangs use it meanwhile, and don't delay it."""

from datetime import datetime
from random import Random

import pytest

from abreast import clock
from tests.builders import GPU, queue
from tests.settings import examples
from tests.sick import stops_of
from tests.timed import running, slow_to_stop, submit
from tests.unit.placement.pending.streams import limited

pytestmark = pytest.mark.usefixtures("any_length")


def terms(queue, seconds=0, **more):
    return {"group": {"queue": queue} | ({"maxRuntimeSeconds": seconds} if seconds else {})} | slow_to_stop(1) | more


@pytest.fixture
def department(cluster):
    cluster.add_nodes(8, gpu=8)
    cluster.own(limited("p", capability=32))
    for name in "abc":
        cluster.own(limited(name, "p", reclaimable=name != "a"))


@pytest.mark.usefixtures("department")
@pytest.mark.parametrize("queue", ["a", "b"])
def test_only_a_gang_that_ends_in_time_backfills(cluster, queue):
    running(cluster, "first", **terms("a", 300))
    running(cluster, "second", **terms("a", 600))
    large = submit(cluster, "large", 3, **terms("a"))
    cluster.wait(5)
    late, endless = submit(cluster, "late", **terms(queue, 400)), submit(cluster, "endless", **terms(queue))
    brief = running(cluster, "brief", **terms(queue, 200))
    assert brief.status["attempt"]["backfilled"]
    cluster.wait(290)
    assert (late.nodes, endless.nodes) == ([], [])
    cluster.wait(10)
    large.wait_until("Running")


@pytest.mark.usefixtures("department")
def test_a_gang_that_is_being_stopped_counts_as_gone_whatever_its_limit(cluster):
    running(cluster, "first", 2, **terms("a", 5000) | slow_to_stop(30))
    large = submit(cluster, "large", 3, **terms("a"))
    cluster.wait(5)
    cluster.patch("PodGroup", "first", {"spec": {"suspend": True}})
    cluster.wait(1)
    submit(cluster, "small", 2, **terms("a", 1000))
    cluster.wait(35)
    large.wait_until("Running")


@pytest.mark.usefixtures("department")
def test_no_sibling_gets_the_earmarked_room_by_evicting_a_gang_that_backfills(cluster):
    running(cluster, "first", **terms("a", 300))
    large = submit(cluster, "large", 4, **terms("a"))
    cluster.wait(5)
    brief = running(cluster, "brief", **terms("b", 200))
    submit(cluster, "urgent", **terms("b", priorityClassName=cluster.priority_class(1)))
    cluster.wait(100)
    assert not stops_of(brief)
    cluster.wait(205)
    large.wait_until("Running")


@pytest.mark.usefixtures("department")
def test_a_preemptor_does_not_switch_to_a_gang_that_backfills(cluster):
    running(cluster, "first", **terms("a", 300))
    running(cluster, "old", **terms("b", priorityClassName=cluster.priority_class(1)))
    large = submit(cluster, "large", 3, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    brief = running(cluster, "brief", **terms("b", 200))
    submit(cluster, "urgent", **terms("b", priorityClassName=cluster.priority_class(2)))
    cluster.wait(320)
    assert "Preempted" not in stops_of(brief)
    assert "Running" in large.events


@pytest.mark.usefixtures("department")
def test_a_gang_that_backfills_does_not_open_its_queue_to_reclaim(cluster):
    cluster.patch("Queue", "b", {"spec": {"deserved": {GPU: 8}}})
    running(cluster, "first", **terms("a", 300))
    old = running(cluster, "old", **terms("b", 400))
    large = submit(cluster, "large", 4, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    running(cluster, "brief", **terms("b", 200))
    submit(cluster, "endless", **terms("c"))
    cluster.wait(420)
    assert "Preempted" not in stops_of(old)
    assert "Running" in large.events


@pytest.mark.usefixtures("department")
def test_a_gang_that_needs_none_of_the_earmarked_resource_may_preempt_one_that_backfills(cluster):
    cluster.own(queue("d", parent="p", capability={"cpu": 4}))
    running(cluster, "first", **terms("a", 3000))
    submit(cluster, "large", 4, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    running(cluster, "brief", cpu=4, **terms("d", 2000))
    running(cluster, "urgent", gpu=0, cpu=4, **terms("d", priorityClassName=cluster.priority_class(1)))


@pytest.mark.usefixtures("department")
def test_one_victim_lets_only_one_preemptor_past_the_earmark(cluster):
    urgent = {"priorityClassName": cluster.priority_class(1)}
    running(cluster, "low", **terms("b", 300))
    large = submit(cluster, "large", 4, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    running(cluster, "urgent", **terms("b", 400, **urgent))
    for number in range(2):
        submit(cluster, f"endless{number}", **terms("b", **urgent))
        cluster.wait(5)
    cluster.wait(450)
    assert "Running" in large.events


@pytest.mark.usefixtures("department")
def test_a_preemptor_keeps_its_room_while_a_later_one_chooses_a_larger_victim_than_it_needs(cluster, scheduler):
    urgent = {"priorityClassName": cluster.priority_class(1)}
    cluster.patch("Queue", "c", {"spec": {"reclaimable": False}})
    for name, size in zip("abc", (1, 1, 2), strict=True):
        running(cluster, f"old-{name}", size, **terms(name))
    submit(cluster, "large", 4, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    with scheduler.frozen():  # no victim is recorded before the canary's answer
        first = submit(cluster, "first", **terms("b", **urgent))
        cluster.wait(1)
        submit(cluster, "second", **terms("c", **urgent))
        for _ in range(4):
            cluster.add_nodes(1, gpu=8)
            cluster.wait(1)
            assert "old-b" in first.status["message"]


@pytest.mark.usefixtures("department")
def test_gangs_backfill_one_after_another_while_there_is_time(cluster):
    running(cluster, "first", 3, **terms("a", 500))
    large = submit(cluster, "large", 4, **terms("a", preemptionPolicy="Never"))
    cluster.wait(5)
    briefs = [submit(cluster, f"brief{number}", **terms("b", 100)) for number in range(6)]
    cluster.wait(510)
    assert sum("Running" in each.events for each in briefs) == 4
    assert "Running" in large.events


@pytest.mark.usefixtures("department")
@pytest.mark.parametrize("change", [{"suspend": True}, {"queue": "nowhere"}, {"queue": "default"}])
def test_the_status_forgets_an_earmark_that_has_ended(cluster, change):
    running(cluster, "first", 2, **terms("a"))
    large = submit(cluster, "large", 3, **terms("a"))
    cluster.wait(5)
    assert large.status["earmarks"]
    cluster.patch("PodGroup", "large", {"spec": change})
    cluster.wait(20)
    assert "earmarks" not in large.status


def check(cluster, seed):
    random = Random(seed)
    cluster.operator.start({"scheduling": {"estimateStarts": False}})  # they would be most of the work
    urgent = [{}, {}, {"priorityClassName": cluster.priority_class(1)}]
    for number in range(3):
        running(cluster, f"first{number}", gpu=random.choice([4, 8]), **terms("a", random.randint(100, 400)))
    due = max(datetime.fromisoformat(each["status"]["endsBy"]) for each in cluster.list("PodGroup"))
    large = submit(cluster, "large", random.choice([3, 4]), **terms("a", preemptionPolicy="Never"))
    cluster.wait(2)
    for number in range(20):
        queue = random.choice("abbc")
        options = terms(queue, random.choice([0, 20, 60, 150, 500]), **random.choice(urgent) if queue != "a" else {})
        submit(cluster, f"small{number}", gpu=random.choice([2, 4, 8]), **options)
        cluster.wait(random.choice([0, 5, 20]))
    cluster.wait(max((due - clock.now()).total_seconds(), 0) + 10)
    assert "Running" in large.events


@pytest.mark.usefixtures("department")
@pytest.mark.parametrize("seed", range(examples(3)))
def test_it_starts_when_the_gangs_that_it_found_have_ended(cluster, seed):
    check(cluster, seed)


@pytest.mark.long
@pytest.mark.usefixtures("department")
@pytest.mark.parametrize("seed", range(3, 30))
def test_the_same_with_many_seeds(cluster, seed):
    check(cluster, seed)


@pytest.mark.usefixtures("department")
def test_a_new_leader_keeps_the_earmark(cluster, operator):
    first, large = running(cluster, "first", 2, **terms("a")), submit(cluster, "large", 3, **terms("a"))
    cluster.wait(5)
    small = submit(cluster, "small", 2, **terms("b"))
    cluster.wait(20)
    assert large.status["earmarks"] == [{"queue": "p", "resource": GPU}]
    operator.start()
    cluster.wait(20)
    small.wait_until("Waiting", "test/large is ahead of it")
    first.finish()
    large.wait_until("Running")
    assert "earmarks" not in large.status


def test_backfillers_have_until_the_gang_could_start_beside_a_sibling_s_unused_guarantee(cluster):
    cluster.add_nodes(5, gpu=8)
    for each in (limited("p", capability=32), limited("a", "p"), limited("b", "p", guarantee=8)):
        cluster.own(each)
    running(cluster, "long", **terms("a", 3600))
    submit(cluster, "large", 3, **terms("a"))
    for name in ("first", "second"):
        cluster.wait(5)
        assert running(cluster, name, **terms("a", 300)).status["attempt"]["backfilled"]


def test_a_preemptor_waits_for_its_victim_and_leaves_freed_room_to_a_higher_priority(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(limited("a", capability=16))
    low, high, top = ({"priorityClassName": cluster.priority_class(value)} for value in (1, 2, 3))
    ends = running(cluster, "ends", **terms("a"), **top)
    running(cluster, "victim", **terms("a") | slow_to_stop(60))
    preemptor = submit(cluster, "preemptor", **terms("a"), **low)
    cluster.wait(5)
    urgent = submit(cluster, "urgent", **terms("a"), **high)
    cluster.wait(5)

    ends.finish()

    urgent.wait_until("Running", seconds=10)
    preemptor.wait_until("Running", seconds=60)
    assert stops_of(preemptor) == []
