"""Workloads whose pods come in stages, are scaled, or wait at the gate."""

import pytest

from tests.builders import GROUP, QUEUE, REQUIRED, gang, on_label, pod, pod_group
from tests.e2e.api import eventually
from tests.e2e.cluster import name_of
from tests.unit.control.workloads.test_queued import add_to_pods
from tests.workloads import SPEC, Example

RACK = "example.com/rack"


def templates_in(value):
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from templates_in(each)


def label_templates(example, labels):
    del example.body["metadata"]["labels"]
    for each in templates_in(example.spec):
        each.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
    return example


def test_no_gpu_is_held_for_an_initializer_and_its_trainers_keep_their_age(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "trainjob").submit()
    assert [each["role"] for each in example.gang.wait_until("Running")["reservation"]] == ["dataset-initializer"]
    meanwhile = cluster.submit(gang("meanwhile", 2, gpu=8))
    meanwhile.wait_until("Running")
    began = example.gang.status["attempt"]["startedAt"]
    assert example.gang.wait_for_event("NextStageWaits")["type"] == "Normal"
    assert example.gang.wait_until("Waiting", "for role node")["attempt"]["startedAt"] == began
    meanwhile.finish()
    example.wait_until_running()
    example.gang.wait_until("Succeeded")


@pytest.mark.parametrize("kind", ["sparkapplication", "statefulset", "leaderworkerset"])
def test_the_first_stage_starts_only_with_room_for_the_later_ones_and_then_all_are_needed(cluster, kind):
    cluster.add_nodes(2, gpu=8)
    blocker = cluster.submit(gang("blocker", 1, gpu=8))
    blocker.wait_until("Running")
    example = Example(cluster, kind, seconds=3600)
    later = {
        "statefulset": {"podManagementPolicy": "OrderedReady"},
        "leaderworkerset": {"startupPolicy": "LeaderReady"},
    }
    example.spec |= later.get(kind, {})
    example.submit().wait_until_waiting("expected later")
    assert not any("nodeName" in each["spec"] for each in example.pods)
    blocker.finish()
    example.wait_until_running()
    eventually(lambda: not example.groups[0]["status"]["attempt"].keys() & {"runningMinimum", "stagesSince"})


def test_a_later_stage_that_has_lost_its_room_gets_the_gang_stopped(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "sparkapplication", seconds=3600).stating("bindTimeoutSeconds: 20")
    with cluster.refusing_pods("example-0"):
        example.submit().gang.wait_until("Running", "2 more are expected")
        eventually(lambda: example.gang.placeholders == ["n1", "n2"])
        cluster.taint("n2")
    assert "1 later member still had no room" in example.gang.wait_for_event("BindTimeout")["message"]
    eventually(lambda: not example.pods)


def test_a_group_whose_leader_goes_starts_again_in_its_own_room(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "leaderworkerset", seconds=3600)
    example.spec["startupPolicy"] = "LeaderReady"
    example.submit().wait_until_running()
    waiting, before = cluster.submit(gang("waiting", 1, gpu=8)), {each["metadata"]["uid"] for each in example.pods}
    cluster.wait(3000)
    cluster.delete("Pod", "example-0")
    eventually(lambda: example.gpus == 16 and not before & {each["metadata"]["uid"] for each in example.pods})
    assert waiting.nodes == []


def test_each_group_of_a_leader_worker_set_is_a_gang_that_goes_when_it_is_scaled_away(cluster):
    cluster.add_nodes(5, gpu=8)
    example = Example(cluster, "leaderworkerset", seconds=3600)
    example.spec["replicas"] = 3
    example.submit().wait_until_running(32)
    phases = {"leaderworkerset-example-0": "Running", "leaderworkerset-example-1": "Running"}
    eventually(lambda: sorted(each["status"]["phase"] for each in example.groups) == ["Running", "Running", "Waiting"])
    example.patch({"spec": {"replicas": 2}})
    eventually(lambda: {name_of(each): each["status"]["phase"] for each in example.groups} == phases)


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_the_size_follows_rays_autoscaler_and_no_member_is_stopped(cluster, kind):
    def scale(replicas):
        (ray,) = cluster.list("ray.io/v1/RayCluster")
        fields = ("replicas", "minReplicas", "maxReplicas")
        patch = [{"op": "add", "path": f"/spec/workerGroupSpecs/0/{each}", "value": replicas} for each in fields]
        cluster.patch("ray.io/v1/RayCluster", name_of(ray), patch)

    cluster.add_nodes(3, gpu=8)
    example = Example(cluster, kind, seconds=3600).submit()
    example.wait_until_running()
    for replicas, gpus in ((4, 24), (1, 8)):
        scale(replicas)
        cluster.wait(400)
        assert (example.gpus, example.gang.status["phase"]) == (gpus, "Running")
        assert example.groups[0]["spec"]["minRoleMember"]["gpu"] == replicas
    assert not example.gang.events.keys() & {"RecoveryTimeout", "BindTimeout"}


