"""`why` and `plan`, offline from a dump."""

import gzip
import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from abreast.adapters.enabled import ADAPTERS
from abreast.api.config import Config
from abreast.api.objects import timestamp
from abreast.cli import main
from abreast.inquiry import booking
from abreast.inquiry.doctor import judge_version
from abreast.inquiry.dump import Dump
from abreast.inquiry.scrub import scrubber
from abreast.sandbox.manifests import NodePool, node_pools, shipped
from tests.builders import GPU, HOST, QUEUE, flavor, gang, job, pod, pod_group, queue, template
from tests.devices import claim_template, device_class, gpus, own, request, resource_slice
from tests.e2e.random_cases import Case, shared_objects
from tests.unit.world import World, what_if
from tests.workloads import manifests

ROLE = "abreast.dev/role"
TRAINING = (shipped("examples") / "training.yaml").read_text()


@pytest.fixture
def abreast(world, tmp_path):
    def run(*arguments, status=0, stdin=None, config=None):
        objects = {}
        for (kind, _), body in world.objects.items():
            objects.setdefault(kind, []).append(scrubber(kind, [])(body))
        (tmp_path / "dump").write_bytes(gzip.compress(Dump(world.now, "home", config or Config(), objects).to_bytes()))
        words = [*map(str, arguments), "-n", "test", "--from", str(tmp_path / "dump")]
        result = CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "json" in arguments else result.output

    return run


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


def test_list_names_failed_gangs_and_puts_no_start_in_the_past(world, abreast):
    estimate = {"restsOn": "Guesses", "waitsFor": "a"}
    for name, hours in (("late", -1), ("soon", 1)):
        start = timestamp(world.now + timedelta(hours=hours))
        world.add(pod_group(name, 1) | {"status": {"phase": "Waiting", "estimatedStart": start, "estimate": estimate}})
    world.add(pod_group("short", 1) | {"status": {"phase": "Failed"}})

    _, late, soon, footer = abreast("list").splitlines()
    assert ("~now" in late, "in ~1h" in soon) == (True, True)
    assert footer.startswith("1 gang has failed: short.")
    assert list(abreast("list", "-o", "json")) == ["gangs"]


def test_list_suggests_a_queue_for_a_misspelt_one(world, abreast):
    world.add(pod_group("a", 1, queue="vision"))

    assert abreast("list", "--queue", "vison").endswith("in the queue vison here; did you mean vision?\n")
    assert abreast("list", "--queue", "speech").endswith("in the queue speech here; try -A.\n")


def test_a_dump_is_read_as_of_the_day_on_which_it_was_taken(world, abreast):
    tomorrow = world.now.date() + timedelta(days=1)
    assert "which is after today" in abreast("usage", "--since", tomorrow, status=2)


def test_a_reservation_warns_if_it_takes_every_node_or_is_for_a_closed_queue(world):
    world.add_nodes(2)
    world.add(queue("q", state="Closed"))
    body = booking.manifest("all", world.now, world.now + timedelta(hours=1), "", None, ["q"])
    cluster = what_if(world)
    cluster.cache.node_reservations.is_listed = True
    assert booking.check(cluster, body)[1] == [
        "it takes every node of the cluster, since it has neither --selector nor --count",
        "the queue q is closed",
    ]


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


def test_scrubbing_keeps_all_that_the_planner_reads():
    """On the random cases that are compared with kube-scheduler."""
    compared = set()
    for seed in range(60):
        whole, scrubbed = World(), World()
        whole.add(*(body for body in (*shared_objects(), *Case(seed).objects) if body["kind"] in whole.kinds))
        for (kind, _), body in whole.objects.items():
            scrubbed.store(kind).put(scrubber(kind, [])(body))
        for kind in {kind for kind, _ in whole.objects}:
            assert scrubbed.store(kind).records == whole.store(kind).records
            compared |= {kind} if whole.store(kind).records else set()
    assert compared >= {"Pod", "Node", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "CSINode"}


