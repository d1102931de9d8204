"""A Queue's status."""

from prometheus_client import REGISTRY

from tests.builders import GPU, gang, queue
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of


def test_a_queue_says_what_in_its_spec_has_no_effect(cluster):
    def valid(name):
        return condition_of(cluster.get("Queue", name), "Valid")

    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("typo", capability={"nvidia.com/gpus": 4}))
    cluster.own(queue("nowhere", nodeSelector={"kubernetes.io/host name": "n1"}))
    cluster.own(queue("lab", guarantee={GPU: 2}))
    cluster.own(queue("child", parent="lab", guarantee={GPU: 3}))

    assert cluster.wait_for_event("Queue", "typo", "UnknownResource", namespace="default")["message"].endswith(
        f"did you mean {GPU}?"
    )
    eventually(lambda: valid("nowhere").get("message", "").endswith("did you mean kubernetes.io/hostname?"))
    eventually(lambda: valid("lab").get("reason") == "GuaranteesExceedQueue")
    eventually(lambda: valid("child").get("status") == "True")


def test_a_status_follows_the_queues_gangs_and_is_restored_when_someone_changes_it(cluster):
    def running():
        return cluster.get("Queue", "q").get("status", {}).get("counts", {}).get("running")

    cluster.add_nodes(1)
    cluster.own(queue("q"))
    cluster.wait(5)
    cluster.submit(gang("a", 1, group={"queue": "q"}))
    eventually(lambda: running() == 1, seconds=2)
    cluster.wait(5)
    cluster.patch("Queue", "q/status", {"status": {"counts": {"running": 9}}})
    eventually(lambda: running() == 1, seconds=2)


def test_a_guarantee_past_the_capability_and_a_class_that_does_not_exist_are_mistakes(cluster):
    def reason(name):
        return condition_of(cluster.get("Queue", name), "Valid").get("reason")

    cluster.add_nodes(1, gpu=8)
    cluster.own(queue("greedy", guarantee={GPU: 8}, capability={GPU: 2}))
    cluster.own(queue("early", priorityClassNames=["test-5"]))
    eventually(lambda: (reason("greedy"), reason("early")) == ("GuaranteesExceedQueue", "UnknownPriorityClass"))
    cluster.wait(5)
    cluster.priority_class(5)
    eventually(lambda: reason("early") == "NoMistake")


def test_a_new_leader_reaches_a_queue_behind_a_batch_whose_statuses_are_right(cluster, operator, monkeypatch):
    monkeypatch.setattr("abreast.control.controllers.queue._QUEUES_A_BATCH", 1)
    for name in "abcdefgh":
        cluster.own(queue(name))
    cluster.wait(30)
    operator.stop()
    cluster.patch("Queue", "h/status", {"status": {"counts": {"running": 9}}})
    operator.start()
    eventually(lambda: cluster.get("Queue", "h")["status"]["counts"]["running"] == 0, seconds=10)


def test_only_the_leader_reports_what_a_queue_has(cluster, operator):
    def allocated():
        return REGISTRY.get_sample_value("abreast_queue_allocated", {"queue": "default", "resource": GPU})

    cluster.add_nodes(1, gpu=8)
    cluster.run(gang("a", 1, gpu=8))
    eventually(lambda: allocated() == 8)
    operator.stop()
    assert allocated() is None
