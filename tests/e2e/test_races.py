"""The release against other pods, a slow scheduler, changing nodes and a refusing API server."""

import pytest

from tests.builders import FREE_REPAIR, gang, job_gang, pod, pod_group, replicated, template
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import condition_of, is_gated, name_of

SHORT_BOUNDS = {"bindTimeoutSeconds": 4, "recoveryTimeoutSeconds": 2}


def test_holds_keep_an_intruder_of_equal_priority_out(cluster, tripwire):
    nodes = cluster.add_nodes(2, gpu=8)
    wire = tripwire("a-")
    a = cluster.submit(job_gang("a", 2, gpu=8))
    wire.wait_for(2)

    cluster.create(pod("intruder", gpu=1))
    eventually(lambda: cluster.refusal_of("intruder"))
    wire.allow()

    a.wait_for_nodes(*nodes)


@pytest.mark.parametrize("retries", [0, 6], ids=["rolled back at once", "repaired, then rolled back"])
def test_an_intruder_of_higher_priority_during_the_release_leaves_no_gang_half_bound(cluster, tripwire, retries):
    nodes = cluster.add_nodes(2, gpu=8)
    wire = tripwire("a-")
    a = cluster.submit(job_gang("a", 2, gpu=8, group=SHORT_BOUNDS, job_spec={"backoffLimit": retries}))
    wire.wait_for(2)

    cluster.create(pod("intruder", gpu=1, priorityClassName=cluster.priority_class(100)))
    eventually(lambda: cluster.node_of("intruder"))
    wire.allow()

    a.wait_for_event("BindTimeout" if retries else "RolledBack")
    a.wait_until("Waiting", "1 of 2 members fit")
    a.assert_gated(2)
    cluster.end_pod("intruder")
    a.wait_for_nodes(*nodes)
    assert cluster.failures_of("a") == (1 if retries else 0)


@pytest.mark.both_ways
def test_an_intruder_that_preempts_a_bound_member_leaves_no_gang_half_bound(cluster):
    cluster.add_nodes(2, gpu=8)
    a = cluster.submit([pod_group("a", 2, **SHORT_BOUNDS), replicated("ReplicaSet", "a", 2, template("a", gpu=8))])
    a.wait_until("Running")

    cluster.create(pod("intruder", gpu=1, priorityClassName=cluster.priority_class(100)))

    a.wait_until("Waiting", "1 of 2 members fit")
    a.assert_gated(2)


@pytest.mark.long
def test_a_busy_scheduler_strands_no_member(cluster, scheduler):
    """It has chosen nodes for the plain pods long before its rate limit lets it say so."""
    cluster.add_nodes(3, labels={"pool": "other"})
    contested = cluster.add_nodes(8, gpu=8)
    scheduler.stop()
    for number in range(300):
        cluster.create(pod(f"filler-{number:03}", nodeSelector={"pool": "other"}))
    for node in contested[:4]:
        cluster.create(pod(f"rival-{node}", gpu=1, nodeSelector={"kubernetes.io/hostname": node}))
    scheduler.start(rate_limited=True)
    try:
        eventually(lambda: cluster.list("Pod", fieldSelector="spec.nodeName!=", limit=1))
        gangs = cluster.submit_interleaved(*(gang(name, 2, gpu=8) for name in "abcd"))
        eventually(lambda: any(each.status.get("reservation") for each in gangs))
        assert not any(cluster.node_of(f"rival-{node}") for node in contested[:4]), "the race did not happen"

        def settled():
            rivals = [cluster.node_of(f"rival-{n}") or cluster.refusal_of(f"rival-{n}") for n in contested[:4]]
            states = [(len(each.nodes), each.gated, "reservation" in each.status) for each in gangs]
            assert all(rivals)
            assert all(state in ((2, 0, True), (0, 2, False)) for state in states), states
            return states.count((2, 0, True)) >= 2

        eventually(settled)
        assert all(is_gated(member) or "nodeName" in member["spec"] for each in gangs for member in each.pods)
    finally:
        scheduler.stop()


def test_nothing_is_released_while_the_scheduler_is_silent(cluster, scheduler):
    nodes = cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        a.wait_until("Waiting", "kube-scheduler has not looked at the canary")
        assert (a.gated, a.holds) == (2, nodes)

        cluster.patch("Pod", "a-0/status", {"status": {"nominatedNodeName": None}})
        eventually(lambda: a.holds == nodes)

    a.wait_until("Running")
    eventually(lambda: not cluster.list("Pod", namespace="abreast-system"))


