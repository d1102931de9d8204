"""Queues that go by time, their limits, and estimated starts, through the whole control loop."""

import asyncio
import contextlib

import pytest

from abreast import clock
from abreast.control.controllers import estimates
from abreast.control.scheduler.starts import Starts
from abreast.placement.timeline import forecast
from tests.builders import GROUP, QUEUE, gang, job, pod, queue, template
from tests.e2e.api import eventually
from tests.timed import disruptions, running, seconds_until, slow_to_stop, submit

pytestmark = pytest.mark.both_ways


def earlier_run(cluster, seconds):
    done = running(cluster, "earlier")
    cluster.wait(seconds)
    done.finish()
    done.wait_until("Succeeded")
    cluster.delete("PodGroup", "earlier")
    cluster.delete("Job", "earlier")
    cluster.wait(3)


@pytest.fixture
def one_node(cluster):
    cluster.add_nodes(1, gpu=8)


@pytest.mark.usefixtures("one_node")
class TestShortestFirst:
    def test_a_short_limit_goes_first_until_another_has_run_out_of_patience(self, cluster):
        cluster.own(queue("default", ordering="ShortestFirst", patienceSeconds=100))
        blocker, long = running(cluster, "blocker"), submit(cluster, "long")
        cluster.wait(10)
        short = submit(cluster, "short", group={"maxRuntimeSeconds": 60})
        short.wait_until("Waiting", "number 1")
        long.wait_until("Waiting", "number 2")

        long.wait_until("Waiting", "number 1", seconds=95)
        blocker.finish()
        long.wait_until("Running")

    def test_guesses_survive_a_fail_over_and_the_deletion_of_the_earlier_gang(self, cluster, operator):
        cluster.own(queue("default", ordering="ShortestFirst"))
        earlier_run(cluster, 20)
        operator.start()
        blocker = running(cluster, "blocker")
        cluster.create({"kind": "Namespace", "metadata": {"name": "new"}})
        body = job("theirs", 1, template(gpu=8), activeDeadlineSeconds=600)
        cluster.create(body | {"metadata": {"name": "theirs", "namespace": "new", "labels": {QUEUE: "default"}}})
        cluster.wait(2)
        ours = submit(cluster, "ours")
        ours.wait_until("Waiting", "number 1")

        blocker.finish()
        ours.wait_until("Running")


@pytest.mark.usefixtures("one_node")
class TestTimeSlices:
    def test_two_gangs_take_turns_across_a_fail_over(self, cluster, operator):
        cluster.own(queue("default", timeSliceSeconds=100))
        a, b = running(cluster, "a"), submit(cluster, "b")
        cluster.wait(95)
        assert a.nodes == ["n1"]
        assert b.status["estimate"]["waitsFor"] == "the end of the time slice of the gang test/a"
        b.wait_until("Running", seconds=10)
        assert a.status["stops"][0]["message"] == "preempted for the gang test/b at the end of a time slice"

        operator.start()
        cluster.wait(95)
        assert b.nodes == ["n1"]
        a.wait_until("Running", seconds=15)

    @pytest.mark.heavy
    def test_a_single_pod_waits_eight_slices_at_most_even_across_a_fail_over(self, cluster, operator):
        cluster.own(queue("default", timeSliceSeconds=10))
        single = running(cluster, "single")
        for name in "abc":
            submit(cluster, name, 2, gpu=4)
        eventually(lambda: single.status["stops"])
        cluster.wait(40)
        operator.start()
        cluster.wait(35)
        assert single.nodes == []
        single.wait_until("Running", seconds=20)

    def test_a_gang_does_not_yield_to_one_that_has_had_more(self, cluster):
        cluster.own(queue("default", timeSliceSeconds=100))
        a = running(cluster, "a")
        cluster.wait(300)
        b = running(cluster, "b")
        cluster.wait(290)
        assert b.nodes == ["n1"]
        a.wait_until("Running", seconds=20)

    @pytest.mark.parametrize(("spec", "size"), [({"preemptible": False}, 1), ({}, 2)])
    def test_nothing_is_stopped_that_may_not_be_or_that_would_start_nothing(self, cluster, spec, size):
        cluster.own(queue("default", timeSliceSeconds=10))
        a, _ = running(cluster, "a", group=spec), submit(cluster, "b", size)
        cluster.wait(60)
        assert (a.nodes, "stops" in a.status) == (["n1"], False)

    @pytest.mark.heavy
    def test_only_the_last_five_stops_are_kept(self, cluster):
        cluster.own(queue("default", timeSliceSeconds=10))
        a, _ = running(cluster, "a"), submit(cluster, "b")
        cluster.wait(200)
        assert (len(a.status["stops"]), seconds_until(a.status["stops"][-1]["at"]) > -30) == (5, True)


