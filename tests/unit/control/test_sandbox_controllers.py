"""The sandbox's stand-ins for other projects' controllers, with no operator running."""

import pytest
import yaml

from abreast.sandbox.controllers import Controllers
from abreast.sandbox.manifests import shipped
from tests.builders import REQUIRED
from tests.e2e.api import kind_of
from tests.virtual.client import VirtualClient

JOB_SET, RAY_CLUSTER = "jobset.x-k8s.io/v1alpha2/JobSet", "ray.io/v1/RayCluster"
RACK = "example.com/rack"
SUSPEND = {
    **dict.fromkeys(("job", "jobset", "trainjob", "raycluster", "rayjob", "sparkapplication"), ("spec", "suspend")),
    **dict.fromkeys(("pytorchjob", "tfjob", "mpijob"), ("spec", "runPolicy", "suspend")),
}


@pytest.fixture(autouse=True)
def client(cluster):
    cluster.operator.stop()
    cluster.api.webhook = lambda pod: None
    for rack in "ab":
        cluster.add_nodes(2, gpu=8, labels={RACK: rack})
    client = VirtualClient(cluster.api)
    cluster.start(Controllers(client).run())
    return client


class Example:
    """A shipped example without its label. A test may edit `body` or `spec` before it submits it."""

    def __init__(self, cluster, name):
        *self._others, self.body = yaml.safe_load_all((shipped("examples") / f"workloads/{name}.yaml").read_text())
        del self.body["metadata"]["labels"]
        self._cluster, self._name, self.spec = cluster, name, self.body["spec"]

    def submit(self, *, suspended=False):
        if suspended:
            *path, field = SUSPEND[self._name]
            parent = self.body
            for each in path:
                parent = parent.setdefault(each, {})
            parent[field] = True
        for each in (*self._others, self.body):
            self._cluster.create(each)
        self._cluster.wait(1)
        return self

    def patch(self, patch):
        self._cluster.patch(kind_of(self.body), "example", patch)
        self._cluster.wait(1)

    def suspend(self, patch):
        for each in reversed(SUSPEND[self._name]):
            patch = {each: patch}
        self.patch(patch)

    @property
    def states(self):
        """Its true conditions, and whatever else its kind reports its state in."""
        status = self._cluster.get(kind_of(self.body), "example")["status"]
        others = (status.get("jobDeploymentStatus"), status.get("applicationState", status).get("state"))
        true = (each["type"] for each in status.get("conditions", ()) if each["status"] == "True")
        return {each.lower() for each in (*true, *others) if each}


@pytest.fixture
def example(cluster):
    return lambda name: Example(cluster, name)


def pods(cluster, phase="Running"):
    return {pod["metadata"]["name"]: pod for pod in cluster.list("Pod") if pod["status"]["phase"] == phase}


def labels(cluster, key, phase="Running"):
    return sorted(pod["metadata"]["labels"].get(key, "") for pod in pods(cluster, phase).values())


def gpus(cluster):
    requests = (pod["spec"]["containers"][0]["resources"]["requests"] for pod in pods(cluster).values())
    return sum(int(each.get("nvidia.com/gpu", 0)) for each in requests)


def uids(cluster):
    return {pod["metadata"]["uid"] for pod in pods(cluster).values()}


@pytest.mark.parametrize(
    ("name", "owners", "label", "values"),
    [
        ("job", "Job Job", "batch.kubernetes.io/job-name", "example example"),
        ("jobset", "Job Job Job", "jobset.sigs.k8s.io/replicatedjob-name", "driver workers workers"),
        ("pytorchjob", "PyTorchJob PyTorchJob", "training.kubeflow.org/replica-type", "master worker"),
        ("tfjob", "TFJob TFJob TFJob", "training.kubeflow.org/replica-type", "ps worker worker"),
        ("mpijob", "Job MPIJob MPIJob", "training.kubeflow.org/job-role", "launcher worker worker"),
        ("raycluster", "RayCluster RayCluster RayCluster", "ray.io/group", "gpu gpu headgroup"),
        ("rayjob", "Job RayCluster RayCluster RayCluster", "ray.io/node-type", " head worker worker"),
        ("sparkapplication", "Pod Pod SparkApplication", "spark-exec-id", " 1 2"),
        ("leaderworkerset", "StatefulSet StatefulSet", "leaderworkerset.sigs.k8s.io/worker-index", "0 1"),
        ("statefulset", "StatefulSet StatefulSet", "apps.kubernetes.io/pod-index", "0 1"),
        ("deployment", "ReplicaSet ReplicaSet", "app", "example example"),
    ],
)
def test_pods_have_the_real_owners_and_labels_and_go_with_their_workload(cluster, example, name, owners, label, values):
    workload = example(name).submit()

    assert sorted(pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods(cluster).values()) == owners.split()
    assert labels(cluster, label) == values.split(" ")
    assert gpus(cluster) == 16

    cluster.delete(kind_of(workload.body), "example")
    cluster.wait(1)
    assert not cluster.list("Pod")


