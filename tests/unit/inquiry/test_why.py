"""`why`, offline from a dump."""

from datetime import timedelta

import pytest

from abreast.api.objects import timestamp
from tests.builders import GPU, HOST, QUEUE, flavor, gang, job, pod, pod_group, queue, template

ROLE = "abreast.dev/role"


def suggestions(abreast, name="a"):
    return abreast("why", name, "-o", "json")["suggestions"]


def test_more_nodes_are_counted_with_those_that_the_gangs_ahead_would_take(world, abreast):
    world.add_nodes(3, gpu=8)
    world.add(*(pod(f"busy-{n}", gpu=8, nodeName=f"n{n}") for n in (1, 2)), *gang("first", 3, gpu=8))
    world.wait(5)
    world.add(*gang("second", 3, gpu=8))

    answer = abreast("why", "second", "-o", "json")
    assert answer["suggestions"] == ["add 5 more nodes like n1"]
    assert answer["queue"]["ahead"] == ["test/first"]
    assert answer["funnels"][0]["filters"][-1] == {
        "removed": 1,
        "reason": "are kept for test/first, which is ahead of it",
        "left": 0,
    }


def test_why_names_only_the_limits_that_the_gang_exceeds_unless_asked_for_all(world, abreast):
    world.add_nodes(2, gpu=16)
    world.add(queue("default", capability={GPU: 8, "cpu": 100}), *gang("a", 1, gpu=12, cpu=1))

    limits = abreast("why", "a", "-o", "json")["queue"]["limits"]
    assert {each["resource"]: each["exceeded"] for each in limits} == {GPU: True, "cpu": False}
    assert "capability of 100 cpu" not in abreast("why", "a")
    assert "capability of 100 cpu" in abreast("why", "a", "-o", "wide")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (
            [queue("default", capability={GPU: 8}), *gang("a", 1, gpu=12)],
            [f"raise the capability of the queue default to 12 {GPU}"],
        ),
        ([queue("default", state="Closed"), *gang("a", 1)], ["open the queue default"]),
        (gang("a", 1, group={"queue": "q"}), ["create the Queue q", "submit it to the queue default"]),
        (
            [
                queue("default", state="Closed"),
                queue("ours"),
                *gang("a", 1),
                queue("theirs", namespaceSelector={"matchLabels": {"team": "other"}}),
            ],
            ["submit it to the queue ours", "open the queue default"],
        ),
        (gang("a", 1, nodeSelector={"pool": "none", "rack": "1"}), ["drop pool from the nodeSelector"]),
        (gang("a", 1, gpu=99, nodeSelector={"pool": "none"}), []),
        (gang("a", 1, group={"topology": {"required": "zone"}}), ["prefer zone, and don't require it"]),
    ],
)
def test_only_changes_that_would_start_it_are_suggested(world, abreast, objects, expected):
    world.add_nodes(1, gpu=16, labels={"rack": "1"})
    world.add(*objects)
    assert suggestions(abreast) == expected


def test_a_gang_that_has_timed_out_is_explained_as_if_it_were_in_line(world, abreast):
    world.add_nodes(1, gpu=8)
    world.change("Node", "n1", spec={"unschedulable": True})
    world.add(*gang("a", 1, gpu=8, group={"scheduleTimeoutSeconds": 1}))
    world.record("a")
    world.wait(2)
    assert world.record("a").phase == "TimedOut"
    assert suggestions(abreast) == ["uncordon n1"]


def test_a_gang_that_has_succeeded_misses_no_member(world, abreast):
    world.add_nodes(1, gpu=8)
    world.run("done", 2, gpu=1)
    for name in ("done-0", "done-1"):
        world.change("Pod", name, status={"phase": "Succeeded"})
    world.record("done")
    answer = abreast("why", "done", "-o", "json")
    assert (answer["phase"], answer["members"][0]["missing"]) == ("Succeeded", 0)


def test_missing_members_are_listed_by_role(world, abreast):
    world.add(pod_group("a", 3, minRoleMember={"ps": 1, "worker": 2}), pod("w", "a", labels={ROLE: "worker"}))
    rows = [line.split() for line in abreast("why", "pod/w").splitlines()[-3:]]
    assert rows == [["(all)", "3", "1", "0", "2"], ["ps", "1", "0", "0", "1"], ["worker", "2", "1", "0", "1"]]


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        ("b", "no gang b in the namespace test"),
        ("pod/plain", "is in no gang"),
        ("pod/lost", "test/gone does not exist"),
        ("svc/a", "knows no kind svc"),
    ],
)
def test_a_wrong_subject_gives_one_line(world, abreast, subject, cause):
    world.add(pod("plain"), pod("lost", "gone"))
    (line,) = abreast("why", subject, status=1).splitlines()
    assert cause in line


def test_users_text_cannot_steer_the_terminal(world, abreast):
    world.add(*gang("a", 1, group={"queue": "x\x1b]0;title\x07\nforged"}))
    world.record("a")
    for printed in (abreast("why", "a"), abreast("why", "-o", "wide")):
        assert all(line.isprintable() and not line.startswith("forged") for line in printed.split("\n"))


def test_why_names_the_pods_that_a_preemptor_waits_for_and_until_when(world, abreast):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1))
    world.record("high")
    world.change("Pod", "low-0", metadata={"deletionTimestamp": "2026-01-01T00:05:00Z"})

    said = abreast("why", "high")
    assert "fits now" not in said
    assert said.splitlines()[-1].split() == ["test/low-0", "n1", "in", "4m59s"]