def test_under_exclusive_topology_each_job_gets_a_domain_with_room_for_its_followers(cluster):
    for rack, nodes in (("small", 1), ("a", 2), ("b", 2)):
        cluster.add_nodes(nodes, gpu=8, labels={RACK: rack})
    example = Example(cluster, "jobset", seconds=3600)
    example.body["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
    jobs = example.spec["replicatedJobs"] = example.spec["replicatedJobs"][-1:]
    jobs[0]["replicas"] = 2
    jobs[0]["template"]["spec"] |= {"parallelism": 2, "completions": 2}
    example.submit().wait_until_running(32)
    nodes = [each["spec"]["nodeName"] for each in example.pods]
    assert sorted(map(sorted, (nodes[:2], nodes[2:]))) == [["n2", "n3"], ["n4", "n5"]]


@pytest.mark.parametrize("kind", ["jobset", "pytorchjob", "mpijob", "raycluster", "leaderworkerset"])
def test_with_the_label_on_its_templates_its_pods_are_one_gang_at_the_gate(cluster, kind):
    cluster.add_nodes(1, gpu=8)
    example = label_templates(Example(cluster, kind, seconds=3600), {QUEUE: "default"}).submit()
    example.wait_until_waiting()
    assert (len(example.groups), example.gpus, len(example.pods) >= 2) == (1, 0, True)
    cluster.add_nodes(1, gpu=8)
    example.wait_until_running()


@pytest.mark.parametrize("kind", ["jobset", "pytorchjob"])
@pytest.mark.parametrize("labels", [{QUEUE: "default"}, {GROUP: "own"}], ids=str)
def test_such_a_workload_too_is_stopped_by_suspending_it(cluster, operator, kind, labels):
    cluster.add_nodes(2, gpu=8)
    cluster.create(pod_group("own", 2))
    example = label_templates(Example(cluster, kind, seconds=3600), labels).submit()
    example.wait_until_running()
    own = cluster.gang("own") if GROUP in labels else example.gang
    own.edit(suspend=True)
    eventually(lambda: not example.pods)
    assert not [each for each in operator.client.writes if each.subresource == "eviction"]
    own.edit(suspend=False)
    example.wait_until_running()


def test_a_deployments_replicas_are_gangs_named_after_their_pods_unless_it_states_a_size(cluster):
    cluster.add_nodes(1, gpu=8)
    single = Example(cluster, "deployment", "single", 3600).stating("preemptible: false").submit()
    single.wait_until_running(8)
    assert [name_of(each).rpartition("-")[0] for each in single.groups] == [f"pod-{name_of(p)}" for p in single.pods]
    assert [each["spec"]["preemptible"] for each in single.groups] == [False, False]
    single.delete()
    together = Example(cluster, "deployment", "together", 3600).stating("minMember: 2").submit()
    together.wait_until_waiting()
    assert (len(together.groups), together.gpus) == (1, 0)


HERD = {"apiVersion": "example.com/v1", "kind": "Herd"}


def test_the_pods_of_an_unknown_kind_are_told_what_to_write(cluster):
    cluster.add_nodes(1)
    body = pod("a", labels={QUEUE: "default"})
    body["metadata"]["ownerReferences"] = [HERD | {"name": "h", "uid": "1", "controller": True}]
    name = f"pod-a-{cluster.create(body)['metadata']['uid'][:5]}"
    assert SPEC in cluster.wait_for_event("PodGroup", name, "GangOfOne")["message"]


def test_an_administrator_describes_a_kind_with_no_code(cluster, operator):
    sets = [
        {"path": "spec.flocks.*", "role": "set.name", "template": "pod", "count": "product([set.rows, set.columns])"}
    ]
    operator.start({"workloads": [HERD | {"podSets": sets, "suspend": "spec.asleep", "succeeded": "status.fed"}]})
    cluster.add_nodes(1, gpu=4)
    flock = {"name": "Sheep", "rows": 2, "columns": 3, "pod": {"spec": pod("", gpu=1)["spec"]}}
    cluster.create(HERD | {"metadata": {"name": "h", "labels": {QUEUE: "default"}}, "spec": {"flocks": [flock]}})
    herd = cluster.gang("herd-h")
    herd.wait_until("Waiting", "6")
    cluster.add_nodes(1, gpu=4)
    spec = eventually(lambda: (spec := cluster.get("example.com/v1/Herd", "h")["spec"])["asleep"] is False and spec)
    for number in range(6):
        made = spec["flocks"][0]["pod"]
        cluster.create(made | {"kind": "Pod", "metadata": made["metadata"] | {"name": f"h-{number}"}})
    herd.wait_until("Running")
    cluster.patch("example.com/v1/Herd", "h/status", {"status": {"fed": True}})
    herd.wait_until("Succeeded")


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("pytorchjob", lambda spec: spec["pytorchReplicaSpecs"]["Worker"].update(replicas="two"), "not 'two'"),
        ("pytorchjob", lambda spec: spec["pytorchReplicaSpecs"]["Worker"].update(replicas=10**9), "at most 20000"),
        ("pytorchjob", lambda spec: spec["pytorchReplicaSpecs"]["Worker"].pop("template"), "no pod template"),
        ("trainjob", lambda spec: spec["runtimeRef"].update(name="none"), "its controller has not created"),
    ],
)
def test_a_workload_that_can_have_no_gang_is_told_why(cluster, kind, change, cause):
    example = Example(cluster, kind)
    change(example.spec)
    example.submit()
    assert cause in cluster.wait_for_event(example.body["kind"], "example", "InvalidWorkload")["message"]