def test_a_gang_starts_though_the_scheduler_could_not_write_its_answer_to_the_canary(cluster, scheduler):
    nodes = cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 2, gpu=8))
        canary = name_of(eventually(lambda: cluster.list("Pod", namespace="abreast-system"))[0])
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/status"]}
        policy = {
            "matchConstraints": {"resourceRules": [rule | {"resourceNames": [canary]}]},
            "validations": [{"expression": "false"}],
        }
        binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
        for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)):
            cluster.own({"kind": kind, "metadata": {"name": cluster.namespace}, "spec": spec})

        def is_mute():
            try:
                cluster.patch("Pod", f"{canary}/status", {"status": {"message": "probe"}}, namespace="abreast-system")
            except ApiError as error:
                return "ValidatingAdmissionPolicy" in str(error)

        eventually(is_mute)

    a.wait_for_nodes(*nodes)
    eventually(lambda: not cluster.list("Pod", namespace="abreast-system"))


@pytest.mark.long
def test_a_node_that_goes_bad_after_the_release_is_left_by_a_repair(cluster, tripwire):
    cluster.add_nodes(3, gpu=8)
    wire = tripwire("a-")
    a = cluster.submit(job_gang("a", 2, gpu=8, job_spec={"backoffLimit": 0, "podFailurePolicy": FREE_REPAIR}))
    wire.wait_for(2)
    survivor = a.names[0]
    cluster.taint("n2")
    cluster.create(pod("witness", nodeSelector={"kubernetes.io/hostname": "n2"}, gpu=99))
    eventually(lambda: "taint" in (cluster.refusal_of("witness") or ""))
    wire.allow()

    assert "can't bind to n2" in a.wait_for_event("Repaired")["message"]
    cluster.taint("n2", None)
    a.wait_for_nodes("n1", "n3")
    assert survivor in a.names
    assert not condition_of(cluster.get("Job", "a"), "Failed")


def test_bare_pods_that_cannot_bind_wait_out_the_timeout_and_fail(cluster, tripwire):
    cluster.add_nodes(2, gpu=8)
    wire = tripwire("a-")
    a = cluster.submit(gang("a", 2, gpu=8, group={"bindTimeoutSeconds": 3}))
    wire.wait_for(2)
    cluster.create(pod("intruder", gpu=1, priorityClassName=cluster.priority_class(100)))
    eventually(lambda: cluster.node_of("intruder"))
    wire.allow()

    status = a.wait_until("Failed", "only 1 of 2 members were bound after 3s")
    assert "Insufficient nvidia.com/gpu" in status["message"]
    assert a.pods == []
    assert "Repaired" not in a.events


@pytest.mark.both_ways
def test_a_refused_release_is_rolled_back_and_shown(cluster, tripwire):
    nodes = cluster.add_nodes(2, gpu=8)
    wire = tripwire("a-1")
    a = cluster.submit(job_gang("a", 2, gpu=8, job_spec={"backoffLimit": 0}))
    wire.wait_for(1)
    b = cluster.submit(gang("b", 2, gpu=8))
    wire.deny()

    assert "not today" in a.wait_for_event("ReleaseRefused")["message"]
    b.wait_for_nodes(*nodes)
    wire.allow()
    b.finish()
    a.wait_for_nodes(*nodes)


def test_a_restarted_scheduler_is_told_of_the_holds_again(cluster, scheduler):
    nodes = cluster.add_nodes(2, gpu=8)
    old = cluster.submit(gang("old", 1, gpu=8))
    old.wait_until("Running")
    a = cluster.submit(gang("a", 2, gpu=8))
    eventually(lambda: a.holds == nodes)
    versions = [each["metadata"]["resourceVersion"] for each in a.pods]

    scheduler.kill()
    scheduler.start()
    eventually(lambda: not set(versions) & {each["metadata"]["resourceVersion"] for each in a.pods})
    cluster.create(pod("intruder", gpu=1))
    eventually(lambda: cluster.refusal_of("intruder"))

    old.finish()
    a.wait_for_nodes(*nodes)


def test_a_canary_that_a_new_scheduler_answers_releases_nothing_on_forgotten_holds(cluster, scheduler, tripwire):
    nodes = cluster.add_nodes(2, gpu=8)
    wire = tripwire("a-")
    scheduler.kill()
    a = cluster.submit(gang("a", 2, gpu=8))
    eventually(lambda: a.holds == nodes and cluster.list("Pod", namespace="abreast-system"))

    scheduler.start()
    wire.wait_for(2)
    cluster.create(pod("intruder", gpu=1))
    eventually(lambda: cluster.refusal_of("intruder"))
    wire.allow()
    a.wait_for_nodes(*nodes)
