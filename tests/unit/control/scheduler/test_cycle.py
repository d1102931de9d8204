"""The cycle notices each change and each deadline that concerns a gang."""

from itertools import pairwise

import pytest

from abreast import clock, metrics
from abreast.control.scheduler import cycle
from abreast.control.scheduler.gangs import GangCache
from abreast.placement.pending import retries
from abreast.placement.planner import Planner
from tests.builders import GPU, QUEUE, gang, job, job_gang, pod, queue, replicated, template
from tests.devices import claim_template, device_class, gpus, own, resource_slice
from tests.e2e.api import eventually


@pytest.mark.both_ways
def test_surplus_members_start_where_they_fit_and_later_one_by_one(cluster):
    a = cluster.submit(job_gang("a", 5, minimum=2, gpu=4))
    eventually(lambda: a.status.get("members", {}).get("present") == 5)

    cluster.add_nodes(1, gpu=12)
    a.wait_until("Running", "3 of 5 members are bound; 2 more wait: 1 node lacks nvidia.com/gpu")
    assert ["nodeName" in each["spec"] for each in a.pods] == [True, True, True, False, False]

    cluster.add_nodes(1, gpu=4)
    a.wait_until("Running", "4 of 5 members are bound; 1 more waits")


def test_a_small_last_wave_does_not_wait_for_peers(cluster):
    cluster.add_nodes(3, gpu=8)
    a = cluster.submit(job_gang("a", 3, gpu=8, job_spec={"completions": 4}))
    a.wait_until("Running")

    a.finish()
    a.wait_until("Running", "1 member is bound and 3 succeeded")
    a.finish()
    assert a.wait_until("Succeeded", "4 succeeded")["attempt"]["number"] == 1


def test_successes_count_after_their_bare_pods_are_deleted(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Running")

    cluster.end_pod("a-0")
    cluster.delete("Pod", "a-0")
    a.wait_until("Running", "1 member is bound and 1 succeeded")
    assert a.condition("Degraded")["status"] == "False"
    a.finish()
    a.wait_until("Succeeded", "2 succeeded")


def test_an_attempt_under_an_unknown_kind_of_owner_ends_soon_after_its_last_member(cluster):
    cluster.add_nodes(1)
    owner = cluster.create({"kind": "ConfigMap", "metadata": {"name": "trainer"}})["metadata"]
    reference = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "trainer",
        "uid": owner["uid"],
        "controller": True,
    }
    objects = gang("a", 2)
    for member in objects[1:]:
        member["metadata"]["ownerReferences"] = [reference]
    a = cluster.submit(objects)
    a.wait_until("Running")

    a.finish()
    a.wait_until("Succeeded")


def test_a_suspended_gang_neither_starts_nor_times_out(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 1, gpu=8, group={"suspend": True, "scheduleTimeoutSeconds": 2}))
    a.wait_until("Waiting", "suspended")
    cluster.wait(10)
    a.wait_until("Waiting", "suspended")
    a.assert_untouched(1)

    a.edit(suspend=False)
    a.wait_until("Running")


