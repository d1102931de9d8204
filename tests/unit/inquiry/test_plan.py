"""`plan`, offline from a dump."""

import json

import pytest
import yaml

from abreast.adapters.enabled import ADAPTERS
from abreast.api.config import Config
from abreast.sandbox.manifests import NodePool, node_pools, shipped
from tests.builders import QUEUE, pod
from tests.devices import claim_template, device_class, gpus, own, request, resource_slice
from tests.workloads import manifests

TRAINING = (shipped("examples") / "training.yaml").read_text()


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


def test_plan_warns_of_a_claim_that_it_cannot_check(world, abreast):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(1)), claim_template("odd", request(1, "ip('::1') != null")))
    member = {"apiVersion": "v1"} | pod("a", labels={QUEUE: "default"}, resourceClaims=own("odd"))
    assert "so it may start elsewhere or not at all" in abreast("plan", "-f", "-", stdin=yaml.safe_dump(member))
