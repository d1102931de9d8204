"""Other schedulers' objects are mirrored into ours."""

from tests.builders import pod, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import is_gated
from tests.e2e.theirs import COSCHEDULING, GODEL, PFNET, VOLCANO, Theirs, in_volcano


def test_volcano_with_a_driver_that_starts_its_executors(cluster):
    cluster.add_nodes(1, cpu=4)
    total = {"cpu": "7", "requests.cpu": "7", "count/pods": "4"}
    theirs = Theirs(cluster, VOLCANO, "spark", minMember=1, minResources=total)
    cluster.create(in_volcano("driver", "spark", cpu=1))
    cluster.gang("spark").wait_until("Waiting", "lacks minResources: cpu (want 7, free 4)")

    cluster.add_nodes(1, cpu=4)
    eventually(lambda: cluster.node_of("driver"))
    for number in range(3):
        cluster.create(in_volcano(f"executor-{number}", "spark", cpu=2))
    theirs.wait_until(phase="Running", running=4)


def test_an_adapter_that_is_not_listed_touches_nothing(cluster, operator):
    operator.start({"adapters": ["coscheduling"]})
    theirs, witness = Theirs(cluster, VOLCANO, "a", minMember=1), Theirs(cluster, COSCHEDULING, "b", minMember=1)
    created = cluster.create(in_volcano("a-0", "a"))
    witness.wait_until(phase="Pending")

    assert (created["spec"]["schedulerName"], is_gated(created)) == ("volcano", False)
    assert ("status" in theirs.get(), cluster.get("PodGroup", "a")) == (False, None)


def test_pfnet_has_an_exact_size_and_members_that_must_agree_and_end_together(cluster):
    def member(name, size="2"):
        return cluster.create(pod(name, annotations={f"{PFNET}-name": "awesome_pfn", f"{PFNET}-size": size}))

    cluster.add_nodes(1)
    assert not any(is_gated(member(name, size)) for name, size in (("one", "1"), ("words", "two")))
    a = cluster.gang(member("a-0")["metadata"]["labels"]["abreast.dev/pod-group"])
    member("odd", "3")
    a.wait_until("Pending", "its members disagree")

    cluster.delete("Pod", "odd")
    eventually(lambda: cluster.get("PodGroup", a.name)["spec"]["minMember"] == 2)
    member("a-1")
    member("a-2")
    a.wait_until("Running", "2 of 3 members are bound; no more than 2 may run at once")

    cluster.delete("Pod", "a-0")
    a.wait_for_event("MemberLost")
    eventually(lambda: "a-1" not in a.names)


def test_their_status_follows_a_queue_that_is_created_later(cluster):
    theirs = Theirs(cluster, VOLCANO, "a", minMember=1, queue="late")
    theirs.wait_until(phase="Pending")
    cluster.wait(5)
    cluster.own(queue("late"))
    theirs.wait_until(phase="Inqueue")


def test_a_new_leader_mirrors_what_came_while_nobody_led(cluster, operator):
    operator.stop()
    theirs = Theirs(cluster, COSCHEDULING, "a", minMember=1)
    operator.start()
    theirs.wait_until(phase="Pending")


def test_a_group_that_has_no_pod_times_out_with_no_other_event(cluster):
    theirs = Theirs(cluster, GODEL, "a", minMember=2, scheduleTimeoutSeconds=30)
    theirs.wait_until(phase="Timeout")


def test_a_group_whose_name_another_has_taken_is_told_with_no_other_event(cluster):
    Theirs(cluster, COSCHEDULING, "a", minMember=1).wait_until(phase="Pending")
    Theirs(cluster, VOLCANO, "a", minMember=1)
    cluster.wait(12)
    assert "NameTaken" in [each["reason"] for each in cluster.list("Event")]