def test_spark_may_give_up_executors_under_dynamic_allocation(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "sparkapplication", seconds=100_000)
    example.spec["dynamicAllocation"] = {"enabled": True, "initialExecutors": 2}
    example.submit().wait_until_running()
    with cluster.refusing_pods("example"):
        cluster.delete("Pod", next(name for name in example.gang.names if "exec" in name))
        cluster.wait(1000)
        assert (example.gpus, example.gang.status["phase"]) == (8, "Running")


def test_a_ray_cluster_that_has_scaled_itself_past_the_nodes_comes_back_after_a_stop(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "raycluster")
    example.spec["enableInTreeAutoscaling"] = True
    example.spec["workerGroupSpecs"][0] |= {"replicas": 1, "minReplicas": 1, "maxReplicas": 10}
    example.submit().wait_until_running(8)
    example.patch([{"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 5}])
    example.wait_until_running()
    example.gang.edit(suspend=True)
    eventually(lambda: not example.pods)
    example.gang.edit(suspend=False)
    example.wait_until_running()


def test_an_elastic_pytorch_job_starts_with_its_fewest_workers(cluster):
    cluster.add_nodes(2, gpu=8)
    example = Example(cluster, "pytorchjob")
    example.spec["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 4}
    example.spec["pytorchReplicaSpecs"]["Worker"]["replicas"] = 4
    example.submit().gang.wait_until("Running", "2 of 5")


def test_a_later_member_that_never_fits_stops_its_gang_only_a_few_times(cluster):
    cluster.add_nodes(2, gpu=8)
    nowhere = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [on_label("no", "Exists")]}}}
    add_to_pods(cluster, lambda pod: "exec" in pod["metadata"]["name"] and pod["spec"].update(affinity=nowhere))
    example = Example(cluster, "sparkapplication", seconds=100_000).submit()
    cluster.wait(3000)
    assert example.gang.status["attempt"]["setbacks"] == 3
