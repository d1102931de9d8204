"""Users take turns, and a Queue limits each."""

import pytest

from tests.builders import GPU, gang, job, queue, template
from tests.timed import running, submit

USER = "abreast.dev/user"


@pytest.fixture
def acting_as(cluster):
    def act(user):
        cluster.api.user = user
        cluster.wait(1)

    return act


@pytest.mark.parametrize(("gpus", "patience"), [(1, 86_400), (4, 86_400), (4, 0)])
def test_a_second_users_job_gets_the_first_free_gpu(cluster, acting_as, gpus, patience):
    cluster.add_nodes(1, gpu=gpus)
    cluster.own(queue("default", patienceSeconds=patience))
    acting_as("ann")
    first = [running(cluster, f"a{number}", gpu=1) for number in range(gpus)]
    rest = [submit(cluster, f"a{number}", gpu=1) for number in range(gpus, 20)]
    acting_as("bob")
    b = submit(cluster, "b", gpu=1)
    assert b.wait_until("Waiting", "number 1 in the queue")["user"] == "bob"

    first[0].finish()
    b.wait_until("Running")
    assert [each.nodes for each in rest] == [[]] * len(rest)


def test_two_users_alternate_across_a_fail_over(cluster, operator, acting_as):
    cluster.add_nodes(1, gpu=8)
    gangs, order = [], []
    for user in ("ann", "bob"):
        acting_as(user)
        gangs += [submit(cluster, f"{user}-{number}") for number in range(3)]
    for number in range(6):
        cluster.wait(5)
        (current,) = (each for each in gangs if each.nodes)
        order.append(current.name[:3])
        if number == 2:
            operator.start()
            cluster.wait(1)
        current.finish()
    assert order == ["ann", "bob"] * 3


def test_places_in_line_count_one_gang_of_each_user_in_turn(cluster, acting_as):
    cluster.add_nodes(1, gpu=8)
    acting_as("ann")
    running(cluster, "busy")
    gangs = []
    for user, size in (("ann", 3), ("bob", 2)):
        acting_as(user)
        gangs += [submit(cluster, f"{user}-{number}") for number in range(size)]
    cluster.wait(10)
    assert [each.status["placeInLine"] for each in gangs] == [2, 4, 5, 1, 3]


def test_without_the_policy_users_go_by_age(cluster, operator, acting_as):
    operator.start({"scheduling": {"gangOrder": ["Priority", "Age"]}})
    cluster.add_nodes(1, gpu=8)
    acting_as("ann")
    first, second = running(cluster, "first"), submit(cluster, "second")
    acting_as("bob")
    submit(cluster, "b").wait_until("Waiting", "number 2")
    first.finish()
    second.wait_until("Running")


def test_with_no_webhook_the_annotation_is_not_believed(cluster, operator):
    operator.start({"webhook": None, "gateTemplates": False})
    cluster.add_nodes(1)
    assert "user" not in cluster.submit(gang("a", 1, annotations={USER: "ann"})).wait_until("Running")


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"maxRunning": 1}, "the queue lab lets each user run 1 gang, and ann runs 1"),
        ({"capability": {GPU: 12}}, f"the queue lab has a limit for each user: ann uses 8 of 12 {GPU}"),
    ],
)
def test_a_user_at_a_limit_waits_and_keeps_nobody_waiting(cluster, acting_as, limits, words):
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("lab", perUser=limits))
    for name in ("one", "two"):
        cluster.own(queue(name, parent="lab", ordering="StrictFIFO", state="Closed"))
    acting_as("ann")
    first = submit(cluster, "first", group={"queue": "one", "maxRuntimeSeconds": 600})
    cluster.wait(1)
    second = submit(cluster, "second", group={"queue": "two"})
    for name in ("one", "two"):
        cluster.patch("Queue", name, {"spec": {"state": "Open"}})
    second.wait_until("Waiting", words)
    acting_as("bob")
    running(cluster, "b", group={"queue": "two"})
    cluster.wait(5)
    assert second.status["estimate"]["waitsFor"] == "the end of the gang test/first"
    first.finish()
    second.wait_until("Running")


def test_a_users_capability_bounds_an_elastic_gang_and_refuses_one_that_is_too_large(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", perUser={"capability": {GPU: 16}}))
    elastic = running(cluster, "a", 4, minimum=1)
    cluster.wait(10)
    assert len(elastic.nodes) == 2
    submit(cluster, "b", 3).wait_until(
        "Waiting", "that is more than it may ever have, so ask for less or use another queue"
    )


def test_a_users_small_gangs_pass_that_users_large_one_only_until_it_is_overdue(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", perUser={"capability": {GPU: 16}}, patienceSeconds=60))
    first, large = running(cluster, "first"), submit(cluster, "large", 2)
    second = running(cluster, "second")
    cluster.wait(60)
    first.finish()
    submit(cluster, "third").wait_until("Waiting", "kept for their older gang test/large")
    second.finish()
    large.wait_until("Running")


def test_no_queue_with_another_namespaces_name_is_suggested(cluster):
    cluster.create({"kind": "Namespace", "metadata": {"name": "team-secret"}})
    cluster.own(queue("team-secret"))
    assert "secret" not in submit(cluster, "a", group={"queue": "team-sec"}).wait_until("Waiting")["message"]


def test_deleting_its_podgroup_does_not_free_a_user_of_a_running_gang(cluster, acting_as):
    cluster.add_nodes(2, gpu=8)
    cluster.own(queue("default", perUser={"maxRunning": 1}))
    acting_as("ann")
    running(cluster, "a")
    cluster.delete("PodGroup", "a")
    cluster.create(job("b", 1, template(gpu=8)) | {"metadata": {"name": "b", "labels": {"abreast.dev/queue": ""}}})
    cluster.gang("job-b").wait_until("Waiting", "ann runs 1")
