"""Queues, preemption, and the end of starvation."""

import pytest

from tests.builders import GPU, GROUP, gang, job_gang, pod, pod_group, queue, replicated, template
from tests.e2e.api import eventually
from tests.timed import slow_to_stop

pytestmark = pytest.mark.both_ways


def queue_status(cluster, name):
    return cluster.get("Queue", name).get("status", {})


def test_a_stream_of_small_jobs_does_not_starve_a_big_gang(cluster):
    nodes = cluster.add_nodes(4, gpu=8)
    small = [cluster.run(gang(f"small-{n}", 1, gpu=8)) for n in range(2)]
    for number in range(2):
        cluster.create(pod(f"plain-{number}", gpu=8))
        eventually(lambda: cluster.node_of(f"plain-{number}"))  # noqa: B023
    a = cluster.submit(gang("a", 4, gpu=8))
    eventually(lambda: a.holds == nodes)

    endings = [small[0].finish, lambda: cluster.end_pod("plain-0"), small[1].finish, lambda: cluster.end_pod("plain-1")]
    for number, end in enumerate(endings):
        late = cluster.submit(gang(f"late-{number}", 1, gpu=8))
        cluster.create(pod(f"late-plain-{number}", gpu=8))
        eventually(lambda: cluster.refusal_of(f"late-plain-{number}"))  # noqa: B023
        late.wait_until(
            "Waiting", f"room is kept for {cluster.namespace}/a, which is ahead of it; number {number + 2} in"
        )
        end()

    a.wait_for_nodes(*nodes)


def test_a_head_that_never_fits_evicts_nothing_and_blocks_nobody(cluster):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("q1", deserved={GPU: 24}, ordering="StrictFIFO"))
    cluster.own(queue("q2"))
    borrower = cluster.run(job_gang("borrower", 1, gpu=8, group={"queue": "q2"}))
    four = cluster.submit(gang("four", 4, gpu=8, group={"queue": "q1"}))
    four.wait_until("Waiting", "it would not fit even if the cluster were idle")
    assert borrower.status["phase"] == "Running"

    three = cluster.run(gang("three", 3, gpu=8, group={"queue": "q1"}))
    assert f"{cluster.namespace}/three" in borrower.wait_for_event("Preempted")["message"]
    assert f"{cluster.namespace}/borrower" in three.wait_for_event("Preempting")["message"]
    four.assert_untouched(4)

    borrower.wait_until("Waiting")

    def has_settled():
        """A preemptor's placeholders count beside its bound members until they are deleted."""
        status = queue_status(cluster, "q1")
        assert status.get("counts", {}).items() >= {"running": 1, "waiting": 1}.items()
        assert (status["allocated"][GPU], status["deserved"][GPU], status["share"]) == ("24", "24", "1")
        return not three.placeholders

    eventually(has_settled)
    assert cluster.kubectl("get", "gangqueue", "q1", "--no-headers").split()[:6] == ["q1", "Open", "1", "1", "1", "1"]


def test_one_surplus_member_goes_and_its_job_loses_no_retry(cluster):
    cluster.add_nodes(1, cpu=11)
    low = cluster.submit(job_gang("low", 11, minimum=1, cpu=1, job_spec={"backoffLimit": 0}))
    eventually(lambda: len(low.nodes) == 11)
    before = set(low.names)

    high = cluster.run(gang("high", 1, cpu=1, priorityClassName=cluster.priority_class(100)))
    low.wait_until("Running", "10 of 11 members are bound")
    (evicted,) = before - set(low.names)
    assert evicted.startswith("low-10-")
    assert "high" in low.wait_for_event("Preempted")["message"]

    high.finish()
    eventually(lambda: len(low.nodes) == 11)
    assert cluster.failures_of("low") == 0


def test_a_whole_victim_goes_has_not_failed_and_runs_again(cluster):
    nodes = cluster.add_nodes(8, gpu=8)
    low = cluster.run(job_gang("low", 8, gpu=8, job_spec={"backoffLimit": 0}))
    since = low.status["attempt"]["startedAt"]

    high = cluster.run(gang("high", 1, gpu=8, priorityClassName=cluster.priority_class(100)))
    low.wait_until("Waiting", "7 of 8 members fit")
    low.assert_gated(8)

    high.finish()
    low.wait_for_nodes(*nodes)
    assert low.status["attempt"]["startedAt"] == since
    assert cluster.failures_of("low") == 0


