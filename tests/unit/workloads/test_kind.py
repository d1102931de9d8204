"""How a kind's description is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.adapters.enabled import Adapters
from abreast.api.config import Config
from abreast.api.workload_kind import KindDescription
from abreast.app.config_file import parse_config
from abreast.handlers.workloads import PATHS, answer
from abreast.inquiry.scrub import scrubber
from abreast.kube.errors import SetupError
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.registry import Registry
from tests.workloads import AT_THE_GATE, SUSPENDABLE, manifests

HERD = WorkloadKind(KindDescription(api_version="example.com/v1", kind="Herd"))
ADAPTERS = Adapters(Config(adapters=["kueue", "volcano"]))
STORED = {"namespace": "test", "uid": "1", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}


def stored(kind):
    body = manifests(kind)[-1]
    body["metadata"] |= STORED
    return ADAPTERS.workloads.find(body["apiVersion"], body["kind"]), body


def test_of_a_custom_resource_only_the_pod_template_is_validated():
    template = {"spec": {"containers": []}}
    assert list(HERD.typed_parts({"spec": {"template": template}})) == [("PodTemplateSpec", template)]


@pytest.mark.parametrize("template", ["a password", 7, True])
def test_a_template_that_is_no_object_is_neither_read_nor_dumped(template):
    herd = {"metadata": {"name": "a"}, "spec": {"replicas": 1, "template": template}}
    assert HERD.pod_templates(herd) == []
    assert HERD.summarize(herd)["problem"] == "it has no pod template with a container"


@pytest.mark.parametrize("name", [*SUSPENDABLE, "leaderworkerset", "statefulset"])
def test_a_dump_keeps_all_that_is_read_of_a_workload_and_no_command(name):
    kind, body = stored(name)
    scrubbed = scrubber(kind.name, [])(body)
    assert kind.parse(scrubbed) == kind.parse(body)
    assert "sleep" not in str(scrubbed)


def places_in(value):
    for key, each in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        yield from places_in(each) if isinstance(each, (dict, list)) else ()


@given(
    st.sampled_from([*SUSPENDABLE, *AT_THE_GATE, "cronjob"]),
    st.integers(0, 1000),
    st.sampled_from([None, "x", -1, 10**30, 1.5, True, [], {}, [1], {"a": 1}]),
    st.sampled_from(sorted(PATHS)),
)
def test_the_webhook_answers_whatever_a_spec_holds(name, place, value, path):
    _, body = stored(name)
    places = list(places_in(body["spec"]))
    parent, key = places[place % len(places)]
    parent[key] = value
    review = {"apiVersion": "v", "request": {"uid": "u", "object": body, "oldObject": stored(name)[1]}}
    response = answer(ADAPTERS, path, review)["response"]
    assert response["allowed"] or response["status"]["message"]


@pytest.mark.parametrize(
    ("fields", "requests"),
    [
        ({}, {"cpu": "1", "memory": "1408Mi"}),
        ({"memory": "8g", "cores": 4, "coreRequest": "500m"}, {"cpu": "500m", "memory": "9011Mi"}),
        ({"memory": "512m", "memoryOverhead": "1g", "cores": 2}, {"cpu": "2", "memory": "1536Mi"}),
    ],
)
def test_a_spark_pod_asks_for_its_cores_and_its_memory_with_the_overhead(fields, requests):
    kind, body = stored("sparkapplication")
    body["spec"] |= {"type": "Scala", "driver": fields}
    resources = kind.pod_templates(body)[0]["spec"]["containers"][0]["resources"]
    assert resources["limits"] | resources["requests"] == requests


@pytest.mark.parametrize("size", ["1g", "1073741824"])
def test_sparks_off_heap_size_is_in_bytes_unless_it_has_a_unit(size):
    kind, body = stored("sparkapplication")
    conf = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": size}
    body["spec"] |= {"type": "Scala", "executor": {"instances": 1}, "sparkConf": conf}
    assert kind.pod_templates(body)[1]["spec"]["containers"][0]["resources"]["limits"] == {"memory": "2432Mi"}


def test_a_configured_kind_with_a_built_in_name_gets_other_names_for_its_gangs_and_in_dumps():
    registry = Registry([KindDescription(api_version="batch.volcano.sh/v1alpha1", kind="Job")])
    theirs, ours = registry.named("Job")
    assert [each.name_gang("a") for each in (theirs, ours)] == ["job.batch.volcano.sh-a", "job-a"]
    assert [registry.unique_name(each.resource) for each in (theirs, ours)] == ["batch.volcano.sh/v1alpha1/Job", "Job"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{apiVersion: a.b/v1, kind: A, succeeded: 'status.done ==='}", "workloads.0.succeeded"),
        ("{apiVersion: a.b/v1, kind: A, succeeded: 'conditon(@)'}", "no function conditon"),
        ("{apiVersion: a.b/v1, kind: A, podSets: [{path: 'spec..x'}]}", "workloads.0.podSets.0.path"),
        ("{apiVersion: batch/v1, kind: Job}", "only a custom resource can be described"),
    ],
)
def test_a_wrong_description_is_refused_by_name(entry, cause):
    with pytest.raises(SetupError, match=cause):
        parse_config(f"workloads: [{entry}]".encode(), "it")


def test_a_text_in_double_quotes_is_not_taken_for_a_success():
    with pytest.raises(ValueError, match="single quotes"):
        KindDescription(api_version="example.com/v1", kind="Herd", succeeded='status.phase == "Done"')


def test_the_launcher_of_either_version_of_mpi_job_has_its_role():
    prefix, role_of = "training.kubeflow.org/", Registry().pod_rules.role_of
    for labels in ({"job-role": "master", "replica-type": "launcher"}, {"job-role": "launcher"}):
        labels = {prefix + key: value for key, value in labels.items()} | {"abreast.dev/workload": "MPIJob"}
        assert role_of(None, labels) == "launcher"


def test_rays_head_has_the_containers_that_kuberay_adds_and_an_interactive_job_is_not_suspended():
    body, kind = manifests("rayjob")[0], Registry().find("ray.io/v1", "RayJob")
    body["spec"]["submissionMode"] = "SidecarMode"
    body["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] = True
    head = next(kind.pod_sets(body)).template["spec"]["containers"]
    assert [each["name"] for each in head[1:]] == ["ray-job-submitter", "autoscaler"]
    assert kind.is_suspendable(body)
    body["spec"]["submissionMode"] = "InteractiveMode"
    assert not kind.is_suspendable(body)