def test_a_job_that_its_user_suspends_frees_its_room_and_is_not_resumed(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit(job_gang("a", 2, gpu=8))
    a.wait_until("Running")
    b = cluster.submit(gang("b", 2, gpu=8))

    cluster.patch("Job", "a", {"spec": {"suspend": True}})
    b.wait_until("Running")
    a.wait_until("Pending", "its Job is suspended")
    assert cluster.get("Job", "a")["spec"]["suspend"]


def test_a_gang_times_out_at_its_deadline_with_no_other_event(cluster):
    a = cluster.submit(gang("a", 1, group={"scheduleTimeoutSeconds": 100}))
    cluster.wait(98)
    assert a.status["phase"] == "Waiting"
    a.wait_until("TimedOut", seconds=3)


@pytest.mark.both_ways
def test_a_waiting_gang_starts_at_once_when_a_plain_pod_ends(cluster, operator):
    operator.start({"scheduling": {"drain": False}})
    cluster.add_nodes(1, gpu=8)
    cluster.create(pod("plain", gpu=8, nodeName="n1"))
    a = cluster.submit(gang("a", 1, gpu=8))
    cluster.wait(10)
    cluster.end_pod("plain")
    a.wait_until("Running", seconds=0.2)


def test_a_victim_is_evicted_when_its_protection_ends_with_no_other_event(cluster):
    cluster.add_nodes(1, gpu=8)
    low = cluster.submit(job_gang("low", 1, gpu=8, group={"minRuntimeSeconds": 100}))
    low.wait_until("Running")
    high = cluster.submit(gang("high", 1, gpu=8, priorityClassName=cluster.priority_class(100)))
    cluster.wait(98)
    assert low.nodes == ["n1"]
    high.wait_until("Running", seconds=4)


def test_more_gangs_than_one_plan_takes_on_all_start_with_no_other_event(cluster, operator):
    operator.stop()
    for number in range(100):
        cluster.submit(gang(f"g{number}", 1, cpu=f"{100 + number}", schedulerName="abreast"))
    operator.start()
    cluster.wait(5)
    cluster.add_nodes(1, cpu=100_000)
    eventually(lambda: len(cluster.list("Pod", fieldSelector="spec.nodeName=n1")) == 100, seconds=1)


@pytest.fixture
def slow_down(monkeypatch):
    """Makes each call of a method of the cache of gangs take some of the operator's time. Returns the calls."""

    def slow_down(method, seconds):
        calls, real, monotonic = [], getattr(GangCache, method), clock.monotonic

        def slowly(self, *arguments, **options):
            calls.append((clock.now(), *arguments))
            return real(self, *arguments, **options)

        monkeypatch.setattr(GangCache, method, slowly)
        monkeypatch.setattr(clock, "monotonic", lambda: monotonic() + len(calls) * seconds)
        return calls

    return slow_down


def test_gangs_that_a_slow_turn_puts_off_start_with_no_other_event(cluster, slow_down):
    cluster.add_nodes(1)
    gangs = [cluster.submit(gang(name, 1, group={"queue": "late"})) for name in "abc"]
    cluster.wait(5)
    slow_down("assess", 1)
    cluster.own(queue("late", maxRuntimeSeconds=600))  # which has them all assessed in one turn
    for each in gangs:
        each.wait_until("Running", seconds=30)


def test_a_new_leader_takes_a_new_gang_before_the_running_ones_that_it_has_found(
    cluster, operator, slow_down, monkeypatch
):
    monkeypatch.setattr(cycle, "_GANGS_A_TURN", 2)
    cluster.add_nodes(1)
    for number in range(20):
        cluster.submit(gang(f"g{number}", 1, schedulerName="abreast"))
    cluster.wait(1)
    assessed = slow_down("assess", 0.1)
    operator.start()
    eventually(lambda: len(assessed) > 20)
    cluster.submit(gang("new", 1, schedulerName="abreast"))
    eventually(lambda: cluster.node_of("new-0"))
    assert sum(key.name != "new" for _, key, _ in assessed) < 30


def test_over_a_long_backlog_even_pressing_plans_leave_time_between_them(cluster, slow_down, monkeypatch):
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    cluster.add_nodes(1, gpu=8)
    cluster.submit(gang("huge", 1, gpu=9)).wait_until("Waiting", "fit")
    plans = slow_down("plan", 0.4)
    for number in range(50):
        cluster.submit(gang(f"g{number}", 1, gpu=9))
        cluster.wait(0.02)
    assert len(plans) > 2
    assert min((later[0] - earlier[0]).total_seconds() for earlier, later in pairwise(plans)) > 0.19


@pytest.mark.parametrize("change", [[pod("plain", nodeName="n1")], gang("new", 1, gpu=9)], ids=["pod", "gang"])
def test_a_plan_over_a_long_backlog_gives_way_to_a_start_for_a_moment_however_old_the_last_one_is(
    cluster, scheduler, slow_down, monkeypatch, change
):
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    cluster.add_nodes(1, gpu=8)
    plans = slow_down("plan", 0.2)
    cluster.submit(gang("huge", 1, gpu=9)).wait_until("Waiting", "fit")
    cluster.wait(30)
    with scheduler.frozen():
        cluster.submit(gang("starting", 1, cpu=1))
        before = len(plans)
        for each in change:
            cluster.create(each)
        cluster.wait(0.4)
        assert len(plans) == before
        cluster.wait(0.4)
        assert len(plans) > before


def test_over_a_long_backlog_the_plans_that_lift_a_hold_do_not_wait_for_the_gang_that_it_obstructs(
    cluster, monkeypatch
):
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    cluster.add_nodes(1, gpu=8)
    cluster.create(pod("busy", gpu=4, nodeName="n1"))
    cluster.submit(gang("huge", 1, gpu=9)).wait_until("Waiting", "fit")
    large = cluster.submit(gang("large", 1, gpu=8))
    eventually(lambda: large.holds)
    cluster.wait(30)
    cluster.submit(gang("small", 1, cpu=1))
    cluster.wait(0.3)
    assert cluster.node_of("small-0") == "n1"


def test_a_new_leader_plans_though_there_is_no_gang(cluster, operator):
    operator.stop()
    cluster.own(queue("default"))
    operator.start()
    eventually(lambda: cluster.get("Queue", "default").get("status"), seconds=2)


def test_an_unfinished_plan_is_followed_by_another_with_no_other_event(cluster, monkeypatch):
    plans, real = [], GangCache.plan

    def plan(self, *arguments, **options):
        plans.append(real(self, *arguments, **options))
        self.unfinished = len(plans) < 3
        return plans[-1]

    monkeypatch.setattr(GangCache, "plan", plan)
    cluster.add_nodes(1)
    cluster.wait(0.15)
    assert len(plans) == 3


def test_a_long_backlog_is_retried_batch_after_batch_with_no_other_event(cluster, monkeypatch):
    monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
    for number in range(20):
        cluster.submit(gang(f"g{number}", 1, cpu=f"{100 + number}"))
    cluster.wait(600)
    planned = metrics.PLANNED._value.get()
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "any"}, "spec": {"selector": {}}})
    cluster.wait(0.9)
    assert metrics.PLANNED._value.get() - planned == 20


