"""No member is released before kube-scheduler has answered a pod that was made after its hold."""

from itertools import groupby

from abreast.api.objects import Key
from abreast.gang import helpers
from tests.builders import (
    gang,
    job_gang,
    pod,
)
from tests.e2e.api import eventually
from tests.virtual.client import HOME, is_canary, is_hold, is_release, is_touch


def steps(operator):
    """The operator's holds, canaries, touches and releases so far, with repeats in a row left out."""
    kinds = (each.__name__.removeprefix("is_") for write in operator.client.writes for each in KINDS if each(write))
    return [kind for kind, _ in groupby(kinds)]


KINDS = (is_hold, is_canary, is_touch, is_release)


def test_the_canary_comes_between_the_holds_and_the_release_and_is_removed(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    cluster.submit(gang("a", 2, gpu=8)).wait_until("Running")
    assert steps(operator) == ["hold", "canary", "release"]
    eventually(lambda: not cluster.list("Pod", namespace=HOME))


def test_a_canary_whose_creation_lands_long_after_it_was_asked_for_is_removed(cluster, operator):
    cluster.wait(60)
    late = helpers.canary(Key(HOME, "abreast-canary-late"), "pause")
    cluster.create({"apiVersion": "v1", "kind": "Pod", **late})
    assert cluster.list("Pod", namespace=HOME)
    eventually(lambda: not cluster.list("Pod", namespace=HOME))


def test_gangs_that_ask_together_share_a_canary_and_a_later_one_gets_its_own(cluster, operator, scheduler):
    cluster.add_nodes(9, gpu=8)
    with scheduler.frozen():
        first = cluster.submit(gang("first", 1, gpu=8))
        eventually(lambda: "canary" in steps(operator))
        later = [cluster.submit(gang(f"later-{number}", 1, gpu=8)) for number in range(8)]
        eventually(lambda: all(each.holds for each in later))
    for each in (first, *later):
        each.wait_until("Running")

    writes = operator.client.writes
    _, second_canary = (number for number, each in enumerate(writes) if is_canary(each))
    assert all(
        number > second_canary for number, each in enumerate(writes) if is_release(each) and "later" in each.name
    )


def test_a_hold_that_moves_needs_a_new_canary(cluster, operator, scheduler):
    cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 1, gpu=8))
        eventually(lambda: "canary" in steps(operator))
        cluster.taint("n1")
        eventually(lambda: a.holds == ["n2"])
    a.wait_for_nodes("n2")
    assert steps(operator) == ["hold", "canary", "hold", "canary", "release"]


def test_a_hold_that_someone_has_lifted_is_set_again_and_needs_a_new_canary(cluster, operator, scheduler):
    cluster.add_nodes(1, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 1, gpu=8))
        eventually(lambda: "canary" in steps(operator))
        cluster.patch("Pod", "a-0/status", {"status": {"nominatedNodeName": None}})
        eventually(lambda: a.holds == ["n1"])
    a.wait_for_nodes("n1")
    assert steps(operator) == ["hold", "canary", "hold", "canary", "release"]


def test_a_silent_scheduler_is_reported_and_a_lost_canary_is_replaced(cluster, scheduler):
    cluster.add_nodes(1, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 1, gpu=8))
        a.wait_until("Waiting", "kube-scheduler has not looked at the canary")
        cluster.wait(600)
        assert (a.gated, len(cluster.list("Pod", namespace=HOME))) == (1, 2)
        cluster.delete("Pod", namespace=HOME)
    a.wait_until("Running", seconds=70)


def test_a_canary_that_cannot_be_created_is_reported_until_it_can(cluster, operator):
    cluster.add_nodes(1, gpu=8)
    with operator.client.failing(403, is_canary):
        a = cluster.submit(gang("a", 1, gpu=8))
        a.wait_until("Waiting", "can't create a canary pod in abreast-system: not today")
    a.wait_until("Running")


def test_a_scheduler_that_restarts_is_shown_the_holds_of_a_gang_that_drains(cluster, scheduler):
    cluster.add_nodes(2, gpu=8)
    cluster.submit(gang("old", 1, gpu=8)).wait_until("Running")
    a = cluster.submit(gang("a", 2, gpu=8))
    a.wait_until("Waiting", "1 of 2 members fit")
    cluster.wait(5)

    scheduler.restart()
    cluster.wait(5)
    cluster.create(pod("intruder", gpu=1))
    eventually(lambda: cluster.refusal_of("intruder"))


def test_an_answer_from_a_scheduler_that_has_restarted_releases_nothing(cluster, operator, scheduler):
    cluster.add_nodes(1, gpu=8)
    with scheduler.frozen():
        a = cluster.submit(gang("a", 1, gpu=8))
        eventually(lambda: "canary" in steps(operator))
        scheduler.restart()
    a.wait_until("Running")
    assert steps(operator) == ["hold", "canary", "touch", "canary", "release"]


def test_a_victim_is_named_only_after_the_canary(cluster, scheduler):
    cluster.add_nodes(1, gpu=8)
    low = cluster.submit(job_gang("low", 1, gpu=8))
    low.wait_until("Running")
    with scheduler.frozen():
        high = cluster.submit(gang("high", 1, gpu=8, priorityClassName=cluster.priority_class(100)))
        cluster.wait(30)
        assert (high.holds, high.status.get("preemption"), low.nodes) == (["n1"], None, ["n1"])
    high.wait_until("Running")


def test_no_canary_follows_a_hold_that_was_refused(cluster, operator):
    cluster.add_nodes(1)
    with operator.client.failing(403, is_hold):
        cluster.submit(gang("a", 1)).wait_until("Waiting", "refused to hold a member")
        assert "canary" not in steps(operator)
