"""Workloads with the queue label, on the real API server and Job controller, and stand-ins for other controllers."""

import json
import subprocess

import pytest

from abreast.sandbox.controllers.runner import CUSTOM_RESOURCES
from tests import workloads
from tests.builders import QUEUE, gang, job, template
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of, name_of
from tests.workloads import AT_THE_GATE, SPEC, SUSPENDABLE, Example, manifests

EVERY_KIND = [*SUSPENDABLE, *AT_THE_GATE]


@pytest.fixture
def cluster(cluster):
    yield cluster
    for each in (each for each in CUSTOM_RESOURCES if not each.kind.startswith("Cluster")):
        cluster.delete(f"{each.api_version}/{each.kind}")


@pytest.fixture
def blocker(cluster):
    cluster.add_nodes(2, gpu=8)
    running = cluster.submit(gang("blocker", 2, gpu=8))
    running.wait_until("Running")
    return running


def test_each_example_waits_as_its_kind_does_and_leaves_nothing_when_it_is_deleted(cluster, blocker):
    examples = {kind: Example(cluster, kind, f"e{n}x", 1).submit() for n, kind in enumerate(EVERY_KIND)}
    for kind, example in examples.items():
        example.wait_until_waiting()
        eventually(lambda: bool(example.pods) == (kind in AT_THE_GATE))  # noqa: B023
    header, row = map(str.split, cluster.kubectl("get", "gang", examples["rayjob"].gang.name).splitlines())
    assert header[:5] + row[1:5] == [
        *("NAME", "PHASE", "QUEUE", "WORKLOAD", "MIN"),
        *("Waiting", "default", f"RayJob/{examples['rayjob'].name}", "4"),
    ]
    assert "members fit" in cluster.kubectl("describe", "pytorchjob", examples["pytorchjob"].name)
    for example in examples.values():
        example.delete()
    eventually(lambda: [name_of(each) for each in cluster.list("PodGroup")] == ["blocker"])
    eventually(lambda: len(cluster.list("Pod")) == 2)


def mostly_long(quick):
    """`make test` runs every kind in memory."""
    return [pytest.param(kind, marks=[pytest.mark.long] * (kind != quick)) for kind in EVERY_KIND]


@pytest.mark.parametrize("kind", mostly_long("mpijob"))
def test_two_that_each_need_the_whole_cluster_run_in_turn(cluster, kind):
    workloads.two_run_in_turn(cluster, kind, 2)


@pytest.mark.parametrize("kind", mostly_long("jobset"))
def test_one_is_preempted_and_comes_back_at_no_cost_in_retries(cluster, kind):
    workloads.one_is_preempted_and_comes_back(cluster, kind, 1)
    assert [each["status"].get("failed", 0) for each in cluster.list("Job")] == [0] * len(cluster.list("Job"))


def test_each_run_of_a_cronjob_and_a_job_with_a_generated_name_are_queued(cluster, blocker):
    Example(cluster, "cronjob").submit().patch({"spec": {"suspend": True}})
    cluster.kubectl("create", "job", "run", "--from=cronjob/example")
    body = manifests("job")[0]
    body["metadata"] = {"generateName": "sweep-", "labels": body["metadata"]["labels"]}
    generated = cluster.gang(f"job-{name_of(cluster.create(body))}")
    for each in (cluster.gang("job-run"), generated):
        assert each.wait_until("Waiting")["members"]["present"] == 0
    cluster.delete("Job", "run")
    blocker.finish()
    generated.wait_until("Running")


def test_two_jobs_that_each_need_most_of_a_resource_quota_both_finish_within_their_deadlines(cluster):
    cluster.add_nodes(1)
    cluster.quota({"pods": "4"})
    for name in "ab":
        body = job(name, 3, template(), activeDeadlineSeconds=40)
        body["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "1"]
        body["metadata"]["labels"] = {QUEUE: "default"}
        cluster.create(body)
    cluster.gang("job-b").wait_until("Waiting", "the ResourceQuota team")
    for name in "ab":
        eventually(lambda: condition_of(cluster.get("Job", name), "Complete").get("status") == "True")  # noqa: B023
    assert cluster.list("Event", fieldSelector="reason=FailedCreate") == []


@pytest.mark.parametrize("flags", [(), ("--server-side", "--force-conflicts")], ids=["client", "server"])
def test_applying_a_manifest_again_neither_starts_nor_stops_it_and_a_patch_does(cluster, blocker, flags):
    def apply(name, suspend):
        body = manifests("job", name, 3600)[0]
        body["spec"]["suspend"] = suspend
        cluster.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(body))
        return cluster.get("Job", name)["spec"]["suspend"]

    assert (apply("a", True), apply("b", False), apply("b", False)) == (True, True, True)
    blocker.finish()
    cluster.gang("job-a").wait_until("Running")
    assert apply("a", True) is False
    cluster.kubectl("patch", "job", "a", "-p", '{"spec": {"suspend": true}}')
    cluster.gang("job-b").wait_until("Running")


@pytest.mark.parametrize("on_template", [False, True])
def test_a_wrong_spec_is_refused_with_the_fields_name(cluster, on_template):
    body = job("a", 1, template())
    meta = body["spec"]["template"]["metadata"] if on_template else body["metadata"]
    meta |= {"labels": {QUEUE: "default"}, "annotations": {SPEC: "maxRuntime: 60"}}
    with pytest.raises(cluster.Error, match="unknown field maxRuntime; did you mean maxRuntimeSeconds"):
        cluster.create(body)


def test_in_a_namespace_with_a_queue_a_job_is_queued_when_it_is_created_or_first_resumed(cluster, blocker):
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {QUEUE: "default"}}})
    eventually(lambda: cluster.create(job("a", 2, template(gpu=8)), dryRun="All")["spec"]["suspend"])
    cluster.create(job("held", 2, template(gpu=8), suspend=True))
    assert cluster.patch("Job", "held", {"spec": {"suspend": False}})["spec"]["suspend"]
    assert cluster.gang("job-held").wait_until("Waiting")["members"]["present"] == 0


def test_the_plugin_takes_a_workload_by_its_kind_and_name(cluster, blocker, environment):
    def abreast(*words):
        command = ["abreast", *words, "-n", cluster.namespace]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    example = Example(cluster, "pytorchjob").submit()
    example.wait_until_waiting()
    assert "add 2 more nodes" in abreast("why", "pytorchjob/example")
    assert (
        abreast("suspend", "pytorchjobs.kubeflow.org/example") == "podgroup.abreast.dev/pytorchjob-example suspended\n"
    )
    blocker.finish()
    example.gang.wait_until("Waiting", "suspended by spec.suspend")
    abreast("resume", "PyTorchJob/example")
    example.wait_until_running()
    example.patch({"spec": {"runPolicy": {"suspend": True}}})
    example.gang.wait_until("Pending", "its PyTorchJob is suspended")
    cluster.submit(gang("other", 2, gpu=8)).wait_until("Running")
    abreast("resume", "pytorchjob/example")
    example.wait_until_waiting()
    assert example.get()["spec"]["runPolicy"]["suspend"]

    Example(cluster, "deployment", "service").submit()
    eventually(lambda: any("service" in name_of(each) for each in cluster.list("PodGroup")))
    with pytest.raises(subprocess.CalledProcessError) as error:
        abreast("suspend", "deploy/service")
    assert "scale its workload to 0" in error.value.stderr
