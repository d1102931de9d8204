"""Usage, budgets and fair shares over time."""

import asyncio
import json
import logging
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY

from abreast import clock, metrics
from abreast.api.usage import stored_day
from abreast.kube.errors import StaleError
from tests.builders import GPU, flavor, gang, job_gang, pod, pod_group, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of
from tests.timed import running, seconds_until, submit
from tests.unit.world import START


def stored(cluster):
    """By day and account: the GPU-seconds that ran and that were held."""
    days = filter(None, map(stored_day, cluster.list("ConfigMap", namespace="abreast-system")))
    uses = ((day.day, *each) for day in days for each in day.read().uses.items())
    return {(day, *key[:4]): (use.ran, use.held) for day, key, use in uses if key.resource == GPU}


def about(*seconds):
    return pytest.approx(seconds, abs=16)


@pytest.fixture
def leap(monkeypatch):
    """Moves the calendar on, with no seconds to live through."""

    def move(**length):
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + timedelta(**length))

    return move


@pytest.mark.both_ways
def test_usage_is_kept_by_queue_user_namespace_and_flavor_and_in_the_gang(cluster, caplog):
    caplog.set_level(logging.INFO)
    cluster.add_nodes(2, gpu=8, labels={"model": "h100"})
    cluster.own(flavor("h100"))
    cluster.api.user, counter = "ann", metrics.RAN_HOURS.labels("default", "h100", GPU)._value
    before, a = counter.get(), running(cluster, "a", 2)
    cluster.wait(450)
    a.finish()
    cluster.wait(20)

    assert stored(cluster) == {(START.date(), "default", "ann", "test", "h100"): about(7200, 0)}
    assert a.status["usage"]["hours"] == {GPU: pytest.approx(2, abs=0.01)}
    assert counter.get() - before == pytest.approx(2, abs=0.01)
    (line,) = (json.loads(each.message) for each in caplog.records if each.name == "abreast.gangs")
    assert (line["name"], line["user"], line["phase"], line["hours"]) == (
        "a",
        "ann",
        "Succeeded",
        a.status["usage"]["hours"],
    )