DOCUMENTS = list(yaml.safe_load_all(TRAINING))
SPELLINGS = {
    "as written": TRAINING.encode(),
    "CRLF and a byte-order mark": TRAINING.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": TRAINING.encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{TRAINING}...\n---\n".encode(),
    "the Job first": yaml.safe_dump_all(DOCUMENTS[::-1]).encode(),
    "a List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": DOCUMENTS}).encode(),
    "JSON with tabs": json.dumps({"apiVersion": "v1", "kind": "List", "items": DOCUMENTS}, indent="\t").encode(),
    "a stream of JSON": "".join(map(json.dumps, DOCUMENTS)).encode(),
    "from kubectl get": TRAINING.replace(
        "  name: training", "  name: training\n  uid: old\n  creationTimestamp: null"
    ).encode(),
    **{
        f"cpu: {cpu}": TRAINING.replace("100m", cpu).encode()
        for cpu in ("0.1", '".1"', "1e-1", "1.0e-1", "100000u", "+0.1")
    },
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_plan_reads_manifests_as_people_save_them(world, abreast, content):
    world.add_nodes(2, cpu="299m")
    (verdict,) = abreast("plan", "-f", "-", "-o", "json", stdin=content)["gangs"]
    assert verdict["nodes"] == {"n1": 2, "n2": 2}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("100m", "1 core", "the Job training in standard input is wrong: ValueError: '1 core' is not a quantity"),
        ("minMember: 4", "minMember: 4\n  minMembers: 4", "unknown field spec.minMembers"),
        ("name: training", "name: Träning", "metadata.name must be at most 63 lower-case letters"),
        ("minMember: 4", "minMember: 0", "spec.minMember"),
        ("minMember: 4", 'minMember: "4"', "spec.minMember: Input should be a valid integer"),
        ("minMember: 4", 'minMember: 4\n  suspend: "no"', "spec.suspend: Input should be a valid boolean"),
        ("minMember: 4", "minMember: 4\n  topology: {requierd: zone}", "unknown field spec.topology.requierd"),
        ("minMember: 4", "min_member: 4", "spec.min"),
        ("parallelism: 4", "parallelism: four", "parallelism must be a whole number"),
        ("parallelism: 4", "parallelism: 4\n  parallelism: 5", "parallelism is given twice"),
        ("pod-group: training", "pod-group: 7", "must be a string, so put 7 in quotes"),
        (
            "pod-group: training",
            "pod-group: other",
            "test/other, which is neither in these manifests nor in the cluster",
        ),
        ("      containers:", "      container:", "unknown field spec.template.spec.container"),
        ("restartPolicy: Never", "priorityClassName: high", "there is no PriorityClass high"),
        ("kind: Job", "", "document 2 of standard input is no Kubernetes object"),
        (TRAINING, "", "hold no gang"),
    ],
    ids=lambda text: text[:24],
)
def test_plan_refuses_a_wrong_manifest_with_its_cause_and_its_own_exit_status(abreast, old, new, cause):
    (line,) = abreast("plan", "-f", "-", stdin=TRAINING.replace(old, new), status=2).splitlines()
    assert cause in line


@pytest.mark.parametrize("example", sorted(shipped("examples").rglob("*.yaml")), ids=lambda path: path.name)
def test_plan_knows_every_example(world, abreast, example):
    world.add(*node_pools([NodePool("H100", 4, 8)], as_devices=example.stem == "devices"))
    # A new offer counts only once the operator has mirrored it.
    waits = example.stem in ("timeout", "reclaimed", "katalyst", "idle-services")
    printed = abreast("plan", "-f", example, status=int(waits), config=Config(adapters=list(ADAPTERS)))
    assert ("would wait" if waits else "would start now") in printed


def test_plan_does_not_say_that_a_suspended_job_starts_and_it_passes_on_warnings(world, abreast):
    world.add_nodes(2)
    suspended = TRAINING.replace("parallelism: 4", "parallelism: 4\n  suspend: true")
    assert "is suspended; if it were resumed now, it would start" in abreast(
        "plan", "-f", "-", stdin=suspended, status=1
    )
    unlisted = TRAINING.replace("minMember: 4", "minMember: 4\n  priorityClassName: high")
    assert "does not list high" in abreast("plan", "-f", "-", stdin=unlisted)
    misspelt = yaml.safe_dump({"apiVersion": "v1"} | pod("a", labels={"abreast.dev/queu": "default"}))
    assert "did you mean abreast.dev/queue?" in abreast("plan", "-f", "-", stdin=misspelt, status=2)


def test_a_dump_in_the_first_format_is_still_read():
    dump = Path(__file__).with_name("dump-1.json")
    result = CliRunner().invoke(main, ["why", "beta", "--from", str(dump)], catch_exceptions=False)
    assert "add 2 more nodes like node-1" in result.output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a file that"),
        (b'{"kind": "AbreastDump", "format": 2}', "has the format 2"),
        (b'{"kind": "AbreastDump", "format": 1}', "is damaged"),
        (gzip.compress(b"{}", mtime=0)[:-5], "can't read"),
    ],
)
def test_a_wrong_dump_gives_one_line(tmp_path, content, cause):
    (tmp_path / "dump").write_bytes(content)
    result = CliRunner().invoke(main, ["why", "a", "--from", str(tmp_path / "dump")], catch_exceptions=False)
    assert (result.exit_code, cause in result.output, result.output.count("\n")) == (1, True, 1)


