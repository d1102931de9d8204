"""The phases and their clocks, on virtual time."""

import orjson
import pytest

from abreast.api.podgroup import MAX_MEMBERS
from abreast.gang.reservation import slots
from abreast.gang.status import PlanResult, build_status, events
from abreast.sandbox.manifests import node
from tests.builders import FREE_REPAIR, gang, job, pod, pod_group, template

REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}]}


def add_job(world, size, group=None, **spec):
    world.add(pod_group("a", size, **(group or {})), job("a", size, template("a"), **spec))
    world.add(*gang("a", size, gpu=8)[1:], owner="a")


def half_bound(world, **spec):
    world.add_nodes(2, gpu=8)
    add_job(world, 2, **spec)
    world.record("a")
    world.release("a-0", "n1")
    world.release("a-1", "n2", bind=False)
    world.change("Pod", "a-1", status=REFUSED)
    world.record("a")


def test_the_timeout_counts_from_the_first_member_and_again_from_an_edit(world):
    world.add(pod_group("a", 2, scheduleTimeoutSeconds=60))
    world.record("a")
    world.wait(3600)
    world.add(pod("a-0", "a"))
    assert world.record("a").phase == "Pending"

    world.wait(59)
    assert world.record("a").phase == "Pending"
    world.change("PodGroup", "a", spec={"minMember": 3})
    world.record("a")
    world.wait(59)
    assert world.record("a").phase == "Pending"
    world.wait(1)
    assert world.record("a").message.startswith("timed out after 60s: 1 of 3 members exist")


def test_retry_backs_off_for_longer_each_time_up_to_a_limit(world):
    world.add(*gang("a", 1, group={"scheduleTimeoutSeconds": 10, "timeoutPolicy": "Retry"}))
    pauses = []
    for _ in range(10):
        assert world.record("a").phase == "Waiting"
        world.wait(10)
        status = world.record("a")
        assert status.phase == "TimedOut"
        pauses.append((status.attempt.not_before - world.now).total_seconds())
        world.now = status.attempt.not_before

    assert all(2 * 2**n < pause <= 3 * 2**n for n, pause in enumerate(pauses[:6]))
    assert pauses[-1] == 300


def test_the_timeout_stops_for_good_once_the_attempt_has_run(world):
    world.add_nodes(1, gpu=8)
    add_job(world, 1, {"scheduleTimeoutSeconds": 10})
    world.start("a")
    world.change("Job", "a", spec={"suspend": True})
    world.delete("Pod", "a-0")
    world.record("a")
    world.change("Job", "a", spec={"suspend": False})
    world.record("a")

    world.wait(3600)
    assert world.record("a").phase == "Pending"


def test_the_bind_timeout_counts_from_the_last_member_that_was_bound(world):
    world.add_nodes(3, gpu=8)
    add_job(world, 3, {"bindTimeoutSeconds": 100, "scheduleTimeoutSeconds": 1})
    world.record("a")
    for index in range(3):
        world.release(f"a-{index}", f"n{index + 1}", bind=index == 0)
    world.record("a")
    world.wait(99)
    world.release("a-1", "n2")
    world.record("a")

    world.wait(99)
    assert world.record("a").stop is None
    world.wait(1)
    status = world.record("a")
    assert (status.stop.reason, status.stop.final, status.reservation) == ("BindTimeout", False, None)


@pytest.mark.parametrize(
    ("spec", "repaired"),
    [
        ({"backoffLimit": 2}, True),
        ({"backoffLimit": 1}, False),
        ({"backoffLimit": 0, "podFailurePolicy": FREE_REPAIR}, True),
        ({"podFailurePolicy": {"rules": [FREE_REPAIR["rules"][0] | {"action": "FailJob"}]}}, False),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 1}, False),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 2}, True),
    ],
)
def test_a_repair_never_takes_a_jobs_last_retry(world, spec, repaired):
    half_bound(world, **spec)
    assert not world.assess("a").repairs

    world.wait(5)
    assessment = world.assess("a")
    assert [each.name for each in assessment.repairs] == ["a-1"] * repaired
    assert (assessment.status.stop is None) == repaired
    assert assessment.status.attempt.avoid_nodes == ["n2"]


def test_a_job_is_not_resumed_before_its_controller_has_seen_the_suspension(world):
    half_bound(world, backoffLimit=0)
    world.wait(5)
    assert world.record("a").stop
    world.change("Job", "a", spec={"suspend": True})
    world.delete("Pod", "a-0")
    world.delete("Pod", "a-1")
    assert world.record("a").stop

    world.change("Job", "a", status={"conditions": [{"type": "Suspended", "status": "True"}]})
    status = world.record("a")
    assert status.stop is None
    assert status.attempt.not_before > world.now