@pytest.mark.parametrize("name", SUSPEND)
def test_a_suspended_workload_has_no_pods_and_a_resumed_one_runs_to_its_end(cluster, client, example, name):
    workload = example(name).submit(suspended=True)
    for _ in range(2):
        assert "suspended" in workload.states
        assert not cluster.list("Pod")
        workload.suspend(False)
        assert pods(cluster)
        workload.suspend(True)

    workload.suspend(False)
    cluster.wait(70)
    assert workload.states & ({"ready"} if name == "raycluster" else {"complete", "completed", "succeeded"})
    assert gpus(cluster) == (16 if name == "raycluster" else 0)

    client.before.append(lambda request: pytest.fail(f"an idle stand-in sent {request}"))
    cluster.wait(100)


@pytest.mark.parametrize(
    ("name", "first"),
    [("mpijob", 2), ("rayjob", 3), ("sparkapplication", 1), ("leaderworkerset", 1), ("statefulset", 1), ("jobset", 1)],
)
def test_later_pods_wait_for_the_earlier_ones_to_run(cluster, scheduler, example, name, first):
    workload = example(name)
    workload.spec |= {
        "leaderworkerset": {"startupPolicy": "LeaderReady"},
        "statefulset": {"podManagementPolicy": "OrderedReady"},
        "jobset": {"startupPolicy": {"startupPolicyOrder": "InOrder"}},
    }.get(name, {})
    with scheduler.frozen():
        workload.submit()
        assert len(cluster.list("Pod")) == first

    cluster.wait(1)
    assert len(pods(cluster)) > first


def test_a_job_that_depends_on_a_ready_one_is_created_once_that_is_ready(cluster, scheduler, example):
    jobset = example("jobset")
    jobset.spec["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Ready"}]
    with scheduler.frozen():
        jobset.submit()
        assert len(cluster.list("Job")) == 1

    cluster.wait(1)
    assert gpus(cluster) == 16