@pytest.mark.usefixtures("one_node")
class TestQueueLimits:
    @pytest.mark.parametrize(
        ("parent", "child", "spec", "seconds"),
        [
            ({"gangDefaults": {"maxRuntimeSeconds": 50}}, {}, {}, 50),
            ({"gangDefaults": {"maxRuntimeSeconds": 50}}, {"gangDefaults": {"maxRuntimeSeconds": 70}}, {}, 70),
            ({"gangDefaults": {"maxRuntimeSeconds": 50}}, {"gangDefaults": {"revocable": True}}, {}, 50),
            ({"gangDefaults": {"maxRuntimeSeconds": 50}}, {}, {"maxRuntimeSeconds": 90}, 90),
            ({"maxRuntimeSeconds": 40}, {"maxRuntimeSeconds": 80}, {}, 40),
            ({"maxRuntimeSeconds": 40}, {"gangDefaults": {"maxRuntimeSeconds": 70}}, {}, 40),
        ],
    )
    def test_the_limit_is_inherited_shown_and_enforced(self, cluster, parent, child, spec, seconds):
        cluster.own(queue("lab", **parent))
        cluster.own(queue("q", parent="lab", **child))
        a = running(cluster, "a", group={"queue": "q"} | spec)
        assert a.status["message"] == "1 of 1 members are bound"
        assert seconds_until(a.status["endsBy"]) == pytest.approx(seconds, abs=2)
        assert "endsBy" not in a.wait_until("Failed", f"maxRuntimeSeconds of {seconds}", seconds=seconds + 5)

    @pytest.mark.parametrize(
        "asks", [{"group": {"maxRuntimeSeconds": 61}}, {"job_spec": {"activeDeadlineSeconds": 61}}]
    )
    def test_a_gang_that_asks_for_more_waits_until_the_queue_allows_it(self, cluster, asks):
        cluster.own(queue("default", maxRuntimeSeconds=60))
        a = submit(cluster, "a", **asks)
        a.wait_until("Waiting", "and the queue default allows 60")
        cluster.patch("Queue", "default", {"spec": {"maxRuntimeSeconds": 100}})
        a.wait_until("Running")

    def test_a_new_limit_leaves_running_gangs_alone(self, cluster):
        a = running(cluster, "a")
        cluster.own(queue("default", maxRuntimeSeconds=10, gangDefaults={"maxRuntimeSeconds": 5}))
        cluster.wait(60)
        assert (a.status["phase"], "endsBy" in a.status) == ("Running", False)

    def test_a_value_in_the_annotation_beats_a_default_even_if_it_is_the_usual_one(self, cluster):
        cluster.own(queue("default", gangDefaults={"maxRuntimeSeconds": 50}))
        meta = {"name": "a", "labels": {QUEUE: "default"}, "annotations": {"abreast.dev/spec": "maxRuntimeSeconds: 0"}}
        cluster.create(job("a", 1, template(gpu=8)) | {"metadata": meta})
        assert "endsBy" not in cluster.gang("job-a").wait_until("Running")

    def test_an_extension_moves_the_end(self, cluster):
        a = running(cluster, "a", group={"maxRuntimeSeconds": 50})
        cluster.patch("PodGroup", "a/status", {"status": {"attempt": {"extendedBySeconds": 100}}})
        cluster.wait(140)
        assert seconds_until(a.status["endsBy"]) == pytest.approx(10, abs=2)
        a.wait_until("Failed")

    @pytest.mark.parametrize("bare", [False, True])
    def test_a_victim_is_told_why_and_has_the_queues_grace_at_most(self, cluster, bare):
        cluster.own(queue("default", maxGraceSeconds=10))
        slow = slow_to_stop(3600)
        low = cluster.submit(gang("low", 1, gpu=8, **slow)) if bare else submit(cluster, "low", **slow)
        low.wait_until("Running")
        high, began = submit(cluster, "high", priorityClassName=cluster.priority_class(10)), clock.now()
        told = eventually(lambda: disruptions(cluster))
        assert told == [("Preempted", "its gang is being stopped: preempted for the gang test/high")]
        high.wait_until("Running")
        assert 10 <= (clock.now() - began).total_seconds() < 12


