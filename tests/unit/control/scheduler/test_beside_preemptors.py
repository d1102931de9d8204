"""Gangs start beside a preemptor that waits for its victims, and cost it nothing."""

import asyncio
from datetime import datetime, timedelta
from random import Random

import pytest

from abreast import clock
from tests.builders import GPU, gang, pod, queue
from tests.settings import examples
from tests.sick import stops_of
from tests.timed import running, slow_to_stop, submit
from tests.unit.control.scheduler.watcher import at_most_events
from tests.unit.control.workloads import queued
from tests.virtual.client import is_hold, is_release

pytestmark = pytest.mark.both_ways


def add_victims(cluster, slow_seconds):
    """They fill one node, and the quick one is evicted first."""
    cluster.add_nodes(1, gpu=8, cpu=16)
    running(cluster, "slow", gpu=4, **slow_to_stop(slow_seconds))
    running(cluster, "quick", gpu=4, **slow_to_stop(10))


def statuses_from_now(cluster, name):
    seen = []

    def note(event):
        if event["object"]["metadata"]["name"] == name:
            seen.append(event["object"]["status"])

    cluster.api.watchers["podgroups.abreast.dev"].append(note)
    return seen


@pytest.mark.parametrize("priorities", [(1, 1), (2, 1), (1, 2)])
@pytest.mark.parametrize("submit_one", [submit, queued.submit], ids=["with pods", "suspended"])
def test_a_preemptor_does_not_wait_for_a_later_one_s_victim_on_its_node(cluster, priorities, submit_one):
    add_victims(cluster, 600)
    classes = {value: {"priorityClassName": cluster.priority_class(value)} for value in set(priorities)}
    first = submit_one(cluster, "first", 1, gpu=4, **classes[priorities[0]])
    cluster.wait(2)
    second = submit_one(cluster, "second", 1, gpu=4, cpu=10, **classes[priorities[1]])

    with at_most_events(cluster, "pods", 100):
        first.wait_until("Running", seconds=10)
        cluster.wait(5)

    cluster.create(pod("plain", cpu=10))
    cluster.wait(5)
    assert (second.nodes, cluster.node_of("plain")) == ([], None)
    second.wait_until("Running", seconds=600)
    assert stops_of(first) == []


@pytest.mark.parametrize("wanted", [{"cpu": 10}, {"gpu": 4}], ids=["what its victim lacks", "its victim's room"])
def test_it_keeps_its_hold_while_a_plain_pod_waits_for(cluster, operator, wanted):
    add_victims(cluster, 9)
    high = {"priorityClassName": cluster.priority_class(1)}
    first = submit(cluster, "first", gpu=4, **high)
    cluster.wait(2)
    second = submit(cluster, "second", gpu=4, cpu=10, **high)
    cluster.wait(2)
    seen = statuses_from_now(cluster, "second")
    cluster.create(pod("plain", **wanted))
    operator.client.before.append(lambda request: asyncio.sleep(1.5 * is_release(request) + 0.2 * is_hold(request)))

    for each in (first, second):
        each.wait_until("Running")

    assert all(each.get("reservation") for each in seen)


def test_a_gang_that_needs_other_resources_leaves_its_holds_alone(cluster, operator):
    cluster.add_nodes(1, gpu=8, cpu=16)
    running(cluster, "victim", gpu=4, **slow_to_stop(60))
    submit(cluster, "preemptor", priorityClassName=cluster.priority_class(1))
    cluster.wait(5)
    before = len(operator.client.writes)

    cluster.submit(gang("small", 1, cpu=1)).wait_until("Running", seconds=1)

    assert [each.name for each in operator.client.writes[before:] if "preemptor" in each.name] == []


def test_the_room_of_a_victim_s_next_run_is_not_taken_to_be_leaving(cluster, operator):
    cluster.add_nodes(8, gpu=8)
    cluster.own(queue("default", capability={GPU: 32}))
    stays = running(cluster, "stays", group={"preemptible": False})
    quick = running(cluster, "quick", **slow_to_stop(5))
    running(cluster, "slow", 2, **slow_to_stop(300))
    preemptor = submit(cluster, "preemptor", 3, priorityClassName=cluster.priority_class(1))
    cluster.wait(60)
    submit(cluster, "late", group={"preemptible": False})
    cluster.wait(2)
    operator.client.before.append(lambda request: is_release(request) and asyncio.sleep(2))

    stays.finish()

    preemptor.wait_until("Running", seconds=300)
    assert stops_of(quick) == ["Preempted"]


@pytest.mark.parametrize("seed", range(examples(2)))
def test_each_of_a_stream_of_preemptors_starts_once_its_own_victim_has_gone(cluster, seed):
    random, due = Random(seed), {}
    cluster.add_nodes(2, gpu=4)
    cluster.own(queue("default", capability={GPU: random.choice([6, 8, 16])}))
    graces = {f"victim{number}": random.choice([5, 20, 60]) for number in range(8)}
    for name, seconds in graces.items():
        submit(cluster, name, gpu=1, **slow_to_stop(seconds))
    high = cluster.priority_class(1)
    cluster.wait(5)
    for number in range(5):
        preemptor = random.choice([submit, queued.submit])(cluster, f"high{number}", 1, gpu=1, priorityClassName=high)
        cluster.wait(1)
        (victim,) = preemptor.status["preemption"]["victims"]
        due[preemptor] = clock.now() + timedelta(seconds=graces[victim["name"]] + 3)
        cluster.wait(random.choice([0, 2, 10]))
    cluster.wait(70)

    started = {each.name: datetime.fromisoformat(each.status["attempt"]["runningSince"]) for each in due}
    assert [each.name for each, moment in due.items() if started[each.name] > moment] == []