def test_in_a_long_backlog_new_places_are_written_a_few_a_second_and_the_first_at_once(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    cluster.create(pod("busy", gpu=8, nodeName="n1"))
    gangs = [cluster.submit(gang(f"g{number:03}", 1, gpu=8)) for number in range(110)]
    cluster.wait(120)

    def corrected():
        return [each.status["placeInLine"] == place for place, each in enumerate(gangs[1:], 1)]

    cluster.delete("PodGroup", "g000")
    cluster.wait(1.5)
    assert all(corrected()[:3])
    cluster.wait(8.5)
    assert 15 < sum(corrected()) < 50
    cluster.wait(45)
    assert all(corrected())


def test_a_gang_is_reached_behind_many_whose_answer_stays_the_same(cluster):
    cluster.add_nodes(1)
    for number in range(40):
        cluster.submit(gang(f"g{number}", 1, cpu=f"{100 + number}"))
    cluster.wait(1)
    last = cluster.submit(gang("last", 1, nodeSelector={"ready": "yes"}))
    cluster.wait(30)
    cluster.patch("Node", "n1", {"metadata": {"labels": {"ready": "yes"}}})
    last.wait_until("Running", seconds=0.2)


def test_the_next_gang_holds_drained_nodes_at_once_though_its_message_has_just_changed(cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.create(pod("plain", gpu=4, nodeName="n1"))
    cluster.submit(gang("head", 1, gpu=8)).wait_until("Waiting")
    cluster.wait(1)
    second = cluster.submit(gang("second", 1, gpu=8))
    second.wait_until("Waiting")
    cluster.delete("Pod", "head-0")
    eventually(lambda: second.holds, seconds=0.1)


def test_a_gang_that_grows_past_its_queues_capability_is_stopped_with_no_other_event(cluster):
    cluster.add_nodes(1)
    cluster.own(queue("default", capability={"cpu": 2}))
    a = cluster.submit(job_gang("a", 1, cpu=1))
    a.wait_until("Running")
    cluster.wait(5)
    grown = {"op": "add", "path": "/spec/containers/0/resources", "value": {"requests": {"cpu": "3"}}}
    cluster.patch("Pod", a.names[0], [grown])
    a.wait_for_event("Resized")


def test_a_gang_is_stopped_at_once_though_it_changed_in_the_turn_that_revoked_its_node(cluster, operator):
    operator.start({"scheduling": {"revocableZones": [{"name": "night", "window": "05:00-06:00"}]}})
    cluster.add_nodes(1)
    a = cluster.submit(job_gang("a", 1, cpu=1, group={"revocable": True}))
    a.wait_until("Running")
    cluster.wait(5)
    cluster.patch("Node", "n1", {"metadata": {"labels": {"abreast.dev/revocable-zone": "night"}}})
    cluster.patch("Pod", a.names[0], {"metadata": {"labels": {"step": "1"}}})
    eventually(lambda: "Revoked" in a.events, seconds=1)


def test_a_waiting_gangs_message_follows_the_room_that_is_free(cluster):
    cluster.add_nodes(1, gpu=8)
    a = cluster.submit(gang("a", 1, gpu=9))
    a.wait_until("Waiting", "at most 8 free")
    cluster.wait(10)
    cluster.create(pod("plain", gpu=1, nodeName="n1"))
    a.wait_until("Waiting", "at most 7 free", seconds=2)


def test_a_new_leader_knows_every_gangs_room_before_it_gives_any_out(cluster, operator):
    cluster.add_nodes(1, gpu=100)
    cluster.own(queue("q", capability={GPU: 70}))
    for number in range(70):
        cluster.submit(gang(f"g{number}", 1, gpu=1, group={"queue": "q"}, schedulerName="abreast"))
    eventually(lambda: len(cluster.list("Pod", fieldSelector="spec.nodeName=n1")) == 70)
    operator.stop()
    for number in range(20):
        cluster.submit(gang(f"late-{number}", 1, gpu=1, group={"queue": "q"}))
    operator.start()
    cluster.wait(5)
    assert not [each for each in operator.client.writes if "late" in each.name and "RoomReserved" in str(each.body)]


def test_a_plan_that_fails_is_logged_and_made_again(cluster, monkeypatch, caplog):
    cluster.add_nodes(1)
    with monkeypatch.context() as patch:
        patch.setattr(Planner, "plan", lambda *_: 1 / 0)
        a = cluster.submit(gang("a", 1))
        cluster.wait(1)
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
    a.wait_until("Running", seconds=6)


def test_a_quiet_cluster_costs_no_write(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("default"))
    for name in "abc":
        cluster.submit(gang(name, 2, gpu=8))
    cluster.wait(20)  # by then the usage is stored
    operator.client.writes.clear()
    cluster.wait(700)
    assert operator.client.writes == []


@pytest.mark.heavy
def test_beside_a_long_backlog_gangs_start_drain_and_preempt_and_then_all_comes_to_rest(cluster):
    cluster.add_nodes(2, gpu=8)
    low = cluster.submit(job_gang("low", 2, gpu=8))
    low.wait_until("Running")
    backlog = [cluster.submit(gang(f"g{number:03}", 1, gpu=8, cpu=f"{number + 1}m")) for number in range(110)]
    backlog[-1].wait_until("Waiting", "room is kept for a gang that is ahead of it; number 110")
    eventually(lambda: cluster.get("Pod", "g000-0")["status"].get("nominatedNodeName"))

    cluster.submit(gang("small", 2, cpu=1)).wait_until("Running")
    urgent = cluster.submit(job_gang("urgent", 2, gpu=8, priorityClassName=cluster.priority_class(9)))
    urgent.wait_until("Running")

    cluster.wait(120)
    planned = metrics.PLANNED._value.get()
    cluster.wait(60)
    assert metrics.PLANNED._value.get() == planned


def test_room_for_an_expected_member_is_kept_though_another_gang_drains_its_node(cluster):
    cluster.add_nodes(2, gpu=8)
    expected = [{"role": "executor", "count": 2, "requests": {GPU: 8}}]
    a = cluster.submit(gang("a", 1, cpu=1, group={"expected": expected}))
    a.wait_until("Running", "2 more are expected")
    b = cluster.submit(gang("b", 1, gpu=8))
    cluster.create(pod("executor", "a", gpu=8, labels={"abreast.dev/role": "executor"}))
    eventually(lambda: cluster.node_of("executor"))
    cluster.wait(5)
    assert len(a.placeholders) == 1
    b.assert_gated(1)


def test_usage_that_shifts_the_shares_calls_for_a_plan_with_no_other_event(cluster, operator, slow_down):
    operator.start({"scheduling": {"usageHalfLifeSeconds": 60}})
    cluster.add_nodes(1, gpu=8)
    cluster.submit(gang("a", 1, gpu=8)).wait_until("Running")
    cluster.wait(30)
    plans = slow_down("plan", 0)
    cluster.wait(30)
    assert plans


def test_a_queued_job_starts_as_soon_as_the_template_of_its_claims_exists(cluster):
    cluster.add_nodes(1)
    cluster.own(device_class())
    cluster.own(resource_slice("n1", gpus(1)))
    workload = job("a", 1, template(resourceClaims=own("gpu")))
    workload["metadata"]["labels"] = {QUEUE: "default"}
    cluster.create(workload)
    cluster.wait(20)
    assert cluster.list("Pod") == []
    cluster.create(claim_template("gpu"))
    eventually(lambda: cluster.list("Pod"), seconds=2)


def test_a_gang_gets_the_room_that_was_kept_for_a_daemon_set_as_soon_as_that_is_deleted(cluster):
    cluster.create(replicated("DaemonSet", "agent", 1, template(cpu=2, labels={"app": "agent"})))
    cluster.add_nodes(1, cpu=4)
    a = cluster.submit(gang("a", 1, cpu=4))
    cluster.wait(10)
    a.assert_gated(1)
    cluster.delete("DaemonSet", "agent")
    a.wait_until("Running", seconds=1)
