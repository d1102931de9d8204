"""Edits to running things, with the real controllers."""

import subprocess

import pytest

from tests.builders import QUEUE, gang, job_gang, pod_group, queue, replicated, template
from tests.e2e.api import eventually
from tests.e2e.cluster import is_live, name_of


def only_gang(cluster):
    return cluster.gang(name_of(eventually(lambda: cluster.list("PodGroup"))[0]))


def bound(cluster):
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod") if is_live(pod) and "nodeName" in pod["spec"]}


@pytest.mark.both_ways
def test_a_scale_up_that_does_not_fit_stops_nobody(cluster):
    cluster.add_nodes(2, cpu=4)
    pods = template(cpu=4, labels={QUEUE: "default"})
    cluster.create(replicated("StatefulSet", "db", 2, pods, podManagementPolicy="Parallel"))
    (db := only_gang(cluster)).wait_until("Running")
    db.edit(recoveryTimeoutSeconds=1)
    before = bound(cluster)

    cluster.patch("StatefulSet", "db", {"spec": {"replicas": 3}})
    db.wait_until("Running", "2 of 3 members are bound; 1 more waits")
    assert db.condition("Degraded")["status"] == "False"
    cluster.add_nodes(1, cpu=4)
    eventually(lambda: len(bound(cluster)) == 3)
    assert before < bound(cluster)


@pytest.mark.parametrize("annotations", [{"abreast.dev/min-member": "2"}, {}], ids=["one gang", "gangs of one"])
def test_a_deployments_rollout_ends_and_gives_no_warning(cluster, annotations):
    cluster.add_nodes(4, cpu=4)
    pods = template(cpu=4, labels={QUEUE: "default"}, annotations=annotations)
    cluster.create(replicated("Deployment", "web", 2, pods))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    before = bound(cluster)

    cluster.kubectl("set", "image", "deployment/web", "main=busybox:1.36")
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    assert (len(bound(cluster) - before), bound(cluster) & before) == (2, set())
    assert [each["message"] for each in cluster.list("Event", fieldSelector="type=Warning")] == []


def test_a_corrected_queue_label_starts_the_gang_in_that_queue(cluster):
    cluster.add_nodes(1)
    cluster.own(queue("team"))
    body = replicated("StatefulSet", "db", 2, template(labels={"app": "db"}), podManagementPolicy="Parallel")
    body["spec"]["template"]["metadata"]["labels"] = {"app": "db", QUEUE: "taem"}
    cluster.create(body)
    (db := only_gang(cluster)).wait_until("Waiting", "the queue taem does not exist; did you mean team?")

    cluster.patch("StatefulSet", "db", {"spec": {"template": {"metadata": {"labels": {QUEUE: "team"}}}}})
    eventually(lambda: cluster.get("StatefulSet", "db")["status"]["observedGeneration"] == 2)
    cluster.delete("Pod")
    db.wait_until("Running")
    assert cluster.get("PodGroup", db.name)["spec"]["queue"] == "team"


@pytest.mark.both_ways
def test_the_pods_of_a_deleted_podgroup_stay_charged_and_can_be_preempted(cluster):
    cluster.add_nodes(2, cpu=4)
    cluster.own(queue("team", capability={"cpu": 4}))
    cluster.submit(gang("a", 1, cpu=4, group={"queue": "team"})).wait_until("Running")
    cluster.delete("PodGroup", "a")

    cluster.submit(gang("b", 1, cpu=4, group={"queue": "team"})).wait_until("Waiting", "uses 4 of its capability of 4")
    urgent = cluster.priority_class(100)
    cluster.submit(gang("c", 1, cpu=4, priorityClassName=urgent, group={"queue": "team"})).wait_until("Running")
    assert cluster.gang("a").pods == []


def test_a_podgroup_that_is_made_again_cannot_change_its_running_members_terms(cluster):
    cluster.add_nodes(1, cpu=4)
    cluster.submit(gang("a", 1, cpu=4)).wait_until("Running")
    cluster.delete("PodGroup", "a")
    cluster.submit([pod_group("a", 1, preemptible=False)]).wait_until("Running", "the settings with which it started")


def resize(cluster, name, cpu):
    """The API server allows it only once a kubelet has reported the container's resources."""
    eventually(lambda: cluster.get("Pod", name)["status"].get("containerStatuses"))
    had = cluster.get("Pod", name)["spec"]["containers"][0]["resources"]
    cluster.patch(
        "Pod", f"{name}/status", [{"op": "add", "path": "/status/containerStatuses/0/resources", "value": had}]
    )
    wanted = {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}
    cluster.patch("Pod", f"{name}/resize", [{"op": "replace", "path": "/spec/containers/0/resources", "value": wanted}])


def test_growth_that_the_queue_admits_is_written_on_the_pod(cluster):
    cluster.add_nodes(1, cpu=32)
    cluster.submit(gang("a", 1, cpu=1)).wait_until("Running")
    resize(cluster, "a-0", "2")
    eventually(lambda: '"cpu":2000' in cluster.get("Pod", "a-0")["metadata"]["annotations"]["abreast.dev/granted"])


def test_a_gang_that_is_resized_past_its_queues_capability_is_requeued(cluster):
    cluster.add_nodes(1, cpu=32)
    cluster.own(queue("team", capability={"cpu": 2}))
    (a := cluster.submit(job_gang("a", 2, cpu=1, group={"queue": "team"}))).wait_until("Running")
    before = bound(cluster)

    resize(cluster, a.names[0], "8")
    assert (
        "resized by 7 cpu, and the queue team uses 2 of its capability of 2" in a.wait_for_event("Resized")["message"]
    )
    eventually(lambda: len(bound(cluster) - before) == 2)
    assert cluster.failures_of("a") == 0


def test_the_removal_names_each_job_that_it_would_resume_and_none_that_has_ended(cluster, environment):
    cluster.add_nodes(1)
    ended, paused = cluster.submit_interleaved(
        job_gang("ended", 1, group={"maxRuntimeSeconds": 1}), job_gang("paused", 1)
    )
    paused.wait_until("Running")
    paused.edit(suspend=True)
    ended.wait_until("Failed")
    eventually(lambda: cluster.get("Job", "paused")["spec"]["suspend"])

    said = subprocess.run(["abreast", "uninstall", "--dry-run"], env=environment, capture_output=True, text=True).stdout
    assert f"resume 1 Job that it suspended:\n    {cluster.namespace}/paused\n" in said
