"""Repairs back off, and only a loss restarts a gang."""

from tests.builders import FREE_REPAIR, job, pod, pod_group, template

REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}]}


def test_each_round_of_repairs_waits_twice_as_long_as_the_last(world):
    world.add_nodes(2)
    world.add(pod_group("a", 2, bindTimeoutSeconds=3600), job("a", 2, template("a"), podFailurePolicy=FREE_REPAIR))
    world.add(pod("good", "a"), pod("bad", "a"), owner="a")
    world.record("a")
    world.release("good", "n1")

    for pause in (5, 10, 20):
        world.release("bad", "n2", bind=False)
        world.change("Pod", "bad", status=REFUSED)
        world.record("a")
        world.wait(pause - 1)
        assert world.assess("a").repairs == []
        world.wait(1)
        assert [each.name for each in world.assess("a").repairs] == ["bad"]
        world.delete("Pod", "bad")
        world.add(pod("bad", "a"), owner="a")
        world.record("a")


def test_raising_the_minimum_of_a_running_gang_is_no_loss_but_a_deleted_member_is(world):
    world.add_nodes(1)
    world.add(pod_group("a", 2, memberLossPolicy="Restart"), pod("a-0", "a"), pod("a-1", "a"))
    world.start("a")

    world.change("PodGroup", "a", spec={"minMember": 3})
    world.record("a")
    world.wait(10)
    assert world.record("a").stop is None

    world.delete("Pod", "a-1")
    world.record("a")
    world.wait(1)
    assert world.record("a").stop.reason == "MemberLost"


def test_a_direct_member_with_a_resource_claim_that_passed_no_webhook_is_told_so(world):
    world.add_nodes(1)
    world.add(pod_group("a", 1), pod("a-0", "a", schedulerName="abreast", resourceClaims=[{"name": "gpu"}]))
    assert "only kube-scheduler can bind" in world.record("a").message