def test_followers_are_created_in_the_domain_where_their_leader_is_bound(cluster, scheduler, example):
    jobset = example("jobset")
    del jobset.spec["replicatedJobs"][0]
    jobset.body["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
    with scheduler.frozen():
        jobset.submit()
        (leader,) = cluster.list("Pod")
        for kind in ("podAffinity", "podAntiAffinity"):
            assert leader["spec"]["affinity"][kind][REQUIRED][0]["topologyKey"] == RACK

    cluster.wait(1)
    assert [pod["spec"].get("nodeSelector") for pod in pods(cluster).values()] == [None, {RACK: "a"}]


def test_a_jobset_restarts_as_often_as_it_may_and_then_fails(cluster, example):
    jobset = example("jobset")
    jobset.spec["failurePolicy"] = {"maxRestarts": 1}
    jobset.submit()
    for attempt in "01":
        assert labels(cluster, "jobset.sigs.k8s.io/restart-attempt") == [attempt] * 3
        failed = {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
        cluster.api.change("jobs.batch", cluster.get("Job", "example-driver-0"), failed)
        cluster.wait(1)

    assert "failed" in jobset.states
    assert gpus(cluster) == 0


def test_labels_added_to_a_train_jobs_jobset_reach_the_initializer_and_then_the_nodes(cluster, example):
    job = example("trainjob").submit(suspended=True)
    path = "/spec/replicatedJobs/{}/template/spec/template/metadata"
    additions = [{"op": "add", "path": path.format(n), "value": {"labels": {"added": "yes"}}} for n in (0, 1)]
    cluster.patch(JOB_SET, "example", additions)

    job.suspend(False)
    assert (labels(cluster, "added"), gpus(cluster)) == (["yes"], 0)
    cluster.wait(31)
    assert (labels(cluster, "added"), gpus(cluster)) == (["yes", "yes"], 16)


def test_a_launcher_that_was_created_suspended_does_not_wait_for_its_workers(cluster, scheduler, example):
    job = example("mpijob").submit(suspended=True)
    with scheduler.frozen():
        job.suspend(False)
        assert len(cluster.list("Pod")) == 3


@pytest.mark.parametrize(("policy", "state"), [("OnFailure", "running"), ("Never", "failed")])
def test_a_failed_kubeflow_pod_is_replaced_only_if_its_restart_policy_says_so(cluster, example, policy, state):
    job = example("pytorchjob")
    job.spec["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = policy
    job.submit()

    cluster.api.change("pods", cluster.get("Pod", "example-worker-0"), {"status": {"phase": "Failed"}})
    cluster.wait(1)
    assert job.states == {"created", state}


@pytest.mark.parametrize(
    ("group", "workers"),
    [({"replicas": 0}, 2), ({"replicas": 9, "maxReplicas": 3}, 3), ({"numOfHosts": 2}, 4), ({"suspend": True}, 0)],
)
def test_a_ray_worker_group_is_kept_within_its_bounds(cluster, example, group, workers):
    ray = example("raycluster")
    ray.spec["workerGroupSpecs"][0] |= group
    ray.submit()
    assert len(pods(cluster)) == 1 + workers


def test_a_ray_job_that_keeps_its_cluster_can_not_be_suspended(cluster, example):
    job = example("rayjob")
    job.spec["shutdownAfterJobFinishes"] = False
    assert job.submit(suspended=True).states == {"validationfailed"}
    assert not cluster.list(RAY_CLUSTER)


@pytest.mark.parametrize(
    ("app", "driver", "requests"),
    [
        ({}, {}, {"cpu": "1", "memory": "2432Mi"}),
        ({"type": "Python"}, {"coreRequest": "500m"}, {"cpu": "500m", "memory": "2867Mi"}),
        ({"memoryOverheadFactor": "0.5"}, {"cores": 2}, {"cpu": "2", "memory": "3072Mi"}),
        ({}, {"memoryOverhead": "100"}, {"cpu": "1", "memory": "2148Mi"}),
    ],
)
def test_spark_adds_an_overhead_to_the_memory(cluster, example, app, driver, requests):
    spark = example("sparkapplication")
    spark.spec |= app | {"driver": spark.spec["driver"] | driver}
    spark.submit()
    assert pods(cluster)["example-driver"]["spec"]["containers"][0]["resources"]["requests"] == requests


def test_a_lost_executor_is_replaced_by_one_with_a_new_id(cluster, example):
    example("sparkapplication").submit()
    cluster.delete("Pod", next(name for name in pods(cluster) if name.endswith("exec-2")))
    cluster.wait(1)
    assert labels(cluster, "spark-exec-id") == ["", "1", "3"]


@pytest.mark.parametrize(("policy", "survivors"), [("RecreateGroupOnPodRestart", 2), ("None", 3)])
def test_a_group_that_loses_a_worker_is_created_again(cluster, example, policy, survivors):
    lws = example("leaderworkerset")
    lws.spec["leaderWorkerTemplate"]["restartPolicy"] = policy
    lws.submit().patch({"spec": {"replicas": 2}})
    before = uids(cluster)

    cluster.delete("Pod", "example-1-1")
    cluster.wait(2)
    assert labels(cluster, "leaderworkerset.sigs.k8s.io/group-index") == ["0", "0", "1", "1"]
    assert len(uids(cluster) & before) == survivors


@pytest.mark.parametrize(("counts", "made"), [({}, 1), ({"parallelism": 2}, 2), ({"completions": 2}, 2)])
def test_a_job_needs_neither_an_index_nor_counts(cluster, example, counts, made):
    job = example("job")
    job.body["spec"] = {"template": job.spec["template"]} | counts
    job.submit()
    cluster.wait(61)
    assert "complete" in job.states
    assert len(pods(cluster, "Succeeded")) == len(cluster.list("Pod")) == made