def estimate_of(gang):
    status = eventually(lambda: gang.status["estimatedStart"] and gang.status)
    return seconds_until(status["estimatedStart"]), *status["estimate"].values()


def near(seconds):
    return pytest.approx(seconds, abs=5)


@pytest.mark.usefixtures("one_node")
class TestEstimates:
    def test_limits_add_up_down_the_line_and_end_at_a_gang_with_none(self, cluster):
        running(cluster, "a", group={"maxRuntimeSeconds": 600})
        b = submit(cluster, "b", job_spec={"activeDeadlineSeconds": 300})
        cluster.wait(1)
        c = submit(cluster, "c")
        cluster.wait(1)
        d = submit(cluster, "d")
        cluster.wait(3)
        assert estimate_of(b) == (near(595), "Limits", "the end of the gang test/a")
        assert estimate_of(c) == (near(895), "Limits", "the end of the gang test/b")
        assert "estimatedStart" not in d.status

    def test_a_gang_with_a_limit_is_expected_to_end_halfway_between_its_guess_and_that(self, cluster):
        first = running(cluster, "first")
        cluster.wait(100)
        first.finish()
        running(cluster, "a", group={"maxRuntimeSeconds": 900})
        assert estimate_of(submit(cluster, "b"))[:2] == (near(500), "Guesses")

    def test_a_guess_is_doubled_once_it_has_been_outrun_and_is_gone_at_the_start(self, cluster):
        earlier_run(cluster, 100)
        a, b = running(cluster, "a"), submit(cluster, "b")
        assert estimate_of(b)[:2] == (near(100), "Guesses")
        cluster.wait(110)
        assert estimate_of(b)[0] == near(88)
        a.finish()
        assert not b.wait_until("Running").keys() & {"estimatedStart", "estimate"}

    def test_the_status_is_rewritten_only_for_a_move_of_a_tenth_and_not_by_a_new_leader(self, cluster, operator):
        a, b = running(cluster, "a", group={"maxRuntimeSeconds": 1000}), submit(cluster, "b")
        estimate_of(b)
        before = b.status
        a.edit(maxRuntimeSeconds=930)
        cluster.wait(5)
        operator.start()
        cluster.wait(5)
        assert b.status == before
        a.edit(maxRuntimeSeconds=850)
        eventually(lambda: estimate_of(b)[0] == near(835))

    def test_it_names_no_gang_that_has_gone_though_its_time_stays(self, cluster):
        running(cluster, "a", group={"maxRuntimeSeconds": 1000})
        brief, c = submit(cluster, "brief", group={"maxRuntimeSeconds": 10}), submit(cluster, "c")
        eventually(lambda: "brief" in c.status["estimate"]["waitsFor"])
        brief.edit(suspend=True)
        eventually(lambda: c.status["estimate"]["waitsFor"].endswith("/a"))

    def test_it_is_withdrawn_when_estimates_are_turned_off(self, cluster, operator):
        _, b = running(cluster, "a", group={"maxRuntimeSeconds": 1000}), submit(cluster, "b")
        estimate_of(b)
        operator.start({"scheduling": {"estimateStarts": False}})
        eventually(lambda: "estimatedStart" not in b.status)


