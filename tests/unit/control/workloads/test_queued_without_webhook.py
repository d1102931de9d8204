"""Workloads that are created suspended, and that no webhook has seen."""

import pytest

from tests.builders import GATE
from tests.e2e.api import eventually
from tests.e2e.cluster import is_gated
from tests.unit.control.workloads.queued import full, submit
from tests.workloads import SUSPENDABLE, Example


@pytest.mark.parametrize("kind", SUSPENDABLE)
def test_with_no_webhook_it_is_enough_to_create_it_suspended(cluster, operator, kind):
    operator.start({"gateTemplates": kind != "sparkapplication"})
    cluster.api.workload_webhook = lambda body, old: None
    if kind != "sparkapplication":  # it has no template to carry the gate
        cluster.api.webhook = lambda pod: None
    blocker = full_without_gates(cluster)
    example = Example(cluster, kind, seconds=20)
    (example.spec.setdefault("runPolicy", {}) if "ReplicaSpecs" in str(example.spec) else example.spec)["suspend"] = (
        True
    )
    example.submit().wait_until_waiting()
    blocker.finish()
    example.wait_until_running()
    assert all("abreast.dev/granted" in pod["metadata"]["annotations"] for pod in example.pods if not is_gated(pod))


@pytest.fixture
def unhooked(cluster, operator):
    """No webhook is installed."""
    operator.start({"gateTemplates": True})
    cluster.api.workload_webhook, cluster.api.webhook = (lambda body, old: None), (lambda pod: None)
    return cluster


def requests_for_jobs(operator):
    seen = []
    operator.client.before.append(
        lambda each: seen.append(each) if each.resource == "jobs.batch" and each.name else None
    )
    return seen


def test_with_no_webhook_a_job_that_fits_is_adopted_and_resumed_in_one_request(unhooked, operator):
    unhooked.add_nodes(2, gpu=8)
    requests = requests_for_jobs(operator)
    submit(unhooked, "a", 2, gpu=8, spec={"suspend": True}).wait_until("Running")
    assert [each.method for each in requests] == ["PATCH"]
    stored = unhooked.get("Job", "a")
    assert stored["spec"]["template"]["spec"]["schedulingGates"] == [{"name": GATE}]
    assert "abreast.dev/suspended-by" not in stored["metadata"].get("annotations", {})


def test_with_no_webhook_a_job_that_waits_gets_its_gate_in_one_write(unhooked, operator):
    full_without_gates(unhooked)
    requests = requests_for_jobs(operator)
    a = submit(unhooked, "a", 2, gpu=8, spec={"suspend": True})
    a.wait_until("Waiting", "0 of 2 members fit")
    unhooked.wait(10)
    assert {each.method for each in requests} == {"PATCH"}
    assert len([each for each in operator.client.writes if each.resource == "jobs.batch"]) == 1
    unhooked.patch("Job", "a", {"spec": {"suspend": False}})
    eventually(lambda: a.gated == 2)


def test_with_no_webhook_a_job_that_may_not_be_changed_gives_its_room_to_the_next(unhooked, operator):
    unhooked.add_nodes(1, gpu=8)
    with operator.client.failing(403, lambda each: (each.resource, each.name) == ("jobs.batch", "a")):
        a = submit(unhooked, "a", 1, gpu=8, spec={"suspend": True})
        a.wait_until("Waiting", "refused to resume its Job: not today")
        submit(unhooked, "b", 1, gpu=8, spec={"suspend": True}).wait_until("Running")
    unhooked.delete("Job", "b")
    a.wait_until("Running", seconds=120)


def test_a_refusal_before_the_job_controller_has_seen_a_job_costs_it_no_attempt(unhooked, operator):
    unhooked.add_nodes(1, gpu=8)
    with unhooked.job_controller.frozen(), operator.client.failing(422, lambda each: each.name == "a"):
        a = submit(unhooked, "a", 1, gpu=8, spec={"suspend": True})
        a.wait_until("Waiting", "a write failed and is retried")
    assert a.wait_until("Running")["attempt"]["number"] == 1


def test_with_no_webhook_a_job_whose_pod_group_is_refused_gets_its_gate_all_the_same(unhooked, operator):
    unhooked.add_nodes(1, gpu=8)
    with operator.client.failing(403, lambda each: each.method == "POST" and "podgroups" in each.resource):
        a = submit(unhooked, "a", 2, gpu=8, spec={"suspend": True})
        unhooked.wait_for_event("Job", "a", "InvalidWorkload")
        unhooked.patch("Job", "a", {"spec": {"suspend": False}})
        eventually(lambda: a.gated == 2)


def full_without_gates(cluster):
    cluster.gate_in_templates = True
    blocker = full(cluster)
    cluster.gate_in_templates = False
    return blocker


def test_one_that_no_webhook_saw_and_that_was_not_suspended_is_told_so(cluster):
    cluster.api.workload_webhook = lambda body, old: None
    submit(cluster, "a", 1)
    assert "create it with suspend: true" in cluster.wait_for_event("Job", "a", "KeyIgnored")["message"]
    assert cluster.list("PodGroup") == []