@pytest.mark.slow
def test_freed_room_belongs_to_the_preemptor_across_a_restart(cluster, operator):
    nodes = cluster.add_nodes(2, gpu=8)
    slow = {"annotations": {"sandbox.abreast.dev/shutdown-seconds": "600"}, "terminationGracePeriodSeconds": 600}
    low = cluster.run(job_gang("low", 2, gpu=8, **slow))
    victims = low.names
    high = cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(100)))
    high.wait_until("Waiting", f"waiting for the gang {cluster.namespace}/low to go")
    eventually(lambda: not low.nodes)
    rival = cluster.submit(
        gang("rival", 1, gpu=8, priorityClassName=cluster.priority_class(200, preemptionPolicy="Never"))
    )
    cluster.create(pod("plain", gpu=1))
    assert (high.gated, high.holds) == (2, nodes)

    operator.stop()
    cluster.delete("Pod", victims[0], gracePeriodSeconds=0)
    operator.start()
    rival.edit(bindTimeoutSeconds=99)
    eventually(lambda: rival.status["observedGeneration"] == 2)
    assert (high.gated, rival.gated, cluster.node_of("plain")) == (2, 1, None)
    cluster.delete("Pod", victims[1], gracePeriodSeconds=0)

    high.wait_for_nodes(*nodes)


def test_a_preemptor_starts_beside_another_whose_victim_is_still_on_their_node(cluster):
    (node,) = cluster.add_nodes(1, gpu=8)
    victims = {name: cluster.run(job_gang(name, 1, gpu=4, **slow_to_stop(600))).names[0] for name in ("one", "two")}
    high, preemptors = cluster.priority_class(100), {}
    for name in ("first", "second"):
        preemptor = cluster.submit(gang(name, 1, gpu=4, priorityClassName=high))
        (victim,) = eventually(lambda: preemptor.status.get("preemption"))["victims"]  # noqa: B023
        eventually(lambda: not cluster.gang(victim["name"]).nodes)  # noqa: B023
        preemptors[victims[victim["name"]]] = preemptor

    for victim, preemptor in preemptors.items():
        eventually(lambda: preemptor.holds == [node])  # noqa: B023
        cluster.delete("Pod", victim, gracePeriodSeconds=0)
        preemptor.wait_for_nodes(node)


def test_a_short_gang_backfills_drained_room_and_the_big_one_starts_on_time(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    old = cluster.run(gang("old", 1, gpu=8, group={"maxRuntimeSeconds": 600}))
    a = cluster.submit(gang("a", 2, gpu=8))
    eventually(lambda: a.holds == nodes)
    cluster.create(pod("plain", gpu=1))
    too_long = cluster.submit(gang("too-long", 1, gpu=4, group={"maxRuntimeSeconds": 900}))
    too_long.wait_until("Waiting", "room is kept for")
    helpers = {"namespace": "abreast-system", "labelSelector": "abreast.dev/helper=placeholder"}
    placeholders = cluster.list("Pod", **helpers)

    b = cluster.run(gang("b", 1, gpu=4, group={"maxRuntimeSeconds": 300}))
    if cluster.direct:
        assert cluster.list("Pod", **helpers) == placeholders
    eventually(lambda: a.holds == nodes and (cluster.direct or not a.placeholders))
    assert (b.nodes, cluster.node_of("plain"), too_long.gated) == (["n2"], None, 1)
    assert not cluster.list("Event", fieldSelector="reason=FailedScheduling,involvedObject.name=b-0")

    b.finish()
    old.finish()
    a.wait_for_nodes(*nodes)


def test_a_gang_is_stopped_and_failed_at_its_maximum_run_time(cluster):
    cluster.add_nodes(2, gpu=8)
    job = cluster.run(job_gang("job", 1, gpu=8, group={"maxRuntimeSeconds": 2}))
    service = cluster.run(
        [pod_group("s", 1, maxRuntimeSeconds=2), replicated("ReplicaSet", "s", 1, template("s", gpu=8))]
    )

    cluster.run(gang("next", 2, gpu=8))
    for each in (job, service):
        assert each.wait_until("Failed", "maxRuntimeSeconds of 2")["attempt"]["number"] == 1
    assert cluster.get("Job", "job")["spec"]["suspend"]
    eventually(lambda: service.gated == 1)


def test_a_disruption_budget_is_checked_for_the_whole_victim(cluster):
    nodes = cluster.add_nodes(3, gpu=8)
    low = cluster.run([pod_group("low", 3), replicated("ReplicaSet", "low", 3, template("low", gpu=8))])
    budget = {"minAvailable": 2, "selector": {"matchLabels": {GROUP: "low"}}}
    cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": "keep"}, "spec": budget})
    eventually(lambda: cluster.get("PodDisruptionBudget", "keep")["status"]["disruptionsAllowed"] == 1)

    high = cluster.submit(gang("high", 2, gpu=8, priorityClassName=cluster.priority_class(100)))
    high.wait_until("Waiting", "0 of 2 members fit")
    high.assert_untouched(2)
    assert low.nodes == nodes

    cluster.delete("PodDisruptionBudget", "keep")
    high.wait_until("Running")