def test_why_says_what_each_flavor_lacks_and_how_to_get_another(world, abreast):
    for model, gpu in (("h100", 8), ("a100", 4), ("l4", 16)):
        world.add_nodes(1, gpu=gpu, labels={"model": model})
        world.add(flavor(model))
    world.add(queue("q", flavors=[{"name": "h100", "capability": {GPU: 4}}, {"name": "a100"}]))
    world.add(*gang("a", 1, gpu=8, group={"queue": "q"}))

    answer = abreast("why", "a", "-o", "json")
    assert [(each["flavor"], each["filters"][-1]["left"]) for each in answer["funnels"]] == [("h100", 1), ("a100", 0)]
    assert answer["suggestions"] == [
        f"raise the capability of the queue q to 8 {GPU} (flavor h100)",
        "let the queue q use the flavor l4",
    ]
    assert "like a-0, on a100" in abreast("why", "a")


def test_why_suggests_a_change_to_the_template_of_a_workload_that_has_no_pods(world, abreast):
    world.add_nodes(1)
    pods = template("job-a", nodeSelector={"pool": "none"}, labels={"abreast.dev/workload": "Job"})
    notes = {"abreast.dev/suspended-by": "job-a"}
    meta = {"name": "a", "labels": {QUEUE: "default"}, "annotations": notes}
    world.add(job("a", 2, pods, suspend=True) | {"apiVersion": "batch/v1", "metadata": meta})
    world.add(pod_group("job-a", 2), owner="a")
    assert suggestions(abreast, "job/a") == ["drop pool from the nodeSelector"]


def test_why_names_the_capability_that_a_gang_has_earmarked(world, abreast):
    world.add_nodes(4, gpu=8)
    world.add(queue("default", capability={GPU: 16}))
    world.run("old", 1, gpu=8)
    world.add(*gang("large", 2, gpu=8))
    assert abreast("why", "large", "-o", "json")["queue"]["earmarks"] == [{"queue": "default", "resource": GPU}]
    assert f"it has earmarked the next {GPU} that the queue default may use" in abreast("why", "large")


def test_why_names_only_the_gangs_of_other_queues_that_keep_its_nodes(world, abreast):
    world.add(queue("other"))
    for model in "xy":
        world.add_nodes(1, gpu=8, labels={"model": model})
        world.add(pod(f"on-{model}", gpu=8, nodeName=f"n{'xy'.index(model) + 1}"))
        world.add(*gang(model, 1, gpu=8, nodeSelector={"model": model}, group={"queue": "other"}))
    world.wait(5)
    world.add(*gang("a", 1, gpu=8, nodeSelector={"model": "y"}))
    assert abreast("why", "a", "-o", "json")["queue"]["ahead"] == ["test/y"]


def test_why_blames_no_guarantee_for_a_capability_that_is_used_up(world, abreast):
    world.add_nodes(3, gpu=8)
    world.add(queue("p", capability={GPU: 16}), queue("default", parent="p"))
    world.add(queue("theirs", parent="p", guarantee={GPU: 8}, reclaimable=False))
    world.run("runs", 2, gpu=8, group={"queue": "theirs"})
    world.add(*gang("a", 1, gpu=8))
    limits = abreast("why", "a", "-o", "json")["queue"]["limits"]
    assert [each["limit"] for each in limits] == ["the queue p uses 16 of its capability of 16"]


def test_why_shows_the_spares_that_a_gang_has_or_needs(world, abreast):
    world.add_nodes(2, gpu=8)
    world.run("runs", 1, gpu=8, group={"spares": 1})
    world.add(*gang("waits", 1, gpu=8, group={"spares": 2}))
    assert abreast("why", "runs", "-o", "json")["spares"] == {"wanted": 1, "nodes": ["n2"]}
    assert "It has 1 of 1 spare, on n2." in abreast("why", "runs")
    assert "It needs room for 2 spares too." in abreast("why", "waits")


def test_why_names_the_pods_that_keep_a_reserved_gang_at_its_limit(world, abreast):
    world.add_nodes(3, gpu=8)
    world.add(queue("default", capability={GPU: 8}))
    world.run("old", 1, gpu=8)
    world.change("Pod", "old-0", metadata={"deletionTimestamp": timestamp(world.now + timedelta(seconds=30))})
    world.change("PodGroup", "old", spec={"suspend": True})
    world.record("old")
    world.add(*gang("next", 1, gpu=8, nodeSelector={HOST: "n3"}))
    world.change(
        "PodGroup", "next", status={"phase": "Waiting", "reservation": [{"requests": {GPU: "8"}, "nodes": "n3"}]}
    )
    assert [each["pod"] for each in abreast("why", "next", "-o", "json")["waitsFor"]] == ["test/old-0"]


def test_a_gang_that_a_reservation_keeps_off_is_told_to_set_a_limit(world, abreast):
    world.add_nodes(1, gpu=8)
    times = {name: (world.now + timedelta(hours=hours)).isoformat() for name, hours in (("start", 1), ("end", 2))}
    world.add({"kind": "NodeReservation", "metadata": {"name": "repair"}, "spec": times, "status": {"nodes": ["n1"]}})
    world.add(*gang("a", 1, gpu=8))
    assert suggestions(abreast) == [
        "set maxRuntimeSeconds under 3540, so that it ends before the NodeReservation repair"
    ]


@pytest.mark.parametrize("preemptible", [True, False])
def test_a_running_gang_is_told_when_its_time_slice_is_over(world, abreast, preemptible):
    world.add_nodes(1, gpu=8)
    world.add(queue("default", timeSliceSeconds=600, deserved={GPU: 8}))
    group, member = gang("a", 1, gpu=8, group={"preemptible": preemptible})
    world.add(group, job("a", 1, template()))
    world.add(member, owner="a")
    world.start("a")
    world.wait(60)
    assert ("(in 9m) its time slice is over" in abreast("why", "a")) == preemptible
