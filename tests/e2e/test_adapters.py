"""Other schedulers' gangs, driven as their workload controllers drive them."""

import pytest

from tests.builders import GPU, job, pod, template
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import is_gated, name_of
from tests.e2e.theirs import COSCHEDULING, GODEL, KATALYST, VOLCANO, Theirs, in_volcano


@pytest.mark.long
def test_coscheduling_with_a_leader_that_is_created_before_its_group(cluster):
    def member(name):
        return pod(
            name, gpu=8, labels={"scheduling.x-k8s.io/pod-group": "a"}, schedulerName="scheduler-plugins-scheduler"
        )

    cluster.add_nodes(1, gpu=8)
    leader = cluster.create(member("leader"))
    assert (leader["spec"]["schedulerName"], is_gated(leader)) == ("default-scheduler", True)
    theirs = Theirs(cluster, COSCHEDULING, "a", minMember=2, scheduleTimeoutSeconds=2)
    theirs.wait_until(phase="Pending")

    cluster.create(member("worker"))
    theirs.wait_until(phase="Scheduling")
    assert "timed out after 2s" in theirs.wait_for_event("TimedOut")
    cluster.add_nodes(1, gpu=8)
    theirs.wait_until(phase="Running", running=2)

    cluster.gang("a").finish()
    theirs.wait_until(phase="Finished", succeeded=2)
    theirs.delete()
    eventually(lambda: cluster.get("PodGroup", "a") is None)


def test_volcano_with_a_controller_that_creates_no_pod_until_it_sees_inqueue(cluster):
    cluster.add_nodes(3, gpu=8)
    tasks = {"master": 1, "worker": 1}
    theirs = Theirs(
        cluster, VOLCANO, "a", minMember=2, minTaskMember=tasks, queue="vision", networkTopology={"mode": "hard"}
    )
    theirs.wait_until(phase="Pending")
    assert "spec.networkTopology" in theirs.wait_for_event("FieldIgnored")
    assert "vision does not exist" in theirs.wait_for_event("QueueMissing")

    their_queue = Theirs(cluster, VOLCANO, "vision", "Queue", weight=3, capability={GPU: "8"}, parent="root")
    theirs.wait_until(phase="Inqueue")
    for name, task in (("w-0", "worker"), ("w-1", "worker")):
        cluster.create(in_volcano(name, "a", task, gpu=8))
    a = cluster.gang("a")
    a.wait_until("Pending", "role master has 0 of 1")
    cluster.create(in_volcano("m-0", "a", "master", gpu=8))
    a.wait_until("Waiting", "of its capability of 8")

    their_queue.patch({"status": {"state": "Closed"}}, "/status")
    eventually(lambda: cluster.get("Queue", "vision")["spec"]["state"] == "Closed")
    a.edit(bindTimeoutSeconds=99)
    a.wait_until("Waiting", "capability")
    theirs.wait_until(phase="Inqueue")

    their_queue.patch({"status": {"state": "Open"}}, "/status")
    their_queue.patch({"spec": {"capability": None}})
    del their_queue.spec["capability"]
    theirs.wait_until(phase="Running", running=3)
    their_queue.wait_until(running=1)
    assert cluster.get("PodGroup", "a")["spec"]["bindTimeoutSeconds"] == 99
    a.finish()
    theirs.wait_until(phase="Completed")
    their_queue.delete()
    eventually(lambda: cluster.get("Queue", "vision") is None)


def test_godel_keeps_its_topology_and_its_final_timeout_from_creation(cluster):
    def members(group):
        for number in range(2):
            annotations = {"godel.bytedance.com/pod-group-name": group}
            cluster.create(pod(f"{group}-{number}", gpu=8, annotations=annotations, schedulerName="godel-scheduler"))

    cluster.add_nodes(1, gpu=8, labels={"rack": "1"})
    rack = cluster.add_nodes(2, gpu=8, labels={"rack": "2"})
    together = {"required": [{"topologyKey": "rack"}], "sortRules": [{"resource": "GPU"}]}
    a = Theirs(cluster, GODEL, "a", minMember=2, affinity={"podGroupAffinity": together})
    members("a")
    a.wait_until(phase="Scheduled")
    assert cluster.gang("a").nodes == rack
    assert "sortRules" in a.wait_for_event("FieldIgnored")

    late, empty = (Theirs(cluster, GODEL, name, minMember=2, scheduleTimeoutSeconds=5) for name in ("late", "empty"))
    members("late")
    late.wait_until(phase="PreScheduling")
    for each in (late, empty):
        each.wait_until(phase="Timeout")
    cluster.add_nodes(4, gpu=8)
    late.patch({"spec": {"scheduleTimeoutSeconds": 3600}})
    members("empty")
    for name in ("empty", "late"):
        cluster.gang(name).wait_until("TimedOut", "at its scheduleDeadline")
        assert cluster.gang(name).gated == 2


def test_kueue_pod_groups_use_the_queue_of_the_same_name_or_the_default(cluster):
    def member(name, queue, size="2"):
        labels = {"kueue.x-k8s.io/pod-group-name": name[0], "kueue.x-k8s.io/queue-name": queue}
        return cluster.create(pod(name, labels=labels, annotations={"kueue.x-k8s.io/pod-group-total-count": size}))

    cluster.add_nodes(1)
    cluster.own({"kind": "Queue", "metadata": {"name": "team"}})
    eventually(lambda: cluster.get("Queue", "team").get("status"))
    member("a-0", "team")
    cluster.gang("a").wait_until("Pending", "1 of 2 members exist")
    member("a-1", "team")
    member("b-0", "user-queue", "1")

    for name in "ab":
        cluster.gang(name).wait_until("Running")
    assert [each["spec"]["queue"] for each in cluster.list("PodGroup")] == ["team", "default"]
    assert "no Queue user-queue" in cluster.wait_for_event("Pod", "b-0", "FieldIgnored")["message"]
    with pytest.raises(ApiError, match="total-count must be a whole number"):
        member("c-0", "team", "many")


def test_katalyst_pods_run_on_what_its_agent_reports(cluster):
    millicpu = "resource.katalyst.kubewharf.io/reclaimed_millicpu"
    (node,) = cluster.add_nodes(1, cpu=0)
    report = Theirs(cluster, KATALYST, node, "CustomNodeResource")
    report.patch({"status": {"resources": {"allocatable": {millicpu: "4k"}}}}, "/status")
    annotations = {"katalyst.kubewharf.io/qos_level": "reclaimed_cores"}
    cluster.create(
        job("a", 3, template(limits={millicpu: "2k"}, annotations=annotations, schedulerName="katalyst-scheduler"))
    )

    def bound():
        return cluster.list("Pod", fieldSelector="spec.nodeName!=")

    eventually(
        lambda: (
            len(bound()) == 2
            and any("at most 0 free" in each.get("status", {}).get("message", "") for each in cluster.list("PodGroup"))
        )
    )
    assert bound()[0]["spec"]["containers"][0]["resources"]["limits"] == {
        "cpu": "2",
        "abreast.dev/reclaimed-millicpu": "2k",
    }

    report.patch({"status": {"resources": {"allocatable": {millicpu: "6k"}}}}, "/status")
    eventually(lambda: len(bound()) == 3)
    report.delete()
    eventually(lambda: not list(map(name_of, cluster.list("QoSNodeResource"))))