def test_replacements_are_released_only_as_a_set_that_restores_the_minimum(world):
    world.add_nodes(3, gpu=8)
    add_job(world, 3)
    world.start("a")
    for name in ("a-1", "a-2"):
        world.change("Pod", name, status={"phase": "Failed"})
    world.add(pod("a-3", "a", gpu=8), owner="a")
    assert slots(world.record("a").reservation).total() == 3
    assert world.plan() == {}

    world.add(pod("a-4", "a", gpu=8), owner="a")
    assert world.nodes_of(world.plan()["a"]) == {"a-3": "n2", "a-4": "n3"}


def test_a_retry_does_not_wait_for_an_index_that_has_failed_for_good(world):
    world.add_nodes(2, gpu=8)
    add_job(world, 2, backoffLimitPerIndex=1)
    world.start("a")
    for name in ("a-0", "a-1"):
        world.change("Pod", name, status={"phase": "Failed"})
    world.change("Job", "a", status={"failedIndexes": "0"})
    world.add(pod("retry", "a", gpu=8), owner="a")

    assert list(world.nodes_of(world.plan()["a"])) == ["retry"]


def test_a_pod_that_exits_cleanly_when_it_is_deleted_has_not_succeeded(world):
    world.add_nodes(2, gpu=8)
    world.add(*gang("a", 2, gpu=8))
    world.start("a")
    world.change("Pod", "a-0", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    world.change("Pod", "a-0", status={"phase": "Succeeded"})

    assert world.record("a").members.succeeded == 0


@pytest.mark.parametrize("is_counted_by_the_job", [False, True])
def test_only_its_job_knows_if_a_pod_has_succeeded_as_that_was_suspended(world, is_counted_by_the_job):
    world.add_nodes(2, gpu=8)
    add_job(world, 2)
    world.start("a")
    world.change("Job", "a", spec={"suspend": True}, status={"succeeded": int(is_counted_by_the_job)})
    world.change("Pod", "a-0", status={"phase": "Succeeded"})

    assert world.record("a").members.succeeded == is_counted_by_the_job


def test_a_gang_keeps_its_flavor_between_its_last_pod_s_end_and_its_job_s(world):
    world.add_nodes(1, gpu=8)
    add_job(world, 1)
    world.start("a")
    result = PlanResult(flavor_on=lambda _: "h100")
    world.write_status("a", build_status(world.assess("a"), result, world.now))
    world.change("Pod", "a-0", status={"phase": "Succeeded"})

    status = build_status(world.assess("a"), result, world.now)

    assert (status.phase, status.reservation, status.flavor) == ("Running", None, "h100")


def test_a_success_counts_once_even_if_its_pod_went_before_we_looked(world):
    world.add_nodes(3, gpu=8)
    world.add(*gang("a", 3, gpu=8))
    world.start("a")
    for name in ("a-0", "a-1"):
        world.change("Pod", name, status={"phase": "Succeeded"})
    world.delete("Pod", "a-0")

    assert [world.record("a").members.succeeded for _ in range(3)] == [2, 2, 2]
    assert slots(world.record("a").reservation).total() == 1


def test_a_new_attempt_of_bare_pods_inherits_no_successes(world):
    world.add_nodes(2, gpu=8)
    world.add(*gang("a", 2, gpu=8))
    world.start("a")
    for name in ("a-0", "a-1"):
        world.change("Pod", name, status={"phase": "Succeeded"})
    assert world.record("a").phase == "Succeeded"

    world.add(pod("again", "a", gpu=8))
    status = world.record("a")
    assert (status.attempt.number, status.message) == (2, "1 of 2 members exist")


def test_a_job_that_is_swapped_between_two_looks_begins_a_new_attempt(world):
    add_job(world, 1, {"scheduleTimeoutSeconds": 1})
    world.record("a")
    world.wait(1)
    assert world.record("a").phase == "TimedOut"
    world.delete("Job", "a")
    world.add(job("a", 1, template("a")))
    world.add(pod("new", "a"), owner="a")

    world.record("a")
    status = world.record("a")
    assert (status.phase, status.attempt.number, status.members.present) == ("Waiting", 2, 1)


def test_a_second_look_changes_nothing_and_posts_nothing(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 2, minimum=1, gpu=8))
    first = world.start("a")
    world.wait(100)

    second = world.record("a")
    assert (second, events("test", first, second)) == (first, [])


@pytest.mark.heavy
@pytest.mark.parametrize("size", [10_000, MAX_MEMBERS])
def test_the_status_of_a_huge_gang_fits_in_etcd(world, size):
    world.add(*(node(f"ip-10-0-{n}-10.eu-central-1.compute.internal", {"cpu": "2"}) for n in range(10_000)))
    world.add(*gang("a", size, cpu=2 * 10_000 // size))

    status = world.record("a")
    assert slots(status.reservation).total() == size
    assert len(orjson.dumps(status.to_raw())) < 600_000
