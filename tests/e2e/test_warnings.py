"""Nothing is ignored in silence."""

import json
import subprocess

import pytest

from tests.builders import QUEUE, gang, job, pod, replicated, template

MISSPELT = "Abreast ignores the label abreast.dev/queu; did you mean abreast.dev/queue?"


def misplaced(body):
    body["metadata"]["labels"] = {"abreast.dev/role": "worker"}
    return body


def cron_job(pods):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": pods}}}
    return {"kind": "CronJob", "metadata": {"name": "a"}, "spec": spec}


@pytest.mark.parametrize(
    ("version", "body", "warning"),
    [
        ("v1", pod("a", "a", annotations={"abreast.dev/preemptible": "no"}), "set spec.preemptible in the PodGroup"),
        ("batch/v1", job("a", 1, template(labels={"abreast.dev/queu": "a"})), MISSPELT),
        ("batch/v1", cron_job(template(labels={"abreast.dev/queu": "a"})), MISSPELT),
        ("apps/v1", replicated("Deployment", "a", 1, template(labels={"abreast.dev/queu": "a"})), MISSPELT),
        ("batch/v1", misplaced(job("a", 1, template())), "it belongs among the labels of the pods, in their template"),
        ("batch/v1", job("a", 1, template(labels={QUEUE: "default"})), ""),
    ],
    ids=["pod", "Job", "CronJob", "Deployment", "wrong place", "sound"],
)
def test_kubectl_shows_a_warning_for_a_key_that_would_be_ignored(cluster, environment, version, body, warning):
    command = ["kubectl", "apply", "--dry-run=server", "-n", cluster.namespace, "-f", "-"]
    manifest = json.dumps(body | {"apiVersion": version})
    done = subprocess.run(command, env=environment, input=manifest, capture_output=True, text=True, check=True)
    assert warning in done.stderr
    assert bool(done.stderr) == bool(warning)


def test_a_pod_that_reaches_no_webhook_gets_an_event(cluster):
    cluster.create(pod("a", labels={"abreast.dev/queu": "default"}))
    assert cluster.wait_for_event("Pod", "a", "KeyIgnored")["message"] == MISSPELT


def test_kubectl_lists_a_new_gangs_events_in_their_order(cluster):
    cluster.add_nodes(1)
    for name in "abcd":
        group, member = gang(name, 1)
        cluster.submit([group]).wait_until("Pending")  # a gang that is first seen whole skips that phase
        cluster.create(member)
        cluster.gang(name).wait_for_event("Running")
    for name in "abcd":
        lines = cluster.kubectl("describe", "gang", name).partition("Events:")[2].splitlines()[3:]
        assert [each.split()[1] for each in lines] == ["Pending", "Waiting", "Running"]