@pytest.mark.usefixtures("one_node")
class TestEstimatesOfALongLine:
    @pytest.fixture
    def line(self, cluster, monkeypatch):
        """Two gangs wait, and a forecast takes 20 seconds."""

        async def slowly(work, _, pauses):
            self.forecasts.append(answer := work())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(20):
                    async for is_paused in pauses:
                        self.pauses.append((is_paused, clock.monotonic()))
            return answer

        self.forecasts, self.pauses = [], []
        monkeypatch.setattr(estimates, "in_fork", slowly)
        monkeypatch.setattr(forecast, "SHORT_BACKLOG", 0)
        cluster.own(queue("own"))
        running(cluster, "a", group={"maxRuntimeSeconds": 1000, "queue": "own"})
        b, c = (submit(cluster, name, group={"maxRuntimeSeconds": 5000, "queue": "own"}) for name in "bc")
        cluster.wait(25)
        assert estimate_of(c)[0] == near(5975)
        return b, c

    @pytest.mark.gates_only
    def test_a_forecast_pauses_while_a_gang_starts_but_for_half_of_the_time_at_most(self, cluster, scheduler, line):
        before = len(self.forecasts)
        cluster.add_nodes(1)
        eventually(lambda: len(self.forecasts) > before, seconds=30)
        assert self.pauses == []
        with scheduler.frozen():
            small = cluster.submit(gang("small", 1, cpu=1))
            cluster.wait(7)
        small.wait_until("Running")
        cluster.wait(5)
        states, times = zip(*self.pauses, strict=True)
        assert states == (True, False, True, False)
        assert times[2] - times[1] == pytest.approx(times[1] - times[0], abs=0.01)

    def test_the_rest_after_a_forecast_leaves_out_its_pauses(self, cluster, line, monkeypatch):
        monkeypatch.setattr(Starts, "is_any_under_way", True)
        before = len(self.forecasts)
        cluster.add_nodes(1)
        eventually(lambda: len(self.forecasts) > before, seconds=30)
        cluster.create(pod("plain", cpu=1, nodeName="n2"))
        cluster.wait(20 + 9 * 10 + 10)
        assert len(self.forecasts) == before + 2

    def test_they_are_renewed_early_after_many_gangs_have_gone(self, cluster, line):
        b, c = line
        b.edit(suspend=True)
        cluster.wait(45)
        assert estimate_of(c)[0] == near(930)

    @pytest.mark.parametrize(
        ("change", "forecasts"),
        [
            (lambda cluster: cluster.patch("Queue", "own", {"spec": {"perUser": {"maxRunning": 5}}}), 1),
            (lambda cluster: cluster.add_nodes(1), 1),
            (lambda cluster: cluster.create(pod("plain")), 0),
        ],
        ids=["queue", "node", "pod"],
    )
    def test_they_are_renewed_early_after_a_change_of_the_queues_or_nodes_alone(self, cluster, line, change, forecasts):
        before = len(self.forecasts)
        change(cluster)
        cluster.wait(25)
        assert len(self.forecasts) - before == forecasts

    def test_one_that_a_forecast_leaves_out_is_withdrawn_before_the_rest(self, cluster, line):
        b, c = line
        cluster.wait(150)
        b.edit(maxRuntimeSeconds=0)
        eventually(lambda: "estimatedStart" not in c.status, seconds=60)

    def test_one_is_withdrawn_at_once_if_the_gang_can_no_longer_start(self, cluster, line):
        _, c = line
        cluster.patch("Queue", "own", {"spec": {"state": "Closed"}})
        assert "estimatedStart" not in c.wait_until("Waiting", "is closed", seconds=3)


def test_there_is_no_estimate_behind_a_gang_that_can_not_be_stopped_at_its_limit(cluster):
    cluster.add_nodes(1, gpu=8)
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {GROUP: "stuck"}}}
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "stuck"}, "spec": spec})
    running(cluster, "stuck", group={"maxRuntimeSeconds": 20})
    behind = submit(cluster, "behind")
    eventually(lambda: behind.status["estimatedStart"])
    eventually(lambda: "estimatedStart" not in behind.status, seconds=120)