@pytest.mark.parametrize(
    ("version", "result"), [("v1.29.9", "failed"), ("v1.30.0-eks-1", "ok"), ("v1.37.0", "warning")]
)
def test_doctor_judges_the_servers_version(version, result):
    assert judge_version(version).result == result


def test_help_and_completion_load_no_heavy_library():
    code = "import sys, abreast.cli; print({'numpy', 'pydantic', 'kubernetes', 'aiohttp', 'rich'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("containers", "cause"),
    [
        ("[{name: a, image: a, resources: {request: {cpu: 1}}}]", "unknown field spec.containers.0.resources.request"),
        ("{name: a, image: a}", "spec.containers must be a list, with a dash before each item"),
    ],
)
def test_plan_refuses_a_field_that_kubectl_would_refuse(world, abreast, containers, cause):
    world.add_nodes(1)
    meta = "{name: a, labels: {abreast.dev/queue: default}}"
    manifest = f"{{apiVersion: v1, kind: Pod, metadata: {meta}, spec: {{containers: {containers}}}}}"
    assert cause in abreast("plan", "-f", "-", stdin=manifest, status=2)


def test_why_names_the_pods_that_a_preemptor_waits_for_and_until_when(world, abreast):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=1))
    world.record("high")
    world.change("Pod", "low-0", metadata={"deletionTimestamp": "2026-01-01T00:05:00Z"})

    said = abreast("why", "high")
    assert "fits now" not in said
    assert said.splitlines()[-1].split() == ["test/low-0", "n1", "in", "4m59s"]


def test_plan_takes_the_cluster_of_a_ray_job_that_cannot_be_suspended_for_its_gang(world, abreast):
    world.add_nodes(2, gpu=8)
    text = (shipped("examples") / "workloads/rayjob.yaml").read_text().replace("Finishes: true", "Finishes: false")
    assert "test/raycluster-example-new would start now: 3 of 3" in abreast("plan", "-f", "-", stdin=text)


def test_plan_knows_runtime_patches_and_a_leader_worker_sets_exclusive_topology(world, abreast):
    world.add_nodes(4, gpu=8, labels={"rack": "only"})
    runtime, job = manifests("trainjob")
    pods = {"template": {"spec": {"template": {"spec": {"nodeSelector": {"rack": "other"}}}}}}
    patch = {"template": {"spec": {"replicatedJobs": [{"name": "node"} | pods]}}}
    job["spec"]["runtimePatches"] = [{"manager": "me", "trainingRuntimeSpec": patch}]
    assert "rack=other" in abreast("plan", "-f", "-", stdin=json.dumps([runtime, job]), status=1)
    (groups,) = manifests("leaderworkerset")
    groups["metadata"]["annotations"] = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
    groups["spec"]["replicas"] = 2
    assert abreast("plan", "-f", "-", stdin=json.dumps(groups), status=1).count("would start") == 1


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


def test_a_dump_keeps_what_decides_about_devices_and_no_drivers_settings(world, abreast):
    secret = [{"opaque": {"driver": "gpu.example.com", "parameters": {"token": "secret"}}}]
    world.add_nodes(1)
    world.add(device_class(config=secret), resource_slice("n1", gpus(4)))
    world.add(claim_template("low", request(2, "device.attributes['gpu.example.com'].index < 3"), config=secret))
    assert "secret" not in str([scrubber(kind, [])(body) for (kind, _), body in world.objects.items()])

    def plan(size, status):
        manifests = yaml.safe_dump_all(
            {"apiVersion": "v1" if each["kind"] == "Pod" else "abreast.dev/v1alpha1"} | each
            for each in gang("a", size, resourceClaims=own("low"))
        )
        return abreast("plan", "-f", "-", stdin=manifests, status=status)

    assert "would start now" in plan(1, 0)
    assert "lacks free devices for the claim template low" in plan(2, 1)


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


def test_list_does_not_say_that_a_preemptor_starts_now(world, abreast):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=5))
    world.record("high")
    assert "soon" in next(line for line in abreast("list").splitlines() if line.startswith("high")).split()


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


def test_plan_warns_of_a_claim_that_it_cannot_check(world, abreast):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(1)), claim_template("odd", request(1, "ip('::1') != null")))
    member = {"apiVersion": "v1"} | pod("a", labels={QUEUE: "default"}, resourceClaims=own("odd"))
    assert "so it may start elsewhere or not at all" in abreast("plan", "-f", "-", stdin=yaml.safe_dump(member))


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


def test_queues_says_why_the_default_queue_shows_no_share(world, abreast):
    world.add_nodes(1)
    world.run("a", 1, cpu=1)
    assert "create a Queue" not in abreast("queues")
    world.add(queue("other"))
    assert "default: it has a share by weight too; create a Queue" in abreast("queues")