def test_room_that_is_kept_for_a_lost_member_is_held(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")
    cluster.delete("Pod", "a-1", gracePeriodSeconds=0)
    cluster.wait(100)
    cluster.delete("PodGroup", "a")
    cluster.delete("Pod", "a-0", gracePeriodSeconds=0)
    cluster.wait(20)
    assert list(stored(cluster).values()) == [about(800, 800)]


@pytest.mark.parametrize("seconds", [3, 12, 200])
def test_restarts_and_an_outage_lose_nothing_and_count_nothing_twice(cluster, operator, seconds):
    cluster.add_nodes(1, gpu=8)
    running(cluster, "first").finish()
    cluster.wait(20)
    a = running(cluster, "a")
    for _ in range(3):
        cluster.wait(seconds)
        operator.start()
    operator.stop()
    cluster.wait(50)
    operator.start()
    cluster.wait(1)
    a.finish()
    cluster.wait(20)
    assert list(stored(cluster).values()) == [about(8 * (3 * seconds + 51), 0)]


def test_a_leader_that_crashes_behind_a_stalled_watch_has_stored_no_time_of_ended_pods(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    operator.stop()
    others = list(cluster.api.watchers["pods"])
    operator.start()
    running(cluster, "a")
    cluster.wait(100)
    cluster.api.watchers["pods"][:] = others
    cluster.end_pod(cluster.list("Pod")[0]["metadata"]["name"])
    cluster.wait(4000)  # usage is stored once an hour while nothing changes
    operator.start()
    cluster.wait(20)
    ((ran, _),) = stored(cluster).values()
    assert 8 * 100 <= ran < 8 * 115  # the pod has no end time, so it counts until it is seen


def test_a_gang_that_vanishes_in_an_outage_counts_until_shortly_before_that(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    running(cluster, "a")
    cluster.wait(1000)
    operator.stop()
    for kind in ("Job", "PodGroup"):
        cluster.delete(kind, "a")
    cluster.wait(500)
    operator.start()
    cluster.wait(20)
    ((ran, _),) = stored(cluster).values()
    assert 8 * 940 < ran < 8 * 1001


def test_a_run_is_cut_at_midnight_and_old_days_are_deleted(cluster, leap):
    cluster.add_nodes(1, gpu=1)
    a = running(cluster, "a", gpu=1)
    leap(days=2)
    cluster.wait(5)
    a.finish()
    cluster.wait(20)
    by_day = [ran for ran, _ in stored(cluster).values()]
    assert (by_day[1], sum(by_day)) == about(86_400, 2 * 86_400 + 5)

    leap(days=89)
    cluster.wait(20)
    assert [key[0] for key in stored(cluster)] == [START.date() + timedelta(days=2)]


def test_nobody_is_charged_for_a_node_that_is_not_there_nor_a_queue_for_a_stranger(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("theirs", namespaceSelector={"matchLabels": {"team": "other"}}))
    cluster.submit(gang("ghost", 1, gpu=10**6, nodeName="nowhere"))
    cluster.submit(gang("sly", 1, gpu=8, nodeName="n2", group={"queue": "theirs"}))
    running(cluster, "a")
    cluster.delete("PodGroup", "a")
    cluster.create(pod_group("a", 1, queue="theirs"))
    cluster.wait(100)
    cluster.operator.start()
    cluster.wait(2)
    assert {key[1]: use for key, use in stored(cluster).items()} == {
        "default": about(816, 0),
        "(others)": about(816, 0),
    }


def test_a_gang_that_ends_while_no_operator_runs_is_charged_until_its_end(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    pod_group, workload = job_gang("a", 1, gpu=8)
    workload["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "90"]
    a = cluster.submit([pod_group, workload])
    cluster.wait(20)
    operator.stop()
    cluster.wait(1000)
    operator.start()
    cluster.wait(20)
    assert list(stored(cluster).values()) == [about(720, 0)]
    assert (a.status["usage"]["hours"], a.status["attempt"]["ranSeconds"]) == ({GPU: pytest.approx(0.2, abs=0.01)}, 90)


def test_a_pod_that_vanishes_while_pods_are_not_watched_counts_for_half_of_that_time(cluster, operator, monkeypatch):
    cluster.add_nodes(1, gpu=8)
    watch, is_broken = operator.client.watch, False

    async def breaking(resource, *arguments):
        async for event in watch(resource, *arguments):
            if is_broken and resource.plural == "pods":
                await asyncio.sleep(200)
                raise StaleError(410, "too old")
            yield event

    monkeypatch.setattr(operator.client, "watch", breaking)
    operator.start()
    cluster.submit(gang("a", 1, gpu=8)).wait_until("Running")
    cluster.wait(100)
    cluster.create(pod("last-seen"))
    cluster.wait(0.5)
    is_broken = True
    cluster.delete("Pod", "a-0")
    cluster.wait(199)
    is_broken = False
    cluster.wait(30)
    assert [ran for ran, _ in stored(cluster).values()] == about(8 * (100 + 200 / 2))


def test_a_helper_that_ended_early_does_not_date_the_end_of_its_pod(cluster):
    cluster.add_nodes(1, gpu=8)
    (name,) = running(cluster, "a").names
    helper = {"name": "helper", "state": {"terminated": {"exitCode": 0, "finishedAt": clock.now().isoformat()}}}
    cluster.wait(100)
    cluster.patch("Job", "a", {"spec": {"completions": 0}})
    cluster.patch(
        "Pod", f"{name}/status", {"status": {"phase": "Failed", "containerStatuses": [helper, {"name": "main"}]}}
    )
    cluster.wait(20)
    assert [ran for ran, _ in stored(cluster).values()] == about(800)


def test_a_damaged_day_stops_nothing(cluster, operator):
    meta = {"name": f"abreast-usage-{START.date()}", "namespace": "abreast-system"}
    cluster.create({"kind": "ConfigMap", "metadata": meta, "data": {"through": START.isoformat(), "usage.json": "[1"}})
    operator.start()
    cluster.add_nodes(1, gpu=8)
    running(cluster, "a")
    cluster.wait(20)
    assert len(stored(cluster)) == 1


class TestBudgets:
    @pytest.fixture
    def spent(self, cluster):
        """The parent's one GPU-hour, by a gang that still runs."""

        def spend(**budget):
            cluster.add_nodes(2, gpu=8)
            cluster.own(queue("lab", budget={"period": "Week", "hours": {GPU: 1}} | budget))
            cluster.own(queue("team", parent="lab", weight=100))
            first = running(cluster, "first", group={"queue": "team"})
            cluster.wait(400)
            assert cluster.events("Queue", "lab", namespace="default") == {}
            cluster.wait(10)
            assert "has used 0.9" in cluster.events("Queue", "lab", namespace="default")["BudgetNearlySpent"]["message"]
            cluster.wait(45)
            return first

        return spend

    def test_a_spent_one_stops_nothing_and_starts_nothing_until_it_renews(self, cluster, operator, spent, leap):
        first = spent()
        operator.start()
        a = submit(cluster, "a", group={"queue": "team"})
        a.wait_until("Waiting", f"of its 1 {GPU} hours for this week, and its budget renews on 2026-01-05 at 00:00 UTC")
        running(cluster, "no-gpu", gpu=None, group={"queue": "team"})
        lab = cluster.get("Queue", "lab")
        assert condition_of(lab, "WithinBudget")["reason"] == "BudgetSpent"
        assert eventually(lambda: a.status["estimatedStart"]) == lab["status"]["budget"]["renewsAt"]
        assert first.nodes

        first.finish()
        cluster.wait(1)
        leap(seconds=seconds_until(a.status["estimatedStart"]) - 10)
        cluster.wait(5)
        assert a.nodes == []
        a.wait_until("Running", seconds=10)

    def test_further_use_of_a_spent_one_calls_for_no_plans(self, cluster, spent):
        spent()
        submit(cluster, "a", group={"queue": "team"}).wait_until("Waiting", "budget renews")
        cluster.wait(10)
        before = REGISTRY.get_sample_value("abreast_planned_gangs_total")
        cluster.wait(60)
        assert REGISTRY.get_sample_value("abreast_planned_gangs_total") == before

    def test_a_running_gang_cannot_grow_by_what_is_spent(self, cluster, spent):
        spent()
        a = cluster.submit(gang("a", 1, group={"queue": "team"}))
        a.wait_until("Running")
        cluster.create(pod("a-1", "a", gpu=8))
        a.wait_until("Running", "1 more waits")

    def test_raising_it_starts_the_gangs(self, cluster, spent):
        spent()
        a = submit(cluster, "a", group={"queue": "team"})
        a.wait_until("Waiting", "budget renews")
        cluster.patch("Queue", "lab", {"spec": {"budget": {"hours": {GPU: 2}}}})
        a.wait_until("Running", seconds=2)

    def test_under_borrow_a_gang_gets_idle_room_and_gives_it_back(self, cluster, spent):
        first = spent(whenSpent="Borrow")
        cluster.patch("Queue", "lab", {"spec": {"deserved": {GPU: 16}}})
        submit(cluster, "firm", group={"queue": "team", "preemptible": False}).wait_until("Waiting", "only preemptible")
        a = running(cluster, "a", group={"queue": "team"})
        running(cluster, "other")
        a.wait_until("Waiting", "so it takes only idle room")
        second = submit(cluster, "second")
        cluster.wait(10)
        assert (len(first.nodes), a.holds) == (1, [])
        first.finish()
        second.wait_until("Running")


@pytest.mark.heavy
def test_queues_of_equal_weight_get_equal_hours_though_one_has_longer_gangs(cluster, operator):
    config = {"scheduling": {"usageHalfLifeSeconds": 3600, "estimateStarts": False}}
    operator.start(config)
    cluster.add_nodes(2, gpu=8)
    for name, seconds, number in (("long", 100, 4), ("short", 10, 32)):
        cluster.own(queue(name))
        for index in range(number):
            group, workload = job_gang(f"{name}-{index}", 2, gpu=8, group={"queue": name})
            workload["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", str(seconds)]
            cluster.submit([group, workload])
    cluster.wait(300)
    operator.start(config)
    cluster.wait(330)
    long, short = (ran for _, (ran, _) in sorted(stored(cluster).items()))
    assert long == pytest.approx(short, rel=0.1)
